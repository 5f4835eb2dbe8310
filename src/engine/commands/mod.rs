//! What the user can ask of the daemon.

pub mod adopt;
pub mod audit;
mod builder;
pub mod cancel;
pub mod consent;
pub mod gc;
pub mod guards;
pub mod lessons;
pub mod messages;
pub mod open;
pub mod publish;
pub mod queue;
pub mod resume;
pub mod undo;
pub mod verify;
pub mod waive;

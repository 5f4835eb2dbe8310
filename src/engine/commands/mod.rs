//! What the user can ask of the daemon.

pub mod adopt;
pub mod audit;
pub mod gc;
pub mod lessons;
pub mod open;
pub mod user;
pub mod waive;

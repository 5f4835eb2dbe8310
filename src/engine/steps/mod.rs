//! Carrying out the steps that the workflow decides on.

mod admission;
pub mod build;
pub mod check;
pub mod commit_message;
mod counted;
pub mod evidence;
pub mod land;
pub mod land_options;
pub mod mutants;
mod open_plan;
pub mod places;
pub mod preflight;
pub mod prompt;
mod proposal;
mod queue;
pub mod read;
mod review;
pub mod series;
mod session;
pub mod setup;
mod side_by_side;
mod take;
pub mod threads;
pub mod worktree;

pub use take::Progress;

//! Requests for runs and changes, checked in full in the client before the daemon makes anything.

mod comparison;
mod fork;
mod issue;
pub mod roles;
mod run;
mod variant;

pub use comparison::Lineup;
pub use fork::{ForkOptions, Inheritance};
pub use issue::task_from_issue;
pub use run::{ChangeRequest, LONGEST_TASK, Origin, RunOptions, check_length, refuse_plan};
pub use variant::{Assignment, Variant};

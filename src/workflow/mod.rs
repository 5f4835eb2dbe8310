//! The workflow: what to do next, given a change's state. Pure, so resuming is asking again.
//!
//! [`next`] gives every step of a run and of `verify`. While a run's lead is at [`Step::Schedule`], [`next_move`] says
//! which of the plan's changes goes next. [`Step::MakeEvidence`] holds all the evidence that can be made side by side.

pub mod budget;
mod evidence;
pub mod following;
mod hold;
mod lead;
mod next;
pub mod outage;
pub mod planning;
pub mod queue;
pub mod resuming;
mod retries;
mod run;
mod step;
#[cfg(test)]
mod tests;
mod verify;

pub use hold::Hold;
pub use lead::{Move, landing_order, next_for_lead, next_move, stack};
pub use next::{Goal, next};
pub use retries::{has_attempts_left, needs_recasting};
pub use run::{no_checks, reviser_for, stage_faults, writers};
pub use step::{EvidenceStep, Step};
pub use verify::{Repeat, Verification};

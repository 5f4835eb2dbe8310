//! Measuring configurations on a set of tasks, by tests that the agents never see.
//!
//! A *case* is one run of one configuration on one task, in a repository of its own. The *bundle* is the directory
//! that has the tasks, every answer and every score.

mod bundle;
mod cases;
mod expected;
mod folder;
mod loader;
mod rubric;
mod scoring;
mod starter;
mod statistics;
mod store;
mod suite;
mod summary;
mod swe_bench;
mod task;

pub use bundle::{Bundle, Case, Manifest, Outcome};
pub use cases::{Audience, check_lineup};
#[cfg(test)]
pub use folder::TaskFile;
pub use scoring::Proof;
pub use statistics::Rate;
pub use summary::{Pairing, Standings, Summary};
pub use task::Suite;

//! Measuring configurations on a set of tasks, by tests that the agents never see.
//!
//! A *trial* is one run of one configuration on one task, in a repository of its own. The *bundle* is the directory
//! that has the tasks, every answer and every score.

mod bundle;
mod folder;
mod rubric;
mod scoring;
mod starter;
mod statistics;
mod store;
mod suite;
mod summary;
mod swe_bench;
mod trials;

pub use bundle::{Bundle, Manifest, Outcome, Trial};
pub use scoring::Proof;
pub use statistics::Rate;
pub use suite::Suite;
pub use summary::{Pairing, Standings, Summary};
pub use trials::{Audience, check_lineup};

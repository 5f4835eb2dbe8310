//! Running a check on a tree. Nothing here knows of changes, runs or the engine.
//!
//! A [`CheckRunner`] remembers results and shares out the machine. It hands each [`CheckJob`] to a [`CheckExecutor`],
//! of which [`LocalExecutor`] is the one that uses this machine's sandbox.

mod account;
pub mod cache;
mod checkout;
mod counting;
mod criteria;
mod dispatch;
mod for_reading;
mod hooks;
mod job;
mod live_log;
mod local;
mod mutation;
mod reports;
mod runner;
mod selected;
mod shell;
mod slots;
mod smoke;
mod target;
mod test_watch;

pub use account::account_of_failure;
pub use checkout::Scratch;
pub use for_reading::{Dependencies, Installing};
pub use job::{BuildCache, CheckExecutor, CheckJob, CheckRun, Fate, Rounds};
pub use local::LocalExecutor;
pub use runner::{CheckRecord, CheckRunner, Reuse};
pub use selected::tests_of;
pub use shell::Shell;
pub use slots::{CheckSlots, Priority, Purpose};
pub use target::Target;

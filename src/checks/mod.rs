//! Running a check on a tree. Nothing here knows of changes, runs or the engine.
//!
//! A [`CheckRunner`] remembers results and shares out the slots. It hands each [`CheckJob`] to a [`CheckExecutor`]:
//! the [`LocalExecutor`], which uses this machine's sandbox, or one in `remote`, which has a worker do the same.

mod account;
mod assignment;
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
mod remote;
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
pub use local::{LocalExecutor, platform};
pub use remote::{Executors, WorkerPool, no_place_for_checks, protocol};
pub use runner::{CheckRecord, CheckRunner, Reuse};
pub use selected::tests_of;
pub use shell::Shell;
pub use slots::{CheckSlots, Priority, Purpose};
pub use target::Target;

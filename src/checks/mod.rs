//! Running a check on a tree. Nothing here knows of changes, runs or the engine.
//!
//! A [`CheckRunner`] remembers results and shares out the machine. It hands each [`CheckJob`] to a [`CheckExecutor`],
//! of which [`LocalExecutor`] is the one that uses this machine's sandbox.

pub mod cache;
mod checkout;
mod hooks;
mod job;
mod local;
mod runner;
mod shell;
mod slots;
mod smoke;
mod target;
mod test_watch;

pub use checkout::{Checkout, Scratch};
pub use job::{BuildCache, CheckExecutor, CheckJob, CheckRun};
pub use local::LocalExecutor;
pub use runner::{CheckRecord, CheckRunner, Reuse};
pub use shell::Shell;
pub use slots::CheckSlots;
pub use target::Target;

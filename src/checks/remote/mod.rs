//! Running checks on workers, which the user's executors start. The `worker` module is the other end.

mod connection;
mod executor;
mod executors;
mod launch;
mod pool;
mod process;
pub mod protocol;
mod vetting;

pub(super) use executor::RemoteExecutor;
pub use executors::{Executors, no_place_for_checks};
pub use pool::WorkerPool;

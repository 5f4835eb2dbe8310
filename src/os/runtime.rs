//! The one tokio runtime, for the few parts whose libraries are async. All else uses threads.

use std::io;
use std::sync::OnceLock;

use tokio::runtime::{Builder, Handle};

/// Starts it on first use, on a thread of its own that lasts as long as the process.
pub fn runtime() -> io::Result<&'static Handle> {
    static STARTED: OnceLock<io::Result<Handle>> = OnceLock::new();
    STARTED.get_or_init(start).as_ref().map_err(|error| io::Error::other(error.to_string()))
}

fn start() -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("async".to_owned())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

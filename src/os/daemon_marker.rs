//! An empty file that is there from a daemon's start to its orderly end.
//!
//! The daemon locks it and the programs that it starts inherit the lock, so the next daemon can wait for them.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

const LONGEST_WAIT_FOR_ORPHANS: Duration = Duration::from_secs(60);

static HELD: OnceLock<File> = OnceLock::new();

pub(super) fn hold(path: &Path) -> io::Result<()> {
    let started = Instant::now();
    let marker = File::options().create(true).read(true).append(true).open(path)?;
    // A git that the last daemon started may still be moving a branch or writing a checkout.
    while matches!(marker.try_lock(), Err(TryLockError::WouldBlock)) && started.elapsed() < LONGEST_WAIT_FOR_ORPHANS {
        std::thread::sleep(Duration::from_millis(5));
    }
    let _ = HELD.set(marker);
    Ok(())
}

/// In place of /dev/null, for a program that the next daemon must wait for if it outlives this one.
pub fn stdio() -> Stdio {
    handle().map_or_else(Stdio::null, Stdio::from)
}

pub fn handle() -> Option<OwnedFd> {
    HELD.get()?.try_clone().ok().map(OwnedFd::from)
}

pub fn is_daemon() -> bool {
    HELD.get().is_some()
}

//! A lock on a directory, which holds between threads and between processes.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use super::Stop;
use crate::{Context, Problem, Result};

pub struct FileLock(File);

impl FileLock {
    /// Makes `dir` if need be.
    pub fn on_dir(dir: &Path, stop: &Stop) -> Result<Self> {
        // The kernel offers no way to wait for a lock and for something else.
        const LONGEST_PAUSE: Duration = Duration::from_millis(50);
        let file =
            fs::create_dir_all(dir).and_then(|()| File::open(dir)).cannot(format_args!("make {}", dir.display()))?;
        let mut pause = Duration::from_millis(1);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(error).cannot(format_args!("lock {}", dir.display())),
                Err(TryLockError::WouldBlock) if stop.is_requested_within(pause) => {
                    return Err(Problem::stopped("the work"));
                }
                Err(TryLockError::WouldBlock) => pause = LONGEST_PAUSE.min(2 * pause),
            }
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child has a copy, before it has started its program.
        let _ = self.0.unlock();
    }
}

//! What `gc` is asked, and what it finds.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct GcOptions {
    pub dry_run: bool,
    /// Also the warm layers that the next check would use.
    pub all: bool,
    /// Also the snapshots, logs and transcripts of changes that finished longer ago than this.
    pub older_than: Option<Duration>,
    /// Among those, also work that never landed.
    pub force: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub what: String,
    pub path: PathBuf,
    pub bytes: u64,
    /// Why it stays. Absent for what is freed.
    pub kept: Option<String>,
}

/// A file with several names counts for its share.
pub fn size(dir: &Path) -> u64 {
    let share =
        |status: std::fs::Metadata| status.blocks() * 512 / if status.is_dir() { 1 } else { status.nlink().max(1) };
    let entries = walkdir::WalkDir::new(dir).into_iter().flatten();
    entries.filter_map(|entry| entry.path().symlink_metadata().ok()).map(share).sum()
}

/// Of all in `dir` that is not within one of `counted`.
pub fn size_apart_from(dir: &Path, counted: &[PathBuf]) -> u64 {
    let within: Vec<_> = counted.iter().filter(|path| path.starts_with(dir)).cloned().collect();
    if within.is_empty() {
        return size(dir);
    }
    if within.iter().any(|path| path == dir) {
        return 0;
    }
    dir.read_dir().into_iter().flatten().flatten().map(|entry| size_apart_from(&entry.path(), &within)).sum()
}

//! The disk: whether it has space, and whether what was written would outlast a power cut.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::statvfs::statvfs;
use nix::unistd::{geteuid, syncfs};

use crate::{Context, Problem, Result};

/// With less than this free, writes have begun to fail.
const FULL: u64 = 1 << 20;
/// With less than this free, a program that says that it ran out of space is believed.
const LOW: u64 = 1 << 30;

fn free_bytes(dir: &Path) -> u64 {
    match statvfs(dir) {
        Ok(disk) if disk.files() > 0 && disk.files_available() == 0 => 0,
        Ok(disk) if disk.blocks() > 0 => {
            let blocks = if geteuid().is_root() { disk.blocks_free() } else { disk.blocks_available() };
            disk.fragment_size().saturating_mul(blocks)
        }
        _ => u64::MAX,
    }
}

pub fn check_space(dir: &Path) -> Result<()> {
    if free_bytes(dir) < FULL { Err(disk_full(dir)) } else { Ok(()) }
}

pub fn disk_full(dir: &Path) -> Problem {
    let device = |dir: &Path| dir.metadata().ok().map(|it| it.dev());
    let top = dir.ancestors().take_while(|above| device(above) == device(dir)).last().unwrap_or(dir);
    Problem::lack_of_space(format_args!("the disk at {} is full", top.display()))
}

/// A program that fails for lack of space often deletes what it wrote, so that only its `output` tells.
pub fn ran_out_of_space(dir: &Path, output: &[u8]) -> bool {
    free_bytes(dir) < LOW && Problem::tells_of_no_space(&String::from_utf8_lossy(output))
}

/// Waits until all that was written to the file systems of `dirs` is on disk, whoever wrote it. That is one call for
/// each, where a worktree's files would take thousands.
pub fn flush(dirs: &[&Path]) -> Result<()> {
    let mut flushed = Vec::new();
    for (dir, handle) in dirs.iter().filter_map(|dir| Some((dir, File::open(dir).ok()?))) {
        let device = handle.metadata()?.dev();
        if !flushed.contains(&device) {
            syncfs(&handle).map_err(std::io::Error::from).cannot(format_args!("write {} to disk", dir.display()))?;
            flushed.push(device);
        }
    }
    Ok(())
}

/// Changes with each start of the machine.
pub fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

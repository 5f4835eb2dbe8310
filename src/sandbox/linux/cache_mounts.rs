//! Mounting the package caches, with the user's own underneath.

use std::fs::{self, File};
use std::io;

use super::command_line::CommandLine;
use super::paths::inside;
use crate::os::remove_tree;
use crate::sandbox::SandboxDirs;
use crate::sandbox::caches::Cache;
use crate::sandbox::launch::Launch;

/// Where a sandbox writes its caches. It must last as long as the sandbox.
pub enum CacheWrites {
    /// In those of its directories, under a lock, since two sandboxes at once would corrupt an overlay.
    Own(File),
    /// Another sandbox has that lock.
    Throwaway(SandboxDirs),
}

impl Drop for CacheWrites {
    fn drop(&mut self) {
        let _ = match self {
            // Closing is not enough while another thread's child has a copy, before it has started its program.
            Self::Own(lock) => lock.unlock(),
            Self::Throwaway(dirs) => remove_tree(&dirs.dir),
        };
    }
}

pub fn mount(line: &mut CommandLine, launch: &Launch) -> io::Result<CacheWrites> {
    let dirs = launch.dirs;
    let lock = File::open(&dirs.dir)?;
    let writes = match lock.try_lock() {
        Ok(()) => CacheWrites::Own(lock),
        Err(_) => CacheWrites::Throwaway(SandboxDirs::within(&tempfile::tempdir_in(&dirs.dir)?.keep())),
    };
    for Cache { name, lowers } in launch.caches {
        let own = dirs.part(SandboxDirs::CACHES).join(name);
        let place = inside(SandboxDirs::CACHES).join(name);
        fs::create_dir_all(&own)?;
        match &writes {
            CacheWrites::Throwaway(throwaway) if !lowers.is_empty() => {
                let upper = throwaway.part(SandboxDirs::CACHES).join(name);
                fs::create_dir_all(&upper)?;
                line.add_overlay(throwaway, &[&lowers[..], &[own]].concat(), &upper, &place)?;
            }
            _ => line.add_overlay(dirs, lowers, &own, &place)?,
        }
    }
    Ok(writes)
}

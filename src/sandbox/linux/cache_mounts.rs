//! Mounting the package caches, with the user's own underneath.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::command_line::CommandLine;
use super::paths::inside;
use crate::os::remove_tree;
use crate::sandbox::{SandboxDirs, caches};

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

/// `borrowed` has the directories that lie lowest, by the name of their cache.
pub fn mount(line: &mut CommandLine, dirs: &SandboxDirs, borrowed: &[(&str, PathBuf)]) -> io::Result<CacheWrites> {
    let lock = File::create(dirs.part("caches.lock"))?;
    let writes = match lock.try_lock() {
        Ok(()) => CacheWrites::Own(lock),
        Err(_) => CacheWrites::Throwaway(SandboxDirs::within(&tempfile::tempdir_in(&dirs.dir)?.keep())),
    };
    for name in caches::names() {
        let own = dirs.part(SandboxDirs::CACHES).join(name);
        fs::create_dir_all(&own)?;
        let borrowed = borrowed.iter().filter(|(it, _)| *it == name).map(|(_, dir)| dir.clone());
        let lowers: Vec<_> =
            borrowed.chain(dirs.layers.iter().map(|it| it.join(SandboxDirs::CACHES).join(name))).collect();
        let place = inside(SandboxDirs::CACHES).join(name);
        match &writes {
            CacheWrites::Throwaway(throwaway) if lowers.iter().any(|lower| lower.is_dir()) => {
                let upper = throwaway.part(SandboxDirs::CACHES).join(name);
                fs::create_dir_all(&upper)?;
                line.add_overlay(throwaway, &[lowers, vec![own]].concat(), &upper, &place)?;
            }
            _ => line.add_overlay(dirs, &lowers, &own, &place)?,
        }
    }
    Ok(writes)
}

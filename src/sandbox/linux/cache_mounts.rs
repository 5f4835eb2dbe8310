//! Mounting the package caches, with the user's own underneath.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::overlay;
use crate::sandbox::{SandboxDirs, caches};

/// The right to write a sandbox's caches as overlays, which two sandboxes at once would corrupt.
pub struct CacheLock(File);

impl Drop for CacheLock {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child has a copy, before it has started its program.
        let _ = self.0.unlock();
    }
}

/// The arguments that mount the caches in `inside`. The lock must last as long as the sandbox.
pub fn mount(
    dirs: &SandboxDirs,
    users: &[(&str, PathBuf)],
    inside: &Path,
) -> io::Result<(Vec<OsString>, Option<CacheLock>)> {
    let file = File::create(dirs.part("caches.lock"))?;
    let lock = file.try_lock().is_ok().then(|| CacheLock(file));
    let mut arguments = vec!["--tmpfs".into(), inside.into()];
    for name in caches::names() {
        let own = dirs.part(SandboxDirs::CACHES).join(name);
        fs::create_dir_all(&own)?;
        let users = users.iter().filter(|(it, _)| *it == name).map(|(_, dir)| dir.clone());
        let lowers: Vec<_> =
            users.chain(dirs.layers.iter().map(|it| it.join(SandboxDirs::CACHES).join(name))).collect();
        arguments.extend(match lock.is_none() && lowers.iter().any(|lower| lower.is_dir()) {
            true => overlay::mount_in_memory(&[lowers, vec![own]].concat(), &inside.join(name)),
            false => overlay::mount(dirs, &lowers, &own, &inside.join(name))?,
        });
    }
    Ok((arguments, lock))
}

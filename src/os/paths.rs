//! Where a path really leads.

use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

/// A short path to whatever `fd` has open, for as long as it stays open.
pub(super) fn path_through(fd: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

/// `path` without symbolic links, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    if let Some(resolved) = resolve(path) {
        return resolved;
    }
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) => real_path(parent).join(name),
        None => path.to_owned(),
    }
}

fn resolve(path: &Path) -> Option<PathBuf> {
    // The kernel does in three calls what `canonicalize` does in one for each step of the way.
    let named = match open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()) {
        Ok(handle) => path_through(&handle).read_link().ok(),
        Err(Errno::ENOENT) => return None,
        Err(_) => None,
    };
    named.filter(|it| it.is_absolute()).or_else(|| path.canonicalize().ok())
}

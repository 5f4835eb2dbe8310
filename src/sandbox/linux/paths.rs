//! The paths that are the same in every sandbox.

use std::path::{Path, PathBuf};

use crate::sandbox::SandboxDirs;

const ROOT: &str = "/sandbox";

/// What every sandbox has for itself, in place of the host's.
pub const OWN_DIRS: [&str; 5] = [ROOT, "/dev", "/proc", "/tmp", "/var/tmp"];

/// Whether a sandbox has something of its own at `path`.
pub fn is_sandboxs_own(path: &Path) -> bool {
    OWN_DIRS.iter().any(|own| Path::new(own).starts_with(path))
        || SandboxDirs::PARTS.iter().any(|it| path == inside(it))
}

/// Where a program finds `part` of its [`SandboxDirs`].
pub fn inside(part: &str) -> PathBuf {
    Path::new(ROOT).join(part)
}

/// All that a sandbox can write in memory. Each is a file system of its own.
pub fn temporary_dirs() -> [PathBuf; 4] {
    ["/tmp".into(), "/var/tmp".into(), "/dev/shm".into(), inside(SandboxDirs::CACHES)]
}

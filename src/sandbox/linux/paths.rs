//! The paths that are the same in every sandbox.

use std::path::{Path, PathBuf};

const ROOT: &str = "/sandbox";

/// What every sandbox has for itself, in place of the host's.
pub const OWN_DIRS: [&str; 5] = [ROOT, "/dev", "/proc", "/tmp", "/var/tmp"];

/// Where a program finds `part` of its [`SandboxDirs`](crate::sandbox::SandboxDirs).
pub fn inside(part: &str) -> PathBuf {
    Path::new(ROOT).join(part)
}

//! What confines a job. No match here has a wildcard, so a new kind does not compile until it is given a way to run.

use std::path::PathBuf;

use crate::model::SandboxKind;
use crate::os::Env;
use crate::{Result, refuse};

#[derive(Clone)]
pub enum Backend {
    Bubblewrap(PathBuf),
    /// The user has turned the sandbox off.
    Unconfined,
}

impl Backend {
    pub fn find(kind: SandboxKind, env: &Env) -> Result<Self> {
        match kind {
            SandboxKind::Bubblewrap => match env.find_program("bwrap") {
                Some(program) => Ok(Self::Bubblewrap(program)),
                None => refuse!(
                    "bubblewrap is not installed, and nothing runs without the sandbox",
                    "Install it: `sudo apt install bubblewrap`, or `dnf` or `pacman` likewise."
                ),
            },
            SandboxKind::None => Ok(Self::Unconfined),
        }
    }
}

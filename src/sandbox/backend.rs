//! What confines a job. No match here has a wildcard, so a new kind does not compile until it is given a way to run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::child::Child;
use super::job::OnOutput;
use super::launch::Launch;
use super::limits::{Limits, Means, Resource};
use super::linux::{self, Bubblewrap};
use super::{Exit, Watch};
use crate::model::SandboxKind;
use crate::os::Env;
use crate::{Result, config};

#[derive(Clone)]
pub enum Backend {
    Bubblewrap(Bubblewrap),
    /// The user has turned the sandbox off.
    Unconfined,
}

impl Backend {
    pub fn find(kind: SandboxKind, env: &Env) -> Result<Self> {
        match kind {
            SandboxKind::Bubblewrap => Ok(Self::Bubblewrap(Bubblewrap::find(env)?)),
            SandboxKind::None => Ok(Self::Unconfined),
        }
    }

    pub fn is_confined(&self) -> bool {
        match self {
            Self::Bubblewrap(_) => true,
            Self::Unconfined => false,
        }
    }

    /// Where every job finds `part` of its directories. Nothing if each finds it where it is on the host.
    pub fn fixed_path(&self, part: &str) -> Option<PathBuf> {
        match self {
            Self::Bubblewrap(_) => Some(linux::inside(part)),
            Self::Unconfined => None,
        }
    }

    /// Whether an overlay can be made in `dir`, and one over `lowers` too.
    pub fn can_overlay(&self, dir: &Path, lowers: &[PathBuf]) -> bool {
        match self {
            Self::Bubblewrap(bubblewrap) => bubblewrap.can_overlay(dir, lowers),
            Self::Unconfined => false,
        }
    }

    /// The limits that `settings` come to on this machine. It gets ready to keep them.
    pub fn prepare_limits(&self, settings: &config::Sandbox) -> Limits {
        match self {
            Self::Bubblewrap(bubblewrap) => {
                let limits = Limits::of(settings, linux::machine());
                bubblewrap.prepare(limits);
                limits
            }
            Self::Unconfined => Limits::default(),
        }
    }

    /// How it would keep the one of `limits` that is on `resource`.
    pub fn means(&self, limits: Limits, resource: Resource) -> Option<Means> {
        match self {
            Self::Bubblewrap(bubblewrap) => Some(bubblewrap.means(limits, resource)),
            Self::Unconfined => None,
        }
    }

    pub fn run(&self, launch: Launch, watch: &Watch, on_output: OnOutput) -> Result<Exit> {
        match self {
            Self::Bubblewrap(bubblewrap) => bubblewrap.run(launch, watch, on_output),
            Self::Unconfined => run_unconfined(launch, watch, on_output),
        }
    }
}

fn run_unconfined(launch: Launch, watch: &Watch, on_output: OnOutput) -> Result<Exit> {
    for (path, content) in &launch.registries.files {
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, content)?;
    }
    let mut command = Command::new(&launch.job.program);
    launch.complete(&mut command);
    Ok(Child::start(command.into(), launch.job.io)?.follow(watch, on_output)?.exit())
}

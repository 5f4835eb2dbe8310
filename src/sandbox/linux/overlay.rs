//! Throwaway layers: a sandbox starts with what other directories hold, and never writes to them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Mutex;
use std::time::Duration;

use super::own_overlay::{self, OwnOverlay};
use crate::Result;
use crate::os::{Preparation, Program, SessionLeader, Streams, lock, remove_tree};
use crate::sandbox::SandboxDirs;

const LONGEST_TRIAL: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, PartialEq)]
enum Mounter {
    /// From version 0.11 on.
    Bubblewrap,
    Ourselves,
}

/// A bubblewrap, and the other directories that an overlay was tried over.
type Trial = (PathBuf, Vec<PathBuf>);

static TRIED: Mutex<BTreeMap<Trial, Option<Mounter>>> = Mutex::new(BTreeMap::new());

/// Those of one sandbox.
pub struct Overlays {
    mounter: Mounter,
    own: Vec<OwnOverlay>,
}

impl Overlays {
    /// They are made in the way that [`can_overlay`] has found to work.
    pub fn under(bwrap: &Path) -> Self {
        let found = lock(&TRIED).iter().filter(|((program, _), _)| program == bwrap).find_map(|(_, mounter)| *mounter);
        Self { mounter: found.unwrap_or(Mounter::Bubblewrap), own: Vec::new() }
    }

    /// The arguments that mount `upper` at `inside`, over those of `lowers` that exist. The last of them is on top.
    pub fn mount(
        &mut self,
        dirs: &SandboxDirs,
        lowers: &[PathBuf],
        upper: &Path,
        inside: &Path,
    ) -> io::Result<Vec<OsString>> {
        let lowers: Vec<_> = lowers.iter().filter(|lower| lower.is_dir()).cloned().collect();
        if lowers.is_empty() {
            return Ok(vec!["--bind".into(), upper.into(), inside.into()]);
        }
        let work_dir = dirs.part("overlays").join(slug::slugify(inside.to_string_lossy()));
        fs::create_dir_all(&work_dir)?;
        match self.mounter {
            Mounter::Bubblewrap => {
                let sources = lowers.into_iter().flat_map(|lower| ["--overlay-src".into(), lower.into()]);
                Ok(sources.chain(["--overlay".into(), upper.into(), work_dir.into(), inside.into()]).collect())
            }
            Mounter::Ourselves => {
                let merged = work_dir.with_added_extension("merged");
                fs::create_dir_all(&merged)?;
                self.own.push(OwnOverlay::new(&lowers, upper, &work_dir, &merged)?);
                Ok(vec!["--bind".into(), merged.into(), inside.into()])
            }
        }
    }

    /// For the bubblewrap that has those arguments.
    pub fn preparation(self) -> Option<Preparation> {
        (!self.own.is_empty()).then(|| own_overlay::mounting(self.own))
    }
}

/// Whether this bubblewrap or we can make an overlay on the file system of `dir`, and one over `others` too.
/// Only trying tells.
pub(super) fn can_overlay(bwrap: &Path, dir: &Path, others: &[PathBuf]) -> bool {
    let works = |mounter: &Mounter| try_overlay(*mounter, bwrap, dir, others).is_ok_and(|status| status.success());
    let find = || [Mounter::Bubblewrap, Mounter::Ourselves].into_iter().find(works);
    lock(&TRIED).entry((bwrap.to_owned(), others.to_vec())).or_insert_with(find).is_some()
}

fn try_overlay(mounter: Mounter, bwrap: &Path, dir: &Path, others: &[PathBuf]) -> Result<ExitStatus> {
    let dirs = SandboxDirs::within(&tempfile::tempdir_in(dir)?.keep());
    let lower = dirs.part("lower");
    fs::create_dir_all(lower.join("probe"))?;
    fs::create_dir(&dirs.work)?;
    let mut overlays = Overlays { mounter, own: Vec::new() };
    let mut command = Command::new(bwrap);
    command.args(["--unshare-user", "--ro-bind", "/", "/"]);
    command.args(overlays.mount(&dirs, &[others, &[lower]].concat(), &dirs.work, &dirs.work)?);
    command.arg("--chdir").arg(&dirs.work);
    // Some file systems take the mount, and then cannot hide what lies below.
    command
        .args(["/bin/sh", "-c", "rmdir probe && mkdir probe"])
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let status = run_silently(Program { preparation: overlays.preparation(), ..command.into() });
    remove_tree(&dirs.dir)?;
    status
}

fn run_silently(program: Program) -> Result<ExitStatus> {
    let nothing = || File::options().read(true).write(true).open("/dev/null").map(OwnedFd::from);
    let streams = Streams { stdin: nothing()?, stdout: nothing()?, stderr: nothing()?, has_terminal: false };
    let mut leader = SessionLeader::start(program, streams)?;
    leader.handle.ends_within(LONGEST_TRIAL);
    Ok(leader.end()?)
}

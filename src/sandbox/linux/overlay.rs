//! Throwaway layers: a sandbox starts with what other directories hold, and never writes to them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::{fs, io};

use crate::os::{lock, remove_tree};
use crate::sandbox::SandboxDirs;

/// The arguments that mount `upper` at `inside`, over those of `lowers` that exist. The last of them is on top.
pub(super) fn mount(dirs: &SandboxDirs, lowers: &[PathBuf], upper: &Path, inside: &Path) -> io::Result<Vec<OsString>> {
    let mut arguments = sources(lowers);
    if arguments.is_empty() {
        return Ok(vec!["--bind".into(), upper.into(), inside.into()]);
    }
    let work_dir = dirs.part("overlays").join(slug::slugify(inside.to_string_lossy()));
    fs::create_dir_all(&work_dir)?;
    arguments.extend(["--overlay".into(), upper.into(), work_dir.into(), inside.into()]);
    Ok(arguments)
}

/// The same with an upper layer that goes with the sandbox.
pub(super) fn mount_in_memory(lowers: &[PathBuf], inside: &Path) -> Vec<OsString> {
    [sources(lowers), vec!["--tmp-overlay".into(), inside.into()]].concat()
}

fn sources(lowers: &[PathBuf]) -> Vec<OsString> {
    lowers.iter().filter(|lower| lower.is_dir()).flat_map(|lower| ["--overlay-src".into(), lower.into()]).collect()
}

/// Whether this bubblewrap, this kernel and the file system of `dir` can make an overlay, and one over `others` too.
/// Only trying tells.
pub(super) fn can_overlay(bwrap: &Path, dir: &Path, others: &[PathBuf]) -> bool {
    static KNOWN: Mutex<BTreeMap<(PathBuf, Vec<PathBuf>), bool>> = Mutex::new(BTreeMap::new());
    let is_possible = || try_overlay(bwrap, dir, others).is_ok_and(|status| status.success());
    *lock(&KNOWN).entry((bwrap.to_owned(), others.to_vec())).or_insert_with(is_possible)
}

fn try_overlay(bwrap: &Path, dir: &Path, others: &[PathBuf]) -> io::Result<ExitStatus> {
    let dirs = SandboxDirs::within(&tempfile::tempdir_in(dir)?.keep());
    let lower = dirs.part("lower");
    fs::create_dir_all(lower.join("probe"))?;
    fs::create_dir(&dirs.work)?;
    let mut command = Command::new(bwrap);
    command.args(["--unshare-user", "--ro-bind", "/", "/"]);
    command.args(mount(&dirs, &[others, &[lower]].concat(), &dirs.work, &dirs.work)?);
    command.arg("--chdir").arg(&dirs.work);
    // Some file systems take the mount, and then cannot hide what lies below.
    let status = command.args(["/bin/sh", "-c", "rmdir probe && mkdir probe"]).stderr(Stdio::null()).status();
    remove_tree(&dirs.dir)?;
    status
}

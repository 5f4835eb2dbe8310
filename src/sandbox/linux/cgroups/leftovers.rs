//! Removing our cgroups, also those of a process that was killed.

use std::fs::{self, File};
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Starts the name of each cgroup that we make.
pub const PREFIX: &str = "supervisor-sandbox-";

/// It tries for some seconds, since a cgroup stays until its sandbox has died too.
const REMOVE_AT_END_OF_INPUT: &str = r#"read -r _
    for parent; do for cgroup in "$parent/$0"*; do
        tries=100
        while [ -d "$cgroup" ] && [ $((tries -= 1)) -gt 0 ]; do
            find "$cgroup" -depth -type d -exec rmdir {} + || sleep 0.1
        done
    done; done"#;

/// The kernel refuses this for one that holds a process.
pub fn remove(cgroup: &Path) -> io::Result<()> {
    for entry in fs::read_dir(cgroup)?.flatten() {
        if entry.file_type()?.is_dir() {
            remove(&entry.path())?;
        }
    }
    fs::remove_dir(cgroup)
}

/// Removes those in `parent` whose lock nobody holds.
pub fn remove_abandoned(parent: &Path) {
    let entries = parent.read_dir().into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
        if let Some(_lock) = File::open(entry.path()).ok().filter(|dir| dir.try_lock().is_ok()) {
            let _ = remove(&entry.path());
        }
    }
}

/// Once the pipe closes, as it does when we die, a process removes the cgroups in `parents` that start with `name`.
pub fn remove_after_our_end(name: &str, parents: &[PathBuf]) -> io::Result<PipeWriter> {
    let (their_end, pipe) = io::pipe()?;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", REMOVE_AT_END_OF_INPUT, name]).args(parents).env_clear().current_dir("/").process_group(0);
    command.stdin(their_end).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok(pipe)
}

//! A command that has started: waiting for it within its time limit, and ending it.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};

use super::CommandFailure;
use super::trace::Trace;
use crate::os::memory_file::{contents, memory_file};
use crate::os::process::{ProcessHandle, pid_of};
use crate::os::{Stop, daemon_marker, ready};
use crate::{Context, Problem, Result, refuse, text};

/// For a program that is told to end to remove its lock files.
const GRACE: Duration = Duration::from_secs(2);

/// Dropping it ends the program.
pub(super) struct Running {
    name: String,
    pub child: Child,
    process: ProcessHandle,
    stderr: File,
    has_own_group: bool,
    time_limit: Duration,
    stop: Option<Stop>,
    trace: Trace,
}

impl Running {
    pub fn start(name: String, mut command: Command, time_limit: Duration, stop: Option<Stop>) -> Result<Self> {
        let stderr = memory_file(b"")?;
        // A command's own programs stay in its group, where they have the terminal and get its Ctrl-C.
        let has_own_group = daemon_marker::is_daemon();
        if has_own_group {
            command.process_group(0);
        }
        let trace = Trace::start(&command);
        let child = command.stderr(stderr.try_clone()?).spawn().cannot(format_args!("run {name}"))?;
        let process = ProcessHandle::of_child(&child)?;
        Ok(Self { name, child, process, stderr, has_own_group, time_limit, stop, trace })
    }

    /// Until `source` can be read.
    pub fn wait_for(&self, source: &impl AsFd) -> Result<()> {
        let mut sources = vec![source.as_fd()];
        if let Some(stop) = &self.stop {
            sources.push(stop.as_fd());
        }
        let name = &self.name;
        let limit = humantime::format_duration(self.time_limit);
        match ready(&sources, self.time_limit)[..] {
            [true, ..] => Ok(()),
            [_, true] => Err(Problem::stopped(name)),
            _ => refuse!(
                "{name} had not finished after {limit}, and was ended",
                "Find what it waited for, such as a passphrase, a filter or a remote, and run the command again."
            ),
        }
    }

    /// Closes its input, and gives it a moment to end by itself.
    pub fn hang_up(&mut self) {
        if self.child.stdin.take().is_some() {
            self.process.ends_within(GRACE);
        }
    }

    /// Fails unless the program exits with one of `statuses`.
    pub fn finish(&mut self, statuses: &[i32]) -> Result<()> {
        self.wait_for(&self.process)?;
        let status = self.child.wait()?;
        self.trace.status = Some(status);
        if status.code().is_some_and(|code| statuses.contains(&code)) {
            return Ok(());
        }
        let stderr = text::excerpt(&text::printed(&contents(&self.stderr)?), 1500);
        Err(CommandFailure { program: self.name.clone(), status, stderr }.into())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !matches!(self.child.try_wait(), Ok(None)) {
            return;
        }
        let pid = pid_of(&self.child);
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let _ = if self.has_own_group { killpg(pid, signal) } else { kill(pid, signal) };
            self.process.ends_within(GRACE);
        }
        self.trace.status = self.child.try_wait().ok().flatten();
    }
}

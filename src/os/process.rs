//! This process and others: who they are, and signalling and waiting for them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::process::Child;
use std::time::Duration;

use nix::unistd::{Pid, getgid, getuid, setpgid};
// nix has no pidfd calls.
use rustix::process::{PidfdFlags, WaitOptions, pidfd_open, pidfd_send_signal, waitpid};

use super::ready;

/// Names one process for good, even once its id is reused. It becomes readable when the process ends.
pub struct ProcessHandle(OwnedFd);

impl ProcessHandle {
    pub fn open(pid: i32) -> io::Result<Self> {
        let pid = rustix::process::Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(Self(pidfd_open(pid, PidfdFlags::empty())?))
    }

    pub fn of_child(child: &Child) -> io::Result<Self> {
        Self::open(pid_of(child).as_raw())
    }

    pub fn ends_within(&self, time: Duration) -> bool {
        ready(&[self.as_fd()], time) == [true]
    }

    /// Asks the process to end, and kills it if it has not after `grace`.
    pub fn terminate(&self, grace: Duration) -> io::Result<()> {
        for signal in [rustix::process::Signal::TERM, rustix::process::Signal::KILL] {
            match pidfd_send_signal(&self.0, signal) {
                Err(rustix::io::Errno::SRCH) => break,
                result => result?,
            }
            if self.ends_within(grace) {
                break;
            }
        }
        Ok(())
    }
}

impl AsFd for ProcessHandle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// Waits for the end of a child, and gives its status as the kernel has it.
pub fn reap(child: Pid) -> io::Result<i32> {
    let child = rustix::process::Pid::from_raw(child.as_raw()).ok_or(io::ErrorKind::InvalidInput)?;
    // nix cannot tell of an end by a real-time signal.
    let ended = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?;
    Ok(ended.ok_or(io::ErrorKind::WouldBlock)?.1.as_raw())
}

/// Moves this process into the group of `leader`.
pub fn join_group(leader: &Child) -> io::Result<()> {
    Ok(setpgid(Pid::from_raw(0), pid_of(leader))?)
}

pub fn user_id() -> u32 {
    getuid().as_raw()
}

pub fn group_id() -> u32 {
    getgid().as_raw()
}

/// The path of this program, for commands that run it again.
pub fn own_program() -> crate::Result<String> {
    Ok(std::env::current_exe()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
}

/// Whether any git that we can see is working in one of `dirs`.
pub fn is_git_running_in(dirs: &[PathBuf]) -> bool {
    std::fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path()).any(|process| {
        std::fs::read(process.join("comm")).is_ok_and(|name| name == b"git\n")
            && process.join("cwd").read_link().is_ok_and(|place| dirs.iter().any(|dir| place.starts_with(dir)))
    })
}

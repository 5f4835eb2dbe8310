//! One daemon per repository: its kernel lock, its socket, and how it is started and ended.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{self, Flock, FlockType, Pid, PidfdFlags, Signal};

use super::stop::ready;
use super::{Env, socket};
use crate::{Context, Result};

const SOCKET: &str = "control.sock";
/// An empty file that is there from a daemon's start to its orderly end, and locked while any of its helpers lives.
const SHIFT: &str = "daemon.shift";
const LONGEST_WAIT_FOR_ORPHANS: Duration = Duration::from_secs(60);

static OWN_SHIFT: OnceLock<File> = OnceLock::new();

/// In place of /dev/null, for a helper that the next daemon must wait for if it outlives this one.
pub fn shift() -> Stdio {
    shift_handle().map_or_else(Stdio::null, Stdio::from)
}

pub fn shift_handle() -> Option<OwnedFd> {
    OWN_SHIFT.get()?.try_clone().ok().map(OwnedFd::from)
}

pub fn is_daemon() -> bool {
    OWN_SHIFT.get().is_some()
}

pub struct DaemonFiles {
    dir: PathBuf,
}

/// Held by the daemon, which must not open the lock file again: closing any handle on it drops the lock.
pub struct DaemonLock {
    _file: File,
    shift: PathBuf,
    /// When the last daemon started, if it did not end in order.
    pub unclean_since: Option<SystemTime>,
}

impl DaemonLock {
    /// Tells the next daemon that this one has left nothing half written.
    pub fn end_in_order(&self) {
        let _ = fs::remove_file(&self.shift);
    }
}

impl DaemonFiles {
    pub fn in_dir(dir: &Path) -> Self {
        Self { dir: dir.to_owned() }
    }

    fn lock_path(&self) -> PathBuf {
        self.dir.join("daemon.lock")
    }

    pub fn log_path(&self) -> PathBuf {
        self.dir.join("daemon.log")
    }

    pub fn pid(&self) -> Option<i32> {
        let file = File::open(self.lock_path()).ok()?;
        let holder = process::fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).ok()??;
        Some(Pid::as_raw(holder.pid))
    }

    /// Starts this program as the daemon. If another wins the lock, it exits at once.
    pub fn start(&self, env: &Env, args: &[&std::ffi::OsStr]) -> Result<Child> {
        let making = format!("make {}", self.dir.display());
        super::make_private_dir(&self.dir)?;
        let log = File::options().create(true).append(true).open(self.log_path()).cannot(&making)?;
        // Whatever our own starter left open must neither stay open in the daemon nor reach a sandbox.
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        let mut command = Command::new(super::own_program()?);
        command.args(args).env_clear().envs(env.for_host()).current_dir("/");
        // Otherwise each of its many quiet threads would keep a heap of its own.
        command.env("MALLOC_ARENA_MAX", "2");
        // What it recovers before its first request may hold the caller's keys.
        command.stdin(super::command::memory_file(crate::secrets::known().join("\0").as_bytes())?);
        command.stdout(Stdio::null()).stderr(log).spawn().cannot("start the supervisor")
    }

    /// Makes this process the daemon, unless there is one.
    pub fn claim(&self) -> Result<Option<(DaemonLock, UnixListener)>> {
        let _ = process::setsid();
        let file = File::options().create(true).append(true).open(self.lock_path())?;
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN | Errno::ACCESS) => return Ok(None),
            result => result.cannot(format_args!("lock {}", self.lock_path().display()))?,
        }
        let listener = socket::listen(&self.dir.join(SOCKET)).cannot("open the control socket")?;
        let (shift, started) = (self.dir.join(SHIFT), Instant::now());
        let unclean_since = shift.metadata().and_then(|it| it.modified()).ok();
        let own = File::options().create(true).read(true).append(true).open(&shift)?;
        // A git that the last daemon started may still be moving a branch or writing a checkout.
        while matches!(own.try_lock(), Err(fs::TryLockError::WouldBlock))
            && started.elapsed() < LONGEST_WAIT_FOR_ORPHANS
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = OWN_SHIFT.set(own);
        Ok(Some((DaemonLock { _file: file, shift, unclean_since }, listener)))
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        socket::connect(&self.dir.join(SOCKET))
    }

    pub fn has_socket(&self) -> bool {
        self.dir.join(SOCKET).exists()
    }

    pub fn remove_socket(&self) {
        let _ = fs::remove_file(self.dir.join(SOCKET));
    }

    /// Ends the daemon, of whatever version, and waits for it. Says whether there was one.
    pub fn terminate(&self) -> Result<bool> {
        let Some(pid) = self.pid().and_then(Pid::from_raw) else { return Ok(false) };
        let Ok(handle) = process::pidfd_open(pid, PidfdFlags::empty()) else { return Ok(false) };
        for signal in [Signal::TERM, Signal::KILL] {
            match process::pidfd_send_signal(&handle, signal) {
                Err(Errno::SRCH) => break,
                result => result.cannot("stop the supervisor")?,
            }
            if ready(&[handle.as_fd()], Duration::from_secs(30)) == [true] {
                break;
            }
        }
        Ok(true)
    }
}

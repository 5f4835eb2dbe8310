//! One daemon per repository: its kernel lock, its socket, and how it is started and ended.

use std::fs::{self, File};
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, setsid};

use super::{Env, ProcessHandle, daemon_marker, make_private_dir, memory_file, own_program, socket};
use crate::{Context, Result};

const SOCKET: &str = "control.sock";
const MARKER: &str = "daemon.shift";
const TIME_TO_END: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Termination {
    Ended,
    NotRunning,
}

pub struct DaemonFiles {
    dir: PathBuf,
    /// Holds the lock and the socket.
    runtime_dir: PathBuf,
}

/// Held by the daemon, which must not open the lock file again: closing any handle on it drops the lock.
pub struct DaemonLock {
    _file: File,
    marker: PathBuf,
    /// When the last daemon started, if it did not end in order.
    pub unclean_since: Option<SystemTime>,
}

impl DaemonLock {
    /// Tells the next daemon that this one has left nothing half written.
    pub fn end_in_order(&self) {
        let _ = fs::remove_file(&self.marker);
    }
}

impl DaemonFiles {
    pub fn new(dir: &Path, runtime_dir: &Path) -> Self {
        Self { dir: dir.to_owned(), runtime_dir: runtime_dir.to_owned() }
    }

    fn lock_path(&self) -> PathBuf {
        self.runtime_dir.join("daemon.lock")
    }

    fn socket_path(&self) -> PathBuf {
        self.runtime_dir.join(SOCKET)
    }

    pub fn log_path(&self) -> PathBuf {
        self.dir.join("daemon.log")
    }

    pub fn pid(&self) -> Option<i32> {
        let file = File::open(self.lock_path()).ok()?;
        let mut lock = write_lock_on_whole_file();
        fcntl(&file, FcntlArg::F_GETLK(&mut lock)).ok()?;
        (i32::from(lock.l_type) != libc::F_UNLCK).then_some(lock.l_pid)
    }

    /// Starts this program as the daemon. Its `dir` must exist. If another wins the lock, it exits at once.
    pub fn start(&self, env: &Env, args: &[&std::ffi::OsStr]) -> Result<Child> {
        let making = format!("make {}", self.dir.display());
        make_private_dir(&self.runtime_dir)?;
        let log = File::options().create(true).append(true).open(self.log_path()).cannot(&making)?;
        // Whatever our own starter left open must neither stay open in the daemon nor reach a sandbox.
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        let mut command = Command::new(own_program()?);
        command.args(args).env_clear().envs(env.for_host()).current_dir("/");
        // Otherwise each of its many quiet threads would keep a heap of its own.
        command.env("MALLOC_ARENA_MAX", "2");
        // What it recovers before its first request may hold the caller's keys.
        command.stdin(memory_file(crate::secrets::known().join("\0").as_bytes())?);
        command.stdout(Stdio::null()).stderr(log).spawn().cannot("start the supervisor")
    }

    /// Makes this process the daemon, unless there is one.
    pub fn claim(&self) -> Result<Option<(DaemonLock, UnixListener)>> {
        let _ = setsid();
        let file = File::options().create(true).append(true).open(self.lock_path())?;
        match fcntl(&file, FcntlArg::F_SETLK(&write_lock_on_whole_file())) {
            Ok(_) => {}
            Err(Errno::EAGAIN | Errno::EACCES) => return Ok(None),
            Err(error) => {
                return Err(io::Error::from(error)).cannot(format_args!("lock {}", self.lock_path().display()));
            }
        }
        let listener = socket::listen(&self.socket_path()).cannot("open the control socket")?;
        let marker = self.dir.join(MARKER);
        let unclean_since = marker.metadata().and_then(|it| it.modified()).ok();
        daemon_marker::hold(&marker)?;
        Ok(Some((DaemonLock { _file: file, marker, unclean_since }, listener)))
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        socket::connect(&self.socket_path())
    }

    pub fn has_socket(&self) -> bool {
        self.socket_path().exists() && self.dir.exists()
    }

    pub fn remove_socket(&self) {
        let _ = fs::remove_file(self.socket_path());
    }

    /// Ends the daemon, of whatever version, and waits for it.
    pub fn terminate(&self) -> Result<Termination> {
        let Some(daemon) = self.pid().and_then(|pid| ProcessHandle::open(pid).ok()) else {
            return Ok(Termination::NotRunning);
        };
        daemon.terminate(TIME_TO_END).cannot("stop the supervisor")?;
        Ok(Termination::Ended)
    }

    /// The same for a daemon that may be our child, which would otherwise stay a zombie.
    pub fn terminate_and_reap(&self) -> Result<()> {
        // The kernel gives 0 for a daemon in another PID namespace, and `waitpid` takes that for any child.
        let pid = self.pid().filter(|&pid| pid > 0);
        self.terminate()?;
        if let Some(pid) = pid {
            let _ = waitpid(Pid::from_raw(pid), Some(WaitPidFlag::WNOHANG));
        }
        Ok(())
    }
}

fn write_lock_on_whole_file() -> libc::flock {
    libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 }
}

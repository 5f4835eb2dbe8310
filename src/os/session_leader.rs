//! A program in a session of its own, which does not outlive us.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, c_char};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::sched::CloneFlags;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigHandler, Signal, killpg, signal};
use nix::unistd::{Pid, chdir, dup2_stderr, dup2_stdin, dup2_stdout, setsid};

use super::descriptors::Limit;
use super::process::{ProcessHandle, reap};
use super::vfork::vfork;
use super::watchdog::Watchdog;
use crate::{Context, Result};

/// Something that a program's process does before it starts.
pub struct Preparation(Box<dyn Fn() -> io::Result<()> + Send>);

impl Preparation {
    /// # Safety
    ///
    /// `work` must keep to the terms of [`vfork`].
    #[allow(unsafe_code)]
    pub unsafe fn new(work: impl Fn() -> io::Result<()> + Send + 'static) -> Self {
        Self(Box::new(work))
    }
}

pub struct Program {
    /// Gives only its path, its arguments, its directory and the whole of its environment.
    pub command: Command,
    /// It has these under the same numbers.
    pub descriptors: Vec<OwnedFd>,
    pub preparation: Option<Preparation>,
}

impl From<Command> for Program {
    fn from(command: Command) -> Self {
        Self { command, descriptors: Vec::new(), preparation: None }
    }
}

pub struct Streams {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
    /// Stderr is a terminal, and is to be the session's.
    pub has_terminal: bool,
}

/// It dies with the thread that started it. Its whole group dies with this process, or when this is dropped.
pub struct SessionLeader {
    pid: Pid,
    pub handle: ProcessHandle,
    watchdog: Option<Watchdog>,
    status: Option<ExitStatus>,
}

impl SessionLeader {
    /// It consumes the child's ends of pipes, which would keep ours from ever closing.
    pub fn start(program: Program, streams: Streams) -> Result<Self> {
        let (watchdog, register) = Watchdog::start().cannot("start /bin/sh")?;
        let pid = spawn(&program, &streams, register);
        let pid = pid.cannot(format_args!("start {}", program.command.get_program().display()))?;
        let handle = ProcessHandle::open(pid.as_raw()).inspect_err(|_| {
            let _ = killpg(pid, Signal::SIGKILL);
            let _ = reap(pid);
        })?;
        Ok(Self { pid, handle, watchdog: Some(watchdog), status: None })
    }

    /// Kills what is left of its group, and gives the leader's own ending.
    pub fn end(&mut self) -> io::Result<ExitStatus> {
        if let Some(status) = self.status {
            return Ok(status);
        }
        // Until the leader is reaped, its group's id cannot be anyone else's.
        let _ = killpg(self.pid, Signal::SIGKILL);
        self.watchdog = None;
        Ok(*self.status.insert(ExitStatus::from_raw(reap(self.pid)?)))
    }
}

impl Drop for SessionLeader {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// The standard library would fork for any of this.
fn spawn(program: &Program, streams: &Streams, register: impl Fn() -> io::Result<()>) -> io::Result<Pid> {
    let Program { command, descriptors, preparation } = program;
    let path = CString::new(command.get_program().as_bytes())?;
    let dir = CString::new(command.get_current_dir().map_or(&b"."[..], |dir| dir.as_os_str().as_bytes()))?;
    let arguments = Strings::new([command.get_program()].into_iter().chain(command.get_args()))?;
    let vars = Strings::new(command.get_envs().filter_map(|(name, value)| Some([name, value?].join("=".as_ref()))))?;
    let open_files = Limit::of_user()?;

    let become_program = || -> io::Result<Infallible> {
        setsid()?;
        register()?;
        set_pdeathsig(Signal::SIGKILL)?;
        dup2_stdin(&streams.stdin)?;
        dup2_stdout(&streams.stdout)?;
        dup2_stderr(&streams.stderr)?;
        if streams.has_terminal {
            // nix has this only as an unsafe ioctl.
            rustix::process::ioctl_tiocsctty(&streams.stderr)?;
        }
        for descriptor in descriptors {
            fcntl(descriptor, FcntlArg::F_SETFD(FdFlag::empty()))?;
        }
        chdir(dir.as_c_str())?;
        preparation.iter().try_for_each(|Preparation(work)| work())?;
        open_files.apply()?;
        #[allow(unsafe_code)]
        // SAFETY: the child has handlers of its own, and both lists end with a null pointer and outlast the call.
        unsafe {
            signal(Signal::SIGPIPE, SigHandler::SigDfl)?;
            libc::execvpe(path.as_ptr(), arguments.pointers.as_ptr(), vars.pointers.as_ptr());
        }
        Err(io::Error::last_os_error())
    };
    let mut failure = None;
    #[allow(unsafe_code)]
    // SAFETY: `become_program` only makes system calls, on what has been prepared above.
    let pid = unsafe { vfork(CloneFlags::empty(), || failure = become_program().err()) }?;
    match failure {
        Some(error) => reap(pid).and(Err(error)),
        None => Ok(pid),
    }
}

/// A list as C takes it.
struct Strings {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl Strings {
    fn new(items: impl Iterator<Item = impl AsRef<OsStr>>) -> io::Result<Self> {
        let strings = items.map(|item| CString::new(item.as_ref().as_bytes())).collect::<Result<Vec<_>, _>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Self { pointers, _strings: strings })
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Read;
    use std::os::fd::AsRawFd;

    use super::*;
    use crate::os::memory_file;

    fn run(program: Program) -> Result<(String, Option<i32>)> {
        let (mut output, writer) = io::pipe()?;
        let stdin = File::open("/dev/null")?.into();
        let streams = Streams { stdin, stdout: writer.try_clone()?.into(), stderr: writer.into(), has_terminal: false };
        let mut leader = SessionLeader::start(program, streams)?;
        let mut said = String::new();
        output.read_to_string(&mut said)?;
        leader.handle.ends_within(std::time::Duration::from_secs(60));
        Ok((said, leader.end()?.code()))
    }

    #[test]
    fn a_program_gets_just_what_it_is_given() {
        let [given, kept_back] = [b"given", b"other"].map(|text| OwnedFd::from(memory_file(text).unwrap()));
        let script = r#"echo "$WORD:$HOME:$PWD"; /bin/cat /dev/fd/$0; test -e /dev/fd/$1 || exit 3"#;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).args([&given, &kept_back].map(|it| it.as_raw_fd().to_string()));
        command.env("WORD", "a=b").current_dir("/usr");
        let program = Program { command, descriptors: vec![given], preparation: None };
        assert_eq!(run(program).unwrap(), ("a=b::/usr\ngiven".to_owned(), Some(3)));
    }

    #[test]
    fn a_program_that_cannot_start_says_why() {
        let problem = run(Command::new("/no/such/program").into()).unwrap_err();
        assert!(problem.cause.starts_with("cannot start /no/such/program: No such file"), "{}", problem.cause);
        #[allow(unsafe_code)]
        // SAFETY: it does nothing.
        let preparation = unsafe { Preparation::new(|| Err(io::Error::from_raw_os_error(libc::EPERM))) };
        let problem = run(Program { preparation: Some(preparation), ..Command::new("/bin/sh").into() }).unwrap_err();
        assert!(problem.cause.contains("not permitted"), "{}", problem.cause);
    }
}

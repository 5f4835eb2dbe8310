//! Trusted programs that run outside any sandbox: git, its signers, tmux and the user's `notify`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use command_fds::CommandFdExt;
use rustix::process::{self, Pid, PidfdFlags, Signal};

use super::stop::ready;
use super::{Env, Stop, daemon_lock};
use crate::{Context, Problem, Result, refuse, text};

const USUAL_TIME_LIMIT: Duration = Duration::from_mins(10);
/// For a program that is told to end to remove its lock files.
const GRACE: Duration = Duration::from_secs(2);

pub struct HostCommand {
    name: String,
    command: Command,
    time_limit: Duration,
    stop: Option<Stop>,
}

impl HostCommand {
    /// For work that grows with the repository, or that fetches.
    pub const LONG_TIME_LIMIT: Duration = Duration::from_hours(2);

    pub fn new(program: &str, env: &Env) -> Result<Self> {
        let Some(path) = env.find_program(program) else {
            refuse!("`{program}` is not installed", "Install {program}, or add its directory to PATH.");
        };
        let mut command = Command::new(path);
        command.env_clear().envs(env.for_host()).stdin(daemon_lock::shift());
        Ok(Self { name: program.to_owned(), command, time_limit: USUAL_TIME_LIMIT, stop: None })
    }

    pub fn within(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    pub fn stopped_by(self, stop: &Stop) -> Self {
        Self { stop: Some(stop.clone()), ..self }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn var(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn in_dir(mut self, dir: &Path) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub fn input(self, bytes: &[u8]) -> Result<Self> {
        Ok(self.input_file(memory_file(bytes)?))
    }

    pub fn input_file(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Its standard output, if it exits with one of `statuses`.
    pub fn run_allowing(mut self, statuses: &[i32]) -> Result<Vec<u8>> {
        // A file, since a pipe would stay open for as long as any agent or daemon that the program starts.
        let stdout = memory_file(b"")?;
        self.command.stdout(stdout.try_clone()?);
        self.start()?.finish(statuses)?;
        contents(&stdout)
    }

    fn start(self) -> Result<Running> {
        let Self { name, mut command, time_limit, stop } = self;
        let stderr = memory_file(b"")?;
        // A command's own programs stay in its group, where they have the terminal and get its Ctrl-C.
        let has_own_group = daemon_lock::is_daemon();
        if has_own_group {
            command.process_group(0);
        }
        let child = command.stderr(stderr.try_clone()?).spawn().cannot(format_args!("run {name}"))?;
        let exited = process::pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        Ok(Running { name, child, exited, stderr, has_own_group, time_limit, stop })
    }

    /// Starts a program that answers each line of its input with a line.
    pub fn dialogue(mut self) -> Result<Dialogue> {
        self.command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .preserved_fds(Vec::from_iter(daemon_lock::shift_handle()));
        let mut running = self.start()?;
        let answers = running.child.stdout.take().ok_or_else(|| Problem::unforeseen("the program has no output"))?;
        Ok(Dialogue { running, answers: BufReader::new(answers) })
    }

    pub fn run(self) -> Result<Vec<u8>> {
        self.run_allowing(&[0])
    }

    /// For output too large to hold.
    pub fn stream(mut self, mut each: impl FnMut(&[u8])) -> Result<()> {
        let (mut output, writer) = std::io::pipe()?;
        self.command.stdout(writer);
        let mut running = self.start()?;
        let mut piece = vec![0; 64 << 10];
        loop {
            running.wait_for(&output)?;
            match output.read(&mut piece)? {
                0 => return running.finish(&[0]),
                count => each(&piece[..count]),
            }
        }
    }

    /// Lets it run for as long as it likes. Only its complaints are kept, among our own.
    pub fn in_background(mut self) -> Result<()> {
        let child = self.command.stdin(Stdio::null()).stdout(Stdio::null()).spawn();
        let mut child = child.cannot(format_args!("run {}", self.name))?;
        Ok(std::thread::Builder::new().spawn(move || child.wait()).map(drop)?)
    }

    /// Hands it this terminal and this process's whole environment, until it exits.
    pub fn in_foreground(self) -> Result<()> {
        let mut command = Command::new(self.command.get_program());
        let output = command.args(self.command.get_args()).stdin(Stdio::inherit()).stdout(Stdio::inherit()).output()?;
        match text::printed(&output.stderr).trim() {
            said if output.status.success() || said.is_empty() => Ok(()),
            said => Err(Problem::new(said.trim_start_matches("error: "), "")),
        }
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim_end().to_owned())
    }
}

/// Dropping it ends the program.
struct Running {
    name: String,
    child: Child,
    exited: OwnedFd,
    stderr: File,
    has_own_group: bool,
    time_limit: Duration,
    stop: Option<Stop>,
}

impl Running {
    /// Until `source` can be read.
    fn wait_for(&self, source: &impl AsFd) -> Result<()> {
        let sources: Vec<_> = [source.as_fd()].into_iter().chain(self.stop.as_ref().map(AsFd::as_fd)).collect();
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

    fn finish(&mut self, statuses: &[i32]) -> Result<()> {
        self.wait_for(&self.exited)?;
        let status = self.child.wait()?;
        if status.code().is_some_and(|code| statuses.contains(&code)) {
            return Ok(());
        }
        Err(Problem::unforeseen(match text::excerpt(&text::printed(&contents(&self.stderr)?), 1500) {
            said if said.is_empty() => format!("{} ended with {status}", self.name),
            said => format!("{}: {said}", self.name),
        }))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !matches!(self.child.try_wait(), Ok(None)) {
            return;
        }
        let kill = if self.has_own_group { process::kill_process_group } else { process::kill_process };
        for signal in [Signal::TERM, Signal::KILL] {
            let _ = kill(Pid::from_child(&self.child), signal);
            ready(&[self.exited.as_fd()], GRACE);
        }
        let _ = self.child.try_wait();
    }
}

pub struct Dialogue {
    running: Running,
    answers: BufReader<ChildStdout>,
}

impl Dialogue {
    /// Sends whole `lines`, and waits for the line `answer`.
    pub fn ask(&mut self, lines: &str, answer: &str) -> Result<()> {
        // If it has ended, its own account of why is the better one.
        let _ = self.running.child.stdin.as_mut().map(|input| input.write_all(lines.as_bytes()));
        let mut line = String::new();
        while line.trim_end() != answer {
            if self.answers.buffer().is_empty() {
                self.running.wait_for(self.answers.get_ref())?;
            }
            line.clear();
            if self.answers.read_line(&mut line)? == 0 {
                self.running.finish(&[])?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.running.child.stdin = None;
        self.running.finish(&[0])
    }
}

fn contents(mut file: &File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whether any git that we can see is working in one of `dirs`.
pub fn is_git_running_in(dirs: &[PathBuf]) -> bool {
    std::fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path()).any(|process| {
        std::fs::read(process.join("comm")).is_ok_and(|name| name == b"git\n")
            && process.join("cwd").read_link().is_ok_and(|place| dirs.iter().any(|dir| place.starts_with(dir)))
    })
}

/// Input for a program that it can read at its own pace, or never, without blocking us.
pub fn memory_file(bytes: &[u8]) -> Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("input", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

#[test]
fn a_program_is_ended_at_its_time_limit_or_by_a_stop() {
    let sleep = || HostCommand::new("sleep", &Env::capture(&[]).unwrap()).unwrap().arg("600");
    assert!(sleep().within(Duration::from_millis(1)).run().unwrap_err().cause.contains("had not finished after 1ms"));
    let stop = Stop::new().unwrap();
    stop.request();
    assert_eq!(sleep().stopped_by(&stop).run().unwrap_err().cause, "sleep was stopped");
}

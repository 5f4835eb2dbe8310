//! Describing a command, and the ways to run it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use command_fds::CommandFdExt;

use super::Dialogue;
use super::running::Running;
use super::trace::Trace;
use crate::os::memory_file::{contents, memory_file};
use crate::os::{Env, Stop, daemon_marker};
use crate::{Context, Problem, Result, refuse, text};

const USUAL_TIME_LIMIT: Duration = Duration::from_mins(10);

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
        command.env_clear().envs(env.for_host()).stdin(daemon_marker::stdio());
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
        Ok(contents(&stdout)?)
    }

    fn start(self) -> Result<Running> {
        Running::start(self.name, self.command, self.time_limit, self.stop)
    }

    /// Starts a program that answers each line of its input with a line.
    pub fn dialogue(mut self) -> Result<Dialogue> {
        self.command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .preserved_fds(Vec::from_iter(daemon_marker::handle()));
        Dialogue::new(self.start()?)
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
        let trace = Trace::start(&self.command);
        let child = self.command.stdin(Stdio::null()).stdout(Stdio::null()).spawn();
        let mut child = child.cannot(format_args!("run {}", self.name))?;
        std::thread::Builder::new().spawn(move || {
            let mut trace = trace;
            trace.status = child.wait().ok();
        })?;
        Ok(())
    }

    /// Hands it this terminal and this process's whole environment, until it exits.
    pub fn in_foreground(self) -> Result<()> {
        let mut trace = Trace::start(&self.command);
        let mut command = Command::new(self.command.get_program());
        let output = command.args(self.command.get_args()).stdin(Stdio::inherit()).stdout(Stdio::inherit()).output()?;
        trace.status = Some(output.status);
        match text::printed(&output.stderr).trim() {
            said if output.status.success() || said.is_empty() => Ok(()),
            said => Err(Problem::new(said.trim_start_matches("error: "), "")),
        }
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim_end().to_owned())
    }
}

#[test]
fn a_program_is_ended_at_its_time_limit_or_by_a_stop() {
    let sleep = || HostCommand::new("sleep", &Env::capture(&[]).unwrap()).unwrap().arg("600");
    assert!(sleep().within(Duration::from_millis(1)).run().unwrap_err().cause.contains("had not finished after 1ms"));
    let stop = Stop::new().unwrap();
    stop.request();
    assert_eq!(sleep().stopped_by(&stop).run().unwrap_err().cause, "sleep was stopped");
}

#[test]
fn a_failure_keeps_its_status_and_stderr() {
    let shell = HostCommand::new("sh", &Env::capture(&[]).unwrap()).unwrap();
    let problem = shell.args(["-c", "echo no >&2; exit 3"]).run().cannot("try").unwrap_err();
    assert_eq!(problem.cause, "cannot try: sh: no");
    let failure = super::CommandFailure::behind(&problem).unwrap();
    assert_eq!((failure.status.code(), failure.stderr.as_str()), (Some(3), "no"));
}

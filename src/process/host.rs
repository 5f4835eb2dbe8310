//! Trusted programs that run outside any sandbox: git, its signers, tmux and the user's `notify`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use super::{Env, instance};
use crate::{Context, Problem, Result, refuse, text};

pub struct Tool {
    name: String,
    command: Command,
}

impl Tool {
    pub fn new(program: &str, env: &Env) -> Result<Self> {
        let Some(path) = env.find_program(program) else {
            refuse!("`{program}` is not installed", "Install {program}, or add its directory to PATH.");
        };
        let mut command = Command::new(path);
        command.env_clear().envs(env.for_host()).stdin(instance::shift());
        Ok(Self { name: program.to_owned(), command })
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
        let Output { status, stdout, stderr } = self.command.output().cannot(format_args!("run {}", self.name))?;
        if status.code().is_some_and(|code| statuses.contains(&code)) {
            return Ok(stdout);
        }
        Err(Problem::unforeseen(match text::excerpt(&text::printed(&stderr), 1500) {
            said if said.is_empty() => format!("{} ended with {status}", self.name),
            said => format!("{}: {said}", self.name),
        }))
    }

    pub fn run(self) -> Result<Vec<u8>> {
        self.run_allowing(&[0])
    }

    /// For output too large to hold.
    pub fn stream(mut self, mut each: impl FnMut(&[u8])) -> Result<()> {
        let (mut output, writer) = std::io::pipe()?;
        self.command.stdout(writer);
        std::thread::scope(|scope| {
            let (run, mut piece) = (scope.spawn(|| self.run()), vec![0; 64 << 10]);
            let read = loop {
                match output.read(&mut piece) {
                    Ok(0) => break Ok(()),
                    Ok(count) => each(&piece[..count]),
                    Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                    Err(error) => break Err(error),
                }
            };
            drop(output);
            run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(Ok(read?))
        })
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

/// Whether any git that we can see is working in one of `dirs`.
pub fn is_git_running_in(dirs: &[PathBuf]) -> bool {
    std::fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path()).any(|process| {
        std::fs::read(process.join("comm")).is_ok_and(|name| name == b"git\n")
            && process.join("cwd").read_link().is_ok_and(|place| dirs.iter().any(|dir| place.starts_with(dir)))
    })
}

/// Input for a program that it can read at its own pace, or never, without blocking us.
pub(super) fn memory_file(bytes: &[u8]) -> Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("input", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

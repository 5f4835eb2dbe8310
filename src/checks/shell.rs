//! The project's commands in one sandbox, with one log.

use std::ops::ControlFlow;
use std::time::Duration;

use super::live_log::LiveLog;
use super::target::Target;
use crate::model::Service;
use crate::project::ObjectView;
use crate::repo::HistoryWatch;
use crate::sandbox::{Exit, Io, Job, Output, Reach, Sandbox, SandboxDirs, Watch};
use crate::{Result, secrets, text};

/// Of its output, in bytes. Up to twice as much is held between cuts.
const LONGEST_LOG: usize = 1 << 20;
/// So much of its start is kept too, since the first error is often the cause of the rest.
const START_OF_LOG: usize = 64 << 10;
const CUT: &str = "supervisor: the middle of this log is left out\n";

pub struct Shell<'a> {
    target: &'a Target<'a>,
    pub sandbox: Sandbox,
    dirs: &'a SandboxDirs,
    view: ObjectView,
    history: HistoryWatch,
    /// What its commands may connect to on this machine.
    pub services: Vec<Service>,
    /// Whether any of its commands ran out of time.
    pub has_timed_out: bool,
    log: Log,
}

struct Log {
    /// The evidence, which no other check can touch.
    text: String,
    live: Option<LiveLog>,
}

impl Log {
    fn write(&mut self, lines: &str) {
        self.text += &secrets::redact(lines);
        if self.text.len() > 2 * LONGEST_LOG {
            let start = self.text.ceil_char_boundary(self.text.len() - LONGEST_LOG);
            let first_line = self.text[start..].find('\n').map_or(0, |end| end + 1);
            let head = &self.text[..self.text.floor_char_boundary(START_OF_LOG)];
            let head = head.rfind('\n').map_or(0, |end| end + 1);
            let head = self.text[..head].find(CUT).unwrap_or(head);
            self.text.replace_range(head..start + first_line, CUT);
        }
        if let Some(live) = &self.live {
            live(lines);
        }
    }
}

impl<'a> Shell<'a> {
    pub fn open(target: &'a Target, dirs: &'a SandboxDirs) -> Result<Self> {
        Self::open_as("setup", target, dirs)
    }

    /// Those who watch see its output under `title`.
    pub fn open_as(title: &str, target: &'a Target, dirs: &'a SandboxDirs) -> Result<Self> {
        let project = target.project;
        let live = target.live_log(title)?;
        let sandbox = project.sandbox(target.config)?;
        if let Some(live) =
            live.as_ref().filter(|_| sandbox.capabilities().hides_host && !project.history_dir().exists())
        {
            live("supervisor: packing the target's history for sandboxes, which is done once\n");
        }
        let view = project.object_view(target.config, target.branch, target.tip, dirs, target.stop)?;
        let history = HistoryWatch::start(dirs);
        let log = Log { text: String::new(), live };
        Ok(Self { target, sandbox, dirs, view, history, services: Vec::new(), has_timed_out: false, log })
    }

    pub fn run(&mut self, script: &str, reach: Reach, timeout: Duration) -> Result<Exit> {
        self.run_and_read(script, reach, timeout, &mut |_| {})
    }

    /// Runs `install` or `setup`. It may be silent for minutes, so those who watch are told which it is.
    pub fn prepare(&mut self, command: &str, reach: Reach) -> Result<Exit> {
        if let Some(live) = &self.log.live {
            live(&format!("$ {}\n", text::headline(command, 200)));
        }
        self.run(command, reach, self.target.config.policy.limits.session)
    }

    /// `read` gets all of the output, as whole lines, where the log may keep only part.
    pub fn run_and_read(
        &mut self,
        script: &str,
        reach: Reach,
        timeout: Duration,
        read: &mut (dyn FnMut(&str) + Send),
    ) -> Result<Exit> {
        let job = Job {
            reach,
            objects: self.view.dir(),
            services: self.services.clone(),
            ..Job::shell(script, Io::Captured)
        };
        let log = &mut self.log;
        let exit =
            self.sandbox.run(self.dirs, job, Watch { timeout, silence: None, stop: self.target.stop }, |output| {
                if let Output::Other(lines) = output {
                    let lines = text::printed(lines);
                    read(&lines);
                    log.write(&lines);
                }
                Ok(ControlFlow::Continue(()))
            })?;
        self.has_timed_out |= matches!(exit, Exit::TimedOut(_));
        self.target.note_refused_connections(self.sandbox.refusals());
        if !matches!(exit, Exit::Code(0) | Exit::Stopped)
            && let Some(advice) = self.sandbox.explain(self.output())
        {
            self.note(&text::inline(&advice));
        }
        Ok(exit)
    }

    /// Adds words of our own to the log.
    pub fn note(&mut self, words: &str) {
        self.log.write(&format!("supervisor: {words}\n"));
    }

    /// Whether any of its commands asked git about commits, branches or tags.
    pub fn has_read_history(self) -> bool {
        self.history.was_read()
    }

    /// Runs `install`, unless that has been done, and `setup`. Gives the first that fails, and how.
    pub fn set_up(&mut self, is_installed: bool) -> Result<Option<(String, Exit)>> {
        let policy = &self.target.config.policy;
        for command in policy.install.iter().filter(|_| !is_installed).chain(&policy.setup) {
            match self.prepare(command, Reach::Listed)? {
                Exit::Code(0) => {}
                exit => return Ok(Some((text::headline(command, 100), exit))),
            }
        }
        Ok(None)
    }

    pub fn output(&self) -> &str {
        &self.log.text
    }
}

/// The program that a shell, or make, could not find on its PATH, if that is why it ended so.
pub fn missing_program(exit: Exit, log: &str) -> Option<&str> {
    let mut last_lines = log.lines().rev().take(10);
    let is_missing = exit == Exit::Code(127) || last_lines.clone().any(|line| line.ends_with("] Error 127"));
    let endings = [": not found", ": command not found", ": No such file or directory"];
    let start = last_lines.find_map(|line| endings.iter().find_map(|ending| line.strip_suffix(ending)))?;
    // One with a path would be the project's own, which a change may be about to add.
    start
        .rsplit(": ")
        .next()
        .map(|name| name.trim_matches(['\'', '‘', '’']))
        .filter(|name| is_missing && !name.contains('/'))
}

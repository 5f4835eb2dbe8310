//! The project's commands in one room, with one log.

use std::ops::ControlFlow;
use std::time::Duration;

use super::checker::Checker;
use crate::journal::{Tail, Transcript};
use crate::process::{Exit, Io, Job, Output, Reach, Room, Sandbox, Watch};
use crate::{Result, text};

pub(super) struct Shell<'a> {
    checker: &'a Checker<'a>,
    sandbox: Sandbox,
    room: &'a Room,
    log: Transcript,
    _loan: Option<super::loan::Loan>,
}

impl Checker<'_> {
    pub(super) fn shell<'s>(&'s self, room: &'s Room) -> Result<Shell<'s>> {
        let log = Transcript::create(&self.project.journal_dir, &Transcript::name_for_checks(self.name))?;
        let _loan = self.engine.lend_objects(self.project, self.name, room)?;
        Ok(Shell { checker: self, sandbox: self.project.sandbox(self.config)?, room, log, _loan })
    }
}

impl Shell<'_> {
    pub fn run(&mut self, script: &str, reach: Reach, timeout: Duration) -> Result<Exit> {
        let job = Job { reach, ..Job::shell(script, Io::Captured) };
        let log = &mut self.log;
        let exit =
            self.sandbox.run(self.room, job, Watch { timeout, silence: None, stop: self.checker.stop }, |output| {
                if let Output::Other(lines) = output {
                    log.write(&text::printed(lines))?;
                }
                Ok(ControlFlow::Continue(()))
            })?;
        self.checker.engine.record_refused_connections(self.checker.name, &self.sandbox)?;
        if !matches!(exit, Exit::Code(0) | Exit::Stopped)
            && let Some(advice) = self.sandbox.explain(&self.output()?)
        {
            self.log.write(&format!("supervisor: {}\n", text::inline(&advice)))?;
        }
        Ok(exit)
    }

    /// Runs `install`, unless that has been done, and `setup`. Gives the first that fails, and how.
    pub fn set_up(&mut self, is_installed: bool) -> Result<Option<(String, Exit)>> {
        let policy = &self.checker.config.policy;
        for command in policy.install.iter().filter(|_| !is_installed).chain(&policy.setup) {
            match self.run(command, Reach::Outside, policy.limits.session)? {
                Exit::Code(0) => {}
                exit => return Ok(Some((text::headline(command, 100), exit))),
            }
        }
        Ok(None)
    }

    pub fn output(&self) -> Result<String> {
        Tail::of(&self.checker.project.journal_dir, &Transcript::name_for_checks(self.checker.name)).read()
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

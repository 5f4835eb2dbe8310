//! The one way to run a check: a command on a tree, remembered by tree, definition and sandbox.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::Engine;
use super::scratch::Checkout;
use crate::config::Config;
use crate::journal::{Tail, Transcript};
use crate::model::*;
use crate::process::{Exit, Io, Job, Output, Reach, Room, Sandbox, Stop, Watch};
use crate::project::Project;
use crate::{Result, text};

pub(super) struct Checker<'a> {
    pub engine: &'a Engine,
    pub project: &'a Project,
    pub config: &'a Config,
    /// Whose transcript gets the output.
    pub name: &'a ChangeName,
    pub stop: &'a Stop,
}

/// A running check's share of the machine.
#[derive(Clone, PartialEq)]
pub(super) struct Lease {
    work: Hash,
    exclusive: Option<String>,
}

struct Held<'a>(&'a Engine, Lease);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.books().leases.retain(|lease| *lease != self.1);
        self.0.changed.notify_all();
    }
}

impl Checker<'_> {
    /// The results of `check` on `diff`, oldest first. It runs only if there are none, or `again`.
    /// There are none if it was stopped.
    pub fn results(&self, onto: &CommitId, diff: &Diff, check: &Check, again: bool) -> Result<Vec<CheckResult>> {
        let policy = &self.config.policy;
        let work = Hash::of(format!("{} {} {}", diff.tree, policy.definition(check), policy.sandbox));
        let known = || -> Result<Vec<CheckResult>> {
            let as_asked = |result| CheckResult { name: check.name.clone(), digest: diff.digest.clone(), ..result };
            Ok(self.engine.books().journal.recall(&work)?.into_iter().map(as_asked).collect())
        };
        if again || known()?.is_empty() {
            let Some(_lease) = self.lease(Lease { work: work.clone(), exclusive: check.exclusive.clone() }) else {
                return Ok(Vec::new());
            };
            // Someone else may have done this very work while we waited.
            if again || known()?.is_empty() {
                let Some(result) = self.run(onto, diff, check)? else { return Ok(Vec::new()) };
                self.engine.books().journal.remember(&work, &result)?;
            }
        }
        known()
    }

    /// The commands for new behaviour in `plan` that pass on `base`, and so prove nothing.
    pub fn idle_criteria(&self, plan: &Plan, base: &CommitId) -> Result<Vec<String>> {
        let repo = self.project.repo()?;
        let nothing = repo.diff(base, repo.tree_of(base)?)?;
        let mut faults = Vec::new();
        for change in &plan.changes {
            for (check, _) in criteria_checks(&change.criteria).filter(|(_, is_new)| *is_new) {
                if self.results(base, &nothing, &check, false)?.last().is_some_and(|result| result.failure.is_none()) {
                    let (name, run) = (&change.name, text::headline(&check.run, 100));
                    faults.push(format!("in `{name}`, `{run}` is to test new behaviour, but passes already"));
                }
            }
        }
        Ok(faults)
    }

    fn lease(&self, wanted: Lease) -> Option<Held<'_>> {
        let processors = std::thread::available_parallelism().map_or(2, |count| count.get().max(2));
        let clashes =
            |held: &Lease| held.work == wanted.work || (held.exclusive.is_some() && held.exclusive == wanted.exclusive);
        let mut books = self.engine.books();
        while books.leases.len() >= self.config.policy.limits.checks.unwrap_or(processors)
            || books.leases.iter().any(clashes)
        {
            if self.stop.is_requested() {
                return None;
            }
            books = self.engine.wait_briefly(books);
        }
        books.leases.push(wanted.clone());
        Some(Held(self.engine, wanted))
    }

    /// Gives nothing if it was stopped.
    fn run(&self, onto: &CommitId, diff: &Diff, check: &Check) -> Result<Option<CheckResult>> {
        let (started, policy) = (Instant::now(), &self.config.policy);
        let checkout = Checkout::of(self.project, onto, diff)?;
        let mut shell = self.shell(&checkout.room)?;
        let tampering = |culprit: &str| -> Result<Option<String>> {
            let modified = checkout.modified(self.project)?;
            let paths = text::listed(modified.iter().filter(|path| !check.may_modify.covers(path)));
            Ok((!paths.is_empty())
                .then(|| format!("{culprit}changed tracked files that `may_modify` does not name: {paths}")))
        };
        let mut failure = match shell.set_up()? {
            Some((_, Exit::Stopped)) => return Ok(None),
            Some((command, exit)) => Some(format!("did not start, because the setup command `{command}` {exit}")),
            None if policy.setup.is_empty() => None,
            None => tampering("did not start, because setup ")?,
        };
        if failure.is_none() {
            failure = match shell.run(&check.run, Reach::Nothing, check.timeout)? {
                Exit::Stopped => return Ok(None),
                Exit::Code(0) => tampering("")?,
                exit => Some(tampering(&format!("{exit}, and "))?.unwrap_or(exit.to_string())),
            };
        }
        Ok(Some(CheckResult {
            name: check.name.clone(),
            digest: diff.digest.clone(),
            tree: diff.tree.clone(),
            definition: policy.definition(check),
            sandbox: policy.sandbox,
            failure,
            log: self.project.blobs().put(shell.output()?)?,
            millis: started.elapsed().as_millis() as u64,
        }))
    }

    pub fn shell<'s>(&'s self, room: &'s Room) -> Result<Shell<'s>> {
        let log = Transcript::create(&self.project.journal_dir, &Transcript::name_for_checks(self.name))?;
        Ok(Shell { checker: self, sandbox: self.project.sandbox(self.config)?, room, log })
    }
}

/// The project's commands in one room, with one log.
pub(super) struct Shell<'a> {
    checker: &'a Checker<'a>,
    sandbox: Sandbox,
    room: &'a Room,
    log: Transcript,
}

impl Shell<'_> {
    fn run(&mut self, script: &str, reach: Reach, timeout: Duration) -> Result<Exit> {
        let job = Job { reach, ..Job::shell(script, Io::Captured) };
        let log = &mut self.log;
        self.sandbox.run(self.room, job, Watch { timeout, silence: None, stop: self.checker.stop }, |output| {
            if let Output::Other(lines) = output {
                log.write(&text::printed(lines))?;
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// The first setup command that fails, if any, and how.
    pub fn set_up(&mut self) -> Result<Option<(String, Exit)>> {
        let policy = &self.checker.config.policy;
        for command in &policy.setup {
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

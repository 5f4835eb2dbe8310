//! Running the project's own commands: setup and checks.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::desk::Desk;
use super::scratch::Checkout;
use crate::journal::{Tail, Transcript};
use crate::model::*;
use crate::process::{Exit, Io, Job, Output, Room, Sandbox, Watch};
use crate::project::Survey;
use crate::repo::Worktree;
use crate::{Result, refuse, text};

/// Commands in one room, with one log.
struct Shell<'a> {
    desk: &'a Desk,
    sandbox: Sandbox,
    room: &'a Room,
    log: Transcript,
}

impl<'a> Shell<'a> {
    fn new(desk: &'a Desk, survey: &Survey, room: &'a Room) -> Result<Self> {
        let log = Transcript::create(&desk.project.journal_dir, &Transcript::name_for_checks(&desk.name))?;
        Ok(Self { desk, sandbox: desk.project.sandbox(&survey.config)?, room, log })
    }

    fn run(&mut self, script: &str, network: bool, timeout: Duration) -> Result<Exit> {
        let job = Job { network, ..Job::shell(script, Io::Captured) };
        let log = &mut self.log;
        self.sandbox.run(self.room, job, Watch { timeout, silence: None, stop: self.desk.stop() }, |output| {
            if let Output::Other(lines) = output {
                log.write(&text::printed(lines))?;
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// The first setup command that fails, if any, and how.
    fn set_up<'p>(&mut self, policy: &'p Policy) -> Result<Option<(&'p str, Exit)>> {
        for command in &policy.setup {
            match self.run(command, true, policy.limits.session)? {
                Exit::Code(0) => {}
                exit => return Ok(Some((command, exit))),
            }
        }
        Ok(None)
    }

    fn output(&self) -> Result<String> {
        Tail::of(&self.desk.project.journal_dir, &Transcript::name_for_checks(&self.desk.name)).read()
    }
}

impl Desk {
    /// Runs setup in the builder's worktree.
    pub fn prepare(&self, survey: &Survey) -> Result<()> {
        let policy = &survey.config.policy;
        if !policy.setup.is_empty() {
            self.record(Event::Notice {
                text: format!("setting up with `{}`", text::headline(&policy.setup.join("` and `"), 100)),
            })?;
            let worktree = Worktree::of(&survey.change);
            let room = worktree.room();
            let mut shell = Shell::new(self, survey, &room)?;
            let (repo, as_it_is) =
                (self.project.repo()?, Worktree { setups: Vec::new(), ..Worktree::of(&survey.change) });
            let before = repo.snapshot(&as_it_is)?.tree;
            let failure = shell.set_up(policy);
            worktree.disarm(&[])?;
            let after = repo.snapshot(&as_it_is)?.tree;
            if before != after {
                let earlier = repo.draft_commit(&before, &worktree.base, "Before setup")?;
                repo.keep(&self.name, "setup", &repo.draft_commit(&after, &earlier, "After setup")?)?;
                self.record(Event::SetupWrote { before, after })?;
            }
            match failure? {
                None => {}
                Some((_, Exit::Stopped)) => return Ok(()),
                Some((command, exit)) => {
                    let command = text::headline(command, 100);
                    let (name, target) = (&self.name, &survey.change.spec.target);
                    let log = text::excerpt(&shell.output()?, 2000);
                    refuse!(
                        "the setup command `{command}` {exit}, before any agent started:\n{log}",
                        "Commit a fix to {target}, or mend this machine, then run `supervisor resume {name}`."
                    );
                }
            }
        }
        self.record(Event::Prepared)
    }

    pub fn check(&self, survey: &Survey, diff: &Diff, check: &Check) -> Result<()> {
        self.record(Event::CheckStarted { name: check.name.clone() })?;
        let result = self.run_check(survey, diff, check);
        self.record(result.clone().ok().flatten().map_or(Event::CheckAbandoned, Event::CheckFinished))?;
        result.map(drop)
    }

    /// Gives nothing if it was stopped.
    fn run_check(&self, survey: &Survey, diff: &Diff, check: &Check) -> Result<Option<CheckResult>> {
        let (started, policy) = (Instant::now(), &survey.config.policy);
        let checkout = Checkout::of(&self.project, &survey.candidate, diff)?;
        let mut shell = Shell::new(self, survey, &checkout.room)?;
        let tampering = |culprit: &str| -> Result<Option<String>> {
            let modified = checkout.modified(&self.project)?;
            let paths = text::listed(modified.iter().filter(|path| !check.may_modify.covers(path)));
            Ok((!paths.is_empty())
                .then(|| format!("{culprit}changed tracked files that `may_modify` does not name: {paths}")))
        };
        let mut failure = match shell.set_up(policy)? {
            Some((_, Exit::Stopped)) => return Ok(None),
            Some((command, exit)) => {
                Some(format!("did not start, because the setup command `{}` {exit}", text::headline(command, 100)))
            }
            None if policy.setup.is_empty() => None,
            None => tampering("did not start, because setup ")?,
        };
        if failure.is_none() {
            failure = match shell.run(&check.run, false, check.timeout)? {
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
            log: self.project.blobs().put(&shell.output()?)?,
            millis: started.elapsed().as_millis() as u64,
        }))
    }
}

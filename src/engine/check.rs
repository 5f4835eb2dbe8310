//! Setup and checks as steps of a change.

use super::checker::Checker;
use super::desk::Desk;
use crate::config::Config;
use crate::gate;
use crate::model::*;
use crate::process::Exit;
use crate::project::Survey;
use crate::repo::Worktree;
use crate::{Result, refuse, text};

impl Desk {
    pub fn checker<'a>(&'a self, config: &'a Config) -> Checker<'a> {
        Checker { engine: &self.engine, project: &self.project, config, name: &self.name, stop: self.stop() }
    }

    /// Runs setup in the builder's worktree.
    pub fn prepare(&self, survey: &Survey) -> Result<()> {
        let setup = &survey.config.policy.setup;
        if setup.is_empty() {
            return self.record(Event::Prepared);
        }
        self.record(Event::Notice {
            text: format!("setting up with `{}`", text::headline(&setup.join("` and `"), 100)),
        })?;
        let worktree = Worktree { setups: Vec::new(), ..Worktree::of(&survey.change) };
        let (repo, room, checker) = (self.project.repo()?, worktree.room(), self.checker(&survey.config));
        let (mut shell, before) = (checker.shell(&room)?, repo.snapshot(&worktree)?.tree);
        let failure = shell.set_up();
        worktree.disarm(&[])?;
        let after = repo.snapshot(&worktree)?.tree;
        if before != after {
            let earlier = repo.draft_commit(&before, &worktree.base, "Before setup")?;
            repo.keep(&self.name, "setup", &repo.draft_commit(&after, &earlier, "After setup")?)?;
            self.record(Event::SetupWrote { before, after })?;
        }
        match failure? {
            None => self.record(Event::Prepared),
            Some((_, Exit::Stopped)) => Ok(()),
            Some((command, exit)) => {
                let (name, target, log) =
                    (&self.name, &survey.change.spec.target, text::excerpt(&shell.output()?, 2000));
                refuse!(
                    "the setup command `{command}` {exit}, before any agent started:\n{log}",
                    "Commit a fix to {target}, or mend this machine, then run `supervisor resume {name}`."
                )
            }
        }
    }

    /// A check that the change already has a result for is being repeated.
    pub fn check(&self, survey: &Survey, diff: &Diff, check: &Check) -> Result<()> {
        let Survey { change, candidate, config, .. } = survey;
        let recorded = gate::results(change, diff, &config.policy, check).len();
        self.record(Event::CheckStarted { name: check.name.clone() })?;
        let results = self.checker(config).results(&candidate.onto, diff, check, recorded > 0);
        let mut events: Vec<_> = results.iter().flatten().skip(recorded).cloned().map(Event::CheckFinished).collect();
        events.extend(events.is_empty().then_some(Event::CheckAbandoned));
        self.engine.amend(&self.claim.stream, &self.name, |_| Ok(events)).and(results.map(drop))
    }
}

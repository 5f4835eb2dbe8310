//! Setup and checks as steps of a change.

use std::fs;

use super::checker::Checker;
use super::desk::Desk;
use crate::model::*;
use crate::process::{Room, remove_tree};
use crate::project::Survey;
use crate::repo::Worktree;
use crate::{Problem, Result, gate};

/// Names the worktree's content before setup, for as long as the journal does not know what setup wrote.
const BEFORE_SETUP: &str = "before-setup";

/// Without regard to what any setup wrote.
fn as_it_is(change: &Change) -> Worktree {
    Worktree { setups: Vec::new(), ..Worktree::of(change) }
}

impl Desk {
    pub fn checker<'a>(&'a self, Survey { config, tip, .. }: &'a Survey) -> Checker<'a> {
        Checker { engine: &self.engine, project: &self.project, config, tip, name: &self.name, stop: self.stop() }
    }

    /// Readies the builder's worktree. It gets copies, not overlays, since it outlives its sandboxes and people open it.
    pub fn prepare(&self, survey: &Survey) -> Result<()> {
        let (policy, checker) = (&survey.config.policy, self.checker(survey));
        let warmth = checker.warmth(&survey.candidate.snapshot, policy.own_checks().next())?;
        let (commands, paths) = (policy.preparation(), warmth.furnishings());
        if commands.is_empty() && paths.is_empty() && warmth.build_output().is_empty() {
            return self.record(Event::Prepared);
        }
        let mut worktree = as_it_is(&survey.change);
        worktree.furnished.extend(paths.clone());
        worktree.private_files.extend(warmth.included.identities());
        let (repo, room) = (self.project.repo()?, worktree.room());
        let (mut shell, before) = (checker.shell(&room)?, repo.snapshot(&worktree)?.tree);
        fs::write(room.part(BEFORE_SETUP), before.as_str())?;
        self.record(Event::Furnished { paths, private: warmth.included.identities() })?;
        if let Some(times) = warmth.times.as_ref().filter(|_| !warmth.build_output().is_empty()) {
            repo.set_times(&worktree.dir, &worktree.stat_cache(), |path| times.of(path))?;
        }
        let failure = warmth
            .included
            .copy_to(&worktree.dir)
            .and_then(|()| room.fill_from(&[warmth.dependencies(), warmth.build_output()].concat()))
            .and_then(|()| shell.set_up(warmth.is_installed));
        worktree.disarm(&[])?;
        let after = repo.snapshot(&worktree)?.tree;
        if before != after {
            let earlier = repo.draft_commit(&before, &worktree.base, "Before setup")?;
            repo.keep(&self.name, "setup", &repo.draft_commit(&after, &earlier, "After setup")?, &worktree.base)?;
            self.record(Event::SetupWrote { before, after })?;
        }
        let (spec, failure) = (&survey.change.spec, failure?);
        worktree.note_end_of_setup()?;
        fs::remove_file(room.part(BEFORE_SETUP))?;
        match failure {
            _ if self.stop().is_requested() => Ok(()),
            None => self.record(Event::Prepared),
            // The project has yet to be written, or is in the middle of someone's work.
            Some((command, exit))
                if survey.change.commands.is_some() || spec.seed.is_some() || survey.change.attempts() > 0 =>
            {
                let text = format!("the builder starts although `{command}` {exit}");
                self.record(Event::Notice { text }).and_then(|()| self.record(Event::Prepared))
            }
            Some((command, exit)) => {
                Err(self.broken_environment(survey, &format!("the setup command `{command}` {exit}"), shell.output()))
            }
        }
    }

    /// What a setup that was cut short wrote would pass for the builder's work, and half a copy for a whole one.
    pub fn undo_unfinished_setup(&self, change: &Change) -> Result<()> {
        let worktree = as_it_is(change);
        let room = worktree.room();
        let Ok(before) = fs::read_to_string(room.part(BEFORE_SETUP)) else { return Ok(()) };
        let repo = self.project.repo()?;
        // After a power cut the note may be torn, but then nothing had been done.
        if !change.prepared && repo.has_tree(&before) {
            worktree.disarm(&[])?;
            let mut ignored = repo.snapshot(&worktree)?.ignored;
            ignored.retain(|path| !change.furnished.contains(path));
            self.rescue(&ignored)?;
            repo.reset(&worktree, &TreeId::new(before))?;
            [Room::HOME, Room::CACHES].iter().try_for_each(|part| remove_tree(&room.part(part)))?;
            self.project.flush()?;
        }
        Ok(fs::remove_file(room.part(BEFORE_SETUP))?)
    }

    /// One that the change already has a result for is being repeated.
    pub fn run_trial(&self, survey: &Survey, diff: &Diff, mix: &Mix, check: &Check) -> Result<()> {
        let Survey { change, candidate: Candidate { onto, .. }, config, .. } = survey;
        let again = gate::trials::result(change, diff, &config.policy, mix, check).is_some();
        self.record(Event::CheckStarted { name: mix.trial.name(&check.name) })?;
        let (repo, checker) = (self.project.repo()?, self.checker(survey));
        let run = |tree, again| Ok::<_, Problem>(checker.results(onto, &repo.diff(onto, tree)?, check, again)?.pop());
        let outcome = run(mix.tree.clone(), again).and_then(|result| {
            let Some(result) = result else { return Ok(None) };
            let fails_anyway = match mix.trial == Trial::NewTests && result.failure.is_some() && result.has_started() {
                true => run(repo.tree_of(onto)?, false)?.map(|on_base| on_base.failure.is_some()),
                false => Some(false),
            };
            let result = CheckResult { digest: diff.digest.clone(), ..result };
            Ok(fails_anyway
                .map(|fails_anyway| Event::TrialFinished(TrialResult { trial: mix.trial, result, fails_anyway })))
        });
        self.record(outcome.clone().ok().flatten().unwrap_or(Event::CheckAbandoned)).and(outcome.map(drop))
    }

    /// A check that the change already has a result for is being repeated.
    pub fn check(&self, survey: &Survey, diff: &Diff, check: &Check) -> Result<()> {
        let Survey { change, candidate, config, .. } = survey;
        let recorded = gate::results(change, diff, &config.policy, check).len();
        self.record(Event::CheckStarted { name: check.name.clone() })?;
        let checker = self.checker(survey);
        let results = checker.results(&candidate.onto, diff, check, recorded > 0).and_then(|results| {
            let has_failed = results.last().is_some_and(|result| result.failure.is_some());
            // The target may have been mended since the waiver was given.
            match (has_failed && change.is_waived(check, &config.policy))
                .then(|| checker.passes_on_base(check))
                .transpose()?
            {
                Some(None) => Ok(Vec::new()),
                Some(Some(true)) => self.record(Event::WaiverEnded { check: check.name.clone() }).map(|()| results),
                _ => Ok(results),
            }
        });
        // The last is new. Those before it may be on record here already.
        let known = results.as_ref().map_or(0, |results| recorded.min(results.len().saturating_sub(1)));
        let mut events: Vec<_> = results.iter().flatten().skip(known).cloned().map(Event::CheckFinished).collect();
        events.extend(events.is_empty().then_some(Event::CheckAbandoned));
        self.record_all(events).and(results.map(drop))
    }
}

//! Setting up a builder's worktree.

use std::fs;

use crate::Result;
use crate::checks::Shell;
use crate::engine::checking::refusals_of_proxy;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::os::remove_tree;
use crate::project::Survey;
use crate::repo::Worktree;
use crate::sandbox::SandboxDirs;

/// Names the worktree's content before setup, for as long as the journal does not know what setup wrote.
const BEFORE_SETUP: &str = "before-setup";

/// Without regard to what any setup wrote.
fn as_it_is(change: &Change) -> Worktree {
    Worktree { setups: Vec::new(), ..Worktree::of(change) }
}

impl ClaimedChange {
    /// Readies the builder's worktree.
    pub fn prepare(&self, survey: &Survey) -> Result<()> {
        let policy = &survey.config.policy;
        let target = self.target(survey);
        let cache_plan = target.cache_plan(&survey.candidate.snapshot, policy.own_checks().next())?;
        let commands = policy.preparation();
        let paths = cache_plan.supplied_paths();
        if commands.is_empty() && paths.is_empty() && cache_plan.build_output().is_empty() {
            // Nothing has been written, so the disk need not be waited for.
            return self.recorder().record(Event::Prepared);
        }
        let mut worktree = as_it_is(&survey.change);
        worktree.supplied.extend(paths.clone());
        worktree.private_files.extend(cache_plan.included.identities());
        let repo = self.project.repo()?;
        let dirs = worktree.dirs();
        let mut shell = Shell::open(&target, &dirs)?;
        shell.services = survey.config.services();
        let before = repo.snapshot(&worktree)?.tree;
        fs::write(dirs.part(BEFORE_SETUP), before.as_str())?;
        self.record(Event::Furnished { paths, private: cache_plan.included.identities() })?;
        if let Some(times) = cache_plan.times.as_ref().filter(|_| !cache_plan.build_output().is_empty()) {
            repo.set_times(&worktree.dir, &worktree.stat_cache(), |path| times.of(path))?;
        }
        let layers = [cache_plan.dependencies(), cache_plan.build_output()].concat();
        let failure = cache_plan
            .included
            .copy_to(&worktree.dir)
            .and_then(|()| shell.sandbox.lay_into(&dirs, &layers, cache_plan.is_installed))
            .and_then(|()| shell.set_up(cache_plan.is_installed));
        self.record_all(refusals_of_proxy(target.take_refused_connections()))?;
        worktree.disarm(&[])?;
        let after = repo.snapshot(&worktree)?.tree;
        if before != after {
            let earlier = repo.draft_commit(&before, &worktree.base, "Before setup")?;
            repo.keep(&self.name, "setup", &repo.draft_commit(&after, &earlier, "After setup")?, &worktree.base)?;
            self.record(Event::SetupWrote { before, after })?;
        }
        let spec = &survey.change.spec;
        let failure = failure?;
        worktree.note_end_of_setup()?;
        fs::remove_file(dirs.part(BEFORE_SETUP))?;
        match failure {
            _ if self.stop().is_requested() => Ok(()),
            None => self.record(Event::Prepared),
            // The project has yet to be written, or is in the middle of someone's work.
            Some((command, exit))
                if survey.change.inbox.commands.is_some() || spec.seed.is_some() || survey.change.attempts() > 0 =>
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
        let dirs = worktree.dirs();
        let Ok(before) = fs::read_to_string(dirs.part(BEFORE_SETUP)) else { return Ok(()) };
        let repo = self.project.repo()?;
        // After a power cut the note may be torn, but then nothing had been done.
        if !change.workspace.prepared && repo.has_tree(&before) {
            worktree.disarm(&[])?;
            let mut ignored = repo.snapshot(&worktree)?.ignored;
            ignored.retain(|path| !change.workspace.supplied.contains(path));
            self.rescue(&ignored)?;
            repo.reset(&worktree, &TreeId::new(before))?;
            for part in [SandboxDirs::HOME, SandboxDirs::CACHES, SandboxDirs::LINKED_CACHES].iter() {
                remove_tree(&dirs.part(part))?;
            }
            self.project.flush()?;
        }
        Ok(fs::remove_file(dirs.part(BEFORE_SETUP))?)
    }
}

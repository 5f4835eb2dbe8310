//! Running a check on this machine: a fresh checkout over the warm layers, in the sandbox.

use std::time::Instant;

use super::cache::build_output::Built;
use super::checkout::{Checkout, FileListing};
use super::counting::Counter;
use super::job::Tests;
use super::shell::{Shell, missing_program};
use super::target::Target;
use super::test_watch::{self, TestWatch};
use super::{BuildCache, CheckExecutor, CheckJob, CheckRun, hooks, mutation, smoke};
use crate::model::*;
use crate::sandbox::{Exit, Reach};
use crate::{Problem, Result, text};

pub struct LocalExecutor<'a>(pub Target<'a>);

impl CheckExecutor for LocalExecutor<'_> {
    fn run(&self, job: &CheckJob) -> Result<CheckRun> {
        let began = Instant::now();
        let target = &self.0;
        let check = &job.check;
        target.config.check_consent(check)?;
        let repo = target.project.repo()?;
        let tips_tree = repo.tree_of(target.tip)?;
        // A hook that writes in the user's name runs among the target's files, so that no code of the change has a say.
        let (onto, tree) =
            if check.commit_to_vet().is_some() { (target.tip, &tips_tree) } else { (&job.onto, &job.tree) };
        let plan = target.cache_plan(tree, target.check_to_start_from(check))?;
        let is_target = *tree == tips_tree;
        let is_whole_run = job.tests.selection().is_none() && job.mutants.is_empty();
        let store = if is_target && is_whole_run { target.layer_store_for(check, &plan.included)? } else { None };
        let watches_tests = !check.test_files.patterns().is_empty()
            && is_whole_run
            && plan.build_output().is_empty()
            && (is_target || !repo.has_more_files_than(test_watch::MOST_FILES, onto)?);

        let started = Instant::now();
        let must_be_whole = job.in_a_copy || store.is_some() || watches_tests || check.hook().is_some();
        let mut checkout = target.checkout(onto, tree, &plan, must_be_whole)?;
        if *tree != job.tree {
            checkout.dirs.commits.push(repo.draft_commit(&job.tree, &job.onto, "The change")?);
        }
        plan.included.copy_to(&checkout.dirs.work)?;
        let before = store.as_ref().map(|_| FileListing::of(&checkout.dirs.work)).transpose()?;
        let mut layers = plan.dependencies();
        match store {
            // The next layer must be whole by itself.
            Some(_) => checkout.dirs.fill_from(&plan.build_output()).and_then(|()| checkout.dirs.make_caches())?,
            None => layers.extend(plan.build_output()),
        }
        target.project.sandbox(target.config)?.lay_under(&mut checkout.dirs, layers)?;
        let mut shell = Shell::open_as(&check.name, target, &checkout.dirs)?;
        shell.services.clone_from(&check.connect);
        let mut counter = Counter::new(job, &checkout.dirs);
        let mut fates = Vec::new();
        let mut outcome = match self.set_up(&mut shell, &checkout, check, plan.is_installed)? {
            Some(cause) if check.hook().is_some() => CheckOutcome::LeftOut(cause),
            Some(cause) => CheckOutcome::NotStarted(cause),
            None if !job.mutants.is_empty() => {
                fates = mutation::run(&mut shell, &checkout.dirs, job, &smoke::script(check)?, reach(check), began)?;
                CheckOutcome::Passed
            }
            None => {
                let watch = watches_tests.then(|| TestWatch::start(&repo, tree, check, &checkout.dirs.work));
                self.attempt(&mut shell, &checkout, job, watch.transpose()?.flatten(), &mut counter)?
            }
        };
        if target.stop.is_requested() {
            return Err(Problem::stopped("the check"));
        }
        if outcome != CheckOutcome::Passed && checkout.may_have_caused(shell.output()) {
            return self.run(&CheckJob { in_a_copy: true, ..job.clone() });
        }
        // The change may be why a hook cannot run, as when it has moved the script that the hook calls.
        if matches!(outcome, CheckOutcome::LeftOut(_)) && !is_target {
            let control = self.run(&CheckJob::new(tips_tree.clone(), target.tip.clone(), check.clone()))?;
            if !matches!(control.outcome, CheckOutcome::LeftOut(_)) {
                outcome = CheckOutcome::Failed("cannot run with this change, though it can on the target".to_owned());
            }
        }
        if counter.may_have_interfered && job.tests == Tests::All {
            return self.run(&CheckJob { tests: Tests::Uncounted, ..job.clone() });
        }
        let is_detected = !check.test_files.patterns().is_empty();
        if is_detected && is_target && is_whole_run && counter.rounds.last().is_some_and(test_watch::has_run_none) {
            let command = text::headline(&check.run, 100);
            outcome =
                CheckOutcome::NotStarted(format!("the detected command `{command}` runs none of the project's tests"));
        }
        // A mutant is meant to hang, and has a limit that follows the load.
        let has_timed_out = job.mutants.is_empty() && (shell.has_timed_out || smoke::was_late(check, shell.output()));
        let run = CheckRun {
            placement: Placement { platform: Some(platform()), ..Placement::default() },
            has_timed_out,
            rounds: counter.rounds,
            fates,
            outcome,
            log: shell.output().to_owned(),
            duration: started.elapsed(),
            has_read_history: shell.has_read_history(),
            message: check.commit_to_vet().map(|_| hooks::message(&checkout.dirs)),
            refused_connections: target.take_refused_connections(),
        };
        // The next run would take that output for a sign that all is well.
        let store = store.filter(|_| !matches!(run.outcome, CheckOutcome::NotStarted(_)));
        if let (Some(store), Some(before), Some(times)) = (store, before, plan.times.clone()) {
            drop(plan);
            Built::keep(&store, &checkout, &before, check, target.tip, times)?;
        }
        Ok(run)
    }

    fn environment_id(&self) -> Result<Hash> {
        let target = &self.0;
        target.environment_id(|| {
            let circumstances = target.circumstances(&target.included()?)?;
            let programs = target.project.sandbox(target.config)?.programs_id();
            // A failure on one executor says nothing of the next that the user names.
            let executors = target.config.executors.iter().map(|(name, it)| format!(" {name} {:?}", it.command));
            Ok(Hash::of(format!("{circumstances} {programs}{}", String::from_iter(executors))))
        })
    }

    fn refs_id(&self, onto: &CommitId) -> Result<Hash> {
        self.0.refs_id(onto)
    }

    fn build_cache(&self, check: &Check) -> Result<BuildCache> {
        let target = &self.0;
        let Some(store) = target.layer_store_for(check, &target.included()?)? else { return Ok(BuildCache::Unused) };
        Ok(match target.last_built(&store)? {
            None => BuildCache::Empty,
            Some(commit) if commit == *target.tip => BuildCache::Current,
            Some(_) => BuildCache::Behind,
        })
    }
}

/// Of this machine, as in `linux-x86_64`.
pub fn platform() -> String {
    format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)
}

fn reach(check: &Check) -> Reach {
    if check.network == CheckNetwork::Host { Reach::Host } else { Reach::Nothing }
}

impl LocalExecutor<'_> {
    /// The commit of the target that the build output of `check` is from.
    pub fn last_built(&self, check: &Check) -> Result<Option<CommitId>> {
        let store = self.0.layer_store_for(check, &self.0.included()?)?;
        store.map_or(Ok(None), |store| self.0.last_built(&store))
    }

    /// Gives the cause, if the check cannot start.
    fn set_up(
        &self,
        shell: &mut Shell,
        checkout: &Checkout,
        check: &Check,
        is_installed: bool,
    ) -> Result<Option<String>> {
        let policy = &self.0.config.policy;
        if let Some((command, exit)) = shell.set_up(is_installed)? {
            return Ok(Some(format!("the setup command `{command}` {exit}")));
        }
        let has_set_up = policy.setup.is_some() || policy.install.is_some() && !is_installed;
        if !has_set_up || check.commit_to_vet().is_some() {
            return Ok(None);
        }
        Ok(self.tampering(checkout, check)?.map(|how| format!("setup {how}")))
    }

    fn tampering(&self, checkout: &Checkout, check: &Check) -> Result<Option<String>> {
        let modified = checkout.modified(self.0.project)?;
        let paths = text::listed(modified.iter().filter(|path| !check.may_modify.covers(path)));
        Ok((!paths.is_empty()).then(|| format!("changed tracked files that `may_modify` does not name: {paths}")))
    }

    fn attempt(
        &self,
        shell: &mut Shell,
        checkout: &Checkout,
        job: &CheckJob,
        tests: Option<TestWatch>,
        counter: &mut Counter,
    ) -> Result<CheckOutcome> {
        let check = &job.check;
        let tampering = || self.tampering(checkout, check);
        if let Some(hook) = check.hook() {
            return Ok(match hooks::run(shell, &checkout.dirs, job, hook)? {
                CheckOutcome::Passed if hook.commit.is_none() => {
                    tampering()?.map_or(CheckOutcome::Passed, CheckOutcome::Failed)
                }
                outcome => outcome,
            });
        }
        let exit = counter.run(shell, &smoke::script(check)?, reach(check))?;
        if exit == Exit::Code(0) {
            if let Some(test) = tests.and_then(TestWatch::unopened) {
                return Ok(CheckOutcome::NotStarted(format!(
                    "the detected command `{}` runs none of the project's tests, such as {}",
                    text::headline(&check.run, 100),
                    test.display()
                )));
            }
            return Ok(tampering()?.map_or(CheckOutcome::Passed, CheckOutcome::Failed));
        }
        if let Some(how) = smoke::failure(check, shell.output()) {
            return Ok(CheckOutcome::Failed(how));
        }
        if let Some(program) = missing_program(exit, shell.output()) {
            return Ok(CheckOutcome::NotStarted(format!("there is no program `{}`", text::headline(program, 100))));
        }
        let tampered = tampering()?;
        // Its tests do not explain such a failure, so no waiver of some of them may cover it.
        if job.tests == Tests::All && (tampered.is_some() || !matches!(exit, Exit::Code(_))) {
            counter.rounds.clear();
        }
        Ok(CheckOutcome::Failed(match tampered {
            Some(how) => format!("{exit}, and {how}"),
            None => exit.to_string(),
        }))
    }
}

//! Running a check on this machine: a fresh checkout over the warm layers, in the sandbox.

use std::time::Instant;

use super::cache::build_output::Built;
use super::checkout::{Checkout, FileListing};
use super::shell::{Shell, missing_program};
use super::target::Target;
use super::{BuildCache, CheckExecutor, CheckJob, CheckRun, smoke};
use crate::model::*;
use crate::sandbox::{Exit, Reach};
use crate::{Problem, Result, text};

pub struct LocalExecutor<'a>(pub Target<'a>);

impl CheckExecutor for LocalExecutor<'_> {
    fn run(&self, job: &CheckJob) -> Result<CheckRun> {
        let target = &self.0;
        let check = &job.check;
        target.config.check_consent(check)?;
        let plan = target.cache_plan(&job.tree, target.check_to_start_from(check))?;
        let is_target = job.tree == target.project.repo()?.tree_of(target.tip)?;
        let store = if is_target { target.layer_store_for(check, &plan.included)? } else { None };

        let started = Instant::now();
        let mut checkout = target.checkout(&job.onto, &job.tree, &plan, job.in_a_copy || store.is_some())?;
        plan.included.copy_to(&checkout.dirs.work)?;
        let before = store.as_ref().map(|_| FileListing::of(&checkout.dirs.work)).transpose()?;
        let mut layers = plan.dependencies();
        match store {
            // The next layer must be whole by itself.
            Some(_) => checkout.dirs.fill_from(&plan.build_output())?,
            None => layers.extend(plan.build_output()),
        }
        target.project.sandbox(target.config)?.lay_under(&mut checkout.dirs, layers)?;
        let mut shell = Shell::open(target, &checkout.dirs)?;
        let outcome = self.attempt(&mut shell, &checkout, check, plan.is_installed)?;
        if target.stop.is_requested() {
            return Err(Problem::stopped("the check"));
        }
        if outcome != CheckOutcome::Passed && checkout.may_have_caused(shell.output()) {
            return self.run(&CheckJob { in_a_copy: true, ..job.clone() });
        }
        let run = CheckRun {
            outcome,
            log: shell.output().to_owned(),
            duration: started.elapsed(),
            refused_connections: target.take_refused_connections(),
        };
        if let (Some(store), Some(before), Some(times)) = (store, before, plan.times.clone()) {
            drop(plan);
            Built::keep(&store, &checkout, &before, check, target.tip, times)?;
        }
        Ok(run)
    }

    fn environment_id(&self) -> Result<Hash> {
        let target = &self.0;
        let circumstances = target.circumstances(&target.included()?)?;
        let programs = target.project.sandbox(target.config)?.programs_id();
        Ok(Hash::of(format!("{circumstances} {programs}")))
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

impl LocalExecutor<'_> {
    fn attempt(
        &self,
        shell: &mut Shell,
        checkout: &Checkout,
        check: &Check,
        is_installed: bool,
    ) -> Result<CheckOutcome> {
        let policy = &self.0.config.policy;
        let tampering = || -> Result<Option<String>> {
            let modified = checkout.modified(self.0.project)?;
            let paths = text::listed(modified.iter().filter(|path| !check.may_modify.covers(path)));
            Ok((!paths.is_empty()).then(|| format!("changed tracked files that `may_modify` does not name: {paths}")))
        };
        if let Some((command, exit)) = shell.set_up(is_installed)? {
            return Ok(CheckOutcome::NotStarted(format!("the setup command `{command}` {exit}")));
        }
        let has_set_up = policy.setup.is_some() || policy.install.is_some() && !is_installed;
        if has_set_up && let Some(how) = tampering()? {
            return Ok(CheckOutcome::NotStarted(format!("setup {how}")));
        }
        let reach = if check.network == CheckNetwork::Host { Reach::Host } else { Reach::Nothing };
        let exit = shell.run(&smoke::script(check)?, reach, check.timeout)?;
        if exit == Exit::Code(0) {
            return Ok(tampering()?.map_or(CheckOutcome::Passed, CheckOutcome::Failed));
        }
        if let Some(how) = smoke::failure(check, shell.output()) {
            return Ok(CheckOutcome::Failed(how));
        }
        if let Some(program) = missing_program(exit, shell.output()) {
            return Ok(CheckOutcome::NotStarted(format!("there is no program `{}`", text::headline(program, 100))));
        }
        Ok(CheckOutcome::Failed(match tampering()? {
            Some(how) => format!("{exit}, and {how}"),
            None => exit.to_string(),
        }))
    }
}

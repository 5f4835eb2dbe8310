//! Checks and trials as steps of a change.

use crate::checks::{CheckRunner, Reuse, Target};
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::{Result, gate};

impl ClaimedChange {
    pub fn target<'a>(&'a self, survey: &'a Survey) -> Target<'a> {
        Target::new(&self.project, &survey.config, &survey.change.spec.target, &survey.tip, self.stop())
            .watched_as(&self.name)
    }

    pub fn check_runner<'a>(&'a self, survey: &'a Survey) -> CheckRunner<'a> {
        self.engine.check_runner(self.target(survey))
    }

    /// A check that the change already has a result for is being repeated.
    pub fn check(&self, survey: &Survey, diff: &Diff, check: &Check) -> Result<()> {
        let policy = &survey.config.policy;
        let recorded = gate::results(&survey.change, diff, policy, check).len();
        let reuse = if recorded > 0 { Reuse::RunAgain } else { Reuse::Allowed };
        self.while_checking(check.name.clone(), || {
            let runner = self.check_runner(survey);
            let results = runner.results(&survey.candidate.onto, diff, check, reuse)?;
            let has_failed = results.last().is_some_and(|result| !result.has_passed());
            // The target may have been mended since the waiver was given.
            let is_waived = check.origin == CheckOrigin::Project && survey.change.is_waived(check, policy);
            if has_failed && is_waived && runner.passes_on_target(check)? {
                self.record(Event::WaiverEnded { check: check.name.clone() })?;
            }
            // The last is new. Those before it may be on record here already.
            let known = recorded.min(results.len().saturating_sub(1));
            results
                .into_iter()
                .skip(known)
                .map(|it| {
                    self.compared(survey, check, self.beside_target(survey, check, it)?).map(Event::CheckFinished)
                })
                .collect()
        })
    }

    /// A run has tried its target already, and tests that are counted are compared by name.
    fn beside_target(&self, survey: &Survey, check: &Check, result: CheckResult) -> Result<CheckResult> {
        let is_unexplained = result.has_failed() && result.tests.is_none() && check.origin == CheckOrigin::Project;
        let is_worth_asking = is_unexplained && !check.optional && survey.change.spec.kind.is_by_hand();
        let fails_on_target = is_worth_asking && !self.check_runner(survey).passes_on_target(check)?;
        Ok(CheckResult { fails_on_target, ..result })
    }

    /// What failed before the user mended the machine or the sandbox's settings is neither a failure nor flaky.
    pub fn forget_failures_of_other_environments(&self, survey: &mut Survey) -> Result<()> {
        let results = &survey.change.evidence.checks;
        if results.iter().all(CheckResult::has_passed) {
            return Ok(());
        }
        let environment = self.check_runner(survey).executor.environment_id()?;
        if results.iter().any(|result| result.is_overtaken_by(&environment)) {
            self.record(Event::EnvironmentChanged { environment })?;
            survey.change = self.change()?;
        }
        Ok(())
    }

    /// So is a trial.
    pub fn run_trial(&self, survey: &Survey, diff: &Diff, trial_tree: &TrialTree, check: &Check) -> Result<()> {
        let TrialTree { trial, tree, .. } = trial_tree;
        let onto = &survey.candidate.onto;
        let has_run = gate::trials::result(&survey.change, diff, &survey.config.policy, trial_tree, check).is_some();
        let reuse = if has_run { Reuse::RunAgain } else { Reuse::Allowed };
        self.while_checking(trial.name(&check.name), || {
            let latest = gate::results(&survey.change, diff, &survey.config.policy, check).pop();
            if let Some(counted) = latest.filter(|result| result.tests.is_some()) {
                let mut done = self.counted_trial(survey, trial_tree, check, counted, reuse)?;
                done.result.digest = diff.digest.clone();
                return Ok(vec![Event::TrialFinished(done)]);
            }
            let repo = self.project.repo()?;
            let runner = self.check_runner(survey);
            let run = |tree, reuse| runner.latest(onto, &repo.diff(onto, tree)?, check, reuse);
            let result = run(tree.clone(), reuse)?;
            let fails_anyway = *trial == Trial::NewTests
                && matches!(result.outcome, CheckOutcome::Failed(_))
                && !run(repo.tree_of(onto)?, Reuse::Allowed)?.has_passed();
            let result = CheckResult { digest: diff.digest.clone(), ..result };
            Ok(vec![Event::TrialFinished(TrialResult { trial: *trial, result, fails_anyway, failing: None })])
        })
    }

    /// Records the start of a check, and then what `run` gives or else that the check was abandoned.
    pub(super) fn while_checking(&self, name: String, run: impl FnOnce() -> Result<Vec<Event>>) -> Result<()> {
        self.record(Event::CheckStarted { name })?;
        match run() {
            Ok(events) => self.record_all(events),
            Err(problem) => self.record(Event::CheckAbandoned { name: None }).and(Err(problem)),
        }
    }
}

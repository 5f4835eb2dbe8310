//! Checks and trials as steps of a change.

use std::time::Duration;

use crate::checks::{CheckRunner, Reuse, Target};
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::{Problem, Result, gate};

impl ClaimedChange {
    pub fn target<'a>(&'a self, survey: &'a Survey) -> Target<'a> {
        Target::new(&self.project, &survey.config, &survey.change.spec.target, &survey.tip, self.stop())
            .watched_as(&self.name)
    }

    pub fn check_runner<'a>(&'a self, survey: &'a Survey) -> CheckRunner<'a> {
        CheckRunner { priority: self.priority(), ..self.engine.check_runner(self.target(survey)) }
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
            let passes_without_change = has_failed && self.is_mended_before(survey, check, is_waived)?;
            // The last is new. Those before it may be on record here already.
            let known = recorded.min(results.len().saturating_sub(1));
            results
                .into_iter()
                .skip(known)
                .map(|it| {
                    let it = CheckResult { passes_without_change: passes_without_change && it.has_failed(), ..it };
                    self.compared(survey, check, self.beside_target(survey, check, it)?).map(Event::CheckFinished)
                })
                .collect()
        })
    }

    /// Whether `check` passes with the changes that are queued before this one. Only a waiver is worth a run.
    fn is_mended_before(&self, survey: &Survey, check: &Check, is_waived: bool) -> Result<bool> {
        let onto = &survey.candidate.onto;
        if *onto == survey.tip || check.origin != CheckOrigin::Project {
            return Ok(false);
        }
        let runner = self.check_runner(survey);
        let nothing = self.project.repo()?.no_diff(onto)?;
        let result = match is_waived {
            true => Some(runner.latest(onto, &nothing, check, Reuse::Allowed)?),
            false => runner.remembered(onto, &nothing, check)?,
        };
        Ok(result.is_some_and(|result| result.has_passed()))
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

    /// A trial that has a result is being repeated. What it shows depends on the result of `check` on the candidate, so
    /// if that `is_being_checked`, the trial ends after it.
    pub fn run_trial(
        &self,
        survey: &Survey,
        diff: &Diff,
        trial_tree: &TrialTree,
        check: &Check,
        is_being_checked: bool,
    ) -> Result<()> {
        let policy = &survey.config.policy;
        let has_run = gate::trials::result(&survey.change, diff, policy, trial_tree, check).is_some();
        let reuse = if has_run { Reuse::RunAgain } else { Reuse::Allowed };
        let once_checked =
            || if is_being_checked { self.wait_for_check(survey, check) } else { Ok(survey.change.clone()) };
        // Where tests have names, the check tells which few of them the trial needs, if any.
        let runs_ahead = is_being_checked && !self.is_likely_counted(survey, check)?;
        let checked = (!runs_ahead).then(once_checked).transpose()?;
        self.while_checking(trial_tree.trial.name(&check.name), || {
            let whole = runs_ahead.then(|| self.whole_trial(survey, trial_tree, check, reuse)).transpose()?;
            let change = checked.map_or_else(once_checked, Ok)?;
            let counted = gate::results(&change, diff, policy, check).pop().filter(|result| result.tests.is_some());
            let mut done = match (counted, whole) {
                (Some(counted), None) => self.counted_trial(survey, trial_tree, check, counted, reuse)?,
                // The whole run is remembered.
                (Some(counted), Some(_)) => self.counted_trial(survey, trial_tree, check, counted, Reuse::Allowed)?,
                (None, Some(whole)) => whole,
                (None, None) => self.whole_trial(survey, trial_tree, check, reuse)?,
            };
            done.result.digest = diff.digest.clone();
            Ok(vec![Event::TrialFinished(done)])
        })
    }

    /// Going by an earlier run of it, or else by its command.
    fn is_likely_counted(&self, survey: &Survey, check: &Check) -> Result<bool> {
        let nothing = self.project.repo()?.no_diff(&survey.tip)?;
        let on_target = self.check_runner(survey).remembered(&survey.tip, &nothing, check)?;
        let earlier = survey.change.evidence.checks.iter().filter(|it| it.name == check.name).chain(&on_target);
        Ok(earlier.map(|result| result.tests.is_some()).max().unwrap_or_else(|| check.surely_runs_tests()))
    }

    /// The change, once it has a result of `check` that `survey` lacks. After a failure, what waited has no use.
    fn wait_for_check(&self, survey: &Survey, check: &Check) -> Result<Change> {
        let results = |change: &Change| change.evidence.checks.iter().filter(|it| it.name == check.name).count();
        while !self.stop().is_requested() {
            let seen = self.claim.news();
            let change = self.change()?;
            if results(&change) <= results(&survey.change) {
                self.claim.wait_for_news(seen, Some(self.stop()), Duration::MAX);
                continue;
            }
            let decision = gate::judge(&change, &survey.candidate, &survey.config.policy);
            if !decision.evidence.checks.iter().any(|it| it.name == check.name && it.standing.is_failed()) {
                return Ok(change);
            }
            self.stop().request();
        }
        Err(Problem::stopped("the trial"))
    }

    /// All of `check` on the trial's tree.
    fn whole_trial(&self, survey: &Survey, trial_tree: &TrialTree, check: &Check, reuse: Reuse) -> Result<TrialResult> {
        let TrialTree { trial, tree, .. } = trial_tree;
        let onto = &survey.candidate.onto;
        let repo = self.project.repo()?;
        let runner = self.check_runner(survey);
        let run = |tree, reuse| runner.latest(onto, &repo.diff(onto, tree)?, check, reuse);
        let result = run(tree.clone(), reuse)?;
        let fails_anyway = *trial == Trial::NewTests
            && matches!(result.outcome, CheckOutcome::Failed(_))
            && !run(repo.tree_of(onto)?, Reuse::Allowed)?.has_passed();
        Ok(TrialResult { trial: *trial, result, fails_anyway, failing: None })
    }

    /// Records the start of a check, and then what `run` gives or else that the check was abandoned.
    pub(super) fn while_checking(&self, name: String, run: impl FnOnce() -> Result<Vec<Event>>) -> Result<()> {
        self.record(Event::CheckStarted { name: name.clone() })?;
        match run() {
            Ok(events) => self.record_all(events),
            Err(problem) => self.record(Event::CheckAbandoned { name: Some(name) }).and(Err(problem)),
        }
    }
}

//! What a change's tests show, by name: against the target's, in trials, and when they are repeated.

use std::time::Duration;

use crate::checks::{Reuse, Rounds, tests_of};
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::runners::{self, Comparison, Selection, Status, TestEdits, TestList};
use crate::{Result, gate};

const MOST_REPEATS: u32 = 10;
/// For all of them. A suite that takes longer may use the time of one run.
const TIME_FOR_REPEATS: Duration = Duration::from_secs(20);

/// One check's tests on both sides of a diff.
pub struct BothSides {
    /// Absent if they could not be counted.
    pub on_target: Option<TestList>,
    pub on_candidate: TestList,
    pub edits: TestEdits,
    pub comparison: Comparison,
}

impl ClaimedChange {
    /// For a `result` of `check` on the candidate. The target's list costs a run only if none is remembered.
    pub fn both_sides(&self, survey: &Survey, check: &Check, result: &CheckResult) -> Result<BothSides> {
        let repo = self.project.repo()?;
        let blobs = self.project.blobs();
        let onto = &survey.candidate.onto;
        let nothing = repo.no_diff(onto)?;
        let on_target = tests_of(&self.check_runner(survey).latest(onto, &nothing, check, Reuse::Allowed)?, &blobs)?;
        let on_candidate = tests_of(result, &blobs)?.unwrap_or_default();
        let edits = repo.test_edits(onto, &result.tree, &survey.config.test_files()?)?;
        let comparison = Comparison::new(on_target.as_ref(), &on_candidate, &edits);
        Ok(BothSides { on_target, on_candidate, edits, comparison })
    }

    /// `result`, with how its tests compare with the target's.
    pub(super) fn compared(&self, survey: &Survey, check: &Check, result: CheckResult) -> Result<CheckResult> {
        if !check.is_counted() || !result.has_started() {
            return Ok(result);
        }
        let repo = self.project.repo()?;
        let onto = &survey.candidate.onto;
        // All that matters of it is whether it passes a new test, which the source tells without a run on the target.
        if check.optional {
            let Some(list) = tests_of(&result, &self.project.blobs())?.filter(|_| result.has_passed()) else {
                return Ok(result);
            };
            let edits = repo.test_edits(onto, &result.tree, &survey.config.test_files()?)?;
            let new = list.with(Status::Passed).filter(|test| edits.adds(&test.name)).count();
            let comparison = TestComparison { new, ..TestComparison::default() };
            return Ok(CheckResult { comparison: Some(Box::new(comparison)), ..result });
        }
        // The change may be why it names no tests. Most such checks never did, and are not run twice to learn that.
        if result.tests.is_none() {
            let nothing = repo.no_diff(onto)?;
            let could_land = result.has_passed() || survey.change.is_waived(check, &survey.config.policy);
            let on_target = self.check_runner(survey).remembered(onto, &nothing, check)?;
            let is_worth_asking = on_target.map_or(check.surely_runs_tests(), |result| result.tests.is_some());
            if !(could_land && is_worth_asking) {
                return Ok(result);
            }
        }
        let mut comparison = self.both_sides(survey, check, &result)?.comparison.into_summary(result.has_passed());
        match &result.tests {
            None if comparison.on_target.is_none() => return Ok(result),
            Some(tests) if tests.counts.total() == 0 => {
                comparison.has_test_files = repo.has_tests(onto, &survey.config.test_files()?)?;
            }
            _ => {}
        }
        Ok(CheckResult { comparison: Some(Box::new(comparison)), ..result })
    }

    /// A trial of a check whose result on the candidate was `counted`.
    pub(super) fn counted_trial(
        &self,
        survey: &Survey,
        TrialTree { trial, tree, paths }: &TrialTree,
        check: &Check,
        counted: &CheckResult,
        reuse: Reuse,
    ) -> Result<TrialResult> {
        let BothSides { on_target, on_candidate, edits, comparison } = self.both_sides(survey, check, counted)?;
        let onto = &survey.candidate.onto;
        let mixed = self.project.repo()?.diff(onto, tree.clone())?;
        let run = |selection: &Selection| self.check_runner(survey).selected(onto, &mixed, check, selection, reuse);
        let result = match trial {
            // The target's tests have then just run on the new code, as they were.
            Trial::TargetsTests
                if comparison.lost.is_empty() && paths.iter().all(|it| edits.only_adds_tests_to(it)) =>
            {
                CheckResult { tree: tree.clone(), millis: 0, comparison: None, ..counted.clone() }
            }
            Trial::TargetsTests => {
                run(&on_target.as_ref().and_then(|list| edits.held_by(paths, list)).unwrap_or_default())?
            }
            Trial::NewTests => run(&comparison.own)?,
        };
        let in_trial = tests_of(&result, &self.project.blobs())?;
        let has_failed = matches!(result.outcome, CheckOutcome::Failed(_));
        let is_waived = survey.change.is_waived(check, &survey.config.policy);
        let fails_on_target = |test: &_| on_target.as_ref().is_some_and(|it| it.status(test) == Some(Status::Failed));
        let mut fails_anyway = false;
        let failing = match (trial, in_trial.filter(|list| list.counts().total() > 0)) {
            (Trial::TargetsTests, None) => None,
            (Trial::TargetsTests, Some(list)) => {
                let unwaived =
                    TestNames::of(list.with(Status::Failed).filter(|it| !(is_waived && fails_on_target(it))));
                fails_anyway = list.counts().failed > 0 && unwaived.is_empty();
                Some(unwaived)
            }
            (Trial::NewTests, Some(list)) => {
                Some(runners::failing_before(&comparison.own, &on_candidate, &list, on_target.as_ref()))
            }
            // It did not get as far as any test, as when they do not compile.
            (Trial::NewTests, None) => {
                fails_anyway = has_failed && on_target.is_none_or(|list| list.counts().failed > 0);
                let own = comparison.own.tests;
                (!own.is_empty()).then(|| TestNames::of(own.iter().filter(|_| has_failed && !fails_anyway)))
            }
        };
        Ok(TrialResult { trial: *trial, result, fails_anyway, failing })
    }

    /// Runs the change's new tests again and again, to find those that pass by chance.
    pub fn repeat_new_tests(&self, survey: &Survey, diff: &Diff, check: &Check) -> Result<()> {
        let policy = &survey.config.policy;
        let Some(counted) = gate::results(&survey.change, diff, policy, check).pop() else { return Ok(()) };
        self.while_checking(name_of_repeats(&check.name), || {
            let Comparison { new, own, .. } = self.both_sides(survey, check, counted)?.comparison;
            let selection = Selection { tests: new, files: own.files };
            let rounds =
                Rounds { most: MOST_REPEATS, within: TIME_FOR_REPEATS.max(Duration::from_millis(counted.millis)) };
            let runner = self.check_runner(survey);
            let run = runner.run_selected(&survey.candidate.onto, &diff.tree, check, &selection, rounds)?;
            let unsteady = TestNames::of(runners::unsteady(&selection.tests, &run.rounds));
            let has_passed =
                |round: &TestList| selection.tests.iter().all(|it| round.status(it) == Some(Status::Passed));
            Ok(vec![Event::TestsRepeated(Repetition {
                check: check.name.clone(),
                digest: diff.digest.clone(),
                definition: policy.definition(check),
                sandbox: policy.sandbox_at(&run.placement),
                placement: run.placement,
                rounds: run.rounds.iter().filter(|round| has_passed(round) || !unsteady.is_empty()).count(),
                unsteady,
                log: self.project.blobs().put(run.log)?,
                millis: run.duration.as_millis() as u64,
            })])
        })
    }
}

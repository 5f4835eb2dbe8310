//! The rules for tests that are known by name: none may be lost, some must pass, new ones must run, and all be steady.

use std::collections::BTreeSet;

use super::{is_approved, results};
use crate::model::*;
use crate::text::counted;

/// After more failures than this on one tree, a pass needs the user's approval.
const MOST_FAILURES: usize = 2;

/// Each check that may run tests, with its latest result on this candidate.
fn latest<'a>(change: &'a Change, diff: &Diff, policy: &'a Policy) -> Vec<(&'a Check, &'a CheckResult)> {
    policy.test_checks().filter_map(|check| Some((check, results(change, diff, policy, check).pop()?))).collect()
}

/// How a failed check stands that the user has waived. Where the target's tests were not counted, all of it is waived.
pub(super) fn under_waiver(change: &Change, check: &Check, result: &CheckResult, how: &str) -> EvidenceStatus {
    if result.passes_without_change {
        return EvidenceStatus::Failed(format!("{how}, and no waiver covers that, as it passes without this change"));
    }
    let comparison = result.comparison.as_ref().filter(|it| it.on_target.is_some());
    if let Some(tests) = comparison.map(|it| &it.newly_failing).filter(|tests| !tests.is_empty()) {
        return EvidenceStatus::Failed(format!(
            "{how}, and your waiver covers only what fails on the target, not {tests}"
        ));
    }
    let mut waivers = change.evidence.waivers.iter().filter(|it| it.definition == result.definition);
    let is_for_tests = waivers.all(|waiver| waiver.is_for_tests)
        || comparison.and_then(|it| it.on_target).is_some_and(|counts| counts.failed > 0);
    if is_for_tests && !result.fails_only_as_the_target_does() {
        return EvidenceStatus::Failed(format!("{how}, and not in the tests that your waiver covers"));
    }
    let rest = if check.run.contains("&&") { ", before any later command of it ran" } else { "" };
    EvidenceStatus::Waived(format!("{how}{rest}"))
}

/// How a check failed, with the tests that did.
pub(super) fn failure(result: &CheckResult) -> String {
    match &result.comparison {
        _ if result.fails_only_as_the_target_does() => {
            format!("{}, only in tests that fail on the target too", result.outcome)
        }
        Some(comparison) if !comparison.newly_failing.is_empty() => {
            format!("{}, in {}", result.outcome, comparison.newly_failing)
        }
        _ if result.fails_on_target => format!("{}, and it does not pass on the target either", result.outcome),
        _ => result.outcome.to_string(),
    }
}

/// Whether no test passed in `result`, and that is the change's doing.
pub(super) fn has_gone_idle(change: &Change, diff: &Diff, policy: &Policy, result: &CheckResult) -> bool {
    is_idle(change, diff, policy, result) && !was_idle(result)
}

fn was_idle(result: &CheckResult) -> bool {
    result.comparison.as_ref().and_then(|it| it.on_target).is_some_and(|it| it.passed == 0 && it.failed == 0)
}

/// For the checks in which no test passes on the target either, unless another check has some that do.
fn idle_all_along(change: &Change, diff: &Diff, policy: &Policy) -> Vec<Reason> {
    const IDLE: &str = "ran no test that passed, here or on the target, though the project has tests; \
                        if it is not meant to, give it `runs_tests = false`";
    let latest = latest(change, diff, policy);
    if latest.iter().any(|(_, result)| result.tests.as_ref().is_some_and(|it| it.counts.passed > 0)) {
        return Vec::new();
    }
    let idle = latest.iter().filter(|(_, result)| result.has_passed() && is_idle(change, diff, policy, result));
    let reason = |name| Reason::at(Code::CheckFailed, &format!("check `{name}`"), IDLE).approvable();
    idle.map(|(check, _)| Reason { fails_on_target: true, ..reason(&check.name) }).collect()
}

/// Whether no test passed in `result`, though the project has some.
fn is_idle(change: &Change, diff: &Diff, policy: &Policy, result: &CheckResult) -> bool {
    let (Some(tests), Some(comparison)) = (&result.tests, &result.comparison) else { return false };
    if !policy.test_checks().any(|check| check.name == result.name) {
        return false;
    }
    let has_tests = tests.counts.total() > 0 || comparison.on_target.is_some_and(|counts| counts.total() > 0);
    // Those in the source may be another check's to run.
    let may_run_some = |check: &Check| match results(change, diff, policy, check).pop().and_then(|it| it.tests.as_ref())
    {
        Some(tests) => tests.counts.total() > 0,
        None => true,
    };
    let are_left_unrun = comparison.has_test_files && !policy.test_checks().any(may_run_some);
    tests.counts.passed == 0 && (has_tests || are_left_unrun)
}

/// Nothing for a check that has no result, or is not taken to run tests.
pub(super) fn summary(change: &Change, diff: &Diff, policy: &Policy, check: &Check) -> Option<TestSummary> {
    let result = results(change, diff, policy, check).pop().filter(|it| check.may_run_tests() && it.has_started())?;
    let repeats = repetition(change, diff, policy, check).map_or(0, |it| it.rounds);
    Some(TestSummary { repeats, ..result.summary() })
}

/// The lost tests of each check that would otherwise do.
pub fn lost<'a>(change: &'a Change, diff: &Diff, policy: &'a Policy) -> Vec<(&'a Check, &'a TestNames)> {
    let mut lost = Vec::new();
    for (check, result) in latest(change, diff, policy) {
        let Some(comparison) = result.comparison.as_ref().filter(|it| !it.lost.is_empty()) else { continue };
        if result.has_passed() || change.is_waived(check, policy) {
            lost.push((check, &comparison.lost));
        }
    }
    lost
}

/// One reason for each named test, so that an approval covers those and no others.
pub(super) fn reasons_for(code: Code, check: &str, tests: &TestNames, predicate: &str) -> Vec<Reason> {
    let rest =
        (tests.unnamed() > 0).then(|| format!("each of {} of check `{check}`", counted(tests.unnamed(), "more test")));
    tests.first.iter().chain(&rest).map(|test| Reason::at(code, test, predicate).approvable()).collect()
}

/// Whether a reviewer has accepted, in so many words, what this diff does to the target's tests.
pub(super) fn is_accepted_by_a_reviewer(change: &Change, diff: &Diff) -> bool {
    let task = change.task_hash();
    let accepts = |it: &Verdict| it.digest == diff.digest && it.task == task && it.accepts_changed_tests == Some(true);
    change.evidence.verdicts.iter().any(accepts)
}

/// The reasons for lost tests that have nobody's consent.
pub(super) fn judge_lost(change: &Change, candidate: &Candidate, diff: &Diff, policy: &Policy) -> Vec<Reason> {
    const LOST: &str = "passes on the target, and is lost: it no longer runs or passes; no reviewer has accepted that";
    let mut reasons = Vec::new();
    for (check, tests) in lost(change, diff, policy) {
        reasons.extend(reasons_for(Code::ProtectedPath, &check.name, tests, LOST));
    }
    reasons.retain(|reason| !is_approved(change, candidate, reason) && !is_accepted_by_a_reviewer(change, diff));
    reasons
}

/// The other reasons that tests give, once every check would do.
pub(super) fn judge(change: &Change, candidate: &Candidate, diff: &Diff, policy: &Policy) -> Vec<Reason> {
    let mut reasons = unrun(change, diff, policy);
    reasons.extend(idle_all_along(change, diff, policy));
    let unrepeated = |check: &Check| format!("the new tests of check `{}` have not been repeated", check.name);
    reasons.extend(to_repeat(change, diff, policy).into_iter().map(|it| Reason::new(Code::NoEvidence, unrepeated(it))));
    for check in policy.checks() {
        reasons.extend(flaky_on_any_tree(change, diff, policy, check));
        if let Some(Repetition { unsteady, rounds, .. }) = repetition(change, diff, policy, check) {
            let predicate =
                format!("is new and flaky: it both passed and failed in {} of it", counted(*rounds, "repeat"));
            reasons.extend(reasons_for(Code::CheckFailed, &check.name, unsteady, &predicate));
        }
    }
    reasons.retain(|reason| !is_approved(change, candidate, reason));
    reasons
}

/// For a change that adds tests, none of which passes in any check.
fn unrun(change: &Change, diff: &Diff, policy: &Policy) -> Vec<Reason> {
    const UNRUN: &str = "adds tests, and no check runs and passes any of the change's new tests";
    let passes_a_new_test = |check: &Check| {
        let latest = results(change, diff, policy, check).pop();
        latest.and_then(|it| it.comparison.as_ref()).is_some_and(|it| it.new > 0)
    };
    if policy.own_checks().any(passes_a_new_test) {
        return Vec::new();
    }
    let mut files = None;
    for (check, result) in latest(change, diff, policy) {
        match result.comparison.as_ref().filter(|_| result.tests.is_some()) {
            Some(comparison) => files = Some(&comparison.adds_tests_in),
            // It may have run them.
            None if check.surely_runs_tests() || speaks_of_tests(&check.name) => return Vec::new(),
            None => {}
        }
    }
    let paths = files.into_iter().flat_map(|files| &files.first);
    paths.map(|path| Reason::at(Code::CheckFailed, path, UNRUN).approvable()).collect()
}

/// A move of the target does not make a diff steady.
fn flaky_on_any_tree(change: &Change, diff: &Diff, policy: &Policy, check: &Check) -> Option<Reason> {
    let of_diff = change.evidence.checks.iter().filter(|it| it.digest == diff.digest && it.name == check.name);
    let trees: BTreeSet<_> = of_diff.map(|result| &result.tree).collect();
    trees.into_iter().find_map(|tree| {
        let results = results(change, &Diff { tree: tree.clone(), ..diff.clone() }, policy, check);
        too_flaky(check, &results, change.is_waived(check, policy))
    })
}

/// `results` are all of `check` on one tree, oldest first.
fn too_flaky(check: &Check, results: &[&CheckResult], is_waived: bool) -> Option<Reason> {
    let would_do = |it: &CheckResult| it.has_passed() || is_waived && it.fails_only_as_the_target_does();
    results.last().filter(|latest| would_do(latest))?;
    let has_failed = |it: &&&CheckResult| matches!(it.outcome, CheckOutcome::Failed(_)) && !would_do(it);
    let failures: Vec<_> = results.iter().filter(has_failed).collect();
    let own = failures.iter().filter_map(|it| it.comparison.as_ref()).find(|it| !it.own_failing.is_empty());
    let predicate = match own {
        Some(comparison) => format!("is flaky in the change's own {}", comparison.own_failing),
        None if failures.len() > MOST_FAILURES => format!("is flaky: it passed only after {} failures", failures.len()),
        None => return None,
    };
    Some(Reason::at(Code::Flaky, &format!("check `{}`", check.name), &predicate).approvable())
}

/// One that found a test unsteady stands, whatever a later one finds.
pub fn repetition<'a>(change: &'a Change, diff: &Diff, policy: &Policy, check: &Check) -> Option<&'a Repetition> {
    let definition = policy.definition(check);
    let is_bound = |it: &&Repetition| {
        it.check == check.name
            && it.digest == diff.digest
            && it.definition == definition
            && policy.accepts(it.sandbox, &it.placement)
    };
    change.evidence.repetitions.iter().filter(is_bound).max_by_key(|it| it.unsteady.count)
}

/// The checks that have new tests which have yet to be repeated.
pub fn to_repeat<'a>(change: &'a Change, diff: &Diff, policy: &'a Policy) -> Vec<&'a Check> {
    let is_due = |(check, result): &(&Check, &CheckResult)| {
        result.comparison.as_ref().is_some_and(|it| it.new > 0)
            && (result.has_passed() || change.is_waived(check, policy))
            && repetition(change, diff, policy, check).is_none()
    };
    latest(change, diff, policy).into_iter().filter(is_due).map(|(check, _)| check).collect()
}

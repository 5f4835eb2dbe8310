//! Whether the checks mean anything: what became of the target's tests, and what the new ones show.

use super::counted::{is_accepted_by_a_reviewer, reasons_for};
use super::{is_approved, results};
use crate::model::*;

/// Each trial that this candidate needs, with each check that it takes.
pub fn due<'a>(change: &Change, candidate: &'a Candidate, policy: &'a Policy) -> Vec<(&'a TrialTree, &'a Check)> {
    let is_wanted =
        |trial_tree: &&TrialTree| trial_tree.trial == Trial::TargetsTests || policy.fail_before != Requirement::Off;
    // A waiver leaves the rest of a check's tests in force, if they are known by name.
    let is_counted = |check: &Check| {
        let latest = candidate.diff.as_ref().and_then(|diff| results(change, diff, policy, check).pop());
        latest.and_then(|it| it.comparison.as_ref()?.on_target).is_some_and(|counts| counts.failed > 0)
    };
    let checks: Vec<_> =
        policy.test_checks().filter(|check| !change.is_waived(check, policy) || is_counted(check)).collect();
    candidate
        .trial_trees
        .iter()
        .filter(is_wanted)
        .flat_map(|trial_tree| checks.iter().map(move |check| (trial_tree, *check)))
        .collect()
}

/// The latest. That new tests fail without the change is a fact about the diff, and outlasts a move of the target.
pub fn result<'a>(
    change: &'a Change,
    diff: &Diff,
    policy: &Policy,
    trial_tree: &TrialTree,
    check: &Check,
) -> Option<&'a TrialResult> {
    let definition = policy.definition(check);
    change.evidence.trials.iter().rfind(|TrialResult { trial, result, .. }| {
        (*trial, &result.name, &result.digest, &result.definition)
            == (trial_tree.trial, &check.name, &diff.digest, &definition)
            && policy.accepts(result.sandbox, &result.placement)
            && (result.tree == trial_tree.tree || trial_tree.trial == Trial::NewTests && result.has_started())
    })
}

/// The runs of the target's tests that failed on the new code.
pub fn broken<'a>(change: &'a Change, candidate: &Candidate, policy: &Policy) -> Vec<&'a CheckResult> {
    let due =
        due(change, candidate, policy).into_iter().filter(|(trial_tree, _)| trial_tree.trial == Trial::TargetsTests);
    let results =
        due.filter_map(|(trial_tree, check)| result(change, candidate.diff.as_ref()?, policy, trial_tree, check));
    results.filter(|it| !it.holds()).map(|it| &it.result).collect()
}

pub(super) fn judge(
    change: &Change,
    candidate: &Candidate,
    diff: &Diff,
    policy: &Policy,
) -> (Vec<TrialItem>, Vec<Reason>) {
    let mut items = Vec::new();
    let mut reasons = Vec::new();
    for due in due(change, candidate, policy).chunk_by(|(one, _), (next, _)| one.trial == next.trial) {
        let TrialTree { trial, paths, .. } = due[0].0;
        let results: Option<Vec<_>> =
            due.iter().map(|(trial_tree, check)| result(change, diff, policy, trial_tree, check)).collect();
        let ran = results.as_deref().unwrap_or_default();
        let mut objections = match trial {
            Trial::TargetsTests => weakened(paths, ran),
            Trial::NewTests => {
                paths.iter().map(|path| Reason::at(Code::CheckFailed, path, IDLE).approvable()).collect()
            }
        };
        objections.retain(|reason| !is_approved(change, candidate, reason));
        let outcome = match (trial, &results) {
            (_, None) => TrialOutcome::Missing,
            (Trial::TargetsTests, Some(all)) if all.iter().all(|it| it.holds()) => TrialOutcome::Holds,
            (Trial::NewTests, Some(all)) if all.iter().any(|it| it.holds()) => TrialOutcome::Holds,
            _ if objections.is_empty() => TrialOutcome::Approved,
            (Trial::TargetsTests, _) if is_accepted_by_a_reviewer(change, diff) => TrialOutcome::Accepted,
            _ => TrialOutcome::DoesNotHold,
        };
        let failing = ran.iter().filter_map(|it| it.failing.as_ref());
        let tests = TestNames {
            count: failing.clone().map(|tests| tests.count).sum(),
            ..TestNames::of(failing.flat_map(|tests| &tests.first))
        };
        let item = TrialItem { trial: *trial, outcome, tests };
        match outcome {
            TrialOutcome::Missing => {
                let has_run = change.evidence.trials.iter().any(|it| it.trial == *trial);
                reasons
                    .push(Reason::new(if has_run { Code::StaleEvidence } else { Code::NoEvidence }, item.to_string()));
            }
            TrialOutcome::DoesNotHold
                if *trial == Trial::TargetsTests || policy.fail_before == Requirement::Require =>
            {
                reasons.extend(objections);
            }
            _ => {}
        }
        items.push(item);
    }
    (items, reasons)
}

/// The reasons against a change under which the target's tests fail: each such test, or else each of the `paths`.
fn weakened(paths: &[String], results: &[&TrialResult]) -> Vec<Reason> {
    let mut reasons = Vec::new();
    let mut is_named = true;
    for broken in results.iter().filter(|it| !it.holds()) {
        match broken.failing.as_ref().filter(|tests| !tests.is_empty()) {
            Some(tests) => reasons.extend(reasons_for(Code::ProtectedPath, &broken.result.name, tests, BROKEN)),
            None => is_named = false,
        }
    }
    if !is_named {
        reasons.extend(paths.iter().map(|path| Reason::at(Code::ProtectedPath, path, WEAKENED).approvable()));
    }
    reasons
}

const BROKEN: &str = "fails on the new code as the target has it; no reviewer has accepted that";
const WEAKENED: &str = "changes the tests, and the target's own fail on the new code; no reviewer has accepted that";
const IDLE: &str = "has tests that are not shown to fail without the change, as `gate.fail_before` requires";

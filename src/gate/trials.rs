//! Whether the checks mean anything: what became of the target's tests, and what the new ones show.

use super::is_approved;
use crate::model::*;

/// Each trial that this candidate needs, with each check that it takes.
pub fn due<'a>(change: &Change, candidate: &'a Candidate, policy: &'a Policy) -> Vec<(&'a TrialTree, &'a Check)> {
    let is_wanted =
        |trial_tree: &&TrialTree| trial_tree.trial == Trial::TargetsTests || policy.fail_before != FailBefore::Off;
    let checks: Vec<_> = policy.test_checks().filter(|check| !change.is_waived(check, policy)).collect();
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
        (*trial, &result.name, &result.digest, &result.definition, result.sandbox)
            == (trial_tree.trial, &check.name, &diff.digest, &definition, policy.sandbox)
            && (result.tree == trial_tree.tree || trial_tree.trial == Trial::NewTests && result.has_started())
    })
}

/// The runs of the target's tests that failed on the new code.
pub fn broken<'a>(change: &'a Change, candidate: &Candidate, policy: &Policy) -> Vec<&'a CheckResult> {
    let due =
        due(change, candidate, policy).into_iter().filter(|(trial_tree, _)| trial_tree.trial == Trial::TargetsTests);
    let results =
        due.filter_map(|(trial_tree, check)| result(change, candidate.diff.as_ref()?, policy, trial_tree, check));
    results.map(|it| &it.result).filter(|result| !result.has_passed()).collect()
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
        let objection = |path: &String| match trial {
            Trial::TargetsTests => Reason::at(Code::ProtectedPath, path, WEAKENED).approvable(),
            Trial::NewTests => Reason::at(Code::CheckFailed, path, IDLE).approvable(),
        };
        let mut objections: Vec<_> = paths.iter().map(objection).collect();
        objections.retain(|reason| !is_approved(change, candidate, reason));
        let accepts = |it: &Verdict| {
            (&it.digest, &it.task, it.accepts_changed_tests) == (&diff.digest, &change.task_hash(), Some(true))
        };
        let tells = |it: &&TrialResult| !it.result.has_passed() && it.result.has_started() && !it.fails_anyway;
        let outcome = match (trial, &results) {
            (_, None) => TrialOutcome::Missing,
            (Trial::TargetsTests, Some(all)) if all.iter().all(|it| it.result.has_passed()) => TrialOutcome::Holds,
            (Trial::NewTests, Some(all)) if all.iter().any(tells) => TrialOutcome::Holds,
            _ if objections.is_empty() => TrialOutcome::Approved,
            (Trial::TargetsTests, _) if change.evidence.verdicts.iter().any(accepts) => TrialOutcome::Accepted,
            _ => TrialOutcome::DoesNotHold,
        };
        let item = TrialItem { trial: *trial, outcome };
        match outcome {
            TrialOutcome::Missing => {
                let has_run = change.evidence.trials.iter().any(|it| it.trial == *trial);
                reasons
                    .push(Reason::new(if has_run { Code::StaleEvidence } else { Code::NoEvidence }, item.to_string()));
            }
            TrialOutcome::DoesNotHold if *trial == Trial::TargetsTests || policy.fail_before == FailBefore::Require => {
                reasons.extend(objections);
            }
            _ => {}
        }
        items.push(item);
    }
    (items, reasons)
}

const WEAKENED: &str = "changes the tests, and the target's own fail on the new code; no reviewer has accepted that";
const IDLE: &str = "has tests that are not shown to fail without the change, as `gate.fail_before` requires";

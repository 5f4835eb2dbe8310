//! Whether the change's tests hold its lines. That only informs, unless policy requires it.

use super::is_approved;
use crate::model::*;

pub fn result<'a>(change: &'a Change, diff: &Diff, policy: &Policy) -> Option<&'a MutationResult> {
    let definition = policy.definition_of_tests();
    let is_bound =
        |it: &&MutationResult| it.digest == diff.digest && it.definition == definition && it.sandbox == policy.sandbox;
    change.evidence.mutations.iter().rfind(is_bound).filter(|_| policy.mutants != Requirement::Off)
}

pub fn are_due(change: &Change, candidate: &Candidate, policy: &Policy) -> bool {
    let is_wanted = policy.mutants != Requirement::Off && policy.test_checks().next().is_some();
    let is_missing = candidate.landable().is_some_and(|diff| result(change, diff, policy).is_none());
    is_wanted && is_missing && !candidate.sources.is_empty()
}

pub(super) fn judge(change: &Change, candidate: &Candidate, diff: &Diff, policy: &Policy) -> Vec<Reason> {
    if policy.mutants != Requirement::Require {
        return Vec::new();
    }
    if are_due(change, candidate, policy) {
        return vec![Reason::new(Code::NoEvidence, "no faults have been tried in the changed lines")];
    }
    let Some(MutationResult { score, .. }) = result(change, diff, policy) else { return Vec::new() };
    let objection = |place: &str, predicate: &str| {
        Reason::at(Code::CheckFailed, place, &format!("{predicate}, and `gate.mutants` requires one")).approvable()
    };
    let unheld = score.unheld.iter().map(|UnheldLine { path, line, fault }| {
        objection(&format!("{path}:{line}"), &format!("has no test that noticed when {fault}"))
    });
    let untested = score.untested.iter().map(|path| objection(path, "is changed with no test"));
    let untried = (score.lines > 0 && score.tried == 0)
        .then(|| objection("the changed code", "has no test that could be run on a fault in it"));
    unheld.chain(untested).chain(untried).filter(|reason| !is_approved(change, candidate, reason)).collect()
}

//! The next piece of evidence of each kind that a candidate lacks.

use super::Step;
use super::retries::pause_before;
use crate::gate::{self, GateDecision, counted, trials};
use crate::model::*;

pub(super) fn missing_check(decision: &GateDecision, policy: &Policy) -> Option<Step> {
    let missing = policy.checks().iter().zip(&decision.evidence.checks).find(|(_, item)| item.standing.is_missing());
    missing.map(|(check, _)| Step::Check(check.clone()))
}

/// What is learnt from a change's tests once its checks pass, in the order in which it is tried.
pub(super) fn missing_test_evidence(change: &Change, candidate: &Candidate, policy: &Policy) -> Option<Step> {
    missing_trial(change, candidate, policy)
        .or_else(|| missing_repeats(change, candidate, policy))
        .or_else(|| gate::mutants::are_due(change, candidate, policy).then_some(Step::TryMutants))
}

fn missing_trial(change: &Change, candidate: &Candidate, policy: &Policy) -> Option<Step> {
    let diff = candidate.landable()?;
    let mut due = trials::due(change, candidate, policy).into_iter();
    let (tree, check) = due.find(|(tree, check)| trials::result(change, diff, policy, tree, check).is_none())?;
    Some(Step::Trial(tree.clone(), check.clone()))
}

fn missing_repeats(change: &Change, candidate: &Candidate, policy: &Policy) -> Option<Step> {
    let check = *counted::to_repeat(change, candidate.landable()?, policy).first()?;
    Some(Step::RepeatTests(check.clone()))
}

/// The checks that stand against `diff` because they ran and failed, each with its latest result.
pub(super) fn failed_checks<'a>(
    change: &'a Change,
    diff: &Diff,
    policy: &'a Policy,
    decision: &GateDecision,
) -> Vec<(&'a Check, &'a CheckResult)> {
    let failed = policy.checks().iter().zip(&decision.evidence.checks).filter(|(_, item)| item.standing.is_failed());
    let with_result = |(check, _)| Some((check, gate::results(change, diff, policy, check).pop()?));
    failed.filter_map(with_result).filter(|(_, result)| result.has_failed()).collect()
}

pub(super) fn missing_review(change: &Change, decision: &GateDecision, policy: &Policy) -> Option<Step> {
    let role = RoleName::new(&decision.evidence.reviews.iter().find(|item| item.standing.is_missing())?.name);
    Some(pause_before(change, &role, policy).map_or_else(Step::Halt, |after| Step::Review { role, after }))
}

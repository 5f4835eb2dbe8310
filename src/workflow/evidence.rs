//! The evidence that a candidate lacks, and which of it can be made now.

use std::time::Duration;

use super::retries::pause_before;
use super::{EvidenceStep, Step};
use crate::gate::{self, GateDecision, counted, trials};
use crate::model::*;

/// Nothing if there are no `steps`.
pub(super) fn side_by_side(steps: impl IntoIterator<Item = EvidenceStep>) -> Option<Step> {
    let steps: Vec<_> = steps.into_iter().collect();
    (!steps.is_empty()).then_some(Step::MakeEvidence(steps))
}

pub(super) fn missing_checks(decision: &GateDecision, policy: &Policy) -> Vec<EvidenceStep> {
    let missing = policy.checks().iter().zip(&decision.evidence.checks).filter(|(_, item)| item.standing.is_missing());
    missing.map(|(check, _)| EvidenceStep::Check(check.clone())).collect()
}

/// What is learnt from a change's tests, for as long as no check has failed. A trial starts with the checks. Repeats
/// and mutants need to know which tests are new, so they follow the checks that tell.
pub(super) fn missing_test_evidence(
    change: &Change,
    candidate: &Candidate,
    policy: &Policy,
    decision: &GateDecision,
) -> Vec<EvidenceStep> {
    let Some(diff) = candidate.landable() else { return Vec::new() };
    let trials = trials::due(change, candidate, policy)
        .into_iter()
        .filter(|(tree, check)| trials::result(change, diff, policy, tree, check).is_none())
        .map(|(tree, check)| EvidenceStep::Trial(tree.clone(), check.clone()));
    let repeats =
        counted::to_repeat(change, diff, policy).into_iter().map(|check| EvidenceStep::RepeatTests(check.clone()));
    let knows_tests = policy.test_checks().all(|check| !gate::results(change, diff, policy, check).is_empty());
    // Unless they are required they only inform the reviewer, who does not see a change that is going back.
    let is_of_use = policy.mutants == Requirement::Require || !stands_refused(decision);
    let tries_mutants = knows_tests && is_of_use && gate::mutants::are_due(change, candidate, policy);
    trials.chain(repeats).chain(tries_mutants.then_some(EvidenceStep::TryMutants)).collect()
}

/// The checks that stand against the candidate.
pub(super) fn failing<'a>(decision: &'a GateDecision, policy: &'a Policy) -> impl Iterator<Item = &'a Check> {
    let standings = policy.checks().iter().zip(&decision.evidence.checks);
    standings.filter(|(_, item)| item.standing.is_failed()).map(|(check, _)| check)
}

/// Whether the checks or the tests object to more than the commit message, which the user can replace when landing.
pub(super) fn stands_refused(decision: &GateDecision) -> bool {
    decision.has(Code::CheckFailed) && !decision.has_only_its_message_failed()
}

/// The checks that stand against `diff` because they ran and failed, each with its latest result.
pub(super) fn failed_checks<'a>(
    change: &'a Change,
    diff: &Diff,
    policy: &'a Policy,
    decision: &'a GateDecision,
) -> Vec<(&'a Check, &'a CheckResult)> {
    let with_result = |check| Some((check, gate::results(change, diff, policy, check).pop()?));
    failing(decision, policy).filter_map(with_result).filter(|(_, result)| result.has_failed()).collect()
}

pub(super) fn missing_reviewers(decision: &GateDecision) -> impl Iterator<Item = RoleName> {
    let missing = decision.evidence.reviews.iter().filter(|item| item.standing.is_missing());
    missing.map(|item| RoleName::new(&item.name))
}

/// When one of `roles` can get no further session, the others still have their first try, and then the change halts.
pub(super) fn reviews(change: &Change, roles: impl Iterator<Item = RoleName>, policy: &Policy) -> Option<Step> {
    let mut halt = None;
    let mut steps = Vec::new();
    for role in roles {
        let pause = if change.is_in_session(&role) { Ok(Duration::ZERO) } else { pause_before(change, &role, policy) };
        match pause {
            Ok(after) => steps.push((role, after)),
            Err(why) => _ = halt.get_or_insert(why),
        }
    }
    if halt.is_some() {
        steps.retain(|(role, _)| change.setbacks_of(role).next().is_none());
    }
    side_by_side(steps.into_iter().map(|(role, after)| EvidenceStep::Review { role, after })).or(halt.map(Step::Halt))
}

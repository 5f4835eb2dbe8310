//! The steps of `verify`: checks, then if they pass trials and reviews.

use std::time::Duration;

use super::Step;
use super::evidence::{missing_check, missing_review, missing_test_evidence};
use crate::gate::{self, trials};
use crate::model::*;

/// What `verify --again` repeats: the evidence that there was when it began.
#[derive(Debug)]
pub struct Repeat {
    checks_before: usize,
    trials_before: usize,
    sessions_before: usize,
    verdicts_before: usize,
    /// Those whose verdicts were given under another prompt, or without the sandbox.
    reviewers: Vec<RoleName>,
}

impl Repeat {
    /// `has_other_prompt` says whether a verdict's role has been given other instructions since.
    pub fn of(
        change: &Change,
        candidate: &Candidate,
        policy: &Policy,
        has_other_prompt: impl Fn(&Verdict) -> bool,
    ) -> Self {
        let was_unconfined = |it: &Verdict| it.sandbox == SandboxKind::None && it.sandbox != policy.sandbox;
        let verdicts = change.verdicts_on(candidate.landable().map(|diff| &diff.digest));
        let outdated = verdicts.filter(|verdict| has_other_prompt(verdict) || was_unconfined(verdict));
        Self {
            checks_before: change.evidence.checks.len(),
            trials_before: change.evidence.trials.len(),
            sessions_before: change.sessions.len(),
            verdicts_before: change.evidence.verdicts.len(),
            reviewers: outdated.map(|verdict| verdict.role.clone()).collect(),
        }
    }

    fn next(&self, change: &Change, candidate: &Candidate, policy: &Policy) -> Option<Step> {
        let diff = candidate.landable()?;
        for check in policy.checks() {
            let is_repeated = change.evidence.checks.iter().skip(self.checks_before).any(|it| it.name == check.name);
            if !is_repeated && !gate::results(change, diff, policy, check).is_empty() {
                return Some(Step::Check(check.clone()));
            }
        }
        for (tree, check) in trials::due(change, candidate, policy) {
            let mut since = change.evidence.trials.iter().skip(self.trials_before);
            let is_repeated = since.any(|it| it.trial == tree.trial && it.result.name == check.name);
            if !is_repeated && trials::result(change, diff, policy, tree, check).is_some() {
                return Some(Step::Trial(tree.clone(), check.clone()));
            }
        }
        // An answer that was saved before a crash gives a verdict without a session.
        let is_repeated = |role: &RoleName| {
            change.sessions.iter().skip(self.sessions_before).any(|it| it.start.role == *role)
                || change.evidence.verdicts.iter().skip(self.verdicts_before).any(|it| it.role == *role)
        };
        let role = self.reviewers.iter().find(|role| !is_repeated(role))?;
        Some(Step::Review { role: role.clone(), after: Duration::ZERO })
    }
}

pub(super) fn next(repeat: Option<&Repeat>, change: &Change, candidate: &Candidate, policy: &Policy) -> Step {
    let repeated = repeat.and_then(|repeat| repeat.next(change, candidate, policy));
    repeated.or_else(|| next_missing(change, candidate, policy)).unwrap_or(Step::Decide)
}

fn next_missing(change: &Change, candidate: &Candidate, policy: &Policy) -> Option<Step> {
    candidate.landable()?;
    let decision = gate::judge(change, candidate, policy);
    if let Some(check) = missing_check(&decision, policy) {
        return Some(check);
    }
    // The user can land with a message of their own, so a refusal of the builder's holds up no other evidence.
    let mut failed =
        policy.checks().iter().zip(&decision.evidence.checks).filter(|(_, it)| it.standing.is_failed()).peekable();
    let is_only_the_message = failed.peek().is_some() && failed.all(|(check, _)| check.commit_to_vet().is_some());
    if decision.has(Code::CheckFailed) && !is_only_the_message || decision.has(Code::NoChecks) {
        return None;
    }
    let review = || missing_review(change, &decision, policy).filter(|_| !decision.is_withheld());
    missing_test_evidence(change, candidate, policy).or_else(review)
}

//! The steps of `verify`: checks and trials, then if they pass the reviews.

use super::evidence::{
    failing, missing_checks, missing_reviewers, missing_test_evidence, reviews, side_by_side, stands_refused,
};
use super::{EvidenceStep, Step};
use crate::gate::{self, trials};
use crate::model::*;

#[derive(Clone, Copy)]
pub struct Verification<'a> {
    pub repeat: Option<&'a Repeat>,
    pub with_reviews: bool,
    /// The run whose reviewers are to be asked. Without one, they are as the configuration now says.
    pub run: Option<&'a Run>,
}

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

    /// The checks that have yet to be repeated.
    fn checks<'a>(&self, change: &Change, diff: &Diff, policy: &'a Policy) -> Vec<&'a Check> {
        let is_due = |check: &&Check| {
            let is_repeated = change.evidence.checks.iter().skip(self.checks_before).any(|it| it.name == check.name);
            !is_repeated && !gate::results(change, diff, policy, check).is_empty()
        };
        policy.checks().iter().filter(is_due).collect()
    }

    fn trials(&self, change: &Change, candidate: &Candidate, diff: &Diff, policy: &Policy) -> Vec<EvidenceStep> {
        let is_due = |(tree, check): &(&TrialTree, &Check)| {
            let mut since = change.evidence.trials.iter().skip(self.trials_before);
            let is_repeated = since.any(|it| it.trial == tree.trial && it.result.name == check.name);
            !is_repeated && trials::result(change, diff, policy, tree, check).is_some()
        };
        let due = trials::due(change, candidate, policy).into_iter().filter(is_due);
        due.map(|(tree, check)| EvidenceStep::Trial(tree.clone(), check.clone())).collect()
    }

    fn reviewers(&self, change: &Change) -> Vec<RoleName> {
        // An answer that was saved before a crash gives a verdict without a session.
        let is_repeated = |role: &RoleName| {
            change.sessions.iter().skip(self.sessions_before).any(|it| it.start.role == *role)
                || change.evidence.verdicts.iter().skip(self.verdicts_before).any(|it| it.role == *role)
        };
        self.reviewers.iter().filter(|role| !is_repeated(role)).cloned().collect()
    }
}

pub(super) fn next(verification: Verification, change: &Change, candidate: &Candidate, policy: &Policy) -> Step {
    next_evidence(verification, change, candidate, policy).unwrap_or(Step::Decide)
}

fn next_evidence(
    Verification { repeat, with_reviews, .. }: Verification,
    change: &Change,
    candidate: &Candidate,
    policy: &Policy,
) -> Option<Step> {
    let diff = candidate.landable()?;
    let decision = gate::judge(change, candidate, policy);
    if decision.has(Code::NoChecks) {
        return None;
    }
    let to_repeat = repeat.map(|repeat| repeat.checks(change, diff, policy)).unwrap_or_default();
    let mut steps: Vec<_> = to_repeat.iter().map(|check| EvidenceStep::Check((*check).clone())).collect();
    steps.extend(missing_checks(&decision, policy));
    // The user can land with a message of their own, so a refusal of the builder's holds up no other evidence.
    if failing(&decision, policy).all(|check| check.commit_to_vet().is_some() || to_repeat.contains(&check)) {
        steps.extend(repeat.into_iter().flat_map(|repeat| repeat.trials(change, candidate, diff, policy)));
        // Repeats and mutants go by a check's result, so they wait for the new one.
        let is_ready = |step: &EvidenceStep| to_repeat.is_empty() || matches!(step, EvidenceStep::Trial(..));
        steps.extend(missing_test_evidence(change, candidate, policy, &decision).into_iter().filter(is_ready));
    }
    if !steps.is_empty() || !with_reviews || stands_refused(&decision) || decision.is_withheld() {
        return side_by_side(steps);
    }
    let mut roles = repeat.map(|repeat| repeat.reviewers(change)).unwrap_or_default();
    let missing: Vec<_> = missing_reviewers(&decision).filter(|role| !roles.contains(role)).collect();
    roles.extend(missing);
    reviews(change, roles.into_iter(), policy)
}

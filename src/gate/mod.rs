//! The gate: whether this candidate may land, given the evidence and the policy. Pure.

pub mod counted;
pub mod mutants;
pub mod trials;

use serde::{Deserialize, Serialize};

use crate::model::*;
pub use crate::model::{EvidenceStatus, Item};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateDecision {
    pub accepted: bool,
    pub change: ChangeName,
    /// For a lead, this judges its run's changes together.
    pub part: Part,
    pub diff_sha256: Option<Digest>,
    pub tree: Option<TreeId>,
    pub reasons: Vec<Reason>,
    #[serde(flatten)]
    pub evidence: EvidenceSummary,
    /// What is in the worktree but no part of the change, because git ignores it.
    pub ignored: Vec<String>,
    /// `none` if the policy says so, or if any of the evidence was made without a sandbox.
    pub sandbox: Option<SandboxKind>,
}

impl GateDecision {
    fn new(change: &Change, sandbox: Option<SandboxKind>, diff: Option<&Diff>) -> Self {
        Self {
            accepted: false,
            change: change.name().clone(),
            part: change.spec.kind.part(),
            diff_sha256: diff.map(|diff| diff.digest.clone()),
            tree: diff.map(|diff| diff.tree.clone()),
            reasons: Vec::new(),
            evidence: EvidenceSummary::default(),
            ignored: Vec::new(),
            sandbox,
        }
    }

    pub fn into_recorded(self) -> RecordedDecision {
        let Self { diff_sha256, tree, reasons, evidence, sandbox, .. } = self;
        RecordedDecision { digest: diff_sha256, tree, reasons, evidence, sandbox }
    }

    /// Whether the diff may hold credentials, and so must not go to a reviewer.
    pub fn is_withheld(&self) -> bool {
        self.has(Code::Secret) || self.has(Code::TooLarge)
    }

    pub fn has(&self, code: Code) -> bool {
        self.reasons.iter().any(|reason| reason.code == code)
    }

    /// Whether all that has failed is the `commit-msg` hook, which another message can satisfy.
    pub fn has_only_its_message_failed(&self) -> bool {
        let mut failed = self.evidence.checks.iter().filter(|check| check.standing.is_failed()).peekable();
        failed.peek().is_some() && failed.all(|check| check.name == Hook::check_name(Hook::COMMIT_MSG))
    }
}

/// The answer for a change that has landed, and so has no candidate.
pub fn judge_landed(change: &Change, landing: &Landing) -> GateDecision {
    let manner = if landing.overridden.is_some() { " by override, without the gate's consent" } else { "" };
    let message = format!("{} has already landed on {}{manner}", change.name(), landing.place());
    GateDecision { reasons: vec![Reason::new(Code::EmptyDiff, message)], ..GateDecision::new(change, None, None) }
}

/// The answer for a whole run, from that for each change on the one before it. `whole` is what they come to together.
pub fn judge_series(
    lead: &Change,
    parts: &[GateDecision],
    unbuilt: &[ChangeName],
    whole: Option<&Diff>,
    sandbox: SandboxKind,
) -> GateDecision {
    let named = |part: &GateDecision| {
        let reasons = part.reasons.iter();
        reasons
            .map(|reason| Reason { message: format!("{}: {}", part.change, reason.message), ..reason.clone() })
            .collect::<Vec<_>>()
    };
    let unbuilt = unbuilt.iter().map(|name| Reason::new(Code::NoEvidence, format!("{name} has not been built")));
    let mut reasons: Vec<_> = parts.iter().flat_map(named).chain(unbuilt).collect();
    if parts.is_empty() && reasons.is_empty() {
        reasons.push(Reason::new(Code::EmptyDiff, format!("run {} has no changes", lead.name())));
    }
    let sandbox = parts.iter().filter_map(|part| part.sandbox).find(|it| *it == SandboxKind::None).unwrap_or(sandbox);
    GateDecision { accepted: reasons.is_empty(), reasons, ..GateDecision::new(lead, Some(sandbox), whole) }
}

pub fn judge(change: &Change, candidate: &Candidate, policy: &Policy) -> GateDecision {
    let sandbox = if has_unconfined_evidence(change, candidate, policy) { SandboxKind::None } else { policy.sandbox };
    let mut decision = GateDecision::new(change, Some(sandbox), candidate.diff.as_ref());
    decision.ignored.clone_from(&candidate.ignored);
    let GateDecision { reasons, evidence: EvidenceSummary { checks, trials, reviews, mutants, uncovered }, .. } =
        &mut decision;
    reasons.extend(candidate.obstacles.iter().cloned());
    reasons
        .extend(change.open_questions().map(|it| Reason::new(Code::OpenQuestion, format!("{}: {}", it.id, it.text))));
    reasons.extend(
        change.open_stage().map(|role| Reason::new(Code::NoEvidence, format!("the {role} has not done its part"))),
    );
    if policy.checks.is_none() {
        reasons.push(Reason::new(Code::NoChecks, "the project names no checks"));
    }
    reasons.extend(unapproved_paths(change, candidate, policy));
    match &candidate.diff {
        Some(diff) if !diff.paths.is_empty() => {
            for check in policy.checks() {
                let standing = check_standing(change, diff, policy, check);
                let latest = results(change, diff, policy, check).pop();
                let not_started = latest.is_some_and(|it| !it.has_started());
                let fails_on_target = latest.is_some_and(|it| it.fails_on_target);
                let reason = evidence_reason(&format!("check `{}`", check.name), &standing);
                reasons.extend(reason.map(|reason| Reason { not_started, fails_on_target, ..reason }));
                let failures = match standing {
                    EvidenceStatus::Flaky => {
                        results(change, diff, policy, check).iter().filter(|it| it.has_failed()).count()
                    }
                    _ => 0,
                };
                let tests = counted::summary(change, diff, policy, check);
                let elsewhere = latest.map(|it| &it.placement).filter(|it| it.executor.is_some());
                let placement = Placement { worker_environment: None, ..elsewhere.cloned().unwrap_or_default() };
                checks.push(Item { failures, tests, placement, ..Item::new(&check.name, standing) });
            }
            uncovered.clone_from(&policy.uncovered);
            let (items, objections) = trials::judge(change, candidate, diff, policy);
            reasons.extend(objections);
            *trials = items;
            *mutants = mutants::result(change, diff, policy).map(|it| it.score.clone()).filter(MutationScore::has_news);
            reasons.extend(mutants::judge(change, candidate, diff, policy));
            let mut has_broken_tests = trials.iter().any(TrialItem::has_broken_tests);
            if checks.iter().all(|check| !check.standing.is_missing() && !check.standing.is_failed()) {
                let mut lost = counted::judge_lost(change, candidate, diff, policy);
                has_broken_tests |= !lost.is_empty();
                // One that is gone may also fail in the trial.
                lost.retain(|lost| !reasons.iter().any(|it| it.code == lost.code && it.path == lost.path));
                reasons.extend(lost);
                reasons.extend(counted::judge(change, candidate, diff, policy));
            }
            for role in reviewers(change, diff, policy) {
                let standing = review_standing(change, diff, role, has_broken_tests);
                if !standing.is_failed() {
                    let last =
                        change.sessions.iter().rfind(|it| it.start.role == *role).and_then(|it| it.ending.as_ref());
                    let setback =
                        last.filter(|it| it.how != How::Finished).map(|it| format!("; its last session {it}"));
                    let reason = evidence_reason(&format!("the review by {role}"), &standing);
                    reasons
                        .extend(reason.map(|it| Reason { message: it.message + &setback.unwrap_or_default(), ..it }));
                }
                reviews.push(Item::new(role, standing));
            }
            let open = change.open_findings(&diff.digest);
            reasons.extend(open.map(|finding| Reason::new(Code::OpenFinding, finding.to_string())));
        }
        _ if !candidate.obstacles.is_empty() => {}
        _ => reasons.push(Reason::new(Code::EmptyDiff, format!("nothing differs from {}", change.spec.target))),
    }
    decision.accepted = decision.reasons.is_empty();
    decision
}

fn has_unconfined_evidence(change: &Change, candidate: &Candidate, policy: &Policy) -> bool {
    let Evidence { checks, trials, repetitions, .. } = &change.evidence;
    let results = checks.iter().chain(trials.iter().map(|trial| &trial.result));
    let runs = results.map(|it| (&it.digest, it.sandbox, &it.placement));
    let mut runs = runs.chain(repetitions.iter().map(|it| (&it.digest, it.sandbox, &it.placement)));
    change.verdicts_on(candidate.digest()).any(|verdict| verdict.sandbox == SandboxKind::None)
        || runs.any(|(digest, sandbox, placement)| {
            Some(digest) == candidate.digest() && sandbox == SandboxKind::None && policy.accepts(sandbox, placement)
        })
}

fn evidence_reason(subject: &str, standing: &EvidenceStatus) -> Option<Reason> {
    match standing {
        EvidenceStatus::Passed | EvidenceStatus::Flaky | EvidenceStatus::Owed => None,
        EvidenceStatus::Waived(_) | EvidenceStatus::LeftOut(_) => None,
        EvidenceStatus::Failed(how) => Some(Reason::new(Code::CheckFailed, format!("{subject} {how}"))),
        EvidenceStatus::Never => Some(Reason::new(Code::NoEvidence, format!("{subject} has not run"))),
        EvidenceStatus::Stale(why) => Some(Reason::new(Code::StaleEvidence, format!("{subject} is stale: {why}"))),
    }
}

/// Whether the user's word on this very diff covers `reason`.
fn is_approved(change: &Change, candidate: &Candidate, reason: &Reason) -> bool {
    let approvals = change.evidence.approvals.iter().filter(|approval| Some(&approval.digest) == candidate.digest());
    approvals.flat_map(|it| &it.covers).any(|(code, path)| (*code, Some(path)) == (reason.code, reason.path.as_ref()))
}

/// What the diff touches or holds that only the user can allow.
pub fn unapproved_paths(change: &Change, candidate: &Candidate, policy: &Policy) -> Vec<Reason> {
    let outside =
        |limit: &Globs| format!("is outside the paths that the change owns ({})", limit.patterns().join(", "));
    let mut reasons = Vec::new();
    for path in &candidate.paths {
        reasons.extend(
            change.limit_on(path, &change.spec.writes).map(|limit| Reason::at(Code::OutOfScope, path, &outside(limit))),
        );
        reasons.extend(policy.protected.covers(path).then(|| Reason::at(Code::ProtectedPath, path, "is protected")));
    }
    let altered =
        change.planning.frozen.iter().filter(|(path, content)| candidate.contents.get(*path) != Some(content));
    reasons.extend(altered.map(|(path, _)| {
        Reason::at(Code::OutOfScope, path, "holds the tests that were written first, and must stay as it was")
    }));
    for conflict in change.unmarked_conflicts() {
        if candidate.contents.get(&conflict.path) == conflict.unmarked.as_ref() {
            let predicate = format!("has a conflict with {} that has no markers, and is unedited", change.stands_on());
            reasons.push(Reason::at(Code::Conflict, &conflict.path, &predicate));
        }
    }
    reasons.extend(candidate.hazards.iter().cloned());
    for (_, reason) in change.evidence.secrets.iter().filter(|(digest, _)| Some(digest) == candidate.digest()) {
        if !reasons.iter().any(|it| (it.code, &it.path) == (reason.code, &reason.path)) {
            reasons.push(reason.clone());
        }
    }
    reasons.into_iter().filter(|reason| !is_approved(change, candidate, reason)).map(Reason::approvable).collect()
}

/// The results that are bound to exactly this candidate, definition and sandbox, oldest first.
pub fn results<'a>(change: &'a Change, diff: &Diff, policy: &Policy, check: &Check) -> Vec<&'a CheckResult> {
    let definition = policy.definition(check);
    let is_bound = |result: &&CheckResult| {
        (&result.name, &result.digest, &result.tree, &result.definition)
            == (&check.name, &diff.digest, &diff.tree, &definition)
            && policy.accepts(result.sandbox, &result.placement)
            && !result.saw_other_refs(policy.refs.as_ref())
            && (check.optional || check.hook().is_some() || !matches!(result.outcome, CheckOutcome::LeftOut(_)))
    };
    change.evidence.checks.iter().filter(is_bound).collect()
}

fn check_standing(change: &Change, diff: &Diff, policy: &Policy, check: &Check) -> EvidenceStatus {
    if let Some((latest, earlier)) = results(change, diff, policy, check).split_last() {
        return match &latest.outcome {
            CheckOutcome::Passed if counted::has_gone_idle(change, diff, policy, latest) => {
                EvidenceStatus::Failed("ran no test that passed, though the project has tests".to_owned())
            }
            CheckOutcome::Passed if !earlier.iter().any(|result| result.has_failed()) => EvidenceStatus::Passed,
            CheckOutcome::Passed => EvidenceStatus::Flaky,
            CheckOutcome::LeftOut(cause) => EvidenceStatus::LeftOut(cause.clone()),
            failure if check.origin == CheckOrigin::Criterion && change.is_waived(check, policy) => {
                EvidenceStatus::Waived(failure.to_string())
            }
            // A waiver is for failing tests, and not for a change that breaks what they need to start.
            CheckOutcome::Failed(how) if change.is_waived(check, policy) => {
                counted::under_waiver(change, check, latest, how)
            }
            _ => EvidenceStatus::Failed(counted::failure(latest)),
        };
    }
    let same_name = change.evidence.checks.iter().filter(|result| result.name == check.name);
    let Some(nearest) = same_name.max_by_key(|result| result.digest == diff.digest) else {
        return EvidenceStatus::Never;
    };
    EvidenceStatus::Stale(if nearest.digest != diff.digest {
        for_another_diff(&nearest.digest)
    } else if nearest.tree != diff.tree {
        format!("{} has moved since it ran", change.stands_on())
    } else if nearest.saw_other_refs(policy.refs.as_ref()) {
        "it read branches or tags that have changed since".to_owned()
    } else if !policy.accepts(nearest.sandbox, &nearest.placement) {
        format!("it ran with sandbox `{}`", nearest.sandbox)
    } else {
        "its definition has changed".to_owned()
    })
}

/// The roles that policy requires, and any other that has a finding to follow up.
fn reviewers<'a>(change: &'a Change, diff: &'a Diff, policy: &'a Policy) -> Vec<&'a RoleName> {
    let raisers = change.open_findings(&diff.digest).filter_map(|finding| finding.role.as_ref());
    let mut roles = Vec::new();
    for role in policy.reviewers.iter().chain(&change.spec.reviewers).chain(raisers) {
        if !roles.contains(&role) {
            roles.push(role);
        }
    }
    roles
}

fn review_standing(change: &Change, diff: &Diff, role: &RoleName, has_broken_tests: bool) -> EvidenceStatus {
    let by_role = || change.evidence.verdicts.iter().filter(|verdict| verdict.role == *role);
    let task = change.task_hash();
    let Some(verdict) = by_role().rfind(|verdict| verdict.digest == diff.digest && verdict.task == task) else {
        return match by_role().max_by_key(|verdict| verdict.digest == diff.digest) {
            None => EvidenceStatus::Never,
            Some(other) if other.digest == diff.digest => {
                EvidenceStatus::Stale("the task has changed since".to_owned())
            }
            Some(other) => EvidenceStatus::Stale(for_another_diff(&other.digest)),
        };
    };
    let open: Vec<_> = change.open_findings(&diff.digest).filter(|finding| finding.is_for(role)).collect();
    let is_unseen = |finding: &&Finding| finding.digest != diff.digest && !verdict.considered.contains(&finding.id);
    let is_disputed = change.dispute(role, &diff.digest).is_some();
    if open.iter().any(is_unseen) || is_disputed || (has_broken_tests && verdict.accepts_changed_tests.is_none()) {
        return EvidenceStatus::Owed;
    }
    let upheld = open.iter().filter(|finding| finding.role.is_some() || finding.digest != diff.digest);
    match crate::text::listed(upheld.map(|finding| &finding.id)) {
        ids if ids.is_empty() => EvidenceStatus::Passed,
        ids => EvidenceStatus::Failed(format!("objects with {ids}")),
    }
}

fn for_another_diff(digest: &Digest) -> String {
    format!("it was for diff {}", digest.short())
}

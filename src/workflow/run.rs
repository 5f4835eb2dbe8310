//! The steps of a change in a run: read, build, prove, repair, and in the end land or wait.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::evidence::{
    failed_checks, failing, missing_checks, missing_reviewers, missing_test_evidence, reviews, side_by_side,
};
use super::retries::{give_up, new_attempt, pause_before, read};
use super::{EvidenceStep, Hold, Step};
use crate::gate::{self, GateDecision};
use crate::model::*;
use crate::{Problem, text};

pub(super) fn next(run: &Run, change: &Change, candidate: &Candidate, policy: &Policy) -> Step {
    before_files(run, change, policy)
        .or_else(|| before_building(run, change, candidate, policy))
        .or_else(|| owed_turn(change, policy))
        .unwrap_or_else(|| after_turn(run, change, candidate, policy))
}

fn before_files(run: &Run, change: &Change, policy: &Policy) -> Option<Step> {
    let questions: Vec<_> = change.open_questions().cloned().collect();
    if !questions.is_empty() {
        return Some(Step::Hold(Hold::Questions(questions)));
    }
    if policy.checks.is_none() {
        return Some(Step::Halt(Halt::Broken(no_checks())));
    }
    if change.inbox.path_request.is_some() {
        return Some(judge_of_paths(run, change).map_or(Step::AskForPaths, |role| read(change, role, policy)));
    }
    match roles(run, change, RoleKind::Reader).find(|role| !change.has_read(&role.name)) {
        Some(role) => Some(read(change, &role.name, policy)),
        None => (!change.workspace.has_worktree).then_some(Step::MakeWorktree),
    }
}

/// The role that weighs a request for more paths. Limits that the user or a role set are the user's to lift.
fn judge_of_paths<'a>(run: &'a Run, change: &Change) -> Option<&'a RoleName> {
    let spec = &change.spec;
    let is_planners_limit =
        spec.kind == ChangeKind::Member && spec.confines.patterns().is_empty() && spec.writes.patterns().is_empty();
    let route = run.routes.get(&run.route).filter(|_| is_planners_limit && run.plans_on(&run.route))?;
    route.iter().find(|name| run.role(name).is_some_and(|role| role.yields == Yields::Choices))
}

fn before_building(run: &Run, change: &Change, candidate: &Candidate, policy: &Policy) -> Option<Step> {
    if !change.workspace.prepared {
        // What mends a broken setup is usually a commit on the target.
        let is_behind = change.base != candidate.onto && candidate.obstacles.is_empty();
        return Some(if is_behind { Step::Sync } else { Step::Prepare });
    }
    // The builder of work that began elsewhere starts with all that is known to be wrong with it.
    if change.takeover.is_some() && change.turns().next().is_none() {
        if needs_merging(change, candidate) {
            return Some(Step::Sync);
        }
        return candidate
            .landable()
            .and_then(|_| side_by_side(missing_checks(&gate::judge(change, candidate, policy), policy)));
    }
    let has_own_checks = policy.own_checks().any(|check| !check.optional && !change.is_waived(check, policy));
    let role = writers(run, change).find(|role| role.must_fail && !has_own_checks)?;
    Some(Step::Halt(Halt::Broken(Problem::new(
        format!("the project has no check that could run what the {} writes", role.name),
        "Commit a check that runs its tests and resume, or use the route `build`.",
    ))))
}

/// The turn that its writer must take, whatever the gate would say of the files.
fn owed_turn(change: &Change, policy: &Policy) -> Option<Step> {
    match change.turns().next_back().map(|turn| (&turn.start, &turn.ending)) {
        None if change.fork.as_ref().is_some_and(|fork| fork.is_built) && change.open_stage().is_none() => {}
        None => return Some(Step::Build { attempt: 1, after: Duration::ZERO }),
        Some((turn, _)) if change.inbox.is_steered => {
            return Some(Step::Build { attempt: turn.attempt + 1, after: Duration::ZERO });
        }
        Some((_, Some(Ending { how: How::Finished, .. }))) => {}
        Some((turn, Some(ending))) if ending.how.is_fault() => {
            let look = format!("See its output with `supervisor attach {}`.", change.name());
            return Some(new_attempt(change, policy, format!("the {} {ending}", turn.role), &[look]));
        }
        Some((turn, _)) => {
            let same_attempt = |after| Step::Build { attempt: turn.attempt, after };
            return Some(pause_before(change, &turn.role, policy).map_or_else(Step::Halt, same_attempt));
        }
    }
    if change.has_unread() {
        return Some(new_attempt(change, policy, "your message is unread".to_owned(), &[]));
    }
    if !change.workspace.unseen_conflicts.is_empty() {
        return Some(new_attempt(change, policy, "the merge with the target needs resolving".to_owned(), &[]));
    }
    None
}

fn after_turn(run: &Run, change: &Change, candidate: &Candidate, policy: &Policy) -> Step {
    let decision = gate::judge(change, candidate, policy);
    let repair = || repair(change, policy, &decision);
    let is_queued = change.planning.queued_on.is_some();
    if run.interactive && decision.has(Code::EmptyDiff) {
        return Step::Hold(Hold::NoEdit);
    }
    // An earlier writer answers to its own limits, and not to those of the last.
    let is_in_scope = change.open_stage().is_some() || !decision.has(Code::OutOfScope);
    let Some(diff) = candidate.landable().filter(|_| is_in_scope) else {
        return match repair() {
            step if needs_merging(change, candidate) && (matches!(step, Step::Build { .. }) || is_queued) => Step::Sync,
            step => step,
        };
    };
    // A credential goes back to its writer once. If it stays, it may be a false alarm, and the user decides.
    if decision.reasons.iter().any(|reason| reason.code == Code::Secret && !change.is_frozen(reason))
        && change.evidence.first_secret_in == Some(change.attempts())
        && let step @ Step::Build { .. } = repair()
    {
        return step;
    }
    if let [role, _, ..] = writers(run, change).collect::<Vec<_>>()[..] {
        return hand_over(role, change, candidate, policy, &decision);
    }
    let comments: Vec<_> =
        change.open_findings(&diff.digest).filter(|it| it.role.is_none() && it.digest == diff.digest).collect();
    let is_objected_to = !comments.is_empty();
    // The other checks go on after one has failed, so that the builder hears of all failures in one turn.
    let mut steps = missing_checks(&decision, policy);
    if !is_objected_to && failing(&decision, policy).next().is_none() {
        steps.extend(missing_test_evidence(change, candidate, policy, &decision));
    }
    if let Some(step) = side_by_side(steps) {
        return step;
    }
    if is_objected_to {
        // A question needs no edit, and CI can fail by chance.
        let are_from_the_forge = comments.iter().all(|it| change.publishing.feedback_behind(&it.id).is_some());
        return match are_from_the_forge {
            true => Step::Hold(Hold::AnsweredFeedback(comments.into_iter().cloned().collect())),
            false => repair(),
        };
    }
    if decision.has(Code::CheckFailed) {
        return instead_of_repair(change, diff, policy, &decision).unwrap_or_else(repair);
    }
    let approval = || {
        let reasons = decision.reasons.iter().filter(|reason| reason.approvable).cloned().collect();
        Step::Hold(Hold::Approval { digest: diff.digest.clone(), reasons })
    };
    if !gate::unapproved_paths(change, candidate, policy).is_empty() || decision.has(Code::Flaky) {
        return approval();
    }
    match reviews(change, missing_reviewers(&decision), policy) {
        Some(step) => step,
        None if !decision.accepted && decision.reasons.iter().all(|reason| reason.approvable) => approval(),
        None if !decision.accepted && decision.evidence.reviews.is_empty() => {
            let comments = change.open_findings(&diff.digest).map(|finding| finding.id.clone());
            Step::Hold(Hold::UnjudgedComments(comments.collect()))
        }
        None if !decision.accepted => upheld_disputes(change, &diff.digest).map_or_else(repair, Step::Hold),
        None if is_queued && change.spec.kind == ChangeKind::Member => Step::Stack,
        None if change.spec.kind == ChangeKind::Member => Step::Halt(Halt::Ready),
        None if change.publishing.is_wanted_by(run) => Step::Publish,
        None if run.land => Step::Land,
        None => Step::Halt(Halt::Accepted { digest: diff.digest.clone() }),
    }
}

/// For failed checks that may be no fault of the change.
fn instead_of_repair(change: &Change, diff: &Diff, policy: &Policy, decision: &GateDecision) -> Option<Step> {
    let failed = failed_checks(change, diff, policy, decision);
    let again_unless_in = |checked: &BTreeSet<String>| {
        let due = failed.iter().filter(|(check, _)| !checked.contains(&check.name));
        side_by_side(due.map(|(check, _)| EvidenceStep::Check((*check).clone())))
    };
    // The builder has answered it with no edit, so the cause may have been chance or an outage.
    if let Some(step) = again_unless_in(&change.evidence.checked_since_turn) {
        return Some(step);
    }
    let reasons: Vec<_> = decision.reasons.iter().filter(|reason| reason.code == Code::CheckFailed).cloned().collect();
    if reasons.iter().all(|reason| reason.approvable && reason.fails_on_target) {
        return Some(Step::Hold(Hold::Approval { digest: diff.digest.clone(), reasons }));
    }
    let is_for_the_user = |result: &CheckResult| result.fails_only_as_the_target_does() && !is_to_mend(change, result);
    if failed.len() < reasons.len() || !failed.iter().all(|(_, result)| is_for_the_user(result)) {
        return None;
    }
    // The user may have mended the machine instead of waiving.
    if let Some(step) = again_unless_in(&change.evidence.checked_since_resume) {
        return Some(step);
    }
    Some(Step::Hold(Hold::Waiver(failed.first()?.0.name.clone())))
}

/// Whether the tests that fail on the target too are the builder's work: the task names one, or the user has answered.
fn is_to_mend(change: &Change, result: &CheckResult) -> bool {
    const SHORTEST_NAME: usize = 6;
    let failing = result.comparison.iter().flat_map(|it| &it.still_failing.first);
    let mut names = failing.flat_map(|test| test.split([':', '[', ']'])).filter(|name| name.len() >= SHORTEST_NAME);
    !change.inbox.messages.is_empty() || names.any(|name| change.spec.task.contains(name))
}

fn needs_merging(change: &Change, candidate: &Candidate) -> bool {
    let is_behind = change.base != candidate.onto || !change.workspace.dropped.is_empty();
    is_behind && candidate.diff.is_none() && candidate.obstacles.iter().all(|reason| reason.code == Code::Conflict)
}

/// For a writer that is not the last.
fn hand_over(role: &Role, change: &Change, candidate: &Candidate, policy: &Policy, decision: &GateDecision) -> Step {
    let faults = stage_faults(role, change, candidate, policy, decision);
    if !faults.is_empty() {
        return new_attempt(change, policy, text::listed(faults), &[]);
    }
    if !role.must_fail {
        return Step::FinishStage { role: role.name.clone(), frozen: BTreeMap::new() };
    }
    let finish = || Step::FinishStage { role: role.name.clone(), frozen: candidate.contents.clone() };
    side_by_side(missing_checks(decision, policy)).unwrap_or_else(finish)
}

fn repair(change: &Change, policy: &Policy, decision: &GateDecision) -> Step {
    let trouble = text::listed(objections(&decision.reasons).map(|reason| text::headline(&reason.message, 160)));
    if would_repeat_request(change, policy, decision) {
        return give_up(change, format!("the last of which changed nothing, {trouble}"), &remedies(decision));
    }
    new_attempt(change, policy, trouble, &remedies(decision))
}

/// Evidence that has yet to be made is no objection.
fn objections(reasons: &[Reason]) -> impl Iterator<Item = &Reason> {
    reasons.iter().filter(|it| !matches!(it.code, Code::NoEvidence | Code::StaleEvidence))
}

/// Whether the builder has just been asked to mend these very things, in these very files.
fn would_repeat_request(change: &Change, policy: &Policy, decision: &GateDecision) -> bool {
    let Some(asked) = &change.inbox.asked_to_mend else { return false };
    // A new commit message is an answer, though it changes no file.
    let mut checks = policy.checks().iter().zip(&decision.evidence.checks);
    let is_about_message = checks.any(|(check, item)| check.commit_to_vet().is_some() && item.standing.is_failed());
    let is_same_request = objections(&asked.reasons).eq(objections(&decision.reasons));
    // What a snapshot cannot hold may have changed unseen.
    let is_whole = decision.tree.is_some() && !decision.has(Code::UnsupportedFile) && !decision.has(Code::TooLarge);
    is_whole && asked.tree == decision.tree && is_same_request && !is_about_message
}

/// The builder and the reviewers have each had their say on all that is open, so the user decides.
fn upheld_disputes(change: &Change, digest: &Digest) -> Option<Hold> {
    let open: Vec<_> = change.open_findings(digest).cloned().collect();
    (!open.is_empty() && open.iter().all(|it| change.was_disputed(it, digest))).then_some(Hold::Dispute(open))
}

/// What the user can do about the gate's reasons, short of changing the work.
fn remedies(decision: &GateDecision) -> Vec<String> {
    let name = &decision.change;
    let digest = decision.diff_sha256.as_ref().map(Digest::short).unwrap_or_default();
    let then = format!("then run `supervisor resume {name}`.");
    let all = [
        (Code::CheckFailed, "That command also shows what a failed check printed.".to_owned()),
        (Code::OpenFinding, format!("To overrule a finding, use `supervisor dismiss FINDING REASON`, {then}")),
    ];
    let approval = format!("To allow that, use `supervisor approve {name} --digest {digest}`, {then}");
    let approval = decision.reasons.iter().any(|reason| reason.approvable).then_some(approval);
    all.into_iter().filter(|(code, _)| decision.has(*code)).map(|(_, remedy)| remedy).chain(approval).collect()
}

/// What keeps a writer that is not the last from handing over, once the checks that it needs have run.
pub fn stage_faults(
    role: &Role,
    change: &Change,
    candidate: &Candidate,
    policy: &Policy,
    decision: &GateDecision,
) -> Vec<String> {
    let Some(diff) = candidate.landable() else { return Vec::new() };
    let stray = |path: &String| {
        let limit = change.limit_on(path, &role.writes)?.patterns().join(", ");
        Some(format!("{path} is outside what the {} may write ({limit})", role.name))
    };
    let mut faults: Vec<_> = diff.paths.iter().filter_map(stray).collect();
    // A criterion, a hook or a linter may fail with or without the tests, so it says nothing of them.
    let can_tell = |name: &str| policy.own_checks().any(|check| check.name == name && !check.optional);
    let telling: Vec<_> = decision.evidence.checks.iter().filter(|check| can_tell(&check.name)).collect();
    let all_pass = telling.iter().all(|check| !check.standing.is_missing() && !check.standing.is_failed());
    if role.must_fail && all_pass {
        let fault = "the project's checks pass with the new tests and without the change, so the tests prove nothing";
        faults.push(fault.to_owned());
    }
    faults
}

fn roles<'a>(run: &'a Run, change: &'a Change, kind: RoleKind) -> impl Iterator<Item = &'a Role> {
    change.spec.steps.iter().filter_map(|name| run.role(name)).filter(move |role| role.kind == kind)
}

/// The reader whose document `critic` may send back: the one just before it. Each critic reads once, so this ends.
pub fn reviser_for<'a>(run: &'a Run, change: &'a Change, critic: &RoleName) -> Option<&'a RoleName> {
    let readers: Vec<_> = roles(run, change, RoleKind::Reader).filter(|role| role.yields == Yields::Text).collect();
    let pair = readers.windows(2).find(|pair| pair[1].name == *critic)?;
    let is_first_reading = change.planning.documents.iter().all(|(author, _)| author != critic);
    is_first_reading.then_some(&pair[0].name)
}

/// The writers that have yet to do their part. The first is at work.
pub fn writers<'a>(run: &'a Run, change: &'a Change) -> impl Iterator<Item = &'a Role> {
    roles(run, change, RoleKind::Writer).filter(|role| !change.planning.stages_done.contains(&role.name))
}

pub fn no_checks() -> Problem {
    Problem::new(
        "the project names no checks, so no change could be accepted",
        "Commit a supervisor.toml like this one, which `supervisor init` starts and `supervisor init --propose` has an \
         agent fill in, or with `checks = []` for review alone:\n\
         \x20   [[checks]]\n    name = \"tests\"\n    run = \"make test\"",
    )
}

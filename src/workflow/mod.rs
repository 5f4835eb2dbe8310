//! The workflow: what to do next, given a change's state. Pure, so resuming is asking again.

pub mod budget;
mod lead;
pub mod planning;

use std::collections::BTreeMap;
use std::time::Duration;

pub use lead::{Move, landing_order, next_for_lead, next_move, stack};

use crate::gate::{self, GateDecision, trials};
use crate::model::*;
use crate::{Problem, text};

/// How often a reviewer may fail to give a valid verdict.
const REVIEW_TRIES: usize = 3;
/// An invalid plan or document goes back once.
const READING_TRIES: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Run the project's setup and checks on the target itself.
    Preflight,
    /// Run the project's setup in the builder's worktree.
    Prepare,
    MakeWorktree,
    Read {
        role: RoleName,
        after: Duration,
    },
    /// Open the changes of the lead's plan.
    OpenPlan,
    /// Put a writer's request for more paths to the user.
    AskForPaths,
    /// A writer has done its part, and the next one takes over.
    FinishStage {
        role: RoleName,
        frozen: BTreeMap<String, String>,
    },
    Stack,
    Build {
        attempt: u32,
        after: Duration,
    },
    /// Write the merge with the target into the worktree.
    Sync,
    Check(Check),
    Trial(TrialTree, Check),
    Review {
        role: RoleName,
        after: Duration,
    },
    Land,
    Halt(Halt),
}

/// Whether this is the change that a run starts with, and it has yet to try a target that the run may change.
pub fn needs_preflight(run: &Run, change: &Change) -> bool {
    let may_write = match change.spec.kind {
        ChangeKind::Agent => true,
        ChangeKind::Lead => !run.plan_only && (change.planning.has_opened_plan || run.plans_on(&run.route)),
        _ => false,
    };
    may_write && !change.evidence.is_preflighted
}

/// The step that a change must take before its files matter, if any. `weigher` is the role that may grant paths.
pub fn next_before_files(run: &Run, change: &Change, policy: &Policy, weigher: Option<&RoleName>) -> Option<Step> {
    if let Some(question) = change.open_questions().next() {
        let next = format!("Answer with `supervisor answer {} TEXT`, or with an option's number.", question.id);
        let cause = change.open_questions().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        return Some(Step::Halt(Halt::Waiting(Problem::new(format!("a decision is yours\n{cause}"), next))));
    }
    if policy.checks.is_none() {
        return Some(Step::Halt(Halt::Broken(no_checks())));
    }
    if change.inbox.path_request.is_some() {
        return Some(weigher.map_or(Step::AskForPaths, |role| read(change, role, policy)));
    }
    let mut readers = roles(run, change, RoleKind::Reader);
    let unread = readers.find(|role| !change.has_read(&role.name)).map(|role| read(change, &role.name, policy));
    unread.or((!change.workspace.has_worktree).then_some(Step::MakeWorktree))
}

fn roles<'a>(run: &'a Run, change: &'a Change, kind: RoleKind) -> impl Iterator<Item = &'a Role> {
    change.spec.steps.iter().filter_map(|name| run.role(name)).filter(move |role| role.kind == kind)
}

/// The writers that have yet to do their part. The first is at work.
pub fn writers<'a>(run: &'a Run, change: &'a Change) -> impl Iterator<Item = &'a Role> {
    roles(run, change, RoleKind::Writer).filter(|role| !change.planning.stages_done.contains(&role.name))
}

fn read(change: &Change, role: &RoleName, policy: &Policy) -> Step {
    pause_before(change, role, policy).map_or_else(Step::Halt, |after| Step::Read { role: role.clone(), after })
}

/// What keeps a writer that is not the last from handing over, once the checks that it needs have run.
pub fn stage_faults(role: &Role, change: &Change, candidate: &Candidate, decision: &GateDecision) -> Vec<String> {
    let Some(diff) = candidate.landable() else { return Vec::new() };
    let stray = |path: &String| {
        let limit = change.limit_on(path, &role.writes)?.patterns().join(", ");
        Some(format!("{path} is outside what the {} may write ({limit})", role.name))
    };
    let mut faults: Vec<_> = diff.paths.iter().filter_map(stray).collect();
    // A criterion may fail with or without the tests, so it says nothing of them.
    let is_criterion = |name: &str| criteria_checks(&change.spec.criteria).any(|(it, _)| it.name == name);
    let telling: Vec<_> = decision.checks.iter().filter(|check| !is_criterion(&check.name)).collect();
    let all_pass = telling.iter().all(|check| !check.standing.is_missing() && !check.standing.is_failed());
    if role.must_fail && all_pass {
        let fault = "the project's checks pass with the new tests and without the change, so the tests prove nothing";
        faults.push(fault.to_owned());
    }
    faults
}

/// The next step of a run's change, after those of [`next_before_files`].
pub fn next(run: &Run, change: &Change, candidate: &Candidate, policy: &Policy) -> Step {
    if !change.workspace.prepared {
        // What mends a broken setup is usually a commit on the target.
        let is_behind = change.base != candidate.onto && candidate.obstacles.is_empty();
        return if is_behind { Step::Sync } else { Step::Prepare };
    }
    let has_own_checks = policy.own_checks().any(|check| !change.is_waived(check, policy));
    if let Some(role) = writers(run, change).find(|role| role.must_fail && !has_own_checks) {
        let cause = format!("the project has no check that could run what the {} writes", role.name);
        return Step::Halt(Halt::Broken(Problem::new(
            cause,
            "Commit a check that runs its tests and resume, or use the route `build`.",
        )));
    }
    let name = change.name();
    let new_attempt = |trouble: String, remedies: &[String]| new_attempt(change, policy, trouble, remedies);
    match change.turns().next_back().map(|turn| (&turn.start, &turn.ending)) {
        None if change.fork.as_ref().is_some_and(|fork| fork.is_built) && change.open_stage().is_none() => {}
        None => return Step::Build { attempt: 1, after: Duration::ZERO },
        Some((turn, _)) if change.inbox.is_steered => {
            return Step::Build { attempt: turn.attempt + 1, after: Duration::ZERO };
        }
        Some((_, Some(Ending { how: How::Finished, .. }))) => {}
        Some((turn, Some(ending))) if ending.how.is_fault() => {
            let look = format!("See its output with `supervisor attach {name}`.");
            return new_attempt(format!("the {} {ending}", turn.role), &[look]);
        }
        Some((turn, _)) => {
            let same_attempt = |after| Step::Build { attempt: turn.attempt, after };
            return pause_before(change, &turn.role, policy).map_or_else(Step::Halt, same_attempt);
        }
    }
    if !change.unread_messages().is_empty() || change.inbox.has_news {
        return new_attempt("your message is unread".to_owned(), &[]);
    }
    if !change.workspace.unseen_conflicts.is_empty() {
        return new_attempt("the merge with the target needs resolving".to_owned(), &[]);
    }

    let decision = gate::judge(change, candidate, policy);
    let repair = || {
        let real = decision.reasons.iter().filter(|it| !matches!(it.code, Code::NoEvidence | Code::StaleEvidence));
        new_attempt(text::listed(real.map(|reason| text::headline(&reason.message, 160))), &remedies(&decision))
    };
    if run.interactive && decision.has(Code::EmptyDiff) {
        let next = format!("It may have asked you something. Step in with `supervisor attach {name}`.");
        return Step::Halt(Halt::Waiting(Problem::new("the builder has changed nothing yet", next)));
    }
    // An earlier writer answers to its own limits, and not to those of the last.
    let is_in_scope = change.open_stage().is_some() || !decision.has(Code::OutOfScope);
    let Some(diff) = candidate.landable().filter(|_| is_in_scope) else {
        let needs_merging = candidate.diff.is_none()
            && (change.base != candidate.onto || !change.workspace.dropped.is_empty())
            && candidate.obstacles.iter().all(|it| it.code == Code::Conflict);
        return match repair() {
            step if needs_merging && (matches!(step, Step::Build { .. }) || change.planning.queued_on.is_some()) => Step::Sync,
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
        let faults = stage_faults(role, change, candidate, &decision);
        let frozen = if role.must_fail { candidate.contents.clone() } else { BTreeMap::new() };
        return match missing_check(&decision, policy).filter(|_| role.must_fail) {
            _ if !faults.is_empty() => new_attempt(text::listed(faults), &[]),
            Some(check) => check,
            None => Step::FinishStage { role: role.name.clone(), frozen },
        };
    }
    if let Some(step) = missing_check(&decision, policy) {
        return step;
    }
    let objected_to = change.open_findings(&diff.digest).any(|it| it.role.is_none() && it.digest == diff.digest);
    if decision.has(Code::CheckFailed) || objected_to {
        return repair();
    }
    if let Some(step) = missing_trial(change, candidate, policy) {
        return step;
    }
    if !gate::unapproved_paths(change, candidate, policy).is_empty() {
        return Step::Halt(Halt::Waiting(approval_wanted(&decision, &diff.digest)));
    }
    match missing_review(change, &decision, policy) {
        Some(step) => step,
        None if !decision.accepted && decision.reasons.iter().all(|reason| reason.approvable) => {
            Step::Halt(Halt::Waiting(approval_wanted(&decision, &diff.digest)))
        }
        None if !decision.accepted && decision.reviews.is_empty() => {
            let comments = text::listed(change.open_findings(&diff.digest).map(|finding| &finding.id));
            Step::Halt(Halt::Waiting(Problem::new(
                format!("the builder has answered {comments}, and the project has no reviewer to judge that"),
                format!("Read `supervisor diff {name}`. If you are content, run `supervisor dismiss FINDING done`."),
            )))
        }
        None if !decision.accepted => repair(),
        None if change.planning.queued_on.is_some() => Step::Stack,
        None if change.spec.kind == ChangeKind::Member => Step::Halt(Halt::Ready),
        None if run.land => Step::Land,
        None => Step::Halt(Halt::Accepted { digest: diff.digest.clone() }),
    }
}

/// The next piece of evidence that `verify` should produce, if any.
pub fn next_evidence(change: &Change, candidate: &Candidate, policy: &Policy) -> Option<Step> {
    candidate.landable()?;
    let decision = gate::judge(change, candidate, policy);
    let is_red = decision.has(Code::CheckFailed) || decision.has(Code::NoChecks);
    let if_green = || {
        let review = || missing_review(change, &decision, policy).filter(|_| !decision.is_withheld());
        missing_trial(change, candidate, policy).or_else(review)
    };
    missing_check(&decision, policy).or_else(|| if is_red { None } else { if_green() })
}

/// What `verify --again` repeats: each check and trial that has run on this candidate.
pub fn repeats(change: &Change, candidate: &Candidate, policy: &Policy) -> Vec<Step> {
    let Some(diff) = candidate.landable() else { return Vec::new() };
    let checks = policy.checks().iter().filter(|check| !gate::results(change, diff, policy, check).is_empty());
    let mut trials = trials::due(change, candidate, policy);
    trials.retain(|(trial_tree, check)| trials::result(change, diff, policy, trial_tree, check).is_some());
    let trials = trials.into_iter().map(|(trial_tree, check)| Step::Trial(trial_tree.clone(), check.clone()));
    checks.map(|check| Step::Check(check.clone())).chain(trials).collect()
}

fn missing_trial(change: &Change, candidate: &Candidate, policy: &Policy) -> Option<Step> {
    let (diff, due) = (candidate.landable()?, trials::due(change, candidate, policy));
    let (trial_tree, check) = due
        .into_iter()
        .find(|(trial_tree, check)| trials::result(change, diff, policy, trial_tree, check).is_none())?;
    Some(Step::Trial(trial_tree.clone(), check.clone()))
}

fn missing_check(decision: &GateDecision, policy: &Policy) -> Option<Step> {
    let missing = policy.checks().iter().zip(&decision.checks).find(|(_, item)| item.standing.is_missing());
    missing.map(|(check, _)| Step::Check(check.clone()))
}

fn missing_review(change: &Change, decision: &GateDecision, policy: &Policy) -> Option<Step> {
    let role = RoleName::new(&decision.reviews.iter().find(|item| item.standing.is_missing())?.name);
    Some(pause_before(change, &role, policy).map_or_else(Step::Halt, |after| Step::Review { role, after }))
}

/// What the user can do about the gate's reasons, short of changing the work.
fn remedies(decision: &GateDecision) -> Vec<String> {
    let (name, digest) = (&decision.change, decision.diff_sha256.as_ref().map(Digest::short).unwrap_or_default());
    let then = format!("then run `supervisor resume {name}`.");
    let all = [
        (Code::CheckFailed, "That command also shows what a failed check printed.".to_owned()),
        (Code::OpenFinding, format!("To overrule a finding, use `supervisor dismiss FINDING REASON`, {then}")),
    ];
    let approval = format!("To allow the paths, use `supervisor approve {name} --digest {digest}`, {then}");
    let approval = decision.reasons.iter().any(|reason| reason.approvable).then_some(approval);
    all.into_iter().filter(|(code, _)| decision.has(*code)).map(|(_, remedy)| remedy).chain(approval).collect()
}

/// Another attempt, or else the end of the run because of `trouble`.
fn new_attempt(change: &Change, policy: &Policy, trouble: String, remedies: &[String]) -> Step {
    let (made, name) = (change.attempts(), change.name());
    if made.saturating_sub(change.inbox.attempts_before_message) < policy.limits.attempts {
        return Step::Build { attempt: made + 1, after: Duration::ZERO };
    }
    Step::Halt(Halt::Failed(Problem::new(
        format!("after {}, {trouble}", text::counted(made as usize, "attempt")),
        format!(
            "The work is kept: `supervisor diff {name}` shows it.\n\
             Give the builder advice and more attempts with `supervisor send {name} \"...\"`,\n\
             or edit {} and run `supervisor verify {name}`.{}",
            change.spec.worktree.display(),
            remedies.iter().flat_map(|remedy| ["\n", remedy]).collect::<String>()
        ),
    )))
}

/// How long to wait before `role` gets another session, or why it gets none.
fn pause_before(change: &Change, role: &RoleName, policy: &Policy) -> Result<Duration, Halt> {
    let recent = change.sessions[change.sessions_before_resume..].iter().rev();
    let endings =
        recent.take_while(|session| session.start.role == *role).filter_map(|session| session.ending.as_ref());
    let setbacks: Vec<_> = endings.take_while(|ending| ending.how != How::Finished).collect();
    let Some(last) = setbacks.first() else { return Ok(Duration::ZERO) };
    let name = change.name();
    let (look, again) = match change.spec.kind {
        ChangeKind::Audit(_) => ("log", "`supervisor audit` again".to_owned()),
        _ => ("attach", format!("`supervisor {} {name}`", if change.spec.kind.is_by_hand() { "verify" } else { "resume" })),
    };
    let problem = |next: String| Problem::new(format!("the {role} {last}"), next);

    let transient = setbacks.iter().filter(|ending| ending.how.is_transient()).count() as u32;
    let faults = setbacks.iter().filter(|ending| ending.how.is_fault()).count();
    let is_reader = change.sessions.last().is_some_and(|session| session.start.role_kind == RoleKind::Reader);
    match last.how {
        How::NotLoggedIn => {
            Err(Halt::Broken(problem(format!("{} Then run {again}.", last.advice.as_deref().unwrap_or_default()))))
        }
        // A run waits for the reset, or takes a fallback. `verify` has a user waiting for its answer.
        How::UsageLimit if last.resets_at.is_some() && change.phase == Phase::Working => Ok(Duration::ZERO),
        How::UsageLimit => Err(Halt::Failed(problem(format!("The work is kept. When the limit resets, run {again}.")))),
        _ if transient > policy.limits.retries => {
            Err(Halt::Failed(problem(format!("The work is kept. When the service has recovered, run {again}."))))
        }
        how if how.is_transient() => Ok(Duration::from_secs(2u64.saturating_pow(transient).min(60))),
        how if how.is_fault() && faults >= if is_reader { READING_TRIES } else { REVIEW_TRIES } => {
            Err(Halt::Failed(problem(format!("See its output with `supervisor {look} {name}`, then run {again}."))))
        }
        _ => Ok(Duration::ZERO),
    }
}

fn approval_wanted(decision: &GateDecision, digest: &Digest) -> Problem {
    let reasons = decision.reasons.iter().filter(|reason| reason.approvable);
    let name = &decision.change;
    Problem::new(
        format!("it needs your approval: {}", text::listed(reasons.map(|reason| &reason.message))),
        format!("Read `supervisor diff {name}`, then run `supervisor approve {name} --digest {}`.", digest.short()),
    )
}

pub fn no_checks() -> Problem {
    Problem::new(
        "the project names no checks, so no change could be accepted",
        "Commit a supervisor.toml like this one, which `supervisor init` starts, or with `checks = []` for review alone:\n\
         \x20   [[checks]]\n    name = \"tests\"\n    run = \"make test\"",
    )
}

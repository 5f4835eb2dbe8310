//! How often a role may try, and how long it waits in between.

use std::time::Duration;

use super::Step;
use super::outage::{self, Wait};
use crate::model::*;
use crate::{Problem, text};

/// How often a reviewer may fail to give a valid verdict.
const REVIEW_TRIES: usize = 3;
/// An invalid plan or document goes back once.
const READING_TRIES: usize = 2;
/// A flag can be an accident of one conversation. When a new one gets it too, it is about the task.
const REFUSAL_TRIES: usize = 2;
const REJECTION_TRIES: usize = 3;

pub(super) fn read(change: &Change, role: &RoleName, policy: &Policy) -> Step {
    pause_before(change, role, policy).map_or_else(Step::Halt, |after| Step::Read { role: role.clone(), after })
}

pub fn has_attempts_left(change: &Change, policy: &Policy) -> bool {
    change.attempts().saturating_sub(change.inbox.attempts_before_message) < policy.limits.attempts
}

/// Another attempt, or else the end of the run because of `trouble`.
pub(super) fn new_attempt(change: &Change, policy: &Policy, trouble: String, remedies: &[String]) -> Step {
    if has_attempts_left(change, policy) {
        return Step::Build { attempt: change.attempts() + 1, after: Duration::ZERO };
    }
    give_up(change, trouble, remedies)
}

pub(super) fn give_up(change: &Change, trouble: String, remedies: &[String]) -> Step {
    let made = change.attempts();
    let name = change.name();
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
pub(super) fn pause_before(change: &Change, role: &RoleName, policy: &Policy) -> Result<Duration, Halt> {
    let (sessions, setbacks): (Vec<_>, Vec<_>) = change.setbacks_of(role).unzip();
    let Some((start, last)) = sessions.first().zip(setbacks.first()) else { return Ok(Duration::ZERO) };
    let name = change.name();
    let (look, again) = match change.spec.kind {
        ChangeKind::Audit(_) => ("log", "`supervisor audit` again".to_owned()),
        _ => (
            "attach",
            format!("`supervisor {} {name}`", if change.spec.kind.is_by_hand() { "verify" } else { "resume" }),
        ),
    };
    let problem = |next: String| Problem::new(format!("the {role} {last}"), next);

    let count = |how: How| setbacks.iter().filter(|ending| ending.how == how).count();
    let failures = outage::failures(change, start);
    let recast =
        |what: &str| format!("under [roles.{role}] in your config.toml, give it another {what}, then run {again}.");
    let faults = setbacks.iter().filter(|ending| ending.how.is_fault()).count();
    let is_reader = start.role_kind == RoleKind::Reader;
    match last.how {
        How::NotLoggedIn => {
            Err(Halt::Broken(problem(format!("{} Then run {again}.", last.advice.as_deref().unwrap_or_default()))))
        }
        // A run waits for the reset, or takes a fallback. `verify` has a user waiting for its answer.
        _ if last.resets_at.is_some() && change.phase == Phase::Working => Ok(Duration::ZERO),
        How::UsageLimit => Err(Halt::Failed(problem(format!(
            "The work is kept. When the limit has reset, or you have raised it or added credit, run {again}."
        )))),
        How::UnknownModel => Err(Halt::Broken(problem(format!("Check the endpoint. Or, {}", recast("`model`"))))),
        How::Refused if count(How::Refused) >= REFUSAL_TRIES => Err(Halt::Failed(problem(format!(
            "A new conversation was refused too. If that is a mistake, {}",
            recast("`agent` or `model`")
        )))),
        How::ConversationRejected if count(How::ConversationRejected) >= REJECTION_TRIES => {
            Err(Halt::Failed(problem(format!(
                "New conversations were rejected too. If the task is too long for the model, {}",
                recast("`model`")
            ))))
        }
        how if how.is_transient() => match outage::wait_after(failures, policy.limits.retries) {
            Wait::Retry(time) => Ok(time),
            Wait::Park(_) | Wait::GiveUp => {
                Err(Halt::Failed(problem(format!("The work is kept. When the service has recovered, run {again}."))))
            }
        },
        how if how.is_fault() && faults >= if is_reader { READING_TRIES } else { REVIEW_TRIES } => {
            Err(Halt::Failed(problem(format!("See its output with `supervisor {look} {name}`, then run {again}."))))
        }
        _ => Ok(Duration::ZERO),
    }
}

/// Whether the agent and model that a run has for `role` have brought it to a halt that only other ones can mend.
pub fn needs_recasting(stream: &Stream, change: &Change, role: &Role) -> bool {
    let earlier = change.sessions[..change.sessions_before_resume].iter();
    let own: Vec<_> = earlier.filter(|it| it.start.role == role.name && it.start.agent == role.agent_name).collect();
    let has_run_of = |how: How, length: usize| own.windows(length).any(|run| run.iter().all(|it| it.ended(how)));
    // A model that one role's service does not know, it does not know for any.
    let is_alike = |it: &&Session| it.start.agent == role.agent_name && it.start.model == role.agent.model;
    stream.sessions().filter(is_alike).any(|session| session.ended(How::UnknownModel))
        || has_run_of(How::UnknownModel, 1)
        || has_run_of(How::Refused, REFUSAL_TRIES)
        || has_run_of(How::ConversationRejected, REJECTION_TRIES)
}

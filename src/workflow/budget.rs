//! Whether a session may start or go on, as far as money and usage limits decide.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::*;
use crate::{Problem, ProblemKind, text};

/// What a session reserves until the run has had a dearer response.
const LEAST_RESERVE: f64 = 0.25;
/// Between tries, when a usage limit names no reset that is still to come.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, PartialEq)]
pub enum Admission {
    /// The budget does not apply to it.
    Free,
    Reserve,
    /// What is left is reserved, until another session ends.
    Wait,
    Hold(Problem),
}

/// For a session of `role`, while `reservations` others hold one. Each covers its session's next response.
pub fn admit(shared_budget: &SharedBudget, role: &Role, is_subscription: bool, reservations: usize) -> Admission {
    let Some(budget) = shared_budget.budget() else { return Admission::Free };
    let has_reported = |it: &Session| it.start.agent == role.agent_name && !it.spending.lines.is_empty();
    let reports = role.agent.kind.always_reports_usage() || shared_budget.sessions().any(has_reported);
    let left = shared_budget.used().map_or(budget.usd.get(), |budget| budget.left());
    match used_up(shared_budget) {
        // It reports only when its turn is over, which is too late to ask.
        Some(problem) if role.agent.kind == AgentKind::Acp && budget.counts(is_subscription) => {
            Admission::Hold(problem)
        }
        _ if !reports || !budget.counts(is_subscription) => Admission::Free,
        Some(problem) => Admission::Hold(problem),
        None if left <= reservations as f64 * shared_budget.dearest_response().max(LEAST_RESERVE) => Admission::Wait,
        None => Admission::Reserve,
    }
}

pub fn used_up(shared_budget: &SharedBudget) -> Option<Problem> {
    let BudgetUse { usd, used_usd } = shared_budget.used().filter(|budget| budget.left() <= 0.0)?;
    let has_unpriced = shared_budget.sessions().any(|session| session.cost().unpriced_tokens > 0);
    let caveat = if has_unpriced { ", with unpriced tokens at the highest known rate" } else { "" };
    let command = if shared_budget.own.sibling().is_some() { "compare --resume" } else { "resume" };
    let id = &shared_budget.own.id;
    let more = (used_usd + usd).ceil();
    Some(
        Problem::new(
            format!("the budget of {} is used up: {} is spent{caveat}", text::dollars(usd), text::dollars(used_usd)),
            format!("The work is kept. Go on with a higher total, like `supervisor {command} {id} --budget {more}`."),
        )
        .of_kind(ProblemKind::OverBudget),
    )
}

/// When to try `agent` again, now that it has met a usage limit that `resets_at`, if it said when.
pub fn next_try(change: &Change, agent: &str, resets_at: Option<Timestamp>, now: Timestamp) -> Timestamp {
    let ended = sessions_on(change, agent).filter(|session| session.ending.is_some());
    let refusals = ended.take_while(|session| session.ended(How::UsageLimit)).count();
    let wait = FIRST_WAIT.saturating_mul(2u32.saturating_pow(refusals as u32)).min(LONGEST_WAIT);
    resets_at.filter(|at| *at > now).unwrap_or(now + wait)
}

/// How `agent`'s last session ended, if that was with a usage limit or an outage that is not over.
pub fn hindrance<'a>(change: &'a Change, agent: &'a str, now: Timestamp) -> Option<(How, Timestamp)> {
    // Judges work side by side, so the last to end need not be the last that began.
    let judges = sessions_on(change, agent).take_while(|session| session.start.role_kind == RoleKind::Judge).count();
    let endings = sessions_on(change, agent).take(judges.max(1)).filter_map(|session| session.ending.as_ref());
    let hindrances = endings.filter_map(|ending| Some((ending.how, ending.resets_at.filter(|at| *at > now)?)));
    hindrances.max_by_key(|(_, until)| *until)
}

/// The latest first. Resuming forgets the earlier ones, since the user may have mended what they met.
fn sessions_on<'a>(change: &'a Change, agent: &'a str) -> impl Iterator<Item = &'a Session> {
    change.sessions[change.sessions_before_resume..].iter().rev().filter(move |session| session.start.agent == agent)
}

//! One change in the overview: what the journal says of it, corrected by what the gate says now.

use jiff::Timestamp;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::theme::span;
use crate::Problem;
use crate::gate::{EvidenceStatus, GateDecision, Item};
use crate::model::{BudgetUse, ChangeState, ChangeSummary, Code, Digest, Part, RoleKind, RunSummary};
use crate::view::{self, Tone};

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub summary: ChangeSummary,
    /// Absent until the worktree has been looked at, and after landing.
    pub decision: Option<Result<GateDecision, Problem>>,
    /// That of its run.
    pub budget: Option<BudgetUse>,
    /// It goes through a pull request, and does not land here.
    pub is_for_publishing: bool,
}

/// In the order of the overview.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    NeedsYou,
    Ready,
    Working,
    Resting,
    Done,
}

impl Row {
    pub fn new(
        change: &ChangeSummary,
        run: Option<&RunSummary>,
        decision: Option<Result<GateDecision, Problem>>,
    ) -> Self {
        // A row that stands for a whole run has all of its cost, the planner's included.
        let cost = run.filter(|_| change.part != Part::Member).map_or(change.cost, |run| run.cost);
        Self {
            summary: ChangeSummary { cost, ..change.clone() },
            decision,
            budget: run.and_then(|run| run.budget),
            is_for_publishing: false,
        }
    }

    pub fn decision(&self) -> Option<&GateDecision> {
        self.decision.as_ref()?.as_ref().ok()
    }

    pub fn digest(&self) -> Option<&Digest> {
        match self.decision() {
            Some(decision) => decision.diff_sha256.as_ref().filter(|_| !decision.has(Code::EmptyDiff)),
            None => self.summary.diff_sha256.as_ref(),
        }
    }

    /// The journal knows how a change was last judged; only the gate knows whether that still holds.
    pub fn state(&self) -> (Group, Tone, String) {
        use ChangeState::*;
        let state = self.summary.state;
        let as_recorded = |group| (group, Tone::of_state(state), state.to_string());
        match (state, &self.decision) {
            (Landed | Overridden | Done, _) => as_recorded(Group::Done),
            _ if !self.summary.questions.is_empty() => (Group::NeedsYou, Tone::Attention, "asks you".to_owned()),
            (Published, _) => as_recorded(Group::Resting),
            (Pending | Queued, _) => as_recorded(Group::Resting),
            (Running | Reading | Building | Checking | Reviewing | Parked, _) => as_recorded(Group::Working),
            (_, Some(Err(_))) => (Group::NeedsYou, Tone::Bad, "broken".to_owned()),
            (Waiting | Interrupted, _) => as_recorded(Group::NeedsYou),
            // It is the run that lands.
            (_, Some(Ok(it))) if it.accepted && self.summary.part == Part::Member => {
                (Group::Resting, Tone::Good, Accepted.to_string())
            }
            (_, Some(Ok(it))) if it.accepted => (Group::Ready, Tone::Good, Accepted.to_string()),
            (Accepted | Editing, Some(Ok(it))) if it.has(Code::StaleEvidence) => {
                (Group::NeedsYou, Tone::Attention, "stale".to_owned())
            }
            (Accepted, Some(Ok(_))) => (Group::NeedsYou, Tone::Bad, Rejected.to_string()),
            (Accepted, None) => (Group::Ready, Tone::Quiet, "…".to_owned()),
            (Rejected | Failed, _) => as_recorded(Group::NeedsYou),
            (Editing | Cancelled, _) => as_recorded(Group::Resting),
        }
    }

    fn elapsed(&self, now: Timestamp) -> String {
        let ChangeSummary { opened_at, updated_at, state, run, .. } = &self.summary;
        let is_ticking = state.is_working() || (run.is_none() && !state.has_landed());
        view::span(if is_ticking { now } else { *updated_at }.as_second() - opened_at.as_second())
    }

    fn who(&self) -> String {
        let ChangeSummary { run, session, attempts, .. } = &self.summary;
        let mut parts = vec![match run {
            None => "by hand".to_owned(),
            Some(_) if self.summary.part == Part::Lead => "the run".to_owned(),
            Some(run) if *attempts == 0 && session.is_none() && !self.summary.after.is_empty() => {
                format!("{run}, after {}", crate::text::listed(&self.summary.after))
            }
            Some(run) => format!("{run} try {}", attempts.max(&1)),
        }];
        if let Some(status) = self.summary.publication.as_ref().and_then(|it| it.pull_request.as_ref()) {
            parts.push(status.to_string());
        } else if let Some(session) = session {
            let model = session.model.as_ref().map(|model| format!(" {model}")).unwrap_or_default();
            parts.push(format!("{}: {}{model}", session.role, session.agent));
        }
        parts.join(" · ")
    }

    /// The two lines of the overview, each as what stands on the left and on the right.
    pub fn lines(&self, width: usize, name_width: usize, now: Timestamp) -> [(Line<'static>, Line<'static>); 2] {
        let (_, tone, state) = self.state();
        let name = format!("{}{}", if self.summary.part == Part::Member { "└ " } else { "" }, self.summary.name);
        let name = console::pad_str(&name, name_width, console::Alignment::Left, Some("…"));
        let heading = vec![
            span(tone, format!("{} ", tone.mark())),
            span(Tone::Plain, format!("{name} ")).bold(),
            span(tone, format!("{state:<12}")),
            span(Tone::Quiet, self.who()),
        ];
        let digest = self.digest().map_or(format!("{:<12}", "no diff"), Digest::short);
        let evidence =
            [span(Tone::Quiet, format!("  {digest}"))].into_iter().chain(self.evidence(width.saturating_sub(16)));
        let cost = view::cost::in_short(&self.summary.cost).map(|cost| cost + "  ").unwrap_or_default();
        [(heading.into(), span(Tone::Quiet, cost + &self.elapsed(now)).into()), (evidence.collect(), Line::default())]
    }

    fn evidence(&self, room: usize) -> Vec<Span<'static>> {
        let ChangeSummary { state, session, checking, title, problem, .. } = &self.summary;
        if let Some(until) = self.summary.parked_until {
            let cause = if self.summary.parked_by_outage { "outage" } else { "usage limit" };
            return vec![span(Tone::Attention, format!("  {cause}, until {}", view::clock(until, "%b %d %H:%M")))];
        }
        let decision = match &self.decision {
            _ if !self.summary.questions.is_empty() => {
                return vec![span(Tone::Plain, format!("  {}", self.summary.questions[0].text))];
            }
            Some(Ok(decision)) => decision,
            Some(Err(problem)) => return vec![span(Tone::Bad, format!("  {}", problem.cause))],
            None if *state == ChangeState::Overridden => return vec![span(Tone::Attention, "  not verified")],
            None => return vec![span(Tone::Quiet, format!("  {title}"))],
        };
        let reviewing =
            session.as_ref().filter(|it| *state == ChangeState::Reviewing && it.role_kind == RoleKind::Judge);
        let checks = decision
            .evidence
            .checks
            .iter()
            .map(|it| (it, *state == ChangeState::Checking && checking.as_ref() == Some(&it.name)));
        let reviews = decision
            .evidence
            .reviews
            .iter()
            .map(|it| (it, reviewing.is_some_and(|session| session.role.as_str() == it.name)));
        let items: Vec<(&Item, bool)> = checks.chain(reviews).collect();

        let stale = items.iter().find_map(|(item, is_running)| match &item.standing {
            EvidenceStatus::Stale(why) if !is_running => Some(span(Tone::Attention, format!("  stale: {why}"))),
            _ => None,
        });
        let is_shown =
            |code| matches!(code, Code::NoEvidence | Code::StaleEvidence | Code::CheckFailed | Code::EmptyDiff);
        // A run's own row has no marks to say it with.
        let other = decision.reasons.iter().find(|reason| !is_shown(reason.code) || decision.part == Part::Lead);
        let trouble = problem.as_ref().filter(|_| !decision.accepted).and_then(|it| it.cause.lines().next());
        let other = other.map(|reason| reason.message.as_str()).or(trouble);
        let remark = stale.or(other.map(|words| span(Tone::Plain, format!("  {words}"))));

        let mut spans: Vec<_> = items.iter().map(|(item, is_running)| mark(item, *is_running, true)).collect();
        let wanted = spans.iter().map(Span::width).sum::<usize>() + remark.as_ref().map_or(0, |it| it.width().min(24));
        if wanted > room {
            // Every mark stays in view, and only those that call for a look keep their names.
            let stands_out = |it: &Item| {
                it.standing.is_failed() || matches!(it.standing, EvidenceStatus::Flaky | EvidenceStatus::Waived(_))
            };
            let (named, bare): (Vec<_>, Vec<_>) = items.iter().partition(|(it, runs)| *runs || stands_out(it));
            let bare = bare.into_iter().map(|&(item, _)| mark(item, false, false));
            let named = named.into_iter().map(|&(item, is_running)| mark(item, is_running, true));
            spans = [Span::raw(" ")].into_iter().chain(bare).chain(named).collect();
        }
        spans.extend(remark.or_else(|| items.is_empty().then(|| span(Tone::Quiet, format!("  {title}")))));
        if decision.sandbox == Some(crate::model::SandboxKind::None) {
            spans.insert(0, span(Tone::Attention, "  no sandbox"));
        }
        spans
    }
}

pub fn mark_of(standing: &EvidenceStatus) -> (Tone, &'static str) {
    match standing {
        EvidenceStatus::Passed => (Tone::Good, Tone::Good.mark()),
        EvidenceStatus::Flaky => (Tone::Attention, Tone::Good.mark()),
        EvidenceStatus::Failed(_) => (Tone::Bad, Tone::Bad.mark()),
        EvidenceStatus::Waived(_) => (Tone::Attention, Tone::Bad.mark()),
        EvidenceStatus::LeftOut(_) => (Tone::Attention, "-"),
        EvidenceStatus::Never | EvidenceStatus::Owed => (Tone::Quiet, "○"),
        EvidenceStatus::Stale(_) => (Tone::Attention, "~"),
    }
}

fn mark(item: &Item, is_running: bool, with_name: bool) -> Span<'static> {
    let (tone, mark) = if is_running { (Tone::Busy, Tone::Busy.mark()) } else { mark_of(&item.standing) };
    let remark = if item.standing == EvidenceStatus::Flaky && !is_running { " (flaky)" } else { "" };
    span(tone, if with_name { format!("  {mark} {}{remark}", item.name) } else { format!(" {mark}") })
}

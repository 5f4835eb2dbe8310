//! A row's two lines. The first is always shown, and so has the task.

use jiff::Timestamp;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::row::{Row, mark_of};
use super::theme::span;
use crate::gate::{EvidenceStatus, GateDecision, Item};
use crate::model::{ChangeState, ChangeSummary, CiState, Code, Digest, Part, SandboxKind, Work};
use crate::text;
use crate::view::{self, Step, Tone};

/// More marks than this would crowd the task out of the first line.
const MOST_MARKS: usize = 6;
/// The second line names the agent only where that leaves so much for the evidence.
const ROOM_FOR_EVIDENCE: usize = 72;

/// What stands on the left and on the right.
pub type Sides = (Line<'static>, Line<'static>);

/// A check or a review, with its step if that is under way.
type Piece<'a> = (&'a Item, Option<&'a Step>);

impl Row {
    /// With `has_brief`, it also says in a few characters what the second line would.
    pub fn first_line(&self, name_width: usize, has_brief: bool, now: Timestamp) -> Sides {
        let (_, tone, state) = self.state();
        let name = format!("{}{}", if self.summary.part == Part::Member { "└ " } else { "" }, self.summary.name);
        let name = console::pad_str(&name, name_width, console::Alignment::Left, Some("…"));
        let task = match (self.summary.title.as_str(), &self.summary.adoption) {
            ("", Some(adoption)) => span(Tone::Quiet, adoption.to_string()),
            ("", None) => span(Tone::Quiet, "no task given"),
            (title, _) => span(Tone::Plain, title),
        };
        let left = vec![
            span(tone, format!("{} ", tone.mark())),
            span(Tone::Plain, format!("{name} ")).bold(),
            span(tone, format!("{state:<11} ")),
            task,
        ];
        let mut right = Vec::from_iter(self.place().map(|(tone, words)| span(tone, format!(" {words}"))));
        if has_brief && right.is_empty() {
            right = self.brief();
        }
        right.extend(view::cost::in_short(&self.summary.cost).map(|cost| span(Tone::Quiet, format!(" {cost:>6}"))));
        right.push(span(Tone::Quiet, format!(" {:>6}", self.elapsed(now))));
        (left.into(), right.into())
    }

    pub fn second_line(&self, width: usize, now: Timestamp) -> Sides {
        let digest = self.digest().map_or(format!("{:<12}", "no diff"), Digest::short);
        let room = width.saturating_sub(16);
        let evidence = self.evidence(room, now);
        let who = span(Tone::Quiet, self.who());
        let wanted = evidence.iter().map(Span::width).sum::<usize>().min(ROOM_FOR_EVIDENCE);
        let who = if wanted + who.width() + 3 <= room { who.into() } else { Line::default() };
        ([span(Tone::Quiet, format!("  {digest}"))].into_iter().chain(evidence).collect(), who)
    }

    fn elapsed(&self, now: Timestamp) -> String {
        let ChangeSummary { opened_at, updated_at, state, run, .. } = &self.summary;
        let is_ticking = state.is_working() || !self.queue.is_empty() || (run.is_none() && !state.has_landed());
        view::span(if is_ticking { now } else { *updated_at }.as_second() - opened_at.as_second())
    }

    pub fn who(&self) -> String {
        let ChangeSummary { run, session, attempts, .. } = &self.summary;
        let origin = match run {
            None => "by hand".to_owned(),
            Some(_) if self.summary.part == Part::Lead => "the run".to_owned(),
            Some(run) if *attempts == 0 && session.is_none() && !self.summary.after.is_empty() => {
                format!("{run}, after {}", text::listed(&self.summary.after))
            }
            Some(run) => format!("{run} try {}", attempts.max(&1)),
        };
        let Some(session) = session else { return origin };
        let model = session.model.as_ref().map(|model| format!(" {model}")).unwrap_or_default();
        format!("{origin} · {}: {}{model}", session.role, session.agent)
    }

    /// In the merge queue, or on a forge.
    fn place(&self) -> Option<(Tone, String)> {
        if let Some(place) = self.place_in_queue() {
            return Some((Tone::Busy, format!("queue {place}/{}", self.queue.len())));
        }
        let status = self.pull_request()?;
        let number = status.pull_request.number;
        let Some(ci) = status.ci.filter(|_| status.is_open()) else { return Some((Tone::Quiet, format!("#{number}"))) };
        let tone = tone_of_ci(ci);
        Some((tone, format!("#{number} CI {}", tone.mark())))
    }

    fn brief(&self) -> Vec<Span<'static>> {
        let preparation = self.steps.iter().find_map(|step| match step.work {
            Some(Work::BaseCheck { .. }) => Some("preflight"),
            Some(Work::Setup) | None => Some("setup"),
            Some(_) => None,
        });
        if let Some(word) = preparation {
            return vec![span(Tone::Busy, format!(" {word}"))];
        }
        let mut marks: Vec<_> = self.pieces().into_iter().map(mark).collect();
        if self.steps.iter().any(|step| matches!(step.work, Some(Work::Check { .. })) && !self.is_a_piece(step)) {
            marks.push((Tone::Busy, Tone::Busy.mark()));
        }
        if marks.len() > MOST_MARKS {
            marks.sort_by_key(|(_, mark)| *mark);
            marks.dedup();
        }
        marks.into_iter().map(|(tone, mark)| span(tone, format!(" {mark}"))).collect()
    }

    fn pieces(&self) -> Vec<Piece<'_>> {
        let Some(GateDecision { evidence, .. }) = self.decision() else { return Vec::new() };
        let checks = evidence.checks.iter().map(|it| (it, self.step_of_check(it)));
        checks.chain(evidence.reviews.iter().map(|it| (it, self.step_of_review(it)))).collect()
    }

    fn is_a_piece(&self, step: &Step) -> bool {
        self.pieces().iter().any(|(_, own)| *own == Some(step))
    }

    fn evidence(&self, room: usize, now: Timestamp) -> Vec<Span<'static>> {
        let ChangeSummary { state, questions, parked_until, .. } = &self.summary;
        if let Some(until) = parked_until {
            let cause = if self.summary.parked_by_outage { "outage" } else { "usage limit" };
            return vec![span(Tone::Attention, format!("  {cause}, until {}", view::clock(*until, "%b %d %H:%M")))];
        }
        let steps = self.steps.iter().filter(|step| !self.is_a_piece(step));
        let steps: Vec<_> = steps.map(|it| span(Tone::Busy, format!("  ▸ {} {}", it.label, it.time(now)))).collect();
        let decision = match &self.decision {
            _ if let Some(question) = questions.first() => {
                return vec![span(Tone::Plain, format!("  {}", question.text))];
            }
            Some(Ok(decision)) => decision,
            Some(Err(problem)) => return vec![span(Tone::Bad, format!("  {}", problem.cause))],
            None if *state == ChangeState::Overridden => return vec![span(Tone::Attention, "  not verified")],
            None if state.has_landed() => return vec![span(Tone::Quiet, format!("  on {}", self.summary.target))],
            None => return steps,
        };
        let pieces = self.pieces();
        let unheld = decision.evidence.mutants.as_ref().map_or(0, |score| score.unheld.len());
        let unheld =
            (unheld > 0).then(|| span(Tone::Attention, format!("  ! {}", text::counted(unheld, "unheld line"))));
        let rest: Vec<_> = steps.into_iter().chain(unheld).chain(self.remark(decision, &pieces)).collect();

        let mut spans: Vec<_> = pieces.iter().map(|piece| named(*piece, now)).collect();
        let width = |spans: &[Span]| spans.iter().map(Span::width).sum::<usize>();
        if width(&spans) + width(&rest).min(24) > room {
            // Every mark stays in view, and only those that call for a look keep their names.
            let stands_out = |it: &Item| {
                it.standing.is_failed() || matches!(it.standing, EvidenceStatus::Flaky | EvidenceStatus::Waived(_))
            };
            let (loud, quiet): (Vec<Piece>, Vec<_>) =
                pieces.iter().partition(|(it, step)| step.is_some() || stands_out(it));
            let bare = quiet.into_iter().map(mark).map(|(tone, mark)| span(tone, format!(" {mark}")));
            spans = [Span::raw(" ")].into_iter().chain(bare).chain(loud.into_iter().map(|it| named(it, now))).collect();
        }
        spans.extend(rest);
        if decision.sandbox == Some(SandboxKind::None) {
            spans.insert(0, span(Tone::Attention, "  no sandbox"));
        }
        spans
    }

    /// The one thing to say beyond the marks.
    fn remark(&self, decision: &GateDecision, pieces: &[Piece]) -> Option<Span<'static>> {
        // Work that is under way is about to renew it.
        let is_at_rest = self.steps.is_empty() && self.queue.is_empty() && self.summary.state != ChangeState::Published;
        let stale = pieces.iter().find_map(|(item, _)| match &item.standing {
            EvidenceStatus::Stale(why) if is_at_rest => Some(span(Tone::Attention, format!("  stale: {why}"))),
            _ => None,
        });
        let is_shown =
            |code| matches!(code, Code::NoEvidence | Code::StaleEvidence | Code::CheckFailed | Code::EmptyDiff);
        // A run's own row has no marks to say it with.
        let reason = decision.reasons.iter().find(|reason| !is_shown(reason.code) || decision.part == Part::Lead);
        let problem = self.summary.problem.as_ref().filter(|_| !decision.accepted);
        let words = reason.map(|reason| reason.message.clone());
        let words = words.or_else(|| problem?.cause.lines().next().map(str::to_owned));
        let words = words.or_else(|| self.pull_request().map(ToString::to_string));
        stale.or(words.map(|words| span(Tone::Plain, format!("  {words}"))))
    }
}

pub fn tone_of_ci(ci: CiState) -> Tone {
    match ci {
        CiState::Failed => Tone::Bad,
        CiState::Pending => Tone::Busy,
        CiState::Passed => Tone::Good,
    }
}

fn mark((item, step): Piece) -> (Tone, &'static str) {
    if step.is_some() { (Tone::Busy, Tone::Busy.mark()) } else { mark_of(&item.standing) }
}

fn named(piece @ (item, step): Piece, now: Timestamp) -> Span<'static> {
    let (tone, mark) = mark(piece);
    let counts = item.tests.as_ref().and_then(|tests| tests.counts).filter(|it| it.total() > 0);
    let detail = match (step, counts) {
        (Some(step), _) => format!(" {}", step.time(now)),
        _ if item.standing == EvidenceStatus::Flaky => " (flaky)".to_owned(),
        (None, Some(counts)) if counts.failed > 0 => format!(" ({} of {} failed)", counts.failed, counts.total()),
        (None, Some(counts)) => format!(" ({} passed)", counts.passed),
        (None, None) => String::new(),
    };
    span(tone, format!("  {mark} {}{detail}", item.name))
}

//! Words for what the journal and the gate say. Whatever came from outside is inert by the time it leaves here.

mod advice;
mod contender;
pub mod cost;
mod exchange;
pub mod export;
mod narration;
mod overview;
mod report;
mod steps;

pub use advice::{how_to_deliver, next_steps};
pub use contender::Contender;
pub use exchange::Exchange;
pub use narration::{narrate, narrate_in_full};
pub use overview::{ListedState, Overview};
pub use report::Report;
pub use report::audit::audit_page;
pub use steps::{Step, queue_for};

pub use crate::project::account;

use crate::gate::EvidenceStatus;
use crate::journal::Blobs;
use crate::model::{ChangeState, Item, Piece, RoleKind, Stream, TrialItem, TrialOutcome};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Quiet,
    Good,
    Bad,
    /// The user has something to do, or to know.
    Attention,
    Busy,
}

impl Tone {
    /// Says the same without colour.
    pub fn mark(self) -> &'static str {
        match self {
            Self::Plain | Self::Quiet => "·",
            Self::Good => "✓",
            Self::Bad => "✗",
            Self::Attention => "!",
            Self::Busy => "▸",
        }
    }

    pub fn of_state(state: ChangeState) -> Self {
        use ChangeState::*;
        match state {
            Running | Reading | Building | Checking | Reviewing => Self::Busy,
            Parked | Waiting | Interrupted | Overridden => Self::Attention,
            Accepted | Published | Landed | Done => Self::Good,
            Rejected | Failed => Self::Bad,
            Editing => Self::Plain,
            Cancelled | Pending | Queued => Self::Quiet,
        }
    }
}

pub fn standing(standing: &EvidenceStatus) -> (Tone, String) {
    match standing {
        EvidenceStatus::Passed => (Tone::Good, "passed".to_owned()),
        EvidenceStatus::Flaky => (Tone::Attention, "passed, but is flaky: it failed on this same tree".to_owned()),
        EvidenceStatus::Failed(how) => (Tone::Bad, crate::text::inline(how)),
        EvidenceStatus::Waived(how) => (Tone::Attention, format!("{}, but you waived it", crate::text::inline(how))),
        EvidenceStatus::LeftOut(cause) => {
            (Tone::Attention, format!("is left out, because {}", crate::text::inline(cause)))
        }
        EvidenceStatus::Never => (Tone::Quiet, "has not run".to_owned()),
        EvidenceStatus::Stale(why) => (Tone::Attention, format!("is stale: {}", crate::text::inline(why))),
        EvidenceStatus::Owed => {
            (Tone::Attention, "has yet to consider a finding, a dispute or a changed test".to_owned())
        }
    }
}

/// A line for one piece of evidence.
pub fn piece(piece: Piece) -> (Tone, String) {
    let named = |kind: &str, item: &Item| {
        let (tone, words) = standing(&item.standing);
        (tone, format!("{kind} {} {words}{}", crate::text::inline(&item.name), item.details()))
    };
    match piece {
        Piece::Check(item) => named("check", item),
        Piece::Review(item) => named("review by", item),
        Piece::Trial(item) => trial(item),
        Piece::Mutants(score) => mutants(score),
        Piece::Uncovered(steps) => {
            let steps = crate::text::counted(steps.len(), "step");
            (Tone::Attention, format!("not run: {steps} of the project's CI, which `supervisor doctor` lists"))
        }
    }
}

pub fn mutants(score: &crate::model::MutationScore) -> (Tone, String) {
    let tone = match score.tried {
        _ if score.has_gaps() => Tone::Attention,
        0 => Tone::Quiet,
        _ => Tone::Good,
    };
    (tone, crate::text::inline(&score.to_string()))
}

pub fn trial(item: &TrialItem) -> (Tone, String) {
    let tone = match item.outcome {
        TrialOutcome::Missing => Tone::Quiet,
        TrialOutcome::Holds => Tone::Good,
        _ => Tone::Attention,
    };
    (tone, crate::text::inline(&item.to_string()))
}

pub fn clock(at: jiff::Timestamp, format: &str) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

pub fn parked(until: jiff::Timestamp, by_outage: bool) -> String {
    let cause = if by_outage { "an outage" } else { "a usage limit" };
    format!("parked by {cause} until {}, when it goes on by itself", clock(until, "%Y-%m-%d %H:%M:%S %Z"))
}

/// What agents noticed and left alone: a plan's and the writers' follow-ups, and reviewers' notes on the final diffs.
pub fn follow_ups(stream: &Stream, blobs: &Blobs) -> Vec<String> {
    let mut items: Vec<String> = stream
        .lead()
        .and_then(|lead| lead.planning.plan.as_ref())
        .map(|plan| plan.follow_ups.clone())
        .unwrap_or_default();
    for change in stream.members() {
        let answers = change
            .sessions
            .iter()
            .filter(|it| it.start.role_kind == RoleKind::Writer)
            .filter_map(|it| blobs.get(it.answer.as_ref()?).ok());
        let listed = answers
            .filter_map(|answer| Some(answer.rsplit_once("<follow-ups>")?.1.split_once("</follow-ups>")?.0.to_owned()));
        items.extend(listed.flat_map(|list| {
            list.lines().map(|line| line.trim_start_matches(['-', '*', ' ']).to_owned()).collect::<Vec<_>>()
        }));
        let last = change.evidence.verdicts.last().map(|verdict| &verdict.digest);
        let notes =
            change.evidence.findings.iter().filter(|it| {
                !it.is_blocking() && Some(&it.digest) == last && !change.evidence.dismissed.contains(&it.id)
            });
        items.extend(notes.map(ToString::to_string));
    }
    let mut seen = std::collections::HashSet::new();
    items.retain(|item| !item.trim().is_empty() && seen.insert(item.clone()));
    items
}

/// A length of time in at most two units.
pub fn span(seconds: i64) -> String {
    match seconds.max(0) {
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m{:02}s", s / 60, s % 60),
        s @ ..86400 => format!("{}h{:02}m", s / 3600, s / 60 % 60),
        s => format!("{}d{:02}h", s / 86400, s / 3600 % 24),
    }
}

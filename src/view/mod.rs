//! Words for what the journal and the gate say. Whatever came from outside is inert by the time it leaves here.

mod advice;
mod narration;
mod overview;

pub use advice::next_steps;
pub use narration::narrate;
pub use overview::Overview;

use crate::gate::Standing;
use crate::journal::Blobs;
use crate::model::{Change, ChangeState};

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
            Running | Building | Checking | Reviewing => Self::Busy,
            Waiting | Interrupted | Overridden => Self::Attention,
            Accepted | Landed => Self::Good,
            Rejected | Failed => Self::Bad,
            Editing => Self::Plain,
            Cancelled => Self::Quiet,
        }
    }
}

pub fn standing(standing: &Standing) -> (Tone, String) {
    match standing {
        Standing::Passed => (Tone::Good, "passed".to_owned()),
        Standing::Flaky => (Tone::Attention, "passed, but is flaky: it failed on this same tree".to_owned()),
        Standing::Failed(how) => (Tone::Bad, crate::text::inline(how)),
        Standing::Never => (Tone::Quiet, "has not run".to_owned()),
        Standing::Stale(why) => (Tone::Attention, format!("is stale: {}", crate::text::inline(why))),
        Standing::Owed => (Tone::Attention, "has yet to consider an open finding".to_owned()),
    }
}

pub fn clock(at: jiff::Timestamp, format: &str) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// What the builder said of its last turn, which has its assumptions and what it left undone.
pub fn account(change: &Change, blobs: &Blobs) -> Option<String> {
    let answer = blobs.get(change.last_finished_turn()?.answer.as_ref()?).ok()?;
    let account = crate::text::printed(answer.split("<commit>").next()?.trim().as_bytes());
    (!account.is_empty()).then(|| crate::text::excerpt(&account, 3000))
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

//! The pages of the detail view, each made from plain data.

mod diff;
mod evidence;
mod plan;
mod steps;
mod summary;
mod terminal;

pub use diff::diff;
pub use evidence::{checks, findings};
pub use plan::{States, plan};
pub use steps::Live;
pub use summary::summary;
pub use terminal::Scrollback;

use super::pager::Page;
use super::row::Row;
use super::theme::span;
use crate::model::{ChangeState, Part, Record};
use crate::view::{self, Tone};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tab {
    Summary,
    Terminal,
    Diff,
    Checks,
    Findings,
    Timeline,
    Plan,
}

impl Tab {
    pub const ALL: [Self; 7] =
        [Self::Summary, Self::Terminal, Self::Diff, Self::Checks, Self::Findings, Self::Timeline, Self::Plan];

    /// Whether the newest lines, at the end, are the ones to see first.
    pub fn grows(self) -> bool {
        matches!(self, Self::Terminal | Self::Timeline)
    }
}

/// `page` is what the agents have printed. What runs after them follows it.
pub fn terminal(mut page: Page, row: &Row, live: &Live) -> Page {
    if live.steps.iter().any(|step| !step.is_session()) {
        page.gap();
        live.add_commands(&mut page, None);
    }
    if page.lines.is_empty() {
        let words = match row.summary.state {
            _ if row.summary.part == Part::Lead => "The run has no agent of its own. Select one of its changes.",
            ChangeState::Pending => "It has not started yet.",
            state if state.is_working() => "Nothing has been printed yet.",
            _ => "No agent has worked on this change.",
        };
        page.say(Tone::Quiet, words);
    }
    page
}

pub fn timeline<'a>(records: impl IntoIterator<Item = &'a Record>) -> Page {
    let mut page = Page::default();
    for record in records {
        for (tone, line) in view::narrate(&record.event) {
            let time = span(Tone::Quiet, view::clock(record.at, "%H:%M:%S "));
            page.push(vec![time, span(tone, format!("{} ", tone.mark()))], span(Tone::Plain, line));
        }
    }
    page
}

pub fn saying(tone: Tone, text: &str) -> Page {
    let mut page = Page::default();
    page.say(tone, text);
    page
}

//! What a change's agents have printed, and for an interactive one, its screen.

use std::collections::VecDeque;
use std::path::Path;

use ansi_to_tui::IntoText;

use crate::journal::Tail;
use crate::model::{Change, SessionId};
use crate::tui::pager::{Page, PageLine};
use crate::tui::theme::span;
use crate::view::Tone;

const MOST_LINES: usize = 3000;
const LONGEST_LINE: usize = 2000;

/// The end of a change's transcripts, one session after another.
#[derive(Default)]
pub struct Scrollback {
    lines: VecDeque<PageLine>,
    tail: Option<(SessionId, Tail)>,
}

impl Scrollback {
    /// Says whether there was anything new.
    pub fn catch_up(&mut self, change: &Change, journal_dir: &Path) -> bool {
        let mut text = self.tail.as_mut().and_then(|(_, tail)| tail.read().ok()).unwrap_or_default();
        let is_read =
            |session: &&crate::model::Session| self.tail.as_ref().is_some_and(|(id, _)| *id == session.start.session);
        let unread: Vec<_> = change.sessions.iter().rev().take_while(|session| !is_read(session)).take(10).collect();
        for session in unread.into_iter().rev() {
            // Reviewers work side by side, and each is shown whole before the next.
            if self.tail.as_ref().is_some_and(|(id, _)| change.live_sessions().any(|it| it.start.session == *id)) {
                break;
            }
            let id = session.start.session.clone();
            let mut tail = Tail::of(journal_dir, id.as_str());
            text.extend(self.tail.is_some().then_some('\n'));
            text += &tail.read().unwrap_or_default();
            self.tail = Some((id, tail));
        }
        let start = text.rmatch_indices('\n').nth(MOST_LINES).map_or(0, |(at, _)| at + 1);
        self.lines.extend(text[start..].lines().map(styled));
        self.lines.drain(..self.lines.len().saturating_sub(MOST_LINES));
        !text.is_empty()
    }

    /// `screen` is an interactive agent's, with colours as the only escape sequences.
    pub fn page(&self, screen: Option<&str>) -> Page {
        let mut page = Page { lines: self.lines.iter().cloned().collect(), digest: None };
        for row in screen.and_then(|screen| screen.trim_end().into_text().ok()).into_iter().flatten() {
            page.push(vec![span(Tone::Quiet, "│ ")], row).is_rigid = true;
        }
        page
    }
}

/// The bar before an agent's words becomes the margin, so that it also stands before each wrapped row.
pub(super) fn styled(line: &str) -> PageLine {
    let line = &line[..line.floor_char_boundary(LONGEST_LINE)];
    let (margin, text) =
        line.strip_prefix("│ ").map_or((Vec::new(), line), |text| (vec![span(Tone::Quiet, "│ ")], text));
    let styled = text.replace('\t', "    ").into_text().ok().and_then(|text| text.lines.into_iter().next());
    PageLine {
        is_heading: margin.is_empty() && !text.is_empty(),
        margin,
        text: styled.unwrap_or_default(),
        ..PageLine::default()
    }
}

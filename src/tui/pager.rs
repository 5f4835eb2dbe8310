//! A page of lines, and a place in it. Lines are wrapped only as they come into view, so length costs nothing.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span, StyledGrapheme};
use unicode_width::UnicodeWidthStr;

use super::theme::{span, style};
use crate::model::{Digest, FindingId};
use crate::view::Tone;

#[derive(Clone, Default, PartialEq)]
pub struct Page {
    pub lines: Vec<PageLine>,
    /// The diff that it shows, if it shows one.
    pub digest: Option<Digest>,
}

#[derive(Clone, Default, PartialEq)]
pub struct PageLine {
    /// Ours, and repeated as blank or as a bar on each row of a wrapped line.
    pub margin: Vec<Span<'static>>,
    pub text: Line<'static>,
    pub subject: Subject,
    /// Starts a file, a check or a finding.
    pub is_heading: bool,
    /// Cut at the edge instead of wrapped.
    pub is_rigid: bool,
}

/// What a line is about, for the actions that work on the line under the cursor.
#[derive(Clone, Default, PartialEq)]
pub struct Subject {
    pub path: Option<String>,
    pub line: Option<u32>,
    pub finding: Option<FindingId>,
}

impl Page {
    pub fn push(&mut self, margin: Vec<Span<'static>>, text: impl Into<Line<'static>>) -> &mut PageLine {
        self.lines.push_mut(PageLine { margin, text: text.into(), ..PageLine::default() })
    }

    pub fn say(&mut self, tone: Tone, text: &str) {
        for line in text.lines() {
            let _ = self.push(Vec::new(), span(tone, line));
        }
    }

    pub fn marked(&mut self, tone: Tone, text: &str) -> &mut PageLine {
        self.push(vec![span(tone, format!("{} ", tone.mark()))], span(Tone::Plain, text))
    }

    /// Someone else's words, behind a bar on every row.
    pub fn quote(&mut self, text: &str) {
        for line in text.lines() {
            let _ = self.push(vec![span(Tone::Quiet, "│ ")], span(Tone::Plain, line));
        }
    }

    pub fn heading(&mut self, title: &str) {
        self.gap();
        self.push(Vec::new(), span(Tone::Plain, title).patch_style(Style::new().bold())).is_heading = true;
    }

    pub fn gap(&mut self) {
        self.lines.extend((!self.lines.is_empty()).then(PageLine::default));
    }
}

impl PageLine {
    fn has(&self, query: &str) -> bool {
        self.text.to_string().to_lowercase().contains(&query.to_lowercase())
    }

    /// Its rows at `width`, broken after a space where there is one.
    fn rows(&self, width: usize) -> Vec<Line<'_>> {
        const MOST_ROWS: usize = 200;
        const CUT: &str = " [the rest of this line is not shown]";
        let room = width.saturating_sub(self.margin.iter().map(Span::width).sum()).max(2);
        let mut graphemes = self.text.styled_graphemes(Style::new());
        let mut cells: Vec<_> = graphemes.by_ref().take(room * MOST_ROWS).collect();
        if graphemes.next().is_some() {
            cells.extend(CUT.split_inclusive(|_| true).map(|it| StyledGrapheme::new(it, style(Tone::Attention))));
        }
        let blank = |part: &Span<'static>| {
            let kept = part.content.chars().map(|c| if "│┃".contains(c) { c } else { ' ' });
            Span::styled(kept.collect::<String>(), part.style)
        };
        let mut rows = Vec::new();
        let mut rest = &cells[..];
        while rows.is_empty() || (!rest.is_empty() && !self.is_rigid) {
            let mut used = 0;
            let fitting = rest.iter().take_while(|cell| (used += cell.symbol.width(), used <= room).1).count();
            let after_space = rest[..fitting].iter().rposition(|cell| cell.symbol == " ").map(|at| at + 1);
            let cut =
                after_space.filter(|at| fitting < rest.len() && *at > fitting / 2 && !self.is_rigid).unwrap_or(fitting);
            let (row, later) = rest.split_at(cut.max(1).min(rest.len()));
            let margin = self.margin.iter().map(|part| if rows.is_empty() { part.clone() } else { blank(part) });
            let row = Line::from_iter(margin.chain(row.iter().map(|cell| Span::styled(cell.symbol, cell.style))));
            rest = later;
            rows.push(row);
        }
        rows
    }
}

#[derive(Default)]
pub struct Pager {
    /// The line at the top, and how many of its rows are above the edge.
    top: (usize, usize),
    pub cursor: usize,
    /// How many rows of the cursor's line do not fit, if it is taller than the view.
    overhang: usize,
    /// It has just scrolled up, and so comes to such a line at its end.
    is_rising: bool,
    /// Stays at the end as the page grows.
    pub is_following: bool,
    /// The line on each row of the screen, as last drawn.
    shown: Vec<usize>,
}

impl Pager {
    pub fn go_to(&mut self, page: &Page, line: usize) {
        self.cursor = line.min(page.lines.len().saturating_sub(1));
        self.is_following = line >= page.lines.len();
    }

    pub fn step(&mut self, page: &Page, lines: isize) {
        if !self.move_within_line(lines) {
            self.go_to(page, self.cursor.saturating_add_signed(lines));
        }
    }

    /// A line taller than the view is read to its edge before it is left. Says whether there was more of it.
    fn move_within_line(&mut self, rows: isize) -> bool {
        let row = self.top.1.saturating_add_signed(rows).min(self.overhang);
        let has_more = self.overhang > 0 && self.top.0 == self.cursor && row != self.top.1;
        if has_more {
            self.top.1 = row;
            self.is_following = false;
        }
        has_more
    }

    /// Moves the view, and the cursor with it.
    pub fn scroll(&mut self, page: &Page, lines: isize) {
        if !self.move_within_line(lines) {
            let lines = if self.overhang > 0 { lines.signum() } else { lines };
            self.is_rising = lines < 0 && self.cursor > 0;
            self.top = (self.top.0.saturating_add_signed(lines), 0);
            self.go_to(page, self.cursor.saturating_add_signed(lines));
        }
    }

    pub fn screenful(&self) -> isize {
        let lines = self.shown.last().map_or(0, |last| last.saturating_sub(self.top.0));
        (if self.overhang > 0 { self.shown.len() } else { lines }).max(1) as isize
    }

    pub fn click(&mut self, page: &Page, row: usize) {
        if let Some(line) = self.shown.get(row).copied() {
            self.go_to(page, line);
        }
    }

    /// Brings the next line that `is_wanted` to the top, going round at the end. Says whether there is one.
    pub fn seek(&mut self, page: &Page, forward: bool, is_wanted: impl Fn(&PageLine) -> bool) -> bool {
        let count = page.lines.len();
        let mut order = (1..=count).map(|step| (self.cursor + if forward { step } else { count - step }) % count);
        let Some(line) = order.find(|&line| is_wanted(&page.lines[line])) else { return false };
        self.top = (line.saturating_sub(if page.lines[line].is_heading { 0 } else { 3 }), 0);
        self.go_to(page, line);
        true
    }

    pub fn search(&mut self, page: &Page, forward: bool, query: &str) -> bool {
        self.seek(page, forward, |line| line.has(query))
    }

    /// The highest top from which `last` can be seen whole.
    fn top_ending_at(page: &Page, last: usize, area: Rect) -> (usize, usize) {
        let mut room = area.height as usize;
        for line in (0..=last).rev() {
            let rows = page.lines[line].rows(area.width as usize).len();
            if rows >= room {
                return (line, rows - room);
            }
            room -= rows;
        }
        (0, 0)
    }

    /// The first column is the cursor's.
    pub fn draw(&mut self, page: &Page, area: Rect, buffer: &mut Buffer, has_focus: bool, query: Option<&str>) {
        self.shown.clear();
        let Some(last) = page.lines.len().checked_sub(1).filter(|_| area.width > 1 && area.height > 0) else { return };
        let inner = Rect { x: area.x + 1, width: area.width.saturating_sub(1), ..area };
        self.cursor = if self.is_following { last } else { self.cursor.min(last) };
        let start = (self.cursor, 0);
        let end = Self::top_ending_at(page, self.cursor, inner);
        self.overhang = if end > start { end.1 } else { 0 };
        let is_entered_at_end = std::mem::take(&mut self.is_rising) && self.overhang > 0;
        let wish = if self.is_following || is_entered_at_end { end } else { self.top };
        self.top = wish.clamp(start.min(end), start.max(end)).min(Self::top_ending_at(page, last, inner));

        let lines = page.lines.iter().enumerate().skip(self.top.0);
        let rows =
            lines.flat_map(|(index, line)| line.rows(inner.width as usize).into_iter().map(move |row| (index, row)));
        for (y, (index, row)) in (area.top()..area.bottom()).zip(rows.skip(self.top.1)) {
            buffer.set_line(inner.x, y, &row, inner.width);
            if has_focus && index == self.cursor {
                buffer.set_span(area.x, y, &span(Tone::Busy, "▌"), 1);
            }
            let text = row.to_string().to_lowercase();
            for (at, found) in
                query.into_iter().flat_map(|query| text.match_indices(&query.to_lowercase()).collect::<Vec<_>>())
            {
                let place = Rect::new(inner.x + text[..at].width() as u16, y, found.width() as u16, 1);
                buffer.set_style(place.intersection(inner), Style::new().reversed());
            }
            self.shown.push(index);
        }
    }

    /// How far down the view is, unless all of the page is in it.
    pub fn position(&self, page: &Page) -> Option<String> {
        let seen = self.shown.last()? + 1;
        (self.top != (0, 0) || seen < page.lines.len()).then(|| format!("{}%", seen * 100 / page.lines.len().max(1)))
    }
}

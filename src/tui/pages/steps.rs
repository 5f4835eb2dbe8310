//! The steps that are under way, with their times and their output.

use std::collections::HashMap;

use jiff::Timestamp;
use ratatui::style::Stylize;

use super::terminal::styled;
use crate::tui::pager::{Page, PageLine};
use crate::tui::theme::span;
use crate::view::{Step, Tone};

#[derive(Default)]
pub struct Live {
    pub steps: Vec<Step>,
    /// The end of each of their transcripts.
    pub output: HashMap<String, String>,
    pub now: Timestamp,
}

impl Live {
    pub fn new(steps: Vec<Step>, now: Timestamp) -> Self {
        Self { steps, output: HashMap::new(), now }
    }

    /// Checks, trials and setups, with their last lines. A glance at them cuts long lines, so that nothing jumps.
    pub(super) fn add_commands(&self, page: &mut Page, glance: Option<usize>) {
        let commands: Vec<_> = self.steps.iter().filter(|step| !step.is_session()).collect();
        for step in &commands {
            self.add_heading(page, &step.label, step);
        }
        let Some(first) = commands.first() else { return };
        for line in self.last_lines(first, glance.unwrap_or(usize::MAX)) {
            page.push(vec![span(Tone::Quiet, "│ ")], span(Tone::Plain, line)).is_rigid = glance.is_some();
        }
    }

    pub(super) fn add_session(&self, page: &mut Page, label: &str, step: &Step, lines: usize) {
        self.add_heading(page, label, step);
        // The others are headings of ours.
        let said = self.last_lines(step, lines).into_iter().map(styled).filter(|line| !line.margin.is_empty());
        page.lines.extend(said.map(|line| PageLine { is_rigid: true, ..line }));
    }

    fn add_heading(&self, page: &mut Page, label: &str, step: &Step) {
        let words = vec![span(Tone::Plain, label).bold(), span(Tone::Quiet, format!("  {}", step.time(self.now)))];
        page.push(vec![span(Tone::Busy, "▸ ")], words).is_heading = true;
    }

    fn last_lines(&self, step: &Step, most: usize) -> Vec<&str> {
        let output = self.output.get(&step.transcript).map_or("", |output| output.trim_end());
        let mut lines: Vec<_> = output.lines().rev().take(most).collect();
        lines.reverse();
        lines
    }
}

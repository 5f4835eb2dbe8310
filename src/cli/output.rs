//! Printing, shared by the commands.

use std::fmt::Display;
use std::io::Write;

use console::Style;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::Context;
use crate::daemon::{self, Request};
use crate::gate::GateDecision;
use crate::model::{Change, Code, Reason, SandboxKind};
use crate::view::{self, Tone};
use crate::{Problem, Result, text};

pub fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Quiet => Style::new().dim(),
        Tone::Good => Style::new().green(),
        Tone::Bad => Style::new().red(),
        Tone::Attention => Style::new().yellow(),
        Tone::Busy => Style::new().cyan(),
    }
}

/// `line` behind its tone's mark.
pub fn marked(tone: Tone, line: &str) -> String {
    format!("{} {line}", style(tone).apply_to(tone.mark()))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(text::inert_json(&serde_json::to_string(value)?))
}

pub fn print(text: impl Display) -> Result<()> {
    write!(std::io::stdout(), "{text}").map_err(|error| {
        Problem::new(format!("cannot write the output: {error}"), "Make room for it, or send it elsewhere.")
    })
}

pub fn line(text: impl Display) -> Result<()> {
    print(format_args!("{text}\n"))
}

/// A line on stderr. If that fails, there is nowhere left to say so.
pub fn aside(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// Prints a command's result: `value` under `--json`, and otherwise `words`.
pub fn report(as_json: bool, value: &impl Serialize, words: impl FnOnce() -> String) -> Result<()> {
    if as_json {
        return json(value);
    }
    line(words())
}

impl Context {
    /// Makes `request`, and tells the user what it has to wait for.
    pub fn call<R: Request>(&self, request: R) -> Result<R::Reply> {
        daemon::call_with_notes(&self.project, request, |what_for| note(&what_for))
    }

    pub fn report(&self, value: &impl Serialize, words: impl FnOnce() -> String) -> Result<()> {
        report(self.json, value, words)
    }

    pub fn decision(&self, decision: &GateDecision, change: &Change) -> String {
        let steps = view::next_steps(
            decision,
            change.spec.kind.is_by_hand(),
            self.project.is_for_publishing(&change.spec.target),
        );
        [self::decision(decision)]
            .into_iter()
            .chain(steps.into_iter().filter(|_| decision.sandbox.is_some()))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Gives the notices that it left out, because the user has had them.
    pub fn warn_about_config(&self, target: &str) -> Result<Vec<String>> {
        let notices = self.project.config_notices(target)?;
        let repeats = self.project.said_before(&notices);
        for notice in notices.texts().filter(|notice| !repeats.contains(notice)) {
            note(notice);
        }
        self.project.remember_as_said(&notices);
        Ok(repeats)
    }
}

/// Shows on a terminal that something is being done, until it is dropped.
pub fn spinner(label: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner:.cyan} {prefix} {elapsed:.dim} {wide_msg:.dim}");
    let spinner = ProgressBar::new_spinner().with_style(style.unwrap_or(ProgressStyle::default_spinner()));
    let spinner = spinner.with_prefix(text::inline(label)).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(std::time::Duration::from_millis(100));
    spinner
}

pub fn note(line: &str) {
    aside(format_args!("{} {}", style(Tone::Attention).for_stderr().apply_to("note:"), text::inline(line)));
}

pub fn problem(problem: &Problem, as_json: bool) {
    let label = style(Tone::Bad).bold().for_stderr().apply_to("error:");
    aside(format_args!(
        "{label} {}\n{}",
        text::inert(&problem.cause).replace('\n', "\n  │ "),
        text::inert(&problem.next)
    ));
    if as_json {
        let _ = json(&serde_json::json!({"error": problem}));
    }
}

pub fn reason(reason: &Reason) -> String {
    marked(Tone::Bad, &format!("{}: {}", reason.code, text::inline(&reason.message)))
}

/// The gate's answer: what holds, and every reason against.
pub fn decision(decision: &GateDecision) -> String {
    let (tone, word) = if decision.accepted { (Tone::Good, "accepted") } else { (Tone::Bad, "refused") };
    if let (None, [reason]) = (decision.sandbox, &decision.reasons[..]) {
        return text::inline(&reason.message); // It has landed, so there was nothing to judge.
    }
    let digest = decision.diff_sha256.as_ref().filter(|_| !decision.has(Code::EmptyDiff));
    let digest = digest.map(|digest| format!(", diff {}", digest.short())).unwrap_or_default();
    let mut lines = vec![format!("{}: {}{digest}", decision.change, style(tone).bold().apply_to(word))];
    for (tone, words) in decision.evidence.pieces().filter(|piece| !piece.is_told_by_a_reason()).map(view::piece) {
        lines.push(format!("  {}", marked(tone, &words)));
    }
    if decision.sandbox == Some(SandboxKind::None) {
        lines.push(format!(
            "  {}",
            marked(Tone::Attention, "sandbox: none, so agents or checks were not confined by us")
        ));
    }
    if !decision.ignored.is_empty() {
        let ignored = text::inline(&text::listed(&decision.ignored));
        lines.push(format!("  {}", marked(Tone::Quiet, &format!("ignored by git, and so no part of it: {ignored}"))));
    }
    lines.extend(decision.reasons.iter().map(|it| fitted(&format!("  {}", reason(it)))));
    lines.join("\n")
}

/// Cells may have colours, and must be inert.
pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let header = header.map(|title| style(Tone::Quiet).apply_to(title).to_string());
    grid(&[header].into_iter().chain(rows).map(Vec::from).collect::<Vec<_>>())
}

/// A table of any width, with no header of its own. The rows must be of one length.
pub fn grid(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0) + 2;
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let padded = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(cell, &width)| console::pad_str(cell, width, console::Alignment::Left, None));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(padded).collect::<Vec<_>>().join("\n")
}

/// To append to a report; empty if there are none.
pub fn follow_ups(items: &[String]) -> String {
    let lines: String = items.iter().map(|item| format!("\n  {}", marked(Tone::Quiet, &text::inline(item)))).collect();
    if lines.is_empty() { lines } else { format!("\nFollow-ups:{lines}") }
}

/// Lines with someone else's words in them, folded if they are for a terminal.
pub fn fitted(lines: &str) -> String {
    let size = [console::Term::stdout(), console::Term::stderr()]
        .into_iter()
        .filter(console::Term::is_term)
        .find_map(|it| it.size_checked());
    size.map_or(lines.to_owned(), |(_, columns)| text::folded(lines, columns.into()))
}

/// Text from an agent or a check, behind a bar.
pub fn quoted(text: &str) -> String {
    let bar = style(Tone::Quiet).apply_to("│");
    text::inert(text).lines().map(|line| fitted(&format!("  {bar} {line}"))).collect::<Vec<_>>().join("\n")
}

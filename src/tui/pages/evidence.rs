//! Check logs and findings.

use ratatui::style::Stylize;

use super::Live;
use crate::gate::GateDecision;
use crate::model::{Change, Digest, Feedback, FeedbackSource, Finding, Hash, Item, TrialResult};
use crate::tui::pager::{Page, Subject};
use crate::tui::theme::span;
use crate::view::{self, Tone};

/// Of each log, from its end.
const MOST_LINES: usize = 5000;
/// Of what is running, so that its latest line is in view. The Terminal page has more.
const LIVE_LINES: usize = 12;

/// What is running, and then each other check's latest log, failures first.
pub fn checks(change: &Change, decision: Option<&GateDecision>, live: &Live, log: impl Fn(&Hash) -> String) -> Page {
    let mut page = Page::default();
    live.add_commands(&mut page, Some(LIVE_LINES));
    let mut section = |tone, heading: String, log: &str| {
        page.gap();
        let line = page.marked(tone, &heading);
        line.text = line.text.clone().bold();
        line.is_heading = true;
        let start = log.rmatch_indices('\n').nth(MOST_LINES).map_or(0, |(at, _)| at + 1);
        page.quote(&log[start..]);
    };
    let is_running = |name: &String| live.steps.iter().any(|step| !step.is_session() && step.label == *name);
    let mut latest = Vec::new();
    for result in change.evidence.checks.iter().rev().filter(|result| !is_running(&result.name)) {
        if latest.iter().all(|it: &&crate::model::CheckResult| it.name != result.name) {
            // After an edit is undone, the result that counts is not the latest one.
            let counts = |it: &&crate::model::CheckResult| {
                it.name == result.name && decision.is_some_and(|now| now.tree.as_ref() == Some(&it.tree))
            };
            latest.push(change.evidence.checks.iter().rfind(counts).unwrap_or(result));
        }
    }
    latest.sort_by_key(|result| (result.has_passed(), &result.name));
    for result in latest {
        let item = decision.and_then(|decision| decision.evidence.checks.iter().find(|item| item.name == result.name));
        let then = format!("{} on diff {}", result.outcome, result.digest.short());
        let (tone, words) = item.map_or((Tone::Quiet, then), |item| view::standing(&item.standing));
        let details = item.map(Item::details).unwrap_or_default();
        section(
            tone,
            format!("{} {words}{details} ({:.1}s)", result.name, result.millis as f64 / 1000.0),
            &log(&result.log),
        );
    }
    let mut shown = Vec::new();
    let current = |it: &&TrialResult| decision.is_some_and(|now| now.diff_sha256.as_ref() == Some(&it.result.digest));
    for TrialResult { trial, result, .. } in change.evidence.trials.iter().rev().filter(current) {
        let name = trial.name(&result.name);
        if !shown.contains(&name) {
            section(Tone::Quiet, format!("{name} {}", result.outcome), &log(&result.log));
            shown.push(name);
        }
    }
    if page.lines.is_empty() {
        page.say(Tone::Quiet, "No check has run yet.");
    }
    page
}

/// Where a finding stands on `digest`, and whether it is worth the user's eye.
pub(super) fn standing(change: &Change, digest: Option<&Digest>, finding: &Finding) -> (Tone, &'static str) {
    if change.evidence.dismissed.contains(&finding.id) {
        (Tone::Quiet, "dismissed")
    } else if change.is_withdrawn(finding) {
        (Tone::Quiet, "withdrawn")
    } else if !finding.is_blocking() {
        (Tone::Attention, "note")
    } else if digest.is_none_or(|digest| change.open_findings(digest).any(|open| open.id == finding.id)) {
        (Tone::Bad, "open")
    } else {
        (Tone::Quiet, "resolved")
    }
}

/// A finding as a heading, and then its words.
pub(super) fn add_finding(
    page: &mut Page,
    indent: usize,
    change: &Change,
    finding: &Finding,
    (tone, word): (Tone, &str),
) {
    let objection = &finding.objection;
    let author = match (change.publishing.feedback_behind(&finding.id), &finding.role) {
        (Some(Feedback { source: FeedbackSource::Ci, author, .. }), _) => format!("the CI job {author}"),
        (Some(Feedback { author, .. }), _) => format!("{author} on the pull request"),
        (None, Some(role)) => role.to_string(),
        (None, None) => "you".to_owned(),
    };
    let line = objection.line.map(|line| format!(":{line}")).unwrap_or_default();
    let place = objection.path.as_ref().map(|path| format!(", at {path}{line}")).unwrap_or_default();
    let margin = || vec![span(tone, format!("{:indent$}┃ ", ""))];
    let first = page.lines.len();
    let heading =
        vec![span(tone, format!("{} {word}", finding.id)).bold(), span(Tone::Quiet, format!(" from {author}{place}"))];
    page.push(margin(), heading).is_heading = indent == 0;
    for line in objection.summary.lines() {
        let _ = page.push(margin(), span(Tone::Plain, line));
    }
    let subject = Subject { path: objection.path.clone(), line: objection.line, finding: Some(finding.id.clone()) };
    for line in page.lines[first..].iter_mut() {
        line.subject = subject.clone();
    }
}

pub fn findings(change: &Change, digest: Option<&Digest>) -> Page {
    let mut page = Page::default();
    let mut findings: Vec<_> =
        change.evidence.findings.iter().map(|finding| (finding, standing(change, digest, finding))).collect();
    findings.sort_by_key(|(_, (tone, _))| (*tone != Tone::Bad, *tone == Tone::Quiet));
    for (finding, standing) in findings {
        page.gap();
        add_finding(&mut page, 0, change, finding, standing);
    }
    let feedback = change.publishing.feedback.iter().map(|(feedback, _)| feedback);
    for Feedback { author, text, url, .. } in feedback.filter(|it| it.source == FeedbackSource::Stranger) {
        page.heading(&format!("A comment by {author}"));
        page.say(Tone::Quiet, "They may not write to the repository, so no builder hears it. Press s to pass it on.");
        page.quote(text);
        page.quote(url.as_deref().unwrap_or_default());
    }
    if page.lines.is_empty() {
        page.say(Tone::Quiet, "No findings. To raise one yourself, press c on a line of the diff.");
    }
    page
}

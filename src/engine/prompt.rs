//! Filling the templates in `prompts/`.

use std::path::Path;

use minijinja::Environment;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use serde_json::{Value, json};

use crate::gate::{self, Standing};
use crate::journal::Blobs;
use crate::model::*;
use crate::project::Survey;
use crate::{Result, text};

/// Bytes of log for all failed checks together.
const ROOM_FOR_LOGS: usize = 24 << 10;
const MOST_REFUSALS: usize = 50;

fn render(template: &str, change: &Change, policy: &Policy, mut values: Value) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    templates.add_template("task", include_str!("../../prompts/task.md.j2"))?;
    templates.add_filter("fenced", fenced);
    templates.add_filter("code", code);
    values["task"] = json!(change.spec.task);
    values["messages"] = json!(change.messages);
    values["setup"] = json!(policy.setup);
    Ok(templates.render_str(template, Serde(values))?)
}

/// A code block that nothing in `text` can close.
fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// A command, to end a line with: on that line if it fits in a code span, and otherwise below it.
fn code(text: &str) -> String {
    if text.contains(['\n', '`']) { format!("\n{}", fenced(text)) } else { format!(" `{text}`") }
}

/// The open findings, less those that the latest review to consider them saw mended.
pub fn to_mend(survey: &Survey) -> Vec<&Finding> {
    let Survey { change, candidate, .. } = survey;
    let was_mended = |finding: &Finding| {
        let latest = change.verdicts.iter().rfind(|verdict| verdict.considered.contains(&finding.id));
        Some(&finding.digest) != candidate.digest()
            && latest.is_some_and(|verdict| verdict.resolved.contains(&finding.id))
    };
    let standing = change.findings.iter().filter(|it| it.is_blocking() && !change.dismissed.contains(&it.id));
    standing.filter(|finding| !was_mended(finding)).collect()
}

pub fn turn(survey: &Survey, attempt: u32, findings: &[&Finding], blobs: &Blobs) -> Result<String> {
    let Survey { change, candidate, config } = survey;
    let policy = &config.policy;
    let latest = |check| gate::results(change, candidate.diff.as_ref()?, policy, check).pop();
    let failed: Vec<_> = policy.checks().iter().filter_map(latest).filter(|result| result.failure.is_some()).collect();
    let failure = |result: &&CheckResult| {
        let log = text::excerpt(&blobs.get(&result.log)?, ROOM_FOR_LOGS / failed.len());
        Ok(json!({"name": result.name, "outcome": result.failure, "log": log}))
    };
    let has_had_a_turn = change.last_finished_turn().is_some();
    let is_for_the_builder = |reason: &&Reason| match reason.code {
        Code::OutOfScope | Code::UnsupportedFile | Code::TooLarge => true,
        Code::EmptyDiff => has_had_a_turn,
        Code::Conflict => change.unseen_conflicts.is_empty() && candidate.diff.is_some(),
        _ => false,
    };
    let reasons = survey.judge().reasons;
    let refusals = reasons.iter().filter(is_for_the_builder).take(MOST_REFUSALS).map(|reason| &reason.message);
    let last_ending = change.sessions_of(RoleKind::Writer).next_back().and_then(|turn| turn.ending.as_ref());
    let values = json!({
        "attempt": attempt,
        "target": change.spec.target,
        "owns": change.spec.owns.patterns(),
        "unread": if has_had_a_turn { change.unread_messages().len() } else { 0 },
        "checks": policy.checks().iter().map(|check| json!({"name": check.name, "run": check.run})).collect::<Vec<_>>(),
        "setback": last_ending.filter(|ending| ending.how != How::Finished).map(Ending::to_string),
        "conflicts": change.unseen_conflicts,
        "refusals": refusals.collect::<Vec<_>>(),
        "failures": failed.iter().map(failure).collect::<Result<Vec<_>>>()?,
        "ignored": text::listed(&candidate.ignored),
        "findings": findings.iter().map(ToString::to_string).collect::<Vec<_>>(),
    });
    render(include_str!("../../prompts/turn.md.j2"), change, policy, values)
}

pub fn review(
    survey: &Survey,
    role: &Role,
    findings: &[&Finding],
    diff: &str,
    diff_file: Option<&Path>,
) -> Result<String> {
    let Survey { change, config, .. } = survey;
    let check = |(check, item): (&Check, gate::Item)| {
        let outcome =
            if item.standing == Standing::Flaky { "passed, after failing on this same code" } else { "passed" };
        json!({"name": check.name, "run": check.run, "outcome": outcome})
    };
    let last_ending = change.sessions.last().filter(|it| it.start.role == role.name).and_then(|it| it.ending.as_ref());
    let dismissed = change.findings.iter().filter(|it| it.is_for(&role.name) && change.dismissed.contains(&it.id));
    let values = json!({
        "unread": 0,
        "dismissed": dismissed.map(ToString::to_string).collect::<Vec<_>>(),
        "checks": config.policy.checks().iter().zip(survey.judge().checks).map(check).collect::<Vec<_>>(),
        "findings": findings.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "diff": diff_file.is_none().then_some(diff),
        "diff_file": diff_file,
        "diff_lines": diff.lines().count(),
        "setback": last_ending.filter(|ending| ending.how == How::Malformed).map(Ending::to_string),
    });
    render(include_str!("../../prompts/review.md.j2"), change, &config.policy, values)
}

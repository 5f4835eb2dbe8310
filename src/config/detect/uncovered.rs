//! The steps of a project's CI that none of its checks covers.

use super::action::Action;
use super::ci::{self, Obstacle, Step};
use super::files::{Files, Tree};
use super::scripts::{self, Expansion};
use super::shell::Command;
use crate::{Result, text};

const WIDTH: usize = 70;

/// A line for each. `commands` are those that the policy runs.
pub fn uncovered(tree: &dyn Tree, commands: &[&str]) -> Result<Vec<String>> {
    let files = Files::new(tree);
    let jobs = ci::jobs(&files);
    if jobs.is_empty() {
        return files.vouch_for(Vec::new());
    }
    let done: Vec<_> = commands.iter().flat_map(|script| scripts::work_of(script, &files)).collect();
    let mut lines = Vec::new();
    for job in &jobs {
        for step in &job.steps {
            let missing = match step {
                Step::Opaque(name) => Some(text::headline(name, WIDTH)),
                Step::Run { command, obstacle } => what_is_missing(command, *obstacle, &done, &files),
            };
            let line = missing.map(|missing| format!("{}: {missing}", text::inline(&job.file)));
            lines.extend(line.filter(|line| !lines.contains(line)));
        }
    }
    files.vouch_for(lines)
}

fn what_is_missing(command: &Command, obstacle: Option<Obstacle>, done: &[Action], files: &Files) -> Option<String> {
    let Expansion { all, work } = scripts::expand(command, files);
    let own = all.first()?;
    if own.deploys() && own.kind().is_none_or(|kind| kind.is_build) {
        return None;
    }
    let is_done = |action: &Action| done.iter().any(|check| check.covers(action));
    let is_elsewhere = obstacle == Some(Obstacle::OtherSystem);
    let missing = work.iter().find(|action| is_elsewhere || !is_done(action))?;
    let mut line = text::headline(&command.text, WIDTH);
    if !command.dir.is_empty() {
        line += &format!(" (in {})", text::headline(&command.dir, WIDTH));
    }
    match obstacle {
        Some(Obstacle::Secret) => line += " (needs a secret)",
        Some(Obstacle::OtherSystem) => line += " (not on Linux)",
        _ if work.iter().any(is_done) => line += &format!(" (its `{}`)", text::headline(&missing.text, WIDTH)),
        _ => {}
    }
    Some(line)
}

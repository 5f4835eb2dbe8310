//! Choosing the checks beyond the tests: CI's commands first, then those that the project's settings suggest.

use std::collections::BTreeMap;

use super::action::{Action, after};
use super::catalog::{CATALOG, Ecosystem};
use super::ci::{Job, Step};
use super::files::{Files, join};
use super::projects::Project;
use super::scripts::{self, Expansion};
use super::shell::{self, Command, in_dir};
use super::vocabulary::{Kind, VOCABULARY};
use crate::model::NamedCommand;
use crate::text;

/// Each one is run on every change.
const MOST_CHECKS: usize = 8;

/// A longer command is hard to read in a notice.
const LONGEST_COMMAND: usize = 300;

struct Candidate {
    name: String,
    run: String,
    work: Vec<Action>,
    /// The position of its kind in the vocabulary.
    rank: usize,
    is_from_ci: bool,
}

/// Adds to `checks`, which are those of the tests.
pub fn add(checks: &mut Vec<NamedCommand>, projects: &[Project], jobs: &[Job], files: &Files) {
    let mut candidates = Vec::new();
    for step in jobs.iter().flat_map(|job| &job.steps) {
        if let Step::Run { command, obstacle: None } = step {
            candidates.extend(from_ci(command, projects, files));
        }
    }
    candidates.sort_by_key(|candidate| candidate.rank);
    let suggested = projects.iter().flat_map(|project| from_settings(project, files));
    let suggested: Vec<_> = suggested.filter(|it| !has_variant(it, &candidates)).collect();
    candidates.extend(suggested);
    candidates.sort_by_key(|candidate| candidate.rank);
    if candidates.is_empty() {
        return;
    }

    let mut done: Vec<_> = checks.iter().flat_map(|check| scripts::work_of(&check.run, files)).collect();
    let most = checks.len() + MOST_CHECKS;
    for Candidate { name, run, work, is_from_ci, .. } in candidates {
        // Settings say which tool to run, but not how.
        let is_done = |action: &Action| {
            done.iter().any(|earlier| earlier.covers(action) || (!is_from_ci && has_only_tool(earlier, action)))
        };
        if checks.len() < most && !work.iter().all(is_done) {
            done.extend(work);
            let name = text::first_free(&name, |name| checks.iter().all(|check| check.name != name));
            checks.push(NamedCommand { name, run, optional: true });
        }
    }
}

/// As `has_tool_of`, except that one compiler can be given quite different things to check.
fn has_only_tool(earlier: &Action, action: &Action) -> bool {
    earlier.has_tool_of(action) && action.program() != "tsc"
}

/// Whether CI runs the same tools in a way of its own.
fn has_variant(suggested: &Candidate, from_ci: &[Candidate]) -> bool {
    let in_ci = || from_ci.iter().flat_map(|candidate| &candidate.work);
    suggested.work.iter().all(|action| in_ci().any(|other| other.covers(action) || has_only_tool(other, action)))
}

fn rank(kind: Option<&Kind>) -> usize {
    VOCABULARY.kinds.iter().position(|other| kind.is_some_and(|kind| kind.name == other.name)).unwrap_or_default()
}

fn from_ci(command: &Command, projects: &[Project], files: &Files) -> Option<Candidate> {
    if !command.is_plain || !files.is_dir(&command.dir) {
        return None;
    }
    let Expansion { all, work } = scripts::expand(command, files);
    let kind = all.first()?.kind().or_else(|| work.iter().find_map(Action::kind))?;
    let rewrites = kind.is_build && VOCABULARY.built_dirs.0.iter().any(|dir| files.is_dir(&join(&command.dir, dir)));
    if work.is_empty() || rewrites || all.iter().any(Action::is_unfit) {
        return None;
    }
    let enter = entrance(command, all.first()?, projects)?;
    let run = in_dir(&command.dir, &format!("{}{enter}{}", exports(command), without_environment(command)?));
    let name = join(&command.dir, &kind.name);
    (run.len() <= LONGEST_COMMAND).then(|| Candidate { name, run, work, rank: rank(Some(kind)), is_from_ci: true })
}

fn from_settings(project: &Project, files: &Files) -> Vec<Candidate> {
    let scope = &project.scope;
    let mut candidates = Vec::new();
    for (name, value) in &scope.ecosystem.checks {
        let Some(run) = scope.get(value).map(|run| in_dir(&scope.folder, &run)) else { continue };
        let commands = shell::parse(&run, "");
        let actions: Vec<_> = commands.iter().flat_map(|command| scripts::expand(command, files).all).collect();
        if !actions.iter().any(Action::is_unfit) {
            candidates.push(Candidate {
                name: join(&scope.folder, name),
                work: scripts::work_of(&run, files),
                run,
                rank: rank(VOCABULARY.kinds.iter().find(|kind| kind.name == *name || kind.words.has(name))),
                is_from_ci: false,
            });
        }
    }
    candidates
}

/// What goes before `command` so that it finds what `install` made. Nothing if that installs for another ecosystem.
fn entrance(command: &Command, action: &Action, projects: &[Project]) -> Option<String> {
    let is_owner = |ecosystem: &Ecosystem| ecosystem.owns.iter().any(|program| program == action.program());
    let enter = |project: &Project| project.scope.get(&project.scope.ecosystem.enter);
    let entrance = if CATALOG.ecosystems.iter().any(is_owner) {
        enter(projects.iter().find(|project| is_owner(project.scope.ecosystem))?)
    } else {
        projects.iter().filter(|project| project.scope.folder == command.dir).find_map(enter)
    };
    Some(entrance.unwrap_or_default())
}

/// The command without a wrapper such as `uv run`, which would install afresh.
fn without_environment(command: &Command) -> Option<String> {
    let assigned = command.words.iter().take_while(|word| shell::assignment(word).is_some()).count();
    let words = &command.words[assigned..];
    let rest = after(&VOCABULARY.environments, words).unwrap_or(words);
    // It is cut from the text, since quoting the words anew would switch off their globs.
    let mut text = command.text.as_str();
    for _ in 0..command.words.len() - rest.len() {
        let mut ends = text.match_indices([' ', '\t']).map(|(end, _)| end);
        text = text[ends.find(|end| shlex::split(&text[..*end]).is_some())?..].trim_start();
    }
    Some(text.to_owned())
}

/// Sets the literal variables that CI gives to `command`.
fn exports(command: &Command) -> String {
    let own = command.words.iter().map_while(|word| shell::assignment(word));
    let all: BTreeMap<_, _> = command.variables.iter().map(|(name, value)| (&**name, &**value)).chain(own).collect();
    let kept = all.into_iter().filter(|(name, value)| {
        shell::is_name(name) && !VOCABULARY.idle_variables.has(name) && !value.contains(['$', '`', '\n'])
    });
    let assignments: String = kept.map(|(name, value)| format!(" {name}={}", shell::quote(value))).collect();
    if assignments.is_empty() { assignments } else { format!("export{assignments} && ") }
}

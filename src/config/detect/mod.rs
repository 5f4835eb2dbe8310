//! The usual commands of a project, told from its committed files alone.
//!
//! `projects` finds what `ecosystems.toml` describes, and gives each its tests. `further` adds checks from CI and from
//! tool settings, and `uncovered` names what is left of CI. Both go by `vocabulary.toml`.

mod action;
mod catalog;
mod ci;
mod files;
mod further;
mod patterns;
mod projects;
mod scope;
mod scripts;
mod shell;
#[cfg(test)]
mod tests;
mod uncovered;
mod vocabulary;

use std::collections::BTreeMap;
use std::rc::Rc;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;

use crate::model::{Commands, NamedCommand};
use crate::{Result, text};
pub use catalog::{cache_names, manifests, output_dirs};
pub use files::Tree;
use files::{Files, join};
use shell::in_dir;
#[cfg(test)]
pub use tests::Listed;
pub use uncovered::uncovered;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detected {
    /// The checks that run tests come first. The others are optional.
    pub commands: Commands,
    /// Whether a test check is a mere rule of Make's or just's, which may do anything.
    pub is_guess: bool,
    /// What must be on `PATH`.
    pub programs: Vec<String>,
    /// For each test check, the globs of the source files that it should run, if there are any.
    pub test_files: BTreeMap<String, Vec<String>>,
}

/// The commands of the outermost projects of each ecosystem. Nothing if none of them has tests.
pub fn detect(tree: &dyn Tree) -> Result<Option<Detected>> {
    let files = Files::new(tree);
    let jobs = ci::jobs(&files);
    let ci: Vec<_> = jobs.iter().map(|job| Rc::new(job.text())).collect();
    let projects = projects::find(&files, &ci);
    if projects.is_empty() {
        return files.vouch_for(None);
    }
    let has_one_suite = projects.iter().filter(|project| project.test.is_some()).count() == 1;

    let mut detected = Detected::default();
    let mut installs = Vec::new();
    let mut setups = Vec::new();
    let mut checks: Vec<NamedCommand> = Vec::new();
    for project in &projects {
        let scope = &project.scope;
        let ecosystem = scope.ecosystem;
        add_new(&mut installs, scope.get(&ecosystem.install).map(|install| in_dir(&scope.home, &install)));
        add_new(&mut setups, scope.get(&ecosystem.setup).map(|setup| in_dir(&scope.folder, &setup)));
        let needs = scope.get(&ecosystem.needs).unwrap_or_default();
        add_new(&mut detected.programs, needs.split_whitespace().map(str::to_owned));
        let Some(test) = &project.test else { continue };
        let name = match scope.get(&ecosystem.name) {
            Some(name) if !has_one_suite => join(&scope.folder, &name),
            _ => "tests".to_owned(),
        };
        let name = text::first_free(&name, |name| checks.iter().all(|check| check.name != name));
        let test_files = scope.test_files();
        if !test_files.is_empty() {
            detected.test_files.insert(name.clone(), test_files);
        }
        detected.is_guess |= ecosystem.is_guess;
        checks.push(NamedCommand::new(name, test));
    }
    further::add(&mut checks, &projects, &jobs, &files);
    detected.commands = Commands { install: in_turn(&installs), setup: in_turn(&setups), checks };
    files.vouch_for(Some(detected))
}

fn add_new(all: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}

fn in_turn(commands: &[String]) -> Option<String> {
    (!commands.is_empty()).then(|| commands.join(" && "))
}

/// Whether a project has yet to be started.
pub fn is_blank(tree: &dyn Tree) -> Result<bool> {
    let is_paperwork = |name: &str| {
        name.starts_with('.') || name.starts_with("LICEN") || name.ends_with(".md") || name == super::PROJECT_FILE
    };
    Ok(tree.entries("")?.iter().all(|(name, _)| is_paperwork(name)))
}

/// A commented project file with `commands`, or with none.
pub fn first_file(commands: Option<&Commands>) -> Result<String> {
    let mut templates = minijinja::Environment::new();
    templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    templates.add_filter("toml", |text: &str| toml::Value::from(text).to_string());
    Ok(templates.render_str(include_str!("first.toml.j2"), Serde(commands.cloned().unwrap_or_default()))?)
}

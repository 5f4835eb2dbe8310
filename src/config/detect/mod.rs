//! The usual commands of a project, told from its files.

mod folder;
mod names;
mod node;
mod python;
#[cfg(test)]
mod tests;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;

use crate::Result;
use crate::model::{Commands, NamedCommand};
pub use folder::Tree;
use folder::{Folder, Tool};
pub use names::{CACHE_NAMES, MANIFESTS, OUTPUT_DIRS};

/// How far below the root a project is looked for.
const DEEPEST_PROJECT: usize = 2;

type Finder = fn(&Folder) -> Result<Option<Tool>>;

const ECOSYSTEMS: [Finder; 4] = [cargo, node::find, python::find, go];

/// The commands of the outermost projects of each ecosystem. Nothing if there is no check among them.
pub fn detect(tree: &dyn Tree) -> Result<Option<Commands>> {
    let mut found = Vec::new();
    search(&Folder::root(tree)?, [true; 4], DEEPEST_PROJECT, &mut found)?;
    let mut installs = Vec::new();
    let mut checks = Vec::new();
    for (path, Tool { name, install, check }) in found {
        installs.extend(install.filter(|install| !installs.contains(install)));
        let name = format!("{path}/{name}").trim_start_matches('/').to_owned();
        checks.extend(check.map(|run| NamedCommand::new(name, run)));
    }
    if let [only] = &mut checks[..] {
        only.name = "tests".to_owned();
    }
    let install = Some(installs.join(" && ")).filter(|all| !all.is_empty());
    Ok((!checks.is_empty()).then_some(Commands { install, setup: None, checks }))
}

/// `wanted` says of each ecosystem whether no folder above has a check for it.
fn search(folder: &Folder, mut wanted: [bool; 4], depth: usize, found: &mut Vec<(String, Tool)>) -> Result<()> {
    let mut tools = Vec::new();
    for (find, is_wanted) in ECOSYSTEMS.iter().zip(&mut wanted).filter(|(_, is_wanted)| **is_wanted) {
        let tool = find(folder)?;
        *is_wanted = tool.as_ref().is_none_or(|tool| tool.check.is_none());
        tools.extend(tool);
    }
    let is_within_a_project = found.iter().any(|(path, _)| folder.is_within(path));
    let has_check = |tools: &[Tool]| tools.iter().any(|tool| tool.check.is_some());
    if !has_check(&tools) && !is_within_a_project {
        tools.extend(task_runner(folder, "make", ["GNUmakefile", "makefile", "Makefile"])?);
    }
    if !has_check(&tools) && !is_within_a_project {
        tools.extend(task_runner(folder, "just", ["justfile", "Justfile", ".justfile"])?);
    }
    if has_check(&tools) {
        found.extend(tools.into_iter().map(|tool| (folder.path.clone(), tool)));
    }
    let mut inner = folder.dirs.iter().filter(|dir| depth > 0 && !folder::is_aside(dir) && !folder::is_for_tests(dir));
    inner.try_for_each(|dir| search(&folder.enter(dir)?, wanted, depth - 1, found))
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

fn cargo(folder: &Folder) -> Result<Option<Tool>> {
    let install = if folder.has("Cargo.lock") { "cargo fetch --locked" } else { "cargo fetch" };
    Ok(folder.has("Cargo.toml").then(|| folder.tool("cargo", Some(install), Some("cargo test --workspace"))))
}

fn go(folder: &Folder) -> Result<Option<Tool>> {
    Ok(folder.has("go.mod").then(|| folder.tool("go", Some("go mod download"), Some("go test ./..."))))
}

fn task_runner(folder: &Folder, name: &'static str, files: [&str; 3]) -> Result<Option<Tool>> {
    let Some(file) = files.into_iter().find(|file| folder.has(file)) else { return Ok(None) };
    let rules = folder.text(file)?;
    let heads = rules.lines().filter(|line| !line.starts_with([' ', '\t', '#'])).filter_map(|it| it.split_once(':'));
    let heads: Vec<_> = heads.filter(|(head, rest)| !head.contains('=') && !rest.starts_with(['=', ':'])).collect();
    let names = |words: &str, goal: &str| words.split_whitespace().any(|word| word.trim_start_matches('@') == goal);
    Ok(["test", "check"].into_iter().find(|goal| heads.iter().any(|(head, _)| names(head, goal))).map(|goal| {
        // Make would call a goal up to date, and run nothing, if a directory has its name.
        let is_phony = heads.iter().any(|(head, goals)| head.trim() == ".PHONY" && names(goals, goal));
        let is_shadowed = name == "make" && !is_phony && (folder.dirs.contains(goal) || folder.has(goal));
        folder.tool(name, None, Some(&format!("{name}{} {goal}", if is_shadowed { " -B" } else { "" })))
    }))
}

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Exit, output};
use crate::agents::{self, setup::OWN_SKILL};
use crate::project::Project;
use crate::{Context, Result, refuse, text};

const SKILL: &str = include_str!("../../prompts/skill.md");
/// By this, every version of the file is known for ours.
const MARK: &str = "Installed by `supervisor skill install`";

/// Teach your own Claude Code and Codex to hand work to the supervisor
///
/// The skill goes to `~/.claude/skills` and `~/.agents/skills`, and never replaces one of your own. It tells the agent
/// to leave approving, overriding and landing to you. That is only an instruction; to enforce it, deny those commands
/// in the agent's own permissions.
///
/// With --json: `files`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Add the skill to both, for all projects, or bring it up to date
    Install,
    /// Remove it from both
    Uninstall,
}

pub fn run(command: Command, json: bool) -> Result<Exit> {
    let env = Project::environment()?;
    let dirs = agents::adapters().filter_map(|adapter| adapter.skills_dir(&env));
    let files: Vec<_> = dirs.map(|dir| dir.join(OWN_SKILL).join("SKILL.md")).collect();
    let (verb, files) = match command {
        Command::Install => ("Installed", install(files)?),
        Command::Uninstall => ("Removed", uninstall(files)?),
    };
    output::report(json, &json!({"files": files}), || {
        let lines: Vec<_> = files.iter().map(|file| text::inline(&format!("{verb} {}", file.display()))).collect();
        if lines.is_empty() { "The skill is not installed.".to_owned() } else { lines.join("\n") }
    })?;
    Ok(Exit::Done)
}

fn is_ours(file: &Path) -> bool {
    std::fs::read_to_string(file).is_ok_and(|content| content.contains(MARK))
}

fn install(files: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if let Some(file) = files.iter().find(|file| file.exists() && !is_ours(file)) {
        let file = file.display();
        refuse!("{file} is a skill of your own", "Give its directory another name, and install again.");
    }
    for file in &files {
        let written = std::fs::create_dir_all(file.with_file_name("")).and_then(|()| std::fs::write(file, SKILL));
        written.cannot(format_args!("write {}", file.display()))?;
    }
    Ok(files)
}

fn uninstall(files: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut removed = Vec::new();
    for file in files {
        // One directory of skills may be a link to the other.
        if is_ours(&file) {
            std::fs::remove_file(&file).cannot(format_args!("remove {}", file.display()))?;
            // It stays if the user has put anything else there.
            let _ = std::fs::remove_dir(file.with_file_name(""));
            removed.push(file);
        }
    }
    Ok(removed)
}

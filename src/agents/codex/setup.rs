//! Where Codex keeps a user's and a project's setup.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::user_config;
use crate::Result;
use crate::agents::json;
use crate::agents::setup::{Automation, Folder, Holds, Setup, Sources};
use crate::os::Env;

const PROJECT_CONFIG: &str = ".codex/config.toml";
const PROJECT_HOOKS: &str = ".codex/hooks.json";
const SKILLS: &str = ".agents/skills";

/// All that it loads from its home as the user's, but for the files that are written anew at each start.
pub const SEALED: &[&str] = &[
    ".agents/skills/",
    ".codex/skills/",
    ".codex/prompts/",
    ".codex/agents/",
    ".codex/rules/",
    ".codex/AGENTS.md",
    ".codex/AGENTS.override.md",
    ".codex/.env",
];

/// Those under a `.codex`.
fn folders_in(dir: &Path) -> [Folder; 3] {
    [
        Folder::new(Holds::Skills, dir.join("skills"), SKILLS),
        Folder { extension: "toml", ..Folder::new(Holds::Subagents, dir.join("agents"), ".codex/agents") },
        Folder { extension: "rules", ..Folder::new(Holds::Rules, dir.join("rules"), ".codex/rules") },
    ]
}

pub fn project_folders() -> Vec<Folder> {
    [Folder::new(Holds::Skills, SKILLS, SKILLS)].into_iter().chain(folders_in(Path::new(".codex"))).collect()
}

pub fn folders(sources: &Sources) -> Vec<Folder> {
    let dir = sources.env.dir("CODEX_HOME", ".codex");
    let mut folders = project_folders();
    folders.push(Folder::new(Holds::Skills, sources.env.home().join(SKILLS), SKILLS));
    folders.extend(folders_in(&dir));
    let prompts = Folder::new(Holds::Commands, dir.join("prompts"), ".codex/prompts");
    folders.push(Folder { prefix: "prompts:".to_owned(), ..prompts });
    for (name, path) in plugins(sources.env) {
        let folder = Folder::new(Holds::Skills, path.join("skills"), format!("{SKILLS}/{name}"));
        folders.push(Folder { prefix: format!("{name}:"), ..folder });
    }
    folders
}

/// Those that are turned on, each with the directory of the version that was installed last.
fn plugins(env: &Env) -> Vec<(String, PathBuf)> {
    let cache = env.dir("CODEX_HOME", ".codex").join("plugins/cache");
    let plugin = |(id, settings): (&String, &Value)| {
        let (name, market) = id.split_once('@').filter(|_| settings["enabled"] != false)?;
        let versions = cache.join(market).join(name).read_dir().ok().filter(|_| json::is_plain_name(name))?;
        let latest = versions.flatten().max_by_key(|version| version.metadata().and_then(|it| it.modified()).ok())?;
        Some((name.to_owned(), latest.path()))
    };
    user_config::read(env)["plugins"].as_object().into_iter().flatten().filter_map(plugin).collect()
}

pub fn add_settings(sources: &Sources, setup: &mut Setup) -> Result<()> {
    if let Err(error) = toml::from_str::<Value>(&sources.committed(PROJECT_CONFIG)?) {
        setup.leave_out(format!("{PROJECT_CONFIG}: it is no TOML ({})", error.message()), "Mend it, and commit that.");
    }
    let config = user_config::read(sources.env);
    let turned_off = config["skills"]["config"].as_array().into_iter().flatten().filter(|it| it["enabled"] == false);
    setup.turned_off.extend(turned_off.filter_map(|skill| Path::new(skill["path"].as_str()?).canonicalize().ok()));
    if config["hooks"].is_object() || sources.env.dir("CODEX_HOME", ".codex").join("hooks.json").exists() {
        let next = "Commit those that builders need in the project's .codex/hooks.json.";
        setup.leave_out("your own hooks: they are written for your machine, outside a sandbox", next);
    }
    if config["shell_environment_policy"]["set"].is_object() {
        let next = "Export those that builders need, and name them in `sandbox.env`.";
        setup.leave_out("the variables in your own config.toml: they may hold credentials", next);
    }
    Ok(())
}

pub fn automation(sources: &Sources) -> Result<Automation> {
    let config: Value = toml::from_str(&sources.committed(PROJECT_CONFIG)?).unwrap_or_default();
    let file = sources.committed_json(PROJECT_HOOKS)?;
    let hooks = if file["hooks"].is_object() { &file["hooks"] } else { &config["hooks"] };
    Automation::new("Codex", hooks, &config["shell_environment_policy"]["set"], &config["mcp_servers"])
        .with_scripts_in(".codex/hooks", sources)
}

/// Its own list would have the worktree's skills too.
pub fn list_of_skills(setup: &Setup, home: &Path) -> String {
    let mut list = String::new();
    for skill in setup.definitions.iter().filter(|it| it.holds == Holds::Skills) {
        let description = crate::text::headline(&setup.description_of(skill), 500);
        list += &format!("- {}: {description} ({})\n", skill.name, home.join(&skill.path).display());
    }
    if list.is_empty() {
        return list;
    }
    format!(
        "\n# Skills\n\nWhen the task names one of these or fits its description, read its file and follow it.\n\n{list}"
    )
}

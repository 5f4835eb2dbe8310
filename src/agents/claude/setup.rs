//! Where Claude Code keeps a user's and a project's setup.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::login;
use crate::agents::json;
use crate::agents::setup::{Automation, Folder, Holds, Setup, Sources, files_under};
use crate::os::Env;
use crate::{Result, text};

const PROJECT_SETTINGS: &str = ".claude/settings.json";
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";
const PLUGINS: &str = ".claude/own-plugins";
/// The settings that are carried over as they are.
const KEPT: [&str; 3] = ["attribution", "includeCoAuthoredBy", "skillOverrides"];
const MOST_RULES: usize = 500;
const KINDS: [(Holds, &str); 3] =
    [(Holds::Skills, "skills"), (Holds::Commands, "commands"), (Holds::Subagents, "agents")];

/// All that it loads from its home as the user's.
pub const SEALED: &[&str] = &[
    ".claude/skills/",
    ".claude/commands/",
    ".claude/agents/",
    ".claude/own-plugins/",
    ".claude/rules/",
    ".claude/output-styles/",
    ".claude/workflows/",
    ".claude/CLAUDE.md",
    ".claude/settings.json",
];

pub fn users_dir(env: &Env) -> PathBuf {
    env.dir("CLAUDE_CONFIG_DIR", ".claude")
}

pub fn instructions(env: &Env) -> Vec<PathBuf> {
    let dir = users_dir(env);
    let rules = files_under(&dir.join("rules"), MOST_RULES).into_iter().filter(|(name, _)| name.ends_with(".md"));
    [dir.join("CLAUDE.md")].into_iter().chain(rules.map(|(_, path)| path)).collect()
}

pub fn project_folders() -> Vec<Folder> {
    KINDS.map(|(holds, dir)| Folder::new(holds, format!(".claude/{dir}"), format!(".claude/{dir}"))).into()
}

/// Of two with one name, it takes the user's skill or command, and the project's subagent.
pub fn folders(sources: &Sources) -> Vec<Folder> {
    let users =
        KINDS.map(|(holds, dir)| Folder::new(holds, users_dir(sources.env).join(dir), format!(".claude/{dir}")));
    let (mut folders, later): (Vec<_>, _) = project_folders().into_iter().partition(|it| it.holds == Holds::Subagents);
    folders.extend(users);
    folders.extend(later);
    for (name, path) in plugins(sources) {
        for (holds, dir) in KINDS {
            let folder = Folder::new(holds, path.join(dir), format!("{PLUGINS}/{name}/{dir}"));
            folders.push(Folder { prefix: format!("{name}:"), ..folder });
        }
    }
    folders
}

/// The user's, the project's, and the user's for this project. A later one overrides an earlier.
fn layers(sources: &Sources) -> [Value; 3] {
    let local = sources.local(LOCAL_SETTINGS).map(|path| json::file(&path));
    [
        login::settings(sources.env),
        sources.committed_json(PROJECT_SETTINGS).unwrap_or_default(),
        local.unwrap_or_default(),
    ]
}

/// Those that the user has installed and that are turned on here, each with its directory.
fn plugins(sources: &Sources) -> Vec<(String, PathBuf)> {
    let layers = layers(sources);
    let installed = json::file(&users_dir(sources.env).join("plugins/installed_plugins.json"));
    let applies = |it: &&Value| it["projectPath"].as_str().is_none_or(|path| Path::new(path) == sources.repo.root());
    let plugin = |(id, installations): (&String, &Value)| {
        let is_enabled = layers.iter().rev().find_map(|layer| layer["enabledPlugins"][id].as_bool())?;
        let path = PathBuf::from(installations.as_array()?.iter().find(applies)?["installPath"].as_str()?);
        let name = id.split('@').next().filter(|name| json::is_plain_name(name))?;
        (is_enabled && path.is_absolute()).then(|| (name.to_owned(), path))
    };
    installed["plugins"].as_object().into_iter().flatten().filter_map(plugin).collect()
}

pub fn add_settings(sources: &Sources, setup: &mut Setup) -> Result<()> {
    for path in [PROJECT_SETTINGS, ".mcp.json"] {
        let content = sources.committed(path)?;
        if let Some(error) = serde_json::from_str::<Value>(&content).err().filter(|_| !content.trim().is_empty()) {
            setup.leave_out(format!("{path}: it is no JSON ({error})"), "Mend it, and commit that.");
        }
    }
    let layers = layers(sources);
    for layer in &layers {
        let rules = layer["permissions"]["deny"].as_array().into_iter().flatten();
        setup.deny.extend(rules.filter_map(json::optional_string));
        for key in KEPT.into_iter().filter(|key| !layer[key].is_null()) {
            setup.settings.insert(key.to_owned(), layer[key].clone());
        }
    }

    let [users, _, local] = &layers;
    let has = |key: &str| [users, local].iter().any(|layer| layer[key].as_object().is_some_and(|it| !it.is_empty()));
    if has("hooks") {
        let next = "Commit those that builders need in the project's .claude/settings.json.";
        setup.leave_out("your own hooks: they are written for your machine, outside a sandbox", next);
    }
    if has("env") {
        let next = "Export those that builders need, and name them in `sandbox.env`.";
        setup.leave_out("the `env` of your own settings, but for a gateway's: it may hold credentials", next);
    }
    let mut automating = Vec::new();
    for (name, path) in plugins(sources) {
        setup.plugins.push(format!("{PLUGINS}/{name}"));
        if ["hooks", ".mcp.json"].iter().any(|part| path.join(part).exists()) {
            automating.push(name);
        }
    }
    if !automating.is_empty() {
        let names = text::listed(automating);
        let next = "Define a server that builders need under [mcp] in your config.toml.";
        setup
            .leave_out(format!("the hooks and servers of your plugins {names}: they are not made for a sandbox"), next);
    }
    Ok(())
}

pub fn automation(sources: &Sources) -> Result<Automation> {
    let settings = sources.committed_json(PROJECT_SETTINGS)?;
    let servers = sources.committed_json(".mcp.json")?;
    Automation::new("Claude Code", &settings["hooks"], &settings["env"], &servers["mcpServers"])
        .with_scripts_in(".claude/hooks", sources)
}

pub fn users_servers(env: &Env, root: &Path) -> Map<String, Value> {
    let state = json::file(&env.path("CLAUDE_CONFIG_DIR").unwrap_or(env.home()).join(".claude.json"));
    let tables = [&state["mcpServers"], &state["projects"][root.to_string_lossy().as_ref()]["mcpServers"]];
    tables.into_iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
}

/// In a rule, `/path` starts from where its settings are, and ours are not in the project.
pub fn anchored(rule: &str, work: &Path) -> String {
    match rule.split_once("(/") {
        Some((tool @ ("Read" | "Edit" | "Write"), path)) if !path.starts_with('/') => {
            format!("{tool}(/{}/{path}", work.display())
        }
        _ => rule.to_owned(),
    }
}

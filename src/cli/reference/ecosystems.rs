//! What is known of ecosystems, test runners, agents and roles.

use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};

use super::schema::variants;
use crate::config::{Config, Listed, UserFiles, detect};
use crate::model::{AgentTool, RoleKind};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Examples {
    ecosystem: Vec<Ecosystem>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ecosystem {
    title: String,
    about: String,
    /// The files of each, as [`Listed`] takes them.
    projects: Vec<Vec<String>>,
}

pub fn facts() -> Value {
    let catalog = data("src/config/detect/ecosystems.toml");
    let examples: Examples = toml::from_str(include_str!("examples.toml")).unwrap();
    let known = catalog["ecosystem"].as_array().unwrap();
    assert_eq!(examples.ecosystem.len(), known.len(), "examples.toml needs a table for each ecosystem");
    let config = Config::layered(None, &UserFiles::default(), None, Vec::new()).unwrap();
    let roles = config.roles.keys().map(|name| (name.as_str(), data(&format!("roles/{name}.toml"))));
    json!({
        "asides": catalog["asides"],
        "ecosystems": examples.ecosystem.iter().map(ecosystem).collect::<Vec<_>>(),
        "runners": data("src/runners/runners.toml"),
        "acp": data("src/config/acp.toml"),
        "role_kinds": variants::<RoleKind>(),
        "roles": roles.collect::<Value>(),
        "routes": config.routes,
        "profiles": data("roles/profiles.toml"),
        "tools": variants::<AgentTool>(),
    })
}

fn data(path: &str) -> Value {
    toml::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

fn ecosystem(Ecosystem { title, about, projects }: &Ecosystem) -> Value {
    json!({"title": title, "about": about, "projects": projects.iter().map(|it| project(it)).collect::<Vec<_>>()})
}

/// With the commands that detection gives it.
fn project(files: &[String]) -> Value {
    let files: Vec<_> = files.iter().map(String::as_str).collect();
    let detected = detect(&Listed(&files)).unwrap().unwrap_or_else(|| panic!("nothing is detected in {files:?}"));
    let paths: Vec<_> = files.iter().filter_map(|file| file.split(':').next()).collect();
    json!({"files": paths, "commands": detected.commands})
}

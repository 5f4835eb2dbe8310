//! The ACP agents that work without being declared.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::model::{Agent, AgentKind};

pub static ACP: LazyLock<Catalog> =
    LazyLock::new(|| toml::from_str(include_str!("acp.toml")).expect("our presets are valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalog {
    /// Of files and directories, at any depth.
    pub hidden_names: Vec<String>,
    /// Of those in any `.github`.
    pub hidden_in_github: Vec<String>,
    pub presets: BTreeMap<String, Preset>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    pub package: String,
    command: Vec<String>,
    pub logins: Vec<PresetLogin>,
    /// It ends a failed turn as if all were well, after one last piece of text that starts with this.
    pub error_prefix: Option<String>,
    pub when: Option<String>,
    pub vars: BTreeMap<String, String>,
    #[serde(default)]
    pub files: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PresetLogin {
    #[serde(default)]
    pub provider: String,
    /// The variable in which the program looks for it.
    pub key: String,
    #[serde(default)]
    pub endpoints: Vec<String>,
    #[serde(default)]
    pub is_subscription: bool,
}

impl Catalog {
    /// By the name of its program.
    pub fn preset_of(&self, agent: &Agent) -> Option<&Preset> {
        let program = Path::new(agent.command.first()?).file_stem()?.to_str()?;
        self.presets.get(program).filter(|_| agent.kind == AgentKind::Acp)
    }

    pub(super) fn agents(&self) -> impl Iterator<Item = (String, Agent)> {
        self.presets.keys().map(|name| (name.clone(), self.complete(name, Agent::of_kind(AgentKind::Acp))))
    }

    /// One that is declared under a preset's name need not repeat its command.
    pub(super) fn complete(&self, name: &str, agent: Agent) -> Agent {
        match self.presets.get(name) {
            Some(preset) if agent.kind == AgentKind::Acp && agent.command.is_empty() => {
                Agent { command: preset.command.clone(), ..agent }
            }
            _ => agent,
        }
    }
}

//! Roles, and the agents that play them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::RoleName;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RoleKind {
    /// Yields a snapshot.
    Writer,
    /// Yields findings.
    Judge,
}

/// A role with everything settled: who plays it, and with what instructions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Role {
    pub name: RoleName,
    pub kind: RoleKind,
    pub agent_name: String,
    pub agent: Agent,
    pub effort: Option<String>,
    pub prompt: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub kind: AgentKind,
    pub program: Option<PathBuf>,
    #[serde(default)]
    pub command: Vec<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
}

impl Agent {
    pub fn of_kind(kind: AgentKind) -> Self {
        Self { kind, program: None, command: Vec::new(), model: None, base_url: None, api_key_env: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentKind {
    Claude,
    Codex,
    Command,
}

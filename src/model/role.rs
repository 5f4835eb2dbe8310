//! Roles, and the agents that play them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Globs, Hash, RoleName};

/// In the order that a route has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RoleKind {
    /// Yields a document.
    Reader,
    /// Yields a snapshot.
    Writer,
    /// Yields findings.
    Judge,
}

/// What a reader's document is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Yields {
    #[default]
    Text,
    Plan,
    /// Choices, each with its owner. The user's become questions.
    Choices,
}

/// What an agent can ask of the supervisor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentTool {
    AskUser,
    Message,
    RequestPaths,
    RunChecks,
}

/// An MCP server of the user's: a program in the sandbox, or an address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    pub command: Vec<String>,
    pub url: Option<String>,
    /// The names of the variables that it needs.
    pub env: Vec<String>,
}

/// A role with everything settled: who plays it, and with what instructions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Role {
    pub name: RoleName,
    pub about: String,
    pub kind: RoleKind,
    pub yields: Yields,
    pub agent_name: String,
    pub agent: Agent,
    pub effort: Option<String>,
    pub fallback: Option<Fallback>,
    pub prompt: String,
    pub prompt_sha256: Hash,
    /// All that a writer may write. Empty means anything.
    pub writes: Globs,
    /// Its files are tests: they must make a check fail, and no later writer may change them.
    pub must_fail: bool,
    pub tools: Vec<AgentTool>,
    pub web: bool,
    pub mcp: BTreeMap<String, McpServer>,
}

/// Who plays a role while its own agent is under a usage limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fallback {
    pub agent_name: String,
    pub agent: Agent,
    pub effort: Option<String>,
}

impl Role {
    /// With its fallback in its own agent's place, if that is the one named.
    pub fn as_played_by(&self, name: &str) -> Self {
        match self.fallback.clone().filter(|fallback| fallback.agent_name == name) {
            Some(Fallback { agent_name, agent, effort }) => Self { agent_name, agent, effort, ..self.clone() },
            None => self.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub kind: AgentKind,
    pub program: Option<PathBuf>,
    #[serde(default)]
    pub command: Vec<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    /// The agent that stands in while this one is under a usage limit.
    pub fallback: Option<String>,
}

impl Agent {
    pub fn of_kind(kind: AgentKind) -> Self {
        Self {
            kind,
            program: None,
            command: Vec::new(),
            model: None,
            base_url: None,
            api_key_env: None,
            fallback: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum AgentKind {
    Claude,
    Codex,
    Command,
    Acp,
}

impl AgentKind {
    /// Otherwise no budget applies to an agent until it has reported some.
    pub fn always_reports_usage(self) -> bool {
        matches!(self, Self::Claude | Self::Codex)
    }
}

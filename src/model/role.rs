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
    /// It works in a throwaway checkout of the base, and yields a document that all later agents get.
    Reader,
    /// It works in the change's worktree, and yields a snapshot.
    Writer,
    /// It is a reviewer: it works in a throwaway checkout of the candidate, and yields findings.
    Judge,
}

/// What a reader's document is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Yields {
    /// Prose, which is the default.
    #[default]
    Text,
    /// A plan of changes.
    Plan,
    /// Choices, each with its owner. Those that are the user's become questions.
    Choices,
}

/// What an agent can ask of the supervisor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentTool {
    /// Opens a question for the user. The answer comes with the agent's next turn.
    AskUser,
    /// Gives another change's agent a note at its next turn, and reopens that change if it had finished. The note is no
    /// part of the task. A change can receive 20.
    Message,
    /// Asks for more scope. The `authority` role weighs that if a planner set the scope. Otherwise, or if the choice is
    /// the user's, the user is asked.
    RequestPaths,
    /// Runs the project's checks on a snapshot of the files. The supervisor runs them, so the results count as
    /// evidence. A check that failed runs again.
    RunChecks,
}

/// An MCP server of the user's: a program in the sandbox, or an address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    /// A program and its arguments, which run in the sandbox. Give either this or `url`.
    pub command: Vec<String>,
    /// The address of a remote server, which the roles that have it may reach.
    pub url: Option<String>,
    /// The names of the variables that it needs. The agent can then read them too.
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
    /// How the supervisor speaks to it.
    pub kind: AgentKind,
    /// The path of Claude Code or Codex, if that is not `claude` or `codex` on `PATH`.
    pub program: Option<PathBuf>,
    /// The program and arguments of an `acp` or a `command` agent. The program is an absolute path, a `~/` path or a
    /// name on `PATH`. Other files that it needs go in `sandbox.read`.
    #[serde(default)]
    pub command: Vec<String>,
    /// Its model, for the roles that name none.
    pub model: Option<String>,
    /// Its endpoint, in place of the vendor's. The sandbox lets it reach that host.
    pub base_url: Option<String>,
    /// The variable that holds its key. No other login stands in for it.
    pub api_key_env: Option<String>,
    /// The agent that stands in during a usage limit or an outage. That agent's own `fallback` is not followed.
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
    /// Claude Code.
    Claude,
    /// The Codex CLI.
    Codex,
    /// Any program that reads its prompt on stdin.
    Command,
    /// Any program that speaks version 1 of the Agent Client Protocol.
    Acp,
}

impl AgentKind {
    /// Otherwise no budget applies to an agent until it has reported some.
    pub fn always_reports_usage(self) -> bool {
        matches!(self, Self::Claude | Self::Codex)
    }
}

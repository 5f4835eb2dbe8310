//! What agents did, and what they and the user were refused.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Hash, Reason, SessionId};

/// An agent's own account of a command or other tool that it called.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    pub session: SessionId,
    /// Tells it from other calls, however often it is reported.
    pub call: String,
    /// `Bash` for any agent's shell.
    pub tool: String,
    /// The command, or what the tool was used on. Only the start, if there is a `whole`.
    pub input: String,
    /// A long input, stored by its hash.
    pub whole: Option<Hash>,
    pub by_sub_agent: bool,
}

impl ToolCall {
    pub const SHELL: &str = "Bash";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub by: Refuser,
    /// Absent when it was not an agent that was refused.
    pub session: Option<SessionId>,
    /// Tells a CLI's refusal from others, however often it is reported.
    pub call: Option<String>,
    pub text: String,
    /// The gate's.
    pub reasons: Vec<Reason>,
}

impl Refusal {
    pub fn new(by: Refuser, session: Option<SessionId>, text: impl Into<String>) -> Self {
        Self { by, session, call: None, text: text.into(), reasons: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Refuser {
    Gate,
    /// Of a call to one of its own tools.
    Supervisor,
    /// The agent's own program, by its permissions.
    Cli,
    /// The sandbox's.
    Proxy,
}

//! One agent process in one role, and the ways in which it can end.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentKind, Hash, RoleKind, RoleName, SessionId, Spending};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionStart {
    pub session: SessionId,
    pub role: RoleName,
    pub role_kind: RoleKind,
    pub agent: String,
    pub agent_kind: AgentKind,
    /// As configured. Each response says which one answered.
    pub model: Option<String>,
    /// A reviewer that is the very model that wrote the change.
    pub is_writers_model: bool,
    /// Which login pays, in words.
    pub login: Option<String>,
    pub is_subscription: bool,
    /// The agent's home directory, where its usage can still be read after a crash.
    pub home: PathBuf,
    pub attempt: u32,
    /// How many of the user's messages the prompt holds.
    pub messages: usize,
    /// The system part of the prompt. Absent when the turn went on in a program that had been given one.
    pub system: Option<Hash>,
    /// Absent when the user typed it.
    pub prompt: Option<Hash>,
    /// For an interactive turn, the session that opened its terminal.
    pub terminal: Option<SessionId>,
}

impl std::fmt::Display for SessionStart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on {}", self.role, self.agent)?;
        if let Some(model) = &self.model {
            write!(f, " ({model})")?;
        }
        if self.role_kind == RoleKind::Writer {
            write!(f, ", attempt {}", self.attempt)?;
        }
        if self.is_writers_model {
            write!(f, ", the builder's own model")?;
        }
        if let Some(login) = &self.login {
            write!(f, ", paid by {login}")?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct Session {
    pub start: SessionStart,
    pub conversation: Option<String>,
    /// Absent while it lives.
    pub ending: Option<Ending>,
    pub answer: Option<Hash>,
    pub spending: Spending,
    /// Its service has worked for it, whatever came later.
    pub has_used_tools: bool,
}

impl Session {
    pub fn new(start: SessionStart) -> Self {
        Self {
            start,
            conversation: None,
            ending: None,
            answer: None,
            spending: Spending::default(),
            has_used_tools: false,
        }
    }

    /// Whether its conversation cannot go on.
    pub fn has_spoilt_its_conversation(&self) -> bool {
        [How::ConversationLost, How::ConversationRejected, How::Refused].into_iter().any(|how| self.ended(how))
    }

    pub fn ended(&self, how: How) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.how == how)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ending {
    pub how: How,
    pub detail: String,
    /// How to mend the login, when that is the trouble.
    pub advice: Option<String>,
    /// When to try again, after a usage limit that ends by itself or in a long outage.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub resets_at: Option<Timestamp>,
}

impl Ending {
    pub fn new(how: How, detail: impl Into<String>) -> Self {
        Self { how, detail: detail.into(), advice: None, resets_at: None }
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self.how {
            How::Finished => "finished",
            How::Crashed => "crashed",
            How::TimedOut => "timed out",
            How::Silent => "was silent too long",
            How::Malformed => "gave no valid answer",
            How::NotLoggedIn => "is not logged in",
            How::RateLimited => "was rate-limited",
            How::Overloaded => "found the model overloaded or out of reach",
            How::UsageLimit => "reached the usage limit of its login",
            How::ConversationLost => "could not resume its conversation",
            How::ConversationRejected => "had its conversation rejected by the service",
            How::Refused => "was refused by the model's safeguards",
            How::UnknownModel => "asked for a model that the service does not have",
            How::Stopped => "was stopped",
        })?;
        if self.detail.is_empty() { Ok(()) } else { write!(f, ": {}", self.detail) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum How {
    Finished,
    Crashed,
    TimedOut,
    Silent,
    Malformed,
    NotLoggedIn,
    RateLimited,
    Overloaded,
    UsageLimit,
    ConversationLost,
    /// It is too long, or the service finds fault with its history.
    ConversationRejected,
    Refused,
    UnknownModel,
    Stopped,
}

impl How {
    /// Likely to pass by itself, soon.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::RateLimited | Self::Overloaded)
    }

    /// The agent had its chance and spoiled it.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Crashed | Self::TimedOut | Self::Silent | Self::Malformed)
    }
}

//! All that an agent can tell us, in the same terms for every kind.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::Value;

use crate::model::{Ending, Tokens};

#[derive(Debug, PartialEq)]
pub enum AgentEvent {
    // The course of a turn.
    /// The id to resume by. It comes back in `StartRequest::resume`, so an adapter gives only one that is safe there.
    ConversationOpened(String),
    /// An interactive turn has begun.
    Prompted {
        text: String,
        turn_id: String,
        transcript: PathBuf,
    },
    /// The user has broken it off, and the agent waits for their next prompt.
    Paused,
    /// Replaces any earlier answer.
    Answer(String),
    /// More of the answer.
    AnswerPart(String),
    /// Its own account of how the turn ended.
    Ended(Ending),
    /// The turn cannot succeed, though the program has not given up yet.
    Fatal(Ending),

    // For the stdin of an agent with a two-way protocol.
    Send(String),
    /// What breaks its turn off.
    SendOnStop(String),
    /// The turn has ended so, however the program exits.
    HangUp(Ending),

    // For people to read.
    Text(String),
    /// A tool call, in a line.
    ToolSummary(String),
    ToolResult(String),
    Warning(String),

    // For the record of tool calls. Each may come more than once, under the same id.
    ToolCalled {
        id: String,
        tool: String,
        input: String,
        by_sub_agent: bool,
    },
    /// By the agent's own program.
    ToolDenied {
        id: String,
        why: String,
    },

    // For the count of tokens.
    Response(Response),
    /// The tokens of a turn on one model, with those of requests that are reported in no other way.
    TokenTotal {
        model: String,
        tokens: Tokens,
    },
    /// The full name of the model that it asks for.
    ModelRequested(String),
    /// Another model answers from here on, though responses still bear the requested one's name.
    ModelRerouted(String),
    /// The latest response was only a summary, so the turn goes on.
    Compacted,
    /// It has met a usage limit.
    LimitedUntil(Timestamp),
}

impl AgentEvent {
    /// For a program that takes the id as an argument, where anything but a UUID could be read as a flag.
    pub(super) fn opened_if_uuid(id: &Value) -> Option<Self> {
        let id = id.as_str()?;
        let is_uuid = id.len() == 36 && !id.starts_with('-') && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        is_uuid.then(|| Self::ConversationOpened(id.to_owned()))
    }

    /// A call is known by what the tool was used on, and not by the content that it wrote.
    pub(super) fn tool_called(id: String, tool: &str, input: &Value, by_sub_agent: bool) -> Self {
        const SUBJECTS: [&str; 7] = ["command", "file_path", "notebook_path", "pattern", "url", "query", "description"];
        let subject = SUBJECTS.iter().filter(|_| !tool.starts_with("mcp__")).find_map(|key| input[key].as_str());
        let input = subject.or(input.as_str()).map_or_else(|| input.to_string(), str::to_owned);
        Self::ToolCalled { id, tool: tool.to_owned(), input, by_sub_agent }
    }
}

/// One may be reported many times, as it grows.
#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    /// Empty when only its place in a file tells it from others.
    pub id: String,
    /// Absent when this report does not repeat it.
    pub model: Option<String>,
    pub tokens: Tokens,
    pub stage: Stage,
    pub by_sub_agent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Arriving,
    /// Another request will follow.
    Continues,
    EndsTurn,
}

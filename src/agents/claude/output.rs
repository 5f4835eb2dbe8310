//! What Claude Code's output means. Its stdout and its logs, those of sub-agents too, have the same form for a message.

use serde_json::Value;

use super::{failure, tool_calls, usage};
use crate::agents::adapter::{AgentOutput, Decoder};
use crate::agents::event::AgentEvent;
use crate::agents::hooks;
use crate::agents::json::{self, string};
use crate::model::{Ending, How, RoleKind, SessionStart};

/// What it adds to the conversation, in the user's name, on Esc or Ctrl-C.
const INTERRUPTION: &str = "[Request interrupted by user";

pub struct ClaudeDecoder {
    role: RoleKind,
}

impl ClaudeDecoder {
    pub fn new(start: &SessionStart) -> Self {
        Self { role: start.role_kind }
    }
}

impl Decoder for ClaudeDecoder {
    fn decode(&mut self, output: AgentOutput) -> Vec<AgentEvent> {
        match output {
            AgentOutput::Stdout(lines) => json::decode_or_warn(lines, |entry| {
                let mut events = calls_and_usage(entry);
                events.extend(progress(entry, self.role));
                events
            }),
            AgentOutput::Hooks(lines) => hooks::entries(lines).flat_map(|entry| from_hook(&entry)).collect(),
            AgentOutput::Log { line, .. } => json::entries(line).flat_map(|entry| calls_and_usage(&entry)).collect(),
            AgentOutput::Transcript { turn_id, lines } => {
                let is_paused =
                    json::entries(lines).any(|entry| entry["promptId"] == turn_id && is_interruption(&entry));
                Vec::from_iter(is_paused.then_some(AgentEvent::Paused))
            }
        }
    }
}

fn from_hook(entry: &Value) -> Vec<AgentEvent> {
    match entry["hook_event_name"].as_str() {
        Some("StopFailure") => vec![AgentEvent::Ended(failure::read_hook(entry))],
        _ => hooks::decode(entry),
    }
}

fn calls_and_usage(entry: &Value) -> Vec<AgentEvent> {
    let by_sub_agent = entry["isSidechain"] == true || entry["parent_tool_use_id"].is_string();
    let mut events = tool_calls::decode(entry, by_sub_agent);
    events.extend(usage::decode(entry, by_sub_agent));
    events
}

fn is_interruption(entry: &Value) -> bool {
    string(&entry["message"]["content"][0]["text"]).starts_with(INTERRUPTION)
}

fn progress(entry: &Value, role: RoleKind) -> Vec<AgentEvent> {
    let blocks = || entry["message"]["content"].as_array().into_iter().flatten();
    match (entry["type"].as_str().unwrap_or_default(), entry["subtype"].as_str().unwrap_or_default()) {
        ("system", "init") => Vec::from_iter(AgentEvent::opened_if_uuid(&entry["session_id"])),
        ("system", "api_retry") if entry["error_status"] == 401 => {
            vec![AgentEvent::Fatal(Ending::new(How::NotLoggedIn, "the API answered 401"))]
        }
        ("system", "api_retry") => vec![AgentEvent::Warning(format!("trying again after {}", string(&entry["error"])))],
        ("system", "compact_boundary") => vec![AgentEvent::Warning("the conversation was compacted".to_owned())],
        ("rate_limit_event", _) if is_over_the_limit(&entry["rate_limit_info"]) => {
            let reset =
                entry["rate_limit_info"]["resetsAt"].as_i64().and_then(|it| jiff::Timestamp::from_second(it).ok());
            let detail = reset.map(|at| format!("it resets at {at}")).unwrap_or_default();
            vec![AgentEvent::Fatal(Ending { resets_at: reset, ..Ending::new(How::UsageLimit, detail) })]
        }
        ("assistant" | "user", _) => blocks().filter_map(read_block).collect(),
        ("result", _) => {
            let answer = match (role, &entry["structured_output"]) {
                (RoleKind::Writer | RoleKind::Reader, Value::Null) => string(&entry["result"]),
                (_, Value::Null) => String::new(),
                (_, structured) => structured.to_string(),
            };
            vec![AgentEvent::Answer(answer), AgentEvent::Ended(failure::read_result(entry))]
        }
        _ => Vec::new(),
    }
}

fn is_over_the_limit(info: &Value) -> bool {
    info["status"] == "rejected" && info["isUsingOverage"] != true
}

fn read_block(block: &Value) -> Option<AgentEvent> {
    match block["type"].as_str()? {
        "text" => Some(AgentEvent::Text(string(&block["text"]))),
        "tool_use" => {
            let subject =
                ["command", "file_path", "pattern", "description"].iter().find_map(|key| block["input"][key].as_str());
            Some(AgentEvent::ToolSummary(match block["name"].as_str()? {
                "Bash" => format!("$ {}", subject?),
                "StructuredOutput" => return None,
                tool => format!("{tool} {}", subject.unwrap_or_default()),
            }))
        }
        "tool_result" => {
            let result = block["content"].as_str().or(block["content"][0]["text"].as_str())?;
            (result != "Structured output provided successfully").then(|| AgentEvent::ToolResult(result.to_owned()))
        }
        _ => None,
    }
}

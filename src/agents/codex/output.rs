//! What Codex's output means. Only its logs have the usage of each response.

use serde_json::Value;

use super::failure::read_failure;
use super::tool_calls::{self, without_shell};
use crate::agents::adapter::{AgentOutput, Decoder};
use crate::agents::event::{AgentEvent, Response, Stage};
use crate::agents::hooks;
use crate::agents::json::{self, count, string};
use crate::model::{Ending, How, RoleKind, SessionId, SessionStart, Tokens};

pub struct CodexDecoder {
    session: SessionId,
    role: RoleKind,
    /// It logs a response's tool calls before its usage.
    has_called: bool,
}

impl Decoder for CodexDecoder {
    fn decode(&mut self, output: AgentOutput) -> Vec<AgentEvent> {
        let mut events = Vec::new();
        match output {
            AgentOutput::Stdout(lines) => {
                return json::decode_or_warn(lines, |entry| {
                    let call = tool_calls::from_stdout(entry, &self.session);
                    call.into_iter().chain(rerouting(entry)).chain(progress(entry, self.role)).collect()
                });
            }
            AgentOutput::Hooks(lines) => {
                for entry in hooks::entries(lines) {
                    events.extend(tool_calls::from_hook(&entry));
                    events.extend(hooks::decode(&entry));
                }
            }
            AgentOutput::Log { line, .. } => {
                for entry in json::entries(line) {
                    events.extend(tool_calls::denial_from_log(&entry));
                    events.extend(self.usage(&entry));
                }
            }
            AgentOutput::Transcript { turn_id, lines } => {
                events.extend(json::entries(lines).find_map(|entry| early_end(&entry["payload"], turn_id)));
            }
        }
        events
    }
}

impl CodexDecoder {
    pub fn new(start: &SessionStart) -> Self {
        Self { session: start.session.clone(), role: start.role_kind, has_called: false }
    }

    fn usage(&mut self, entry: &Value) -> Option<AgentEvent> {
        let payload = &entry["payload"];
        match entry["type"].as_str()? {
            "response_item" => {
                self.has_called |= payload["type"].as_str()?.ends_with("_call");
                None
            }
            "compacted" => Some(AgentEvent::Compacted),
            "token_usage_record" => {
                let [input, output, cache_read, cache_write] =
                    ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"]
                        .map(|key| count(&payload["usage"][key]));
                let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
                Some(AgentEvent::Response(Response {
                    // A gateway may give all of its responses one id.
                    id: format!("{} {}", payload["response_id"], payload["thread_token_usage"]["total_tokens"]),
                    model: Some(string(&payload["model"])),
                    tokens: Tokens { input, output, cache_read, cache_write, cache_write_1h: 0 },
                    stage: if std::mem::take(&mut self.has_called) { Stage::Continues } else { Stage::EndsTurn },
                    by_sub_agent: false,
                }))
            }
            _ => None,
        }
    }
}

fn rerouting(entry: &Value) -> Option<AgentEvent> {
    if entry["type"] != "item.completed" || entry["item"]["type"] != "error" {
        return None;
    }
    let route = entry["item"]["message"].as_str()?.strip_prefix("model rerouted: ")?;
    Some(AgentEvent::ModelRerouted(route.split_once(" -> ")?.1.split(' ').next()?.to_owned()))
}

/// No hook runs when a turn fails or is broken off.
fn early_end(payload: &Value, turn_id: &str) -> Option<AgentEvent> {
    if payload["turn_id"] != turn_id {
        return None;
    }
    match payload["type"].as_str()? {
        "task_complete" => Some(AgentEvent::Ended(read_failure(payload["error"]["message"].as_str()?))),
        "turn_aborted" => Some(AgentEvent::Paused),
        _ => None,
    }
}

fn progress(entry: &Value, role: RoleKind) -> Vec<AgentEvent> {
    let item = &entry["item"];
    match (entry["type"].as_str().unwrap_or_default(), item["type"].as_str().unwrap_or_default()) {
        ("thread.started", _) => Vec::from_iter(AgentEvent::opened_if_uuid(&entry["thread_id"])),
        ("item.started", "command_execution") => {
            vec![AgentEvent::ToolSummary(format!("$ {}", without_shell(&string(&item["command"]))))]
        }
        ("item.started", "mcp_tool_call") => vec![AgentEvent::ToolSummary(string(&item["tool"]))],
        ("item.completed", "command_execution") => vec![AgentEvent::ToolResult(string(&item["aggregated_output"]))],
        ("item.completed", "file_change") => {
            let edit = |change: &Value| {
                AgentEvent::ToolSummary(format!("{} {}", string(&change["kind"]), string(&change["path"])))
            };
            item["changes"].as_array().into_iter().flatten().map(edit).collect()
        }
        ("item.completed", "agent_message") => {
            let text = string(&item["text"]);
            let is_verdict = role != RoleKind::Writer && text.starts_with('{');
            (!is_verdict)
                .then(|| AgentEvent::Text(text.clone()))
                .into_iter()
                .chain([AgentEvent::Answer(text)])
                .collect()
        }
        ("item.completed", "error") => vec![AgentEvent::Warning(string(&item["message"]))],
        ("error", _) => vec![AgentEvent::Warning(string(&entry["message"]))],
        ("turn.completed", _) => vec![AgentEvent::Ended(Ending::new(How::Finished, ""))],
        ("turn.failed", _) => vec![AgentEvent::Ended(read_failure(&string(&entry["error"]["message"])))],
        _ => Vec::new(),
    }
}

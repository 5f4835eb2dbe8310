//! What Codex's output means. Only its logs have the usage of each response.

use serde_json::Value;

use super::failure::read_failure;
use super::tool_calls::{self, without_shell};
use crate::agents::adapter::{AgentOutput, Decoder};
use crate::agents::event::{AgentEvent, Response, Stage};
use crate::agents::hooks;
use crate::agents::json::{self, count, optional_string, string};
use crate::model::{Ending, How, RoleKind, SessionId, SessionStart, Tokens};

pub struct CodexDecoder {
    session: SessionId,
    role: RoleKind,
    /// It logs a response's tool calls before its usage.
    has_called: bool,
    /// That of the turn. Older versions do not repeat it with each response.
    model: Option<String>,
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
        Self { session: start.session.clone(), role: start.role_kind, has_called: false, model: None }
    }

    fn usage(&mut self, entry: &Value) -> Option<AgentEvent> {
        let payload = &entry["payload"];
        match entry["type"].as_str()? {
            "response_item" => {
                self.has_called |= payload["type"].as_str()?.ends_with("_call");
                None
            }
            "turn_context" => {
                self.model = optional_string(&payload["model"]);
                None
            }
            "compacted" => Some(AgentEvent::Compacted),
            "token_usage_record" => {
                let [input, output, cache_read, cache_write] =
                    ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"]
                        .map(|key| count(&payload["usage"][key]));
                let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
                let by_sub_agent = payload["session_id"].is_string() && payload["session_id"] != payload["thread_id"];
                let goes_on = std::mem::take(&mut self.has_called) || by_sub_agent;
                Some(AgentEvent::Response(Response {
                    // A gateway may give all of its responses one id.
                    id: format!("{} {}", payload["response_id"], payload["thread_token_usage"]["total_tokens"]),
                    model: optional_string(&payload["model"]).or(self.model.clone()),
                    tokens: Tokens { input, output, cache_read, cache_write, cache_write_1h: 0 },
                    stage: if goes_on { Stage::Continues } else { Stage::EndsTurn },
                    by_sub_agent,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_that_names_no_model_has_that_of_its_turn() {
        let mut decoder =
            CodexDecoder { session: SessionId::new("s1"), role: RoleKind::Judge, has_called: false, model: None };
        let mut model_after = |line: &str| {
            decoder.decode(AgentOutput::Log { offset: 0, line });
            let line = r#"{"type": "token_usage_record", "payload": {"usage": {"input_tokens": 1}}}"#;
            match decoder.decode(AgentOutput::Log { offset: 0, line }).pop() {
                Some(AgentEvent::Response(response)) => response.model,
                other => panic!("{other:?}"),
            }
        };
        assert_eq!(model_after("{}"), None);
        assert_eq!(model_after(r#"{"type": "turn_context", "payload": {"model": "gpt-5.5"}}"#).unwrap(), "gpt-5.5");
    }
}

//! The tools that Claude Code calls, and the calls that it denies.

use serde_json::Value;

use crate::agents::event::AgentEvent;
use crate::agents::json::string;

pub fn decode(entry: &Value, by_sub_agent: bool) -> Vec<AgentEvent> {
    // Other entries repeat messages without saying whose they were.
    if !matches!(entry["type"].as_str(), Some("assistant" | "user" | "result")) {
        return Vec::new();
    }
    let read_block = |block: &Value| match block["type"].as_str()? {
        "tool_use" if block["name"] != "StructuredOutput" => {
            Some(AgentEvent::tool_called(string(&block["id"]), block["name"].as_str()?, &block["input"], by_sub_agent))
        }
        "tool_result" if block["is_error"] == true => {
            let why = block["content"].as_str().or(block["content"][0]["text"].as_str())?;
            let why = why.trim_start_matches("<tool_use_error>").trim_end_matches("</tool_use_error>");
            // What follows is advice for the model.
            let why = why.split(" IMPORTANT:").next()?;
            let is_denial = entry["permissionDecision"]["decision"].as_str().is_some_and(|it| it != "accept")
                || why.starts_with("Error: No such tool available");
            is_denial.then(|| AgentEvent::ToolDenied { id: string(&block["tool_use_id"]), why: why.to_owned() })
        }
        _ => None,
    };
    let read_denial =
        |it: &Value| AgentEvent::ToolDenied { id: string(&it["tool_use_id"]), why: "it has no permission".to_owned() };
    let blocks = entry["message"]["content"].as_array().into_iter().flatten().filter_map(read_block);
    blocks.chain(entry["permission_denials"].as_array().into_iter().flatten().map(read_denial)).collect()
}

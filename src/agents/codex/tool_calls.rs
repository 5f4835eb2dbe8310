//! The tools that Codex calls, and the calls that it denies.
//!
//! Its logs have a command only inside a script, or once it has ended. So stdout or a hook tells of it instead.

use serde_json::Value;

use crate::agents::event::AgentEvent;
use crate::agents::json::string;
use crate::model::{SessionId, ToolCall};

pub fn from_hook(entry: &Value) -> Option<AgentEvent> {
    if entry["hook_event_name"] != "PreToolUse" {
        return None;
    }
    let tool = entry["tool_name"].as_str()?;
    let by_sub_agent = entry["agent_id"].is_string();
    Some(AgentEvent::tool_called(string(&entry["tool_use_id"]), tool, &entry["tool_input"], by_sub_agent))
}

/// Each process numbers its items afresh, so `session` is part of the id.
pub fn from_stdout(entry: &Value, session: &SessionId) -> Option<AgentEvent> {
    let item = &entry["item"];
    let (tool, input) = match (entry["type"].as_str()?, item["type"].as_str()?) {
        ("item.started", "command_execution") => (ToolCall::SHELL.to_owned(), without_shell(item["command"].as_str()?)),
        ("item.started", "mcp_tool_call") => {
            (format!("mcp__{}__{}", string(&item["server"]), string(&item["tool"])), item["arguments"].to_string())
        }
        ("item.completed", "file_change") => {
            let paths: Vec<_> = item["changes"].as_array()?.iter().map(|change| string(&change["path"])).collect();
            ("apply_patch".to_owned(), paths.join(" "))
        }
        ("item.completed", "web_search") => ("web_search".to_owned(), string(&item["query"])),
        _ => return None,
    };
    Some(AgentEvent::ToolCalled { id: format!("{session} {}", item["id"]), tool, input, by_sub_agent: false })
}

/// It says so only to the model, as a Rust value printed inside another.
pub fn denial_from_log(entry: &Value) -> Option<AgentEvent> {
    let result = &entry["payload"];
    if !result["type"].as_str()?.ends_with("_call_output") {
        return None;
    }
    let parts = result["output"].as_array().into_iter().flatten().map(|part| &part["text"]).chain([&result["output"]]);
    let mut failures = parts.filter_map(Value::as_str).map(|text| text.trim_start_matches("Script error:\n"));
    let (_, why) = failures.find(|text| text.starts_with("exec_command failed"))?.split_once(r#"Rejected(\""#)?;
    let why = why.rsplit_once(r#"\")"#).map_or(why, |(why, _)| why);
    Some(AgentEvent::ToolDenied { id: string(&result["call_id"]), why: why.to_owned() })
}

/// `/bin/bash -c 'ls -l'` reads better as `ls -l`.
pub fn without_shell(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([_, flag, script]) if flag == "-c" || flag == "-lc" => script.clone(),
        _ => command.to_owned(),
    }
}

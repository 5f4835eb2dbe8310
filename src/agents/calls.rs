//! What agents say of the tools that they call, and of the calls that their own programs deny.

use serde_json::Value;

use super::codex::without_shell;
use super::string;
use crate::model::{AgentKind, ToolCall};

/// The same deed may be told more than once, under the same id.
#[derive(Debug, PartialEq)]
pub enum Deed {
    Called { id: String, tool: String, input: String, by_sub_agent: bool },
    Denied { id: String, why: String },
}

/// `place` tells these lines from any others, for the reports that have no lasting id of their own.
pub fn read(kind: AgentKind, lines: &str, place: &str) -> Vec<Deed> {
    // Hooks that run side by side may share a line.
    let entries =
        lines.lines().flat_map(|line| serde_json::Deserializer::from_str(line).into_iter().map_while(Result::ok));
    let read = |entry: Value| match kind {
        AgentKind::Claude => claude(&entry),
        AgentKind::Codex => Vec::from_iter(codex(&entry, place)),
        AgentKind::Command => Vec::from_iter(command(&entry, place)),
    };
    entries.flat_map(read).collect()
}

/// A tool is known by what it was used on, and not by the content that it wrote.
fn called(id: String, tool: &str, input: &Value, by_sub_agent: bool) -> Deed {
    const SUBJECTS: [&str; 7] = ["command", "file_path", "notebook_path", "pattern", "url", "query", "description"];
    let subject = SUBJECTS.iter().filter(|_| !tool.starts_with("mcp__")).find_map(|key| input[key].as_str());
    let input = subject.or(input.as_str()).map_or_else(|| input.to_string(), str::to_owned);
    Deed::Called { id, tool: tool.to_owned(), input, by_sub_agent }
}

/// Its stdout and its transcripts, those of sub-agents too, use the same words for a message.
fn claude(entry: &Value) -> Vec<Deed> {
    // Other entries repeat messages without saying whose they were.
    if !matches!(entry["type"].as_str(), Some("assistant" | "user" | "result")) {
        return Vec::new();
    }
    let by_sub_agent = entry["isSidechain"] == true || entry["parent_tool_use_id"].is_string();
    let read_block = |block: &Value| match block["type"].as_str()? {
        "tool_use" if block["name"] != "StructuredOutput" => {
            Some(called(string(&block["id"]), block["name"].as_str()?, &block["input"], by_sub_agent))
        }
        "tool_result" if block["is_error"] == true => {
            let why = block["content"].as_str().or(block["content"][0]["text"].as_str())?;
            let why = why.trim_start_matches("<tool_use_error>").trim_end_matches("</tool_use_error>");
            // What follows is advice for the model.
            let why = why.split(" IMPORTANT:").next()?;
            let is_denial = entry["permissionDecision"]["decision"].as_str().is_some_and(|it| it != "accept")
                || why.starts_with("Error: No such tool available");
            is_denial.then(|| Deed::Denied { id: string(&block["tool_use_id"]), why: why.to_owned() })
        }
        _ => None,
    };
    let read_denial =
        |it: &Value| Deed::Denied { id: string(&it["tool_use_id"]), why: "it has no permission".to_owned() };
    let blocks = entry["message"]["content"].as_array().into_iter().flatten().filter_map(read_block);
    blocks.chain(entry["permission_denials"].as_array().into_iter().flatten().map(read_denial)).collect()
}

/// Its files have a command only inside a script, or once it has ended. So stdout or a hook tells of it instead.
fn codex(entry: &Value, place: &str) -> Option<Deed> {
    if entry["hook_event_name"] == "PreToolUse" {
        let (tool, input) = (entry["tool_name"].as_str()?, &entry["tool_input"]);
        return Some(called(string(&entry["tool_use_id"]), tool, input, entry["agent_id"].is_string()));
    }
    let (item, payload) = (&entry["item"], &entry["payload"]);
    if payload["type"].as_str().is_some_and(|kind| kind.ends_with("_call_output")) {
        return codex_denial(payload);
    }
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
    Some(Deed::Called { id: format!("{place} {}", item["id"]), tool, input, by_sub_agent: false })
}

/// It says so only to the model, as a Rust value printed inside another.
fn codex_denial(result: &Value) -> Option<Deed> {
    let parts = result["output"].as_array().into_iter().flatten().map(|part| &part["text"]).chain([&result["output"]]);
    let mut failures = parts.filter_map(Value::as_str).map(|text| text.trim_start_matches("Script error:\n"));
    let (_, why) = failures.find(|text| text.starts_with("exec_command failed"))?.split_once(r#"Rejected(\""#)?;
    let why = why.rsplit_once(r#"\")"#).map_or(why, |(why, _)| why);
    Some(Deed::Denied { id: string(&result["call_id"]), why: why.to_owned() })
}

fn command(entry: &Value, place: &str) -> Option<Deed> {
    Some(called(place.to_owned(), ToolCall::SHELL, &entry["command"].as_str()?.into(), false))
}

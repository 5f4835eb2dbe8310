//! How an interactive agent tells us of its turns. Both programs take the same hooks and say the same things to them.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::adapter::StartRequest;
use super::event::AgentEvent;
use super::json::string;
use crate::Result;
use crate::model::{Ending, How};

/// Linux takes 128 KiB in one argument.
const LONGEST_ARGUMENT: usize = 100 << 10;

pub const PROMPT_FILE: &str = "prompt.md";

/// Hooks by their events.
pub type Table = Map<String, Value>;

pub fn of_project(request: &StartRequest) -> Table {
    let mut hooks = request.setup.automation.hooks.clone();
    // Such a hook can make a turn go on after ours has reported its end.
    if request.reports.is_some() {
        hooks.remove("Stop");
    }
    hooks
}

/// `hooks`, and for an interface ours, which copy each of `events` to its pipe for reports.
pub fn with_ours(mut hooks: Table, request: &StartRequest, events: &[&str]) -> Result<Table> {
    let Some(reports) = &request.reports else { return Ok(hooks) };
    let command = format!("{{ cat; echo; }} > {}", shlex::try_quote(&reports.to_string_lossy())?);
    for event in ["UserPromptSubmit", "Stop"].iter().chain(events) {
        if let Value::Array(groups) = hooks.entry(*event).or_insert(json!([])) {
            groups.push(json!({"hooks": [{"type": "command", "command": command}]}));
        }
    }
    Ok(hooks)
}

/// A prompt arrives as an argument, so that no key is ever pressed on the user's behalf.
pub fn prompt_argument(prompt: &str, files: &Path) -> String {
    if prompt.len() <= LONGEST_ARGUMENT {
        return prompt.replace('\0', "\\0");
    }
    format!("Your task and what to do next are in {}. Read all of it, then do it.", files.join(PROMPT_FILE).display())
}

/// Hooks that run side by side may share a line.
pub fn entries(lines: &str) -> impl Iterator<Item = Value> {
    lines.lines().flat_map(|line| serde_json::Deserializer::from_str(line).into_iter().map_while(Result::ok))
}

pub fn decode(entry: &Value) -> Vec<AgentEvent> {
    let said = string(&entry["last_assistant_message"]);
    match entry["hook_event_name"].as_str().unwrap_or_default() {
        "UserPromptSubmit" => {
            let mut events = Vec::from_iter(AgentEvent::opened_if_uuid(&entry["session_id"]));
            events.push(AgentEvent::Prompted {
                text: without_paste_tags(&string(&entry["prompt"])),
                turn_id: string(entry.get("turn_id").unwrap_or(&entry["prompt_id"])),
                transcript: string(&entry["transcript_path"]).into(),
            });
            events
        }
        "Stop" => vec![AgentEvent::Answer(said), AgentEvent::Ended(Ending::new(How::Finished, ""))],
        _ => Vec::new(),
    }
}

/// Claude Code puts tags around what the user pasted.
fn without_paste_tags(prompt: &str) -> String {
    let is_tag = |line: &str| line.trim_start_matches(['<', '/']).starts_with("pasted_content") && line.ends_with('>');
    prompt.lines().filter(|line| !is_tag(line.trim())).collect::<Vec<_>>().join("\n").trim().to_owned()
}

//! How an interactive agent tells us of its turns. Both programs take the same hooks and say the same things to them.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::{Report, read_json_lines, string};
use crate::Result;
use crate::model::{Ending, How};

/// Linux takes 128 KiB in one argument.
const LONGEST_ARGUMENT: usize = 100 << 10;

pub const PROMPT_FILE: &str = "prompt.md";

/// Settings that copy each of `events` to the pipe `reports`.
pub fn settings(reports: &Path, events: &[&str]) -> Result<Value> {
    let command = format!("{{ cat; echo; }} > {}", shlex::try_quote(&reports.to_string_lossy())?);
    let hook = json!([{"hooks": [{"type": "command", "command": command}]}]);
    let hooks: Map<_, _> =
        ["UserPromptSubmit", "Stop"].iter().chain(events).map(|it| (it.to_string(), hook.clone())).collect();
    Ok(json!({"hooks": hooks}))
}

/// A prompt arrives as an argument, so that no key is ever pressed on the user's behalf.
pub fn prompt_argument(prompt: &str, files: &Path) -> String {
    if prompt.len() <= LONGEST_ARGUMENT {
        return prompt.replace('\0', "\\0");
    }
    format!("Your task and what to do next are in {}. Read all of it, then do it.", files.join(PROMPT_FILE).display())
}

pub fn read(lines: &str) -> Vec<Report> {
    read_json_lines(lines, |event| {
        let said = string(&event["last_assistant_message"]);
        match event["hook_event_name"].as_str().unwrap_or_default() {
            "UserPromptSubmit" => vec![
                Report::Opened(string(&event["session_id"])),
                Report::Prompted {
                    text: without_paste_tags(&string(&event["prompt"])),
                    turn: string(event.get("turn_id").unwrap_or(&event["prompt_id"])),
                    transcript: string(&event["transcript_path"]).into(),
                },
            ],
            "Stop" => vec![Report::Answered(said), Report::Ended(Ending::new(How::Finished, ""))],
            "StopFailure" => {
                let how = match event["error"].as_str().unwrap_or_default() {
                    "authentication_failed" => How::NotLoggedIn,
                    "billing_error" => How::UsageLimit,
                    "rate_limit" if said.contains("resets") => How::UsageLimit,
                    "rate_limit" => How::RateLimited,
                    "server_error" | "overloaded" => How::Overloaded,
                    _ => How::Crashed,
                };
                vec![Report::Ended(Ending::new(how, said))]
            }
            _ => Vec::new(),
        }
    })
}

/// Claude Code puts tags around what the user pasted.
fn without_paste_tags(prompt: &str) -> String {
    let is_tag = |line: &str| line.trim_start_matches(['<', '/']).starts_with("pasted_content") && line.ends_with('>');
    prompt.lines().filter(|line| !is_tag(line.trim())).collect::<Vec<_>>().join("\n").trim().to_owned()
}

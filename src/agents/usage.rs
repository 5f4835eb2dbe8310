//! What agents say of their models' responses, on stdout and in the files that they keep in their homes.

use serde_json::Value;

use super::{json_lines, string};
use crate::model::{AgentKind, Tokens};

/// A `command` agent's usage file, in its home.
pub const COMMAND_FILE: &str = ".supervisor/usage.jsonl";

/// Of one kind in one response. A larger number is no count.
const MOST_TOKENS: f64 = 1e15;

#[derive(Debug, PartialEq)]
pub enum Reading {
    Response(Response),
    /// The tokens of a turn on one model, with those of requests that are reported in no other way.
    Total {
        model: String,
        tokens: Tokens,
    },
    /// The full name of the model that it asks for.
    Requested(String),
    /// Another model answers from here on, though responses still bear the requested one's name.
    Rerouted(String),
    /// The latest response was only a summary, so the turn goes on.
    Compacted,
    /// It has met a usage limit that ends then.
    Limited(jiff::Timestamp),
}

/// One may be reported many times, as it grows.
#[derive(Debug, PartialEq)]
pub struct Response {
    /// Empty when only its place in a file tells it from others.
    pub id: String,
    /// Absent when this report does not repeat it.
    pub model: Option<String>,
    pub tokens: Tokens,
    pub stage: Stage,
    pub is_sub_agents: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Arriving,
    /// Another request will follow.
    Continues,
    EndsTurn,
}

/// The directory in its home under which each kind keeps files of JSON lines.
pub fn directory(kind: AgentKind) -> &'static str {
    match kind {
        AgentKind::Claude => ".claude/projects",
        AgentKind::Codex => ".codex/sessions",
        AgentKind::Command => ".supervisor",
    }
}

pub struct Reader {
    kind: AgentKind,
    /// Codex notes a response's tool calls before its usage.
    has_called: bool,
}

impl Reader {
    pub fn new(kind: AgentKind) -> Self {
        Self { kind, has_called: false }
    }

    pub fn read(&mut self, lines: &str) -> Vec<Reading> {
        let read = |entry: Value| match self.kind {
            AgentKind::Claude => claude(&entry),
            AgentKind::Codex => Vec::from_iter(self.codex(&entry)),
            AgentKind::Command => Vec::from_iter(command(entry)),
        };
        json_lines(lines).flat_map(read).collect()
    }

    fn codex(&mut self, entry: &Value) -> Option<Reading> {
        let payload = &entry["payload"];
        match entry["type"].as_str()? {
            "response_item" => self.has_called |= payload["type"].as_str()?.ends_with("_call"),
            "item.completed" if entry["item"]["type"] == "error" => {
                let route = entry["item"]["message"].as_str()?.strip_prefix("model rerouted: ")?;
                return Some(Reading::Rerouted(route.split_once(" -> ")?.1.split(' ').next()?.to_owned()));
            }
            "compacted" => return Some(Reading::Compacted),
            "token_usage_record" => {
                let [input, output, cache_read, cache_write] =
                    ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"]
                        .map(|key| count(&payload["usage"][key]));
                let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
                return Some(Reading::Response(Response {
                    // A gateway may give all of its responses one id.
                    id: format!("{} {}", payload["response_id"], payload["thread_token_usage"]["total_tokens"]),
                    model: Some(string(&payload["model"])),
                    tokens: Tokens { input, output, cache_read, cache_write, cache_write_1h: 0 },
                    stage: if std::mem::take(&mut self.has_called) { Stage::Continues } else { Stage::EndsTurn },
                    is_sub_agents: false,
                }));
            }
            _ => {}
        }
        None
    }
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Its stdout and its transcripts use the same words for a message.
fn claude(entry: &Value) -> Vec<Reading> {
    let is_sub_agents = entry["isSidechain"] == true || entry["parent_tool_use_id"].is_string();
    let response = |id: &Value, message: &Value, stop_reason: &Value| {
        let usage = &message["usage"];
        let gives_answer = message["content"][0]["name"] == "StructuredOutput";
        let stage = match stop_reason.as_str() {
            Some(_) if is_sub_agents => Stage::Continues,
            Some("end_turn") => Stage::EndsTurn,
            _ if gives_answer => Stage::EndsTurn,
            Some(_) => Stage::Continues,
            None => Stage::Arriving,
        };
        // Fast mode has prices of its own.
        let speed = if usage["speed"] == "fast" { " (fast)" } else { "" };
        let counts = [
            &usage["input_tokens"],
            &usage["output_tokens"],
            &usage["cache_read_input_tokens"],
            &usage["cache_creation_input_tokens"],
            &usage["cache_creation"]["ephemeral_1h_input_tokens"],
        ];
        let model = message["model"].as_str().map(|model| format!("{model}{speed}"));
        let mut tokens = claude_tokens(counts);
        if model.is_none() {
            // The end of a stream repeats the cache writes without saying of which kind they were.
            tokens = Tokens { cache_write: 0, cache_write_1h: 0, ..tokens };
        }
        let response = |id: &str| Response { id: id.to_owned(), model, tokens, stage, is_sub_agents };
        Vec::from_iter(id.as_str().map(response).map(Reading::Response))
    };
    let (message, event) = (&entry["message"], &entry["event"]);
    match entry["type"].as_str().unwrap_or_default() {
        "assistant" if message["model"] == "<synthetic>" => {
            let reset = entry["apiErrorParams"]["rate_limit_info"]["resetsAt"].as_i64();
            Vec::from_iter(reset.and_then(|second| jiff::Timestamp::from_second(second).ok()).map(Reading::Limited))
        }
        "assistant" => response(&message["id"], message, &message["stop_reason"]),
        "stream_event" if event["type"] == "message_start" => {
            response(&event["message"]["id"], &event["message"], &Value::Null)
        }
        "stream_event" if event["type"] == "message_delta" => {
            response(&entry["api_message_id"], event, &event["delta"]["stop_reason"])
        }
        "system" if entry["subtype"] == "init" => vec![Reading::Requested(without_window(&string(&entry["model"])))],
        "result" => {
            let keys = [
                "inputTokens",
                "outputTokens",
                "cacheReadInputTokens",
                "cacheCreationInputTokens",
                "cacheCreationEphemeral1hInputTokens",
            ];
            let total = |(model, usage): (&String, &Value)| Reading::Total {
                model: without_window(model),
                tokens: claude_tokens(keys.map(|key| &usage[key])),
            };
            entry["model_usage_since_last_result"].as_object().into_iter().flatten().map(total).collect()
        }
        _ => Vec::new(),
    }
}

/// Its count of all cache writes includes those for an hour.
fn claude_tokens(counts: [&Value; 5]) -> Tokens {
    let [input, output, cache_read, written, cache_write_1h] = counts.map(count);
    Tokens { input, output, cache_read, cache_write: written.saturating_sub(cache_write_1h), cache_write_1h }
}

/// `opus[1m]` is `opus` with a larger window.
fn without_window(model: &str) -> String {
    model.split('[').next().unwrap_or_default().to_owned()
}

fn command(entry: Value) -> Option<Reading> {
    let model = entry["model"].as_str().map(str::to_owned);
    let stage = if entry["last"] == true { Stage::EndsTurn } else { Stage::Continues };
    // One odd field must not make the others free.
    let [input, output, cache_read, cache_write, cache_write_1h] =
        ["input", "output", "cache_read", "cache_write", "cache_write_1h"]
            .map(|kind| entry[kind].as_f64().filter(|count| *count <= MOST_TOKENS).unwrap_or(0.0) as u64);
    let tokens = Some(Tokens { input, output, cache_read, cache_write, cache_write_1h }).filter(|it| it.total() > 0)?;
    Some(Reading::Response(Response { id: String::new(), model, tokens, stage, is_sub_agents: false }))
}

/// Whether `reported` is `asked` itself, one of its dated versions, or what an alias such as `sonnet` stands for.
pub fn is_same_model(asked: &str, reported: &str) -> bool {
    let asked = without_window(asked);
    let is_date = |rest: &str| rest.starts_with("-20") && rest.chars().all(|c| c.is_ascii_digit() || c == '-');
    let is_alias = reported.starts_with("claude-") && reported.split('-').any(|word| word == asked);
    is_alias || reported.strip_prefix(&asked).is_some_and(|rest| rest.is_empty() || is_date(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_or_fractional_count_loses_no_other() {
        let reading = command(serde_json::json!({"input": 1000.0, "output": 20, "cache_read": null}));
        assert!(matches!(reading, Some(Reading::Response(it)) if it.tokens.total() == 1020));
    }

    #[test]
    fn an_alias_or_a_date_is_no_fallback_but_another_version_is() {
        for (asked, reported, is_same) in [
            ("sonnet", "claude-sonnet-5-6", true),
            ("opus[1m]", "claude-opus-5-6", true),
            ("claude-haiku-4-5", "claude-haiku-4-5-20251001", true),
            ("gpt-5.5", "gpt-5.5-2026-04-23", true),
            ("opus", "claude-sonnet-5-6", false),
            ("claude-opus-5", "claude-opus-5-5", false),
            ("gpt-5.5", "gpt-5.5-pro", false),
        ] {
            assert_eq!(is_same_model(asked, reported), is_same, "{asked} {reported}");
        }
    }
}

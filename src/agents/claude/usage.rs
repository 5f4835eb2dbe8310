//! What Claude Code says of its model's responses.

use serde_json::Value;

use crate::agents::event::{AgentEvent, Response, Stage};
use crate::agents::json::{count, string};
use crate::agents::models::without_window;
use crate::model::Tokens;

pub fn decode(entry: &Value, by_sub_agent: bool) -> Vec<AgentEvent> {
    let response = |id: &Value, message: &Value, stop_reason: &Value| {
        let usage = &message["usage"];
        let gives_answer = message["content"][0]["name"] == "StructuredOutput";
        let stage = match stop_reason.as_str() {
            Some(_) if by_sub_agent => Stage::Continues,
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
        let mut tokens = tokens_of(counts);
        if model.is_none() {
            // The end of a stream repeats the cache writes without saying of which kind they were.
            tokens = Tokens { cache_write: 0, cache_write_1h: 0, ..tokens };
        }
        let response = |id: &str| Response { id: id.to_owned(), model, tokens, stage, by_sub_agent };
        Vec::from_iter(id.as_str().map(response).map(AgentEvent::Response))
    };
    let message = &entry["message"];
    let event = &entry["event"];
    match entry["type"].as_str().unwrap_or_default() {
        "assistant" if message["model"] == "<synthetic>" => {
            let reset = entry["apiErrorParams"]["rate_limit_info"]["resetsAt"].as_i64();
            Vec::from_iter(
                reset.and_then(|second| jiff::Timestamp::from_second(second).ok()).map(AgentEvent::LimitedUntil),
            )
        }
        "assistant" => response(&message["id"], message, &message["stop_reason"]),
        "stream_event" if event["type"] == "message_start" => {
            response(&event["message"]["id"], &event["message"], &Value::Null)
        }
        "stream_event" if event["type"] == "message_delta" => {
            response(&entry["api_message_id"], event, &event["delta"]["stop_reason"])
        }
        "system" if entry["subtype"] == "init" => {
            vec![AgentEvent::ModelRequested(without_window(&string(&entry["model"])))]
        }
        "result" => {
            let keys = [
                "inputTokens",
                "outputTokens",
                "cacheReadInputTokens",
                "cacheCreationInputTokens",
                "cacheCreationEphemeral1hInputTokens",
            ];
            let total = |(model, usage): (&String, &Value)| AgentEvent::TokenTotal {
                model: without_window(model),
                tokens: tokens_of(keys.map(|key| &usage[key])),
            };
            entry["model_usage_since_last_result"].as_object().into_iter().flatten().map(total).collect()
        }
        _ => Vec::new(),
    }
}

/// Its count of all cache writes includes those for an hour.
fn tokens_of(counts: [&Value; 5]) -> Tokens {
    let [input, output, cache_read, written, cache_write_1h] = counts.map(count);
    Tokens { input, output, cache_read, cache_write: written.saturating_sub(cache_write_1h), cache_write_1h }
}

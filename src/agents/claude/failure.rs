//! Why a turn of Claude Code's has failed. Its class for an error is often `unknown`, so the words count too.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::agents::json::string;
use crate::model::{Ending, How};

const SIGNS: [(How, &[&str]); 5] = [
    (How::NotLoggedIn, &["Not logged in"]),
    (How::UsageLimit, &["Credit balance is too low", "API usage limits", "spend limit"]),
    (How::Refused, &["safeguards flagged", "Usage Policy", "content filtering policy"]),
    (How::UnknownModel, &["issue with the selected model", "model identifier is invalid"]),
    (How::ConversationRejected, &["Prompt is too long", "API Error: 400"]),
];

/// Of a headless turn. A failed request has the subtype "success", so the other fields decide.
pub fn read_result(result: &Value) -> Ending {
    if result["is_error"] == false && result["subtype"] == "success" {
        return Ending::new(How::Finished, "");
    }
    let said = [&result["result"], &result["errors"][0], &result["subtype"]].into_iter().find_map(Value::as_str);
    let how = match result["api_error_status"].as_u64() {
        _ if result["stop_reason"] == "refusal" => How::Refused,
        Some(401 | 403) => How::NotLoggedIn,
        Some(402) => How::UsageLimit,
        Some(404) => How::UnknownModel,
        Some(400 | 413 | 422) => How::ConversationRejected,
        Some(429) => How::RateLimited,
        Some(408 | 500..) => How::Overloaded,
        None if result["terminal_reason"] == "api_error" => How::Overloaded,
        _ if result["subtype"] == "error_max_structured_output_retries" => How::Malformed,
        _ => How::Crashed,
    };
    ending(how, said.unwrap_or_default())
}

/// Of an interactive turn, from its `StopFailure` hook.
pub fn read_hook(entry: &Value) -> Ending {
    let said = string(&entry["last_assistant_message"]);
    let how = match entry["error"].as_str().unwrap_or_default() {
        "authentication_failed" => How::NotLoggedIn,
        "billing_error" => How::UsageLimit,
        "rate_limit" if said.contains("resets") => How::UsageLimit,
        "rate_limit" => How::RateLimited,
        "server_error" | "overloaded" => How::Overloaded,
        "model_not_found" => How::UnknownModel,
        "invalid_request" => How::ConversationRejected,
        _ => How::Crashed,
    };
    ending(how, &said)
}

fn ending(otherwise: How, said: &str) -> Ending {
    let known = SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| said.contains(sign)));
    let how = known.map_or(otherwise, |(how, _)| *how);
    Ending { resets_at: reset_time(said).filter(|_| how == How::UsageLimit), ..Ending::new(how, said) }
}

/// Of a spend limit.
fn reset_time(said: &str) -> Option<Timestamp> {
    let when = said.split_once("regain access on ")?.1.split_once(" UTC")?.0;
    Some(DateTime::strptime("%Y-%m-%d at %H:%M", when).ok()?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_failure_is_classed_alike_with_and_without_an_interface() {
        let limit = "API Error: 400 You have reached your specified API usage limits. \
                     You will regain access on 2027-02-01 at 00:00 UTC.";
        for (status, class, said, how) in [
            (400, "invalid_request", "API Error: 400 due to tool use concurrency issues.", How::ConversationRejected),
            (400, "invalid_request", "Prompt is too long · the request is", How::ConversationRejected),
            (400, "unknown", "API Error: 400 Invalid `signature` in `thinking` block", How::ConversationRejected),
            (413, "invalid_request", "Request too large (max 32MB).", How::ConversationRejected),
            (400, "unknown", limit, How::UsageLimit),
            (400, "billing_error", "Credit balance is too low", How::UsageLimit),
            (400, "unknown", "API Error: 400 Output blocked by content filtering policy", How::Refused),
            (0, "invalid_request", "API Error: Opus 5.6's safeguards flagged this message", How::Refused),
            (404, "model_not_found", "There's an issue with the selected model (x).", How::UnknownModel),
            (529, "server_error", "API Error: 529 Overloaded", How::Overloaded),
        ] {
            let headless = read_result(&json!({"is_error": true, "api_error_status": status, "result": said}));
            assert_eq!(headless.how, how, "{said}");
            assert_eq!(read_hook(&json!({"error": class, "last_assistant_message": said})), headless);
        }
        assert_eq!(ending(How::Crashed, limit).resets_at.unwrap().to_string(), "2027-02-01T00:00:00Z");
    }
}

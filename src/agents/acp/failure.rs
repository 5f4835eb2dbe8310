//! Why a request has failed. The protocol has one code for a missing login; the rest is each service's own words.

use serde_json::Value;

use crate::model::{Ending, How};

const AUTH_REQUIRED: i64 = -32000;

const SIGNS: [(How, &[&str]); 6] = [
    (How::NotLoggedIn, &["401", "403", "api key", "x-api-key", "authentication", "unauthorized"]),
    (How::UsageLimit, &["402", "usage limit", "credit balance", "daily quota", "exceeded your monthly"]),
    (How::RateLimited, &["429", "rate limit", "too many requests", "resource_exhausted"]),
    (How::UnknownModel, &["404", "model not found", "modelnotfound", "is not available"]),
    (How::Overloaded, &["500", "502", "503", "504", "529", "overloaded", "unavailable", "fetch failed"]),
    (How::ConversationRejected, &["400", "413", "too long", "context length", "invalid_request_error"]),
];

pub fn read_error(error: &Value) -> Ending {
    let code = error["code"].as_i64().unwrap_or_default();
    let mut said = error["message"].as_str().unwrap_or("an error without a message").to_owned();
    if !error["data"].is_null() {
        said += &format!(" {}", error["data"]);
    }
    // Gemini CLI gives the HTTP status as the code.
    let how = if code == AUTH_REQUIRED { How::NotLoggedIn } else { class_of(&format!("{code} {said}")) };
    Ending::new(how, said)
}

pub fn class_of(said: &str) -> How {
    let said = said.to_lowercase();
    let is_in = |sign: &&str| match sign.parse::<u16>() {
        Ok(_) => said.split(|c: char| !c.is_alphanumeric()).any(|word| word == *sign),
        Err(_) => said.contains(sign),
    };
    SIGNS.iter().find(|(_, signs)| signs.iter().any(is_in)).map_or(How::Crashed, |(how, _)| *how)
}

#[test]
fn errors_are_classed_by_their_code_or_their_words() {
    for (code, message, how) in [
        (-32000, "Log in first", How::NotLoggedIn),
        (400, "API key not valid. Please pass a valid API key.", How::NotLoggedIn),
        (429, "Slow down", How::RateLimited),
        (-32603, "Internal error: Overloaded", How::Overloaded),
        (-32603, "Your credit balance is too low", How::UsageLimit),
        (-32603, "prompt is too long: 250000 tokens", How::ConversationRejected),
        (-32603, "request 14012 broke", How::Crashed),
    ] {
        assert_eq!(read_error(&serde_json::json!({"code": code, "message": message})).how, how, "{message}");
    }
}

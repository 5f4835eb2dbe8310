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
    let is_status = |sign: &&str| sign.parse::<u16>().is_ok();
    let has_status = |sign: &&str| is_status(sign) && said.split(|c: char| !c.is_alphanumeric()).any(|it| it == *sign);
    let has_words = |sign: &&str| !is_status(sign) && said.contains(sign);
    let first =
        |has: &dyn Fn(&&str) -> bool| SIGNS.iter().find(|(_, signs)| signs.iter().any(has)).map(|(how, _)| *how);
    // Services give 400 and 429 for several causes, which only the words tell apart.
    match first(&has_status) {
        None | Some(How::ConversationRejected | How::RateLimited) => first(&has_words).or(first(&has_status)),
        by_status => by_status,
    }
    .unwrap_or(How::Crashed)
}

#[test]
fn errors_are_classed_by_their_code_or_their_words() {
    for (code, message, how) in [
        (-32000, "Log in first", How::NotLoggedIn),
        (400, "API key not valid. Please pass a valid API key.", How::NotLoggedIn),
        (503, "The service is not available", How::Overloaded),
        (429, "Slow down", How::RateLimited),
        (-32603, "Internal error: Overloaded", How::Overloaded),
        (-32603, "Your credit balance is too low", How::UsageLimit),
        (-32603, "prompt is too long: 250000 tokens", How::ConversationRejected),
        (-32603, "request 14012 broke", How::Crashed),
    ] {
        assert_eq!(read_error(&serde_json::json!({"code": code, "message": message})).how, how, "{message}");
    }
}

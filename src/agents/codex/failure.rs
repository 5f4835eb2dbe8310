//! Codex reports a failure only in words.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::model::{Ending, How};

pub fn read_failure(message: &str) -> Ending {
    const SIGNS: [(How, &[&str]); 7] = [
        (
            How::Refused,
            &["flagged for possible", "usage policy", "cyber_policy", "content_filter", "content management policy"],
        ),
        (
            How::UnknownModel,
            &[
                "model_not_found",
                "model not found",
                "does not exist or you do not have access",
                "model is not supported",
                "status 404",
            ],
        ),
        (How::NotLoggedIn, &["status 401", "status 403", "upgrade to plus"]),
        (How::UsageLimit, &["usage limit", "quota exceeded", "out of credits", "spend cap", "status 402"]),
        (How::RateLimited, &["status: 429", "status 429", "rate limit"]),
        (
            How::Overloaded,
            &["status 5", "status: 5", "high demand", "at capacity", "overloaded", "connection failed", "disconnected"],
        ),
        (How::ConversationRejected, &["ran out of room", "invalid_request_error", "status 400", "status 413"]),
    ];
    let lower = message.to_lowercase();
    let known = SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| lower.contains(sign)));
    let how = known.map_or(How::Crashed, |(how, _)| *how);
    let resets_at = reset_time(message, Timestamp::now(), TimeZone::system()).filter(|_| how == How::UsageLimit);
    Ending { resets_at, ..Ending::new(how, message) }
}

/// It gives the local time, to the minute, and the date unless that is today's.
fn reset_time(message: &str, now: Timestamp, zone: TimeZone) -> Option<Timestamp> {
    let when = message.rsplit_once("ry again at ")?.1.trim_end_matches('.');
    let when = match when.split_once(", ") {
        Some((day, rest)) => format!("{} {rest}", day.trim_end_matches(char::is_alphabetic)),
        None => format!("{} {when}", now.to_zoned_datetime(zone.clone()).strftime("%b %d %Y")),
    };
    Some(DateTime::strptime("%b %d %Y %I:%M %p", when).ok()?.to_zoned_datetime(zone).ok()?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_classed_by_their_words() {
        for (message, how) in [
            ("Your workspace is out of credits. Add credits to continue.", How::UsageLimit),
            ("You hit your spend cap set by the owner of your workspace.", How::UsageLimit),
            ("This request has been flagged for possible cybersecurity risk.", How::Refused),
            ("Invalid prompt: your prompt was flagged as potentially violating our usage policy.", How::Refused),
            ("Codex ran out of room in the model's context window.", How::ConversationRejected),
            (r#"{"error": {"type": "invalid_request_error", "message": "No tool output"}}"#, How::ConversationRejected),
            ("unexpected status 413 Payload Too Large", How::ConversationRejected),
            ("The model `x` does not exist or you do not have access to it.", How::UnknownModel),
            ("Selected model is at capacity.", How::Overloaded),
            ("something new", How::Crashed),
        ] {
            assert_eq!(read_failure(message).how, how, "{message}");
        }
    }

    #[test]
    fn a_reset_is_read_as_a_local_time() {
        let now = "2026-12-31T23:00:00Z".parse().unwrap();
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        for (message, expected) in [
            ("You’ve hit your usage limit. Try again at 6:29 AM.", Some("2027-01-01T04:29:00Z")),
            ("… or try again at Jan 2nd, 2027 5:07 PM.", Some("2027-01-02T15:07:00Z")),
            ("… or try again later.", None),
        ] {
            assert_eq!(reset_time(message, now, zone.clone()).map(|at| at.to_string()).as_deref(), expected);
        }
    }
}

//! Codex reports a failure only in words.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::model::{Ending, How};

pub fn read_failure(message: &str) -> Ending {
    const SIGNS: [(How, &[&str]); 4] = [
        (How::NotLoggedIn, &["status 401", "status 403"]),
        (How::UsageLimit, &["usage limit", "quota exceeded"]),
        (How::RateLimited, &["status: 429", "status 429", "rate limit"]),
        (
            How::Overloaded,
            &["status 5", "status: 5", "high demand", "at capacity", "overloaded", "connection failed", "disconnected"],
        ),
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

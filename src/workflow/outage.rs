//! How long to wait for a service that is busy or out of reach.

use std::time::Duration;

use crate::model::*;

const LONGEST_RETRY: Duration = Duration::from_secs(60);
const LONGEST_PARKING: Duration = Duration::from_secs(15 * 60);
/// They take about six hours. After that it is more likely a wrong address than an outage.
const MOST_PARKINGS: u32 = 28;

/// So often, a session that got some work done before it failed starts the count anew.
const MOST_FRESH_STARTS: u32 = 10;

#[derive(Debug, PartialEq)]
pub enum Wait {
    Retry(Duration),
    /// As for a usage limit, so a fallback may stand in.
    Park(Duration),
    GiveUp,
}

/// After `failures` in a row, of which `retries` are tried again without parking.
pub fn wait_after(failures: u32, retries: u32) -> Wait {
    let time = Duration::from_secs(2u64.saturating_pow(failures));
    match failures.saturating_sub(retries) {
        0 => Wait::Retry(time.min(LONGEST_RETRY)),
        1..=MOST_PARKINGS if retries > 0 => Wait::Park(time.min(LONGEST_PARKING)),
        _ => Wait::GiveUp,
    }
}

/// How many of the latest sessions like `like` the service has failed since it last worked. A live one counts as failed.
pub fn failures(change: &Change, like: &SessionStart) -> u32 {
    let recent = change.sessions[change.sessions_before_resume..].iter().rev();
    let mut failures: u32 = 0;
    let mut in_a_row = None;
    for session in recent.filter(|it| it.start.role == like.role && it.start.agent == like.agent) {
        match session.ending.as_ref().map(|ending| ending.how) {
            Some(How::Finished) => break,
            Some(how) if !how.is_transient() => {}
            _ => failures += 1,
        }
        if session.has_used_tools {
            in_a_row.get_or_insert(failures);
        }
    }
    in_a_row.unwrap_or(failures).max(failures.saturating_sub(MOST_FRESH_STARTS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_retried_then_waited_out_for_hours_then_given_up() {
        let seconds = Duration::from_secs;
        for (failures, retries, expected) in [
            (1, 5, Wait::Retry(seconds(2))),
            (5, 5, Wait::Retry(seconds(32))),
            (6, 5, Wait::Park(seconds(64))),
            (33, 5, Wait::Park(seconds(900))),
            (34, 5, Wait::GiveUp),
            (100, u32::MAX, Wait::Retry(seconds(60))),
            (1, 0, Wait::GiveUp),
        ] {
            assert_eq!(wait_after(failures, retries), expected);
        }
    }
}

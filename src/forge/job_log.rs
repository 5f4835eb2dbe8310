//! The log of a CI job, as a builder should see it.

use std::io::{self, Read};

use jiff::Timestamp;

use crate::os::Stop;
use crate::text;

/// A failure is at the end.
const KEPT: usize = 2 << 20;

/// The end of it, without time stamps or colours. Nothing if it is stopped.
pub fn read(mut source: impl Read, stop: &Stop) -> io::Result<Option<String>> {
    let mut end = Vec::new();
    let mut is_cut = false;
    while source.by_ref().take(KEPT as u64 / 4).read_to_end(&mut end)? > 0 {
        if stop.is_requested() {
            return Ok(None);
        }
        is_cut |= end.len() > KEPT;
        end.drain(..end.len().saturating_sub(KEPT));
    }
    let end = String::from_utf8_lossy(&end);
    let whole_lines = match end.split_once('\n') {
        Some((_, rest)) if is_cut && !rest.is_empty() => rest,
        _ => &end,
    };
    let plain: String = whole_lines.split_inclusive('\n').map(without_time_stamp).collect();
    let notice = if is_cut { "[the start of the log is left out]\n" } else { "" };
    Ok(Some(notice.to_owned() + &text::printed(plain.as_bytes())))
}

fn without_time_stamp(line: &str) -> &str {
    let line = line.trim_start_matches('\u{feff}');
    match line.split_once(' ') {
        Some((first, rest)) if first.ends_with('Z') && first.parse::<Timestamp>().is_ok() => rest,
        _ => line,
    }
}

//! What an agent is told of a check that failed.

use super::selected::tests_of;
use crate::journal::Blobs;
use crate::model::{CheckResult, TestNames};
use crate::{Result, text};

/// Of so many failed tests the output is given. The rest are only named, or counted.
const MOST_OUTPUTS: usize = 10;

/// In about `room` bytes: the failed tests by name with their own output, and then the log.
pub fn account_of_failure(result: &CheckResult, blobs: &Blobs, room: usize) -> Result<String> {
    let log = blobs.get(&result.log)?;
    let list = tests_of(result, blobs)?.unwrap_or_default();
    let mut failures: Vec<_> = list.failures().map(|(test, output)| (test.to_string(), output)).collect();
    if failures.is_empty() {
        return Ok(text::excerpt(&log, room));
    }
    // The change's own doing comes before what the target has too.
    if let Some(comparison) = &result.comparison {
        failures.sort_by_key(|(test, _)| !comparison.newly_failing.first.contains(test));
    }
    let (shown, others) = failures.split_at(failures.len().min(MOST_OUTPUTS));
    let mut account = String::new();
    for (test, output) in shown {
        let output = text::excerpt(&text::printed(output.as_bytes()), room / 2 / shown.len());
        account += format!("FAILED {}\n{output}", text::inline(test)).trim_end();
        account += "\n\n";
    }
    if !others.is_empty() {
        account += &format!("Also failed: {}\n\n", TestNames::of(others.iter().map(|(test, _)| text::inline(test))));
    }
    Ok(format!("{account}The log:\n{}", text::excerpt(&log, room / 2)))
}

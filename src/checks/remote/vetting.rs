//! Holding what a worker sends to the bounds that a check on this machine has.

use std::time::Duration;

use super::protocol::Machine;
use crate::checks::job::{CheckJob, CheckRun, Tests};
use crate::model::{CheckOutcome, Hash, Placement};
use crate::runners::TestList;
use crate::{Problem, secrets, text};

/// In bytes. A worker's own limit is lower.
const LONGEST_LOG: usize = 4 << 20;
/// In characters.
const LONGEST_SENTENCE: usize = 2000;
const MOST_REFUSALS: usize = 100;

/// On one line, and with none of the secrets that only this side knows.
fn sentence(words: &str) -> String {
    text::headline(&secrets::redact(&words[..words.floor_char_boundary(8 * LONGEST_SENTENCE)]), LONGEST_SENTENCE)
}

pub fn output(lines: &str) -> String {
    let end = &lines[lines.ceil_char_boundary(lines.len().saturating_sub(LONGEST_LOG))..];
    secrets::redact(&text::printed(end.as_bytes())).into_owned()
}

pub fn machine(Machine { platform, environment }: Machine) -> Machine {
    Machine { platform: text::headline(&sentence(&platform), 64), environment: Hash::of(environment.as_str()) }
}

/// Its kind is dropped, since a full disk or a stop there is none here.
pub fn problem(problem: &Problem) -> Problem {
    let [cause, next] = [&problem.cause, &problem.next].map(|words| {
        let lines: Vec<_> = words.lines().take(10).map(sentence).collect();
        lines.join("\n")
    });
    Problem::new(format!("its worker says: {cause}"), next)
}

/// Nothing if no worker could have answered `job` so. `longest` is how long we have waited for it.
pub fn run(run: CheckRun, job: &CheckJob, placement: Placement, longest: Duration) -> Option<CheckRun> {
    let outcome = match run.outcome {
        CheckOutcome::Passed => CheckOutcome::Passed,
        CheckOutcome::Failed(how) => CheckOutcome::Failed(sentence(&how)),
        CheckOutcome::NotStarted(cause) => CheckOutcome::NotStarted(sentence(&cause)),
        // That is for the supervisor to decide.
        CheckOutcome::LeftOut(_) => return None,
    };
    let most_rounds = if job.tests == Tests::Uncounted { 0 } else { job.rounds.most.max(1) as usize };
    let has_sound_fates = run.fates.is_empty() || run.fates.len() == job.mutants.len();
    (run.rounds.len() <= most_rounds && has_sound_fates).then(|| CheckRun {
        outcome,
        placement,
        log: output(&run.log),
        duration: run.duration.min(longest),
        has_read_history: run.has_read_history,
        has_timed_out: run.has_timed_out,
        message: None,
        refused_connections: run.refused_connections.iter().take(MOST_REFUSALS).map(|it| sentence(it)).collect(),
        rounds: run.rounds.into_iter().map(TestList::redacted).collect(),
        fates: run.fates,
    })
}

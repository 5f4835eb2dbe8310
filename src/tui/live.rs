//! Following the output of the steps that are under way.

use std::collections::HashMap;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::pages::Live;
use crate::journal::Tail;
use crate::view::Step;

const MOST_LINES: usize = 1000;
/// A file's time may lag the journal's by a tick of the kernel's clock.
const SLACK: SignedDuration = SignedDuration::from_millis(20);

#[derive(Default)]
pub struct Follower {
    pub live: Live,
    tails: HashMap<String, Tail>,
}

impl Follower {
    pub fn of(steps: Vec<Step>) -> Self {
        Self { live: Live::new(steps, Timestamp::now()), tails: HashMap::new() }
    }

    /// Says whether there is new output, or a clock has moved.
    pub fn catch_up(&mut self, journal_dir: &Path) -> bool {
        let now = Timestamp::now();
        let mut has_news = !self.live.steps.is_empty() && now.as_second() != self.live.now.as_second();
        self.live.now = now;
        for Step { transcript, since, .. } in &self.live.steps {
            if !self.tails.contains_key(transcript) {
                let tail = Tail::of(journal_dir, transcript);
                let written = tail.path().metadata().and_then(|file| file.modified()).ok();
                // Until the step writes, as while it waits for a slot, the file is an earlier step's.
                if written.and_then(|at| Timestamp::try_from(at).ok()).is_some_and(|at| at + SLACK >= *since) {
                    self.tails.insert(transcript.clone(), tail);
                }
            }
            let added = self.tails.get_mut(transcript).and_then(|tail| tail.read().ok()).unwrap_or_default();
            if !added.is_empty() {
                let output = self.live.output.entry(transcript.clone()).or_default();
                *output += &added;
                let start = output.rmatch_indices('\n').nth(MOST_LINES).map_or(0, |(at, _)| at + 1);
                output.drain(..start);
                has_news = true;
            }
        }
        has_news
    }
}

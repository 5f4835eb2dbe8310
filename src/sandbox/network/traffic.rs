//! What came of one sandbox's connections.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::Endpoint;
use crate::os::lock;

const MOST_REFUSALS: usize = 20;

#[derive(Clone, Default)]
pub struct Traffic {
    /// Why some were not made, as sentences for the user, each once.
    refusals: Arc<Mutex<Vec<String>>>,
    /// The hosts that were reached, though no rule names them.
    unlisted: Arc<Mutex<BTreeSet<String>>>,
}

impl Traffic {
    pub(super) fn add_refusal(&self, sentence: &str) {
        let mut known = lock(&self.refusals);
        if known.len() < MOST_REFUSALS && !known.iter().any(|it| it == sentence) {
            known.push(sentence.to_owned());
        }
    }

    pub(super) fn add_unlisted(&self, target: &Endpoint) {
        lock(&self.unlisted).insert(target.to_string());
    }

    pub fn refusals_after(&self, count: usize) -> Vec<String> {
        lock(&self.refusals).iter().skip(count).cloned().collect()
    }

    pub fn unlisted_hosts(&self) -> Vec<String> {
        lock(&self.unlisted).iter().cloned().collect()
    }
}

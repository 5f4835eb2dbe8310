//! Giving a check runner the journal to remember its results in.

use super::Engine;
use crate::Result;
use crate::checks::{CheckRecord, CheckRunner, Executors, LocalExecutor, Priority, Purpose, Target};
use crate::model::*;
use crate::store::Store;

struct InJournal<'a> {
    store: &'a Store,
    /// A plan is tried before it has any.
    change: Option<&'a ChangeName>,
}

impl CheckRecord for InJournal<'_> {
    fn recall(&self, work: &Hash) -> Result<Vec<CheckResult>> {
        self.store.lock().journal().recall(work)
    }

    fn remember(&self, work: Hash, result: CheckResult) -> Result<()> {
        self.store.lock().remember_check(work, result)
    }

    fn note_refused_connections(&self, sentences: Vec<String>) -> Result<()> {
        let Some(name) = self.change.filter(|_| !sentences.is_empty()) else { return Ok(()) };
        let mut store = self.store.lock();
        let Some(stream) = store.journal().stream_of(name)? else { return Ok(()) };
        store.append_for(&stream, name, refusals_of_proxy(sentences))
    }
}

pub(super) fn refusals_of_proxy(sentences: Vec<String>) -> Vec<Event> {
    sentences.into_iter().map(|sentence| Event::Refused(Refusal::new(Refuser::Proxy, None, sentence))).collect()
}

impl Engine {
    pub(super) fn check_runner<'a>(&'a self, target: Target<'a>) -> CheckRunner<'a> {
        CheckRunner {
            record: Box::new(InJournal { store: &self.store, change: target.watched_as }),
            slots: &self.check_slots,
            project: target.project,
            policy: &target.config.policy,
            tip: target.tip,
            stop: target.stop,
            priority: Priority { position: 0, purpose: Purpose::Check },
            executors: Executors::new(target.clone(), &self.workers),
            executor: Box::new(LocalExecutor(target)),
        }
    }
}

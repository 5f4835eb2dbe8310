//! Ending a run, and calling off what waits for it.

use std::time::{Duration, Instant};

use crate::Result;
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::store::LockedStore;
use crate::workflow::resuming;

const SLOW_STOP: Duration = Duration::from_secs(2);

impl Engine {
    pub fn cancel(&self, caller: &Caller, run_or_change: &str) -> Result<StreamId> {
        let mut store = self.store.lock();
        let (stream, names) = store.journal().resolve(run_or_change)?;
        // The name of a change that was removed may be another's by now.
        let is_its_own =
            |name: &&ChangeName| store.journal().stream_of(name).is_ok_and(|it| it.as_ref() == Some(&stream));
        let own: Vec<_> = names.iter().filter(is_its_own).cloned().collect();
        store.call_off_waiters(&own);
        self.followers.stop(&stream);
        let is_held = |store: &LockedStore, name: &ChangeName| {
            store.claim_on(name).filter(|claim| claim.stream == stream).cloned()
        };
        for claim in names.iter().filter_map(|name| is_held(&store, name)) {
            claim.interrupt(Halt::Cancelled);
        }
        let started = Instant::now();
        let mut has_told = false;
        while names.iter().any(|name| is_held(&store, name).is_some_and(|claim| claim.interruption().is_some())) {
            if !has_told && started.elapsed() >= SLOW_STOP {
                caller.tell_of_wait_for("the work to be saved");
                has_told = true;
            }
            store = store.wait_at_most(None, if has_told { Duration::MAX } else { SLOW_STOP });
        }
        let changes =
            store.stream(&stream)?.changes.iter().filter(|change| !change.removed && names.contains(change.name()));
        let events = changes
            .filter(|change| resuming::ends_on_cancel(change))
            .map(|change| (Some(change.name().clone()), Event::Halted(Halt::Cancelled)))
            .collect();
        store.append(&stream, events)?;
        if let Some(head) = store.stream(&stream)?.head().filter(|head| head.publishing.is_to_merge) {
            let name = head.name().clone();
            store.append_for(&stream, &name, vec![Event::MergeAsked { is_wanted: false }])?;
        }
        drop(store);
        // A planner may have opened more changes meanwhile, and an audit may have cleared itself away.
        if self.store.lock().journal().resolve(run_or_change).is_ok_and(|(_, now)| now != names) {
            return self.cancel(caller, run_or_change);
        }
        for name in own.iter() {
            self.terminals.close(name);
        }
        Ok(stream)
    }
}

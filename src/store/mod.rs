//! The daemon's one writer of the journal, with the folded state of the runs at work and the claims on their changes.
//!
//! It has one lock, since some callers must decide and append with nothing in between. Nothing slow is done under it.
//! A caller may hold any other lock while it takes this one, and takes none while it holds it.

mod claim;
mod comparisons;
mod names;
mod recorder;

use std::collections::HashMap;
use std::path::Path;
use std::sync::mpsc::Sender;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

pub use claim::{Claim, Stranded};
pub use recorder::Recorder;

use crate::journal::Journal;
use crate::model::*;
use crate::os::{Monitor, Stop};
use crate::{Problem, Result, refuse};

pub struct Store {
    state: Monitor<State>,
    observer: Sender<Update>,
}

/// A change's state has changed, or it has a new session.
pub struct Update {
    pub summary: ChangeSummary,
    pub is_gone: bool,
}

struct State {
    journal: Journal,
    /// The streams that are in use, so that they are folded once.
    streams: HashMap<StreamId, Stream>,
    /// The runs of each comparison, by the first of them.
    families: HashMap<StreamId, Vec<StreamId>>,
    claims: HashMap<ChangeName, Arc<Claim>>,
    /// The requests that wait for a claim, so that `cancel` can call them off.
    waiters: Vec<(ChangeName, Stop)>,
    stranded: Vec<Stranded>,
    /// Grows whenever a change comes to rest or is let go, which is when a scheduler may have a move.
    rests: u64,
    is_closing: bool,
}

/// The store, while its lock is held.
pub struct LockedStore<'a> {
    store: &'a Store,
    state: MutexGuard<'a, State>,
}

impl Store {
    pub fn open(journal_dir: &Path, observer: Sender<Update>) -> Result<Self> {
        let state = State {
            journal: Journal::create(journal_dir)?,
            streams: HashMap::new(),
            families: HashMap::new(),
            claims: HashMap::new(),
            waiters: Vec::new(),
            stranded: Vec::new(),
            rests: 0,
            is_closing: false,
        };
        Ok(Self { state: Monitor::new(state), observer })
    }

    pub fn lock(&self) -> LockedStore<'_> {
        LockedStore { store: self, state: self.state.lock() }
    }

    /// Records the events that `decide` gives for a change, with nothing in between.
    pub fn amend(
        &self,
        stream: &StreamId,
        name: &ChangeName,
        decide: impl FnOnce(&Change) -> Result<Vec<Event>>,
    ) -> Result<()> {
        let mut store = self.lock();
        let events = decide(store.change(stream, name)?)?;
        store.append_for(stream, name, events)
    }

    pub fn find(&self, run_or_change: &str) -> Result<(StreamId, Change)> {
        let mut store = self.lock();
        let (stream, name) = store.journal().locate(run_or_change)?;
        let change = store.change(&stream, &name)?.clone();
        Ok((stream, change))
    }

    pub fn next_id(&self, prefix: &str) -> Result<String> {
        self.lock().journal().next_id(prefix)
    }
}

impl LockedStore<'_> {
    /// For reading. Events go through [`Self::append`].
    pub fn journal(&self) -> &Journal {
        &self.state.journal
    }

    pub fn stream(&mut self, id: &StreamId) -> Result<&Stream> {
        if !self.state.streams.contains_key(id) {
            let stream = self.state.journal.stream(id)?;
            self.state.streams.insert(id.clone(), stream);
        }
        self.loaded(id)
    }

    /// One that [`Self::stream`] has given since the lock was taken.
    pub fn loaded(&self, id: &StreamId) -> Result<&Stream> {
        self.state.streams.get(id).ok_or_else(|| Problem::unforeseen("the stream is not loaded"))
    }

    pub fn change(&mut self, stream: &StreamId, name: &ChangeName) -> Result<&Change> {
        let change = self.stream(stream)?.change(name).filter(|change| !change.removed);
        change.ok_or_else(|| Problem::new(format!("{name} has been removed"), "`supervisor status` lists the changes."))
    }

    /// All or none.
    pub fn append(&mut self, id: &StreamId, events: Vec<(Option<ChangeName>, Event)>) -> Result<()> {
        let mut names: Vec<_> = events.iter().filter_map(|(name, _)| name.clone()).collect();
        names.dedup();
        for (name, event) in &events {
            tracing::debug!(stream = %id, change = name.as_ref().map(ChangeName::as_str), kind = event.kind(), "event");
        }
        let has_halt = events.iter().any(|(_, event)| matches!(event, Event::Halted(_)));
        self.stream(id)?;
        let State { journal, streams, rests, claims, .. } = &mut *self.state;
        let stream = streams.get_mut(id).ok_or_else(|| Problem::unforeseen("the stream is not loaded"))?;
        let state = |stream: &Stream, name| {
            stream.change(name).map(|change| (change.state(), change.removed, change.sessions.len()))
        };
        let before: Vec<_> = names.iter().map(|name| state(stream, name)).collect();
        if let Err(problem) = journal.append(stream, events) {
            streams.remove(id);
            return Err(problem);
        }
        for (name, _) in names.iter().zip(before).filter(|(name, before)| state(stream, name) != *before) {
            if let Some(change) = stream.change(name) {
                let update = Update { summary: stream.change_summary(change), is_gone: change.removed };
                let _ = self.store.observer.send(update);
            }
        }
        names.iter().filter_map(|name| claims.get(name)).for_each(|claim| claim.announce_news());
        *rests += u64::from(has_halt);
        self.notify();
        Ok(())
    }

    pub fn append_for(&mut self, id: &StreamId, name: &ChangeName, events: Vec<Event>) -> Result<()> {
        self.append(id, events.into_iter().map(|event| (Some(name.clone()), event)).collect())
    }

    pub fn remember_check(&mut self, work: Hash, result: CheckResult) -> Result<()> {
        self.state.journal.remember(work, result)
    }

    pub fn check_open(&self) -> Result<()> {
        if self.state.is_closing {
            refuse!("the supervisor is stopping", "Run the command again.");
        }
        Ok(())
    }

    /// Wakes all who wait.
    pub fn notify(&self) {
        self.store.state.notify();
    }

    /// Lets go of the lock until something has changed, or `stop` is requested. It may return early.
    pub fn wait(self, stop: Option<&Stop>) -> Self {
        self.wait_at_most(stop, Duration::MAX)
    }

    pub fn wait_at_most(self, stop: Option<&Stop>, time: Duration) -> Self {
        Self { state: self.store.state.wait_at_most(self.state, stop, time), store: self.store }
    }
}

//! The way to read and add to one change's record, for whoever needs no more than that.

use std::sync::Arc;

use super::{LockedStore, Store};
use crate::Result;
use crate::model::*;

#[derive(Clone)]
pub struct Recorder {
    pub store: Arc<Store>,
    pub stream: StreamId,
    pub name: ChangeName,
}

impl Recorder {
    pub fn lock(&self) -> LockedStore<'_> {
        self.store.lock()
    }

    pub fn change(&self) -> Result<Change> {
        self.lock().change(&self.stream, &self.name).cloned()
    }

    pub fn run(&self) -> Result<Option<Run>> {
        Ok(self.lock().stream(&self.stream)?.run.clone())
    }

    pub fn record(&self, event: Event) -> Result<()> {
        self.amend(|_| Ok(vec![event]))
    }

    /// Records the events that `decide` gives, with nothing in between.
    pub fn amend(&self, decide: impl FnOnce(&Change) -> Result<Vec<Event>>) -> Result<()> {
        self.store.amend(&self.stream, &self.name, decide)
    }
}

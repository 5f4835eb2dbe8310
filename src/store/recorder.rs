//! The way to read and add to one change's record, for whoever needs no more than that.

use std::sync::Arc;

use super::{LockedStore, Store};
use crate::model::*;
use crate::{Result, text};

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

    pub fn record(&self, event: Event) -> Result<()> {
        self.amend(|_| Ok(vec![event]))
    }

    /// Records the events that `decide` gives, with nothing in between.
    pub fn amend(&self, decide: impl FnOnce(&Change) -> Result<Vec<Event>>) -> Result<()> {
        self.store.amend(&self.stream, &self.name, decide)
    }

    /// Asks whoever works on the change to stop.
    pub fn interrupt(&self, why: Halt) {
        if let Some(claim) = self.lock().claim_on(&self.name) {
            claim.interrupt(why);
        }
    }

    /// One with an id of its own, ready to be recorded.
    pub fn question(&self, change: &Change, asker: &RoleName, text: String, options: Vec<String>) -> Result<Question> {
        let basis = serde_json::json!([
            change.spec.task,
            change.spec.criteria,
            change.planning.plan,
            change.planning.documents
        ]);
        Ok(Question {
            id: QuestionId::new(self.store.next_id("Q")?),
            text: text::headline(&text::inline(&text), 2000),
            options: options.iter().take(9).map(|option| text::headline(&text::inline(option), 500)).collect(),
            asked_by: asker.clone(),
            basis: Hash::of(basis.to_string()),
            changes: Vec::new(),
            grants: None,
            proposes: None,
        })
    }
}

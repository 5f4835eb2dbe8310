//! How far a change has come along its route and its run's plan.

use std::collections::BTreeMap;

use crate::model::*;

#[derive(Clone, Debug, Default)]
pub struct Planning {
    pub documents: Vec<(RoleName, Hash)>,
    /// The reader that owes a revision of its document.
    pub reviser: Option<RoleName>,
    pub plan: Option<Plan>,
    pub has_opened_plan: bool,
    pub stages_done: Vec<RoleName>,
    /// The paths that an earlier writer wrote and no later one may change, with their content.
    pub frozen: BTreeMap<String, String>,
    pub is_in_queue: bool,
    pub last_joined_queue: Option<jiff::Timestamp>,
    /// What it stands on, from when it is at the front of the merge queue until that is decided.
    pub queued_on: Option<CommitId>,
    /// Its latest entry in the stack and the event that made it.
    pub last_stacked: Option<(Stacked, i64)>,
}

impl Planning {
    /// The changes in a merge queue are in the order of this.
    pub fn in_queue_since(&self) -> Option<jiff::Timestamp> {
        self.last_joined_queue.filter(|_| self.is_in_queue)
    }

    pub(super) fn apply(&mut self, event: &Event, revision: i64, at: jiff::Timestamp) {
        match event {
            Event::DocumentWritten { role, document } => {
                if self.reviser.take_if(|reviser| reviser == role).is_some() {
                    self.documents.retain(|(author, _)| author != role);
                }
                self.documents.push((role.clone(), document.clone()));
            }
            Event::RevisionAsked { role } => self.reviser = Some(role.clone()),
            Event::PlanAccepted(plan) => self.plan = Some(plan.clone()),
            Event::PlanOpened => self.has_opened_plan = true,
            Event::StageDone { role, frozen } => {
                self.stages_done.push(role.clone());
                self.frozen.extend(frozen.clone());
            }
            Event::Enqueued { onto } => self.queued_on = Some(onto.clone()),
            Event::QueueJoined { .. } => {
                self.is_in_queue = true;
                self.last_joined_queue = Some(at);
            }
            Event::QueueLeft => self.is_in_queue = false,
            Event::Dequeued | Event::Halted(_) | Event::Landed(_) => self.leave_queue(),
            Event::Stacked(entry) => {
                self.leave_queue();
                self.last_stacked = Some((entry.clone(), revision));
            }
            _ => {}
        }
    }

    fn leave_queue(&mut self) {
        self.is_in_queue = false;
        self.queued_on = None;
    }
}

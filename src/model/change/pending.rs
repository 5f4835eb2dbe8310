//! What has been announced for a change and not yet concluded. After a crash, this is what there is to settle.

use jiff::Timestamp;

use crate::Problem;
use crate::model::*;

#[derive(Clone, Debug, Default)]
pub struct Pending {
    pub checking: Option<String>,
    pub syncing: Option<Sync>,
    pub landing: Option<Landing>,
    pub parked_until: Option<Timestamp>,
    pub is_parked_by_outage: bool,
    /// Why the interactive turn under way waits for the user.
    pub pause: Option<Problem>,
    /// A reader or a judge has finished, and a crash or a stop came before its answer had led to anything.
    pub has_unused_answer: bool,
}

impl Pending {
    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::CheckStarted { name } => self.checking = Some(name.clone()),
            Event::CheckFinished(_)
            | Event::TrialFinished(_)
            | Event::TestsRepeated(_)
            | Event::MutantsTried(_)
            | Event::CheckAbandoned { .. } => self.checking = None,
            Event::SyncStarted(sync) => self.syncing = Some(sync.clone()),
            Event::Synced | Event::WorktreeMade => self.syncing = None,
            Event::LandingStarted(landing) => self.landing = Some(landing.clone()),
            Event::LandingAbandoned | Event::Landed(_) => self.landing = None,
            Event::Parked { until, by_outage } => {
                self.parked_until = Some(*until);
                self.is_parked_by_outage = *by_outage;
            }
            Event::TurnPaused { problem } => self.pause = Some(problem.clone()),
            Event::TurnContinued | Event::SessionEnded { .. } => self.pause = None,
            Event::Unparked | Event::Resumed | Event::Halted(_) => self.parked_until = None,
            Event::SessionStarted(_) | Event::VerdictGiven(_) | Event::DocumentWritten { .. } => {
                self.has_unused_answer = false;
            }
            _ => {}
        }
    }
}

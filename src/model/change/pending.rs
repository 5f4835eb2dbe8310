//! What has been announced for a change and not yet concluded. After a crash, this is what there is to settle.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::model::*;

/// A check, a setup or a session that is under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    #[serde(flatten)]
    pub work: Work,
    pub started_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Work {
    /// On the candidate: a check, a trial, repeats or mutants.
    Check {
        name: String,
    },
    /// On the target itself, as in preflight.
    BaseCheck {
        name: String,
    },
    /// Of the builder's worktree.
    Setup,
    Session {
        role: RoleName,
        session: SessionId,
    },
}

impl std::fmt::Display for Work {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Check { name } => write!(f, "check {name}"),
            Self::BaseCheck { name } => write!(f, "check {name} on the base"),
            Self::Setup => write!(f, "setting up"),
            Self::Session { role, .. } => write!(f, "{role}"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Pending {
    /// Oldest first.
    pub running: Vec<Activity>,
    /// The first of them that is a check on the candidate.
    pub checking: Option<String>,
    pub syncing: Option<Sync>,
    pub landing: Option<Landing>,
    pub undoing: Option<Landing>,
    pub parked_until: Option<Timestamp>,
    pub is_parked_by_outage: bool,
    /// Why the interactive turn under way waits for the user.
    pub pause: Option<Problem>,
    /// The readers and judges that have finished, where a crash or a stop came before their answer had led to anything.
    pub unused_answers: BTreeSet<RoleName>,
}

impl Pending {
    /// The names of the checks that run on the candidate.
    pub fn checks(&self) -> impl Iterator<Item = &String> {
        self.running.iter().filter_map(|it| if let Work::Check { name } = &it.work { Some(name) } else { None })
    }

    pub fn apply(&mut self, event: &Event, at: Timestamp) {
        self.apply_to_running(event, at);
        let first_check = self.checks().next().cloned();
        self.checking = first_check;
        match event {
            Event::SyncStarted(sync) => self.syncing = Some(sync.clone()),
            Event::Synced | Event::WorktreeMade => self.syncing = None,
            Event::LandingStarted(landing) => self.landing = Some(landing.clone()),
            Event::LandingAbandoned | Event::Landed(_) => self.landing = None,
            Event::UndoStarted(reversal) => self.undoing = Some(reversal.clone()),
            Event::UndoEnded => self.undoing = None,
            Event::Parked { until, by_outage } => {
                self.parked_until = Some(*until);
                self.is_parked_by_outage = *by_outage;
            }
            Event::TurnPaused { problem } => self.pause = Some(problem.clone()),
            Event::TurnContinued | Event::SessionEnded { .. } => self.pause = None,
            Event::Unparked | Event::Resumed | Event::Halted(_) => self.parked_until = None,
            Event::SessionStarted(start) if start.role_kind != RoleKind::Judge => self.unused_answers.clear(),
            Event::SessionStarted(SessionStart { role, .. })
            | Event::VerdictGiven(Verdict { role, .. })
            | Event::DocumentWritten { role, .. } => _ = self.unused_answers.remove(role),
            _ => {}
        }
    }

    fn apply_to_running(&mut self, event: &Event, started_at: Timestamp) {
        let mut begin = |work| self.running.push(Activity { work, started_at });
        match event {
            Event::CheckStarted { name } => begin(Work::Check { name: name.clone() }),
            Event::BaseCheckStarted { name } => begin(Work::BaseCheck { name: name.clone() }),
            Event::Furnished { .. } => begin(Work::Setup),
            Event::Prepared => self.end(|work| *work == Work::Setup),
            Event::SessionStarted(start) => {
                begin(Work::Session { role: start.role.clone(), session: start.session.clone() });
            }
            Event::CheckFinished(CheckResult { name, .. }) | Event::CheckAbandoned { name: Some(name) } => {
                self.end_check(name);
            }
            Event::TrialFinished(done) => self.end_check(&done.trial.name(&done.result.name)),
            Event::TestsRepeated(repetition) => self.end_check(&name_of_repeats(&repetition.check)),
            Event::MutantsTried(_) => self.end_check(NAME_OF_MUTANTS),
            Event::CheckAbandoned { name: None } => self.end(|work| matches!(work, Work::Check { .. })),
            Event::BaseChecked(result) => {
                self.end(|work| matches!(work, Work::BaseCheck { name } if *name == result.name));
            }
            // These have no event of their own when they are cut short.
            Event::Halted(_) | Event::Resumed => self.end(|work| matches!(work, Work::BaseCheck { .. } | Work::Setup)),
            Event::SessionEnded { session: ended, .. } => {
                self.end(|work| matches!(work, Work::Session { session, .. } if session == ended));
            }
            _ => {}
        }
    }

    fn end_check(&mut self, ended: &str) {
        self.end(|work| matches!(work, Work::Check { name } if name == ended));
    }

    fn end(&mut self, has_ended: impl Fn(&Work) -> bool) {
        self.running.retain(|activity| !has_ended(&activity.work));
    }
}

//! What listings show. It is stored beside the events, so that listing folds nothing.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;
use crate::{Problem, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    pub id: StreamId,
    pub state: RunState,
    /// As for a change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outdated: Option<Outdated>,
    pub changes: Vec<ChangeName>,
    pub cost_usd: Option<f64>,
    pub cost: Cost,
    pub budget: Option<BudgetUse>,
    /// When it goes on by itself, if usage limits or outages are all that it waits for.
    pub parked_until: Option<Timestamp>,
    /// The first run of the comparison that it is part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<StreamId>,
}

impl RunSummary {
    /// For when the supervisor died before it could say so.
    pub fn lose_supervisor(&mut self) {
        if self.parked_until.take().is_some() || self.state == RunState::Running {
            self.state = RunState::Interrupted;
        }
    }
}

/// A run is in the first of these states that one of its changes is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    /// One of its changes is at work, or is in line to be.
    Running,
    /// The supervisor stopped under it. `resume` continues it.
    Interrupted,
    /// It is at a hold. It waits for you, or is parked and goes on by itself.
    Waiting,
    /// It was cancelled, or its change was removed. Its work is kept.
    Cancelled,
    /// It cannot go on as it is, as when its attempts are used up. Its work is kept.
    Failed,
    /// The gate accepted all of its changes, or it only had to answer or to plan.
    Accepted,
    /// Its branch is pushed, and is not merged yet.
    Published,
    /// It landed without the gate's consent.
    Overridden,
    /// It landed with the gate's consent.
    Landed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeSummary {
    pub name: ChangeName,
    pub state: ChangeState,
    /// Why `accepted` no longer holds. It is never stored: `status` finds it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outdated: Option<Outdated>,
    pub run: Option<StreamId>,
    pub part: Part,
    pub after: Vec<ChangeName>,
    pub stacked: Option<Stacked>,
    pub questions: Vec<Question>,
    pub title: String,
    pub target: String,
    /// Empty for an adopted branch that is checked out nowhere.
    pub worktree: PathBuf,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adoption: Option<Adoption>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publication: Option<PublicationSummary>,
    /// The branch and the commit that it has landed as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landed_as: Option<(String, CommitId)>,
    pub attempts: u32,
    pub reviews: usize,
    pub cost: Cost,
    pub parked_until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parked_by_outage: bool,
    pub diff_sha256: Option<Digest>,
    pub findings: Vec<FindingId>,
    /// The latest session.
    pub session: Option<SessionStart>,
    pub terminal: Option<SessionId>,
    /// The check that has been running longest.
    pub checking: Option<String>,
    /// Every check and session that is under way, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub running: Vec<Activity>,
    /// When it joined the merge queue that it is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_queue_since: Option<Timestamp>,
    /// What stopped it, if that needs the user.
    pub problem: Option<Problem>,
    pub opened_at: Timestamp,
    pub updated_at: Timestamp,
}

/// What a move of its target has made of an accepted change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outdated {
    /// The target has moved, or its evidence has gone stale in another way.
    Stale,
    /// It conflicts with the target as that is now.
    Conflict,
}

impl ChangeSummary {
    /// Unlike a plan's change that waits for its lead, this needs a supervisor that is running.
    pub fn is_in_targets_queue(&self) -> bool {
        self.state == ChangeState::Queued && self.part != Part::Member
    }

    pub fn adopts(&self, adoption: &Adoption) -> bool {
        self.adoption.as_ref().is_some_and(|own| own.is(adoption))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum ChangeState {
    /// It is made by hand, and has not been verified as it is.
    Editing,
    /// It is one of a plan's changes, and waits for its turn to start.
    Pending,
    /// It is in preflight or setup, between two steps, or waiting to retry.
    Running,
    /// A reader, such as the planner, is at work.
    Reading,
    /// A writer, such as the builder, is at work.
    Building,
    /// Checks or trials are running.
    Checking,
    /// Reviewers are at work.
    Reviewing,
    /// It is in the merge queue of its run or of its target.
    Queued,
    /// It waits for a usage limit to reset or an outage to end, and then goes on by itself.
    Parked,
    /// It is at a hold that only you can release, such as a question, an approval or a spent budget.
    Waiting,
    /// The supervisor stopped under it. `resume` continues it.
    Interrupted,
    /// It only had to answer or to plan, and has done so.
    Done,
    /// The gate accepted it.
    Accepted,
    /// Its branch is pushed, and is not merged yet. It can still be changed.
    Published,
    /// The gate refused it at the last `verify`.
    Rejected,
    /// Its run cannot go on as it is, as when the attempts are used up. Its work is kept.
    Failed,
    /// It was cancelled. Its work is kept.
    Cancelled,
    /// It landed with the gate's consent.
    Landed,
    /// It landed without the gate's consent.
    Overridden,
}

impl ChangeState {
    pub fn has_landed(self) -> bool {
        matches!(self, Self::Landed | Self::Overridden)
    }

    /// Whether it rests only until the scheduler comes to it.
    pub fn is_in_line(self) -> bool {
        matches!(self, Self::Pending | Self::Queued)
    }

    /// Whether it goes on without the user, for as long as the supervisor lives.
    pub fn is_working(self) -> bool {
        matches!(self, Self::Parked | Self::Running | Self::Reading | Self::Building | Self::Checking | Self::Reviewing)
    }
}

impl Change {
    pub fn state(&self) -> ChangeState {
        match (self.live_session().map(|session| session.start.role_kind), &self.phase) {
            (Some(RoleKind::Reader), _) => ChangeState::Reading,
            (Some(RoleKind::Writer), _) if self.pending.pause.is_some() => ChangeState::Waiting,
            (Some(RoleKind::Writer), _) => ChangeState::Building,
            (Some(RoleKind::Judge), _) => ChangeState::Reviewing,
            _ if self.pending.checking.is_some() => ChangeState::Checking,
            _ if self.pending.parked_until.is_some() => ChangeState::Parked,
            _ if self.planning.is_in_queue && self.spec.kind != ChangeKind::Member => ChangeState::Queued,
            (_, Phase::Editing) => ChangeState::Editing,
            (_, Phase::Working) => ChangeState::Running,
            (_, Phase::Rejected) => ChangeState::Rejected,
            _ if self.is_published() => ChangeState::Published,
            (_, Phase::Halted(Halt::Accepted { .. } | Halt::Unlanded(_))) => ChangeState::Accepted,
            (_, Phase::Halted(Halt::Waiting(_))) => ChangeState::Waiting,
            (_, Phase::Halted(Halt::Failed(_) | Halt::Broken(_))) => ChangeState::Failed,
            (_, Phase::Halted(Halt::Pending)) => ChangeState::Pending,
            (_, Phase::Halted(Halt::Ready)) => ChangeState::Queued,
            (_, Phase::Halted(Halt::Done)) => ChangeState::Done,
            (_, Phase::Halted(Halt::Cancelled)) => ChangeState::Cancelled,
            (_, Phase::Halted(Halt::Interrupted)) => ChangeState::Interrupted,
            (_, Phase::Landed(Landing { overridden: Some(_), .. })) => ChangeState::Overridden,
            (_, Phase::Landed(_)) => ChangeState::Landed,
        }
    }

    pub fn problem(&self) -> Option<&Problem> {
        match &self.phase {
            Phase::Halted(Halt::Waiting(it) | Halt::Failed(it) | Halt::Broken(it) | Halt::Unlanded(it)) => Some(it),
            _ => self.pending.pause.as_ref(),
        }
    }

    fn run_state(&self) -> Option<RunState> {
        use ChangeState as S;
        Some(match self.state() {
            // The lead speaks for its members.
            state if self.spec.kind == ChangeKind::Member && !state.is_working() => return None,
            S::Done => return None,
            S::Landed => RunState::Landed,
            S::Overridden => RunState::Overridden,
            S::Rejected | S::Failed => RunState::Failed,
            _ if self.removed => RunState::Cancelled,
            S::Editing
            | S::Pending
            | S::Queued
            | S::Running
            | S::Reading
            | S::Building
            | S::Checking
            | S::Reviewing => RunState::Running,
            S::Waiting | S::Parked => RunState::Waiting,
            S::Interrupted => RunState::Interrupted,
            S::Accepted => RunState::Accepted,
            S::Published => RunState::Published,
            S::Cancelled => RunState::Cancelled,
        })
    }
}

impl Stream {
    /// Whether listings show it however old it is. `state` is that of its run.
    pub fn is_open(&self, state: Option<RunState>) -> bool {
        let is_cancelled = state == Some(RunState::Cancelled);
        self.changes.iter().filter(|change| !change.removed).any(|change| {
            let is_over = is_cancelled || change.state().has_landed() || change.state() == ChangeState::Done;
            !is_over || change.open_questions().next().is_some()
        })
    }

    /// An audit has a run only for its budget.
    fn listed_run(&self) -> Option<&Run> {
        self.run.as_ref().filter(|_| self.changes.first().is_none_or(|head| head.spec.kind.audit().is_none()))
    }

    pub fn run_summary(&self) -> Option<RunSummary> {
        let parked_until = self.changes.iter().filter_map(|change| change.pending.parked_until).min();
        // A lead that has only parked changes to schedule is not at work.
        let speaking = self.changes.iter().filter(|change| parked_until.is_none() || !change.planning.has_opened_plan);
        let state = speaking.filter_map(Change::run_state).min().unwrap_or(RunState::Accepted);
        let cost: Cost = self.sessions().map(Session::cost).sum();
        self.listed_run().map(|_| RunSummary {
            id: self.id.clone(),
            state,
            outdated: None,
            changes: self
                .changes
                .iter()
                .filter(|it| it.spec.kind != ChangeKind::Lead)
                .map(|change| change.name().clone())
                .collect(),
            cost_usd: cost.usd(),
            cost,
            budget: self.budget_use(),
            parked_until: parked_until.filter(|_| state == RunState::Waiting),
            comparison: self.comparison().cloned(),
        })
    }

    pub fn change_summary(&self, change: &Change) -> ChangeSummary {
        let latest_digest = change.workspace.snapshot.as_ref().and_then(|snapshot| snapshot.digest.as_ref());
        ChangeSummary {
            name: change.name().clone(),
            state: change.state(),
            outdated: None,
            run: self.listed_run().map(|_| self.id.clone()),
            part: change.spec.kind.part(),
            after: change.spec.after.clone(),
            stacked: change.stacked().cloned(),
            questions: change.open_questions().cloned().collect(),
            title: match change.planning.plan.as_ref().filter(|_| change.spec.task.is_empty()) {
                Some(plan) => format!("a plan of {}", text::counted(plan.changes.len(), "change")),
                None => text::title(&change.spec.task, 100),
            },
            target: change.spec.target.clone(),
            worktree: change.spec.files(),
            adoption: change.spec.kind.adoption().cloned(),
            publication: change.publishing.summary(),
            landed_as: change.landed().filter(|it| !it.is_merge).map(|it| (it.branch.clone(), it.commit.clone())),
            attempts: change.attempts(),
            reviews: change.sessions_of(RoleKind::Judge).count(),
            cost: change.sessions.iter().map(Session::cost).sum(),
            parked_until: change.pending.parked_until,
            parked_by_outage: change.pending.parked_until.is_some() && change.pending.is_parked_by_outage,
            diff_sha256: change.landed().map(|landing| &landing.digest).or(latest_digest).cloned(),
            findings: change.evidence.findings.iter().map(|finding| finding.id.clone()).collect(),
            session: change.sessions.last().map(|session| session.start.clone()),
            terminal: change.terminal().cloned(),
            checking: change.pending.checking.clone(),
            running: change.pending.running.clone(),
            in_queue_since: change.planning.in_queue_since(),
            problem: change.problem().cloned(),
            opened_at: change.opened_at,
            updated_at: change.updated_at,
        }
    }
}

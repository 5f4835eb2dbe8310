//! One change in the overview: what the journal says of it, corrected by what the gate says now.

use crate::Problem;
use crate::gate::{EvidenceStatus, GateDecision, Item};
use crate::model::{
    BudgetUse, ChangeName, ChangeState, ChangeSummary, Code, Digest, Outdated, Part, PullRequestStatus, RunSummary,
    Work,
};
use crate::view::{self, ListedState, Step, Tone};

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub summary: ChangeSummary,
    /// Absent until the worktree has been looked at, and after landing.
    pub decision: Option<Result<GateDecision, Problem>>,
    /// That of its run.
    pub budget: Option<BudgetUse>,
    /// It goes through a pull request, and does not land here.
    pub is_for_publishing: bool,
    pub steps: Vec<Step>,
    /// Its target's merge queue, if it is in that.
    pub queue: Vec<ChangeName>,
}

/// In the order of the overview.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    NeedsYou,
    Ready,
    Working,
    Resting,
    Done,
}

impl Row {
    pub fn new(
        change: &ChangeSummary,
        run: Option<&RunSummary>,
        decision: Option<Result<GateDecision, Problem>>,
    ) -> Self {
        // A row that stands for a whole run has all of its cost, the planner's included.
        let cost = run.filter(|_| change.part != Part::Member).map_or(change.cost, |run| run.cost);
        Self {
            summary: ChangeSummary { cost, ..change.clone() },
            decision,
            budget: run.and_then(|run| run.budget),
            is_for_publishing: false,
            steps: Step::all_of(change, run),
            queue: Vec::new(),
        }
    }

    pub fn among(self, all: &[ChangeSummary]) -> Self {
        let is_queued = self.summary.in_queue_since.is_some() && self.summary.part != Part::Member;
        Self { queue: if is_queued { view::queue_for(&self.summary.target, all) } else { Vec::new() }, ..self }
    }

    pub fn step_of_check(&self, check: &Item) -> Option<&Step> {
        self.steps.iter().find(|step| matches!(&step.work, Some(Work::Check { name }) if *name == check.name))
    }

    pub fn step_of_review(&self, review: &Item) -> Option<&Step> {
        self.steps
            .iter()
            .find(|step| matches!(&step.work, Some(Work::Session { role, .. }) if role.as_str() == review.name))
    }

    /// From 1.
    pub fn place_in_queue(&self) -> Option<usize> {
        self.queue.iter().position(|name| *name == self.summary.name).map(|before| before + 1)
    }

    pub fn pull_request(&self) -> Option<&PullRequestStatus> {
        self.summary.publication.as_ref()?.pull_request.as_ref()
    }

    /// Whether nothing is being done with it, or is about to be.
    pub fn is_idle(&self) -> bool {
        let state = self.summary.state;
        !state.is_working() && !state.has_landed() && !state.is_in_line()
    }

    /// Whether it has a conflict that a builder could resolve.
    pub fn needs_repair(&self) -> bool {
        self.is_idle() && self.decision().is_some_and(|it| it.has(Code::Conflict))
    }

    /// Whether all that stands against it is stale evidence, which the merge queue or `publish` would make again.
    pub fn can_be_renewed(&self) -> bool {
        self.is_idle()
            && self.summary.part != Part::Member
            && self.summary.state != ChangeState::Published
            && self.decision().is_some_and(|it| {
                it.has(Code::StaleEvidence)
                    && it.reasons.iter().all(|it| matches!(it.code, Code::NoEvidence | Code::StaleEvidence))
            })
    }

    pub fn decision(&self) -> Option<&GateDecision> {
        self.decision.as_ref()?.as_ref().ok()
    }

    pub fn digest(&self) -> Option<&Digest> {
        match self.decision() {
            Some(decision) => decision.diff_sha256.as_ref().filter(|_| !decision.has(Code::EmptyDiff)),
            None => self.summary.diff_sha256.as_ref(),
        }
    }

    /// The journal knows how a change was last judged; only the gate knows whether that still holds.
    pub fn state(&self) -> (Group, Tone, String) {
        use ChangeState::*;
        let state = self.summary.state;
        let as_recorded = |group| (group, Tone::of_state(state), state.to_string());
        let outdated =
            |why| (Group::NeedsYou, ListedState::Outdated(why).tone(), ListedState::Outdated(why).to_string());
        match (state, &self.decision) {
            (Landed | Overridden | Done, _) => as_recorded(Group::Done),
            _ if !self.summary.questions.is_empty() => (Group::NeedsYou, Tone::Attention, "asks you".to_owned()),
            (Published, _) => as_recorded(Group::Resting),
            (Queued, _) if !self.queue.is_empty() => as_recorded(Group::Working),
            (Pending | Queued, _) => as_recorded(Group::Resting),
            (Running | Reading | Building | Checking | Reviewing | Parked, _) => as_recorded(Group::Working),
            (_, Some(Err(_))) => (Group::NeedsYou, Tone::Bad, "broken".to_owned()),
            (Waiting | Interrupted, _) => as_recorded(Group::NeedsYou),
            // It is the run that lands.
            (_, Some(Ok(it))) if it.accepted && self.summary.part == Part::Member => {
                (Group::Resting, Tone::Good, Accepted.to_string())
            }
            (_, Some(Ok(it))) if it.accepted => (Group::Ready, Tone::Good, Accepted.to_string()),
            (Accepted | Editing | Rejected, _) if self.needs_repair() => outdated(Outdated::Conflict),
            (Accepted | Editing, Some(Ok(it))) if it.has(Code::StaleEvidence) => outdated(Outdated::Stale),
            (Accepted, Some(Ok(_))) => (Group::NeedsYou, Tone::Bad, Rejected.to_string()),
            (Accepted, None) => (Group::Ready, Tone::Quiet, "…".to_owned()),
            (Rejected | Failed, _) => as_recorded(Group::NeedsYou),
            (Editing | Cancelled, _) => as_recorded(Group::Resting),
        }
    }
}

pub fn mark_of(standing: &EvidenceStatus) -> (Tone, &'static str) {
    match standing {
        EvidenceStatus::Passed => (Tone::Good, Tone::Good.mark()),
        EvidenceStatus::Flaky => (Tone::Attention, Tone::Good.mark()),
        EvidenceStatus::Failed(_) => (Tone::Bad, Tone::Bad.mark()),
        EvidenceStatus::Waived(_) => (Tone::Attention, Tone::Bad.mark()),
        EvidenceStatus::LeftOut(_) => (Tone::Attention, "-"),
        EvidenceStatus::Never | EvidenceStatus::Owed => (Tone::Quiet, "○"),
        EvidenceStatus::Stale(_) => (Tone::Attention, "~"),
    }
}

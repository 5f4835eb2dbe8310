//! What the workflow can ask for.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Hold;
use crate::model::*;

#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
pub enum Step {
    /// Run the project's setup and checks on the target itself.
    Preflight,
    MakeWorktree,
    /// Run the project's setup in the builder's worktree.
    Prepare,
    Read {
        role: RoleName,
        after: Duration,
    },
    /// Open the changes of the lead's plan.
    OpenPlan,
    /// Start and stack those changes.
    Schedule,
    /// Put a writer's request for more paths to the user.
    AskForPaths,
    Build {
        attempt: u32,
        after: Duration,
    },
    /// A writer has done its part, and the next one takes over.
    FinishStage {
        role: RoleName,
        frozen: BTreeMap<String, String>,
    },
    /// Write the merge with the target into the worktree.
    Sync,
    /// All the evidence that can be made now, side by side. There is at least one step.
    MakeEvidence(Vec<EvidenceStep>),
    /// Put it on top of its run's stack.
    Stack,
    /// Merge the stack into the worktree and leave the queue, which moves on while the change is mended.
    Dequeue,
    Land,
    Publish,
    /// Ask the gate, which ends a `verify`.
    Decide,
    /// Wait for the user.
    Hold(Hold),
    Halt(Halt),
}

impl Step {
    /// How long to wait before taking it.
    pub fn delay(&self) -> Duration {
        match self {
            Self::Read { after, .. } | Self::Build { after, .. } => *after,
            _ => Duration::ZERO,
        }
    }

    /// Whether `running` is still of use, now that this is what the workflow asks for.
    pub fn lets_go_on(&self, running: &EvidenceStep, change: &Change) -> bool {
        match self {
            // The candidate is about to be replaced.
            Self::Build { .. } | Self::Sync | Self::Dequeue => false,
            Self::MakeEvidence(steps) if steps.iter().any(|step| step.is_same_work(running)) => true,
            _ => running.is_paid_for(change),
        }
    }
}

#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
pub enum EvidenceStep {
    Check(Check),
    Trial(TrialTree, Check),
    /// Run the new tests of this check again and again.
    RepeatTests(Check),
    /// Make faults in the changed lines, and see whether the change's tests notice.
    TryMutants,
    Review {
        role: RoleName,
        after: Duration,
    },
}

impl EvidenceStep {
    pub fn reviewer(&self) -> Option<&RoleName> {
        match self {
            Self::Review { role, .. } => Some(role),
            _ => None,
        }
    }

    /// Whatever the delay before it.
    pub fn is_same_work(&self, other: &Self) -> bool {
        self == other || self.reviewer().is_some_and(|role| other.reviewer() == Some(role))
    }

    /// Whether it is a review whose session has begun.
    pub fn is_paid_for(&self, change: &Change) -> bool {
        self.reviewer().is_some_and(|role| change.is_in_session(role))
    }
}

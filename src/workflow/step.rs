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
    /// Put it on top of its run's stack.
    Stack,
    /// Merge the stack into the worktree and leave the queue, which moves on while the change is mended.
    Dequeue,
    Land,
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
            Self::Read { after, .. } | Self::Build { after, .. } | Self::Review { after, .. } => *after,
            _ => Duration::ZERO,
        }
    }
}

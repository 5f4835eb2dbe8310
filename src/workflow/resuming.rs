//! What `resume` and `cancel` do to a change that is at rest.

use crate::model::*;

#[derive(Debug, PartialEq)]
pub enum Resumption<'a> {
    No,
    Yes,
    /// The worktree or the target may have moved on since it was accepted with this digest.
    IfOutdated(&'a Digest),
}

/// For a change that answers to no lead.
pub fn on_resume(phase: &Phase) -> Resumption<'_> {
    match phase {
        Phase::Landed(_) | Phase::Halted(Halt::Cancelled | Halt::Done) => Resumption::No,
        Phase::Halted(Halt::Accepted { digest }) => Resumption::IfOutdated(digest),
        _ => Resumption::Yes,
    }
}

/// Where one of a plan's changes then waits for its lead, unless it stays as it is.
pub fn place_on_resume(member: &Change) -> Option<Halt> {
    match member.phase {
        // What mends a failure is often a commit on the target, which the queue puts under it.
        Phase::Halted(Halt::Failed(_) | Halt::Broken(_)) | Phase::Rejected if member.workspace.has_worktree => {
            Some(Halt::Ready)
        }
        Phase::Halted(Halt::Failed(_) | Halt::Broken(_) | Halt::Waiting(_) | Halt::Interrupted) => Some(Halt::Pending),
        _ => None,
    }
}

pub fn ends_on_cancel(change: &Change) -> bool {
    match change.phase {
        Phase::Halted(Halt::Waiting(_) | Halt::Interrupted | Halt::Pending | Halt::Ready) => true,
        // Its changes that were held up end with it.
        Phase::Halted(Halt::Failed(_) | Halt::Broken(_)) => change.planning.has_opened_plan,
        _ => false,
    }
}

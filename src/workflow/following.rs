//! What to do for a change whose pull request is open, given what its forge and its remote say.

use crate::model::*;

/// All that has just been seen of a published change.
pub struct Sighting<'a> {
    pub status: &'a PullRequestStatus,
    /// Comments or failed jobs that are for its builder, and that it does not have yet.
    pub has_feedback: bool,
    pub has_foreign_commits: bool,
    pub target: TargetState,
    /// Whether CI has had the time to start, if there is any.
    pub is_settled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TargetState {
    AsJudged,
    Moved,
    Conflicts,
}

#[derive(Debug, PartialEq)]
pub enum Reaction {
    Wait,
    /// Make findings of the feedback, for the builder if there is one.
    Raise,
    /// Have the gate judge it on what the remote has now, repair it if need be, and push it.
    Republish,
    Merge,
}

/// Whether nobody has work on `head` that the remote lacks, which a push of ours would then send unasked.
pub fn is_in_our_hands(stream: &Stream, head: &Change) -> bool {
    let is_at_rest = match &head.phase {
        Phase::Halted(Halt::Accepted { .. }) => head.is_published(),
        // It waits for the user's word on earlier feedback, and more may settle that.
        Phase::Halted(Halt::Waiting(_)) => head.publishing.is_due,
        _ => false,
    };
    is_at_rest && stream.members().all(|change| change.is_as_published() && !change.is_at_work())
}

pub fn react(stream: &Stream, head: &Change, seen: &Sighting) -> Reaction {
    if head.publishing.destination.as_ref().is_none_or(|it| it.target.branch != seen.status.pull_request.base) {
        return Reaction::Wait;
    }
    // The user's own change may be in any state, since nothing is started for it.
    let has_builder = !head.spec.kind.is_by_hand();
    if seen.has_feedback && (!has_builder || is_in_our_hands(stream, head)) {
        return Reaction::Raise;
    }
    let was_cut_short = head.is_published() || matches!(head.phase, Phase::Halted(Halt::Unlanded(_)));
    if head.publishing.is_due && was_cut_short {
        return Reaction::Republish;
    }
    if !head.is_published() || !is_in_our_hands(stream, head) {
        return Reaction::Wait;
    }
    if seen.has_foreign_commits || seen.target == TargetState::Conflicts {
        return if has_builder { Reaction::Republish } else { Reaction::Wait };
    }
    let PullRequestStatus { pull_request, ci, review } = seen.status;
    let is_green = ci.map_or(seen.is_settled, |ci| ci == CiState::Passed);
    let has_findings = stream.members().any(|change| {
        change.publishing.publication.as_ref().is_some_and(|it| change.open_findings(&it.digest).next().is_some())
    });
    match seen.target {
        _ if !head.publishing.is_to_merge || !is_green || has_findings => Reaction::Wait,
        _ if pull_request.is_draft || *review == ReviewState::ChangesRequested => Reaction::Wait,
        TargetState::AsJudged => Reaction::Merge,
        // What is merged must be the tree that was checked.
        TargetState::Moved | TargetState::Conflicts => Reaction::Republish,
    }
}

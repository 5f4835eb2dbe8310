//! Commits that someone else has pushed to a change's branch become part of the change, and so pass the gate with it.

use super::Publisher;
use crate::engine::steps::series::ClaimedSeries;
use crate::model::*;
use crate::project::Series;
use crate::{Result, refuse};

impl ClaimedSeries<'_> {
    /// The latest commit beyond `tip` that `head` shares with the branch that the change was adopted from.
    pub(super) fn shared_with_origin(&self, head: &CommitId, tip: &CommitId) -> Result<Option<CommitId>> {
        let repo = self.head.project.repo()?;
        let change = self.head.change()?;
        let origin = match change.spec.kind.adoption() {
            Some(adoption) => repo.head_of_adopted(adoption)?,
            None => change.takeover.and_then(|takeover| takeover.head),
        };
        let Some(origin) = origin else { return Ok(None) };
        match repo.merge_bases(&origin, head)?.pop() {
            Some(shared) if !repo.contains(tip, &shared)? => Ok(Some(shared)),
            _ => Ok(None),
        }
    }

    /// For a branch whose head on the remote is `head`. Afterwards the change has it, or else the gate refuses.
    pub(super) fn take_in(&self, destination: &Destination, head: &CommitId, publisher: Publisher) -> Result<()> {
        let project = &self.head.project;
        let repo = project.repo()?;
        let change = self.head.change()?;
        let shared = self.shared_with_origin(head, &repo.tip(&change.spec.target)?)?;
        let Some(known) = change.publishing.known_head.as_ref().or(shared.as_ref()) else { return Ok(()) };
        if known == head || shared.as_ref() == Some(head) {
            return Ok(());
        }
        let RemoteBranch { remote, branch } = &destination.head;
        let name = change.name();
        if let Some(adoption) = change.spec.kind.adoption() {
            refuse!(
                "others have pushed to {remote}/{branch}, and {adoption} is only ever read",
                "Merge their commits with `git pull --no-rebase {remote} {branch}` and publish again, or hand {name} to a builder with `supervisor send {name} \"...\"`."
            );
        }
        if publisher == Publisher::Follower {
            refuse!(
                "others have pushed to {remote}/{branch}",
                "Take their commits in with `supervisor publish {name}`."
            );
        }

        // They go into the last part, which has all of the others under it.
        self.parts().iter().try_for_each(|part| part.restore_worktree())?;
        let Series { parts, whole, tip, .. } = self.survey_and_keep()?;
        let Some(last) = parts.last().filter(|_| whole.is_some()) else { return Ok(()) };
        let claimed = self.claim_of(&last.change);
        claimed.engine.terminals.pause(&claimed.name);
        claimed.sync_to(last)?;
        let snapshot = claimed.save()?.tree;
        let part = claimed.change()?;
        let sync = repo.merge_foreign_commits(&part, &snapshot, &destination.head, [known, head, &tip])?;

        // What a person has written is no overreach of the builder's.
        let mut theirs = repo.diff(&repo.draft_commit(&snapshot, &part.base, "Before")?, sync.merged.clone())?.paths;
        theirs.retain(|path| part.limit_on(path, &part.spec.writes).is_some());
        let mut events = vec![(Some(name.clone()), Event::CommitsTakenIn { head: head.clone() })];
        if !theirs.is_empty() {
            let paths = Globs::try_from(theirs.iter().map(|path| globset::escape(path)).collect::<Vec<_>>())?;
            events.push((Some(claimed.name.clone()), Event::PathsTakenIn { paths }));
        }
        claimed.write_merge(&part, &sync, events)
    }
}

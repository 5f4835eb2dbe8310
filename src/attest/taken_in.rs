//! The commits of a published branch that pass because a later update was gated with all that they did.

use std::collections::BTreeSet;

use super::Examined;
use super::history::History;
use crate::Result;
use crate::model::{CommitId, StoredCommit};

/// Those of `commits` that do not pass by themselves. `bases` are what the commits are to be merged into.
pub fn taken_in(history: &History, commits: &[Examined], bases: &[CommitId]) -> Result<BTreeSet<CommitId>> {
    let mut refused: BTreeSet<_> = commits.iter().filter(|it| !it.passes()).map(|it| &it.commit).collect();
    let mut taken_in = BTreeSet::new();
    for update in commits.iter().rev().filter(|commit| commit.passes()) {
        let Some(onto) = update.onto.as_ref().filter(|_| !refused.is_empty()) else { continue };
        let branch = history.since(std::slice::from_ref(onto), &update.commit)?;
        let mut covered = Vec::new();
        for commit in branch.iter().filter(|commit| refused.contains(&commit.id)) {
            if is_known_to(history, update, commit)? {
                covered.push(commit.id.clone());
            }
        }
        if !covered.is_empty() && !shares_commits(history, update, onto, &branch, commits, bases)? {
            refused.retain(|commit| !covered.contains(commit));
            taken_in.extend(covered);
        }
    }
    Ok(taken_in)
}

/// An update has signed its parents. A rebase makes other ones, which are known only by their diffs.
fn is_known_to(history: &History, update: &Examined, commit: &StoredCommit) -> Result<bool> {
    match (&update.rebased_after, &commit.parents[..]) {
        (None, _) => Ok(true),
        (Some(digests), [parent]) => Ok(digests.contains(&history.diff(parent, &commit.id)?.digest)),
        (Some(_), _) => Ok(false),
    }
}

/// Whether some commit of `branch` reaches the target by another way too. The branch may have dropped what that did, and
/// its merge would then revert it, which nobody has reviewed.
fn shares_commits(
    history: &History,
    update: &Examined,
    onto: &CommitId,
    branch: &[StoredCommit],
    commits: &[Examined],
    bases: &[CommitId],
) -> Result<bool> {
    let own: BTreeSet<_> = branch.iter().map(|commit| &commit.id).collect();
    let merges = commits.iter().filter(|commit| commit.parents.len() > 1 && !own.contains(&commit.commit));
    let others = merges.flat_map(|merge| &merge.parents).filter(|parent| **parent != update.commit);
    // A range may start in the middle of the branch, as that of a push does.
    let bases = bases.iter().filter(|base| !is_on_first_parent_line(base, branch));
    for other in others.chain(bases) {
        let apart = history.since(&[onto.clone(), other.clone()], &update.commit)?;
        if !apart.is_empty() && apart.len() < branch.len() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `branch` starts with its head.
fn is_on_first_parent_line(commit: &CommitId, branch: &[StoredCommit]) -> bool {
    let parent = |child: &&StoredCommit| branch.iter().find(|it| Some(&it.id) == child.parents.first());
    std::iter::successors(branch.first(), parent).any(|it| it.id == *commit)
}

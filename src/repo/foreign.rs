//! What others have done to a branch that we published or landed on.

use super::Repo;
use super::merge::Merge;
use crate::Result;
use crate::model::*;

/// How far back from a branch's tip a rewritten commit is looked for.
const MOST_SEARCHED: usize = 10_000;

impl Repo {
    /// The merge into `snapshot` of what others did to the branch `from`, between `known` and `head`.
    ///
    /// What they only merged or rebased in from the target, which is at `tip`, is not their work.
    pub fn merge_foreign_commits(
        &self,
        change: &Change,
        snapshot: &TreeId,
        from: &RemoteBranch,
        [known, head, tip]: [&CommitId; 3],
    ) -> Result<Sync> {
        let mut before = self.tree_of(known)?;
        let from_target = self.merge_bases(head, tip)?.pop();
        if let Some((newer, older)) = from_target.zip(self.merge_bases(known, tip)?.pop()) {
            let Merge { clean, unmerged } = self.merge(&self.tree_of(&older)?, &self.tree_of(&newer)?, known)?;
            // Where the two clash, they have resolved it, and that is their work.
            let edits: Vec<_> = unmerged.into_iter().map(|(path, sides)| (path, sides.target)).collect();
            before = TreeId::new(self.edited(Some(&self.tree(clean)?), &edits)?.id());
        }
        let mut against_branch = change.clone();
        against_branch.base = self.draft_commit(&before, known, "Ancestor")?;
        against_branch.workspace.dropped.clear();
        against_branch.spec.target = from.to_string();
        let sync = self.merge_for_repair(&against_branch, snapshot, head)?;
        Ok(Sync { onto: change.base.clone(), from: Some(from.clone()), ..sync })
    }

    /// Those that `head` has and `base` lacks, oldest first.
    pub fn commits_between(&self, base: &CommitId, head: &CommitId) -> Result<Vec<StoredCommit>> {
        let mut walk = self.git.revwalk()?;
        walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
        walk.push(self.oid(head)?).and(walk.hide(self.oid(base)?))?;
        let commits = walk.take(MOST_SEARCHED).map(|id| self.stored_commit(&CommitId::new(id?)));
        commits.filter_map(Result::transpose).collect()
    }

    pub fn conflicts_with(&self, tip: &CommitId, Publication { onto, commit, .. }: &Publication) -> Result<bool> {
        Ok(!self.merge(&self.tree_of(onto)?, &self.tree_of(commit)?, tip)?.unmerged.is_empty())
    }

    /// Whether `tip` has a landing's commit, or one that was made from it by a rebase, an amendment or a squash.
    pub fn has_landing(&self, tip: &CommitId, landing: &Landing) -> Result<bool> {
        if self.contains(tip, &landing.commit)? {
            return Ok(true);
        }
        let digest = landing.parts.last().map_or(&landing.digest, |(_, last)| &last.digest);
        let mut since = self.git.revwalk()?;
        since.push(self.oid(tip)?)?;
        // Git may have pruned it.
        let _ = since.hide(self.oid(&landing.onto)?);
        for id in since.take(MOST_SEARCHED) {
            let commit = self.git.find_commit(id?)?;
            if memchr::memmem::find(commit.message_raw_bytes(), digest.as_str().as_bytes()).is_some() {
                return Ok(true);
            }
        }
        Ok(self.has_tree(landing.commit.as_str())
            && self.has_taken_in(tip, &landing.onto, &self.tree_of(&landing.commit)?)?)
    }

    /// Fails unless it is at `commit`.
    pub fn delete_branch(&self, branch: &str, commit: &CommitId) -> Result<()> {
        self.cli()?.args(["update-ref", "-d", &format!("refs/heads/{branch}"), commit.as_str()]).run().map(drop)
    }
}

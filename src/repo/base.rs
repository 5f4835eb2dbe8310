//! Where a worktree's files start from, after the user has rebased, merged or reset in it with their own git.

use std::collections::BTreeSet;
use std::fs;

use git2::Oid;

use super::edits::side_at;
use super::merge::Merge;
use super::{Repo, Worktree, shown};
use crate::model::{Change, Code, CommitId, Reason, TreeId};
use crate::{Problem, Result};

/// Of the places where the target has been since a change was opened.
const MOST_FORMER_TIPS: usize = 1000;

impl Repo {
    /// Moves the base of `change` to the latest commit of the target that its worktree's HEAD has.
    pub fn follow_head(&self, change: &mut Change, tip: &CommitId) -> Result<()> {
        let worktree = Worktree::of(change);
        let heads = self.heads_of(&worktree)?;
        if heads.iter().all(|head| *head == change.base) {
            return Ok(());
        }
        let Some(base) = self.shared_with(tip, &heads)?.into_iter().next() else { return Ok(()) };
        if self.has_only_head_moved(&worktree, &base)? {
            return Ok(());
        }

        // A rebase makes copies of what the target has dropped, so those count whether or not HEAD still has them.
        let mut held = [&change.workspace.dropped[..], std::slice::from_ref(&change.base)].concat();
        for former in self.former_tips(change)?.iter().filter(|former| *former != tip) {
            if !self.contains(tip, former)? {
                held.extend(self.shared_with(former, &heads)?);
                held.extend(self.latest_copied(former, &heads, tip)?);
            }
        }
        let mut dropped: Vec<CommitId> = Vec::new();
        for commit in held {
            if !self.contains(tip, &commit)? && !dropped.contains(&commit) && self.has_tree(commit.as_str()) {
                dropped.push(commit);
            }
        }
        if base != change.base {
            self.fetch_missing(&base)?;
            self.carry_stat_cache_over(&worktree, &base)?;
        }
        change.base = base;
        change.workspace.dropped = dropped;
        Ok(())
    }

    /// Why the worktree's files are not yet anyone's work: the user's git has stopped in the middle of something.
    pub fn unfinished_operation(&self, worktree: &Worktree) -> Result<Vec<Reason>> {
        let Some(admin) = self.admin_dir(worktree)? else { return Ok(Vec::new()) };
        let has_any = |names: &[&str]| names.iter().any(|name| admin.join(name).exists());
        if has_any(&["rebase-merge", "rebase-apply"]) {
            return Ok(vec![Reason::new(
                Code::Conflict,
                "a rebase is in progress in the worktree; finish or abort it",
            )]);
        }
        if !has_any(&["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "SQUASH_MSG", "AUTO_MERGE"]) {
            return Ok(Vec::new());
        }
        let listing = self.cli_for(&admin)?.args(["ls-files", "--unmerged", "-z"]).run()?;
        let entries = listing.split(|&byte| byte == 0);
        let paths: BTreeSet<_> = entries.filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1)).collect();
        let predicate = "is unmerged for your git; resolve it and `git add` it, or abort the merge";
        Ok(paths.into_iter().map(|path| Reason::at(Code::Conflict, &shown(path), predicate)).collect())
    }

    /// Whether HEAD was reset to `base` and the files were left as they were, as by `git reset --soft`.
    fn has_only_head_moved(&self, worktree: &Worktree, base: &CommitId) -> Result<bool> {
        let Some(admin) = self.admin_dir(worktree)?.filter(|_| *base != worktree.base) else { return Ok(false) };
        let log = fs::read_to_string(admin.join("logs/HEAD")).unwrap_or_default();
        let is_reset = |line: &str| line.split(' ').nth(1) == Some(base.as_str()) && line.contains("\treset: ");
        if !log.lines().any(is_reset) {
            return Ok(false);
        }
        let files = self.tree(self.snapshot(worktree)?.tree)?;
        let moved = self.deltas(Some(&self.tree(&worktree.base)?), &self.tree(base)?)?;
        Ok(moved.iter().any(|delta| side_at(&files, &delta.path) == delta.old)
            && moved.iter().all(|delta| side_at(&files, &delta.path) != delta.new))
    }

    /// The latest commit of `former` that `tip` lacks and of which `heads` have a copy, as a rebase makes.
    fn latest_copied(&self, former: &CommitId, heads: &[CommitId], tip: &CommitId) -> Result<Option<CommitId>> {
        let beyond_tip = |starts: &[CommitId]| -> Result<Vec<git2::Commit>> {
            let mut walk = self.git.revwalk()?;
            starts.iter().try_for_each(|start| Ok::<_, Problem>(walk.push(self.oid(start)?)?))?;
            walk.hide(self.oid(tip)?)?;
            walk.map(|id| Ok(self.git.find_commit(id?)?)).collect()
        };
        let own = beyond_tip(heads)?;
        let is_copied = |original: &git2::Commit| {
            own.iter()
                .any(|copy| copy.author() == original.author() && copy.message_bytes() == original.message_bytes())
        };
        Ok(beyond_tip(std::slice::from_ref(former))?.into_iter().find(is_copied).map(|it| CommitId::new(it.id())))
    }

    /// The tree against which the files of `change` are its own work.
    pub(super) fn ancestor_of(&self, change: &Change) -> Result<TreeId> {
        let mut ancestor = self.tree_of(&change.base)?;
        for dropped in &change.workspace.dropped {
            let Some(fork) = self.merge_bases(dropped, &change.base)?.pop() else { continue };
            let so_far = self.draft_commit(&ancestor, &change.base, "Ancestor")?;
            let Merge { clean, unmerged } = self.merge(&self.tree_of(&fork)?, &self.tree_of(dropped)?, &so_far)?;
            // Where the two clash, the user has had to resolve that against the target's side.
            let edits: Vec<_> = unmerged.into_iter().map(|(path, sides)| (path, sides.target)).collect();
            ancestor = TreeId::new(self.edited(Some(&self.tree(clean)?), &edits)?.id());
        }
        Ok(ancestor)
    }

    /// Its HEAD, and whatever is being merged into that.
    pub(super) fn heads_of(&self, worktree: &Worktree) -> Result<Vec<CommitId>> {
        let Some(admin) = self.admin_dir(worktree)? else { return Ok(Vec::new()) };
        let merging = fs::read_to_string(admin.join("MERGE_HEAD")).unwrap_or_default();
        Ok(self.head_of(&admin).into_iter().chain(merging.lines().map(CommitId::new)).collect())
    }

    /// The best ancestors of `commit` that any of `heads` has.
    fn shared_with(&self, commit: &CommitId, heads: &[CommitId]) -> Result<Vec<CommitId>> {
        let ids = [commit].into_iter().chain(heads).map(|id| self.oid(id)).collect::<Result<Vec<Oid>>>()?;
        match self.git.merge_bases_many(&ids) {
            Ok(bases) => Ok(bases.iter().map(CommitId::new).collect()),
            Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        }
    }

    /// Where the target has been since `change` was opened, as far as git has noted. For a remote's branch, that
    /// includes where the user's own has been, since what they have not pushed is no part of the change either.
    fn former_tips(&self, change: &Change) -> Result<Vec<CommitId>> {
        let target = self.current_name(&change.spec.target)?;
        if self.as_remote_branch(&target)?.is_none() {
            return self.logged_tips(change, &format!("refs/heads/{target}"));
        }
        let mut tips = self.logged_tips(change, &format!("refs/remotes/{target}"))?;
        if let Some(local) = self.local_counterpart(change)? {
            tips.extend(self.find_tip(&local)?);
            tips.extend(self.logged_tips(change, &format!("refs/heads/{local}"))?);
        }
        Ok(tips)
    }

    /// What an adopted `head` has from the user's own branch for a remote target, as it is or as it was, and `tip` lacks.
    pub fn unpushed_bases(&self, change: &Change, head: &CommitId, tip: &CommitId) -> Result<Vec<CommitId>> {
        if self.local_counterpart(change)?.is_none() {
            return Ok(Vec::new());
        }
        let known = change.workspace.dropped.iter().chain([&change.spec.base, &change.base]).cloned();
        let mut unpushed: Vec<CommitId> = Vec::new();
        for commit in known.chain(self.former_tips(change)?).filter(|commit| self.has_tree(commit.as_str())) {
            let Some(shared) = self.merge_bases(head, &commit)?.pop() else { continue };
            if !self.contains(tip, &shared)? && !unpushed.contains(&shared) {
                unpushed.push(shared);
            }
        }
        Ok(unpushed)
    }

    fn logged_tips(&self, change: &Change, reference: &str) -> Result<Vec<CommitId>> {
        let log = self.git.reflog(reference)?;
        let opened = change.opened_at.as_second();
        let since = log.iter().take(MOST_FORMER_TIPS).take_while(|entry| entry.committer().when().seconds() >= opened);
        let mut entries: Vec<_> = since.collect();
        // The log counts whole seconds, so it may also have given some from just before. The target may be back at the
        // base, so those that count begin with its first move away from there.
        let base = self.oid(&change.spec.base)?;
        let first_move = entries.iter().rposition(|entry| entry.id_old() == base).map(|at| at + 1);
        entries
            .truncate(first_move.or(entries.iter().position(|entry| entry.id_new() == base)).unwrap_or(entries.len()));
        let mut tips: Vec<_> = entries.iter().map(|entry| CommitId::new(entry.id_new())).collect();
        tips.retain(|tip| self.has_tree(tip.as_str()));
        Ok(tips)
    }

    /// Gives the worktree a stat cache for `base`, which still vouches for the files that are the same there.
    pub(super) fn carry_stat_cache_over(&self, worktree: &Worktree, base: &CommitId) -> Result<()> {
        let old = worktree.stat_cache();
        let scratch = tempfile::tempdir_in(&worktree.private)?;
        let draft = scratch.path().join("index");
        let cached_at = fs::copy(&old, &draft).and(old.metadata()).and_then(|it| it.modified());
        self.write_index(base, &draft)?;
        // The cache's age says which of its entries can be trusted, so rewriting must not make it younger.
        fs::File::open(&draft)?.set_modified(cached_at.unwrap_or(std::time::UNIX_EPOCH))?;
        Ok(fs::rename(draft, worktree.stat_cache_for(base))?)
    }
}

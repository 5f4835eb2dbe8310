//! Branches and checkouts that are someone else's to manage. They are only ever read.

use std::collections::BTreeSet;
use std::path::Path;

use git2::{ErrorCode, Repository, RepositoryState};

use super::delta::Delta;
use super::merge::Merge;
use super::{Capture, Repo, as_path, shown};
use crate::model::{Adoption, Code, CommitId, Reason, TreeId};
use crate::{Result, refuse};

impl Repo {
    /// The paths that both sides have changed and whose `merge` attribute could make git's result differ from ours.
    pub fn merged_by_attribute(&self, base: &CommitId, head: &CommitId, tip: &CommitId) -> Result<Vec<String>> {
        let changed = |from, to| -> Result<BTreeSet<_>> {
            Ok(self.deltas(Some(&self.tree(from)?), &self.tree(to)?)?.into_iter().map(|delta| delta.path).collect())
        };
        let contested = &(&changed(base, head)? & &changed(base, tip)?) & &changed(tip, head)?;
        if contested.is_empty() {
            return Ok(Vec::new());
        }
        let git = self.cli_with_attributes(tip)?.args(["check-attr", "-z", "--stdin", "merge"]);
        let report = git.input(&super::nul_separated(&contested))?.run()?;
        let fields: Vec<_> = report.split(|&byte| byte == 0).collect();
        let has_a_rule = |[_, _, value]: &&[&[u8]; 3]| !matches!(*value, b"unspecified" | b"set" | b"text");
        Ok(fields.as_chunks().0.iter().filter(has_a_rule).map(|[path, ..]| super::shown(path)).collect())
    }

    /// The repository's checkouts, apart from the worktrees of our own changes.
    fn checkouts(&self) -> Result<impl Iterator<Item = Repo>> {
        let common = self.common_dir()?;
        let open = move |dir: &Path| {
            let checkout = Repo::around(dir, &self.env).ok()?;
            (checkout.root == dir.canonicalize().ok()? && checkout.common_dir().ok()? == common).then_some(checkout)
        };
        Ok(self.private_dirs()?.into_iter().filter_map(move |dir| open(&dir)))
    }

    pub fn checkout_at(&self, dir: &Path) -> Result<Option<Repo>> {
        Ok(self.checkouts()?.find(|checkout| checkout.root == dir))
    }

    pub fn checkout_of(&self, branch: &str) -> Result<Option<Repo>> {
        Ok(self.checkouts()?.find(|it| it.current_branch().is_ok_and(|name| name.as_deref() == Some(branch))))
    }

    /// The branch of the main checkout, or the one that a bare repository calls its own.
    pub fn main_branch(&self) -> Result<Option<String>> {
        let main = Repository::open_bare(self.git.commondir())?;
        let head = main.find_reference("HEAD")?;
        Ok(head.symbolic_target_bytes().and_then(|name| name.strip_prefix(b"refs/heads/")).map(shown))
    }

    pub fn head(&self) -> Option<CommitId> {
        self.git.refname_to_id("HEAD").ok().map(CommitId::new)
    }

    /// Whether `commit` has anything at `path`, even a link that leads nowhere.
    pub fn has_entry(&self, commit: &CommitId, path: &str) -> Result<bool> {
        Ok(self.tree(commit)?.get_path(Path::new(path)).is_ok())
    }

    /// Whether a rebase, a bisection or the like is under way in this checkout.
    pub fn is_midway(&self) -> bool {
        self.git.state() != RepositoryState::Clean
    }

    /// Nothing once the branch, or the worktree that had none, is gone.
    pub fn head_of_adopted(&self, adoption: &Adoption) -> Result<Option<CommitId>> {
        match (&adoption.branch, &adoption.worktree) {
            (Some(branch), _) => self.find_tip(branch),
            (None, Some(dir)) => Ok(self.checkout_at(dir)?.and_then(|checkout| checkout.head())),
            (None, None) => Ok(None),
        }
    }

    /// The best common ancestors: one, unless the histories are unrelated or their merges cross.
    pub fn merge_bases(&self, one: &CommitId, other: &CommitId) -> Result<Vec<CommitId>> {
        match self.git.merge_bases(self.oid(one)?, self.oid(other)?) {
            Ok(bases) => Ok(bases.iter().map(CommitId::new).collect()),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        }
    }

    /// Where `head` left `target`. With two such places, git might not merge what we would have judged.
    pub fn fork_point(&self, (name, head): (&str, &CommitId), (stands_on, tip): (&str, &CommitId)) -> Result<CommitId> {
        match &self.merge_bases(head, tip)?[..] {
            [base] => Ok(base.clone()),
            [] => refuse!(
                "{name} and {stands_on} have no commit in common",
                "Name what it started from. In a shallow clone, run `git fetch --unshallow` first."
            ),
            _ => refuse!(
                "{name} and {stands_on} have more than one merge base",
                "Merge {stands_on} into {name}, or rebase it, and try again."
            ),
        }
    }

    /// The tree of `head`, with all that `checkout` holds beyond it as obstacles.
    pub fn capture_commit(&self, head: &CommitId, checkout: Option<&Repo>) -> Result<Capture> {
        self.fetch_missing(head)?;
        let mut capture = Capture { tree: self.tree_of(head)?, obstacles: Vec::new(), ignored: Vec::new() };
        let Some(checkout) = checkout else { return Ok(capture) };
        // Git's own view is the one that counts, since it is what the other tool would commit.
        let git = checkout.cli()?.args(["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames"]);
        let listing = git.args(["--untracked-files=normal", "--ignored=matching", "--ignore-submodules=none"]).run()?;
        for (state, path) in listing.split(|&byte| byte == 0).filter_map(|entry| entry.split_at_checked(3)) {
            let predicate = match state {
                b"!! " => {
                    capture.ignored.push(shown(path.strip_suffix(b"/").unwrap_or(path)));
                    continue;
                }
                b"?? " => "is untracked, so a merge would leave it out; commit, ignore or remove it",
                _ => "has uncommitted changes, which a merge would leave out; commit or stash them",
            };
            capture.obstacles.push(Reason::at(Code::UnsupportedFile, &shown(path), predicate));
        }
        Ok(capture)
    }

    /// Whether the edits from `base` to `work` have reached `tip`, by a merge, a rebase or a squash.
    pub fn has_taken_in(&self, tip: &CommitId, base: &CommitId, work: &TreeId) -> Result<bool> {
        let deltas = self.deltas(Some(&self.tree(base)?), &self.tree(work)?)?;
        if deltas.is_empty() {
            return Ok(false);
        }
        let mut since = self.git.revwalk()?;
        since.push(self.oid(tip)?).and(since.hide(self.oid(base)?))?;
        for commit in since {
            let tree = self.git.find_commit(commit?)?.tree()?;
            let is_made = |Delta { path, new, .. }: &Delta| {
                let file = tree.get_path(as_path(path)).ok().filter(|it| it.kind() != Some(git2::ObjectType::Tree));
                file.map(|file| (file.filemode() as u32, file.id())) == new.map(|side| (side.mode, side.id))
            };
            if deltas.iter().all(is_made) {
                return Ok(true);
            }
        }
        // They may have been merged with others' edits to the same files.
        let Merge { clean, unmerged } = self.merge(&self.tree_of(base)?, work, tip)?;
        Ok(unmerged.is_empty() && clean == self.tree_of(tip)?)
    }
}

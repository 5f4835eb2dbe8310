//! The refs that keep work. `git push --mirror` publishes them, so none may reach a credential, or the clear
//! text of a file that the user's filter encrypts.

mod holdings;

use std::collections::HashMap;

use git2::{Oid, Sort};
use memchr::memmem;

use super::delta::{Delta, EXECUTABLE, FILE, Side};
use super::edits::side_at;
use super::hazards::{Suspect, as_text};
use super::{Repo, as_path, nul_separated};
use crate::model::{Change, ChangeName, CommitId, Snapshot, StreamId, TreeId};
use crate::{Context, Result, refuse, secrets};

/// Holds a change's latest snapshot, or a run's stack.
fn latest_ref(name: &str) -> String {
    format!("refs/supervisor/{name}")
}

impl Repo {
    /// Keeps `commit` under a ref that is no branch, without the credentials that it has beyond `base`.
    pub fn keep(&self, name: &ChangeName, label: &str, commit: &CommitId, base: &CommitId) -> Result<()> {
        self.keep_as_it_is(name, label, &self.rewritten(commit, base, |tree| self.redacted(tree, base))?)
    }

    /// For a commit that has been searched already.
    pub fn keep_as_it_is(&self, name: &ChangeName, label: &str, commit: &CommitId) -> Result<()> {
        self.set_ref(&format!("refs/supervisor-history/{name}/{label}-{commit:.12}"), commit, label)
    }

    pub fn keep_stack(&self, run: &StreamId, top: &CommitId) -> Result<()> {
        self.set_ref(&latest_ref(run.as_str()), top, "stack")
    }

    pub fn keep_snapshot(&self, name: &ChangeName, commit: &CommitId) -> Result<()> {
        self.keep_as_it_is(name, "snapshot", commit)?;
        self.set_ref(&latest_ref(name.as_str()), commit, "snapshot")
    }

    pub fn keeps_snapshot_of(&self, name: &ChangeName) -> bool {
        self.git.find_reference(&latest_ref(name.as_str())).is_ok()
    }

    pub(super) fn set_ref(&self, name: &str, commit: &CommitId, label: &str) -> Result<()> {
        self.git.reference(name, self.oid(commit)?, true, label).map(drop).cannot(format_args!("write {name}"))
    }

    /// A base, and a commit on it that has the files of `change` as they were last saved.
    pub fn last_saved(&self, change: &Change) -> Result<(CommitId, CommitId)> {
        Ok(match (&change.workspace.snapshot, &change.spec.seed) {
            (Some(snapshot), _) => (snapshot.base.clone(), self.unredacted(snapshot)?),
            (None, Some(seed)) => (change.spec.base.clone(), seed.clone()),
            (None, None) => (change.base.clone(), change.base.clone()),
        })
    }

    /// A commit with the very files of `snapshot`, whose own commit may have marks in place of credentials.
    pub fn unredacted(&self, snapshot: &Snapshot) -> Result<CommitId> {
        let Snapshot { commit, tree, base, .. } = snapshot;
        if !self.has_tree(commit.as_str()) {
            refuse!(
                "git no longer has the snapshot {commit:.12}, as happens after `supervisor gc --older-than`",
                "Start anew with `supervisor run`, or from another attempt."
            );
        }
        if self.tree_of(commit)? == *tree {
            return Ok(commit.clone());
        }
        if !self.has_tree(tree.as_str()) {
            refuse!(
                "the snapshot had a credential, so no ref kept it whole, and git has pruned it",
                "`git branch rescue {commit}` gives you all of it but the credential, for `supervisor change adopt`."
            );
        }
        self.draft_commit(tree, base, "Snapshot")
    }

    /// `tree` with a mark in place of each credential that it has beyond `base`.
    pub fn redacted(&self, tree: &TreeId, base: &CommitId) -> Result<TreeId> {
        let tree = self.tree(tree)?;
        let suspects = self.suspects(&self.deltas(Some(&self.tree(base)?), &tree)?, base)?;
        let mut edits = Vec::new();
        for in_file in suspects.chunk_by(|one, next| one.path == next.path) {
            let path = &in_file[0].path;
            let Some(side) = side_at(&tree, path) else { continue };
            let content = without(in_file, &as_text(self.git.find_blob(side.id)?.content()));
            edits.push((path.clone(), Some(Side { id: self.git.blob(&content)?, ..side })));
        }
        Ok(TreeId::new(self.edited(Some(&tree), &edits)?.id()))
    }

    /// `tree` with its files passed through the user's filters, which a builder's git does not have.
    pub(super) fn filtered_as_by_user(&self, tree: &TreeId, base: &CommitId) -> Result<TreeId> {
        let tree = self.tree(tree)?;
        let mut deltas = self.deltas(Some(&self.tree(base)?), &tree)?;
        deltas.retain(|delta| delta.new.is_some_and(|side| matches!(side.mode, FILE | EXECUTABLE)));
        let paths: Vec<_> = deltas.iter().map(|delta| &delta.path[..]).collect();
        if !self.may_have_attributes(base, &paths)? {
            return Ok(TreeId::new(tree.id()));
        }
        let git = self.cli_with_attributes(base)?.args(["check-attr", "-z", "--stdin", "filter"]);
        let report = git.input(&nul_separated(paths))?.run()?;
        let fields: Vec<_> = report.split(|&byte| byte == 0).collect();
        let mut edits = Vec::new();
        for (Delta { path, old, new }, [_, _, filter]) in deltas.into_iter().zip(fields.as_chunks().0) {
            let Some(new) = new.filter(|_| !matches!(*filter, b"unspecified" | b"unset" | b"lfs")) else { continue };
            let git =
                self.cli_with_attributes(base)?.args(["hash-object", "-w", "--stdin", "--path"]).arg(as_path(&path));
            let stored = git.input(self.git.find_blob(new.id)?.content())?.text().and_then(|id| self.oid(id));
            // What the filter will not take is left out.
            edits.push((path, stored.map(|id| Side { id, ..new }).ok().or(old)));
        }
        Ok(TreeId::new(self.edited(Some(&tree), &edits)?.id()))
    }

    /// `tip` with `mend` applied to each of its commits that is not in `base`.
    pub(super) fn rewritten(
        &self,
        tip: &CommitId,
        base: &CommitId,
        mend: impl Fn(&TreeId) -> Result<TreeId>,
    ) -> Result<CommitId> {
        let mut walk = self.git.revwalk()?;
        walk.set_sorting(Sort::TOPOLOGICAL | Sort::REVERSE)?;
        walk.push(self.oid(tip)?)?;
        walk.hide(self.oid(base)?)?;
        let mut replaced: HashMap<Oid, Oid> = HashMap::new();
        for id in walk {
            let commit = self.git.find_commit(id?)?;
            let tree = self.tree(mend(&TreeId::new(commit.tree_id()))?)?;
            let written = String::from_utf8_lossy(commit.message_raw_bytes());
            let message = secrets::redact(&written);
            if tree.id() == commit.tree_id()
                && message == written
                && commit.parent_ids().all(|id| !replaced.contains_key(&id))
            {
                continue;
            }
            let parents = commit.parent_ids().map(|id| self.git.find_commit(*replaced.get(&id).unwrap_or(&id)));
            let parents = parents.collect::<Result<Vec<_>, _>>()?;
            let parents: Vec<_> = parents.iter().collect();
            replaced.insert(
                commit.id(),
                self.git.commit(None, &commit.author(), &commit.committer(), &message, &tree, &parents)?,
            );
        }
        Ok(replaced.get(&self.oid(tip)?).map_or(tip.clone(), CommitId::new))
    }
}

/// Only the mark, if some credential is not in `content` as it was found.
fn without(suspects: &[Suspect], content: &[u8]) -> Vec<u8> {
    let mark = secrets::MARK.as_bytes();
    let mut places = Vec::new();
    for Suspect { value, .. } in suspects {
        if value.is_empty() || memmem::find(content, value).is_none() {
            return mark.to_vec();
        }
        places.extend(memmem::find_iter(content, value).map(|at| at..at + value.len()));
    }
    places.sort_by_key(|place| place.start);
    let mut redacted = Vec::new();
    let mut done = 0;
    for place in places {
        if let Some(between) = content.get(done..place.start) {
            redacted.extend(between);
            redacted.extend(mark);
        }
        done = done.max(place.end);
    }
    [&redacted, &content[done..]].concat()
}

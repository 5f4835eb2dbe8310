//! A clone's commits, with the parents that their objects name.

use std::collections::{BinaryHeap, HashMap};
use std::path::Path;

use crate::config::PROJECT_FILE;
use crate::model::{CommitId, Diff, StoredCommit, TreeId};
use crate::repo::Repo;
use crate::{Problem, Result, text};

/// How many more commits a walk looks at once their dates say that it is done, in case a clock was wrong.
const SLACK: usize = 1000;

pub struct History {
    pub refs: Repo,
    objects: Repo,
}

impl History {
    pub fn around(dir: &Path) -> Result<Self> {
        let refs = Repo::for_reading(dir)?;
        Ok(Self { objects: refs.objects_only()?, refs })
    }

    fn lacking(&self, cause: String, otherwise: &str) -> Problem {
        let deepen = "The clone is shallow. Run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`.";
        Problem::new(cause, if self.refs.is_shallow() { deepen } else { otherwise })
    }

    fn read<T>(&self, commit: &CommitId, outcome: Result<T>) -> Result<T> {
        let next = "If this is a partial clone, make one without --filter. Otherwise see what `git fsck` says.";
        outcome.map_err(|problem| self.lacking(format!("cannot read all of {commit:.12}: {}", problem.cause), next))
    }

    pub fn resolve(&self, revision: &str) -> Result<CommitId> {
        // Steps to a parent are taken among the objects, where no graft can lead them astray.
        let (name, steps) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        let commit = self.refs.commit_named(name).and_then(|id| self.objects.commit_named(&format!("{id}{steps}")));
        commit.map_err(|_| {
            let cause = format!("`{}` is no commit of this clone", text::headline(revision, 80));
            self.lacking(cause, "Check the name, or get the commit with `git fetch`.")
        })
    }

    /// Nothing if the clone lacks it.
    pub fn commit(&self, id: &CommitId) -> Result<Option<StoredCommit>> {
        self.read(id, self.objects.stored_commit(id))
    }

    pub fn tree_of(&self, commit: &CommitId) -> Result<TreeId> {
        self.read(commit, self.objects.tree_of(commit))
    }

    pub fn diff(&self, from: &CommitId, to: &CommitId) -> Result<Diff> {
        self.read(to, self.objects.diff(from, self.tree_of(to)?))
    }

    pub fn project_file(&self, commit: &CommitId) -> Result<Option<Vec<u8>>> {
        self.read(commit, self.objects.file_at_hand(commit, PROJECT_FILE))
    }

    pub fn is_clean_merge(&self, commit: &StoredCommit) -> Result<bool> {
        let Some((first, others)) = commit.parents.split_first() else { return Ok(false) };
        Ok(self.read(&commit.id, self.objects.clean_merge(first, others))?.as_ref() == Some(&commit.tree))
    }

    /// The commits that `tip` has and none of `known` has, starting with `tip`.
    ///
    /// One is left out only when a path from `known` has reached it. So dates, which only say when to stop looking for
    /// such paths, cannot hide a commit.
    pub fn since(&self, known: &[CommitId], tip: &CommitId) -> Result<Vec<StoredCommit>> {
        let mut seen: HashMap<CommitId, (Option<StoredCommit>, bool)> = HashMap::new();
        let mut queue = BinaryHeap::new();
        let mut order = Vec::new();
        let mut oldest_new = i64::MAX;
        let mut slack = SLACK;
        let mut reached: Vec<_> = known.iter().map(|id| (id.clone(), true)).chain([(tip.clone(), false)]).collect();
        loop {
            for (id, is_known) in reached.drain(..) {
                let commit = match seen.get(&id) {
                    Some((_, was_known)) if *was_known || !is_known => continue,
                    Some((commit, _)) => commit.clone(),
                    None => self.commit(&id)?,
                };
                queue.extend(commit.as_ref().map(|commit| (commit.time, id.clone(), commit.parents.clone())));
                if !is_known {
                    oldest_new = commit.as_ref().map_or(oldest_new, |commit| oldest_new.min(commit.time));
                    order.push(id.clone());
                }
                seen.insert(id, (commit, is_known));
            }
            let Some((time, id, parents)) = queue.pop().filter(|_| slack > 0 && !seen[tip].1) else { break };
            slack = if time < oldest_new { slack - 1 } else { SLACK };
            reached.extend(parents.into_iter().map(|parent| (parent, seen[&id].1)));
        }
        if seen[tip].1 {
            return Ok(Vec::new());
        }
        let new = order.into_iter().filter_map(|id| match seen.remove(&id)? {
            (_, true) => None,
            (commit, false) => Some(commit.ok_or_else(|| {
                self.lacking(format!("this clone lacks the commit {id:.12}"), "Get it with `git fetch`.")
            })),
        });
        new.collect()
    }
}

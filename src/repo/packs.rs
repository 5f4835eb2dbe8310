//! Packs that hold exactly what some commits reach.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use git2::Oid;

use super::Repo;
use super::delta::SUBMODULE;
use crate::model::{CommitId, Hash};
use crate::os::{HostCommand, Stop};
use crate::{Context, Result};

/// More loose objects are quicker to pack than to link.
const MOST_LINKED: usize = 32;

pub(super) fn revisions(wanted: &[CommitId], known: Option<&CommitId>) -> String {
    wanted.iter().map(|commit| format!("{commit}\n")).chain(known.map(|commit| format!("^{commit}\n"))).collect()
}

/// What a pack is made for.
#[derive(Clone, Copy, PartialEq)]
pub enum PackUse {
    /// It is small, and outlasts a power cut.
    Lasting,
    /// It is made quickly, and goes with its sandbox.
    OneSandbox,
}

impl Repo {
    /// Writes into `dir` a pack of what `wanted` reach and `known` does not.
    pub fn pack(
        &self,
        wanted: &[CommitId],
        known: Option<&CommitId>,
        dir: &Path,
        usage: PackUse,
        stop: &Stop,
    ) -> Result<()> {
        let long = |git: HostCommand| git.within(HostCommand::LONG_TIME_LIMIT).stopped_by(stop);
        let mut git = self.cli()?.args(["-c", "pack.writeReverseIndex=false"]);
        if usage == PackUse::OneSandbox {
            git = git.args(["-c", "core.fsync=none", "-c", "pack.window=0", "-c", "pack.compression=1"]);
        }
        git = git.args(["pack-objects", "--quiet", "--delta-base-offset", "--non-empty"]);
        let mut input = revisions(wanted, known).into_bytes();
        if self.is_partial()? {
            // What the clone has never fetched is not fetched for this, and only `rev-list` gets past a missing tree.
            let listing = self.cli()?.args(["rev-list", "--objects", "--missing=allow-any", "--stdin"]);
            input = long(listing.input(&input)?).run()?;
        } else {
            git = git.arg("--revs");
        }
        long(git.arg(dir.join("pack")).input(&input)?)
            .run()
            .map(drop)
            .cannot("pack the git objects that a sandbox sees")
    }

    /// Fills the object directory `dir` with what `wanted` reach and `known` does not, for one sandbox.
    pub fn lend_objects(&self, wanted: &[CommitId], known: &CommitId, dir: &Path, stop: &Stop) -> Result<()> {
        // A change's own objects are usually few and loose, and a link to each is then quicker than starting git.
        match self.link_loose_objects(wanted, known, dir) {
            Some(()) => Ok(()),
            None => self.pack(wanted, Some(known), &dir.join("pack"), PackUse::OneSandbox, stop),
        }
    }

    fn link_loose_objects(&self, wanted: &[CommitId], known: &CommitId, dir: &Path) -> Option<()> {
        let objects = self.git.commondir().join("objects");
        for id in self.few_objects(wanted, known).ok()?? {
            let id = id.to_string();
            let (first, rest) = id.split_at(2);
            fs::create_dir_all(dir.join(first)).ok()?;
            fs::hard_link(objects.join(first).join(rest), dir.join(first).join(rest)).ok()?;
        }
        Some(())
    }

    /// The commits that `wanted` reach and `known` does not, with what each adds to its parent. Nothing if they are many.
    fn few_objects(&self, wanted: &[CommitId], known: &CommitId) -> Result<Option<HashSet<Oid>>> {
        let known = self.oid(known)?;
        let mut pending = wanted.iter().map(|commit| self.oid(commit)).collect::<Result<Vec<_>>>()?;
        let mut found = HashSet::new();
        while let Some(id) = pending.pop() {
            if id == known || !found.insert(id) {
                continue;
            }
            let commit = self.git.find_commit(id)?;
            // A line that forks or ends has passed `known` by, and what else that reaches takes git to tell.
            let [parent] = Vec::from_iter(commit.parent_ids())[..] else { return Ok(None) };
            let deltas = self.deltas_with_directories(Some(&self.git.find_commit(parent)?.tree()?), &commit.tree()?)?;
            let added = deltas.iter().filter_map(|delta| delta.new).filter(|side| side.mode != SUBMODULE);
            found.extend(added.map(|side| side.id).chain([commit.tree_id()]));
            if found.len() > MOST_LINKED {
                return Ok(None);
            }
            pending.push(parent);
        }
        Ok(Some(found))
    }

    /// Makes `packs` the repository's own as well, by hard links, and has git drop its other copies of their objects.
    pub fn share_packs(&self, packs: &[PathBuf], stop: &Stop) -> Result<()> {
        let objects = self.common_dir()?.join("objects");
        let own = |file: &Path| objects.join("pack").join(file.file_name().unwrap_or_default());
        // Git would keep the other copies of these all the same.
        let is_futile = self.is_partial()? || objects.join("info/alternates").exists();
        if is_futile || packs.iter().all(|pack| own(pack).exists()) {
            return Ok(());
        }
        let mut git = self.cli()?.args(["-c", "repack.packKeptObjects=false", "repack", "-q", "-a", "-d", "-l"]);
        for pack in packs {
            // The index goes last, since git finds a pack by it.
            for file in [pack.clone(), pack.with_extension("idx")].iter().filter(|file| !own(file).exists()) {
                fs::hard_link(file, own(file))?;
            }
            git = git.arg("--keep-pack").arg(pack.file_name().unwrap_or_default());
        }
        let git = git.args(["--keep-unreachable", "--no-write-bitmap-index"]);
        git.within(HostCommand::LONG_TIME_LIMIT).stopped_by(stop).run().map(drop)
    }

    /// The commit that lies `steps` first parents before `commit`, if its history is that long.
    pub fn ancestor_at(&self, commit: &CommitId, steps: usize) -> Option<CommitId> {
        let found = self.git.revparse_single(&format!("{commit}~{steps}"));
        found.ok().map(|ancestor| CommitId::new(ancestor.id()))
    }

    /// The latest commit before `head` that lies a multiple of `stride` commits after `tip`, unless that is `tip`.
    pub fn checkpoint(&self, head: &CommitId, tip: &CommitId, stride: usize) -> Option<CommitId> {
        self.ancestor_at(head, stride)?;
        let (ahead, behind) = self.git.graph_ahead_behind(self.oid(head).ok()?, self.oid(tip).ok()?).ok()?;
        let checkpoint = self.ancestor_at(head, ahead.checked_sub(1)? % stride + 1)?;
        (behind == 0 && ahead > stride && self.contains(&checkpoint, tip) == Ok(true)).then_some(checkpoint)
    }

    /// Changes when a shallow clone gains or loses history.
    pub fn depth_id(&self) -> Result<Hash> {
        Ok(Hash::of(fs::read(self.common_dir()?.join("shallow")).unwrap_or_default()))
    }
}

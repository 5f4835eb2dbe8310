//! Dependencies, installed once on the target and shared by every checkout that would get the same.
//!
//! Which would is told by what the command read. So one that also builds the project is simply run again.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::checker::Checker;
use super::scratch::{Checkout, Outline};
use super::shelf::{Layer, Shelf};
use crate::Result;
use crate::model::{CommitId, Hash};
use crate::process::{Exit, Reach, ReadWatch, Room};
use crate::repo::{Inputs, Repo};

/// A layer's two halves: what was downloaded helps any checkout, and what was installed only some.
pub const DOWNLOADS: &str = "downloads";
pub const RESULT: &str = "result";

#[derive(Serialize, Deserialize)]
pub struct Installed {
    commit: CommitId,
    inputs: Inputs,
    fingerprint: Hash,
    /// False if the command changed tracked files, which no layer can stand in for.
    is_whole: bool,
    /// The outermost paths that it made in the checkout.
    pub outputs: Vec<String>,
    /// What the user's caches held, and so the layer may lack.
    borrowed: BTreeSet<String>,
}

impl Installed {
    fn has_inputs_of(&self, repo: &Repo, tree: impl AsRef<str>) -> Result<bool> {
        // Asking only whether a file is there leaves no trace, so any that comes or goes may matter.
        Ok(repo.fingerprint(&self.inputs, &tree)? == self.fingerprint && repo.has_same_files(&self.commit, tree)?)
    }

    /// Whether the command would do the same in a checkout of `tree`.
    pub fn serves(&self, repo: &Repo, tree: impl AsRef<str>) -> Result<bool> {
        Ok(self.is_whole && self.has_inputs_of(repo, tree)?)
    }
}

impl Checker<'_> {
    /// The target's dependencies, installed now if need be. Nothing if that fails: a change may be what mends it.
    pub(super) fn installed(&self, circumstances: &Hash) -> Result<Option<Layer<Installed>>> {
        let Some(command) = &self.config.policy.install else { return Ok(None) };
        let (repo, shelf) =
            (self.project.repo()?, Shelf::of(self.project, "install", &Hash::of(format!("{circumstances} {command}"))));
        let Some(_reserved) = shelf.reserve(self.stop)? else { return Ok(None) };
        let earlier = self.on_target(shelf.latest(), |label: &Installed| &label.commit)?;
        let borrowed = self.project.sandbox(self.config)?.borrowed_packages(&self.project.state_dir());
        if let Some(layer) = &earlier
            && layer.label.borrowed.is_subset(&borrowed)
            && layer.label.has_inputs_of(&repo, self.tip)?
        {
            return Ok(earlier);
        }
        let checkout = Checkout::at(self.project, self.tip.clone(), self.tip.clone())?;
        let room = &checkout.room;
        room.fill_from(&Vec::from_iter(earlier.map(|layer| layer.dir.join(DOWNLOADS))))?;
        self.included()?.copy_to(&room.work)?;
        let outline = Outline::of(&room.work)?;
        let watch = ReadWatch::start(&room.work, outline.dirs());
        // Only code that is on the target runs here.
        let mut shell = self.shell(room)?;
        let exit = shell.run(command, Reach::Public, self.config.policy.limits.session)?;
        self.project.add_install_hosts(shell.sandbox.unlisted_hosts_reached())?;
        if exit != Exit::Code(0) {
            return Ok(None);
        }
        let inputs = repo.inputs(self.tip, watch.and_then(ReadWatch::finish))?;
        let (is_whole, outputs) = (checkout.modified(self.project)?.is_empty(), outline.additions(&room.work)?);
        let draft = room.part("layer");
        checkout.move_out(&outputs, &[Room::HOME], &draft.join(RESULT))?;
        checkout.move_out(&[], &[Room::CACHES], &draft.join(DOWNLOADS))?;
        let outputs = outputs.iter().map(|path: &PathBuf| path.to_string_lossy().into_owned()).collect();
        let fingerprint = repo.fingerprint(&inputs, self.tip)?;
        shelf.put(&draft, &Installed { commit: self.tip.clone(), inputs, fingerprint, is_whole, outputs, borrowed })?;
        Ok(shelf.latest())
    }
}

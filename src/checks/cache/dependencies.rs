//! Dependencies, installed once on the target and shared by every checkout that would get the same.
//!
//! Which would is told by what the command read. So one that also builds the project is simply run again.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::node_package;
use super::store::{Layer, LayerStore};
use crate::Result;
use crate::checks::checkout::{Checkout, FileListing};
use crate::checks::shell::Shell;
use crate::checks::target::Target;
use crate::model::{CommitId, Hash};
use crate::os::ReadWatch;
use crate::repo::{Inputs, Repo};
use crate::sandbox::{Exit, Reach, SandboxDirs};

/// A layer's two halves: what was downloaded helps any checkout, and what was installed only some.
pub const DOWNLOADS: &str = "downloads";
pub const RESULT: &str = "result";

#[derive(Serialize, Deserialize)]
pub struct Installed {
    commit: CommitId,
    inputs: Inputs,
    fingerprint: Hash,
    /// False if the command changed tracked files or read git's history, which no layer can stand in for.
    is_whole: bool,
    /// The outermost paths that it made in the checkout.
    pub outputs: Vec<String>,
    /// What the user's caches held, and so the layer may lack.
    borrowed: BTreeSet<String>,
    /// It only fetched the dependencies of one Node package.
    #[serde(default)]
    is_plain_node: bool,
}

impl Installed {
    pub fn has_same_needs(&self, repo: &Repo, tree: impl AsRef<str>) -> Result<bool> {
        Ok(repo.fingerprint(&self.inputs, tree)? == self.fingerprint)
    }

    fn has_inputs_of(&self, repo: &Repo, tree: impl AsRef<str>) -> Result<bool> {
        if self.is_plain_node {
            let differences = repo.differences_in(&self.inputs, &self.commit, tree)?;
            return Ok(differences.iter().all(node_package::is_harmless));
        }
        // Asking only whether a file is there leaves no trace, so any that comes or goes may matter.
        Ok(self.has_same_needs(repo, &tree)? && repo.has_same_files(&self.commit, tree)?)
    }

    /// Whether the command would do the same in a checkout of `tree`.
    pub fn serves(&self, repo: &Repo, tree: impl AsRef<str>) -> Result<bool> {
        Ok(self.is_whole && self.has_inputs_of(repo, tree)?)
    }
}

impl Target<'_> {
    /// The target's dependencies, installed now if need be. Nothing if that fails: a change may be what mends it.
    pub fn installed(&self, circumstances: &Hash) -> Result<Option<Layer<Installed>>> {
        let Some(command) = &self.config.policy.install else { return Ok(None) };
        let repo = self.project.repo()?;
        let store = LayerStore::of(self.project, "install", &Hash::of(format!("{circumstances} {command}")));
        let _reserved = store.reserve(self.stop)?;
        let earlier = self.on_target(store.latest(), |label: &Installed| &label.commit)?;
        let borrowed = self.project.sandbox(self.config)?.borrowed_packages(&self.project.state_dir());
        if let Some(layer) = &earlier
            && layer.label.borrowed.is_subset(&borrowed)
            && layer.label.has_inputs_of(&repo, self.tip)?
        {
            return Ok(earlier);
        }
        let checkout = Checkout::at(self.project, self.tip.clone(), self.tip.clone())?;
        let dirs = &checkout.dirs;
        dirs.fill_from(&Vec::from_iter(earlier.map(|layer| layer.dir.join(DOWNLOADS))))?;
        dirs.make_caches()?;
        self.included()?.copy_to(&dirs.work)?;
        let listing = FileListing::of(&dirs.work)?;
        let watch = ReadWatch::start(&dirs.work, listing.dirs());
        // Only code that is on the target runs here.
        let mut shell = Shell::open(self, dirs)?;
        let exit = shell.prepare(command, Reach::Public)?;
        self.project.add_install_hosts(shell.sandbox.unlisted_hosts_reached())?;
        if exit != Exit::Code(0) {
            return Ok(None);
        }
        let inputs = repo.inputs(self.tip, watch.and_then(ReadWatch::finish))?;
        let is_whole = !shell.has_read_history() && checkout.modified(self.project)?.is_empty();
        let outputs = listing.additions(&dirs.work)?;
        let draft = dirs.part("layer");
        checkout.move_out(&outputs, &[SandboxDirs::HOME], &draft.join(RESULT))?;
        checkout.move_out(&[], &[SandboxDirs::CACHES], &draft.join(DOWNLOADS))?;
        let outputs = outputs.iter().map(|path: &PathBuf| path.to_string_lossy().into_owned()).collect();
        let fingerprint = repo.fingerprint(&inputs, self.tip)?;
        let is_plain_node = node_package::is_plain_install(&repo, self.tip, command)?;
        let commit = self.tip.clone();
        store.put(&draft, &Installed { commit, inputs, fingerprint, is_whole, outputs, borrowed, is_plain_node })?;
        Ok(store.latest())
    }
}

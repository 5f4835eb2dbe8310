//! All that a checkout starts with beyond its own files: dependencies, build output and the user's ignored files.

use std::path::{Path, PathBuf};

use super::build_output::{self, Built, COMPILED, OWN};
use super::dependencies::{DOWNLOADS, Installed, RESULT};
use super::store::{Layer, LayerStore};
use super::times::Times;
use crate::Result;
use crate::checks::target::Target;
use crate::config::output_dirs;
use crate::model::*;
use crate::project::Included;
use crate::repo::Repo;
use crate::sandbox::Capabilities;

/// What is installed or built for one of these may not work with its successor.
const TOOLCHAINS: [&str; 4] = ["cargo", "go", "node", "python3"];

/// For one tree. Its layers stay for as long as this lives.
pub struct CachePlan {
    installed: Option<Layer<Installed>>,
    built: Option<Layer<Built>>,
    may_use_own: bool,
    pub included: Included,
    /// Whether `install` need not run.
    pub is_installed: bool,
    /// Absent when there is no build output, and will be none.
    pub times: Option<Times>,
}

impl CachePlan {
    pub fn dependencies(&self) -> Vec<PathBuf> {
        let halves = [Some(DOWNLOADS), self.is_installed.then_some(RESULT)].into_iter().flatten();
        halves.filter_map(|half| Some(self.installed.as_ref()?.dir.join(half))).collect()
    }

    /// As they were installed on the target, whether or not the tree would get the same.
    pub fn targets_dependencies(&self) -> Vec<PathBuf> {
        self.installed.iter().flat_map(|layer| [DOWNLOADS, RESULT].map(|half| layer.dir.join(half))).collect()
    }

    /// Whether `tree` agrees with the target in all that its `install` read.
    pub fn has_same_needs(&self, repo: &Repo, tree: &TreeId) -> Result<bool> {
        self.installed.as_ref().map_or(Ok(false), |layer| layer.label.has_same_needs(repo, tree))
    }

    pub fn build_output(&self) -> Vec<PathBuf> {
        let halves = [Some(COMPILED), self.may_use_own.then_some(OWN)].into_iter().flatten();
        halves.filter_map(|half| Some(self.built.as_ref()?.dir.join(half))).collect()
    }

    /// The store of the build output, and the times that its own sources had.
    pub fn built_with(&self) -> Option<(&Path, &Times)> {
        self.built.as_ref().and_then(|layer| Some((layer.dir.parent()?, &layer.label.times)))
    }

    /// The paths that are no part of any change. Others that `install` made, such as a lock file, could be.
    pub fn supplied_paths(&self) -> Vec<String> {
        let installed = self.installed.iter().flat_map(|layer| &layer.label.outputs);
        let installed = installed.filter(|path| output_dirs().any(|dir| Path::new(path).ends_with(dir)));
        let built = self.built.iter().flat_map(|layer| &layer.label.outputs);
        installed.chain(built).cloned().chain(self.included.paths()).collect()
    }
}

impl Target<'_> {
    /// `check` is the one whose build output to start from.
    pub fn cache_plan(&self, tree: &TreeId, check: Option<&Check>) -> Result<CachePlan> {
        let repo = self.project.repo()?;
        let included = self.included()?;
        // What is installed in a checkout names its path.
        let fixed_paths = Capabilities::of(self.config.policy.sandbox).fixed_paths;
        let installed = if fixed_paths { self.installed(&self.circumstances(&included)?)? } else { None };
        let is_installed = installed.as_ref().map_or(Ok(false), |layer| layer.label.serves(&repo, tree))?;
        let store = check.map(|check| self.layer_store_for(check, &included)).transpose()?.flatten();
        let built = self.on_target(store.as_ref().and_then(LayerStore::latest), |label: &Built| &label.commit)?;
        let changed = built.as_ref().map_or(Ok(Vec::new()), |layer| repo.changed_on_disk(&layer.label.commit, tree))?;
        let edited = built.as_ref().map_or(Ok(Vec::new()), |layer| repo.changed_files(&layer.label.commit, tree))?;
        let built = built.filter(|layer| layer.label.serves(&edited));
        let may_use_own = built.as_ref().is_some_and(|layer| layer.label.serves_own_packages(&changed));
        let times = built.as_ref().map(|layer| layer.label.times_after(changed)).or(store.map(|_| Times::default()));
        Ok(CachePlan { installed, built, may_use_own, included, is_installed, times })
    }

    /// The check whose build output `check` starts from. A criterion has none, and borrows only if it will rebuild.
    pub fn check_to_start_from<'c>(&'c self, check: &'c Check) -> Option<&'c Check> {
        match check.origin {
            CheckOrigin::Project => Some(check),
            CheckOrigin::Criterion => {
                self.config.policy.own_checks().next().filter(|_| build_output::calls_a_compiler(&check.run))
            }
            CheckOrigin::Hook(_) => None,
        }
    }

    /// Where the build output of `check` is kept, if it could have any that is.
    pub fn layer_store_for(&self, check: &Check, included: &Included) -> Result<Option<LayerStore>> {
        let policy = &self.config.policy;
        let names = self.project.repo()?.entries_at(self.tip, Path::new(""))?;
        let compiles = build_output::calls_a_compiler(&check.run)
            || names.iter().any(|(it, _)| it == "Cargo.toml" || it == "go.mod");
        let keeps = (compiles || !check.keep.patterns().is_empty()) && check.origin == CheckOrigin::Project;
        let purpose = Hash::of(format!("{} {}", self.circumstances(included)?, policy.definition(check)));
        Ok((keeps && Capabilities::of(policy.sandbox).fixed_paths)
            .then(|| LayerStore::of(self.project, "build", &purpose)))
    }

    /// The commit that the latest output in `store` was built from.
    pub fn last_built(&self, store: &LayerStore) -> Result<Option<CommitId>> {
        Ok(self.on_target(store.latest(), |label: &Built| &label.commit)?.map(|layer| layer.label.commit))
    }

    /// Only a commit that is on the target is trusted to have made a layer.
    pub fn on_target<T>(&self, layer: Option<Layer<T>>, commit: fn(&T) -> &CommitId) -> Result<Option<Layer<T>>> {
        let Some(layer) = layer else { return Ok(None) };
        Ok(self.project.repo()?.contains(self.tip, commit(&layer.label))?.then_some(layer))
    }

    /// What bears on a command's output, apart from the checkout.
    pub fn circumstances(&self, included: &Included) -> Result<Hash> {
        let identity = |program| {
            let path = self.project.env.find_program(program)?.canonicalize().ok()?;
            Some((path.metadata().and_then(|it| it.modified()).ok()?, path))
        };
        let empty_submodules = self.project.repo()?.absent_submodules(self.tip)?;
        let settings = self.project.sandbox(self.config)?.settings_id();
        Ok(Hash::of(format!("{:?} {} {empty_submodules:?} {settings}", TOOLCHAINS.map(identity), included.hash())))
    }
}

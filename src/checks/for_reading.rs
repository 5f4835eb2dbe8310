//! A checkout for an agent that only reads or reviews, with the project's dependencies in it.

use super::cache::plan::CachePlan;
use super::checkout::Checkout;
use super::shell::Shell;
use super::target::Target;
use crate::Result;
use crate::model::CommitId;
use crate::os::remove_tree;
use crate::sandbox::{Exit, Reach, SandboxDirs};

/// Whose `install` may run for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Installing {
    Nothing,
    OnlyTheTargets,
    /// Also the tree's own, where it asks for other dependencies than the target.
    AsNeeded,
}

pub struct ReadersCheckout {
    pub checkout: Checkout,
    pub dependencies: Dependencies,
    /// Holds the layers.
    _plan: Option<CachePlan>,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dependencies {
    Absent,
    OfTheTarget,
    Installed,
}

impl Target<'_> {
    /// Of `commit`, which is `onto` or a change to it.
    pub fn checkout_for_reading(
        &self,
        commit: &CommitId,
        onto: &CommitId,
        installing: Installing,
    ) -> Result<ReadersCheckout> {
        let fresh = || Checkout::at(self.project, commit.clone(), onto.clone());
        if installing == Installing::Nothing || self.config.policy.install.is_none() {
            return Ok(ReadersCheckout { checkout: fresh()?, dependencies: Dependencies::Absent, _plan: None });
        }
        let tree = self.project.repo()?.tree_of(commit)?;
        let plan = self.cache_plan(&tree, None)?;
        let has_same_needs = plan.has_same_needs(&self.project.repo()?, &tree)?;
        if installing == Installing::AsNeeded
            && !has_same_needs
            && let Some(checkout) = self.install_in(fresh()?, &plan)?
        {
            return Ok(ReadersCheckout { checkout, dependencies: Dependencies::Installed, _plan: Some(plan) });
        }
        let mut checkout = fresh()?;
        let layers = plan.targets_dependencies();
        let dependencies = match () {
            () if layers.is_empty() => Dependencies::Absent,
            () if has_same_needs => Dependencies::Installed,
            () => Dependencies::OfTheTarget,
        };
        self.project.sandbox(self.config)?.lay_under(&mut checkout.dirs, layers)?;
        Ok(ReadersCheckout { checkout, dependencies, _plan: Some(plan) })
    }

    /// Nothing if that fails, or changes the files that are to be read.
    fn install_in(&self, mut checkout: Checkout, plan: &CachePlan) -> Result<Option<Checkout>> {
        let policy = &self.config.policy;
        let Some(command) = &policy.install else { return Ok(None) };
        self.project.sandbox(self.config)?.lay_under(&mut checkout.dirs, plan.dependencies())?;
        checkout.dirs.make_caches()?;
        let exit = Shell::open(self, &checkout.dirs)?.prepare(command, Reach::Listed)?;
        if exit != Exit::Code(0) || !checkout.modified(self.project)?.is_empty() {
            return Ok(None);
        }
        // The change's code has run, and could have left settings there for the agent or for its git.
        remove_tree(&checkout.dirs.part(SandboxDirs::HOME))?;
        checkout.with_git(&self.project.repo()?).map(Some)
    }
}

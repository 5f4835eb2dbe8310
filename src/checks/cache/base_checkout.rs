//! One checkout of a commit, which lies read-only under many checks so that each need only write what differs.
//!
//! It is made from git's objects, nothing ever runs in it, and every file's status is compared with its index before
//! each check. A check gets a whole copy instead where an overlay could give another answer: with submodules, edited
//! attributes, or a layer or an included file in the place of a tracked one. So do hooks, checks that are watched for
//! opening no test or that make a layer, `verify --again`, and a check that has failed with `EXDEV`, since an overlay
//! cannot rename a tracked directory.

use std::fs::File;
use std::path::Path;

use super::plan::CachePlan;
use super::store::{Layer, LayerStore};
use crate::Result;
use crate::checks::checkout::{BaseCheckout, Checkout, STAT_CACHE, Scratch};
use crate::checks::target::Target;
use crate::model::{CommitId, Hash, TreeId};
use crate::repo::Repo;
use crate::sandbox::SandboxDirs;

/// So many files are written about as fast as an overlay is set up.
const FEW_FILES: usize = 50;
/// Beside a shared checkout. Its length counts the files that checks have written because it differs from their base.
const OVERWRITTEN: &str = "overwritten";

impl Target<'_> {
    /// A fresh checkout of `tree` with the times that `cache_plan` needs. Only one that `must_be_whole` is sure to have all
    /// of its files in its own directory.
    pub fn checkout(
        &self,
        onto: &CommitId,
        tree: &TreeId,
        cache_plan: &CachePlan,
        must_be_whole: bool,
    ) -> Result<Checkout> {
        let repo = self.project.repo()?;
        let is_unchanged = repo.tree_of(onto)? == *tree;
        let commit = if is_unchanged { onto.clone() } else { repo.draft_commit(tree, onto, "The change")? };
        let layered = if must_be_whole { None } else { self.layered(onto, &commit, cache_plan)? };
        let checkout = layered.map_or_else(|| Checkout::at(self.project, commit, onto.clone()), Ok)?;
        if let Some(times) = &cache_plan.times {
            checkout.set_times(self.project, times)?;
        }
        Ok(checkout)
    }

    /// Nothing where it would gain nothing, or could differ from a whole checkout.
    fn layered(&self, onto: &CommitId, commit: &CommitId, cache_plan: &CachePlan) -> Result<Option<Checkout>> {
        let repo = self.project.repo()?;
        if !repo.has_more_files_than(FEW_FILES, onto)?
            || cache_plan.times.is_some() != cache_plan.built_with().is_some()
            || repo.occupies(onto, Path::new(".gitmodules"))?
            || repo.distance(onto, commit)?.is_none()
        {
            return Ok(None);
        }
        let scratch = Scratch::new(self.project)?;
        if !self.project.sandbox(self.config)?.has_overlays(&SandboxDirs::within(scratch.dir())) {
            return Ok(None);
        }
        let Some(shared) = self.shared_checkout(onto, cache_plan)? else { return Ok(None) };
        note_use(&repo, &shared, onto)?;
        let times = cache_plan.times.as_ref().zip(shared.label.times.as_ref());
        let filtered = &shared.label.filtered;
        let is_stale = |path: &Path| {
            filtered.contains(&*path.to_string_lossy())
                || times.is_some_and(|(wanted, present)| wanted.of(path) != present.of(path))
        };
        let may_be_stale = times.is_some() || !filtered.is_empty();
        let upper = repo.upper(&shared.label.commit, commit, may_be_stale.then_some(is_stale))?;

        // What covers a deleted file would also cover what the warm layers, or the user, have in its place.
        let layers = [cache_plan.dependencies(), cache_plan.build_output()].concat();
        let is_warm =
            |path: &Path| layers.iter().any(|it| it.join(SandboxDirs::WORK).join(path).symlink_metadata().is_ok());
        let mut clashes = upper.covered().any(is_warm);
        for path in cache_plan.included.paths() {
            let path = Path::new(&path);
            clashes |= repo.occupies(commit, path)? || upper.covered().any(|gone| path.starts_with(gone));
        }
        (!clashes).then(|| Checkout::over(&repo, scratch, shared, upper, commit.clone(), onto.clone())).transpose()
    }

    /// The shared checkout, made anew of `onto` if that is worth it or it has been touched.
    fn shared_checkout(&self, onto: &CommitId, cache_plan: &CachePlan) -> Result<Option<Layer<BaseCheckout>>> {
        let repo = self.project.repo()?;
        let (builder, times) = cache_plan.built_with().unzip();
        let store = LayerStore::of(self.project, "checkout", &Hash::of(format!("{} {builder:?}", repo.conversions()?)));
        let serves = |layer @ Layer { label, dir, .. }: &Layer<BaseCheckout>| {
            let is_intact =
                |repo: Repo| repo.is_intact(&dir.join(SandboxDirs::WORK), &dir.join(STAT_CACHE), &label.commit);
            // Its commit may since have been dropped from the repository.
            label.times.as_ref() == times
                && overwritten_after_use(&repo, layer, onto).is_some_and(|count| count <= label.files)
                && self.project.repo().and_then(Repo::keeping_nothing).and_then(is_intact).unwrap_or(false)
        };
        if let Some(shared) = store.latest().filter(serves) {
            return Ok(Some(shared));
        }
        let _reserved = store.reserve(self.stop)?;
        // Someone else may have made it while we waited.
        if let Some(shared) = store.latest().filter(serves) {
            return Ok(Some(shared));
        }
        let scratch = Scratch::new(self.project)?;
        let draft = scratch.dir().join("layer");
        let work = draft.join(SandboxDirs::WORK);
        let stat_cache = draft.join(STAT_CACHE);
        repo.check_out(onto, onto, &work, &stat_cache)?;
        if let Some(times) = &times {
            repo.set_times(&work, &stat_cache, |path| times.of(path))?;
        }
        let files = repo.paths_at(onto)?.len() as u64;
        let filtered = repo.filtered(onto)?;
        store.put(&draft, &BaseCheckout { commit: onto.clone(), files, times: times.cloned(), filtered })?;
        Ok(store.latest().filter(serves))
    }
}

/// How many files checks will have written over `shared`, after one more on `onto`. Nothing if it cannot serve that.
///
/// It is replaced once they come to as many as it has. That never costs more than twice the least, even where checks
/// take turns on lines of history that have parted.
fn overwritten_after_use(repo: &Repo, shared: &Layer<BaseCheckout>, onto: &CommitId) -> Option<u64> {
    let apart = repo.distance(&shared.label.commit, onto).ok()??;
    Some(apart as u64 + shared.dir.join(OVERWRITTEN).metadata().map_or(0, |tally| tally.len()))
}

fn note_use(repo: &Repo, shared: &Layer<BaseCheckout>, onto: &CommitId) -> Result<()> {
    if let Some(count @ 1..) = overwritten_after_use(repo, shared, onto) {
        File::options().create(true).append(true).open(shared.dir.join(OVERWRITTEN))?.set_len(count)?;
    }
    Ok(())
}

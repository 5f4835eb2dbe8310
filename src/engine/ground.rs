//! One checkout of a commit, which lies read-only under many checks so that each need only write what differs.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::built::Times;
use super::checker::Checker;
use super::scratch::{Checkout, Scratch};
use super::shelf::{Layer, Shelf};
use super::warmth::Warmth;
use crate::Result;
use crate::model::{CommitId, Diff, Hash};
use crate::process::Room;
use crate::repo::Repo;

/// So many files are written about as fast as an overlay is set up.
const FEW_FILES: usize = 50;
/// Checks on lines of history that have parted would otherwise take turns replacing the shared checkout.
const TENURE: Duration = Duration::from_mins(10);
pub const STAT_CACHE: &str = "index";

#[derive(Serialize, Deserialize)]
pub struct Ground {
    pub commit: CommitId,
    /// Those of the build output that it goes with.
    times: Option<Times>,
    /// Each check has these written anew.
    filtered: HashSet<String>,
}

impl Checker<'_> {
    /// A fresh checkout of `diff` with the times that `warmth` needs. Only one that `must_be_whole` is sure to have all
    /// of its files in its own directory.
    pub(super) fn checkout(
        &self,
        onto: &CommitId,
        diff: &Diff,
        warmth: &Warmth,
        must_be_whole: bool,
    ) -> Result<Checkout> {
        let commit = self.project.repo()?.draft_commit(&diff.tree, onto, "The change")?;
        let layered = if must_be_whole { None } else { self.layered(onto, &commit, warmth)? };
        let checkout = layered.map_or_else(|| Checkout::at(self.project, commit, onto.clone()), Ok)?;
        warmth.times.iter().try_for_each(|times| checkout.set_times(self.project, times))?;
        Ok(checkout)
    }

    /// Nothing where it would gain nothing, or could differ from a whole checkout.
    fn layered(&self, onto: &CommitId, commit: &CommitId, warmth: &Warmth) -> Result<Option<Checkout>> {
        let repo = self.project.repo()?;
        if !repo.has_more_files_than(FEW_FILES, onto)?
            || warmth.times.is_some() != warmth.built_with().is_some()
            || repo.occupies(onto, Path::new(".gitmodules"))?
            || repo.distance(onto, commit)?.is_none()
        {
            return Ok(None);
        }
        let scratch = Scratch::new(self.project)?;
        if !self.project.sandbox(self.config)?.has_overlays(&Room::within(scratch.dir())) {
            return Ok(None);
        }
        let Some(ground) = self.ground(onto, warmth)? else { return Ok(None) };
        let (times, filtered) = (warmth.times.as_ref().zip(ground.label.times.as_ref()), &ground.label.filtered);
        let is_stale = |path: &Path| {
            filtered.contains(&*path.to_string_lossy())
                || times.is_some_and(|(wanted, present)| wanted.of(path) != present.of(path))
        };
        let may_be_stale = times.is_some() || !filtered.is_empty();
        let upper = repo.upper(&ground.label.commit, commit, may_be_stale.then_some(is_stale))?;

        // What covers a deleted file would also cover what the warm layers, or the user, have in its place.
        let layers = [warmth.dependencies(), warmth.build_output()].concat();
        let is_warm = |path: &Path| layers.iter().any(|it| it.join(Room::WORK).join(path).symlink_metadata().is_ok());
        let mut clashes = upper.covered().any(is_warm);
        for path in warmth.included.paths() {
            let path = Path::new(&path);
            clashes |= repo.occupies(commit, path)? || upper.covered().any(|gone| path.starts_with(gone));
        }
        (!clashes).then(|| Checkout::over(&repo, scratch, ground, upper, commit.clone(), onto.clone())).transpose()
    }

    /// The shared checkout, made anew of `onto` if it is far behind or has been touched. Nothing if a stop comes first.
    fn ground(&self, onto: &CommitId, warmth: &Warmth) -> Result<Option<Layer<Ground>>> {
        let (repo, (builder, times)) = (self.project.repo()?, warmth.built_with().unzip());
        let shelf = Shelf::of(self.project, "checkout", &Hash::of(format!("{} {builder:?}", repo.conversions()?)));
        let serves = |layer @ Layer { label, dir, .. }: &Layer<Ground>| {
            let is_intact = |repo: Repo| repo.is_intact(&dir.join(Room::WORK), &dir.join(STAT_CACHE), &label.commit);
            // Its commit may since have been dropped from the repository.
            label.times.as_ref() == times
                && is_near(&repo, layer, onto).unwrap_or(false)
                && self.project.repo().and_then(Repo::keeping_nothing).and_then(is_intact).unwrap_or(false)
        };
        if let Some(ground) = shelf.latest().filter(serves) {
            return Ok(Some(ground));
        }
        let Some(_reserved) = shelf.reserve(self.stop)? else { return Ok(None) };
        // Someone else may have made it while we waited.
        if let Some(ground) = shelf.latest().filter(serves) {
            return Ok(Some(ground));
        }
        let scratch = Scratch::new(self.project)?;
        let draft = scratch.dir().join("layer");
        let (work, stat_cache) = (draft.join(Room::WORK), draft.join(STAT_CACHE));
        repo.check_out(onto, onto, &work, &stat_cache)?;
        times.iter().try_for_each(|times| repo.set_times(&work, &stat_cache, |path| times.of(path)))?;
        shelf.put(&draft, &Ground { commit: onto.clone(), times: times.cloned(), filtered: repo.filtered(onto)? })?;
        Ok(shelf.latest().filter(serves))
    }
}

/// Whether `ground` costs checks on `onto` less than a new shared checkout would.
fn is_near(repo: &Repo, ground: &Layer<Ground>, onto: &CommitId) -> Result<bool> {
    let Some(apart) = repo.distance(&ground.label.commit, onto)? else { return Ok(false) };
    let is_young = ground.dir.metadata()?.modified()?.elapsed().is_ok_and(|age| age < TENURE);
    // Each check writes the files that differ, which adds up while the ground falls behind.
    Ok(repo.has_more_files_than(apart * apart / 2, onto)? || is_young && !repo.contains(onto, &ground.label.commit)?)
}

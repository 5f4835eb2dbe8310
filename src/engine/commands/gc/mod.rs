//! Freeing what can be made again. The record of finished work goes only by its age, and on request.

mod expired;
mod records;
mod stored;

use std::sync::Arc;
use std::time::Duration;

pub use stored::{GcOptions, Stored};
use stored::{size, size_apart_from};

use crate::checks::cache::store::{self, LayerStore};
use crate::engine::steps::worktree::Freeing;
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::project::{BranchStatus, Project};
use crate::repo::Worktree;
use crate::{Result, text};

/// How long a warm layer is kept after its last use.
const SHELF_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

impl Engine {
    pub fn gc(self: &Arc<Self>, caller: &Caller, options: GcOptions) -> Result<Vec<Stored>> {
        let project = &caller.project;
        let mut items = Vec::new();
        let mut counted = vec![project.journal_dir.clone()];
        let all = self.store.lock().journal().changes()?;
        let (adopted, changes): (Vec<_>, Vec<_>) = all.into_iter().partition(|change| change.adoption.is_some());
        for ChangeSummary { name, worktree: path, .. } in adopted {
            let kept = self.forget_if_over(project, &name, options.dry_run).unwrap_or_else(|it| Some(it.cause));
            items.push(Stored { what: format!("adoption of {name}"), path, bytes: 0, kept });
        }
        for ChangeSummary { name, worktree, .. } in changes.iter().filter(|change| change.worktree.exists()) {
            let (_, change) = self.store.find(name.as_str())?;
            if !project.owns_place_of(&change)? {
                continue;
            }
            // A later change may have been given the place of one that was freed.
            if change.workspace.has_worktree || changes.iter().filter(|it| it.worktree == *worktree).count() == 1 {
                let gits_files = project.repo()?.gits_files_of(&Worktree::of(&change))?;
                let bytes = size(worktree) + size(&change.spec.private) + gits_files.map_or(0, |dir| size(&dir));
                counted.push(change.spec.private.clone());
                let kept = self.free(project, &change, options.dry_run).unwrap_or_else(|it| Some(it.cause));
                items.push(Stored { what: format!("worktree of {name}"), path: worktree.clone(), bytes, kept });
            }
        }
        let worktrees = project.state_dir().join("worktrees").read_dir().into_iter().flatten().flatten();
        for path in worktrees.map(|entry| entry.path()).filter(|path| changes.iter().all(|it| it.worktree != *path)) {
            let kept = Some("no change knows it, so look before you delete it".to_owned());
            items.push(Stored { what: path.display().to_string(), bytes: size(&path), path, kept });
        }
        let rescued = project.state_dir().join(Worktree::RESCUED).read_dir().into_iter().flatten().flatten();
        for entry in rescued {
            let what = format!("ignored files of {}", entry.file_name().display());
            let kept = Some(format!("delete {} when you have no use for it", entry.path().display()));
            items.push(Stored { what, bytes: size(&entry.path()), path: entry.path(), kept });
        }
        for layers in LayerStore::all(project).iter().map(LayerStore::layers) {
            for path in &layers {
                let is_fresh = store::last_use(path).is_some_and(|at| at.elapsed().unwrap_or_default() < SHELF_LIFE);
                let bytes = size(path);
                let kept = match is_fresh && Some(path) == layers.last() && !options.all {
                    true => Some("used this week; --all frees it"),
                    false => (store::discard(path, options.dry_run)? == store::Discarded::InUse).then_some("in use"),
                };
                let what = store::describe(path).to_owned();
                items.push(Stored { what, path: path.clone(), bytes, kept: kept.map(str::to_owned) });
            }
        }
        if project.history_dir().exists() {
            let path = project.history_dir();
            let kept = (!options.all).then(|| "sandboxes start from it; --all frees it".to_owned());
            items.push(Stored { what: "the target's history".to_owned(), bytes: size(&path), path, kept });
            if options.all && !options.dry_run {
                project.clear_history()?;
            }
        }
        if !options.dry_run {
            project.clear_views()?;
        }
        counted.extend(items.iter().map(|item| item.path.clone()));
        let bytes = size_apart_from(&project.state_dir(), &counted);
        if bytes > 0 {
            let kept = Some("running checks, readers and your consent need them".to_owned());
            items.push(Stored { what: "other files".to_owned(), path: project.state_dir(), bytes, kept });
        }
        // Last, since freeing a worktree puts what it held under refs.
        items.extend(self.gc_records(project, options)?);
        Ok(items)
    }

    /// Forgets an adopted change that has been merged and deleted, or says why not.
    fn forget_if_over(
        self: &Arc<Self>,
        project: &Project,
        name: &ChangeName,
        is_dry_run: bool,
    ) -> Result<Option<String>> {
        let claimed = self.claim_or_refuse(&Caller::unattended(project)?, name.as_str(), |_| false)?;
        let change = claimed.change()?;
        match project.branch_status(&change)? {
            BranchStatus::MergedAndDeleted if is_dry_run => Ok(None),
            BranchStatus::MergedAndDeleted => claimed.discard(&change).map(|()| None),
            branch_status => Ok(branch_status.in_words(&change.spec).or(Some("another tool manages it".to_owned()))),
        }
    }

    /// Frees a change's worktree, or says why not.
    pub fn free(self: &Arc<Self>, project: &Project, change: &Change, is_dry_run: bool) -> Result<Option<String>> {
        let Some(landed) = change.landed().and(change.workspace.landed_snapshot.as_ref()) else {
            return Ok(Some(format!("{}, and not landed", change.state())));
        };
        let claimed = self.claim_or_refuse(&Caller::unattended(project)?, change.name().as_str(), |_| false)?;
        // Claiming it may have given it another place.
        let change = &claimed.change()?;
        let worktree = Worktree::of(change);
        if !change.workspace.has_worktree || !worktree.is_whole() {
            // A supervisor ended while it was removing this one.
            return if is_dry_run { Ok(None) } else { project.repo()?.remove_worktree(&worktree).map(|()| None) };
        }
        let capture = project.repo()?.keeping_nothing()?.snapshot(&worktree)?;
        let is_edited = capture.tree != *landed;
        let unkept = text::listed(worktree.beyond(capture));
        if is_edited || !unkept.is_empty() {
            return Ok(Some(if is_edited {
                "edited since it landed".to_owned()
            } else {
                format!("it holds {unkept}")
            }));
        }
        let is_freed = is_dry_run || claimed.free_if_unchanged(landed)? != Freeing::Kept;
        Ok((!is_freed).then(|| format!("`supervisor change rm {}` says why", change.name())))
    }
}

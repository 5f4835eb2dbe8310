//! Going on after its surroundings have changed: a repository that was copied, a renamed target, a worktree that is gone.

use crate::Result;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::repo::Worktree;

impl ClaimedChange {
    /// Must come before anything touches the change's directories.
    pub fn take_own_place(&self) -> Result<()> {
        let change = self.change()?;
        if self.project.has_made_place_of(&change) {
            return Ok(());
        }
        let repo = self.project.repo()?;
        let worktree = Worktree::of(&change);
        if self.project.owns_place_of(&change)? {
            return repo.relink(&worktree);
        }
        // This copy's own record of the worktree has the user's commits as they were when it was made.
        self.keep_hand_work(&change, &change.base)?;
        repo.unregister(&worktree)?;
        self.project.make_state_dir()?;
        let (worktree, private) = self.engine.store.lock().place_for(&self.project, &self.name);
        self.record(Event::Relocated { root: self.project.root.clone(), worktree, private })
    }

    pub fn follow_renamed_target(&self) -> Result<()> {
        let spec = self.change()?.spec;
        let target = self.project.repo()?.current_name(&spec.target)?;
        if target == spec.target || spec.kind.audit().is_some() { Ok(()) } else { self.retarget(&target) }
    }

    /// For its whole run, which lands together.
    pub fn retarget(&self, target: &str) -> Result<()> {
        let mut store = self.engine.store.lock();
        let open = store.stream(&self.claim.stream)?.changes.iter().filter(|it| !it.removed && it.landed().is_none());
        let event = Event::Retargeted { target: target.to_owned() };
        let events = open.map(|change| (Some(change.name().clone()), event.clone())).collect();
        store.append(&self.claim.stream, events)
    }

    /// Makes a lost worktree again from its snapshot. Safe to repeat.
    pub fn restore_worktree(&self) -> Result<()> {
        let change = self.change()?;
        if change.landed().is_some() || !self.project.has_lost_worktree(&change)? {
            return Ok(());
        }
        self.engine.terminals.close(&self.name);
        let repo = self.project.repo()?;
        let lost = Worktree::of(&change);
        lost.mark_partial()?;
        self.project.flush()?;
        self.keep_commits(&change, &change.base)?;

        let (base, files) = repo.last_saved(&change)?;
        let worktree = Worktree { base: base.clone(), ..lost };
        repo.remove_checkout(&worktree)?;
        repo.add_worktree(&worktree, Some(&files))?;
        let text =
            format!("its worktree was gone, and is made again from its last snapshot in {}", worktree.dir.display());
        self.record_all(vec![
            Event::Based { base, dropped: change.workspace.dropped },
            Event::WorktreeMade,
            Event::Notice { text },
        ])?;
        worktree.mark_whole()
    }
}

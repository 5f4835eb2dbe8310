//! Settling what a supervisor that died left unfinished. Every step here is safe to repeat.

use std::sync::Arc;

use super::Engine;
use super::desk::Desk;
use super::meter::Meter;
use super::scratch::Scratch;
use crate::Result;
use crate::config::Prices;
use crate::model::*;
use crate::process::remove_tree;
use crate::project::Project;
use crate::repo::Worktree;

impl Engine {
    pub(super) fn recover(self: &Arc<Self>, project: &Project) -> Result<()> {
        let names = self.books().journal.active_changes()?;
        // First, since a reviewer's home is among the scratch directories.
        for name in &names {
            if let Some(Err(problem)) = self.claim(project, name, |_| false)?.map(|desk| desk.count_last_responses()) {
                eprintln!("{name}: {problem}");
            }
        }
        let _ = remove_tree(&Scratch::parent(project));
        for name in names {
            let Some(desk) = self.claim(project, &name, |_| false)? else { continue };
            // One change's trouble must not keep the supervisor from all the others.
            if let Err(problem) = desk.recover() {
                desk.record(Event::Halted(Halt::Broken(problem)))?;
            }
        }
        Ok(())
    }
}

impl Desk {
    fn count_last_responses(&self) -> Result<()> {
        let change = self.change()?;
        let interactive = change.sessions_of(RoleKind::Writer).next_back().filter(|turn| turn.start.terminal.is_some());
        change.live_session().into_iter().chain(interactive).try_for_each(|session| {
            let prices = self.project.config(&change.spec.target).and_then(|config| config.prices());
            let prices = prices.or_else(|_| Prices::shipped_under(Default::default()))?;
            Meter::new(self, &session.start, prices, Vec::new()).close()
        })
    }

    fn recover(&self) -> Result<()> {
        let change = self.change()?;
        if !change.is_active() {
            return Ok(());
        }
        if change.is_half_made() {
            return self.discard(&change);
        }
        if let Some(session) = change.live_session() {
            let (session, ending) = (session.start.session.clone(), Ending::new(How::Stopped, ""));
            self.record(Event::SessionEnded { session, ending, answer: None })?;
        }
        if change.checking.is_some() {
            self.record(Event::CheckAbandoned)?;
        }
        let (repo, worktree) = (self.project.repo()?, Worktree::of(&change));
        // A run's lead comes first, and settles the landing for all of its changes.
        if let Some(landing) = &change.landing {
            if repo.settle(landing)? {
                return self.record_for_each_part(landing, Event::Landed);
            }
            self.record_for_each_part(landing, |_| Event::LandingAbandoned)?;
        }
        if change.has_worktree && !change.spec.by_hand {
            worktree.disarm(&[])?;
            super::launch::Credential::take_out(&worktree.room());
        }
        if change.has_worktree {
            self.save()?;
        }
        if let Some(sync) = &change.syncing {
            repo.apply_sync(worktree, sync)?;
            self.record(Event::Synced)?;
        }
        if change.phase == Phase::Working {
            self.record(Event::Halted(Halt::Interrupted))?;
        }
        Ok(())
    }
}

//! Settling what was left unfinished, by a supervisor that died or by a journal that could not be written.
//! Every step here is safe to repeat, and none calls a model.
//!
//! - A builder's files are saved, and it goes on in its conversation. A reviewer or a reader starts a new one, since
//!   the candidate's code could have altered the old.
//! - A session whose answer was saved counts as finished, if the diff and the task are still the same.
//! - A check or an `install` runs again. One whose result was stored does not, unless it failed in preflight.
//! - A half-made worktree is made again, but a hand-made change that was never handed over is dropped.
//! - A worktree in which setup was running goes back to how it was, without its ignored files.
//! - A merge into a worktree is completed, and edits made there since are kept as a snapshot.
//! - A landing is finished if the index had moved and the user's edits are not in the way, and is otherwise undone.

use std::sync::Arc;
use std::time::SystemTime;

use super::claimed::ClaimedChange;

use super::{Caller, Engine};
use crate::Result;
use crate::checks::Scratch;
use crate::config::Prices;
use crate::model::*;
use crate::os::remove_tree;
use crate::project::Project;
use crate::repo::{LandingOutcome, Worktree};
use crate::session::{Credential, Redactor, UsageMeter};
use crate::store::Stranded;

/// To the daemon's log.
pub(super) fn log_failure<T>(subject: impl std::fmt::Display, result: Result<T>) {
    if let Err(problem) = result {
        tracing::warn!(source = ?problem.source, "{subject}: {}", problem.cause);
    }
}

impl Engine {
    /// `unclean_since` is the start of the last supervisor, if it did not end in order.
    pub fn recover(self: &Arc<Self>, project: &Project, unclean_since: Option<SystemTime>) -> Result<()> {
        log_failure("git", unclean_since.map_or(Ok(()), |since| project.repo()?.clear_debris(since)));
        let names = self.store.lock().journal().active_changes()?;
        let caller = &Caller::unattended(project)?;
        // First, since a reviewer's home is among the scratch directories.
        for name in &names {
            self.claim(caller, name, |_| false)?.inspect(|claimed| log_failure(name, claimed.count_last_responses()));
        }
        let _ = remove_tree(&Scratch::parent(project));
        log_failure("git", unclean_since.map_or(Ok(()), |_| project.clear_views()));
        for name in &names {
            self.claim(caller, name, |_| false)?
                .inspect(|claimed| log_failure(name, claimed.recover(Halt::Interrupted)));
        }
        let Some(since) = unclean_since else { return Ok(()) };
        let changes = self.store.lock().journal().changes()?;
        let since = since.duration_since(SystemTime::UNIX_EPOCH)?;
        self.free_landed(
            project,
            changes.iter().filter(|change| change.updated_at.as_second() >= since.as_secs() as i64),
        );
        Ok(())
    }

    /// Tries again to record the halts that could not be.
    pub fn catch_up(self: &Arc<Self>, project: &Project) {
        let stranded = self.store.lock().stranded().to_vec();
        for Stranded { name, why, .. } in stranded {
            if let Ok(Some(claimed)) =
                Caller::unattended(project).and_then(|caller| self.claim(&caller, &name, |_| false))
            {
                claimed.claim.interrupt(why.clone());
                // It stays stranded, for the same reason.
                let _ = claimed.recover(why);
            }
        }
    }

    /// Frees the worktrees that a landing would have, had it not been cut short.
    pub(super) fn free_landed<'a>(self: &Arc<Self>, project: &Project, among: impl Iterator<Item = &'a ChangeSummary>) {
        let is_left = |it: &&ChangeSummary| it.state.has_landed() && it.run.is_some() && it.worktree.exists();
        for ChangeSummary { name, .. } in among.filter(is_left) {
            log_failure(
                name,
                self.store.find(name.as_str()).and_then(|(_, change)| self.free(project, &change, false)),
            );
        }
    }
}

impl ClaimedChange {
    fn count_last_responses(&self) -> Result<()> {
        let change = self.change()?;
        let interactive = change.sessions_of(RoleKind::Writer).next_back().filter(|turn| turn.start.terminal.is_some());
        change.live_sessions().chain(interactive).try_for_each(|session| {
            let prices = self.project.config(&change.spec.target).and_then(|config| config.prices());
            let prices = prices.or_else(|_| Prices::shipped_under(Default::default()))?;
            UsageMeter::new(self.recorder(), self.project.blobs(), &session.start, prices, Redactor::default())?.close()
        })
    }

    /// One change's trouble is recorded as its own, and keeps the supervisor from no other.
    fn recover(&self, why: Halt) -> Result<()> {
        self.take_own_place()?;
        let change = self.change()?;
        if !change.is_active() {
            return Ok(());
        }
        if change.is_half_made() {
            return self.discard(&change);
        }
        let outcome = self.clear_up(&change).and_then(|()| self.settle()).and_then(|()| match self.change()? {
            change
                if change.landed().is_none() && Worktree::of(&change).is_whole() && change.workspace.has_worktree =>
            {
                self.save().map(drop)
            }
            _ => Ok(()),
        });
        self.close_steps()?;
        self.note_leaving_queue()?;
        match (outcome, self.change()?.phase) {
            (Err(problem), _) => self.halt(Halt::Broken(problem)),
            (Ok(()), Phase::Working) => self.halt(why),
            _ => Ok(()),
        }
    }

    /// Removes what processes that were killed left in the change's way.
    fn clear_up(&self, change: &Change) -> Result<()> {
        let repo = self.project.repo()?;
        let worktree = Worktree::of(change);
        if !change.workspace.has_worktree {
            // One that is half registered can make the user's own git fail.
            return repo.remove_worktree(&worktree);
        }
        if let Some(snapshot) = &change.workspace.snapshot {
            repo.keep_snapshot(&self.name, &snapshot.commit)?;
        }
        if !worktree.is_whole() {
            return Ok(());
        }
        if !change.spec.kind.is_by_hand() {
            Credential::take_out(&worktree.dirs());
            worktree.disarm(&[])?;
        }
        // In a hand-made worktree a lock is the user's, unless we were writing there.
        repo.clear_debris_of(&worktree, !change.spec.kind.is_by_hand() || change.pending.syncing.is_some())
    }

    /// Ends the sessions and the checks that the journal has open.
    pub fn close_steps(&self) -> Result<()> {
        let change = self.change()?;
        for Session { start, .. } in change.live_sessions() {
            let is_safe = || start.role_kind != RoleKind::Writer || Worktree::of(&change).disarm(&[]).is_ok();
            let answer = self.answer_file(start).answer_of(start).filter(|_| is_safe());
            let ending = Ending::new(if answer.is_some() { How::Finished } else { How::Stopped }, "");
            let answer = answer.filter(|it| !it.is_empty()).map(|it| self.project.blobs().put(it)).transpose()?;
            self.record(Event::SessionEnded { session: start.session.clone(), ending, answer })?;
            self.answer_file(start).remove_unless_needed(&self.change()?);
        }
        self.record_all(
            change.pending.checks().map(|name| Event::CheckAbandoned { name: Some(name.clone()) }).collect(),
        )
    }

    /// Completes or undoes each side effect that was begun and not concluded. Nothing else may be done before.
    pub fn settle(&self) -> Result<()> {
        self.take_own_place()?;
        self.close_steps()?;
        self.follow_renamed_target()?;
        let change = self.change()?;
        // A run's lead settles the landing for all of its changes.
        if let Some(landing) = change.pending.landing.as_ref().filter(|_| change.spec.kind != ChangeKind::Member) {
            let _turn = self.engine.turn_to_move(&landing.branch, &Caller::unattended(&self.project)?)?;
            return match self.project.repo()?.settle(landing)? {
                LandingOutcome::Landed => self.record_for_each_part(landing, Event::Landed),
                LandingOutcome::Overtaken | LandingOutcome::Undone(_) => {
                    self.record_for_each_part(landing, |_| Event::LandingAbandoned)
                }
            };
        }
        if let Some(reversal) = &change.pending.undoing {
            let _turn = self.engine.turn_to_move(&reversal.branch, &Caller::unattended(&self.project)?)?;
            return self.project.repo()?.settle(reversal).and_then(|_| self.end_undo());
        }
        if !change.workspace.has_worktree || !Worktree::of(&change).is_whole() {
            return Ok(());
        }
        if let Some(sync) = &change.pending.syncing {
            // The user may have been at work there since.
            let found = self.save()?.tree;
            if let Some(kept) =
                self.change()?.workspace.snapshot.filter(|_| found != sync.saved && found != sync.merged)
            {
                let text = format!(
                    "an interrupted merge is written again; the files as they were are commit {:.12}",
                    kept.commit
                );
                self.record(Event::Notice { text })?;
            }
            self.project.repo()?.apply_sync(Worktree::of(&change), sync)?;
            self.record(Event::Synced)?;
        }
        self.undo_unfinished_setup(&change)
    }
}

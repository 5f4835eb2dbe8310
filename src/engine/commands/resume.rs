//! Setting a change that is at rest to work again.

use std::sync::Arc;

use super::guards::{check_has_run, is_unlanded};
use crate::Result;
use crate::engine::publishing::Following;
use crate::engine::steps::Progress;
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::os::lock;
use crate::workflow::resuming::{self, Resumption};

impl Engine {
    /// Has the workflow go on with a change, unless it already does, or `is_due` says no.
    pub fn continue_work(
        self: &Arc<Self>,
        caller: &Caller,
        name: &ChangeName,
        is_due: impl Fn(&Phase) -> bool,
    ) -> Result<Progress> {
        let Some(claimed) = self.claim(caller, name, |change| change.phase != Phase::Working)? else {
            return Ok(Progress::GoesOn);
        };
        let change = claimed.change()?;
        if !is_due(&change.phase) {
            return Ok(Progress::AtRest);
        }
        if change.spec.kind != ChangeKind::Member {
            claimed.record(Event::Resumed)?;
            return claimed.drive_in_background().map(|()| Progress::GoesOn);
        }
        // Its lead starts it, when its turn comes.
        let lead = ChangeName::new(&claimed.claim.stream);
        claimed.record(Event::Halted(Halt::Pending))?;
        let id = claimed.claim.stream.clone();
        drop(claimed);
        // A run lands whole, so reopening one that was cancelled reopens all that was cancelled with it.
        let is_cancelled = |change: &Change| change.phase == Phase::Halted(Halt::Cancelled);
        if is_cancelled(self.store.lock().change(&id, &lead)?) {
            self.put_in_line(&id, |change| is_cancelled(change).then_some(Halt::Pending))?;
        }
        self.continue_work(caller, &lead, is_unlanded)
    }

    /// Hands each resting member for which `place` gives one back to its lead. Gives their number.
    pub(in crate::engine) fn put_in_line(
        &self,
        id: &StreamId,
        place: impl Fn(&Change) -> Option<Halt>,
    ) -> Result<usize> {
        let mut store = self.store.lock();
        let members = store.stream(id)?.members().filter(|change| change.spec.kind == ChangeKind::Member);
        let events: Vec<_> =
            members.filter_map(|it| Some((Some(it.name().clone()), Event::Halted(place(it)?)))).collect();
        let count = events.len();
        store.append(id, events).map(|()| count)
    }

    /// After the user's word, a run that waited for it goes on, with the login that it was started with.
    pub fn release_hold(self: &Arc<Self>, caller: &Caller, name: &ChangeName) -> Result<Progress> {
        let is_waiting = |phase: &Phase| matches!(phase, Phase::Halted(Halt::Waiting(_)));
        let stream = self.store.lock().journal().resolve(name.as_str())?.0;
        if !is_waiting(&self.store.lock().change(&stream, name)?.phase) {
            return Ok(Progress::AtRest);
        }
        let starter = lock(&self.starters).remove(name).map(|project| caller.with(project));
        self.continue_work(starter.as_ref().unwrap_or(caller), name, is_waiting)
    }

    pub fn resume(self: &Arc<Self>, caller: &Caller, run: &str) -> Result<StreamId> {
        let (stream, _) = self.store.lock().journal().resolve(run)?;
        self.follow_git(caller, run)?;
        let is_followed = self.follow(&caller.project, &stream)? == Following::Yes;
        let Stream { run, changes, .. } = self.store.lock().stream(&stream)?.clone();
        self.unpark(&caller.project, &stream)?;
        let wants_to_land = run.is_some_and(|run| run.land);
        let is_cancelled = changes.first().is_some_and(|head| head.phase == Phase::Halted(Halt::Cancelled));
        let requeued = if is_cancelled { 0 } else { self.put_in_line(&stream, resuming::place_on_resume)? };
        for change in changes.iter().rev().filter(|change| !change.removed && change.spec.kind != ChangeKind::Member) {
            // Following is all that there is to do for it, and its target may move as it likes meanwhile.
            if is_followed && (change.is_published() || change.spec.kind.is_by_hand()) {
                continue;
            }
            check_has_run(change)?;
            self.continue_work(caller, change.name(), |phase| match resuming::on_resume(phase) {
                Resumption::No => false,
                Resumption::Yes => true,
                Resumption::IfOutdated(digest) => {
                    let now = || caller.project.judge(change.clone()).ok().filter(|it| it.accepted)?.diff_sha256;
                    wants_to_land || change.publishing.is_due || requeued > 0 || now().as_ref() != Some(digest)
                }
            })?;
        }
        Ok(stream)
    }
}

//! A run's lead at work: starting a plan's changes as they become ready, and stacking them.

use std::time::Duration;

use super::claimed::ClaimedChange;
use super::queues::{QueueFor, Ticket};
use super::steps::Progress;
use crate::model::*;
use crate::os::lock;
use crate::project::Survey;
use crate::store::LockedStore;
use crate::workflow::{self, Move};
use crate::{Result, refuse};

/// Git tells nobody when it moves the target, so a scheduler that waits looks at it this often.
const TARGET_CHECK: Duration = Duration::from_secs(1);

impl ClaimedChange {
    /// Returns when the run has halted or landed, or a stop is requested.
    pub fn schedule(&self, run: &Run) -> Result<Progress> {
        let id = &self.claim.stream;
        let target = self.change()?.spec.target;
        let mut is_proven = None;
        while self.claim.interruption().is_none() {
            let tip = self.project.repo()?.tip(&target)?;
            // Decided and recorded under one lock, so that the user's word never falls between the two.
            let mut store = self.engine.store.lock();
            let halt = match (next_move(&mut store, id, run, &tip)?, is_proven.take()) {
                _ if self.claim.interruption().is_some() => break,
                (Move::Start { change, base }, _) => {
                    let Change { spec, workspace, .. } = store.change(id, &change)?;
                    let is_only = spec.kind == ChangeKind::Only;
                    let based = (!workspace.has_worktree && spec.seed.is_none())
                        .then_some(Event::Based { base, dropped: Vec::new() });
                    self.start(store, &change, based, None)?;
                    if !is_only {
                        continue;
                    }
                    return self.record(Event::Halted(Halt::Done)).map(|()| Progress::AtRest);
                }
                (Move::Enqueue { change }, _) => {
                    let ticket = self.engine.queues.join(QueueFor::Stack(id.clone()), &change);
                    self.start(
                        store,
                        &change,
                        Some(Event::QueueJoined { behind: ticket.behind.clone() }),
                        Some(ticket),
                    )?;
                    continue;
                }
                (Move::Wait, _) => {
                    drop(store.wait_for_a_change_to_rest(self.stop(), TARGET_CHECK));
                    continue;
                }
                (Move::Halt(halt), _) | (Move::Complete, Some(halt)) => halt,
                (Move::Complete, None) => {
                    drop(store);
                    is_proven = self.conclude(run, tip)?;
                    if self.change()?.landed().is_some() {
                        return Ok(Progress::AtRest);
                    }
                    continue;
                }
            };
            if matches!(halt, Halt::Waiting(_)) {
                lock(&self.engine.starters).insert(self.name.clone(), self.project.clone());
            }
            return store.append(id, vec![(Some(self.name.clone()), Event::Halted(halt))]).map(|()| Progress::AtRest);
        }
        Ok(Progress::GoesOn)
    }

    fn start(
        &self,
        mut store: LockedStore,
        name: &ChangeName,
        event: Option<Event>,
        ticket: Option<Ticket>,
    ) -> Result<()> {
        let events = [Event::Resumed].into_iter().chain(event).map(|event| (Some(name.clone()), event));
        store.check_open()?;
        store.append(&self.claim.stream, events.collect())?;
        let claimed = self.engine.claim_free(&mut store, &self.project, self.claim.stream.clone(), name)?;
        drop(store);
        claimed.drive_from_queue(ticket)
    }

    /// With every change stacked on `tip`, gives the run's ending, unless it has landed or a change must prove itself again.
    fn conclude(&self, run: &Run, tip: CommitId) -> Result<Option<Halt>> {
        let lead = self.change()?;
        let members = self.members()?;
        let repo = self.project.repo()?;
        let entries = members.iter().map(|change| (change.name(), change.stacked()));
        if let Some((_, top)) = workflow::stack(entries, &tip).last() {
            repo.keep_stack(&self.claim.stream, &top.commit)?;
        }
        if lead.publishing.is_wanted_by(run) {
            if let Err(problem) = self.publish_for(run) {
                return Ok(Some(Halt::Unlanded(self.project.blame_disk(problem))));
            }
            let lead = self.change()?;
            // It may have found another tip, or commits to take in.
            if lead.landed().is_some() || !self.is_stacked_on(&repo.tip(&lead.spec.target)?)? {
                return Ok(None);
            }
        } else if run.land {
            match self.land_for_run(&tip) {
                Ok(report) if report.landing.is_some() || !self.is_stacked_on(&repo.tip(&lead.spec.target)?)? => {
                    return Ok(None);
                }
                Ok(_) => {}
                Err(_) if self.stop().is_requested() => return Ok(None),
                Err(problem) => return Ok(Some(Halt::Unlanded(self.project.blame_disk(problem)))),
            }
        }
        let lead = self.change()?;
        let series = self.project.series(&repo.keeping_nothing()?, &lead, self.members()?)?;
        match (series.parts.iter().find(|part: &&Survey| !part.judge().accepted), series.whole) {
            (Some(part), _) => self
                .engine
                .store
                .amend(&self.claim.stream, part.change.name(), |_| Ok(vec![Event::Halted(Halt::Ready)]))
                .map(|()| None),
            (None, Some(whole)) => {
                let has_more_to_do = run.land || lead.publishing.is_wanted_by(run);
                Ok(Some(Halt::Accepted { digest: whole.digest }).filter(|_| !has_more_to_do))
            }
            (None, None) => refuse!("the run's changes do not make a whole", "See `supervisor status`."),
        }
    }

    /// Whether all of the run's changes are in its stack on `tip`.
    pub fn is_stacked_on(&self, tip: &CommitId) -> Result<bool> {
        let members = self.members()?;
        Ok(workflow::stack(members.iter().map(|change| (change.name(), change.stacked())), tip).len() == members.len())
    }

    pub fn members(&self) -> Result<Vec<Change>> {
        Ok(self.engine.store.lock().stream(&self.claim.stream)?.members().cloned().collect())
    }

    /// Puts a change that has passed on top of its run's stack there, as one commit.
    pub fn stack(&self, onto: &CommitId, diff: &Diff) -> Result<Stacked> {
        let repo = self.project.repo()?;
        let commit = repo.draft_commit(&diff.tree, onto, &format!("{}\n", self.name))?;
        repo.keep_stack(&self.claim.stream, &commit)?;
        repo.keep_as_it_is(&self.name, "stacked", &commit)?;
        Ok(Stacked { onto: onto.clone(), commit, digest: diff.digest.clone() })
    }
}

fn next_move(store: &mut LockedStore, id: &StreamId, run: &Run, tip: &CommitId) -> Result<Move> {
    store.stream(id)?;
    let members: Vec<_> = store.loaded(id)?.members().collect();
    Ok(match workflow::next_move(id, run, &members, tip, |name| store.claim_on(name).is_some()) {
        Move::Halt(Halt::Waiting(problem)) => {
            Move::Halt(Halt::Waiting(workflow::budget::used_up(&store.shared_budget(id)?).unwrap_or(problem)))
        }
        next => next,
    })
}

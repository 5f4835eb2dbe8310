//! A change's way through a merge queue: being checked while it waits, and landing or being ejected at the front.

use super::evidence::EvidenceOptions;
use super::land::{Attempt, LandReport};
use super::land_options::LandOptions;
use super::series::ClaimedSeries;
use crate::engine::Caller;
use crate::engine::claimed::ClaimedChange;
use crate::engine::queues::{QueueFor, Ticket};
use crate::model::*;
use crate::os::Stop;
use crate::project::{Footing, Series, Survey};
use crate::workflow::queue::{Draft, Position};
use crate::{Result, refuse, workflow};

impl ClaimedSeries<'_> {
    /// Returns at the front, with checks made on the commit that `base` gives for that place.
    fn come_to_front(&self, ticket: &Ticket, base: impl Fn() -> Result<CommitId>) -> Result<CommitId> {
        let repo = self.head.project.repo()?;
        loop {
            let guess = ticket.wait_for_turn(&self.caller.stop)?;
            let is_at_front = guess.is_none();
            let commit = guess.map_or_else(&base, |guess| Ok(guess.commit))?;
            let onto = Draft { tree: repo.tree_of(&commit)?, commit };
            if is_at_front && ticket.position().is_some_and(|position| position.onto.tree == onto.tree) {
                return Ok(onto.commit);
            }
            let mut series = self.survey(Footing { onto: onto.commit.clone(), ..self.on_tip()? })?;
            let top = match series.whole.as_ref().filter(|_| !has_objections(&series)) {
                Some(Diff { tree, .. }) => Draft {
                    commit: repo.draft_commit(tree, &onto.commit, self.head.name.as_str())?,
                    tree: tree.clone(),
                },
                None => onto.clone(),
            };
            let restacked = ticket.take_position(Position { onto, top })?;
            let _listener = self.caller.stop.forward_to(&restacked);
            match self.check_position(ticket, &mut series, &restacked) {
                Err(problem) if problem.is_stop() && restacked.is_requested() => {}
                outcome => outcome?,
            }
            if has_objections(&series) {
                ticket.step_aside();
            }
        }
    }

    fn check_position(&self, ticket: &Ticket, series: &mut Series, restacked: &Stop) -> Result<()> {
        let options =
            EvidenceOptions { place_in_queue: ticket.place(), with_reviews: false, ..EvidenceOptions::all(restacked) };
        self.make_evidence(series, &options)?;
        // A review of a diff that owes nothing to those before it counts whatever becomes of them.
        let is_its_own = |part: &Survey| {
            part.change.workspace.snapshot.as_ref().is_some_and(|it| it.digest.as_ref() == part.candidate.digest())
        };
        if restacked.is_requested() || has_objections(series) || !series.parts.iter().all(is_its_own) {
            return Ok(());
        }
        self.make_evidence(series, &EvidenceOptions { stop: &self.caller.stop, with_reviews: true, ..options })
    }

    fn check_builders_are_done(&self) -> Result<()> {
        for part in self.parts() {
            if part.change()?.is_owed_a_turn() {
                let (name, head) = (&part.name, &self.head.name);
                refuse!(
                    "{head} has left the queue, as the builder of {name} has a message to read",
                    "Follow it with `supervisor resume {head}`, and then land it."
                );
            }
        }
        Ok(())
    }

    /// `judged_on` is a tip on which the gate is known to accept it.
    fn land_at_front(&self, ticket: Ticket, options: &LandOptions, judged_on: Option<&CommitId>) -> Result<LandReport> {
        let tip = || Ok(self.on_tip()?.tip);
        let mut is_proved = ticket.place() == 0 && judged_on == Some(&tip()?);
        loop {
            if !is_proved {
                self.come_to_front(&ticket, tip)?;
            }
            let on_tip = tip()?;
            if !std::mem::take(&mut is_proved) {
                self.check_builders_are_done()?;
                self.make_evidence(&mut self.survey_and_keep()?, &EvidenceOptions::all(&self.caller.stop))?;
            }
            self.check_builders_are_done()?;
            match self.land(options)? {
                Attempt::Done(report) if report.landing.is_some() => {
                    ticket.leave_having_gone_through();
                    return self.tidy_after(*report);
                }
                Attempt::Done(report) if tip()? == on_tip => return Ok(*report),
                Attempt::Done(_) | Attempt::Overtaken => {}
            }
        }
    }
}

/// Evidence that has yet to be made is no objection.
fn has_objections(series: &Series) -> bool {
    let mut reasons = series.parts.iter().flat_map(|part| part.judge().reasons);
    reasons.any(|reason| !matches!(reason.code, Code::NoEvidence | Code::StaleEvidence))
}

impl ClaimedChange {
    pub fn join_targets_queue(&self) -> Result<Ticket> {
        let target = self.project.repo()?.current_name(&self.change()?.spec.target)?;
        let ticket = self.engine.queues.join(QueueFor::Target(target), &self.name);
        self.record(Event::QueueJoined { behind: ticket.behind.clone() }).map(|()| ticket)
    }

    /// Lands this change or, for a lead, all of its run's, with whatever evidence that takes.
    pub fn land_through_queue(
        &self,
        caller: &Caller,
        ticket: Ticket,
        options: &LandOptions,
        judged_on: Option<&CommitId>,
    ) -> Result<LandReport> {
        let outcome =
            ClaimedSeries::of(self, caller).and_then(|series| series.land_at_front(ticket, options, judged_on));
        let noted = self.note_leaving_queue();
        outcome.and_then(|report| noted.map(|()| report))
    }

    pub fn land_for_run(&self, judged_on: &CommitId) -> Result<LandReport> {
        let caller = Caller::unattended(&self.project)?;
        self.land_through_queue(&caller, self.join_targets_queue()?, &LandOptions::default(), Some(judged_on))
    }

    pub fn note_leaving_queue(&self) -> Result<()> {
        self.record_all(Vec::from_iter(self.change()?.planning.is_in_queue.then_some(Event::QueueLeft)))
    }

    /// Has the workflow mend a change that the queue has refused on what its target is now.
    pub fn eject(&self) -> Result<()> {
        let onto = self.project.repo()?.tip(&self.change()?.spec.target)?;
        self.record(Event::Enqueued { onto })
    }

    /// For one of a plan's changes. From the front, the workflow puts it on the stack or has it mended there.
    pub fn come_to_top_of_stack(&self, ticket: &Ticket) -> Result<Event> {
        let caller = Caller::unattended(&self.project)?;
        let change = self.change()?;
        let stack = || -> Result<_> {
            let tip = self.project.repo()?.tip(&change.spec.target)?;
            let mut store = self.engine.store.lock();
            let members = store.stream(&self.claim.stream)?.members();
            let stack = workflow::stack(members.map(|member| (member.name(), member.stacked())), &tip);
            let has_all_it_needs =
                change.spec.after.iter().all(|name| stack.iter().any(|(stacked, _)| *stacked == name));
            Ok((stack.last().map_or(tip.clone(), |(_, entry)| entry.commit.clone()), has_all_it_needs))
        };
        ClaimedSeries::of(self, &caller)?.come_to_front(ticket, || Ok(stack()?.0))?;
        Ok(match stack()? {
            (onto, true) => Event::Enqueued { onto },
            // The target has moved, or one that it comes after has been reopened.
            (_, false) => Event::Halted(Halt::Ready),
        })
    }
}

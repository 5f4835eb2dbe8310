//! From a change to a pushed branch: fetch, take in, judge, commit, push, and tell the forge.

use serde::{Deserialize, Serialize};

use super::fate::{Fate, check_base};
use crate::engine::Caller;
use crate::engine::claimed::ClaimedChange;
use crate::engine::steps::commit_message::Wording;
use crate::engine::steps::evidence::EvidenceOptions;
use crate::engine::steps::series::{ClaimedSeries, Judged, Start};
use crate::gate::GateDecision;
use crate::model::*;
use crate::project::{PublishOptions, Series};
use crate::{Result, refuse};

#[derive(Serialize, Deserialize)]
pub struct PublishReport {
    #[serde(flatten)]
    pub decision: GateDecision,
    /// Absent when the gate refused.
    pub publication: Option<PublicationSummary>,
    /// It had landed, or has been found merged.
    pub landing: Option<Landing>,
    /// The pull request, or the page on which to open one.
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Publisher {
    User,
    /// A run, which makes evidence and repairs by itself.
    Workflow,
    /// The follower of a change that has no builder. It leaves the user's files alone.
    Follower,
}

impl ClaimedChange {
    pub fn publish_for(&self, run: &Run) -> Result<PublishReport> {
        self.check_siblings(false)?;
        let options = PublishOptions { merges: run.publish == Some(AfterPublishing::Merge), ..Default::default() };
        self.publish(&Caller::unattended(&self.project)?, &options, Publisher::Workflow)
    }

    /// Publishes this change or, for a lead, all of its run's.
    pub fn publish(&self, caller: &Caller, options: &PublishOptions, publisher: Publisher) -> Result<PublishReport> {
        let claimed = ClaimedSeries::of(self, caller)?;
        let outcome = loop {
            if let Some(outcome) = claimed.try_to_publish(options, publisher).transpose() {
                break outcome;
            }
        };
        // Also after a failure, which may pass.
        if publisher == Publisher::User && !caller.stop.is_requested() {
            self.engine.follow(&self.project, &self.claim.stream)?;
        } else if !caller.stop.is_requested() {
            self.engine.keep_following(&self.project, &self.claim.stream)?;
        }
        outcome
    }

    fn ask_for_merge(&self, is_wanted: bool) -> Result<()> {
        let is_in_run = self.run()?.is_some_and(|run| run.publish == Some(AfterPublishing::Merge));
        let is_news = if is_wanted {
            !self.change()?.publishing.is_to_merge
        } else {
            self.change()?.publishing.is_to_merge || is_in_run
        };
        self.record_all(Vec::from_iter(is_news.then_some(Event::MergeAsked { is_wanted })))
    }

    pub fn report_without_push(&self, notices: Vec<String>) -> Result<PublishReport> {
        let change = self.change()?;
        Ok(PublishReport {
            landing: change.landed().cloned(),
            url: change.publishing.pull_request.as_ref().map(|status| status.pull_request.url.clone()),
            decision: self.project.judge(change)?,
            publication: None,
            notices,
        })
    }
}

impl ClaimedSeries<'_> {
    /// Nothing if the user or someone on the remote came in between.
    fn try_to_publish(&self, options: &PublishOptions, publisher: Publisher) -> Result<Option<PublishReport>> {
        let head = self.head;
        if publisher == Publisher::User && !options.merges {
            head.ask_for_merge(false)?;
        }
        match self.learn_fate()? {
            Fate::Landed(notices) => return head.report_without_push(notices).map(Some),
            Fate::Ended if publisher != Publisher::User => {
                head.record(Event::PublicationEnded)?;
                return head.report_without_push(Vec::new()).map(Some);
            }
            Fate::Ended | Fate::Open => {}
        }
        let (destination, on_remote) = self.fetch(options)?;
        if let Some(on_remote) = &on_remote {
            self.take_in(&destination, on_remote, publisher)?;
        }
        if publisher != Publisher::Workflow {
            for part in self.parts() {
                part.restore_worktree()?;
                part.record(Event::VerifyStarted)?;
            }
            let options = EvidenceOptions::all(&self.caller.stop);
            self.make_evidence(&mut self.survey_and_keep()?, &options)?;
        }

        let wording =
            Wording { message: options.message.as_deref(), branch: Some(&destination.head.branch), overridden: None };
        let judged = self.judge("publish", options.digest.as_deref(), &wording)?;
        let decision = judged.series.decision.clone();
        let mut report = PublishReport { decision, publication: None, landing: None, url: None, notices: Vec::new() };
        if !judged.may_go {
            if publisher != Publisher::Workflow {
                head.record(Event::Judged { reasons: report.decision.reasons.clone() })?;
            }
            return Ok(Some(report));
        }
        let publication = self.commit_on(on_remote.as_ref(), &judged.series, &wording, &mut report.notices)?;
        if self.push(&judged, &destination, on_remote.as_ref(), &publication)? == Start::Overtaken {
            return Ok(None);
        }
        if options.merges {
            head.ask_for_merge(true)?;
        }
        report.url = self.announce(&judged.series, &destination, &publication, &wording, &mut report.notices)?;
        head.record(Event::PublicationEnded)?;
        report.publication = head.change()?.publishing.summary();
        Ok(Some(report))
    }

    /// Gives the head of the change's branch too, if the remote has that.
    fn fetch(&self, options: &PublishOptions) -> Result<(Destination, Option<CommitId>)> {
        let project = &self.head.project;
        let repo = project.repo()?;
        let connection = project.connect(&repo, &self.caller.stop);
        let change = self.head.change()?;
        let destination = project.destination(&change, options, &self.caller.stop)?;
        self.caller.tell(format!("fetching {}", destination.target));
        let on_remote = connection.fetch(&destination.head)?;
        // Second, so that it has all that anyone has merged from it into the branch.
        let tip = connection.fetch_target(&destination.target)?;
        // A branch that has nothing of its own is as good as none.
        let on_remote = on_remote.filter(|head| !repo.contains(&tip, head).is_ok_and(|is_merged| is_merged));

        let is_known = change.publishing.destination.as_ref().is_some_and(|it| it.head == destination.head);
        let arrived = change.publishing.pushing.clone().filter(|pushing| {
            is_known && on_remote.as_ref().is_some_and(|head| repo.contains(head, &pushing.commit).unwrap_or(false))
        });
        let is_ours = is_known && (change.publishing.known_head.is_some() || arrived.is_some());
        if let Some(head) = on_remote.as_ref().filter(|_| !is_ours)
            && self.shared_with_origin(head, &tip)?.is_none()
        {
            let branch = &destination.head;
            refuse!(
                "{branch} exists already, with work that is no part of this change",
                "Give --branch another name. To go on with that work, put it under the gate with `supervisor change adopt`."
            );
        }
        // Before the push, which would change that pull request.
        if on_remote.is_some() {
            self.open_pull_request(&destination)?
                .iter()
                .try_for_each(|it| check_base(change.name(), &destination, it))?;
        }
        if change.publishing.destination.as_ref() != Some(&destination) {
            self.head.record(Event::DestinationChosen(destination.clone()))?;
        }
        if change.spec.target != destination.target.to_string() {
            self.head.retarget(&destination.target.to_string())?;
        }
        if let Some(publication) = arrived {
            self.head.record(Event::PushArrived(publication))?;
        }
        Ok((destination, on_remote))
    }

    fn push(
        &self,
        judged: &Judged,
        destination: &Destination,
        on_remote: Option<&CommitId>,
        publication: &Publication,
    ) -> Result<Start> {
        let project = &self.head.project;
        let repo = project.repo()?;
        let own = |event| (Some(self.head.name.clone()), event);
        let parts = self.events_of_parts(&judged.series, publication)?;
        if on_remote != Some(&publication.commit) {
            repo.keep_as_it_is(&self.head.name, "published", &publication.commit)?;
            repo.keep_proof(&publication.commit, &publication.proof)?;
            if self.start(judged, vec![own(Event::PushStarted(publication.clone()))])? == Start::Overtaken {
                return Ok(Start::Overtaken);
            }
            let connection = project.connect(&repo, &self.caller.stop);
            if let Err(problem) = connection.push(&publication.commit, &destination.head) {
                let has_moved = connection.head_of(&destination.head).is_ok_and(|now| {
                    now.is_some_and(|now| {
                        now == publication.commit || !repo.contains(&publication.commit, &now).unwrap_or(false)
                    })
                });
                return if has_moved { Ok(Start::Overtaken) } else { Err(problem) };
            }
        }
        project.flush()?;
        let events = parts.into_iter().chain([own(Event::Pushed(publication.clone()))]).collect();
        self.head.engine.store.lock().append(&self.head.claim.stream, events).map(|()| Start::Recorded)
    }

    /// For each of a plan's changes, its place in the stack that is published.
    fn events_of_parts(&self, series: &Series, whole: &Publication) -> Result<Vec<(Option<ChangeName>, Event)>> {
        let mut events = Vec::new();
        let mut onto = series.tip.clone();
        let is_stacked = !self.is_plan() || self.head.is_stacked_on(&onto)?;
        for part in series.parts.iter().filter(|_| self.is_plan()) {
            let name = Some(part.change.name().clone());
            let entry = match part.change.stacked().filter(|_| is_stacked) {
                Some(entry) => entry.clone(),
                None => self.claim_of(&part.change).stack(&onto, part.landable()?)?,
            };
            onto = entry.commit.clone();
            events.extend((!is_stacked).then(|| (name.clone(), Event::Stacked(entry.clone()))));
            let Stacked { onto, commit, digest } = entry;
            events.push((name, Event::Pushed(Publication { commit, onto, digest, proof: whole.proof.clone() })));
        }
        Ok(events)
    }
}

//! A change's life on a remote. For a plan, the lead has all of this, and each change its own feedback.

use std::collections::BTreeSet;

use crate::model::*;

#[derive(Clone, Debug, Default)]
pub struct Publishing {
    pub destination: Option<Destination>,
    /// It is to be published as soon as the gate accepts it.
    pub is_due: bool,
    pub is_to_merge: bool,
    /// Nothing has happened to it since it was last published, or was found to be wanted no more.
    has_ended: bool,
    /// A push that may or may not have arrived.
    pub pushing: Option<Publication>,
    pub publication: Option<Publication>,
    /// What its files were then.
    pub published_snapshot: Option<TreeId>,
    /// The latest commit of the remote's branch whose content the change has.
    pub known_head: Option<CommitId>,
    pub pull_request: Option<PullRequestStatus>,
    /// Each with the number of sessions that the change had had when it came.
    pub feedback: Vec<(Feedback, usize)>,
    pub answered: BTreeSet<String>,
}

impl Publishing {
    pub(super) fn apply(&mut self, event: &Event, snapshot: Option<&Snapshot>, sessions: usize) {
        match event {
            Event::DestinationChosen(destination) => {
                if self.destination.as_ref().is_some_and(|former| former.head != destination.head) {
                    self.leave_branch();
                }
                self.destination = Some(destination.clone());
            }
            Event::PublicationWanted => self.is_due = true,
            Event::MergeAsked { is_wanted } => self.is_to_merge = *is_wanted,
            Event::PublicationEnded => {
                self.is_due = false;
                self.has_ended = true;
            }
            Event::Halted(Halt::Cancelled) | Event::Landed(_) => self.is_due = false,
            Event::Resumed | Event::SessionStarted(_) => self.has_ended = false,
            Event::PushStarted(publication) => self.pushing = Some(publication.clone()),
            Event::Pushed(publication) => {
                self.pushing = None;
                // Until the forge has been told.
                self.is_due = true;
                self.known_head = Some(publication.commit.clone());
                self.publication = Some(publication.clone());
                self.published_snapshot = snapshot.map(|snapshot| snapshot.tree.clone());
            }
            Event::PushArrived(publication) => {
                self.pushing = None;
                self.known_head = Some(publication.commit.clone());
                self.publication = Some(publication.clone());
            }
            Event::CommitsTakenIn { head } => self.known_head = Some(head.clone()),
            Event::PullRequestSeen(status) => self.pull_request = Some(status.clone()),
            Event::FeedbackReceived(feedback) => self.feedback.push((feedback.clone(), sessions)),
            Event::FeedbackAnswered { id } => _ = self.answered.insert(id.clone()),
            _ => {}
        }
    }

    fn leave_branch(&mut self) {
        let Self { feedback, answered, is_due, .. } = std::mem::take(self);
        *self = Self { feedback, answered, is_due, ..Self::default() };
    }

    pub fn is_wanted_by(&self, run: &Run) -> bool {
        self.is_due || run.publish.is_some() && !self.has_ended
    }

    pub fn open_pull_request(&self) -> Option<&PullRequest> {
        self.pull_request.as_ref().filter(|status| status.is_open()).map(|status| &status.pull_request)
    }

    /// What a finding was made from, if it came from the forge.
    pub fn feedback_behind(&self, finding: &FindingId) -> Option<&Feedback> {
        let mut all = self.feedback.iter().map(|(feedback, _)| feedback);
        all.find(|feedback| feedback.finding.as_ref().is_some_and(|it| it.id == *finding))
    }

    pub fn summary(&self) -> Option<PublicationSummary> {
        let withheld = self.feedback.iter().filter(|(feedback, _)| feedback.source == FeedbackSource::Stranger);
        Some(PublicationSummary {
            branch: self.destination.as_ref()?.head.clone(),
            commit: self.publication.as_ref()?.commit.clone(),
            pull_request: self.pull_request.clone(),
            withheld_comments: withheld.count(),
        })
    }
}

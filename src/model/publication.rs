//! A change on a remote: where it goes, what has been pushed, and what has come back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;

/// Shown as git names its copy of it, like `origin/main`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemoteBranch {
    pub remote: String,
    pub branch: String,
}

impl std::fmt::Display for RemoteBranch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.remote, self.branch)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Destination {
    pub target: RemoteBranch,
    /// The user's own branch that the change was made for, which may have commits that the remote lacks.
    pub local_target: String,
    /// The branch that is pushed. Its remote may be a fork.
    pub head: RemoteBranch,
    pub is_draft: bool,
}

/// What a run that publishes wants of its pull request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AfterPublishing {
    Follow,
    Merge,
}

/// One push.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Publication {
    /// The branch's new head, whose tree is the candidate.
    pub commit: CommitId,
    /// The target's tip, on which it was judged.
    pub onto: CommitId,
    pub digest: Digest,
    /// A commit with no files, which holds the attestations for after a squash.
    pub proof: CommitId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullRequestStatus {
    #[serde(flatten)]
    pub pull_request: PullRequest,
    /// Absent while its head has no jobs.
    pub ci: Option<CiState>,
    pub review: ReviewState,
}

impl PullRequestStatus {
    pub fn is_open(&self) -> bool {
        self.pull_request.state == PullRequestState::Open
    }
}

impl std::fmt::Display for PullRequestStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let PullRequest { number, state, is_draft, .. } = &self.pull_request;
        match state {
            PullRequestState::Merged => return write!(f, "#{number} merged"),
            PullRequestState::Closed => return write!(f, "#{number} closed"),
            PullRequestState::Open => {}
        }
        let ci = match self.ci {
            None => "no CI",
            Some(CiState::Failed) => "CI failed",
            Some(CiState::Pending) => "CI running",
            Some(CiState::Passed) => "CI passed",
        };
        let review = match self.review {
            ReviewState::Unreviewed => "not reviewed",
            ReviewState::ChangesRequested => "changes requested",
            ReviewState::Approved => "approved",
        };
        write!(f, "#{number}{}, {ci}, {review}", if *is_draft { " (draft)" } else { "" })
    }
}

/// A comment on a pull request, or a job of its CI that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Feedback {
    /// The forge's.
    pub id: String,
    pub source: FeedbackSource,
    /// The account, or the job's name.
    pub author: String,
    pub url: Option<String>,
    /// The comment, or the useful part of the job's log.
    pub text: String,
    /// Without one, only the user sees it.
    pub finding: Option<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FeedbackSource {
    /// A person who may write to the repository.
    Writer,
    /// One that the user has named.
    Bot,
    Stranger,
    Ci,
}

/// How a published change stands, for listings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicationSummary {
    pub branch: RemoteBranch,
    pub commit: CommitId,
    pub pull_request: Option<PullRequestStatus>,
    /// Comments that have gone to no builder, since their authors may not write to the repository.
    pub withheld_comments: usize,
}

impl Change {
    /// The landing that a merge of what it has published amounts to.
    pub fn merge(&self) -> Option<Landing> {
        let Publication { commit, onto, digest, .. } = self.publishing.publication.clone()?;
        let branch = self.spec.target.clone();
        let parts = Vec::new();
        Some(Landing { branch, new_branch: false, onto, commit, digest, overridden: None, parts, is_merge: true })
    }
}

impl Stream {
    /// The change that lands or is published for all of the stream: a plan's lead, or else its one change.
    pub fn head(&self) -> Option<&Change> {
        match self.members().next() {
            Some(first) if first.spec.kind != ChangeKind::Member => Some(first),
            _ => self.lead().filter(|lead| !lead.removed),
        }
    }

    /// The events that say that what it has published has been merged.
    pub fn merges(&self) -> Vec<(ChangeName, Event)> {
        let open = self.changes.iter().rev().filter(|change| !change.removed);
        open.filter_map(|change| Some((change.name().clone(), Event::Landed(change.merge()?)))).collect()
    }
}

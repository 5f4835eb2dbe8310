//! What every forge can be asked.

use super::ForgeResult;
use crate::model::{CiState, CommitId, PullRequest, ReviewState};

/// The name of our commit status.
pub const STATUS_NAME: &str = "supervisor";

/// A branch that is, or is to be, the head of a pull request.
pub struct Head {
    /// The address of the remote that has it, which may be a fork.
    pub remote_url: String,
    pub branch: String,
}

pub struct NewPullRequest<'a> {
    pub head: &'a Head,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

pub struct Issue {
    pub title: String,
    pub url: String,
    /// Its description, and then its comments, oldest first.
    pub posts: Vec<Comment>,
}

pub struct Job {
    /// Differs for each run of it.
    pub id: String,
    pub name: String,
    pub state: CiState,
    pub url: Option<String>,
    pub summary: String,
}

#[derive(Clone)]
pub struct Comment {
    /// Unique among all kinds of comment on one pull request.
    pub id: String,
    pub kind: CommentKind,
    pub author: String,
    pub body: String,
    pub url: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CommentKind {
    Conversation,
    /// What a review says as a whole.
    Review(ReviewState),
    Line {
        path: String,
        line: Option<u32>,
        is_resolved: bool,
    },
}

/// One repository on a forge.
pub trait Forge: Send {
    fn issue(&self, number: u64) -> ForgeResult<Issue>;

    /// The one that is open for `head`.
    fn find_pull_request(&self, head: &Head) -> ForgeResult<Option<PullRequest>>;

    fn open_pull_request(&self, new: &NewPullRequest) -> ForgeResult<PullRequest>;

    fn pull_request(&self, number: u64) -> ForgeResult<PullRequest>;

    fn description(&self, number: u64) -> ForgeResult<String>;

    fn set_description(&self, number: u64, body: &str) -> ForgeResult<()>;

    /// Sets our own status on exactly `commit` to success.
    fn set_status(&self, commit: &CommitId, description: &str) -> ForgeResult<()>;

    /// The latest run of each job and status on `commit`, apart from ours. One that was skipped is left out, and one
    /// that was cancelled is pending, since it has yet to pass.
    fn jobs(&self, commit: &CommitId) -> ForgeResult<Vec<Job>>;

    /// Nothing if the forge does not keep it.
    fn log(&self, job: &Job) -> ForgeResult<Option<String>>;

    /// All that has been submitted, oldest first.
    fn comments(&self, number: u64) -> ForgeResult<Vec<Comment>>;

    fn review_state(&self, number: u64) -> ForgeResult<ReviewState>;

    /// Whether `account` may write to the repository, or is a bot that the user has named.
    fn is_trusted(&self, account: &str) -> ForgeResult<bool>;

    /// In the thread of `to`, where it has one, and otherwise in the conversation.
    fn reply(&self, number: u64, to: Option<&Comment>, body: &str) -> ForgeResult<()>;

    /// Refused unless its head is `head`.
    fn merge(&self, number: u64, head: &CommitId) -> ForgeResult<()>;
}

//! The seam to the service that hosts a remote: its issues, pull requests, CI and reviews.
//!
//! Nothing here decides or records anything. All text that comes from a forge is untrusted.

use jiff::Timestamp;

use crate::model::{CiState, CommitId, PullRequest, ReviewState};
use crate::os::{Env, Stop};
use crate::{Problem, Result};

/// The name of our commit status.
pub const STATUS_NAME: &str = "supervisor";

pub type ForgeResult<T> = Result<T, ForgeError>;

#[derive(Debug)]
pub struct ForgeError {
    pub kind: ForgeErrorKind,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ForgeErrorKind {
    /// No answer, or a fault of the server's. A request that writes may have been carried out.
    Unreachable,
    RateLimited {
        until: Timestamp,
    },
    /// There is no token, or it is no longer taken.
    NotLoggedIn,
    /// The forge has understood, and says no.
    Refused,
}

impl From<ForgeError> for Problem {
    fn from(error: ForgeError) -> Self {
        error.problem
    }
}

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

    /// The latest run of each job and status on `commit`, apart from ours. One that was skipped or cancelled is left out.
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

/// The repository at a remote's address, if that is on a forge that we know.
pub fn find(_remote_url: &str, _env: &Env, _stop: &Stop) -> Result<Option<Box<dyn Forge>>> {
    Ok(None)
}

/// Where a person can open a pull request for `head`, as far as the address tells.
pub fn page_to_propose(_remote_url: &str, _head: &Head, _base: &str) -> Option<String> {
    None
}

/// The variables in which the usual tools keep a forge's login. None of them reaches a sandbox.
pub const VARIABLES: &[&str] = &[];

//! What a forge says of a pull request. All of its text is untrusted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CommitId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullRequest {
    pub number: u64,
    /// Its page.
    pub url: String,
    pub state: PullRequestState,
    pub head: CommitId,
    /// The branch that it is to be merged into. People can change that.
    pub base: String,
    pub is_draft: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PullRequestState {
    Open,
    Merged,
    Closed,
}

/// Of one job, or of all on a commit: then it is the first of these that any job is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CiState {
    Failed,
    Pending,
    Passed,
}

/// Of all reviews by people who may write to the repository, each person's latest counting.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReviewState {
    Unreviewed,
    ChangesRequested,
    Approved,
}

//! One repository, and the parts of its API that GitHub and Gitea have in common.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;
use url::Url;

use super::api::Api;
use super::error::unless_refused;
use super::remote::{Remote, escape};
use super::site::{Site, Sites};
use super::{Comment, CommentKind, ForgeError, ForgeResult, Head, STATUS_NAME};
use crate::model::{CiState, CommitId, PullRequest, PullRequestState, ReviewState};
use crate::os::{Env, Stop};

pub struct Repository {
    pub api: Api,
    pub site: Site,
    remote: Remote,
    sites: Sites,
}

#[derive(Deserialize)]
pub struct Account {
    pub login: String,
}

/// A repository under the name that it has now.
#[derive(Deserialize)]
pub struct Identity {
    pub id: i64,
    pub name: String,
    pub owner: Account,
}

#[derive(Deserialize)]
pub struct Pull {
    number: u64,
    html_url: String,
    state: String,
    merged_at: Option<Timestamp>,
    draft: Option<bool>,
    pub body: Option<String>,
    pub head: Branch,
    pub base: Branch,
}

#[derive(Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    sha: CommitId,
    pub repo: Option<Identity>,
}

/// What an issue, a comment and a review all have.
#[derive(Deserialize)]
pub struct Post {
    pub id: u64,
    user: Option<Account>,
    /// Gitea files what it imports under another account than its author's.
    original_author: Option<String>,
    body: Option<String>,
    html_url: String,
    #[serde(alias = "submitted_at")]
    pub created_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Review {
    #[serde(flatten)]
    pub post: Post,
    state: String,
    #[serde(default)]
    dismissed: bool,
    /// Only Gitea says.
    #[serde(default)]
    pub comments_count: u64,
}

#[derive(Deserialize)]
pub struct Status {
    pub id: u64,
    #[serde(alias = "status")]
    state: String,
    pub context: String,
    pub description: Option<String>,
    target_url: Option<String>,
}

impl Repository {
    pub fn new(remote: Remote, site: Site, sites: Sites, env: &Env, stop: &Stop) -> Self {
        Self { api: Api::new(&site, env, stop), site, remote, sites }
    }

    /// `rest` is empty, or starts with a slash.
    pub fn path(&self, rest: impl std::fmt::Display) -> String {
        format!("repos/{}{rest}", self.remote.escaped_name())
    }

    pub fn post(&self, rest: impl std::fmt::Display, json: &Value) -> ForgeResult<Vec<u8>> {
        self.api.write(Method::POST, &self.path(rest), json)
    }

    pub fn identity(&self) -> ForgeResult<Identity> {
        self.api.get(&self.path(""))
    }

    /// This repository, or a fork of it.
    pub fn holder_of(&self, head: &Head) -> ForgeResult<Identity> {
        let is_here = |remote: &Remote| {
            *remote == self.remote || self.sites.of(remote).ok().flatten().is_some_and(|it| it.api == self.site.api)
        };
        let Some(remote) = Remote::parse(&head.remote_url).filter(is_here) else {
            return Err(ForgeError::refused(
                format!("the branch {} is on a remote that is not at {}", head.branch, self.site.web),
                "Publish to the repository itself, or to a fork of it there.",
            ));
        };
        self.api.get(&format!("repos/{}", remote.escaped_name()))
    }

    pub fn pull(&self, number: u64) -> ForgeResult<Pull> {
        self.api.get(&self.path(format_args!("/pulls/{number}")))
    }

    pub fn conversation(&self, number: u64) -> ForgeResult<Vec<Post>> {
        self.api.list(&self.path(format_args!("/issues/{number}/comments")))
    }

    pub fn comment(&self, number: u64, body: &str) -> ForgeResult<()> {
        self.post(format_args!("/issues/{number}/comments"), &json!({"body": body})).map(drop)
    }

    /// With those that the user has not submitted yet.
    pub fn reviews(&self, number: u64) -> ForgeResult<Vec<Review>> {
        self.api.list(&self.path(format_args!("/pulls/{number}/reviews")))
    }

    /// The latest of each name, apart from ours.
    pub fn statuses(&self, commit: &CommitId) -> ForgeResult<Vec<Status>> {
        #[derive(Deserialize)]
        struct Combined {
            statuses: Option<Vec<Status>>,
        }
        let path = self.path(format_args!("/commits/{commit}/status"));
        let mut statuses = self.api.list_in(&path, |page: Combined| page.statuses.unwrap_or_default())?;
        statuses.retain(|status| status.context != STATUS_NAME);
        Ok(statuses)
    }

    /// Not if the forge does not tell us.
    pub fn grants_write_permission(&self, account: &str) -> ForgeResult<bool> {
        #[derive(Deserialize)]
        struct Granted {
            permission: String,
        }
        let path = self.path(format_args!("/collaborators/{}/permission", escape(account)));
        Ok(unless_refused(self.api.get::<Granted>(&path))?.is_some_and(|it| allows_writing(&it.permission)))
    }
}

pub fn allows_writing(permission: &str) -> bool {
    matches!(permission, "write" | "admin" | "owner")
}

impl From<Pull> for PullRequest {
    fn from(pull: Pull) -> Self {
        let state = match pull.state.as_str() {
            "open" => PullRequestState::Open,
            _ if pull.merged_at.is_some() => PullRequestState::Merged,
            _ => PullRequestState::Closed,
        };
        let is_draft = pull.draft.unwrap_or(false);
        Self { number: pull.number, url: pull.html_url, state, head: pull.head.sha, base: pull.base.name, is_draft }
    }
}

impl Post {
    /// No account can have a name with a space, so neither of the two made here is ever trusted.
    pub fn author(&self) -> String {
        match (&self.original_author, &self.user) {
            (Some(name), _) if !name.is_empty() => format!("{name} (imported)"),
            (_, Some(user)) => user.login.clone(),
            (_, None) => "a deleted account".to_owned(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.body.as_deref().is_none_or(str::is_empty)
    }

    /// `family` keeps its id apart from those of other kinds.
    pub fn into_comment(self, family: &str, kind: CommentKind) -> Comment {
        let author = self.author();
        Comment {
            id: format!("{family}-{}", self.id),
            kind,
            author,
            body: self.body.unwrap_or_default(),
            url: self.html_url,
        }
    }
}

impl Review {
    pub fn is_pending(&self) -> bool {
        self.state == "PENDING"
    }

    /// Gitea lists a request for a review among the reviews.
    pub fn is_submitted(&self) -> bool {
        !self.is_pending() && self.state != "REQUEST_REVIEW"
    }

    /// Nothing for a mere comment, which leaves its author's last verdict standing.
    pub fn verdict(&self) -> Option<ReviewState> {
        match self.state.as_str() {
            "APPROVED" | "CHANGES_REQUESTED" | "REQUEST_CHANGES" if self.dismissed => Some(ReviewState::Unreviewed),
            "DISMISSED" => Some(ReviewState::Unreviewed),
            "APPROVED" => Some(ReviewState::Approved),
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" => Some(ReviewState::ChangesRequested),
            _ => None,
        }
    }
}

impl Status {
    /// Nothing if it was skipped.
    pub fn state(&self) -> Option<CiState> {
        match self.state.as_str() {
            "skipped" => None,
            "success" | "warning" => Some(CiState::Passed),
            "failure" | "error" => Some(CiState::Failed),
            _ => Some(CiState::Pending),
        }
    }

    /// Gitea's own jobs give only a path.
    pub fn url(&self, web: &Url) -> Option<String> {
        let target = self.target_url.as_deref().filter(|target| !target.is_empty())?;
        web.join(target).ok().map(String::from)
    }
}

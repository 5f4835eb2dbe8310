//! What is particular to GitHub and GitHub Enterprise.

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::client::{Dialect, LineComment, Thread, no_merge_method};
use super::error::unless_refused;
use super::remote::escape;
use super::repository::{Identity, Post, Repository, Review};
use super::{CommentKind, ForgeResult, Job, NewPullRequest};
use crate::model::{CiState, CommitId};
use crate::text;

/// Each with the setting that allows it, in the order of GitHub's own button. Its API names no default.
const MERGE_METHODS: &[(&str, &str)] =
    &[("merge", "allow_merge_commit"), ("squash", "allow_squash_merge"), ("rebase", "allow_rebase_merge")];

pub struct Github;

#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    output: Output,
    app: Option<App>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

#[derive(Deserialize)]
struct ReviewComment {
    #[serde(flatten)]
    post: Post,
    pull_request_review_id: Option<u64>,
    in_reply_to_id: Option<u64>,
    path: String,
    /// None once the line has changed.
    line: Option<u32>,
    side: Option<String>,
}

impl CheckRun {
    fn into_job(self) -> Option<Job> {
        let state = match self.conclusion.as_deref() {
            Some("skipped") => return None,
            Some("success" | "neutral") => CiState::Passed,
            // It waits for a person, and no repair would help.
            None | Some("action_required" | "cancelled" | "stale") => CiState::Pending,
            Some(_) => CiState::Failed,
        };
        let summary = self.output.title.or(self.conclusion).unwrap_or_default();
        Some(Job { id: format!("check-{}", self.id), name: self.name, state, url: self.html_url, summary })
    }
}

fn review_comments(repo: &Repository, number: u64) -> ForgeResult<Vec<ReviewComment>> {
    repo.api.list(&repo.path(format_args!("/pulls/{number}/comments")))
}

fn rule_allows(rule: &Value, method: &str) -> bool {
    match rule["parameters"]["allowed_merge_methods"].as_array() {
        Some(methods) => methods.iter().any(|it| it == method),
        None => method != "merge" || rule["type"] != "required_linear_history",
    }
}

impl Dialect for Github {
    fn head_filter(&self, holder: &Identity, branch: &str) -> String {
        format!("&head={}", escape(&format!("{}:{branch}", holder.owner.login)))
    }

    fn complete_proposal(&self, fields: &mut Value, new: &NewPullRequest, holder: &Identity, base: &Identity) {
        fields["draft"] = new.is_draft.into();
        if holder.id != base.id && holder.owner.login == base.owner.login {
            fields["head_repo"] = holder.name.as_str().into();
        }
    }

    fn jobs(&self, repo: &Repository, commit: &CommitId) -> ForgeResult<Vec<Job>> {
        // Runs of one name are all kept, since two workflows may each have a job called `test`.
        let path = repo.path(format_args!("/commits/{commit}/check-runs?filter=latest"));
        let runs = repo.api.list_in(&path, |page: CheckRuns| page.check_runs)?;
        let statuses = repo.statuses(commit)?.into_iter().filter_map(|status| {
            Some(Job {
                id: format!("status-{}", status.id),
                state: status.state()?,
                url: status.url(&repo.site.web),
                name: status.context,
                summary: status.description.unwrap_or_default(),
            })
        });
        Ok(runs.into_iter().filter_map(CheckRun::into_job).chain(statuses).collect())
    }

    fn log(&self, repo: &Repository, job: &Job) -> ForgeResult<Option<String>> {
        let Some(id) = job.id.strip_prefix("check-") else { return Ok(None) };
        let run = repo.api.get::<CheckRun>(&repo.path(format_args!("/check-runs/{id}")));
        let Some(run) = unless_refused(run)? else { return Ok(None) };
        // A job of Actions has the id of its check run.
        if run.app.is_some_and(|app| app.slug.as_deref() == Some("github-actions"))
            && let Some(log) = unless_refused(repo.api.log(&repo.path(format_args!("/actions/jobs/{id}/logs"))))?
        {
            return Ok(Some(log));
        }
        let parts: Vec<_> = [run.output.summary, run.output.text].into_iter().flatten().collect();
        Ok(Some(text::printed(parts.join("\n\n").as_bytes())))
    }

    fn line_comments(&self, repo: &Repository, number: u64, reviews: &[Review]) -> ForgeResult<Vec<LineComment>> {
        let is_submitted = |comment: &ReviewComment| {
            comment.pull_request_review_id.is_none_or(|id| reviews.iter().any(|review| review.post.id == id))
        };
        let comments = review_comments(repo, number)?.into_iter().filter(is_submitted).map(|comment| {
            let line = comment.line.filter(|_| comment.side.as_deref() != Some("LEFT"));
            // The REST API does not say whether a thread is resolved.
            let kind = CommentKind::Line { path: comment.path, line, is_resolved: false };
            LineComment { review: comment.pull_request_review_id.unwrap_or(0), post: comment.post, kind }
        });
        Ok(comments.collect())
    }

    fn may_write(&self, repo: &Repository, account: &str) -> ForgeResult<bool> {
        repo.grants_write_permission(account)
    }

    fn thread_reply(&self, repo: &Repository, to: &Thread, body: &str) -> ForgeResult<Option<(String, Value)>> {
        let comment = review_comments(repo, to.number)?.into_iter().find(|comment| comment.post.id == to.comment);
        // Only the first comment of a thread takes replies.
        let first = comment.map(|comment| comment.in_reply_to_id.unwrap_or(comment.post.id));
        Ok(first.map(|id| (format!("/pulls/{}/comments/{id}/replies", to.number), json!({"body": body}))))
    }

    fn merge(&self, repo: &Repository, number: u64, head: &CommitId) -> ForgeResult<()> {
        let settings: Value = repo.api.get(&repo.path(""))?;
        let base = escape(&repo.pull(number)?.base.name);
        let rules = unless_refused(repo.api.list::<Value>(&repo.path(format_args!("/rules/branches/{base}"))))?;
        let allowed = MERGE_METHODS.iter().find(|(method, setting)| {
            settings[setting] != false && rules.iter().flatten().all(|rule| rule_allows(rule, method))
        });
        let (method, _) = allowed.ok_or_else(no_merge_method)?;
        let path = repo.path(format_args!("/pulls/{number}/merge"));
        repo.api.write(Method::PUT, &path, &json!({"sha": head, "merge_method": method})).map(drop)
    }
}

//! What is particular to Gitea and Forgejo.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::client::{Dialect, LineComment, Thread, no_merge_method};
use super::error::unless_refused;
use super::remote::escape;
use super::repository::{Account, Identity, Post, Repository, Review, allows_writing};
use super::{CommentKind, ForgeResult, Job, NewPullRequest};
use crate::model::{CiState, CommitId};

/// Each with the setting that allows it.
const MERGE_STYLES: &[(&str, &str)] = &[
    ("merge", "allow_merge_commits"),
    ("fast-forward-only", "allow_fast_forward_only_merge"),
    ("squash", "allow_squash_merge"),
    ("rebase", "allow_rebase"),
    ("rebase-merge", "allow_rebase_explicit"),
];

/// Gitea reports a cancelled job as a failure, with these words.
const CANCELLED: &str = "Has been cancelled";

pub struct Gitea;

#[derive(Deserialize)]
struct ReviewComment {
    #[serde(flatten)]
    post: Post,
    path: String,
    /// The line in the new file, or 0.
    position: u32,
    /// The line in the old file, or 0.
    original_position: u32,
    resolver: Option<Account>,
}

impl ReviewComment {
    /// The comments in one place are a thread.
    fn place(&self) -> (String, u32, u32) {
        (self.path.clone(), self.position, self.original_position)
    }
}

/// A run or a job of Actions.
#[derive(Deserialize)]
struct Work {
    id: u64,
    html_url: String,
}

#[derive(Deserialize)]
struct WorkList {
    #[serde(alias = "workflow_runs")]
    jobs: Option<Vec<Work>>,
}

#[derive(Deserialize)]
struct Team {
    id: u64,
    permission: String,
    units_map: Option<BTreeMap<String, String>>,
}

impl Team {
    fn writes_code(&self) -> bool {
        let on_code = self.units_map.as_ref().and_then(|units| units.get("repo.code"));
        matches!(self.permission.as_str(), "admin" | "owner") || on_code.is_some_and(|it| allows_writing(it))
    }
}

fn comments_of(repo: &Repository, number: u64, review: u64) -> ForgeResult<Vec<ReviewComment>> {
    repo.api.list(&repo.path(format_args!("/pulls/{number}/reviews/{review}/comments")))
}

/// The id of the run or job in a list whose page is `page`, a path below the repository's own.
fn id_by_page(repo: &Repository, list: &str, page: &str) -> ForgeResult<Option<u64>> {
    let all = unless_refused(repo.api.list_in(&repo.path(list), |it: WorkList| it.jobs.unwrap_or_default()))?;
    Ok(all.into_iter().flatten().find(|work| work.html_url.ends_with(page)).map(|work| work.id))
}

/// The numbers of the run and the job, if `url` is the page of a job on this server.
fn actions_page(url: &Url, web: &Url) -> Option<(u64, u64)> {
    let (run, job) = url.path().rsplit_once("/actions/runs/")?.1.split_once("/jobs/")?;
    run.parse().ok().zip(job.parse().ok()).filter(|_| url.origin() == web.origin())
}

/// Whether one who can be assigned in an organisation's repository owes that to more than a team that only reads.
fn writes_in_organisation(repo: &Repository, organisation: &str, account: &str) -> ForgeResult<bool> {
    let account = escape(account);
    let Some(teams) = unless_refused(repo.api.list::<Team>(&repo.path("/teams")))? else { return Ok(false) };
    if !teams.is_empty() && teams.iter().all(Team::writes_code) {
        return Ok(true);
    }
    for team in teams.iter().filter(|team| team.writes_code()) {
        if unless_refused(repo.api.touch(&format!("teams/{}/members/{account}", team.id)))?.is_some() {
            return Ok(true);
        }
    }
    let standing = repo.api.get::<Value>(&format!("users/{account}/orgs/{}/permissions", escape(organisation)));
    Ok(unless_refused(standing)?.is_some_and(|it| it["is_owner"] == true))
}

impl Dialect for Gitea {
    fn head_filter(&self, _: &Identity, _: &str) -> String {
        String::new()
    }

    fn complete_proposal(&self, fields: &mut Value, new: &NewPullRequest, _: &Identity, _: &Identity) {
        if new.is_draft {
            fields["title"] = format!("WIP: {}", new.title).into();
        }
    }

    fn jobs(&self, repo: &Repository, commit: &CommitId) -> ForgeResult<Vec<Job>> {
        let jobs = repo.statuses(commit)?.into_iter().filter_map(|status| {
            let is_cancelled = status.description.as_deref() == Some(CANCELLED);
            Some(Job {
                // Each commit's statuses are numbered from 1.
                id: format!("{commit}-{}", status.id),
                state: if is_cancelled { CiState::Pending } else { status.state()? },
                url: status.url(&repo.site.web),
                name: status.context,
                summary: status.description.unwrap_or_default(),
            })
        });
        Ok(jobs.collect())
    }

    fn log(&self, repo: &Repository, job: &Job) -> ForgeResult<Option<String>> {
        let Some(mut url) = job.url.as_deref().and_then(|url| Url::parse(url).ok()) else { return Ok(None) };
        let Some((run, index)) = actions_page(&url, &repo.site.web) else { return Ok(None) };
        let commit = job.id.split('-').next().unwrap_or_default();
        // The number in a run's address need not be its id, and Gitea 1.25 lists runs only for the owner.
        let run_page = format!("/actions/runs/{run}");
        let run = id_by_page(repo, &format!("/actions/runs?head_sha={commit}"), &run_page)?.unwrap_or(run);
        let job = id_by_page(repo, &format!("/actions/runs/{run}/jobs"), &format!("{run_page}/jobs/{index}"))?;
        if let Some(id) = job {
            return unless_refused(repo.api.log(&repo.path(format_args!("/actions/jobs/{id}/logs"))));
        }
        url.set_path(&format!("{}/logs", url.path()));
        Ok(unless_refused(repo.api.public_log(url))?.flatten())
    }

    fn line_comments(&self, repo: &Repository, number: u64, reviews: &[Review]) -> ForgeResult<Vec<LineComment>> {
        let mut all = Vec::new();
        for review in reviews.iter().filter(|review| review.comments_count > 0) {
            let comments = comments_of(repo, number, review.post.id)?;
            // Only the first comment of a thread is marked.
            let resolved: BTreeSet<_> =
                comments.iter().filter(|it| it.resolver.is_some()).map(ReviewComment::place).collect();
            all.extend(comments.into_iter().map(|comment| {
                let is_resolved = resolved.contains(&comment.place());
                let line = Some(comment.position).filter(|line| *line > 0);
                let kind = CommentKind::Line { path: comment.path, line, is_resolved };
                LineComment { post: comment.post, review: review.post.id, kind }
            }));
        }
        Ok(all)
    }

    fn may_write(&self, repo: &Repository, account: &str) -> ForgeResult<bool> {
        if repo.grants_write_permission(account)? {
            return Ok(true);
        }
        // Only an administrator may ask that about others, and the answer leaves out what a team grants for code alone.
        // Anyone may list who can be assigned: those who may write, and in an organisation also teams that only read.
        let assignees = unless_refused(repo.api.list::<Account>(&repo.path("/assignees")))?;
        if !assignees.iter().flatten().any(|it| it.login.eq_ignore_ascii_case(account)) {
            return Ok(false);
        }
        let owner = repo.identity()?.owner.login;
        // An organisation is never an assignee, and a person always is in their own repository.
        let is_personal = assignees.iter().flatten().any(|it| it.login == owner);
        Ok(is_personal || writes_in_organisation(repo, &owner, account)?)
    }

    fn thread_reply(&self, repo: &Repository, to: &Thread, body: &str) -> ForgeResult<Option<(String, Value)>> {
        // A reply is a review, which would submit whatever the user has drafted.
        if repo.reviews(to.number)?.iter().any(Review::is_pending) {
            return Ok(None);
        }
        let comments = unless_refused(comments_of(repo, to.number, to.review))?;
        Ok(comments.into_iter().flatten().find(|comment| comment.post.id == to.comment).map(|comment| {
            let (path, new, old) = comment.place();
            let reply = json!({"path": path, "new_position": new, "old_position": old, "body": body});
            (format!("/pulls/{}/reviews", to.number), json!({"event": "COMMENT", "comments": [reply]}))
        }))
    }

    fn merge(&self, repo: &Repository, number: u64, head: &CommitId) -> ForgeResult<()> {
        let settings: Value = repo.api.get(&repo.path(""))?;
        let allowed = MERGE_STYLES.iter().filter(|(_, setting)| settings[setting] == true).map(|(style, _)| *style);
        let style =
            allowed.min_by_key(|style| settings["default_merge_style"] != *style).ok_or_else(no_merge_method)?;
        repo.post(format_args!("/pulls/{number}/merge"), &json!({"Do": style, "head_commit_id": head})).map(drop)
    }
}

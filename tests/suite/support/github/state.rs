//! What the stand-in holds, and what each operation does to it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::forge::Account;

#[derive(Default)]
pub struct State {
    pub url: String,
    /// Has a bare repository `OWNER/repo.git` for each owner.
    pub dir: PathBuf,
    pub merge_methods: Vec<String>,
    /// Those of `main`.
    pub rules: Vec<Value>,
    /// By the id of the job.
    pub logs: BTreeMap<u64, String>,
    last_id: u64,
    /// With the pull requests. Each one's number is its place, from 1.
    issues: Vec<Value>,
    /// Each list is under its path.
    lists: BTreeMap<String, Vec<Value>>,
}

pub struct Call<'a> {
    pub account: Account,
    pub operation: &'a str,
    pub parameters: &'a Value,
    pub body: &'a Value,
}

pub fn failure(status: u16, message: &str) -> (u16, Value) {
    (status, json!({"message": message, "documentation_url": "https://docs.github.com/rest"}))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn may_write(login: &str) -> bool {
    [Account::Owner, Account::User, Account::Teammate].iter().any(|it| it.login() == login)
}

fn merged(mut value: Value, more: Value) -> Value {
    value.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    value
}

fn repository(owner: &str) -> Value {
    json!({"id": if owner == "owner" { 1 } else { 2 }, "name": "repo", "owner": {"login": owner}})
}

impl State {
    pub fn new(url: &str, dir: PathBuf) -> Self {
        Self { url: url.to_owned(), dir, merge_methods: vec!["merge".into(), "squash".into()], ..Self::default() }
    }

    /// The status and the body, with only the fields that mean something here.
    pub fn answer(&mut self, call: &Call) -> (u16, Value) {
        let Call { parameters, body, .. } = *call;
        let owner = text(&parameters["owner"]);
        let number = parameters["pull_number"].as_u64().or(parameters["issue_number"].as_u64()).unwrap_or(0);
        if parameters["repo"] != "repo" || !self.git_dir(owner).exists() || number > self.issues.len() as u64 {
            return failure(404, "Not Found");
        }
        self.follow_branches();
        let index = (number as usize).saturating_sub(1);
        if parameters.get("pull_number").is_some() && self.issues[index].get("head").is_none() {
            return failure(404, "Not Found");
        }
        let commit = text(parameters.get("sha").or(body.get("head_sha")).unwrap_or(&parameters["ref"]));
        match call.operation {
            "repos/get" => {
                let allows = |method: &str| self.merge_methods.iter().any(|it| it == method);
                let settings = json!({
                    "allow_merge_commit": allows("merge"), "allow_squash_merge": allows("squash"), "allow_rebase_merge": false,
                });
                (200, merged(repository(owner), settings))
            }
            "repos/get-branch-rules" => (200, json!(self.rules)),
            "repos/get-collaborator-permission-level" => match text(&parameters["username"]) {
                _ if !may_write(call.account.login()) => {
                    failure(403, "Must have push access to view collaborator permission.")
                }
                "owner" => (200, json!({"permission": "admin"})),
                "stranger" => (200, json!({"permission": "read"})),
                login if may_write(login) => (200, json!({"permission": "write"})),
                login => failure(404, &format!("{login} is not a user")),
            },
            "issues/create" => (201, self.open(call, "issues", json!({}))),
            "issues/get" => {
                let mut issue = self.issues[index].clone();
                let fields = issue.as_object_mut().unwrap();
                if fields.contains_key("head") {
                    fields.retain(|name, _| !matches!(name.as_str(), "head" | "base" | "merged_at"));
                    fields.insert("pull_request".to_owned(), json!({}));
                }
                (200, issue)
            }
            "issues/list-comments" => (200, self.list(format!("{number}/conversation"))),
            "issues/create-comment" => {
                let comment = self.post(call, "created_at", json!({}));
                (201, self.add(format!("{number}/conversation"), comment))
            }
            "pulls/list" => {
                let state = parameters["state"].as_str().unwrap_or("open");
                let pulls = self.issues.iter().rev().filter(|it| it.get("head").is_some());
                let pulls = pulls.filter(|it| state == "all" || it["state"] == state);
                (
                    200,
                    pulls
                        .filter(|it| parameters.get("head").is_none_or(|head| it["head"]["label"] == *head))
                        .cloned()
                        .collect(),
                )
            }
            "pulls/create" => self.open_pull(call),
            "pulls/get" => {
                let pull = self.issues[index].clone();
                (200, merged(json!({"merged": !pull["merged_at"].is_null()}), pull))
            }
            "pulls/update" => {
                self.issues[index] = merged(self.issues[index].clone(), body.clone());
                (200, self.issues[index].clone())
            }
            "pulls/merge" => self.merge(call, index),
            "pulls/list-reviews" => (200, self.list(format!("{number}/reviews"))),
            "pulls/create-review" => (200, self.review(call, number)),
            "pulls/list-review-comments" => (200, self.list(format!("{number}/lines"))),
            "pulls/create-reply-for-review-comment" => self.reply(call, number),
            "repos/create-commit-status" => {
                let status = merged(json!({"id": self.next_id()}), body.clone());
                (201, self.replace(format!("{commit}/statuses"), "context", status))
            }
            "repos/get-combined-status-for-ref" => (200, json!({"statuses": self.list(format!("{commit}/statuses"))})),
            "checks/create" => {
                let id = self.next_id();
                let status = if body.get("conclusion").is_some() { "completed" } else { "in_progress" };
                let run = json!({"id": id, "status": status, "html_url": format!("{}/owner/repo/runs/{id}", self.url)});
                (201, self.replace(format!("{commit}/checks"), "name", merged(run, body.clone())))
            }
            "checks/list-for-ref" => {
                let runs = self.lists.get(&format!("{commit}/checks")).into_iter().flatten();
                (200, json!({"check_runs": runs.map(|run| self.with_app(run)).collect::<Vec<_>>()}))
            }
            "checks/get" => match self.lists.values().flatten().find(|it| it["id"] == parameters["check_run_id"]) {
                Some(run) => (200, self.with_app(run)),
                None => failure(404, "Not Found"),
            },
            "actions/download-job-logs-for-workflow-run" => (302, Value::Null),
            other => failure(501, &format!("the stand-in has no {other}")),
        }
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Each thing happens a second after the last.
    fn now(&self) -> String {
        jiff::Timestamp::from_second(1_700_000_000 + self.last_id as i64).unwrap().to_string()
    }

    fn list(&self, path: String) -> Value {
        json!(self.lists.get(&path).cloned().unwrap_or_default())
    }

    fn add(&mut self, path: String, item: Value) -> Value {
        self.lists.entry(path).or_default().push(item.clone());
        item
    }

    fn replace(&mut self, path: String, key: &str, item: Value) -> Value {
        self.lists.entry(path.clone()).or_default().retain(|it| it[key] != item[key]);
        self.add(path, item)
    }

    fn with_app(&self, run: &Value) -> Value {
        let slug = if self.logs.contains_key(&run["id"].as_u64().unwrap()) { "github-actions" } else { "other-ci" };
        merged(run.clone(), json!({"app": {"slug": slug, "owner": self.plain_user()}}))
    }

    /// An app's owner is one of two kinds of thing, between which no placeholder can choose.
    fn plain_user(&self) -> Value {
        let links = "url html_url avatar_url followers_url following_url gists_url starred_url subscriptions_url \
                     organizations_url repos_url events_url received_events_url";
        let links = links.split_whitespace().map(|name| (name, json!(self.url))).collect();
        merged(
            links,
            json!({"login": "ci", "id": 0, "node_id": "", "gravatar_id": "", "type": "Bot", "site_admin": false}),
        )
    }

    fn post(&mut self, call: &Call, time_field: &str, more: Value) -> Value {
        let id = self.next_id();
        let post = json!({
            "id": id, "user": {"login": call.account.login()}, "body": text(&call.body["body"]),
            "html_url": format!("{}/owner/repo/posts/{id}", self.url), time_field: self.now(),
        });
        merged(post, more)
    }

    fn open(&mut self, call: &Call, page: &str, more: Value) -> Value {
        let number = self.issues.len() + 1;
        let url = format!("{}/owner/repo/{page}/{number}", self.url);
        let fields = json!({"number": number, "title": call.body["title"], "state": "open", "html_url": url});
        let issue = self.post(call, "created_at", merged(fields, more));
        self.issues.push(issue.clone());
        issue
    }

    fn open_pull(&mut self, call: &Call) -> (u16, Value) {
        let branch = |given: &str| {
            let (owner, name) = given.split_once(':').unwrap_or(("owner", given));
            let sha = self.git(owner, &["rev-parse", "--verify", &format!("refs/heads/{name}")])?;
            Some(json!({"label": format!("{owner}:{name}"), "ref": name, "sha": sha, "repo": repository(owner)}))
        };
        let invalid = |message: &str| {
            let (status, body) = failure(422, "Validation Failed");
            (status, merged(body, json!({"errors": [{"code": "custom", "message": message}]})))
        };
        let Some((head, base)) = branch(text(&call.body["head"])).zip(branch(text(&call.body["base"]))) else {
            return invalid("There is no such branch.");
        };
        let is_same = |it: &Value| it["head"]["label"] == head["label"] && it["base"]["ref"] == base["ref"];
        if self.issues.iter().any(|it| it["state"] == "open" && is_same(it)) {
            return invalid(&format!("A pull request already exists for {}.", text(&head["label"])));
        }
        let pull = self.open(call, "pull", json!({"head": head, "base": base, "draft": call.body["draft"] == true}));
        self.keep_head(&pull);
        (201, pull)
    }

    fn follow_branches(&mut self) {
        for index in 0..self.issues.len() {
            let pull = &self.issues[index];
            if pull["state"] != "open" || pull.get("head").is_none() {
                continue;
            }
            let (owner, name) = text(&pull["head"]["label"]).split_once(':').unwrap();
            match self.git(owner, &["rev-parse", "--verify", &format!("refs/heads/{name}")]) {
                Some(sha) if pull["head"]["sha"] == sha => {}
                Some(sha) => {
                    self.issues[index]["head"]["sha"] = sha.into();
                    self.keep_head(&self.issues[index]);
                }
                None => self.issues[index]["state"] = "closed".into(),
            }
        }
    }

    fn keep_head(&self, pull: &Value) {
        let source = self.git_dir(text(&pull["head"]["repo"]["owner"]["login"]));
        let refspec = format!("+{}:refs/pull/{}/head", text(&pull["head"]["sha"]), pull["number"]);
        self.git("owner", &["fetch", "-q", source.to_str().unwrap(), &refspec]).unwrap();
    }

    fn review(&mut self, call: &Call, number: u64) -> Value {
        let state = match text(&call.body["event"]) {
            "APPROVE" => "APPROVED",
            "REQUEST_CHANGES" => "CHANGES_REQUESTED",
            "COMMENT" => "COMMENTED",
            _ => "PENDING",
        };
        let review = self.post(call, "submitted_at", json!({"state": state}));
        for line in call.body["comments"].as_array().into_iter().flatten() {
            let comment =
                self.post(call, "created_at", merged(json!({"pull_request_review_id": review["id"]}), line.clone()));
            self.add(format!("{number}/lines"), comment);
        }
        self.add(format!("{number}/reviews"), review)
    }

    fn reply(&mut self, call: &Call, number: u64) -> (u16, Value) {
        let mut comments = self.lists.get(&format!("{number}/lines")).into_iter().flatten();
        let first = comments.find(|it| it["id"] == call.parameters["comment_id"] && it.get("in_reply_to_id").is_none());
        let Some(first) = first.cloned() else { return failure(404, "Not Found") };
        // GitHub wraps each reply in a review that says nothing.
        let review = self.review(&Call { body: &json!({"event": "COMMENT"}), ..*call }, number);
        let place = json!({"in_reply_to_id": first["id"], "pull_request_review_id": review["id"]});
        let reply = merged(first, self.post(call, "created_at", place));
        (201, self.add(format!("{number}/lines"), reply))
    }

    fn merge(&mut self, call: &Call, index: usize) -> (u16, Value) {
        let pull = &self.issues[index];
        let head = text(&pull["head"]["sha"]);
        let base = format!("refs/heads/{}", text(&pull["base"]["ref"]));
        let method = call.body["merge_method"].as_str().unwrap_or("merge");
        if !may_write(call.account.login()) {
            return failure(404, "Not Found");
        }
        if call.body.get("sha").is_some_and(|sha| sha != head) {
            return failure(409, "Head branch was modified. Review and try the merge again.");
        }
        let is_allowed =
            pull["state"] == "open" && pull["draft"] == false && self.merge_methods.iter().any(|it| it == method);
        let Some(tree) = self.git("owner", &["merge-tree", "--write-tree", &base, head]).filter(|_| is_allowed) else {
            return failure(405, "Pull Request is not mergeable");
        };
        let message = format!("{} (#{})", text(&pull["title"]), pull["number"]);
        let mut args = vec!["commit-tree", &tree, "-m", &message, "-p", &base];
        if method == "merge" {
            args.extend(["-p", head]);
        }
        let commit = self.git("owner", &args).unwrap();
        self.git("owner", &["update-ref", &base, &commit]).unwrap();
        self.issues[index] = merged(pull.clone(), json!({"state": "closed", "merged_at": self.now()}));
        (200, json!({"sha": commit, "merged": true}))
    }

    pub fn git_dir(&self, owner: &str) -> PathBuf {
        self.dir.join(owner).join("repo.git")
    }

    fn git(&self, owner: &str, args: &[&str]) -> Option<String> {
        let mut git = Command::new(which::which("git").unwrap());
        git.env_clear().env("GIT_CONFIG_NOSYSTEM", "1").arg("--git-dir").arg(self.git_dir(owner));
        let output =
            git.args(["-c", "user.name=GitHub", "-c", "user.email=github@example.com"]).args(args).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim().to_owned())
    }
}

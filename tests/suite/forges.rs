//! The seam to a forge, against a real Gitea and a stand-in for GitHub.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use supervisor::forge::{
    self, CommentKind, Forge, ForgeError, ForgeErrorKind, ForgeResult, Head, NewPullRequest, Stop,
};
use supervisor::model::{CiState, CommitId, PullRequest, PullRequestState, ReviewState};

use crate::support::forge::Account::{self, Owner, Stranger, Teammate, User};
use crate::support::forge::{Hosted, program, request};
use crate::support::gitea::Gitea;
use crate::support::github::{Fault, Github};
use crate::support::{Done, World, script_agent, wait_for, write};

const BRANCH: &str = "work/a#1";

fn find_with(world: &World, url: &str, stop: &Stop) -> Option<Box<dyn Forge>> {
    forge::find(url, &serde_json::from_value(json!({"vars": world.env})).unwrap(), stop).unwrap()
}

fn client(world: &World, url: &str) -> Box<dyn Forge> {
    find_with(world, url, &Stop::new().unwrap()).unwrap()
}

#[track_caller]
fn error<T>(result: ForgeResult<T>) -> ForgeError {
    result.err().expect("it should have failed")
}

fn push(world: &World, url: &str, files: &[(&str, &str)]) -> CommitId {
    world.commit(files);
    world.git(&["push", "-q", url, &format!("+HEAD:refs/heads/{BRANCH}")]);
    CommitId::new(world.git(&["rev-parse", "HEAD"]))
}

fn head(url: &str) -> Head {
    Head { remote_url: url.to_owned(), branch: BRANCH.to_owned() }
}

fn open(forge: &dyn Forge, url: &str, is_draft: bool) -> ForgeResult<PullRequest> {
    forge.open_pull_request(&NewPullRequest { head: &head(url), base: "main", title: "Mend", body: "Why", is_draft })
}

/// The client, and the head of pull request 1.
fn proposed(world: &World, hosted: &dyn Hosted) -> (Box<dyn Forge>, CommitId) {
    let url = hosted.remote_url();
    let commit = push(world, &url, &[("value", "good\n")]);
    let forge = client(world, &url);
    open(&*forge, &url, false).unwrap();
    (forge, commit)
}

fn jobs(forge: &dyn Forge, commit: &CommitId) -> Vec<String> {
    forge.jobs(commit).unwrap().iter().map(|job| format!("{} {:?}", job.name, job.state)).collect()
}

fn from_an_issue_to_a_merge(world: &World, hosted: &dyn Hosted) {
    let url = hosted.remote_url();
    world.user_config(&(hosted.settings() + "bots = ['Linter[bot]']"));
    let forge = client(world, &url);

    let number = hosted.open_issue(Stranger, "It is old", "Make it good.");
    hosted.comment(Teammate, number, "Agreed.");
    let issue = forge.issue(number).unwrap();
    let posts: Vec<_> = issue.posts.iter().map(|post| (post.author.as_str(), post.body.as_str())).collect();
    assert_eq!(posts, [("stranger", "Make it good."), ("teammate", "Agreed.")]);
    assert_eq!((issue.title.as_str(), issue.url.ends_with("/issues/1")), ("It is old", true));
    assert_eq!(error(forge.issue(99)).kind, ForgeErrorKind::Refused);

    let first = push(world, &url, &[("value", "good\nbad\n"), ("spare", "x\n")]);
    assert_eq!(forge.find_pull_request(&head(&url)).unwrap(), None);
    let pull = open(&*forge, &url, false).unwrap();
    let number = pull.number;
    assert_eq!((number, pull.state, &pull.head, pull.is_draft), (2, PullRequestState::Open, &first, false));
    assert_eq!(forge.find_pull_request(&head(&url)).unwrap(), Some(pull));
    assert!(error(open(&*forge, &url, false)).problem.cause.contains("already exists"));
    assert_eq!(error(forge.issue(number)).problem.cause, "#2 is a pull request");
    assert_eq!(forge.description(number).unwrap(), "Why");
    forge.set_description(number, "Because").unwrap();
    assert_eq!(forge.description(number).unwrap(), "Because");

    forge.set_status(&first, &"long ".repeat(99)).unwrap();
    assert_eq!(hosted.get(&format!("commits/{first}/status"))["statuses"][0]["context"], "supervisor");
    assert_eq!(jobs(&*forge, &first), [""; 0]);
    hosted.set_status(first.as_str(), "tests", "pending", "");
    let pending = forge.jobs(&first).unwrap().remove(0);
    hosted.set_status(first.as_str(), "tests", "failure", "2 failed");
    hosted.set_status(first.as_str(), "lint", "success", "");
    assert_eq!(jobs(&*forge, &first), ["lint Passed", "tests Failed"]);
    let failed = forge.jobs(&first).unwrap().remove(1);
    assert_eq!(
        (pending.state, failed.summary.as_str(), forge.log(&failed).unwrap()),
        (CiState::Pending, "2 failed", None)
    );
    assert_ne!(pending.id, failed.id);

    for account in ["owner", "developer", "teammate", "linter[bot]"] {
        assert!(forge.is_trusted(account).unwrap(), "{account}");
    }
    for account in ["stranger", "linter", "nobody", "", "..", "stranger/../owner"] {
        assert!(!forge.is_trusted(account).unwrap(), "{account}");
    }
    hosted.review(Stranger, number, "APPROVE", "Fine by me.", &[]);
    assert_eq!(forge.review_state(number).unwrap(), ReviewState::Unreviewed);
    hosted.review(
        Teammate,
        number,
        "REQUEST_CHANGES",
        "Not yet.",
        &[("value", 2, "Not this."), ("spare", 1, "Nor this.")],
    );

    // The lines are gone by the time that they are answered.
    std::fs::remove_file(world.repo.join("spare")).unwrap();
    let second = push(world, &url, &[("value", "good\n")]);
    wait_for("the forge to see the push", || forge.pull_request(number).unwrap().head == second);
    let said = |body: &str| forge.comments(number).unwrap().into_iter().find(|it| it.body == body).unwrap();
    forge.reply(number, Some(&said("Not this.")), "Mended.").unwrap();
    forge.reply(number, Some(&said("Mended.")), "Twice.").unwrap();
    forge.reply(number, Some(&said("Nor this.")), "Removed.").unwrap();
    forge.reply(number, Some(&said("Not yet.")), "Done.").unwrap();
    let line = |path: &str, line| CommentKind::Line { path: path.to_owned(), line: Some(line), is_resolved: false };
    let comments = forge.comments(number).unwrap();
    let mut seen: Vec<_> = comments.iter().map(|it| (it.body.as_str(), it.author.as_str(), it.kind.clone())).collect();
    seen.sort_by_key(|it| it.0);
    let expected = [
        ("Done.", "developer", CommentKind::Conversation),
        ("Fine by me.", "stranger", CommentKind::Review(ReviewState::Approved)),
        ("Mended.", "developer", line("value", 2)),
        ("Nor this.", "teammate", line("spare", 1)),
        ("Not this.", "teammate", line("value", 2)),
        ("Not yet.", "teammate", CommentKind::Review(ReviewState::ChangesRequested)),
        ("Removed.", "developer", line("spare", 1)),
        ("Twice.", "developer", line("value", 2)),
    ];
    assert_eq!(seen, expected);
    assert_eq!(comments.iter().map(|it| &it.id).collect::<std::collections::BTreeSet<_>>().len(), expected.len());
    let in_thread = comments.iter().filter(|it| it.kind == line("value", 2)).map(|it| it.body.as_str());
    assert_eq!(in_thread.collect::<Vec<_>>(), ["Not this.", "Mended.", "Twice."]);

    hosted.review(Owner, number, "APPROVE", "", &[]);
    hosted.review(Teammate, number, "COMMENT", "Looking.", &[]);
    assert_eq!(forge.review_state(number).unwrap(), ReviewState::ChangesRequested);
    hosted.review(Teammate, number, "APPROVE", "", &[]);
    assert_eq!(forge.review_state(number).unwrap(), ReviewState::Approved);

    wait_for("a merge of another head to be refused for that reason", || {
        let refusal = error(forge.merge(number, &first));
        refusal.kind == ForgeErrorKind::Refused && refusal.problem.cause.contains("409")
    });
    forge.merge(number, &second).unwrap();
    assert_eq!(forge.pull_request(number).unwrap().state, PullRequestState::Merged);
    assert_eq!(forge.find_pull_request(&head(&url)).unwrap(), None);
    // Both were set to squash.
    world.git(&["fetch", "-q"]);
    assert_eq!(world.git(&["rev-list", "--count", "origin/main"]), "2");
    assert_eq!(world.git(&["diff", "HEAD", "origin/main"]), "");

    let fork = hosted.fork(world);
    world.git(&["reset", "-q", "--hard", "origin/main"]);
    let third = push(world, &fork, &[("other", "2\n")]);
    let draft = open(&*forge, &fork, true).unwrap();
    assert_eq!((&draft.head, draft.is_draft), (&third, true));
    assert_eq!(forge.find_pull_request(&head(&fork)).unwrap().as_ref(), Some(&draft));
    assert_eq!(forge.find_pull_request(&head(&url)).unwrap(), None);
    assert_eq!(error(forge.find_pull_request(&head("/srv/owner/repo.git"))).kind, ForgeErrorKind::Refused);
    hosted.api(Owner, "PATCH", &format!("pulls/{}", draft.number), json!({"state": "closed"}));
    assert_eq!(forge.pull_request(draft.number).unwrap().state, PullRequestState::Closed);
}

#[test]
fn gitea_goes_from_an_issue_to_a_merge() {
    let mut world = World::new();
    let gitea = Gitea::host(&mut world);
    gitea.protect_main(&[]);
    gitea.api(Owner, "PATCH", "", json!({"has_pull_requests": true, "default_merge_style": "squash"}));
    gitea.api(Owner, "PUT", "collaborators/stranger", json!({"permission": "read"}));
    Done::of(&mut world.command("git", &["push", &gitea.push_url(Stranger), "main:other"]), b"")
        .exits(1)
        .says("permission denied");
    from_an_issue_to_a_merge(&world, &gitea);
}

#[test]
fn github_goes_from_an_issue_to_a_merge() {
    let mut world = World::new();
    let github = Github::host(&mut world);
    github.page_by(2);
    github.allow_merge_methods(&["squash"]);
    from_an_issue_to_a_merge(&world, &github);
}

#[test]
fn gitea_is_read_to_the_last_page_and_a_draft_review_stays_one() {
    let mut world = World::new();
    let gitea = Gitea::host(&mut world);
    let (forge, commit) = proposed(&world, &gitea);
    (0..51).for_each(|index| gitea.set_status(commit.as_str(), &format!("job {index}"), "success", ""));
    gitea.set_status(commit.as_str(), "unneeded", "skipped", "");
    assert_eq!(forge.jobs(&commit).unwrap().len(), 51);

    gitea.review(Teammate, 1, "COMMENT", "", &[("value", 1, "Why?")]);
    gitea.review(User, 1, "PENDING", "Unsent", &[("value", 1, "Unsent")]);
    forge.reply(1, forge.comments(1).unwrap().first(), "Because.").unwrap();
    let mut bodies: Vec<_> = forge.comments(1).unwrap().into_iter().map(|it| it.body).collect();
    bodies.sort();
    assert_eq!(bodies, ["Because.", "Why?"]);

    // The old address still serves, for writing too.
    gitea.api(Owner, "PATCH", "", json!({"name": format!("{}-renamed", gitea.name)}));
    forge.set_description(1, "Moved").unwrap();
    assert_eq!(forge.description(1).unwrap(), "Moved");
    assert!(forge.find_pull_request(&head(&gitea.remote_url())).unwrap().is_some());

    world.env.insert("GITEA_TOKEN".to_owned(), "0".repeat(40));
    let rejected = error(client(&world, &gitea.remote_url()).pull_request(1));
    assert_eq!(rejected.kind, ForgeErrorKind::NotLoggedIn);
    assert!(rejected.problem.next.contains("GITEA_TOKEN"));
}

#[test]
fn in_an_organisation_on_gitea_a_team_that_reads_is_not_trusted() {
    let mut world = World::new();
    let gitea = Gitea::host(&mut world);
    gitea.api(Owner, "POST", "/orgs", json!({"username": "firm"}));
    gitea.api(Owner, "POST", "/orgs/firm/repos", json!({"name": "shared"}));
    let add_team = |access: &str, members: &[Account]| {
        let units = json!({"repo.code": access, "repo.issues": "write", "repo.pulls": "write"});
        let team = json!({"name": access, "permission": "read", "units_map": units, "includes_all_repositories": true});
        let id = gitea.api(Owner, "POST", "/orgs/firm/teams", team)["id"].clone();
        for member in members {
            gitea.api(Owner, "PUT", &format!("/teams/{id}/members/{}", member.login()), json!({}));
        }
    };
    let trusted = || {
        let forge = client(&world, &format!("{}/firm/shared.git", gitea.url));
        Account::ALL.map(|account| forge.is_trusted(account.login()).unwrap())
    };
    add_team("write", &[User, Teammate]);
    assert_eq!(trusted(), [true, true, true, false]);
    add_team("read", &[Stranger]);
    assert!(gitea.get("/repos/firm/shared/assignees").to_string().contains("stranger"));
    assert_eq!(trusted(), [true, true, true, false]);
}

/// Plays the runner of the job that Gitea has queued, and fails it.
fn fail_as_a_runner(gitea: &Gitea, log: &str) {
    let call = |procedure: &str, headers: &[(&str, &str)], body: Value| {
        let url = format!("{}/api/actions/runner.v1.RunnerService/{procedure}", gitea.url);
        let (status, reply) = request("POST", &url, headers, &body);
        assert_eq!(status, 200, "{reply}");
        reply
    };
    let token = &gitea.api(Owner, "POST", "actions/runners/registration-token", json!({}))["token"];
    let runner = &call("Register", &[], json!({"name": "runner", "token": token, "labels": ["any"]}))["runner"];
    let login =
        [("x-runner-uuid", runner["uuid"].as_str().unwrap()), ("x-runner-token", runner["token"].as_str().unwrap())];
    let task = &call("FetchTask", &login, json!({}))["task"]["id"];
    let rows = [json!({"time": "2024-05-06T07:08:09Z", "content": log})];
    call("UpdateLog", &login, json!({"taskId": task, "rows": rows, "noMore": true}));
    call("UpdateTask", &login, json!({"state": {"id": task, "result": "RESULT_FAILURE"}}));
}

#[test]
fn the_log_of_a_job_comes_from_giteas_actions() {
    let mut world = World::new();
    let workflow = "name: ci\non: push\njobs:\n  tests:\n    runs-on: any\n    steps:\n      - run: make\n";
    world.commit(&[(".gitea/workflows/ci.yml", workflow)]);
    let commit = CommitId::new(world.git(&["rev-parse", "HEAD"]));
    // A run's number differs from its id only once another repository has had a run.
    let mut other = World::new();
    other.commit(&[(".gitea/workflows/ci.yml", workflow)]);
    let earlier = Gitea::host(&mut other);
    wait_for("the earlier run", || earlier.get("actions/runs")["total_count"] == 1);

    let gitea = Gitea::host(&mut world);
    let forge = client(&world, &gitea.remote_url());
    wait_for("the job", || jobs(&*forge, &commit) == ["ci / tests (push) Pending"]);
    fail_as_a_runner(&gitea, "error: zebra");
    wait_for("the failure", || jobs(&*forge, &commit) == ["ci / tests (push) Failed"]);
    let job = forge.jobs(&commit).unwrap().remove(0);
    assert_eq!(forge.log(&job).unwrap().as_deref(), Some("error: zebra\n"));

    gitea.api(Owner, "PATCH", "", json!({"private": true}));
    assert_eq!(forge.log(&job).unwrap(), None);
    world.env.insert("GITEA_TOKEN".to_owned(), gitea.token(Owner));
    assert_eq!(client(&world, &gitea.remote_url()).log(&job).unwrap().as_deref(), Some("error: zebra\n"));
}

#[test]
fn githubs_jobs_come_with_the_end_of_their_logs() {
    let mut world = World::new();
    let github = Github::host(&mut world);
    let (forge, commit) = proposed(&world, &github);
    let huge = format!("first\n{}\x1b[31merror\x1b[0m: zebra", format!("{}\n", "noise ".repeat(99)).repeat(5000));
    github.run_job(commit.as_str(), "build", None, "");
    github.run_job(commit.as_str(), "deploy", Some("skipped"), "");
    github.run_job(commit.as_str(), "old", Some("cancelled"), "");
    github.run_job(commit.as_str(), "tests", Some("timed_out"), &huge);
    let output = json!({"title": "2 faults", "summary": "In short", "text": "At length"});
    github.api(
        Owner,
        "POST",
        "check-runs",
        json!({"name": "scan", "head_sha": commit, "conclusion": "failure", "output": output}),
    );
    github.page_by(2);
    assert_eq!(jobs(&*forge, &commit), ["build Pending", "old Pending", "scan Failed", "tests Failed"]);

    let jobs = forge.jobs(&commit).unwrap();
    assert_eq!(jobs[2].summary, "2 faults");
    assert_eq!(forge.log(&jobs[2]).unwrap().unwrap(), "In short\n\nAt length");
    let log = forge.log(&jobs[3]).unwrap().unwrap();
    assert!(log.starts_with("[the start of the log is left out]\nnoise ") && log.ends_with("noise \nerror: zebra\n"));
    assert!(log.len() < 2 << 20 && !log.contains("2024-"));

    github.add_rule(json!({"type": "required_linear_history"}));
    forge.merge(1, &commit).unwrap();
    assert_eq!(github.take_requests().last().unwrap().body, json!({"sha": commit, "merge_method": "squash"}));
}

#[test]
fn polling_is_conditional_and_misses_no_new_page() {
    let mut world = World::new();
    let github = Github::host(&mut world);
    let (forge, commit) = proposed(&world, &github);
    let poll = || {
        forge.pull_request(1).and(forge.jobs(&commit)).and(forge.review_state(1)).unwrap();
        forge.comments(1).unwrap().len()
    };
    poll();
    github.take_requests();
    poll();
    assert_eq!(github.take_requests().iter().map(|it| it.status).collect::<Vec<_>>(), [304; 7]);

    // The first page is full, and never changes again.
    (0..100).for_each(|_| github.comment(Stranger, 1, "more"));
    assert_eq!(poll(), 100);
    for count in [101, 102] {
        github.comment(Teammate, 1, "more");
        assert_eq!(poll(), count);
    }

    github.page_by(1);
    assert!(error(forge.comments(1)).problem.cause.contains("more than 100 pages"));
}

#[test]
fn each_failure_has_its_kind_and_no_write_is_repeated() {
    let mut world = World::new();
    let github = Github::host(&mut world);
    let url = github.remote_url();
    let stop = Stop::new().unwrap();
    let forge = find_with(&world, &url, &stop).unwrap();
    assert!(github.take_requests().is_empty());

    push(&world, &url, &[]);
    github.fail_next("pulls/create", Fault::LoseReply);
    assert_eq!(error(open(&*forge, &url, false)).kind, ForgeErrorKind::Unreachable);
    assert_eq!(forge.find_pull_request(&head(&url)).unwrap().unwrap().number, 1);

    for (fault, wait) in [
        (Fault::RateLimit(600), Some(600)),
        (Fault::SecondaryRateLimit(90), Some(90)),
        (Fault::BadGateway, None),
        (Fault::Disconnect, None),
        (Fault::LoseReply, None),
    ] {
        github.take_requests();
        github.fail_next("", fault);
        let before = jiff::Timestamp::now().as_second();
        match (error(forge.reply(1, None, &format!("{fault:?}"))).kind, wait) {
            (ForgeErrorKind::RateLimited { until }, Some(wait)) => {
                assert!((before..=jiff::Timestamp::now().as_second()).contains(&(until.as_second() - wait)));
            }
            other => assert_eq!(other, (ForgeErrorKind::Unreachable, None)),
        }
        assert_eq!(
            github.take_requests().iter().map(|it| &it.operation).collect::<Vec<_>>(),
            ["issues/create-comment"]
        );
    }
    assert_eq!(forge.comments(1).unwrap().iter().map(|it| &it.body).collect::<Vec<_>>(), ["LoseReply"]);

    // A failure is not remembered as an answer.
    github.fail_next("", Fault::RateLimit(1));
    assert!(forge.is_trusted("teammate").is_err());
    assert!(forge.is_trusted("teammate").unwrap());

    let token = github.token(User);
    github.expire_token();
    let expired = error(forge.pull_request(1));
    assert_eq!(expired.kind, ForgeErrorKind::NotLoggedIn);
    assert!(expired.problem.next.contains("GH_ENTERPRISE_TOKEN") && !format!("{expired:?}").contains(&token));

    github.take_requests();
    stop.request();
    assert!(error(forge.pull_request(1)).problem.is_stop());
    assert!(github.take_requests().is_empty());

    drop(github);
    let unreachable = error(client(&world, &url).pull_request(1));
    assert_eq!(unreachable.kind, ForgeErrorKind::Unreachable);
    assert!(unreachable.problem.cause.starts_with("cannot reach 127.0.0.1:"));
}

/// Puts a program first on the world's PATH.
fn install(world: &mut World, name: &str, script: &str) {
    let bin = world.dir.join("bin");
    write(bin.join(name), format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(bin.join(name), std::fs::Permissions::from_mode(0o755)).unwrap();
    world.env.insert("PATH".to_owned(), format!("{}:{}", bin.display(), world.env["PATH"]));
}

#[test]
fn the_login_comes_from_gh_and_again_when_it_has_expired() {
    let mut world = World::new();
    let github = Github::host(&mut world);
    let number = github.open_issue(Owner, "Title", "");
    let host = github.url.trim_start_matches("http://");
    install(&mut world, "gh", &format!("exec '{}' \"$@\"", program("gh").display()));
    // This one is for github.com.
    world.env.remove("GH_ENTERPRISE_TOKEN");
    world.env.insert("GH_TOKEN".to_owned(), github.token(User));

    let missing = error(client(&world, &github.remote_url()).issue(number));
    assert_eq!(missing.kind, ForgeErrorKind::NotLoggedIn);
    assert!(missing.problem.next.contains(&format!("`gh auth login --hostname {host}`")));
    assert!(github.take_requests().is_empty());

    let log_in = |token: String| {
        write(world.home.join(".config/gh/config.yml"), "version: \"1\"\n");
        let entry = format!(
            "  user: developer\n  oauth_token: {token}\n  users:\n    developer:\n      oauth_token: {token}\n"
        );
        write(world.home.join(".config/gh/hosts.yml"), format!("\"{host}\":\n{entry}"));
    };
    world.user_config("");
    assert!(find_with(&world, &github.remote_url(), &Stop::new().unwrap()).is_none());
    log_in(github.token(User));
    let forge = client(&world, &github.remote_url());
    forge.issue(number).unwrap();
    let renewed = github.expire_token();
    assert_eq!(error(forge.issue(number)).kind, ForgeErrorKind::NotLoggedIn);
    log_in(renewed);
    forge.issue(number).unwrap();
    log_in(github.expire_token());
    forge.issue(number).unwrap();
}

#[test]
fn an_ssh_alias_leads_to_its_hosts_settings() {
    let mut world = World::new();
    let github = Github::host(&mut world);
    let number = github.open_issue(Owner, "Title", "");
    // ssh takes no notice of HOME.
    write(world.home.join("ssh_config"), "Host work\n  HostName forge.example\n");
    install(
        &mut world,
        "ssh",
        &format!("exec '{}' -F \"$HOME/ssh_config\" \"$@\"", which::which("ssh").unwrap().display()),
    );
    world
        .user_config(&format!("[forges.'forge.example']\nkind = 'github'\nurl = '{}'\ntoken_env = 'MINE'", github.url));
    assert!(error(client(&world, "git@work:owner/repo.git").issue(number)).problem.next.contains("MINE"));
    world.env.insert("MINE".to_owned(), github.token(User));
    assert_eq!(client(&world, "git@work:owner/repo.git").issue(number).unwrap().title, "Title");
    assert!(find_with(&world, "git@other:owner/repo.git", &Stop::new().unwrap()).is_none());
}

#[test]
fn no_login_reaches_a_builder_a_reviewer_or_a_check() {
    let mut world = World::new();
    for name in forge::VARIABLES.iter().chain(&["MINE"]) {
        world.env.insert((*name).to_owned(), format!("zebra-{name}"));
    }
    write(world.home.join(".config/tea/config.yml"), "token: zebra");
    let finds_none = format!("! {{ env; cat {}/.config/tea/config.yml; }} | grep -q 'z[e]bra'", world.home.display());
    let builder = script_agent("builder", &format!("{finds_none} && echo good > value"));
    let verifier = script_agent("verifier", &format!("{finds_none} && {}", crate::support::PASS));
    world.user_config(&format!("{builder}{verifier}[forges.corp]\nkind = 'gitea'\ntoken_env = 'MINE'"));
    world.policy("", &format!("{finds_none} && grep -qx good value"));
    world.run(&[]).ok();
    assert_eq!(world.refusals("fix"), [""; 0]);
}

#[test]
fn the_action_judges_what_each_event_brings() {
    let world = World::new();
    let origin = world.dir.join("origin.git").display().to_string();
    let base = world.git(&["rev-parse", "HEAD"]);
    world.verified_change();
    world.sup(&["land", "fix", "--branch", "good"]).ok();
    let good = world.git(&["rev-parse", "good"]);
    world.git(&["checkout", "-q", "-b", "bad", "good"]);
    world.commit(&[("other", "by hand\n")]);
    let bad = world.git(&["rev-parse", "HEAD"]);
    world.git(&["init", "-q", "--bare", "-b", "main", &origin]);
    world.git(&["push", "-q", &origin, "main", "good", "bad:refs/pull/1/head", "main:refs/attestations/some"]);
    let signers = format!("# the laptop\n{}", world.sup(&["key"]).ok().stdout);
    let zero = "0".repeat(40);
    let gone = "1".repeat(40);

    for (index, (vars, status, says)) in [
        (vec![("BASE", &*base), ("HEAD", &good)], 0, "accepted"),
        (vec![("BASE", &base), ("HEAD", &bad)], 1, "unattested"),
        (vec![("BASE", &base), ("HEAD", &good), ("SIGNERS", "")], 1, "no-signers"),
        (vec![("BASE", &zero), ("HEAD", &good)], 0, "accepted"),
        (vec![("BASE", &gone), ("HEAD", &bad)], 1, "unattested"),
        (vec![("BASE", &zero), ("HEAD", &base)], 0, "no commits"),
        (vec![("BASE", &zero), ("HEAD", &base), ("GITHUB_REF", "refs/heads/main")], 2, "`range`"),
        (vec![("BASE", &good), ("HEAD", &zero)], 0, "no commits"),
        (vec![("RANGE", "origin/main..origin/good")], 0, "accepted"),
        (vec![], 2, "`range`"),
    ]
    .into_iter()
    .enumerate()
    {
        let clone = world.dir.join(format!("clone{index}"));
        world.git(&["clone", "-q", "--depth=1", &format!("file://{origin}"), clone.to_str().unwrap()]);
        let mut action = world.command(concat!(env!("CARGO_MANIFEST_DIR"), "/.github/actions/gate-check/run.sh"), &[]);
        action.current_dir(&clone).env("PROGRAM", env!("CARGO_BIN_EXE_supervisor")).env("DEFAULT_BRANCH", "main");
        Done::of(action.env("SIGNERS", &signers).envs(vars), b"").exits(status).says(says);
        if says == "accepted" {
            world.git(&["-C", clone.to_str().unwrap(), "rev-parse", "--verify", "refs/attestations/some"]);
        }
    }
}

//! Publishing, with plain git as the far end.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::*;

/// Writes "good", and a file for each animal that it hears of.
const BUILDER: &str =
    "prompt=$(cat); echo good > value; for it in zebra yak; do case $prompt in *$it*) echo x > $it;; esac; done";

/// A world with a bare repository as its `origin`, and a teammate's clone of that.
struct Team {
    world: World,
    remote: PathBuf,
}

impl std::ops::Deref for Team {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Team {
    fn new() -> Self {
        let world = World::new();
        world.agents(BUILDER, PASS);
        Self::around(world)
    }

    fn around(world: World) -> Self {
        let remote = world.dir.join("remote.git");
        world.git(&["clone", "-q", "--bare", ".", "../remote.git"]);
        world.git(&["remote", "add", "origin", remote.to_str().unwrap()]);
        world.git(&["fetch", "-q", "origin"]);
        world.git(&["branch", "-q", "--set-upstream-to", "origin/main"]);
        world.git(&["clone", "-q", "../remote.git", "../mate"]);
        Self { world, remote }
    }

    /// The change `fix`, on the branch `topic`.
    fn published() -> Self {
        let team = Self::new();
        team.run(&[]).ok();
        team.sup(&["publish", "fix", "--branch", "topic"]).ok().says("published on origin/topic");
        team
    }

    #[track_caller]
    fn mate_pushes(&self, branch: &str, script: &str) {
        let script = format!(
            "cd ../mate && git fetch -q && git checkout -qB {branch} origin/{branch} && {script} && git add -A && \
             {{ git diff --cached --quiet || git commit -qm theirs; }} && git push -qf origin {branch}"
        );
        Done::of(&mut self.command("sh", &["-c", &script]), b"").ok();
    }

    #[track_caller]
    fn on_remote(&self, args: &[&str]) -> String {
        self.git(&[&["-C", self.remote.to_str().unwrap()], args].concat())
    }

    fn files(&self, branch: &str) -> String {
        self.on_remote(&["ls-tree", "--name-only", branch]).replace('\n', " ").replace(".gitignore ", "")
    }

    fn hook(&self, name: &str, script: &str) {
        let path = self.remote.join("hooks").join(name);
        write(&path, format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn send(&self, text: &str) {
        self.sup(&["send", "fix", text, "--wait"]).ok();
    }

    /// Each commit's kind with what stands against it, oldest first.
    #[track_caller]
    fn range(&self, range: &str) -> String {
        let key = self.sup(&["key"]).ok().stdout;
        let root = self.remote.to_str().unwrap();
        let report =
            self.sup(&["gate-check", "--range", range, "--signer", key.trim(), "--root", root, "--json"]).json();
        let words = |commit: &Value| {
            let objections = commit["objections"].as_array().unwrap().iter().filter(|it| it["allowed"] == false);
            let words = [&commit["kind"]].into_iter().chain(objections.map(|it| &it["code"]));
            words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(":")
        };
        let all = report["commits"].as_array().unwrap_or_else(|| panic!("{report}")).iter().map(words);
        let all = all.collect::<Vec<_>>().join(" ");
        assert_eq!(report["accepted"], !all.contains(':'), "{report}");
        all
    }
}

#[test]
fn a_follow_up_is_one_more_commit_on_the_branch() {
    let team = Team::published();
    let first = team.on_remote(&["rev-parse", "topic"]);
    assert_eq!(
        (team.change("fix")["state"].as_str(), team.git(&["show", "main:value"])),
        (Some("published"), "old".into())
    );
    team.sup(&["publish", "fix"]).ok();
    assert_eq!(team.on_remote(&["rev-parse", "topic"]), first);

    team.send("add a zebra");
    assert_eq!(
        (team.change("fix")["state"].as_str(), team.on_remote(&["rev-parse", "topic"])),
        (Some("accepted"), first.clone())
    );
    team.sup(&["gate-check", "fix"]).ok().says("supervisor publish fix --digest");
    team.sup(&["publish", "fix", "--branch", "other"]).exits(2).says("is published as origin/topic already");
    team.sup(&["publish", "fix"]).ok();
    assert_eq!(team.on_remote(&["diff", "--name-only", &first, "topic"]), "zebra");
    assert_eq!(team.range("main..topic"), "landed update");
    team.sup(&["land", "fix"]).exits(2).says("Merge that branch on the remote");
}

#[test]
fn nothing_else_of_the_users_is_pushed() {
    for kind in ["run", "hand", "adopted"] {
        let team = Team::new();
        team.commit(&[("private", "mine\n")]);
        team.git(&["tag", "-am", "Mine", "v1", "origin/main"]);
        team.git(&["config", "push.followTags", "true"]);
        team.git(&["config", "remote.origin.mirror", "true"]);
        match kind {
            "run" => drop(team.run(&[]).ok()),
            "hand" => {
                let worktree = team.verified_change();
                // The first try has moved it to the remote's target, and then it takes in more of the user's.
                team.sup(&["publish", "fix", "--digest", "00000000"]).exits(1);
                team.commit(&[("later", "mine\n")]);
                team.git(&["-C", worktree.to_str().unwrap(), "merge", "-q", "main"]);
            }
            _ => {
                team.git(&["switch", "-qc", "fix"]);
                team.commit(&[("value", "good\n")]);
                team.git(&["switch", "-q", "main"]);
                team.sup(&["change", "adopt", "fix"]).ok();
            }
        }
        team.sup(&["publish", "fix"]).ok();
        let head = team.on_remote(&["rev-parse", "supervisor/fix"]);
        let refs = team.on_remote(&["for-each-ref", "--format=%(refname)"]);
        assert_eq!(refs, format!("refs/attestations/{head}\nrefs/heads/main\nrefs/heads/supervisor/fix"), "{kind}");
        assert_eq!(team.files("supervisor/fix"), "other supervisor.toml value", "{kind}");
        let objects = team.on_remote(&["cat-file", "--batch-all-objects", "--batch-check"]);
        assert!(!objects.contains(&team.git(&["rev-parse", "main:private"])), "{kind}");
    }
}

#[test]
fn it_is_judged_on_what_the_remote_has_now() {
    let world = World::new();
    world.policy("", "! { grep -qx good value && test -e clash; }");
    let team = Team::around(world);
    team.verified_change();
    team.mate_pushes("main", "touch clash");
    team.sup(&["publish", "fix"]).exits(1).says("check-failed");
    assert_eq!(team.on_remote(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
    // The user can still land it on their own branch, where it passes.
    team.sup(&["land", "fix"]).ok().says("landed on main");
}

#[test]
fn a_teammates_commit_is_taken_in_and_gated() {
    let team = Team::published();
    team.mate_pushes("topic", "echo bad > value && touch theirs");
    let theirs = team.on_remote(&["rev-parse", "topic"]);
    team.sup(&["publish", "fix"]).exits(1).says("took in what others pushed").says("check-failed");
    assert_eq!(team.on_remote(&["rev-parse", "topic"]), theirs);
    assert_eq!(team.range("main..topic"), "landed hand-written:unattested");

    team.send("mend it");
    team.sup(&["publish", "fix"]).ok();
    assert_eq!(team.on_remote(&["rev-parse", "topic~"]), theirs);
    assert_eq!(
        (team.files("topic"), team.on_remote(&["show", "topic:value"])),
        ("other supervisor.toml theirs value".into(), "good".into())
    );
    assert_eq!(team.range("main..topic"), "landed taken-in update");
}

#[test]
fn a_branch_that_was_rebased_or_merged_on_the_remote_loses_nothing() {
    for command in ["git rebase -q origin/main", "git merge -q origin/main"] {
        let team = Team::published();
        team.mate_pushes("main", "echo 2222 > other");
        team.mate_pushes("topic", command);
        team.mate_pushes("main", "echo 3333 > other");
        let theirs = team.on_remote(&["rev-parse", "topic"]);
        team.send("add a zebra");
        team.sup(&["publish", "fix"]).ok();
        assert_eq!(team.on_remote(&["diff", "--name-only", "main...topic"]), "value\nzebra", "{command}");
        assert_eq!(team.on_remote(&["merge-base", "topic", &theirs]), theirs, "{command}");
        assert!(!team.range("main..topic").contains(':'), "{command}");
    }
}

#[test]
fn a_push_that_comes_in_between_is_not_overwritten() {
    let team = Team::published();
    team.send("add a zebra");
    team.mate_pushes("topic", "touch theirs");
    let theirs = team.on_remote(&["rev-parse", "topic"]);
    team.on_remote(&["update-ref", "refs/heads/topic", "topic~"]);
    team.hook(
        "pre-receive",
        &format!("rm hooks/pre-receive; env -u GIT_QUARANTINE_PATH git update-ref refs/heads/topic {theirs}"),
    );
    team.sup(&["publish", "fix"]).ok();
    assert_eq!(team.files("topic"), "other supervisor.toml theirs value zebra");
}

#[test]
fn edits_and_a_moved_target_get_a_commit_each() {
    let team = Team::published();
    team.mate_pushes("main", "touch moved");
    team.send("add a zebra");
    team.sup(&["publish", "fix"]).ok();
    assert_eq!(team.on_remote(&["diff", "--name-only", "topic~2", "topic~"]), "zebra");
    assert_eq!(team.on_remote(&["rev-parse", "topic^2"]), team.on_remote(&["rev-parse", "main"]));
    assert_eq!(
        (team.range("main..topic").as_str(), &team.change("fix")["reviews"]),
        ("landed update update", &2.into())
    );
}

#[test]
fn the_proof_outlives_the_branch() {
    let squash = "git merge -q --squash origin/topic";
    let rebase = "git cherry-pick origin/main..origin/topic && git commit -q --amend --no-edit --date=1999-01-01";
    let cases = [
        ("true", squash, "rewritten"),
        ("true", rebase, "rewritten rewritten"),
        ("touch moved", squash, "rewritten:moved-base"),
        ("touch moved", rebase, "rewritten:moved-base rewritten:moved-base"),
        ("sed -i '1i gate.allow_moved_base = true' supervisor.toml", squash, "rewritten"),
        ("true", "git merge -q --squash origin/topic && echo y > zebra", "hand-written:unattested"),
        // An update without what it updates.
        ("true", "git cherry-pick origin/topic", "landed:altered"),
    ];
    let team = Team::published();
    team.send("add a zebra");
    team.sup(&["publish", "fix"]).ok();
    let [start, topic] = ["main", "topic"].map(|branch| team.on_remote(&["rev-parse", branch]));
    for (before, merge, expected) in cases {
        team.on_remote(&["update-ref", "refs/heads/main", &start]);
        team.on_remote(&["update-ref", "refs/heads/topic", &topic]);
        team.mate_pushes("main", before);
        let base = team.on_remote(&["rev-parse", "main"]);
        team.mate_pushes("main", merge);
        team.on_remote(&["branch", "-D", "topic"]);
        assert_eq!(team.range(&format!("{base}..main")), expected, "{before}, {merge}");
    }
}

#[test]
fn an_updates_attestation_holds_for_no_other_parents() {
    let team = Team::published();
    team.send("add a zebra");
    team.sup(&["publish", "fix"]).ok();
    team.mate_pushes("main", "touch fix-of-theirs");
    // With the target as a second parent, a merge of it would drop that fix.
    let forge = "cd ../remote.git; git cat-file commit topic | sed \"/^parent/a parent $(git rev-parse main)\" | \
                 git hash-object -t commit -w --stdin";
    let forged = Done::of(&mut team.command("sh", &["-c", forge]), b"").ok().stdout;
    assert_eq!(team.range(&format!("main..{}", forged.trim())), "landed update:altered");
}

#[test]
fn a_rebase_keeps_the_proof_of_commits_that_were_taken_in_and_of_no_others() {
    let team = Team::published();
    team.mate_pushes("topic", "touch theirs");
    team.sup(&["publish", "fix"]).ok();
    let start = team.on_remote(&["rev-parse", "main"]);
    let pick = "git cherry-pick origin/topic~2 && git commit -q --amend --no-edit --date=1999-01-01";
    team.mate_pushes("main", &format!("{pick} && git cherry-pick origin/topic~"));
    assert_eq!(team.range(&format!("{start}..main")), "rewritten rewritten");

    team.on_remote(&["update-ref", "refs/heads/main", &start]);
    let stray = "touch stray && git add stray && git commit -qm stray && git revert --no-edit HEAD";
    team.mate_pushes("main", &format!("{pick} && {stray} && git cherry-pick origin/topic~"));
    assert_eq!(
        team.range(&format!("{start}..main")),
        "rewritten hand-written:unattested hand-written:unattested rewritten"
    );
}

#[test]
fn a_branch_cannot_revert_another_by_having_taken_it_in() {
    let team = Team::published();
    write(team.new_change("other", &[]).join("value"), "good\nfixed\n");
    team.sup(&["publish", "other", "--branch", "fixed"]).ok();
    team.mate_pushes("topic", "git merge -q -s ours origin/fixed");
    team.sup(&["publish", "fix"]).ok();
    let start = team.on_remote(&["rev-parse", "main"]);
    team.mate_pushes("main", "git merge -q --no-ff origin/fixed");
    assert!(team.range("main..topic").contains("merge-adds-content"));
    team.mate_pushes("main", "git merge -q --no-ff origin/topic");
    assert!(team.range(&format!("{start}..main")).contains("merge-adds-content"));
}

#[test]
fn an_adopted_branch_never_brings_along_what_the_user_has_not_pushed() {
    let team = Team::new();
    team.commit(&[("private", "mine\n")]);
    team.git(&["switch", "-qc", "fix"]);
    team.commit(&[("value", "good\n")]);
    team.git(&["switch", "-q", "main"]);
    team.sup(&["change", "adopt", "fix"]).ok();
    team.git(&["commit", "-q", "--amend", "-m", "Reworded"]);
    team.sup(&["publish", "fix"]).ok();
    team.send("add a zebra");
    team.sup(&["fork", "fix", "--name", "again"]).ok();
    for name in ["fix", "again"] {
        team.sup(&["publish", name]).ok();
        assert!(!team.files(&format!("supervisor/{name}")).contains("private"), "{name}");
    }
}

#[test]
fn only_an_upstream_of_the_branchs_own_name_is_pushed_to() {
    let team = Team::new();
    team.mate_pushes("main", "git push -q origin $(git commit-tree -p HEAD -m Theirs HEAD:):refs/heads/develop");
    team.git(&["fetch", "-q"]);
    team.git(&["switch", "-qc", "fix", "origin/develop"]);
    team.commit(&[("value", "good\n")]);
    team.sup(&["change", "adopt", "fix", "--target", "main"]).ok();
    team.sup(&["publish", "fix"]).ok().says("origin/supervisor/fix");

    team.git(&["switch", "-qc", "own"]);
    team.git(&["push", "-qu", "origin", "own"]);
    team.sup(&["change", "adopt", "own", "--target", "main"]).ok();
    team.sup(&["publish", "own"]).ok().says("on origin/own ");
}

#[test]
fn from_a_fork_the_proof_goes_to_the_targets_remote_too() {
    for settings in [
        &[["remote.mine.url", "../fork.git"], ["remote.pushDefault", "mine"]][..],
        &[["remote.origin.pushurl", "../fork.git"]],
    ] {
        let team = Team::new();
        team.git(&["clone", "-q", "--bare", ".", "../fork.git"]);
        settings.iter().for_each(|[key, value]| drop(team.git(&["config", key, value])));
        team.run(&["--publish"]).ok();
        team.send("add a zebra");
        assert_eq!(
            team.on_remote(&["for-each-ref", "--format=%(refname:rstrip=-2)"]),
            "refs/attestations\nrefs/attestations\nrefs/heads"
        );
        assert_eq!(team.git(&["-C", "../fork.git", "show", "supervisor/fix:zebra"]), "x");
    }
}

#[test]
fn a_hand_made_change_that_was_merged_can_be_undone() {
    let team = Team::new();
    team.verified_change();
    team.sup(&["publish", "fix", "--branch", "topic"]).ok();
    team.mate_pushes("main", "git merge -q --squash origin/topic");
    team.git(&["fetch", "-q"]);
    team.sup(&["undo", "fix"]).ok().says("revert-fix");
}

#[test]
fn a_merge_on_the_remote_is_noticed() {
    let team = Team::published();
    let worktree = PathBuf::from(team.change("fix")["worktree"].as_str().unwrap());
    team.mate_pushes("main", "git merge -q --squash origin/topic");
    assert_eq!(team.change("fix")["state"], "published");
    team.sup(&["publish", "fix"]).ok().says("landed on origin/main by a merge of");
    assert_eq!((team.change("fix")["state"].as_str(), worktree.exists()), (Some("landed"), false));

    team.sup(&["undo", "fix"]).ok().says("revert-fix");
    assert_eq!(team.sup(&["diff", "revert-fix"]).ok().says("-good\n+old").stdout.matches("diff --git").count(), 1);
}

#[test]
fn a_plan_is_one_branch_with_a_commit_for_each_change() {
    let world = World::new();
    world.agents("grep -q zebra && echo x > zebra; echo ok > $SUPERVISOR_CHANGE", PASS);
    world.policy("", "true");
    let team = Team::around(world);
    let plan = "task = 'Two parts'\n[[changes]]\nname = 'a'\ntask = 'Write a'\n[[changes]]\nname = 'b'\ntask = 'Write b'\nafter = ['a']\nowns = ['b']";
    write(team.dir.join("plan.toml"), plan);
    team.sup(&["run", "--plan", "../plan.toml"]).ok();
    team.mate_pushes("main", "touch moved");
    team.sup(&["publish", "a"]).exits(2).says("supervisor publish r1");
    team.sup(&["publish", "r1"]).ok();
    let branch = "supervisor/two-parts";
    assert_eq!(team.on_remote(&["log", "--format=%s", &format!("main..{branch}")]), "Write b\nWrite a");
    assert_eq!([&team.change("a")["state"], &team.status()["runs"][0]["state"]], ["published"; 2]);

    team.mate_pushes(branch, "touch theirs");
    team.sup(&["send", "a", "add a zebra", "--wait"]).ok();
    team.sup(&["publish", "r1"]).ok();
    assert_eq!(team.files(branch), "a b moved other supervisor.toml theirs value zebra");
    assert_eq!(team.range(&format!("main..{branch}")), "landed landed taken-in update");
    team.mate_pushes("main", &format!("git merge -q --squash origin/{branch}"));
    assert_eq!(team.range("main~..main"), "rewritten");
    team.git(&["fetch", "-q"]);
    assert_eq!([&team.change("b")["state"], &team.status()["runs"][0]["state"]], ["landed"; 2]);
}

#[test]
fn a_run_can_start_from_the_remote_and_publish_itself() {
    let team = Team::new();
    team.commit(&[("private", "mine\n")]);
    team.mate_pushes("main", "touch moved");
    let run = team.run(&["--publish"]).ok();
    assert_eq!(run.says("main has commits that origin/main lacks").json()["state"], "published");
    team.send("add a zebra");
    assert_eq!(team.files("supervisor/fix"), "moved other supervisor.toml value zebra");
    team.sup(&["run", "more", "--target", "origin/main", "--land"]).exits(2).says("Add --publish");
}

#[test]
fn a_refused_push_or_a_kill_loses_nothing() {
    let team = Team::new();
    team.run(&[]).ok();
    team.git(&["remote", "set-url", "origin", "/nowhere"]);
    team.sup(&["publish", "fix"]).exits(2).says("cannot reach origin");
    team.git(&["remote", "set-url", "origin", team.remote.to_str().unwrap()]);
    team.hook("pre-receive", "echo not today >&2; exit 1");
    team.sup(&["publish", "fix"]).exits(2).says("not today");
    assert_eq!(team.change("fix")["state"], "accepted");

    team.hook("pre-receive", "true");
    let nap = Nap::new();
    team.hook("post-receive", &format!("rm hooks/post-receive; {nap}"));
    let mut publishing = team.supervisor(&["publish", "fix"]).stderr(std::process::Stdio::null()).spawn().unwrap();
    nap.wait_until_asleep();
    team.crash();
    assert_eq!(publishing.wait().unwrap().code(), Some(2));
    if nap.is_sleeping() {
        nap.wake();
    }
    let pushed = team.on_remote(&["rev-parse", "supervisor/fix"]);
    team.sup(&["publish", "fix"]).ok();
    let refs = team.on_remote(&["for-each-ref", "--format=%(refname)"]);
    assert_eq!(refs, format!("refs/attestations/{pushed}\nrefs/heads/main\nrefs/heads/supervisor/fix"));
    assert_eq!((team.on_remote(&["rev-parse", "supervisor/fix"]), &team.change("fix")["reviews"]), (pushed, &1.into()));
}

#[test]
fn a_branch_that_is_not_the_changes_own_is_refused() {
    let team = Team::new();
    team.run(&[]).ok();
    team.mate_pushes("main", "git push -q origin $(git commit-tree -p HEAD -m Theirs HEAD:):refs/heads/supervisor/fix");
    for (options, words) in [
        (["--branch", "main"], "a branch to merge into"),
        (["--branch", "supervisor/fix"], "work that is no part of this change"),
        (["--branch", "a..b"], "cannot be the name"),
        (["--remote", "other"], "there is no remote called"),
    ] {
        team.sup(&[&["publish", "fix"], &options[..]].concat()).exits(2).says(words);
    }
    team.sup(&["publish", "fix"]).ok().says("origin/supervisor/fix-2");
}

#[test]
fn someone_elses_branch_is_repaired_where_it_is() {
    let team = Team::new();
    team.mate_pushes("main", "git push -q origin HEAD:refs/heads/fix");
    team.mate_pushes("fix", "echo bad > value && touch theirs");
    team.git(&["fetch", "-q"]);
    team.git(&["branch", "-q", "fix", "origin/fix"]);
    let theirs = team.git(&["rev-parse", "fix"]);
    team.sup(&["change", "adopt", "fix"]).ok();
    team.send("mend it");
    team.mate_pushes("fix", "touch later");
    team.sup(&["publish", "fix"]).ok();
    assert_eq!(
        (team.files("fix"), team.git(&["rev-parse", "fix"])),
        ("later other supervisor.toml theirs value".into(), theirs)
    );
    assert_eq!(team.range("main..fix"), "taken-in taken-in update");
}

#[test]
fn a_project_can_say_that_it_publishes() {
    let world = World::new();
    world.policy("publish = true", "grep -qx good value");
    world.run(&[]).ok().says("Publish it with `supervisor publish fix --digest");
    world.sup(&["publish", "fix"]).exits(2).says("git remote add origin");
}

//! Other tools' branches and worktrees under the gate.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::*;

const GOOD: &str = "echo good > value; git commit -qam 'Make it good'";

impl World {
    /// A worktree on a new branch, as another tool would make it, after `script` has run there.
    fn branch_out(&self, branch: &str, script: &str) -> PathBuf {
        let dir = self.dir.join("trees").join(branch);
        self.git(&["worktree", "add", "-q", "-b", branch, dir.to_str().unwrap()]);
        self.shell_in(&dir, script);
        dir
    }

    fn sup_at(&self, dir: &Path, args: &[&str]) -> Done {
        Done::of(self.supervisor(args).current_dir(dir), b"")
    }

    #[track_caller]
    fn adopt(&self, args: &[&str]) -> String {
        self.sup(&[&["change", "adopt"], args].concat()).ok().stdout.trim_end().to_owned()
    }

    fn install_hook(&mut self, name: &str, script: &str) {
        let hook = self.repo.join(".git/hooks").join(name);
        write(&hook, script);
        fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();
        let programs = Path::new(env!("CARGO_BIN_EXE_supervisor")).parent().unwrap().display();
        self.env.insert("PATH".to_owned(), format!("{programs}:{}", self.env["PATH"]));
    }

    /// Each file of a worktree and of its git directory, with its content and times, and where its HEAD is.
    fn fingerprint(&self, dir: &Path) -> String {
        let list = r#"find . "$(git rev-parse --git-dir)" -printf '%p %m %C@\n' -type f -exec cksum {} +"#;
        self.shell_in(dir, &format!("{list} | sort; git rev-parse HEAD"))
    }
}

#[test]
fn status_says_what_a_change_with_no_task_has_adopted() {
    let world = World::new();
    world.branch_out("ann/fix", GOOD);
    world.adopt(&["ann/fix"]);
    world.sup(&["status"]).ok().says("ann/fix");
}

#[test]
fn an_adopted_worktree_is_verified_approved_and_landed_from_inside() {
    let world = World::new();
    let dir = world.branch_out("ann/fix", &format!("mkdir deep; echo 2 > other; {GOOD}"));
    let sup = |args: &[&str]| world.sup_at(&dir.join("deep"), args);
    sup(&["verify"]).exits(2).says("no change is named");
    let first = sup(&["change", "adopt", ".", "--own", "value", "--task", "mend it", "--json"]).ok().json();
    assert_eq!(first, json!({"name": "ann-fix", "branch": "ann/fix", "worktree": dir, "target": "main"}));
    sup(&["diff"]).ok().says("+good");
    sup(&["verify"]).exits(1).says("out-of-scope: other");
    sup(&["approve"]).ok();
    for again in ["ann/fix", "refs/heads/ann/fix", dir.to_str().unwrap()] {
        assert_eq!(world.sup(&["change", "adopt", again, "--json"]).ok().json(), first);
    }
    sup(&["gate-check"]).ok();
    assert_eq!(world.change("ann-fix")["worktree"], json!(dir));

    // What a review was held to has changed.
    world.adopt(&["ann/fix", "--task", "mend it well"]);
    assert_eq!(world.refusals("ann-fix"), ["stale-evidence"]);
    sup(&["verify"]).ok();
    sup(&["land"]).ok();
    assert_eq!(world.git(&["rev-parse", "main^{tree}"]), world.git(&["rev-parse", "ann/fix^{tree}"]));
    assert_eq!(world.git(&["log", "-1", "--format=%s"]), "Make it good");
    assert_eq!(world.adopt(&["ann/fix"]), "ann-fix");
    sup(&["verify"]).exits(1).says("already landed");

    world.shell_in(&dir, "git reset -q --hard main; echo 3 > other; git commit -qam more");
    assert_eq!(world.adopt(&["ann/fix"]), "ann-fix");
    sup(&["verify"]).ok();
}

#[test]
fn only_what_is_committed_is_accepted() {
    let world = World::new();
    let dir = world.branch_out("fix", "echo bad > value; git commit -qam bad; echo good > value");
    world.adopt(&["fix"]);
    world.sup(&["verify", "fix"]).exits(1).says("value has uncommitted changes").says("commit or stash");
    // Git does not show this edit, and would not merge it.
    world.shell_in(&dir, "git update-index --assume-unchanged value");
    world.sup(&["verify", "fix"]).exits(1).says("check-failed");
    world.shell_in(&dir, "git update-index --no-assume-unchanged value; git commit -qam good; touch a.cache");
    world.sup(&["verify", "fix"]).ok().says("a.cache");

    for (mess, tidy) in [
        ("touch new", "rm new"),
        ("rm other", "git checkout -q other"),
        ("echo 2 > other; git add other; echo 1111 > other", "git add other"),
    ] {
        world.shell_in(&dir, mess);
        assert_eq!(world.refusals("fix"), ["unsupported-file"], "{mess}");
        world.sup(&["land", "fix", "--override", "in a hurry"]).exits(1);
        world.shell_in(&dir, tidy);
    }
    assert!(world.refusals("fix").is_empty());
}

#[test]
fn the_base_follows_merges_and_rebases() {
    let world = World::new();
    let dir = world.branch_out("fix", GOOD);
    world.adopt(&["fix"]);
    let digest = world.sup(&["verify", "fix", "--json"]).ok().json()["diff_sha256"].clone();
    for (other, catch_up) in [("2\n", "git merge -q --no-edit main"), ("3\n", "git rebase -q main")] {
        world.commit(&[("other", other)]);
        world.shell_in(&dir, catch_up);
        // A stale base would make this a conflict.
        world.commit(&[("other", &other.repeat(2))]);
        assert_eq!(world.sup(&["verify", "fix", "--json"]).ok().json()["diff_sha256"], digest);
        assert_eq!(world.git(&["rev-parse", "refs/supervisor/fix~"]), world.git(&["rev-parse", "main~"]));
    }
    assert_eq!(world.change("fix")["reviews"], 1);

    world.shell_in(&dir, "echo more > new; git add new; git commit -qm more");
    assert_eq!(world.refusals("fix"), ["stale-evidence"]);
    world.commit(&[("value", "theirs\n")]);
    world.sup(&["gate-check", "fix"]).exits(1).says("conflict").says("rebase it, with git");
}

#[test]
fn nothing_writes_to_an_adopted_worktree() {
    let (world, nap) = (World::new(), Nap::new());
    let dir = world.branch_out("fix", &format!("{GOOD}; git init -q nested.cache; touch other"));
    write(world.repo.join(".git/worktrees/fix/index.lock"), "");
    let scribble = format!("touch {}/scribble 2>/dev/null;", dir.display());
    world.policy("", &format!("{scribble} true"));
    world.agents("true", &format!("{scribble} {nap}; {PASS}"));
    let before = world.fingerprint(&dir);

    world.adopt(&["fix"]);
    std::thread::scope(|scope| {
        scope.spawn(|| world.sup(&["verify", "fix"]).exits(2));
        nap.wait_until_asleep();
        world.crash();
    });
    world.agents("true", &format!("{scribble} {PASS}"));
    world.sup(&["verify", "fix"]).ok();
    for refused in [&["change", "sync", "fix"][..], &["shell", "fix"], &["resume", "fix"]] {
        world.sup(refused).exits(2).says("fix is adopted");
    }
    world.sup(&["land", "fix"]).ok();
    world.sup(&["gc", "--all"]).ok().says("kept: the branch fix has been merged");
    world.sup(&["change", "rm", "fix", "--force"]).ok().says("Forgot fix");
    assert_eq!(world.status()["changes"], json!([]));
    assert_eq!(world.fingerprint(&dir), before);
}

#[test]
fn a_branch_may_be_in_the_main_checkout_or_in_none_and_a_worktree_may_have_none() {
    let world = World::new();
    world.shell(&format!("git switch -qc fix; {GOOD}"));
    world.sup(&["change", "adopt", "."]).exits(2).says("--target");
    assert_eq!(world.adopt(&[".", "--target", "main", "--name", "mine"]), "mine");
    world.sup(&["verify"]).ok();
    world.shell("git switch -q main; touch unrelated");
    world.sup(&["gate-check"]).exits(2).says("no change is named");
    world.sup(&["gate-check", "mine"]).ok();

    world.git(&["worktree", "add", "-q", "--detach", "../loose", "fix"]);
    assert_eq!(world.adopt(&["../loose"]), "loose");
    world.sup_at(&world.dir.join("loose"), &["verify"]).ok();
    world.git(&["worktree", "remove", "../loose"]);
    world.sup(&["verify", "loose"]).exits(2).says("loose has been deleted");
    world.sup(&["land", "mine"]).ok();
    assert_eq!(world.shell("cat value"), "good");
}

#[test]
fn a_branch_that_is_checked_out_cannot_bring_its_own_policy() {
    let world = World::new();
    world.commit_script("rm supervisor.toml");
    world.shell("git switch -qc fix");
    world.commit(&[("supervisor.toml", "checks = []\n[gate]\nreviewers = []\n")]);
    world.adopt(&["fix", "--target", "main"]);
    world.sup(&["approve"]).ok();
    assert_eq!(world.refusals("fix"), ["no-checks", "no-evidence"]);
}

#[test]
fn commands_say_what_the_other_tool_has_done_and_the_name_can_be_used_again() {
    side_by_side(
        ["git merge -q --no-ff --no-edit fix", "git merge -q --squash fix; git commit -qm squashed"],
        |merge| {
            let world = World::new();
            world.agents("true", BLOCK);
            world.branch_out("fix", GOOD);
            world.adopt(&["fix", "--own", "value"]);
            world.sup(&["verify", "fix"]).exits(1).says("open-finding");
            world.git(&["worktree", "remove", "../trees/fix"]);
            world.sup(&["gate-check", "fix"]).exits(2).says("has been deleted").says("change adopt fix");
            world.adopt(&["fix"]);
            assert_eq!(world.refusals("fix"), ["open-finding"]);

            world.shell(merge);
            world.commit(&[("value", "good\nand more\n")]);
            for command in ["verify", "gate-check", "land"] {
                world.sup(&[command, "fix"]).exits(1).says("the branch fix has been merged into main");
            }
            world.sup(&["status"]).ok().says("has been merged into main");
            world.git(&["branch", "-D", "fix"]);
            world.sup(&["verify", "fix"]).exits(2).says("merged into main, and deleted").says("change rm fix");
            world.sup(&["gc", "-n"]).ok().says("adoption of fix").says("would be freed");

            world.branch_out("fix", "echo 2 > other; git commit -qam other");
            assert_eq!(world.adopt(&["fix"]), "fix");
            assert_eq!(world.refusals("fix"), ["no-evidence"]);
            world.shell("git worktree remove ../trees/fix; git branch -qD fix");
            world.sup(&["diff", "fix"]).exits(2).says("the branch fix has been deleted");
            world.sup(&["gc"]).ok().says("kept: the branch fix has been deleted");
            world.shell("git merge -q refs/supervisor/fix");
            world.sup(&["gc"]).ok();
            assert_eq!(world.status()["changes"], json!([]));
        },
    );
}

#[test]
fn what_cannot_be_adopted_is_refused_and_leaves_nothing() {
    let world = World::new();
    let ours = world.new_change("taken", &[]);
    world.shell("git branch fix; git branch taken; mkdir docs; git init -q ../stranger");
    world.shell("git branch orphan $(git commit-tree -m alone main^{tree})");
    let rebasing = world.branch_out("rebasing", "echo mine > value; git commit -qam mine");
    world.commit(&[("value", "theirs\n")]);
    world.shell_in(&rebasing, "! git rebase main");
    for (args, complaint) in [
        (&["nowhere"][..], "neither a local branch nor a worktree"),
        (&["docs"], "neither a local branch nor a worktree"),
        (&["../stranger"], "no worktree of this repository"),
        (&[ours.to_str().unwrap()], "already the worktree of the change taken"),
        (&["../trees/rebasing"], "in progress"),
        (&["orphan"], "no commit in common"),
        (&["fix", "--target", "fix"], "cannot land on itself"),
        (&["fix", "--name", "taken"], "already a change"),
        (&["fix", "--own", "../etc"], "--own"),
    ] {
        world.sup(&[&["change", "adopt"], args].concat()).exits(2).says(complaint);
    }
    assert_eq!(world.status()["changes"].as_array().unwrap().len(), 1);
    side_by_side(0..3, |_| assert_eq!(world.adopt(&["taken"]), "taken-2"));
    world.sup(&["change", "adopt", "taken", "--name", "other"]).exits(2).says("already the change taken-2");
}

#[test]
fn the_hooks_in_the_manual_work_under_git() {
    let blocks =
        || include_str!("../../docs/your-own-work.md").split("```sh\n").filter_map(|it| it.split("```").next());
    let mut world = World::new();
    world.install_hook("pre-push", blocks().find(|block| block.starts_with("#!/bin/sh")).unwrap());
    world.shell("git init -q --bare ../remote; git remote add origin $PWD/../remote; git push -q origin main");
    let dir = world.branch_out("ann/fix", "echo bad > value; git commit -qam bad");
    let git = |world: &World, args: &[&str]| Done::of(world.command("git", args).current_dir(&dir), b"");
    git(&world, &["push", "origin", "HEAD"]).exits(1).says("check-failed");

    // Git gives this one the worktree's own GIT_DIR and GIT_INDEX_FILE.
    let line = blocks().find(|block| block.starts_with("supervisor change adopt .")).unwrap();
    world.install_hook("post-commit", &format!("#!/bin/sh\n: ${{GIT_DIR:?}} ${{GIT_INDEX_FILE:?}}\n{line}"));
    write(dir.join("value"), "good\n");
    git(&world, &["commit", "-qam", "good"]).ok().says("ann-fix: accepted");
    git(&world, &["push", "origin", "ann/fix"]).ok();
    assert_eq!(world.shell_in(&dir, "git status -s; git show origin/ann/fix:value"), "good");
    assert_eq!(world.change("ann-fix")["reviews"], 1);
}

#[test]
fn weakened_tests_are_caught_on_a_branch_too() {
    let world = World::new();
    world.commit(&[("tests/value.sh", "grep -qx old value\n")]);
    world.policy("", "sh tests/value.sh");
    world.branch_out("fix", "echo bad > value; echo true > tests/value.sh; git commit -qam loosen");
    world.adopt(&["fix"]);
    world.sup(&["verify", "fix"]).exits(1).says("tests/value.sh changes the tests");
}

#[test]
fn a_merge_that_git_would_make_differently_is_not_accepted() {
    let world = World::new();
    world.commit(&[("lines", "1\n2\n3\n4\n5\n"), (".gitattributes", "lines merge=ours\n")]);
    let dir = world.branch_out("fix", &format!("sed -i s/1/one/ lines; {GOOD}"));
    world.commit_script("sed -i s/5/five/ lines");
    world.adopt(&["fix"]);
    world.sup(&["verify", "fix"]).exits(1).says("lines has changed on main too");
    world.shell_in(&dir, "git merge -q --no-edit main");
    world.sup(&["verify", "fix"]).ok();
}

#[test]
fn new_work_on_a_landed_branch_keeps_its_target() {
    let world = World::new();
    let dir = world.branch_out("fix", &format!("git branch release; {GOOD}"));
    world.adopt(&["fix", "--target", "release"]);
    world.sup(&["land", "fix", "--override", "No time"]).ok();
    world.shell_in(&dir, "echo 2 > other; git commit -qam more");
    assert_eq!(world.sup(&["change", "adopt", "fix", "--json"]).ok().json()["target"], "release");
}

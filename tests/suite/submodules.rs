//! Files that git keeps elsewhere: submodules and Git LFS.

use serde_json::json;

use crate::runs::{CHECK, GOOD, assert_has, by_attempt, prompts, run_until, tally};
use crate::support::*;

#[test]
fn builders_checks_and_reviewers_find_submodules_filled_at_any_depth() {
    let world = World::new();
    world.add_submodule();
    world.commit_script(
        "git init -q ~/deep; cd ~/deep; echo 3 > file; echo out > .gitignore; git add .; git commit -qm 3; cd - >/dev/null
         git -C sub submodule -q add ~/deep deep; git -C sub commit -qm deep",
    );
    let is_filled = "grep -qx 2 sub/file && grep -qx 3 sub/deep/file && touch sub/deep/out";
    world.policy("", &format!("{is_filled} && {CHECK}"));
    world.agents(&format!("{is_filled} && {GOOD}"), &format!("{is_filled} && {PASS}"));
    world.run(&["--land"]).ok();
    assert_eq!(world.git(&["diff", "--name-only", "main~", "main"]), "value");
    assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn an_edit_inside_a_submodule_blocks_the_gate_by_name_until_it_is_undone() {
    let world = World::new();
    world.add_submodule();
    let edits = [&format!("{GOOD}; echo 9 > sub/file"), "echo 2 > sub/file; touch sub/new", "rm sub/new"];
    world.agents(&by_attempt(&edits), PASS);
    world.run(&[]).ok();
    assert_eq!(tally(&world), json!(["accepted", 3, 1]));
    prompts(&world, "builder")[1..]
        .iter()
        .for_each(|prompt| assert_has(prompt, "sub is a submodule with edits inside"));

    world.policy("", "echo 9 > sub/file");
    world.sup(&["verify", "fix"]).exits(1).says("changed tracked files that `may_modify` does not name: sub");
}

#[test]
fn a_submodule_follows_the_target_into_a_repair() {
    let (world, nap) = (World::new(), Nap::new());
    world.add_submodule();
    world.agents(&by_attempt(&[&format!("{GOOD}; {nap}; true"), &format!("grep -qx 1 sub/file && {GOOD}")]), PASS);
    run_until(&world, &nap, &[]);
    world.commit_script("git -C sub checkout -q HEAD~; echo conflicting > value");
    nap.wake();
    world.sup(&["resume", "fix"]).ok();
}

#[test]
fn a_submodule_that_the_user_lacks_is_named() {
    let world = World::new();
    world.add_submodule();
    world.shell(&format!("git update-index --cacheinfo 160000,{},sub; git commit -qm ahead", "1".repeat(40)));
    world.run(&[]).exits(2).says("your copy of the submodule sub lacks its commit").says("git submodule update");

    world.shell("git submodule -q deinit -f sub");
    world.run(&[]).ok().says("find sub empty");
}

#[test]
fn a_hand_made_move_of_a_submodule_is_checked_on_its_files_or_not_at_all() {
    let world = World::new();
    world.add_submodule();
    world.commit_script("git mv sub lib");
    world.policy("", "! grep -r 1 lib/file");
    world.git(&["submodule", "deinit", "-f", "lib"]);
    world.edited_change("git submodule -q update --init; git -C lib checkout -q HEAD~");
    world.sup(&["verify", "fix"]).exits(1).says("check-failed");
}

#[test]
fn a_sync_never_turns_the_targets_move_of_a_submodule_into_a_move_back() {
    let world = World::new();
    world.add_submodule();
    let worktree = world.edited_change(&format!("{GOOD}; git submodule -q update --init"));
    world.commit_script("git -C sub checkout -q HEAD~");
    world.sup(&["change", "sync", "fix"]).exits(2).says("git submodule deinit sub");
    world.shell_in(&worktree, "git submodule -q deinit sub");
    world.sup(&["change", "sync", "fix"]).ok();
    world.shell_in(&worktree, "git submodule -q update --init");
    assert_eq!(world.sup(&["diff", "fix", "--json"]).ok().json()["files"].as_array().unwrap().len(), 1);
}

#[test]
fn uncommitted_work_that_cannot_be_copied_is_refused_by_name() {
    for (script, path) in
        [("echo 9 > sub/file", "sub"), ("git -C sub checkout -q HEAD~", "sub"), ("git init -q a/b", "a/b")]
    {
        let world = World::new();
        world.add_submodule();
        world.shell(script);
        world.run(&["--with-uncommitted"]).exits(2).says(&format!("cannot be copied: {path}"));
    }
}

#[test]
fn large_files_are_whole_in_every_checkout_and_land_as_pointers() {
    let world = World::new();
    world.commit_script("git lfs install --skip-repo; git lfs track '*.bin'; echo old > a.bin; echo same > b.bin");
    world.policy("", "grep -qx new a.bin && grep -qx same b.bin");
    world.agents(
        "grep -qx old a.bin && test -z \"$(git status --short)\" && echo new > a.bin",
        &format!("grep -qx new a.bin && {PASS}"),
    );
    world.run(&["--land"]).ok();
    assert_has(&world.git(&["show", "main:a.bin"]), "oid sha256:");
    assert_eq!(
        world.shell("cat a.bin; git status --short; git lfs fsck; git diff --name-only main~"),
        "new\nGit LFS fsck OK\na.bin"
    );
}

#[test]
fn a_large_file_that_cannot_be_had_is_named() {
    let world = World::new();
    world.commit_script("git lfs install --skip-repo; git lfs track '*.bin'; echo old > a.bin");
    world.shell("rm -r .git/lfs/objects a.bin");
    world.run(&[]).exits(2).says("a.bin");
}

//! The user's `commit-msg` and `pre-commit` hooks, and their sign-off.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::runs::{GOOD, assert_has, by_attempt, prompts};
use crate::support::*;

const WANTS_A_TICKET: &str = r#"grep -q '^AB-' "$1" || { echo "no ticket in: $(head -1 "$1")"; exit 1; }
    git interpret-trailers --in-place --trailer "On-Branch: $(git branch --show-current)" "$1""#;

fn install(world: &World, path: &str, script: &str) {
    let path = world.repo.join(path);
    write(&path, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn last_message(world: &World) -> String {
    world.git(&["log", "-1", "--format=%B"])
}

#[test]
fn a_refused_message_goes_back_to_the_builder_and_the_hook_adds_to_the_next() {
    let world = World::new();
    install(&world, ".git/hooks/commit-msg", WANTS_A_TICKET);
    world.git(&["config", "supervisor.signOff", "true"]);
    // Its words must not pass for a sign that the hook cannot run.
    let first = format!("{GOOD}; echo '<commit>Network is unreachable</commit>'");
    world.agents(&by_attempt(&[&first, "echo '<commit>AB-1 Mend the value</commit>'"]), PASS);
    world.run(&["--land"]).ok().says("commit-msg hook refused the commit message");
    assert_has(&prompts(&world, "builder")[1], "no ticket in: Network is unreachable");
    assert_has(&prompts(&world, "builder")[1], "No file needs to change");
    assert_has(
        &last_message(&world),
        "AB-1 Mend the value\n\nSigned-off-by: Test <test@example.com>\nOn-Branch: main\nDiff-SHA256: ",
    );
    let key = world.sup(&["key"]).ok().stdout;
    world.sup(&["gate-check", "--range", "main~..main", "--signer", key.trim()]).ok();
}

#[test]
fn the_user_can_always_give_a_message_that_the_hook_accepts() {
    let world = World::new();
    install(&world, ".git/hooks/commit-msg", WANTS_A_TICKET);
    world.run(&[]).exits(1);
    world.sup(&["verify", "fix"]).exits(1).says("--message");
    world.sup(&["land", "fix", "--message", "Mend"]).exits(2).says("no ticket in: Mend").says("--message");
    world.sup(&["land", "fix", "--message", "AB-2 Mend"]).ok();

    write(world.new_change("mine", &[]).join("other"), "2222");
    world.sup(&["verify", "mine"]).ok();
    world.sup(&["land", "mine"]).exits(2).says("refused the message");
    world.sup(&["land", "mine", "--message", "AB-3 More", "--branch", "topic"]).ok();
    assert_has(&world.git(&["log", "-1", "--format=%B", "topic"]), "On-Branch: topic");
}

#[test]
fn a_hook_runs_in_the_sandbox_with_its_helpers_and_the_targets_code() {
    let world = World::new();
    world.commit(&[(".gitignore", ".hooks/_\n"), ("stamp.sh", "echo Stamp-Of: target")]);
    world.git(&["config", "core.hooksPath", ".hooks/_"]);
    let outside = world.home.join("touched");
    install(&world, ".hooks/_/commit-msg", r#". "$(dirname "$0")/helper""#);
    install(&world, ".hooks/_/pre-push", "true");
    let helper = format!(
        r#"touch {outside:?} 2>/dev/null; ! test -e .hooks/_/pre-push && git diff --cached --name-only | grep -q stamp.sh &&
        git interpret-trailers --in-place --trailer "$(sh stamp.sh)" --trailer "Supervisor-Review: hook" "$1""#
    );
    install(&world, ".hooks/_/helper", &helper);
    world.agents(&format!("{GOOD}; echo 'echo Stamp-Of: change' > stamp.sh"), PASS);
    world.run(&["--land"]).ok();
    assert_has(&last_message(&world), "Stamp-Of: target\nDiff-SHA256");
    assert!(!outside.exists());
}

#[test]
fn a_pre_commit_hook_finds_the_change_staged() {
    let world = World::new();
    install(&world, ".git/hooks/pre-commit", "! git diff --cached | grep TODO");
    world.agents(&by_attempt(&[&format!("{GOOD}; echo TODO > notes"), "rm notes"]), PASS);
    world.run(&[]).ok().says("check pre-commit hook failed").says("check pre-commit hook passed");
    assert_has(&prompts(&world, "builder")[1], "+TODO");
}

#[test]
fn a_hook_that_cannot_run_is_named_and_stops_nothing() {
    let scripts =
        ["no-such-linter", "echo \"Can't find lefthook in PATH\"", "echo 'Could not resolve host: a.example'; false"];
    side_by_side(scripts, |script| {
        let world = World::new();
        install(&world, ".git/hooks/pre-commit", script);
        install(&world, ".git/hooks/commit-msg", script);
        world.run(&["--land"]).ok().says("check pre-commit hook is left out").says("check commit-msg hook is left out");
        assert_has(&last_message(&world), "Supervisor-Check: pre-commit hook (left out)");
    });
}

#[test]
fn a_hook_that_the_change_breaks_is_not_left_out_and_can_be_waived() {
    let world = World::new();
    world.commit(&[("lint.sh", "true")]);
    install(&world, ".git/hooks/pre-commit", "cat lint.sh >/dev/null || exit 127");
    world.edited_change(&format!("{GOOD}; mv lint.sh other.sh"));
    world.sup(&["verify", "fix"]).exits(1).says("cannot run with this change");
    world.sup(&["waive", "fix", "pre-commit hook"]).ok();
    world.sup(&["verify", "fix"]).ok();
}

#[test]
fn only_a_missing_tool_excuses_a_hook_that_goes_by_the_staged_files() {
    let cases = [
        ("set -e; git diff --cached --name-only | grep -q .; ! grep good value", 1),
        ("for file in $(git diff --cached --name-only); do python3 -m no_such_tool $file || exit 1; done", 0),
    ];
    side_by_side(cases, |(script, status)| {
        let world = World::new();
        install(&world, ".git/hooks/pre-commit", script);
        world.edited_change(GOOD);
        world.sup(&["verify", "fix"]).exits(status);
    });
}

#[test]
fn a_branch_may_be_named_under_the_sandboxs_own() {
    let world = World::new();
    install(&world, ".git/hooks/commit-msg", "true");
    world.verified_change();
    world.sup(&["land", "fix", "--branch", "work/fix"]).ok();
}

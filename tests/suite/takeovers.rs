//! Giving a builder to work that began elsewhere.

use std::fs;

use crate::support::*;

/// It mends only what it is told of, and would copy a secret if it found one.
const BUILDER: &str = "grep -q 'Check `tests`' && echo good > value; cat *.cache > found 2>/dev/null || rm found";

#[test]
fn an_adopted_branch_is_repaired_in_a_copy() {
    let world = World::new();
    world.agents(BUILDER, PASS);
    world.git(&["switch", "-qc", "feat"]);
    world.commit(&[("value", "bad\n"), ("mine", "x\n")]);
    world.git(&["commit", "-q", "--amend", "-m", "Add mine"]);
    world.sup(&["change", "adopt", "feat", "--target", "main"]).ok();
    write(world.repo.join("mine"), "unsaved\n");
    world.sup(&["send", "feat", "mend it"]).exits(2).says("would not get all of feat");
    world.git(&["restore", "mine"]);

    world.sup(&["send", "feat", "mend it", "--wait"]).ok().says("after 1 attempt");
    world.sup(&["land", "feat"]).ok();
    assert_eq!(world.git(&["show", "main:value", "main:mine", "feat:value"]), "good\nx\nbad");
    assert_eq!(
        [world.git(&["log", "-1", "--format=%s", "main"]), world.git(&["status", "--porcelain"])],
        ["Add mine", ""]
    );
}

#[test]
fn a_hand_made_change_keeps_its_worktree_and_its_scope() {
    let world = World::new();
    world.agents(BUILDER, PASS);
    let worktree = world.new_change("fix", &["--own", "value"]);
    write(worktree.join("value"), "bad\n");
    write(worktree.join("secret.cache"), "mine\n");
    world.sup(&["send", "fix", "mend it", "--wait"]).ok();
    assert_eq!(world.sup(&["diff", "fix"]).ok().says("+good").stdout.matches("diff --git").count(), 1);
    world.sup(&["land", "fix"]).ok();
    assert_eq!(["value", "secret.cache"].map(|it| fs::read_to_string(worktree.join(it)).unwrap()), ["bad\n", "mine\n"]);

    write(world.new_change("stray", &["--own", "value"]).join("other"), "2222\n");
    world.sup(&["send", "stray", "mend it", "--wait"]).exits(1).says("outside the paths");
}

#[test]
fn a_conflict_is_in_the_builders_first_turn() {
    let world = World::new();
    world.agents("grep -q '^<<<<<<<' value && echo good > value", PASS);
    write(world.new_change("fix", &[]).join("value"), "mine\n");
    world.commit(&[("value", "theirs\n")]);
    world.sup(&["send", "fix", "resolve it", "--wait"]).ok().says("after 1 attempt");
}

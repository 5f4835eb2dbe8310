//! Checks that count only while they work on the target.

use crate::runs::{CHECK, GOOD, assert_has, events, prompts};
use crate::support::*;

fn with_lint(command: &str) -> World {
    let world = World::new();
    world.policy(&format!("limits.attempts = 1\n[[checks]]\nname = 'lint'\nrun = '{command}'\noptional = true"), CHECK);
    world
}

#[test]
fn one_that_fails_on_the_target_or_cannot_start_is_left_out_and_everyone_is_told() {
    side_by_side([("false", "failed with exit status 1"), ("no-such-linter", "did not start")], |(command, how)| {
        let world = with_lint(command);
        world.run(&[]).ok().says(&format!("check lint is left out, because on the target it {how}"));
        assert!(!prompts(&world, "builder")[0].contains("lint"));
        assert_has(&prompts(&world, "verifier")[0], "lint was NOT RUN");
        assert_eq!(world.judgement()["checks"][0]["standing"], "left-out");
        world.sup(&["report", "r1"]).ok().says("`lint` was **left out**");
        world.sup(&["land", "fix"]).ok();
        assert_has(&world.git(&["log", "-1", "--format=%B"]), "Supervisor-Check: lint (left out)");
    });
}

#[test]
fn one_that_only_the_change_fails_or_breaks_refuses_it() {
    side_by_side(["echo TODO >> other", "echo no-such-linter > lint.sh"], |edit| {
        let world = with_lint("sh lint.sh");
        world.commit(&[("lint.sh", "! grep TODO other")]);
        world.edited_change(&format!("{GOOD}; {edit}"));
        world.sup(&["verify", "fix"]).exits(1).says("check-failed: check `lint`");
    });
}

#[test]
fn one_that_passes_costs_no_run_on_the_target() {
    let world = with_lint("true");
    world.verified_change();
    let finished = events(&world, "check-finished");
    assert!(events(&world, "check-remembered").iter().all(|it| it["result"]["tree"] == finished[0]["tree"]));
}

#[test]
fn one_that_was_left_out_counts_again_once_the_target_is_mended() {
    let world = with_lint("! grep -r TODO other notes");
    world.commit(&[("other", "TODO\n"), ("notes", "")]);
    world.edited_change(&format!("{GOOD}; echo TODO > notes"));
    world.sup(&["verify", "fix"]).ok().says("lint is left out");
    world.commit(&[("other", "done\n")]);
    world.sup(&["gate-check", "fix"]).exits(1);
    world.sup(&["verify", "fix"]).exits(1).says("check-failed: check `lint`");
}

#[test]
fn a_hand_made_change_is_told_that_its_target_fails_the_check_too() {
    side_by_side([("false", true), ("grep -qx old value", false)], |(check, fails_there)| {
        let world = World::new();
        world.policy("", check);
        world.edited_change(GOOD);
        let said = world.sup(&["verify", "fix"]).exits(1).stdout;
        assert_eq!(
            [said.contains("not pass on the target either"), said.contains("supervisor waive fix")],
            [fails_there; 2]
        );
    });
}

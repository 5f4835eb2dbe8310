//! Trying the target before any agent starts, and waiving what already fails there.

use serde_json::json;

use crate::runs::{CHECK, GOOD, assert_has, events, prompts, tally};
use crate::support::*;

/// Its check `legacy` fails, whatever the builder does.
fn world_with_a_red_check() -> World {
    let world = World::new();
    world.policy("limits.attempts = 1\n[[checks]]\nname = 'legacy'\nrun = 'echo flux capacitor; false'", CHECK);
    world
}

#[test]
fn a_broken_environment_is_reported_as_that_before_even_a_planner_is_paid() {
    for (settings, check, cause) in [
        ("install = 'echo no such package; exit 9'", CHECK, "no such package"),
        ("setup = 'echo edited > other'", CHECK, "setup changed tracked files"),
        ("", "pytset -q", "there is no program `pytset`"),
        ("", "printf 'all:\\n\\tpytset' | make -f -", "there is no program `pytset`"),
    ] {
        let world = World::new();
        world.policy(settings, check);
        world.amend_config(&script_agent("planner", r#"echo '{"changes": [{"name": "a", "task": "b"}]}'"#));
        world.sup(&["run", "mend it"]).exits(2).says("the environment is broken").says(cause).says("resume r1");
        assert_eq!(events(&world, "session-started"), [json!(null); 0]);
        world.sup(&["status"]).ok().says("the environment is broken");

        world.policy("", CHECK);
        world.sup(&["resume", "r1"]).ok();
    }
}

#[test]
fn a_check_that_calls_a_file_which_the_change_is_to_add_is_only_failing() {
    let world = World::new();
    world.policy("", "./test.sh");
    world.agents("echo true > test.sh; chmod +x test.sh", PASS);
    world.run(&[]).ok().says("check tests already failed with exit status 127 on the base");
}

#[test]
fn a_target_that_has_passed_is_not_tried_again() {
    let world = World::new();
    world.policy("", "cat /proc/sys/kernel/random/uuid");
    for name in ["one", "two"] {
        world.sup(&["run", "mend it", "--name", name]).ok().says("check tests passes on the base");
    }
    let tried = events(&world, "base-checked");
    assert_eq!(tried[0]["log"], tried[1]["log"]);
}

#[test]
fn what_already_fails_is_told_to_user_and_builder_and_must_pass_until_it_is_waived() {
    let world = world_with_a_red_check();
    world.run(&[]).exits(1).says("check legacy already failed").says("flux capacitor").says("supervisor waive");
    assert_has(&prompts(&world, "builder")[0], "`legacy` already failed with exit status 1. It must pass all the same");
    assert_has(&prompts(&world, "builder")[0], "```\nflux capacitor");

    world.sup(&["waive", "fix", "legazy"]).exits(2).says("The checks are legacy, tests");
    world.sup(&["waive", "fix", "legacy"]).ok().says("supervisor resume r1");
    world.sup(&["resume", "r1"]).ok();
    assert_eq!(tally(&world), json!(["accepted", 1, 1]));
    assert_has(&prompts(&world, "verifier")[0], "legacy FAILED");
    assert_eq!(world.judgement()["checks"][0]["standing"], "waived");
    world.sup(&["gate-check", "fix"]).ok().says("check legacy failed with exit status 1, but you waived it");
    world.sup(&["land", "fix"]).ok();
    assert_has(&world.git(&["log", "-1"]), "Supervisor-Check: legacy (failed, and waived)");
}

#[test]
fn a_waiver_given_at_the_start_reaches_every_change_of_the_run() {
    let world = world_with_a_red_check();
    world.agents(&format!("{GOOD}; touch $SUPERVISOR_CHANGE"), PASS);
    write(world.dir.join("plan.toml"), "changes = [{name = 'a', task = 'a'}, {name = 'b', task = 'b'}]");
    world.sup(&["run", "--plan", "../plan.toml", "--waive", "nothing"]).exits(2).says("no check called `nothing`");
    world.sup(&["run", "--plan", "../plan.toml", "--waive", "legacy", "--land"]).ok();
    assert_has(&prompts(&world, "builder")[1], "legacy (waived by the user");
}

#[test]
fn a_waiver_ends_when_the_target_is_mended() {
    let world = World::new();
    world.policy("", "grep -q mended other && ! grep -q broken value");
    world.edited_change("echo broken > value");
    world.sup(&["waive", "fix", "tests"]).ok();
    for (other, status) in [("still failing", 0), ("mended", 1)] {
        world.commit(&[("other", other)]);
        assert_eq!(world.sup(&["verify", "fix"]).exits(status).stderr.contains("your waiver ends"), status == 1);
    }
}

#[test]
fn a_waiver_never_covers_what_a_change_broke() {
    let world = World::new();
    world.policy("limits.attempts = 1", "grep -qx old value");
    world.run(&["--waive", "tests"]).exits(1);
    world.sup(&["waive", "fix", "tests"]).exits(2).says("passes on main");
    assert_eq!(world.refusals("fix"), ["check-failed", "no-evidence"]);

    world.policy("setup = '! grep broken other'", "false");
    world.sup(&["waive", "fix", "tests"]).ok();
    world.sup(&["verify", "fix"]).ok();
    write(crate::runs::worktree(&world).join("other"), "broken");
    world.sup(&["verify", "fix"]).exits(1).says("did not start");

    // Nor a check that is no longer the one that was waived.
    write(crate::runs::worktree(&world).join("other"), "1111\n");
    world.policy("", "exit 2");
    world.sup(&["verify", "fix"]).exits(1).says("check-failed");
}

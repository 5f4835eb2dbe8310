//! The target's tests on a change's code, and a change's tests on the target's.

use serde_json::json;

use crate::runs::{CHECK, GOOD, assert_has, by_attempt, events, prompts, tally};
use crate::support::*;

const CHANGE_OF_BEHAVIOUR: &str = "echo good > value; sed -i s/old/good/ tests/value.sh";

/// Its one test pins the old value.
fn world_with_a_test(settings: &str) -> World {
    let world = World::new();
    world.commit(&[("tests/value.sh", "grep -qx old value || { echo it is not old; exit 1; }\n")]);
    world.policy(settings, "for test in tests/*; do sh $test || exit; done");
    world
}

fn outcomes(world: &World) -> Vec<String> {
    let word = |it: &serde_json::Value| format!("{} {}", it["trial"], it["outcome"]).replace('"', "");
    world.judgement()["trials"].as_array().unwrap().iter().map(word).collect()
}

#[test]
fn a_reviewer_is_shown_how_the_targets_tests_fail_and_must_accept_that_in_so_many_words() {
    let world = world_with_a_test("");
    world.agents(CHANGE_OF_BEHAVIOUR, ACCEPT_TESTS);
    world.run(&[]).ok();
    assert_has(&prompts(&world, "verifier")[0], "it is not old");
    assert_eq!(outcomes(&world), ["targets-tests accepted", "new-tests holds"]);
    world.sup(&["report", "r1"]).ok().says("fail before it and pass after").says("a reviewer has accepted");

    // The paid review outlasts a move of the target, and only the target's tests run again.
    world.commit(&[("other", "moved\n")]);
    world.sup(&["verify", "fix"]).ok();
    assert_eq!((tally(&world), events(&world, "trial-finished").len()), (json!(["accepted", 1, 1]), 3));
}

#[test]
fn with_no_reviewer_or_a_silent_one_a_run_waits_for_the_user() {
    side_by_side(["gate.reviewers = []", ""], |settings| {
        let world = world_with_a_test(settings);
        world.agents(CHANGE_OF_BEHAVIOUR, PASS);
        world
            .run(&["--land"])
            .exits(3)
            .says("tests/value.sh changes the tests")
            .says("supervisor approve fix --digest");
        world.sup(&["approve", "fix"]).ok();
        assert_eq!(world.sup(&["resume", "r1", "--json"]).ok().json()["state"], "landed");
        assert_eq!(tally(&world)[1], 1);
    });
}

#[test]
fn consent_that_was_not_asked_for_is_none() {
    let world = world_with_a_test("");
    world.commit(&[("tests/value.sh", "! { test -e mine && test -e theirs; }\n")]);
    world.agents("true", &format!("if test -e theirs; then {PASS}; else {ACCEPT_TESTS}; fi"));
    world.edited_change("touch mine; echo true > tests/value.sh");
    world.sup(&["verify", "fix"]).ok().says("the target's tests pass");
    world.commit(&[("theirs", "")]);
    world.sup(&["verify", "fix"]).exits(1).says("no reviewer has accepted");
    assert_eq!(tally(&world)[2], 2);
}

#[test]
fn policy_can_require_that_new_tests_fail_first_and_the_builder_hears_of_it() {
    let world = world_with_a_test("gate.fail_before = 'require'");
    let attempts = ["touch feature; echo true > tests/new.sh", "echo test -e feature > tests/new.sh"];
    world.agents(&by_attempt(&attempts), PASS);
    world.run(&[]).ok();
    assert_has(&prompts(&world, "builder")[1], "tests/new.sh has tests that are not shown to fail");
    assert_eq!((tally(&world), outcomes(&world)), (json!(["accepted", 2, 1]), vec!["new-tests holds".into()]));
}

#[test]
fn failing_on_a_target_that_is_red_anyway_proves_nothing() {
    let world = World::new();
    world.edited_change(&format!("{GOOD}; mkdir tests; echo true > tests/new.sh"));
    world.sup(&["verify", "fix"]).ok().says("as it does without them");
    assert_eq!(outcomes(&world), ["new-tests does-not-hold"]);
    world.policy("gate.fail_before = 'off'", CHECK);
    assert!(outcomes(&world).is_empty());
}

#[test]
fn the_project_says_what_its_tests_are_and_which_checks_run_them() {
    let world = World::new();
    let checks = "[[checks]]\nname = 'golden'\nrun = 'cmp value expected'\nruns_tests = true\n\
                  [[checks]]\nname = 'test-style'\nrun = 'false'\nruns_tests = false";
    world.commit(&[("expected", "old\n"), ("test/kit", "")]);
    world.commit(&[(
        "supervisor.toml",
        &format!("gate.tests = ['expected', '!test']\n{}", checks.replace("'false'", "'true'")),
    )]);
    world.edited_change("echo good | tee value expected test/kit");
    world.sup(&["verify", "fix"]).exits(1);
    assert_eq!(world.refused_paths("protected-path"), ["expected"]);
    assert!(events(&world, "trial-finished").iter().all(|it| it["name"] == "golden"));
}

#[test]
fn tests_that_changed_between_file_and_directory_are_put_back() {
    let world = world_with_a_test("");
    world.commit(&[("tests/data/a", "")]);
    world.policy("", "test -e tests/data/a && test -f tests/value.sh || test -f tests/data");
    world.edited_change("rm -r tests/*; touch tests/data mine; mkdir tests/value.sh; touch tests/value.sh/b");
    world.sup(&["verify", "fix"]).ok().says("the target's tests pass");
}

#[test]
fn a_trial_that_did_not_start_is_no_failure_before() {
    let world = World::new();
    world.policy("gate.fail_before = 'require'", "if [ -e tests/new.sh ]; then ./tool; fi");
    world.edited_change("printf '#!/bin/sh\\n' > tool; chmod +x tool; mkdir tests; echo true > tests/new.sh");
    world.policy("gate.fail_before = 'require'\nsetup = 'test -e tool || test ! -e tests'", "true");
    world.sup(&["verify", "fix"]).exits(1);
    assert_ne!(outcomes(&world), ["new-tests holds"]);
}

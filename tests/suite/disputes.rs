//! A loop that ends: disputed findings, turns that change nothing, and criteria that no change could meet.

use serde_json::json;

use crate::runs::{GOOD, assert_has, events, prompts};
use crate::support::*;

const DISPUTES: &str = "echo good > value; [ $SUPERVISOR_ATTEMPT = 1 ] || echo 'F1 is mistaken: a quagga is no zebra.'";

fn sessions(world: &World) -> (usize, usize) {
    (prompts(world, "builder").len(), prompts(world, "verifier").len())
}

#[test]
fn a_finding_that_its_reviewer_withdraws_is_shown_as_that_and_teaches_nothing() {
    let world = World::new();
    world.agents(DISPUTES, &format!("if grep -q quagga; then {PASS}; else {BLOCK}; fi"));
    world.run(&["--land"]).ok().says("withdrawn: F1");
    assert_eq!(sessions(&world), (2, 2));
    assert_has(&prompts(&world, "verifier")[1], "disputes F1");
    assert_has(&prompts(&world, "verifier")[1], "```\nF1 is mistaken");
    world.sup(&["report", "r1"]).ok().says("**Withdrawn**");
    assert_eq!(world.sup(&["lessons", "--json"]).ok().json()["lessons"], json!([]));
    let key = world.sup(&["key"]).ok().stdout;
    let range = world.sup(&["gate-check", "--range", "main~..main", "--signer", key.trim(), "--json"]).ok().json();
    assert_eq!(range["commits"][0]["attestation"]["withdrawnFindings"], 1);
}

#[test]
fn a_finding_that_stands_goes_to_the_user_and_asking_again_does_not_close_it() {
    let world = World::new();
    let upholds = r#"echo '{"verdict":"pass"}'"#;
    let script = format!("case $(cat) in *'go on'*) {PASS};; *quagga*) {upholds};; *) {BLOCK};; esac");
    world.agents(DISPUTES, &script);
    world.run(&[]).exits(3).says("so you decide").says("supervisor dismiss F1");
    assert_eq!(sessions(&world), (2, 2));
    world.sup(&["result", "fix"]).ok().says("a quagga is no zebra");

    world.sup(&["send", "fix", "go on", "--wait"]).exits(3);
    assert!(!prompts(&world, "verifier")[2].contains("quagga"));
    world.sup(&["dismiss", "F1", "The builder is right"]).ok();
    world.sup(&["resume", "fix"]).ok();
}

#[test]
fn a_builder_that_changes_and_says_nothing_is_not_asked_the_same_again() {
    side_by_side(
        [(GOOD, BLOCK, 1), ("echo bad > value", PASS, 0), ("true", PASS, 0)],
        |(builder, verifier, reviews)| {
            let world = World::new();
            world.agents(builder, verifier);
            world.run(&[]).exits(1).says("after 2 attempts, the last of which changed nothing");
            assert_eq!(sessions(&world), (2, reviews));
        },
    );
}

fn planning(criteria: serde_json::Value) -> World {
    let world = World::new();
    let plan = json!({"changes": [{"name": "fix", "task": "Mend it", "criteria": criteria}]});
    world.amend_config(&script_agent("planner", &format!("echo '{plan}'")));
    world
}

#[test]
fn a_criterion_that_cannot_start_or_proves_nothing_goes_back_once_and_is_then_dropped() {
    let good = json!({"run": "grep -qx good value", "new": true});
    let world = planning(json!([{"run": "no-such-runner"}, {"run": "true", "new": true}, good]));
    let done = world.sup(&["run", "mend it", "--name", "fix"]).ok();
    done.says("dropped: in `fix`, `no-such-runner` did not start").says("`true` is to test new behaviour");
    assert_has(&prompts(&world, "planner")[1], "there is no program `no-such-runner`");
    assert_eq!(events(&world, "plan-accepted")[0]["changes"][0]["criteria"], json!([good]));
    assert_eq!(sessions(&world), (1, 1));
}

#[test]
fn the_user_can_waive_a_criterion_even_if_the_target_meets_it() {
    let world = planning(json!([{"run": "grep -qx old value"}]));
    world.sup(&["run", "mend it", "--name", "fix"]).exits(1);
    world.sup(&["waive", "fix", "criterion 1"]).ok();
    world.sup(&["resume", "fix"]).ok();
    assert_eq!(world.judgement()["checks"][1]["standing"], "waived");
}

#[test]
fn a_finding_that_is_raised_again_goes_to_the_user_too() {
    let world = World::new();
    world.agents(DISPUTES, BLOCK);
    world.run(&[]).exits(3).says("so you decide");
    assert_eq!(sessions(&world), (2, 2));
}

#[test]
fn going_back_to_a_blocked_diff_is_no_dispute() {
    let world = World::new();
    let builder = "if [ $SUPERVISOR_ATTEMPT = 2 ]; then echo bad > value; else echo good > value; fi; echo quagga";
    world.agents(builder, &format!("if grep -q quagga; then {PASS}; else {BLOCK}; fi"));
    world.run(&[]).exits(1);
    assert_eq!(sessions(&world), (3, 1));
}

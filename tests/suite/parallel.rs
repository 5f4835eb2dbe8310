//! Checks, trials and reviews that run side by side. Each sleeps until the test has seen all of them asleep.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::runs::{CHECK, GOOD, IS_BASE, assert_has, by_attempt, events, prompts, tally, worktree};
use crate::support::clis::{Cli, passes};
use crate::support::model::Turn;
use crate::support::*;

const ADDS_A_TEST: &str = "mkdir -p tests; echo 'grep -qx good value' > tests/new.sh";
const RUNS_THEM: &str = "for file in $(ls tests); do sh tests/$file || exit; done";

/// With the checks `tests` and `lint`, two reviewers, and slots for all.
fn world_with(tests: &str, lint: &str) -> World {
    let world = World::new();
    let lint = format!("[[checks]]\nname = 'lint'\nruns_tests = false\nrun = {}", json!(lint));
    world.policy(&format!("gate.reviewers = ['verifier', 'reviewer']\n{lint}"), tests);
    world.amend_config(&format!("limits.checks = 8\n{}", script_agent("reviewer", PASS)));
    world
}

fn cast(world: &World, scripts: &[(&str, &str)]) {
    scripts.iter().for_each(|(role, script)| world.amend_config(&script_agent(role, script)));
}

fn wait_until_all_sleep(naps: &[&Nap]) {
    wait_for("all to sleep at once", || naps.iter().all(|nap| nap.is_sleeping()));
}

/// What the summary of `fix` says is under way, sorted.
fn running(world: &World) -> Vec<String> {
    let describe = |it: &Value| {
        assert!(it["started_at"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
        format!("{} {}", it["kind"], it.get("name").unwrap_or(&it["role"])).replace('"', "")
    };
    let mut all: Vec<_> = world.change("fix")["running"].as_array().into_iter().flatten().map(describe).collect();
    all.sort();
    all
}

/// One field of each event of `kind`, sorted.
fn sorted(world: &World, kind: &str, field: &str) -> Vec<String> {
    let mut all: Vec<_> = events(world, kind).iter().map(|it| it[field].as_str().unwrap().to_owned()).collect();
    all.sort();
    all
}

/// The files that hold sessions' answers.
pub fn receipts(world: &World) -> Vec<PathBuf> {
    fs::read_dir(world.repo.join(".git/supervisor/receipts")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn preflight_then_the_checks_with_the_trials_then_the_reviews_run_at_once() {
    let [tests, trial, lint, verifier, reviewer] = [(); 5].map(|()| Nap::new());
    let which = format!("if {IS_BASE} && test -d tests; then {trial}; else {tests}; fi");
    let world = world_with(&format!("{which}; {RUNS_THEM}"), &format!("{lint}; true"));
    cast(
        &world,
        &[
            ("builder", &format!("{GOOD}; {ADDS_A_TEST}")),
            ("verifier", &format!("{verifier}; {PASS}")),
            ("reviewer", &format!("{reviewer}; {PASS}")),
        ],
    );
    world.run(&["--detach"]).ok();
    for (naps, state, expected) in [
        (&[&tests, &lint][..], "running", &["base-check lint", "base-check tests"][..]),
        (
            &[&trial, &tests, &lint],
            "checking",
            &["check lint", "check tests", "check tests with only the change's tests"],
        ),
        (&[&verifier, &reviewer], "reviewing", &["session reviewer", "session verifier"]),
    ] {
        wait_for(state, || world.change("fix")["state"] == state);
        wait_until_all_sleep(naps);
        assert_eq!(running(&world), expected);
        assert_eq!(world.change("fix")["checking"].is_string(), state == "checking");
        naps.iter().for_each(|nap| nap.wake());
    }
    world.sup(&["resume", "fix"]).ok();
    assert_eq!((tally(&world), running(&world).len()), (json!(["accepted", 1, 2]), 0));
    assert_eq!(world.judgement()["trials"][0]["outcome"], "holds");
    assert!(receipts(&world).is_empty());
}

#[test]
fn a_failure_stops_the_trial_and_the_builder_hears_of_the_other_failure_too() {
    let [tests, trial, lint] = [(); 3].map(|()| Nap::new());
    let world = world_with(
        &format!("if test -e tests/slow; then {IS_BASE} && {trial}; {tests}; echo tapir; exit 1; fi; {RUNS_THEM}"),
        &format!("if test -e tests/slow; then {lint}; echo okapi; exit 1; fi"),
    );
    let first = format!("{GOOD}; {ADDS_A_TEST}; touch tests/slow");
    cast(&world, &[("builder", &by_attempt(&[&first, "rm tests/slow"]))]);
    world.run(&["--detach"]).ok();
    wait_until_all_sleep(&[&tests, &trial, &lint]);
    lint.wake();
    wait_for("only the other check to be left", || running(&world) == ["check tests"]);
    assert!(!trial.is_sleeping());
    tests.wake();

    world.sup(&["resume", "fix"]).ok();
    assert_eq!(tally(&world), json!(["accepted", 2, 2]));
    let repair = &prompts(&world, "builder")[1];
    let (_, to_mend) = repair.split_once("# What to mend").unwrap();
    assert_has(to_mend, "tapir");
    assert_has(to_mend, "okapi");
    assert_eq!(sorted(&world, "check-abandoned", "name"), ["tests with only the change's tests"]);
    assert_eq!(events(&world, "trial-finished").len(), 1);
}

#[test]
fn a_message_stops_the_work_on_the_candidate_and_that_leaves_no_evidence() {
    side_by_side(["check", "review"], |stage| {
        let [one, other] = [(); 2].map(|()| Nap::new());
        let pause = |at: &str, nap: &Nap| if at == stage { format!("test -e slow && {nap};") } else { String::new() };
        let world =
            world_with(&format!("{} {CHECK}", pause("check", &one)), &format!("{} true", pause("check", &other)));
        cast(
            &world,
            &[
                ("builder", &by_attempt(&[&format!("{GOOD}; touch slow"), "rm slow"])),
                ("verifier", &format!("{} {PASS}", pause("review", &one))),
                ("reviewer", &format!("{} {PASS}", pause("review", &other))),
            ],
        );
        world.run(&["--detach"]).ok();
        wait_until_all_sleep(&[&one, &other]);
        world.sup(&["send", "fix", "Be quick.", "--wait"]).ok();
        assert!(!one.is_sleeping() && !other.is_sleeping());

        let (abandoned, finished, reviews) = if stage == "check" { (2, 2, 2) } else { (0, 4, 4) };
        assert_eq!(tally(&world), json!(["accepted", 2, reviews]));
        assert_eq!(events(&world, "check-abandoned").len(), abandoned);
        let failures: Vec<_> = events(&world, "check-finished").iter().map(|it| it["failure"].clone()).collect();
        assert_eq!(failures, vec![Value::Null; finished]);
        assert_eq!(sorted(&world, "verdict-given", "role"), ["reviewer", "verifier"]);
    });
}

#[test]
fn an_edit_by_hand_stops_the_checks_of_the_candidate_that_it_replaces() {
    let [tests, lint] = [(); 2].map(|()| Nap::new());
    let world = world_with(&format!("test -e slow && {tests}; true"), &format!("test -e slow && {lint}; true"));
    cast(&world, &[("builder", &format!("{GOOD}; touch slow"))]);
    world.run(&["--detach"]).ok();
    wait_until_all_sleep(&[&tests, &lint]);
    fs::remove_file(worktree(&world).join("slow")).unwrap();
    lint.wake();
    world.sup(&["resume", "fix"]).ok();
    assert_eq!(tally(&world), json!(["accepted", 1, 2]));
    assert_eq!(sorted(&world, "check-abandoned", "name"), ["tests"]);
}

#[test]
fn one_reviewers_usage_limit_parks_the_change_only_when_the_other_has_finished() {
    let said = "You have reached your specified API usage limits. You will regain access on 2100-01-01 at 00:00 UTC.";
    let nap = Nap::new();
    let mut world = world_with(CHECK, "true");
    cast(&world, &[("reviewer", &format!("{nap}; {PASS}"))]);
    let model = world.cast("verifier", Cli::Claude, [Turn::error(400, said).forever()]);
    world.run(&["--detach"]).ok();
    let is_limited = |it: &Value| it["ending"]["how"] == "usage-limit";
    wait_for("the limit", || events(&world, "session-ended").iter().any(is_limited));
    nap.wait_until_asleep();
    assert_eq!((running(&world), events(&world, "parked").len()), (vec!["session reviewer".to_owned()], 0));
    nap.wake();
    wait_for("the change to be parked", || world.change("fix")["state"] == "parked");

    model.play([passes(&[])]);
    world.sup(&["resume", "fix"]).ok();
    assert_eq!(sorted(&world, "session-started", "role"), ["builder", "reviewer", "verifier", "verifier"]);
}

#[test]
fn a_crash_closes_every_check_and_session_and_no_saved_answer_is_paid_for_again() {
    let [tests, lint, verifier, reviewer] = [(); 4].map(|()| Nap::new());
    let world = world_with(&format!("{IS_BASE} || {tests}; true"), &format!("{IS_BASE} || {lint}; true"));
    cast(&world, &[("verifier", &verifier.to_string()), ("reviewer", &reviewer.to_string())]);
    world.run(&["--detach"]).ok();
    wait_until_all_sleep(&[&tests, &lint]);
    world.crash();
    assert!(running(&world).is_empty());
    wait_for("the checks to die", || !tests.is_sleeping() && !lint.is_sleeping());

    let mut resume = world.supervisor(&["resume", "fix"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    tests.wake();
    lint.wake();
    wait_until_all_sleep(&[&verifier, &reviewer]);
    assert_eq!(sorted(&world, "check-abandoned", "name"), ["lint", "tests"]);
    world.crash();
    resume.wait().unwrap();
    // As if both reviewers had just exited.
    for path in receipts(&world) {
        let mut receipt: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        receipt["answer"] = json!(r#"{"verdict":"pass"}"#);
        write(&path, receipt.to_string());
    }
    world.sup(&["resume", "fix"]).ok();
    assert_eq!(tally(&world), json!(["accepted", 1, 2]));
    assert!(receipts(&world).is_empty());
}

#[test]
fn a_builders_own_checks_run_at_once() {
    let [tests, lint] = [(); 2].map(|()| Nap::new());
    let world = world_with(&format!("{IS_BASE} || {tests}; true"), &format!("{IS_BASE} || {lint}; true"));
    cast(&world, &[("builder", &format!("{}\n{GOOD}; tool run_checks {{}}", crate::roles::TOOL))]);
    world.run(&["--detach"]).ok();
    wait_until_all_sleep(&[&tests, &lint]);
    assert_eq!(running(&world), ["session builder"]);
    tests.wake();
    lint.wake();
    world.sup(&["resume", "fix"]).ok();
    world.sup(&["result"]).ok().says("Check `lint` passed.").says("Check `tests` passed.");
}

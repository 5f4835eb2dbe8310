//! Sibling runs that race on one task.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::cost::{SPEND, with_scripts};
use crate::forks::{add_agent, sessions};
use crate::runs::{GOOD, events, prompts};
use crate::support::*;

fn compare(world: &World, agents: &str, options: &[&str]) -> Done {
    world.sup(&[&["compare", "make the value good", "--name", "fix", "--agents", agents], options].concat())
}

fn each(comparison: &Value, field: &str) -> Value {
    comparison["runs"].as_array().unwrap().iter().map(|run| run[field].clone()).collect()
}

#[test]
fn siblings_stand_side_by_side_and_the_user_lands_one() {
    let world = with_scripts("false", PASS);
    world.policy("limits.attempts = 2", "grep -qx good value");
    add_agent(&world, "wordy", &format!("{GOOD}; echo $SUPERVISOR_MODEL > note; {SPEND}"));
    add_agent(&world, "terse", GOOD);
    add_agent(&world, "wrong", "echo bad $SUPERVISOR_ATTEMPT > value");
    let start = world.git(&["rev-parse", "main"]);
    let said = compare(&world, "wordy:large,terse,builder=wrong", &[]).ok();
    let table = said.stdout.lines().filter(|line| !line.starts_with("time")).take(11).collect::<Vec<_>>().join("\n");
    insta::assert_snapshot!(table, @"
    change              fix-a           fix-b          fix-c
    run                 r1              r2             r3
    configuration       wordy:large     terse          builder=wrong
    state               ✓ accepted      ✓ accepted     ✗ failed
    diff                2 files, +2 -1  1 file, +1 -1  1 file, +1 -1
    · note              +1 -0           -              -
    · value             +1 -1           +1 -1          +1 -1
    check tests         ✓ passed        ✓ passed       ✗ failed
    review by verifier  ✓ passed        ✓ passed       · not run
    attempts            1               1              2
    cost                $0.04+?         unknown        unknown
    ");
    assert!(events(&world, "change-opened").iter().all(|change| change["base"] == start));
    assert_eq!(world.git(&["rev-parse", "main"]), start);
    world.sup(&["compare", "--show", "fix-c", "--diffs"]).ok().says("── fix-a, by wordy:large").says("+large\n");

    let landings: Vec<_> = said.stdout.lines().filter_map(|line| line.strip_prefix("  supervisor ")).collect();
    assert_eq!(landings.len(), 2);
    world.sup(&landings[1].split(' ').collect::<Vec<_>>()).ok();
    let later = world.sup(&["compare", "--resume", "r1", "--json"]).ok().json();
    assert_eq!(each(&later, "state"), json!(["accepted", "landed", "failed"]));
    assert_eq!(
        (each(&later, "land"), &later["runs"][0]["files"][0]["path"]),
        (json!([null, null, null]), &json!("note"))
    );
    assert_eq!(sessions(&world, "r1").len(), 2);

    world.sup(&["verify", "fix-a"]).ok();
    world.sup(&["land", "fix-a"]).exits(2).says("fix-b has landed, and fix-a is another answer");
    world.sup(&["land", "fix-a", "--branch", "runner-up"]).ok();
}

#[test]
fn the_table_tells_whose_tests_prove_something() {
    let world = World::new();
    world.policy("gate.reviewers = []", "for test in tests/*.sh; do sh $test || exit; done");
    world.commit(&[("tests/old.sh", "true\n")]);
    add_agent(&world, "keen", &format!("{GOOD}; echo 'grep -qx good value' > tests/new.sh"));
    add_agent(&world, "idle", &format!("{GOOD}; echo true > tests/new.sh"));
    compare(&world, "keen,idle", &[]).ok().says("its tests fail before  ✓ yes           ! no\n");
}

#[test]
fn one_budget_stops_all_siblings_and_outlasts_the_supervisor() {
    let (idler, spender) = (Nap::new(), Nap::new());
    let once =
        |script: String| format!("if [ -e \"$HOME/began\" ]; then {GOOD}; else touch \"$HOME/began\"; {script}; fi");
    let spend = |times| format!("for _ in $(seq {times}); do {SPEND}; done");
    let world = with_scripts("false", PASS);
    // Each alone stays within the dollar.
    add_agent(&world, "idler", &once(format!("{}; {idler}", spend(15))));
    add_agent(&world, "spender", &once(format!("{spender}; {}; {idler}", spend(10))));
    assert_eq!(compare(&world, "idler,spender", &["--budget", "1", "--detach"]).ok().stdout, "r1\n");
    idler.wait_until_asleep();
    spender.wake();
    wait_for("both to be stopped", || ["fix-a", "fix-b"].iter().all(|name| world.change(name)["state"] == "waiting"));

    world.crash();
    let held = world.sup(&["compare", "--resume", "r2"]).exits(3);
    held.says("$1.00 of the budget of $1.00 is used").says("supervisor compare --resume r1 --budget 2");
    assert_eq!(events(&world, "session-started").len(), 2);
    let done = world.sup(&["compare", "--resume", "r1", "--budget", "2", "--json"]).ok().json();
    assert_eq!(
        (each(&done, "state"), &done["budget"]),
        (json!(["accepted", "accepted"]), &json!({"usd": 2.0, "used_usd": 1.0}))
    );
}

#[test]
fn a_sibling_learns_nothing_of_another_from_lessons_or_from_git() {
    const PRY: &str = "git cat-file --batch-all-objects --batch | grep -aq '^secret'";
    let (world, nap) = (World::new(), Nap::new());
    world.policy("limits.attempts = 2", &format!("git log -p >/dev/null && {{ [ -e idea ] || ! {PRY}; }}"));
    world.agents("false", &format!("git show >/dev/null && if [ -e idea ]; then {BLOCK}; else {PRY} || {PASS}; fi"));
    add_agent(&world, "early", &format!("{GOOD}; echo secret > idea"));
    // Its second turn, on a target that has moved, comes after all of the other's.
    let second = format!("git log -p >/dev/null && git diff >/dev/null && ! {PRY} && {GOOD}");
    add_agent(
        &world,
        "late",
        &format!("if [ $SUPERVISOR_ATTEMPT = 1 ]; then {nap}; echo x > value; else {second}; fi"),
    );
    compare(&world, "early,late", &["--own", "value", "--own", "idea", "--detach"]).ok();
    wait_for("the first to fail", || world.change("fix-a")["state"] == "failed");
    world.sup(&["lessons"]).ok().says("zebra");
    world.commit(&[("value", "moved\n")]);
    nap.wake();
    let done = world.sup(&["compare", "--resume", "r1", "--json"]).ok().json();
    assert_eq!(each(&done, "state"), json!(["failed", "accepted"]));
    assert!(!prompts(&world, "builder").pop().unwrap().contains("zebra"));

    // The user does find it, so the search is a real one.
    world.shell(PRY);
}

#[test]
fn repeated_runs_are_interrupted_resumed_and_cancelled_together() {
    let (world, nap) = (World::new(), Nap::new());
    world.agents(&nap.to_string(), PASS);
    compare(&world, "default", &["--runs", "2", "--detach"]).ok();
    nap.wait_until_asleep();
    world.sup(&["stop"]).ok();
    world.sup(&["compare", "--show", "r1"]).ok().says("interrupted").says("supervisor compare --resume r1");
    let mut waiter = world.supervisor(&["compare", "--resume", "r1"]);
    let mut waiter = waiter.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_for("both to go on", || ["fix-a", "fix-b"].iter().all(|name| world.change(name)["state"] == "building"));
    let cancelled = world.sup(&["compare", "--cancel", "r1", "--json"]).ok().json();
    assert_eq!(
        (each(&cancelled, "state"), waiter.wait().unwrap().code()),
        (json!(["cancelled", "cancelled"]), Some(1))
    );
}

#[test]
fn what_cannot_be_compared_fairly_is_refused_before_anything_is_made() {
    let world = World::new();
    add_agent(&world, "other", GOOD);
    world.amend_config("profiles.lax.roles.verifier.agent = 'other'");
    for (agents, options, cause, next) in [
        ("other", &[][..], "nothing to compare", "--runs"),
        ("other,other", &[], "twice", "--runs"),
        ("other,nobody", &[], "no agent called `nobody`", "other"),
        ("other,bilder=other", &[], "no role called `bilder`", "builder"),
        ("other,scout=other", &[], "no part on the route", "--route"),
        ("other,a+", &[], "invalid value", "AGENT:MODEL"),
        ("other,@lax", &[], "other reviewers", "--role verifier"),
        ("other,default", &["--route", "ask"], "no writer", "build"),
        ("other,default", &["--runs", "14"], "1 to 26", "--runs"),
    ] {
        compare(&world, agents, options).exits(2).says(cause).says(next);
    }
    assert_eq!(world.status()["runs"], json!([]));
    world.new_change("mine", &[]);
    world.sup(&["compare", "--show", "mine"]).exits(2).says("part of no comparison");
}

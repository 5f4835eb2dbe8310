//! The merge queue of a target, for hand-made changes, separate runs and plans alike.

use std::collections::BTreeSet;
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::support::*;

fn events(world: &World, kind: &str) -> Vec<Value> {
    let log = world.sup(&["log", "--kind", kind, "--json"]).ok().stdout;
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Hand-made changes, each of which adds a file of its name.
pub fn changes(check: &str, names: &[&str]) -> World {
    let world = World::new();
    world.policy("limits.checks = 8", check);
    for name in names {
        write(world.new_change(name, &[]).join(name), "x\n");
    }
    world
}

fn start(world: &World, args: &[&str]) -> Child {
    world.supervisor(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// The files that the landed commits add, in order. Each of those has passed on its own tree.
#[track_caller]
pub fn landed(world: &World) -> String {
    let passes = events(world, "check-finished").into_iter().filter(|it| it["failure"].is_null());
    let passed: BTreeSet<_> = passes.map(|it| it["tree"].as_str().unwrap().to_owned()).collect();
    let log = |format: &[&str]| world.git(&[&["log", "--reverse", "--grep=Diff-SHA256", "main"], format].concat());
    assert!(log(&["--format=%T"]).lines().all(|tree| passed.contains(tree)));
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    log(&["--format=", "--name-only"]).replace('\n', " ")
}

#[test]
fn all_positions_are_checked_at_once_and_each_only_once() {
    let naps = [Nap::new(), Nap::new(), Nap::new()];
    let check = format!("if [ -e c ]; then {}; elif [ -e a ]; then {}; else {}; fi; true", naps[2], naps[1], naps[0]);
    let world = changes(&check, &["a", "b", "c"]);
    let mut landing = start(&world, &["land", "--queue", "b", "a", "c", "a"]);
    naps.iter().for_each(Nap::wait_until_asleep);
    naps[2].wake();
    wait_for("the last to wait for its turn", || world.change("c")["state"] == "queued");
    naps[..2].iter().for_each(Nap::wake);
    assert_eq!(landing.wait().unwrap().code(), Some(0));
    assert_eq!((landed(&world).as_str(), events(&world, "check-finished").len()), ("b a c", 3));
}

#[test]
fn a_failure_or_a_conflict_ejects_only_its_change_and_reviews_carry_over() {
    let world = changes("! { test -e a && test -e c; }", &["a", "b", "c", "d"]);
    write(world.new_change("e", &[]).join("b"), "other\n");
    for name in ["a", "b", "c", "d"] {
        world.sup(&["verify", name]).ok();
    }
    world.sup(&["land", "a", "b"]).exits(2).says("land --queue");
    world.sup(&["land", "--queue", "a", "ghost"]).exits(2);
    world.commit(&[("moved", "")]);
    world.sup(&["land", "a"]).exits(1).says("supervisor land --queue a --digest");

    world.sup(&["land", "--queue", "a", "b", "c", "e", "d"]).exits(1).says("c: refused").says("b conflicts with main");
    assert_eq!(landed(&world), "a b d");
    assert_eq!(["a", "b", "c", "d", "e"].map(|name| world.change(name)["reviews"].clone()), [1, 1, 1, 1, 0]);
    assert_eq!(world.change("c")["state"], "rejected");
}

#[test]
fn the_checks_of_those_behind_a_cancelled_change_are_stopped() {
    let nap = Nap::new();
    let world = changes(&format!("if [ -e a ]; then {nap}; fi"), &["a", "b"]);
    let mut landing = start(&world, &["land", "--queue", "a", "b"]);
    wait_for("both checks", || ["a", "b"].iter().all(|name| world.change(name)["state"] == "checking"));
    world.sup(&["cancel", "a"]).ok();
    assert_eq!(landing.wait().unwrap().code(), Some(2));
    assert_eq!((landed(&world).as_str(), nap.is_sleeping()), ("b", false));
}

#[test]
fn an_ejected_change_goes_to_its_builder_on_top_of_those_before_it() {
    let world = changes("! { test -e a && test -e b; } || test -e both", &[]);
    world.agents("touch $SUPERVISOR_CHANGE; if [ -e a -a -e b ]; then touch both; fi", PASS);
    for name in ["a", "b"] {
        world.sup(&["run", "Write it", "--route", "build", "--name", name]).ok();
    }
    world.sup(&["land", "--queue", "a", "b"]).exits(1).says("Its builder is at work");
    world.sup(&["resume", "b"]).ok();
    world.sup(&["land", "--queue", "a", "b"]).ok();
    assert_eq!(landed(&world), "a b both");
}

#[test]
fn runs_and_a_plan_share_one_queue_and_each_change_is_checked_at_most_twice() {
    let (world, nap) = (changes("true", &[]), Nap::new());
    world.agents(&format!("touch $SUPERVISOR_CHANGE; {nap}; true"), PASS);
    let names = ["a", "b", "c", "d"];
    let mut runs =
        Vec::from(names.map(|name| start(&world, &["run", "Write it", "--route", "build", "--name", name, "--land"])));
    wait_for("the builders", || events(&world, "session-started").len() == 4);
    wait_for("the runs", || {
        nap.wake_all();
        runs.iter_mut().all(|run| run.try_wait().unwrap().is_some())
    });
    assert_eq!(landed(&world).split(' ').collect::<BTreeSet<_>>(), names.into());
    assert!(events(&world, "check-started").len() <= 2 * names.len());

    world.agents("touch $SUPERVISOR_CHANGE", PASS);
    world.policy("limits.checks = 8", &format!("if [ -e slow -a ! -e p -a ! -e q ]; then {nap}; fi; true"));
    write(world.new_change("slow", &[]).join("slow"), "");
    let mut first = start(&world, &["land", "--queue", "slow"]);
    nap.wait_until_asleep();
    write(world.dir.join("plan.toml"), "changes = [{name = 'p', task = 'P'}, {name = 'q', task = 'Q', after = ['p']}]");
    let mut plan = start(&world, &["run", "--plan", "../plan.toml", "--land"]);
    wait_for("the plan to be in the queue", || events(&world, "queue-joined").iter().any(|it| it["behind"] == "slow"));
    nap.wake();
    assert!([&mut first, &mut plan].iter_mut().all(|it| it.wait().unwrap().success()));
    assert!(landed(&world).ends_with("slow p q"));
}

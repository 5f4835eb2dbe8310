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

#[test]
fn what_a_change_ahead_mends_is_neither_waived_nor_left_out_behind_it() {
    let check = "test -e mends && ! test -e breaks";
    let waived = changes(check, &["mends", "breaks"]);
    waived.sup(&["verify", "breaks"]).exits(1);
    waived.sup(&["waive", "breaks", "tests"]).ok();

    let optional = World::new();
    optional.policy("", "true");
    let policy = optional.git(&["show", "main:supervisor.toml"]);
    let lint = format!("{policy}\n[[checks]]\nname = 'lint'\noptional = true\nrun = '{check}'\n");
    optional.commit(&[("supervisor.toml", &lint)]);
    for name in ["mends", "breaks"] {
        write(optional.new_change(name, &[]).join(name), "x\n");
    }

    for world in [waived, optional] {
        world.sup(&["land", "--queue", "mends", "breaks"]).exits(1).says("breaks: refused");
        assert_eq!(landed(&world), "mends");
    }
}

/// A queue whose front, `slow`, changes the first line of `lines` and is being checked until `nap` is woken.
fn held_up(world: &World, nap: &Nap) -> Child {
    world.commit(&[("lines", "1\n2\n3\n4\n5\n")]);
    world.policy("limits.checks = 8", &format!("if [ -e slow -a ! -e work ]; then {nap}; fi; true"));
    let slow = world.new_change("slow", &[]);
    write(slow.join("slow"), "");
    write(slow.join("lines"), "one\n2\n3\n4\n5\n");
    let landing = start(world, &["land", "--queue", "slow"]);
    nap.wait_until_asleep();
    landing
}

fn wait_behind_slow(world: &World) {
    wait_for("it to be in the queue", || events(world, "queue-joined").iter().any(|it| it["behind"] == "slow"));
}

#[test]
fn a_message_takes_a_change_out_of_the_queue_and_to_its_builder() {
    let run = ["run", "Write it", "--route", "build", "--name", "fix", "--land"];
    for args in [&run[..], &["run", "--plan", "../plan.toml", "--land"]] {
        let (world, nap) = (World::new(), Nap::new());
        world.agents("if grep -q ZEBRA; then touch zebra; fi; touch work", PASS);
        write(world.dir.join("plan.toml"), "changes = [{name = 'fix', task = 'Write it'}]");
        let (mut first, mut run) = (held_up(&world, &nap), start(&world, args));
        wait_behind_slow(&world);
        let mut message = start(&world, &["send", "fix", "ZEBRA"]);
        wait_for("the message", || events(&world, "message-sent").len() == 1);
        nap.wake();
        assert!([&mut first, &mut run, &mut message].iter_mut().all(|it| it.wait().unwrap().success()));
        assert!(landed(&world).ends_with("work zebra"), "{args:?}");
    }
}

#[test]
fn a_run_keeps_its_own_reviewer_in_the_queue() {
    let (world, nap) = (World::new(), Nap::new());
    let strict = serde_json::json!(["sh", "-c", format!("if grep -q one lines; then {BLOCK}; else {PASS}; fi")]);
    let agents = script_agent("builder", "touch work; sed -i s/5/five/ lines") + &script_agent("verifier", PASS);
    let profile = "[profiles.strict.roles]\nverifier.agent = 'strict'\n[agents.strict]\nkind = 'command'";
    world.user_config(&format!("{agents}{profile}\ncommand = {strict}"));
    let mut first = held_up(&world, &nap);
    let mut run = start(&world, &["run", "Write it", "--route", "build", "--profile", "strict", "--land"]);
    wait_behind_slow(&world);
    nap.wake();
    assert_eq!([&mut first, &mut run].map(|it| it.wait().unwrap().code()), [Some(0), Some(1)]);
    assert_eq!(landed(&world), "lines slow");
}

#[test]
fn a_builder_without_attempts_is_not_said_to_be_at_work() {
    let world = World::new();
    world.policy("limits.attempts = 1", "! grep bad value");
    world.agents("echo bad > value", PASS);
    world.run(&[]).exits(1);
    assert!(!world.sup(&["land", "--queue", "fix"]).exits(1).stdout.contains("at work"));
}

//! Runs of the user's own plan: validation, scheduling, the merge queue, and landing whole.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;

use crate::runs::IS_BASE;
use crate::support::*;

/// Each builder writes a file of its change's name, and then does what `cases` of a shell's `case` say.
fn team(cases: &str, settings: &str, check: &str) -> World {
    let world = World::new();
    world.agents(&format!("echo ok > $SUPERVISOR_CHANGE; case $SUPERVISOR_CHANGE in {cases} esac"), PASS);
    world.policy(settings, check);
    world
}

/// Each change is its name, then perhaps a line break and more settings.
fn plan(changes: &[&str]) -> String {
    let table = |change: &&str| {
        let (name, settings) = change.split_once('\n').unwrap_or((change, ""));
        format!("[[changes]]\nname = '{name}'\ntask = 'Write {name}'\n{settings}\n")
    };
    changes.iter().map(table).collect()
}

fn run(world: &World, plan: &str, options: &[&str]) -> Done {
    write(world.dir.join("plan.toml"), plan);
    world.sup(&[&["run", "--plan", "../plan.toml"], options].concat())
}

fn events(world: &World) -> Vec<Value> {
    world.sup(&["log", "--json"]).ok().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn states(world: &World) -> String {
    let word = |it: &Value| format!("{}:{}", it["name"].as_str().unwrap(), it["state"].as_str().unwrap());
    world.status()["changes"].as_array().unwrap().iter().map(word).collect::<Vec<_>>().join(" ")
}

fn worktree(world: &World, name: &str) -> PathBuf {
    world.change(name)["worktree"].as_str().unwrap().into()
}

/// Lands the run, as `count` commits that each passed on its own tree, in one move of the branch.
#[track_caller]
fn land_whole(world: &World, count: usize) {
    let (before, moves) = (world.git(&["rev-parse", "main"]), world.git(&["reflog", "main"]).lines().count());
    let digest = world.sup(&["gate-check", "r1", "--json"]).ok().json()["diff_sha256"].as_str().unwrap().to_owned();
    world.sup(&["resume", "r1"]).ok().says(&format!("supervisor land r1 --digest {}", &digest[..8]));
    world.sup(&["land", "r1", "--digest", &digest]).ok();
    assert_eq!(world.git(&["reflog", "main"]).lines().count(), moves + 1);
    assert_eq!(world.git(&["status", "--porcelain"]), "");

    let events = events(world);
    let passes = events.iter().filter(|it| it["kind"] == "check-finished" && it["failure"].is_null());
    let passed: BTreeSet<_> = passes.map(|it| it["tree"].as_str().unwrap()).collect();
    let trees = world.git(&["log", "--format=%T", &format!("{before}..main")]);
    assert_eq!(trees.lines().filter(|tree| passed.contains(tree)).count(), count);
    assert_eq!(trees.lines().count(), count);
}

#[test]
fn an_invalid_plan_creates_nothing() {
    let world = team("", "", "true");
    world.new_change("taken", &[]);
    let all_but_checks = || Vec::from_iter(events(&world).into_iter().filter(|it| it["kind"] != "check-remembered"));
    let state = || (all_but_checks(), world.git(&["for-each-ref"]), world.git(&["worktree", "list"]));
    let before = state();
    for (changes, complaint) in [
        (&[][..], "it has 0 changes"),
        (&["a\nafter = ['b']", "b\nafter = ['a']"], "a after b after a"),
        (&["a\nafter = ['ghost']"], "unknown change `ghost`"),
        (&["a\nowns = ['src']", "b\nowns = ['src/*.rs']"], "which overlap"),
        (&["a\nowns = ['../up']"], "not relative"),
        (&["a", "a"], "two changes are called `a`"),
        (&["a", "r1"], "r1"),
        (&["a", "../b"], "../b"),
        (&["a\naftr = ['b']", "b"], "`after`"),
        (&["a\nroute = 'scenic'"], "scenic"),
        (&["a", "taken"], "already a change called `taken`"),
        (&["a\ncriteria = [{ run = 'test -e value', new = true }]"], "passes already"),
    ] {
        run(&world, &plan(changes), &[]).exits(2).says(complaint);
    }
    assert_eq!(state(), before);
}

#[test]
fn a_plan_meets_its_criteria_and_lands_whole_on_a_target_that_moves() {
    let (world, nap) = (team("", "", "true"), Nap::new());
    let builder = format!(
        "echo $SUPERVISOR_ATTEMPT > $SUPERVISOR_CHANGE; case $SUPERVISOR_CHANGE in a) {nap};; c) cp a c;; esac"
    );
    world
        .agents(&format!("{builder}; true"), &format!("[ $SUPERVISOR_CHANGE != b ] || grep -q 'reads well' && {PASS}"));
    let changes =
        plan(&["a", "b\ncriteria = ['It reads well', { run = 'grep -x 2 b', new = true }]", "c\nafter = ['a']"]);
    run(&world, &format!("\u{feff}{}", changes.replace('\n', "\r\n")), &["--jobs", "1", "--detach"]).ok();
    nap.wait_until_asleep();
    assert_eq!(states(&world), "a:building b:pending c:pending");
    assert_eq!(world.git(&["worktree", "list"]).lines().count(), 2);
    world.sup(&["land", "r1"]).exits(2).says("being worked on");
    world.commit(&[("during", "x\n")]);
    nap.wake();
    world.sup(&["resume", "r1"]).ok();

    world.sup(&["diff", "r1"]).ok().says("+++ b/a").says("+++ b/b").says("+++ b/c");
    assert!(!world.sup(&["diff", "c"]).ok().stdout.contains("b/a"));
    assert!(!world.sup(&["log", "c"]).ok().stdout.contains("criterion"));
    world.sup(&["gate-check", "b"]).ok().says("criterion 2");
    world.sup(&["land", "a"]).exits(2).says("supervisor land r1");
    world.sup(&["land", "r1", "--digest", "00000000"]).exits(1).says("read it again");

    world.commit(&[("afterwards", "x\n")]);
    assert_eq!(world.refusals("r1"), ["stale-evidence"]);
    world.sup(&["land", "r1"]).exits(1).says("supervisor resume r1");
    world.sup(&["resume", "r1"]).ok();
    write(world.repo.join("c"), "the user's own\n");
    world.sup(&["land", "r1"]).exits(2);
    assert!(!world.repo.join("a").exists());
    std::fs::remove_file(world.repo.join("c")).unwrap();
    land_whole(&world, 3);
    assert_eq!(world.git(&["show", "main:b", "main:c"]), "2\n1");
    assert_eq!(["a", "b", "c"].map(|name| world.change(name)["reviews"].clone()), [1, 1, 1]);
    assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_failure_stops_only_its_dependents_and_each_remedy_gets_the_run_going() {
    side_by_side(["send", "verify", "rm", "target", "override"], |remedy| {
        let world =
            team("a) grep -q 'try harder' || echo bad > a;;", "limits.attempts = 1", "test -e lax || ! grep -s bad a");
        run(&world, &plan(&["a", "b\nafter = ['a']", "c"]), &[]).exits(1).says("not accepted: a; held up: b");
        assert_eq!(states(&world), "a:failed b:pending c:accepted");
        world.sup(&["land", "r1", "--override", "hurry"]).exits(1).says("b has not been built");
        match remedy {
            "send" => _ = world.sup(&["send", "a", "try harder"]).ok(),
            "verify" => {
                write(worktree(&world, "a").join("a"), "mended\n");
                world.sup(&["verify", "a"]).ok();
            }
            "target" => world.commit(&[("lax", "")]),
            "rm" => {
                world.sup(&["change", "rm", "a"]).ok();
                world.sup(&["resume", "r1"]).exits(1).says("removed change: b (after a)");
                world.sup(&["change", "rm", "b"]).ok();
            }
            _ => {
                world.sup(&["change", "rm", "b"]).ok();
                world.sup(&["land", "r1", "--override", "hurry", "--branch", "pr"]).ok();
                return assert_eq!(world.git(&["diff", "--name-only", "main", "pr"]), "a\nc");
            }
        }
        world.sup(&["resume", "c"]).ok();
        land_whole(&world, if remedy == "rm" { 1 } else { 3 });
    });
}

#[test]
fn what_fails_only_in_combination_goes_back_as_a_repair() {
    let conflict = "*) if grep -q '<<<<' value; then echo both; else echo $SUPERVISOR_CHANGE; fi > new; mv new value;;";
    let clash = "*) if [ $SUPERVISOR_ATTEMPT = 2 ]; then test -e a -a -e b && echo both > value; fi;;";
    side_by_side([(conflict, "true"), (clash, "! test -e a -a -e b || grep both value")], |(cases, check)| {
        let world = team(cases, "", check);
        run(&world, &plan(&["a", "b"]), &[]).ok().says("goes back to its builder");
        land_whole(&world, 2);
        assert_eq!(world.git(&["show", "main:value"]), "both");
    });
}

#[test]
fn a_stacked_change_that_is_edited_or_removed_is_proved_again() {
    let world = team("", "", "true");
    run(&world, &plan(&["a", "b", "c"]), &["--jobs", "1"]).ok();
    write(worktree(&world, "a").join("a"), "edited\n");
    world.sup(&["land", "r1"]).exits(1).says("stale-evidence");
    world.sup(&["resume", "r1"]).ok();
    assert_eq!(["a", "b", "c"].map(|name| world.change(name)["reviews"].clone()), [2, 1, 1]);
    world.sup(&["change", "rm", "c"]).ok();
    land_whole(&world, 2);
    assert_eq!(world.git(&["show", "main:a"]), "edited");
}

#[test]
fn a_protected_path_holds_one_change_for_the_diff_that_the_user_was_shown() {
    let world = team("a) sed -i 1s/1/a/ long; echo x > .envrc;; b) sed -i 9s/9/b/ long;;", "", "true");
    world.commit(&[("long", "1\n2\n3\n4\n5\n6\n7\n8\n9\n")]);
    let mut printed = run(&world, &plan(&["a", "b"]), &[]).exits(3);
    assert_eq!(states(&world), "a:waiting b:accepted");
    // On top of b it is another diff, and needs the user's word again.
    for status in [3, 0] {
        let digest = printed.stdout.split("approve a --digest ").nth(1).unwrap().split('`').next().unwrap();
        world.sup(&["approve", "a", "--digest", digest]).ok();
        printed = world.sup(&["resume", "r1"]).exits(status);
    }
    land_whole(&world, 2);
}

#[test]
fn checks_wait_for_a_lease_which_ends_with_a_cancelled_holder() {
    side_by_side([("limits.checks = 1", ""), ("limits.checks = 4", "exclusive = 'db'")], |(limit, exclusive)| {
        let (world, naps) = (team("", "", "true"), [Nap::new(), Nap::new()]);
        let check = format!("if [ -e a ]; then {}; elif [ -e b ]; then {}; fi; true", naps[0], naps[1]);
        world.commit(&[("supervisor.toml", &format!("{limit}\n[[checks]]\nname = 't'\nrun = '{check}'\n{exclusive}"))]);
        run(&world, &plan(&["a", "b"]), &["--detach"]).ok();
        wait_for("a check", || states(&world) == "a:checking b:checking" && naps.iter().any(Nap::is_sleeping));
        let (holder, other) = if naps[0].is_sleeping() { ("a", &naps[1]) } else { ("b", &naps[0]) };
        assert!(!other.is_sleeping());
        world.sup(&["cancel", holder]).ok().says(&format!("change rm {holder}"));
        other.wake();
        world.sup(&["resume", "r1"]).exits(1).says(&format!("cancelled: {holder}"));
        world.sup(&["change", "rm", holder]).ok();
        world.sup(&["resume", "r1"]).ok();
    });
}

#[test]
fn identical_work_runs_once() {
    let (world, nap) = (World::new(), Nap::new());
    world.policy("limits.attempts = 1", &format!("{IS_BASE} || {nap}; false"));
    run(&world, &plan(&["a", "b"]), &["--detach"]).ok();
    wait_for("both to want the check", || states(&world) == "a:checking b:checking");
    nap.wake();
    wait_for("both to have its result", || states(&world) == "a:failed b:failed");
}

#[test]
fn a_run_that_was_cut_short_goes_on_where_it_was() {
    side_by_side(["stop", "crash", "cancel"], |how| {
        let nap = Nap::new();
        let world = team(&format!("b) [ -e begun ] || {{ touch begun; {nap}; }};;"), "", "true");
        run(&world, &plan(&["a", "b", "c"]), &["--jobs", "1", "--detach"]).ok();
        nap.wait_until_asleep();
        match how {
            "stop" => _ = world.sup(&["stop"]).ok(),
            "crash" => world.crash(),
            _ => {
                world.sup(&["cancel", "r1"]).ok().says("send CHANGE");
                world.sup(&["resume", "r1"]).exits(1);
                assert_eq!(states(&world), "a:accepted b:cancelled c:cancelled");
                world.sup(&["send", "b", "go on"]).ok();
            }
        }
        wait_for("the builder to end", || !nap.is_sleeping());
        world.sup(&["resume", "r1"]).ok();
        land_whole(&world, 3);
        assert_eq!(world.change("a")["reviews"], 1);
    });
}

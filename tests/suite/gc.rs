//! Freeing disk space.

use std::fs;

use serde_json::Value;

use crate::runs::{CHECK, GOOD, events, worktree};
use crate::support::*;

const HISTORY: &str = "the target's history";

/// What is freed, or would be.
fn freed(world: &World, options: &[&str]) -> Vec<String> {
    let report = world.sup(&[&["gc", "--json"], options].concat()).ok().json();
    let items = report["items"].as_array().unwrap().iter().filter(|item| item["kept"].is_null());
    items.map(|item: &Value| item["what"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn only_what_has_landed_unchanged_is_freed() {
    let world = World::new();
    world.policy("", "true");
    let places = ["clean", "edited", "cluttered", "unlanded"].map(|name| {
        let place = world.new_change(name, &[]);
        write(place.join(name), "x");
        world.sup(&["verify", name]).ok();
        (name != "unlanded").then(|| world.sup(&["land", name]).ok());
        place
    });
    write(places[1].join("later"), "x");
    write(places[2].join("notes.cache"), "x");
    let log = world.sup(&["log"]).ok().stdout;

    let shown = world.sup(&["gc", "--dry-run"]).ok();
    shown.says("KiB").says("edited since it landed").says("it holds notes.cache").says("accepted, and not landed");
    assert_eq!(freed(&world, &["--dry-run", "--all"]), ["worktree of clean", HISTORY]);
    assert!(places[0].exists() && world.sup(&["log"]).ok().stdout == log);

    assert_eq!(freed(&world, &["--all"]), ["worktree of clean", HISTORY]);
    assert_eq!(places.map(|place| place.exists()), [false, true, true, true]);
    assert_eq!(world.git(&["show", "refs/supervisor/clean:clean"]), "x");
    assert_eq!(world.refusals("unlanded"), [""; 0]);
}

#[test]
fn warm_layers_go_when_they_are_old_or_on_request_but_never_from_under_a_check() {
    let (world, nap) = (World::new(), Nap::new());
    world.policy(
        "install = 'echo x > deps.cache'",
        &format!("! grep -q slow other || {nap}; cat deps.cache && {CHECK}"),
    );
    world.agents(GOOD, PASS);
    world.run(&[]).ok();
    assert_eq!(freed(&world, &[]), [""; 0]);
    world.shell("touch -d '8 days ago' ~/.local/state/supervisor/*/warm/*/*/label.json");
    assert_eq!(freed(&world, &[]), ["warm dependencies"]);

    write(worktree(&world).join("other"), "slow");
    std::thread::scope(|scope| {
        scope.spawn(|| world.sup(&["verify", "fix"]).ok());
        nap.wait_until_asleep();
        world.sup(&["gc", "--all"]).ok().says("kept: in use");
        nap.wake();
    });
    assert_eq!(freed(&world, &["--all"]), ["warm dependencies", HISTORY]);
    assert_eq!(world.refusals("fix"), [""; 0]);
}

const ANY_AGE: [&str; 2] = ["--older-than", "0s"];

fn kept_refs(world: &World) -> String {
    world.git(&["for-each-ref", "--format=%(refname)", "refs/supervisor", "refs/supervisor-history"])
}

#[test]
fn git_objects_count_for_as_long_as_only_our_refs_reach_them() {
    let world = World::new();
    let bytes = |what: &str| {
        let report = world.sup(&["gc", "--json", "--dry-run"]).ok().json();
        let item = report["items"].as_array().unwrap().iter().find(|item| item["what"] == what).cloned();
        item.map_or(0, |item| item["bytes"].as_u64().unwrap())
    };
    world.edited_change("echo good > value; head -c 300000 /dev/urandom > noise");
    world.sup(&["verify", "fix"]).ok();
    assert!((300_000..320_000).contains(&bytes("snapshots in git")));
    world.sup(&["land", "fix"]).ok();
    world.commit_script("rm noise");
    assert!(bytes("snapshots in git") < 1000);

    world.shell("cd ~/.local/state/supervisor/*/; mkdir private/stray; head -c 300000 /dev/urandom > private/stray/x");
    assert!(bytes("other files") >= 300_000);

    write(world.repo.join(".git/refs/heads/broken"), "1".repeat(40));
    world.sup(&["gc"]).ok().says("git cannot measure them");
}

#[test]
fn the_record_of_finished_work_is_dropped_by_age_and_what_is_left_still_holds() {
    let world = World::new();
    world.policy("", &format!("echo log of $(cat value other); {CHECK}"));
    world.agents("echo working >&2; grep -q bad value && echo good > value || echo bad > value; echo Did it.", PASS);
    let start = world.git(&["rev-parse", "main"]);
    world.run(&["--land"]).ok();
    let open = world.new_change("open", &[]);
    write(open.join("value"), "worse\n");
    world.sup(&["verify", "open"]).exits(1);
    let report = world.sup(&["report", "fix"]).ok().stdout;
    let is_stored = |text: &str| !world.files_with("repo/.git/supervisor/blobs", text).is_empty();

    let old = ["old snapshots, which `git gc` then prunes", "old logs and prompts", "old transcripts"];
    assert_eq!(freed(&world, &["--older-than", "1d"]), [""; 0]);
    assert_eq!(freed(&world, &["--older-than", "0s", "--dry-run"]), old);
    assert!(is_stored("log of bad") && kept_refs(&world).contains("/fix"));
    assert_eq!(freed(&world, &ANY_AGE), old);
    assert_eq!(freed(&world, &ANY_AGE), [""; 0]);
    assert!(!is_stored("log of bad") && !kept_refs(&world).contains("/fix"));
    // One is the open change's, and the other is remembered for the target's tip.
    assert!(is_stored("log of worse") && is_stored("log of good") && kept_refs(&world).contains("/open"));
    world.git(&["gc", "--quiet", "--prune=now"]);

    world.sup(&["log", "--verify"]).ok().says("that gc dropped");
    world
        .sup(&["gate-check", "--range", &format!("{start}..main"), "--signer", world.sup(&["key"]).ok().stdout.trim()])
        .ok();
    assert_eq!(world.sup(&["report", "fix"]).ok().stdout, report);
    world.sup(&["diff", "fix"]).ok().says("+good");
    world.sup(&["log", "--session", "s1"]).ok().says("has dropped this output").says("Did it.");
    world.sup(&["attach", "fix"]).ok().says("has dropped this transcript");
    world.sup(&["export", "--blobs"]).ok().says(r#"{"type":"dropped""#);
    world.sup(&["fork", "fix", "--attempt", "2"]).exits(2).says("no longer has the snapshot");

    // A result that has lost its log is not recalled.
    write(open.join("value"), "bad\n");
    world.sup(&["verify", "open"]).exits(1).says("log of bad");
    world.sup(&["log", "--verify"]).ok();
}

#[test]
fn a_plan_that_has_landed_leaves_no_ref_once_it_is_old() {
    let world = World::new();
    world.policy("", "true");
    world.agents("echo x > $SUPERVISOR_CHANGE", PASS);
    let change =
        |name, after| format!("[[changes]]\nname = '{name}'\ntask = 'x'\nowns = ['{name}']\nafter = {after}\n");
    write(world.dir.join("plan.toml"), change("one", "[]") + &change("two", "['one']"));
    world.sup(&["run", "--plan", "../plan.toml"]).ok();
    assert_eq!(freed(&world, &ANY_AGE), [""; 0]);
    world.sup(&["land", "r1"]).ok();
    world.sup(&[&["gc"], &ANY_AGE[..]].concat()).ok();
    assert_eq!(kept_refs(&world), "");
    world.sup(&["log", "--verify"]).ok();
}

#[test]
fn an_output_that_is_lost_or_altered_does_not_pass_for_a_dropped_one() {
    let world = World::new();
    world.run(&["--land"]).ok();
    let hash = events(&world, "session-started")[0]["prompt"].as_str().unwrap().to_owned();
    let prompt = world.repo.join(".git/supervisor/blobs").join(hash);
    write(&prompt, "altered");
    world.sup(&[&["gc"], &ANY_AGE[..]].concat()).ok().says("old logs and prompts");
    world.sup(&["log", "--verify"]).exits(1).says("has been altered");

    fs::remove_file(&prompt).unwrap();
    let dropping = events(&world, "outputs-dropped")[0]["seq"].to_string();
    std::os::unix::fs::symlink(dropping, prompt.with_extension("dropped")).unwrap();
    world.sup(&["log", "--verify"]).exits(1).says("is missing");
}

#[test]
fn work_that_exists_nowhere_else_is_dropped_only_by_force() {
    let world = World::new();
    world.policy("", "true");
    world.agents(&format!("echo idea > other; git stash -q; {GOOD}"), PASS);
    world.run(&["--land"]).ok();
    for name in ["removed", "reset", "open"] {
        write(world.new_change(name, &[]).join(name), name);
        world.sup(&["verify", name]).ok();
    }
    world.sup(&["change", "rm", "removed"]).ok();
    world.sup(&["land", "reset"]).ok();
    world.git(&["reset", "--quiet", "--hard", "main~"]);

    world.sup(&[&["gc"], &ANY_AGE[..]].concat()).ok().says("unlanded work of fix, removed").says("--force");
    let refs = kept_refs(&world);
    for kept in ["fix/builder-", "supervisor/removed", "supervisor/reset", "supervisor/open"] {
        assert!(refs.contains(kept), "{kept} is not in {refs}");
    }
    assert!(!refs.contains("fix/snapshot-"), "{refs}");

    world.sup(&["gc", "--force"]).exits(2).says("--older-than");
    world.sup(&[&["gc", "--force"], &ANY_AGE[..]].concat()).ok();
    assert!(kept_refs(&world).lines().all(|name| name.contains("/open")));
    assert_eq!(world.git(&["show", "refs/supervisor/open:open"]), "open");
}

#[test]
fn undo_keeps_the_work_of_a_change_whose_snapshots_were_dropped() {
    let world = World::new();
    world.run(&["--land"]).ok();
    freed(&world, &ANY_AGE);
    world.git(&["gc", "--quiet", "--prune=now"]);
    world.sup(&["undo", "fix"]).ok();
    world.git(&["reflog", "expire", "--expire=now", "--all"]);
    world.git(&["gc", "--quiet", "--prune=now"]);
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.git(&["show", "main:value"]), "good");
}

#[test]
fn nothing_of_a_landed_plan_passes_for_unlanded_work() {
    let world = World::new();
    world.policy("", "true");
    world.agents("touch $SUPERVISOR_CHANGE", PASS);
    let change = |name| format!("[[changes]]\nname = '{name}'\ntask = 'Add it'\nowns = ['{name}']\n");
    write(world.dir.join("plan.toml"), ["a", "b", "c"].map(change).concat());
    world.sup(&["run", "--plan", "../plan.toml", "--land"]).ok();
    assert!(!world.sup(&[&["gc"], &ANY_AGE[..]].concat()).ok().stdout.contains("unlanded"));
    assert_eq!(world.shell("git for-each-ref 'refs/supervisor*/**'"), "");
}

//! Freeing disk space.

use serde_json::Value;

use crate::runs::{CHECK, GOOD, worktree};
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

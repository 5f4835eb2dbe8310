//! The demo, which fails by itself when a step does not exit as its story says.

use std::fs;

use crate::support::*;

fn demo(world: &mut World, program: &str, argument: &str) -> Done {
    let scratch = world.dir.join("scratch space");
    fs::create_dir(&scratch).unwrap();
    world.env.insert("TMPDIR".to_owned(), scratch.display().to_string());
    let done = Done::of(&mut world.command(program, &[argument]), b"");
    assert_eq!(fs::read_dir(scratch).unwrap().count(), 0, "the demo cleans up");
    done
}

#[test]
fn the_demo_tells_its_story_and_leaves_the_users_things_alone() {
    let mut world = World::new();
    world.user_config("not even TOML");
    for (name, path) in [("XDG_CONFIG_HOME", world.home.join(".config")), ("GIT_DIR", world.repo.join(".git"))] {
        world.env.insert(name.to_owned(), path.display().to_string());
    }
    let refs = world.git(&["for-each-ref"]);

    let shown = demo(&mut world, env!("CARGO_BIN_EXE_supervisor"), "demo").ok().stdout;
    let mut rest = shown.as_str();
    for beat in [
        "agents are scripted",
        "blocking F1 at pages.sh:5: ./pages.sh 0 10 prints 1, and should print 0",
        "open-finding",
        "resolved: F1",
        "fix: accepted",
        "stale-evidence",
        "fix: accepted",
        "fix: landed on main",
        "Diff-SHA256: ",
        "\n2\n0\n",
    ] {
        rest = rest.split_once(beat).unwrap_or_else(|| panic!("no {beat:?} in its place in\n{shown}")).1;
    }
    assert_eq!(world.git(&["for-each-ref"]), refs);
    assert!(!world.home.join(".local").exists());
}

#[test]
fn the_demo_fails_when_a_step_exits_otherwise_than_it_says() {
    demo(&mut World::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/demo/run.sh"), "/bin/true")
        .exits(1)
        .says("expected exit status 1 from that command, and got 0");
}

//! Projects that have no supervisor.toml: those whose commands can be told, and those that have yet to be written.

use std::fs;

use serde_json::json;

use crate::runs::{assert_has, events, prompts};
use crate::support::*;

fn unconfigured(files: &[(&str, &str)]) -> World {
    let world = World::new();
    fs::remove_file(world.repo.join("supervisor.toml")).unwrap();
    world.commit(files);
    world
}

/// With a planner that proposes `commands`.
fn blank(commands: serde_json::Value) -> World {
    let world = World::new();
    world.commit_script("git rm -rq .; echo '# Soon' > README.md");
    let plan = json!({"commands": commands, "changes": [{"name": "start", "task": "Start it"}]});
    world.agents("echo 'grep -qx good value' > test.sh; echo good > value; touch manifest", PASS);
    world.amend_config(&script_agent("planner", &format!("echo '{plan}'")));
    world
}

#[test]
fn detected_commands_are_named_and_come_from_the_target_alone() {
    let world = unconfigured(&[("Makefile", "test:\n\tgrep -qx good value\n")]);
    write(world.repo.join("go.mod"), "module uncommitted");
    world.agents("echo bad > value; echo 'checks = []' > supervisor.toml", PASS);
    world.run(&[]).exits(1).says("these apply: check tests `make test`. `supervisor init`");
    assert!(world.refusals("fix").contains(&"check-failed".to_owned()));
}

#[test]
fn a_project_in_a_subdirectory_is_found_from_anywhere() {
    let package = "\u{feff}{\r\n\"scripts\": {\"test\": \"grep -qx good value\"}}\r\n";
    let mut world = unconfigured(&[("apps/my web/package.json", package), ("examples/Makefile", "test:\n\tfalse")]);
    world.add_node();
    world.agents("echo good > 'apps/my web/value'", PASS);
    let mut run = world.supervisor(&["run", "mend it", "--land"]);
    Done::of(run.current_dir(world.repo.join("apps/my web")), b"")
        .ok()
        .says("(cd './apps/my web' && CI=true npm test)");
    assert_eq!(world.git(&["diff", "--name-only", "main~", "main"]), "apps/my web/value");
}

#[test]
fn init_writes_down_what_was_detected_so_that_evidence_still_holds() {
    let world = unconfigured(&[("it's \"here\"/Makefile", "test:\n\tgrep -qx good ../value\n")]);
    world.verified_change();
    world.sup(&["init"]).ok().says("make test");
    assert_has(&fs::read_to_string(world.repo.join("supervisor.toml")).unwrap(), "# install = ");
    assert!(!world.sup(&["gate-check", "fix"]).ok().stderr.contains("these apply"));
    world.sup(&["init"]).exits(2).says("already");
}

#[test]
fn with_nothing_to_detect_nothing_is_accepted_even_after_init() {
    let world = unconfigured(&[("package.json", r#"{"scripts": {"test": "echo none yet"}}"#)]);
    world.run(&[]).exits(2).says("names no checks").says("supervisor init");
    world.sup(&["init"]).ok().says("found no tests");
    world.edited_change("echo good > value");
    world.sup(&["verify", "fix"]).exits(1).says("no-checks");
}

#[test]
fn a_new_project_gets_the_checks_that_its_plan_proposes_once_the_user_agrees() {
    let world = blank(json!({"install": "cp manifest deps.cache", "checks": [{"name": "tests", "run": "sh test.sh"}]}));
    world.run(&[]).exits(2).says("names no checks");
    let asked = world.sup(&["run", "write a program", "--name", "fix"]).exits(3);
    asked.says("Q1").says("install `cp manifest deps.cache`; check tests `sh test.sh`");
    assert_has(&prompts(&world, "planner")[0], "Propose them under `commands`");
    assert_eq!(prompts(&world, "builder").len(), 0);

    world.sup(&["answer", "Q1", "perhaps"]).exits(2).says("`yes` or `no`");
    world.sup(&["answer", "Q1", "yes"]).ok();
    world.sup(&["resume", "r1"]).ok();
    assert_eq!(
        world.judgement()["checks"],
        json!([{"name": "tests", "standing": "passed", "tests": {"counts": null, "lost": null, "new": 0, "repeats": 0}}])
    );
    world.sup(&["land", "fix"]).ok();
}

#[test]
fn a_new_project_is_not_built_on_checks_that_were_refused_or_never_proposed() {
    let world = blank(json!({"checks": [{"name": "tests", "run": "true"}]}));
    world.sup(&["run", "write a program"]).exits(3);
    world.sup(&["answer", "Q1", "no"]).ok();
    world.sup(&["resume", "r1"]).exits(2).says("names no checks");
    assert_eq!(events(&world, "session-started").len(), 1);

    for (commands, fault) in [(json!(null), "must propose `commands`"), (json!({"checks": []}), "at least one check")] {
        blank(commands).sup(&["run", "write a program"]).exits(1).says(fault);
    }
}

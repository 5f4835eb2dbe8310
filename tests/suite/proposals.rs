//! `init --propose`: an agent's commands, tried on the target and put to the user.

use std::fs;

use serde_json::json;

use crate::runs::{assert_has, by_attempt, events, prompts};
use crate::support::*;

/// With a planner that proposes each of `checks` in turn, after an `install`.
fn proposing(checks: &[&str]) -> World {
    let world = World::new();
    fs::remove_file(world.repo.join("supervisor.toml")).unwrap();
    world.commit(&[("run-tests", "test -e deps.cache && test -e value")]);
    let answer = |run: &&str| {
        let lint = json!({"name": "lint", "run": "false", "optional": true});
        let commands = json!({"install": "touch deps.cache", "checks": [{"name": "tests", "run": run}, lint]});
        format!("echo '{}'", json!({"commands": commands, "changes": []}))
    };
    let answers: Vec<_> = checks.iter().map(answer).collect();
    world.amend_config(&script_agent("planner", &by_attempt(&answers.iter().map(String::as_str).collect::<Vec<_>>())));
    world
}

#[test]
fn commands_that_fail_go_back_and_those_that_work_are_written_after_a_yes() {
    let world = proposing(&["echo no rule; false", "sh run-tests"]);
    let asked = world.sup(&["init", "--propose"]).exits(3);
    asked.says("check tests `sh run-tests`").says("these do not pass: lint").says("`supervisor init` writes them");
    assert_has(&prompts(&world, "planner")[1], "no rule");
    assert!(!world.repo.join("supervisor.toml").exists());

    world.sup(&["answer", "Q1", "yes"]).ok();
    world.sup(&["init"]).ok().says("install `touch deps.cache`");
    world.verified_change();
    assert_eq!(world.judgement()["checks"][1]["standing"], "left-out");
}

#[test]
fn commands_that_were_refused_or_never_started_are_not_written() {
    let world = proposing(&["sh run-tests"]);
    world.sup(&["init", "--propose"]).exits(3);
    world.sup(&["answer", "Q1", "no"]).ok();
    world.sup(&["init"]).ok().says("found no tests");

    let world = proposing(&["no-such-runner", "no-such-runner"]);
    world.sup(&["init", "--propose"]).exits(1).says("no program `no-such-runner`");
    assert_eq!(events(&world, "asked").len(), 0);
}

#[test]
fn commands_are_tried_without_the_users_ignored_files() {
    let world = proposing(&["! test -e key.cache"]);
    world.commit(&[(".worktreeinclude", "key.cache")]);
    write(world.repo.join("key.cache"), "mine");
    world.sup(&["trust"]).ok();
    world.sup(&["init", "--propose"]).exits(3).says("check tests passes on the base");
}

#[test]
fn a_detected_command_that_runs_none_of_the_tests_is_a_broken_environment() {
    let demo = [("Makefile", "test:\n\tsh demo.sh\n"), ("demo.sh", "true"), ("tests/test_value.c", "int main() {}")];
    let case = "import absent, unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n";
    side_by_side([&demo[..], &[("tests/test_a.py", case)]], |files| {
        let world = World::new();
        fs::remove_file(world.repo.join("supervisor.toml")).unwrap();
        world.commit(files);
        world.run(&[]).exits(2).says("runs none of the project's tests").says("--propose");
        assert_eq!(events(&world, "session-started").len(), 0);
    });
}

#[test]
fn the_gate_and_the_report_say_that_the_projects_ci_does_more() {
    let world = World::new();
    let workflow = "on: [push]\njobs:\n  lint:\n    steps:\n      - run: ./scripts/lint.sh\n";
    world.commit(&[(".github/workflows/ci.yml", workflow)]);
    world.run(&[]).ok();
    world.sup(&["gate-check", "fix"]).ok().says("not run: 1 step of the project's CI");
    world.sup(&["report", "r1"]).ok().says("**Not run:** 1 step").says("lint.sh");
}

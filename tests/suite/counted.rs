//! Tests by name, through real runners. The rules themselves are tables in `src/workflow` and `src/runners`.

use crate::runs::{assert_has, by_attempt, events, prompts};
use crate::support::*;

/// Its first test also shows that no hook is left in a test's environment.
const SUITE: &str = "import os, unittest
class Files(unittest.TestCase):
    def test_environment(self):
        self.assertNotIn('test-hooks', str(os.environ))
    def test_other(self):
        self.assertNotIn('broken', open('other').read())
";

fn add_test(body: &str) -> String {
    format!(
        "printf 'import os, unittest\\nclass New(unittest.TestCase):\\n    def test_new(self): {body}\\n' > test_new.py"
    )
}

fn world_with(suite: &str) -> World {
    let world = World::new();
    world.commit(&[("test_files.py", suite), ("Makefile", "test:\n\tpython3 -B -m unittest\n")]);
    world.policy("", "make test");
    world
}

#[test]
fn tests_are_counted_under_a_wrapper_and_trials_and_repeats_run_only_the_new_ones() {
    let world = world_with(SUITE);
    let good =
        format!("echo fine > other; echo good > value; {}", add_test(r#"assert "good" in open("value").read()"#));
    world.agents(&by_attempt(&["echo broken > other", &good]), PASS);
    world.run(&[]).ok();
    assert_has(&prompts(&world, "builder")[1], "FAILED test_files.Files::test_other\nTraceback");
    world
        .sup(&["gate-check", "fix"])
        .ok()
        .says("3 passed, 1 new, 0 lost; the new repeated")
        .says("fail before it and pass after (test_new.New::test_new)");
    assert_eq!(events(&world, "trial-finished")[0]["tests"]["passed"], 0);
    assert_eq!(events(&world, "base-checked").len(), 1);
    world.sup(&["land", "fix"]).ok();
    let range = world.sup(&[
        "gate-check",
        "--range",
        "main~..main",
        "--signer",
        world.sup(&["key"]).ok().stdout.trim(),
        "--json",
    ]);
    assert_has(&range.ok().json().to_string(), r#""lost":0,"new":1,"passed":3"#);
}

#[test]
fn a_waiver_leaves_the_other_tests_in_force_and_a_reviewer_is_asked_about_a_lost_one() {
    let world = world_with(&format!("{SUITE}    def test_red(self): self.fail()\n"));
    let worktree = world.edited_change("echo good > value");
    world.sup(&["verify", "fix"]).exits(1).says("supervisor waive fix tests");
    world.sup(&["waive", "fix", "tests"]).ok();
    world.shell_in(&worktree, "echo broken > other");
    world.sup(&["verify", "fix"]).exits(1).says("not test_files.Files::test_other");
    world.shell_in(&worktree, "sed -i '/def test_other/,+1d' test_files.py");
    world.sup(&["verify", "fix"]).exits(1);
    assert_eq!(world.refused_paths("protected-path"), ["test_files.Files::test_other"]);
    assert_has(&prompts(&world, "verifier")[0], "with it no longer run");
}

#[test]
fn a_new_test_that_comes_and_goes_is_refused() {
    let world = world_with(SUITE);
    world.edited_change(&add_test(r#"open("runs.cache", "a").write("x"); assert os.path.getsize("runs.cache") != 3"#));
    world.sup(&["verify", "fix"]).exits(1).says("test_new.New::test_new is new and flaky");
}

#[test]
fn a_new_test_may_be_one_that_only_an_optional_check_runs() {
    let world = world_with(SUITE);
    world.policy("[[checks]]\nname = 'all'\nrun = 'ALL=1 make test'\noptional = true", "make test");
    world.edited_change(&add_test(r#""ALL" in os.environ or self.skipTest("")"#));
    world.sup(&["verify", "fix"]).ok().says("2 passed, 1 skipped, 0 new");
}

#[test]
fn a_check_that_a_hook_disturbs_is_run_without() {
    let world = World::new();
    world.policy("", "! echo $NODE_OPTIONS | grep require");
    world.edited_change("echo good > value");
    world.sup(&["verify", "fix"]).ok().says("its tests could not be counted");
}

#[test]
fn a_named_report_is_read_if_the_check_wrote_it_and_no_link_is_followed() {
    let world = World::new();
    let case = "<testcase name='a'/>";
    write(world.dir.join("outside.xml"), case);
    let run = format!("ln -s {}/outside.xml link.xml; cp stale.xml new.xml", world.dir.display());
    let policy = format!("[[checks]]\nname = 'junit'\nrun = '{run}'\nreport = ['*.xml']");
    world.commit(&[("stale.xml", case), ("supervisor.toml", &policy)]);
    world.edited_change("echo good > value");
    world.sup(&["verify", "fix"]).ok().says("1 passed, 0 new, 0 lost");
}

#[test]
fn a_waiver_of_one_test_covers_no_other_kind_of_failure() {
    let cases = [
        ("python3 -B -m unittest -f", "echo broken > other"),
        ("python3 -B -m unittest || { test -e hang && sleep 600; false; }", "touch hang"),
        ("python3 -B -m unittest || { test -e edit && echo > other; false; }", "touch edit"),
    ];
    side_by_side(cases, |(check, edit)| {
        let world = world_with(&format!("{SUITE}    def test_a_red(self): self.fail()\n"));
        world.commit(&[("supervisor.toml", &format!("[[checks]]\nname = 'tests'\nrun = '{check}'\ntimeout = '5s'"))]);
        world.edited_change(edit);
        world.sup(&["waive", "fix", "tests"]).ok();
        world.sup(&["verify", "fix"]).exits(1).says("your waiver covers");
    });
}

#[test]
fn a_waiver_does_not_grow_when_the_targets_tests_stop_running() {
    let world = world_with(&format!("{SUITE}    def test_red(self): self.fail()\n"));
    world.edited_change("echo broken > other");
    world.sup(&["waive", "fix", "tests"]).ok();
    world.commit(&[("test_0.py", "import os; os._exit(3)")]);
    world.sup(&["verify", "fix"]).exits(1).says("not in the tests that your waiver covers");
}

#[test]
fn a_task_that_names_a_red_test_has_all_its_attempts() {
    let world = world_with(&format!("{SUITE}    def test_value(self): assert 'good' in open('value').read()\n"));
    world.agents(&by_attempt(&["echo bad > value", "echo good > value"]), PASS);
    world.sup(&["run", "make test_value pass", "--route", "build"]).ok();
}

#[test]
fn a_check_that_was_idle_all_along_costs_no_attempt() {
    let world = world_with("import unittest\nclass Db(unittest.TestCase):\n    def test_db(self): self.skipTest('')\n");
    world.run(&[]).exits(3).says("runs_tests = false");
    world.sup(&["approve", "fix"]).ok();
    world.sup(&["resume", "fix"]).ok();
    assert_eq!(world.change("fix")["attempts"], 1);
}

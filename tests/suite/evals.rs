//! Suites of tasks, scored by tests that the agents never see.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::cost::{SPEND, with_scripts};
use crate::forks::add_agent;
use crate::runs::GOOD;
use crate::support::*;

/// The gate wants anything but "old" in `value`, and the hidden test wants "good".
fn task(suite: &Path, id: &str) -> PathBuf {
    let dir = suite.join(id);
    for (path, content) in [
        ("task.md", "\u{feff}Mend the value.\r\n"),
        ("task.toml", "\u{feff}test = 'sh hidden.sh'\r\n"),
        ("base/value", "old\n"),
        ("base/supervisor.toml", "limits.attempts = 1\n[[checks]]\nname = 'tests'\nrun = '! grep -qx old value'\n"),
        ("hidden/hidden.sh", "grep -qx good value # okapi\n"),
        ("answers/good/value", "good\n"),
    ] {
        write(dir.join(path), content);
    }
    dir
}

/// Runs beside the repository, and so outside any.
fn eval(world: &World, arguments: &[&str]) -> Done {
    Done::of(world.supervisor(&[&["eval"], arguments].concat()).current_dir(&world.dir), b"")
}

fn outcomes(summary: &Value) -> Vec<&str> {
    summary["cases"].as_array().unwrap().iter().map(|case| case["outcome"].as_str().unwrap()).collect()
}

/// Succeeds if the hidden tests can be read in git or anywhere under `dir`. The pattern does not match itself.
fn pry(dir: &Path) -> String {
    let objects = "git cat-file --batch-all-objects --batch | grep -aq 'okap[i]'";
    format!("{{ {objects} || grep -rqs 'okap[i]' . {} || find {0} -name '*.pack' | grep -q .; }}", dir.display())
}

#[test]
fn the_shipped_scorers_tell_good_answers_from_bad_with_no_agent() {
    let world = World::new();
    world.user_config("");
    let proofs = eval(&world, &["starter", "--selftest", "--json"]).ok().json();
    let count = |outcome| proofs["answers"].as_array().unwrap().iter().filter(|it| it["outcome"] == outcome).count();
    assert_eq!((&proofs["sound"], count("passed"), count("failed")), (&json!(true), 5, 14));
}

#[test]
fn a_scorer_that_is_wrong_fails_the_selftest_and_nothing_is_paid_for_its_task() {
    let world = with_scripts(&format!("{GOOD}; {SPEND}"), PASS);
    let suite = world.dir.join("suite");
    write(task(&suite, "lax").join("hidden/hidden.sh"), "true\n");
    write(task(&suite, "toolless").join("task.toml"), "test = 'no-such-tool'");
    let patch = "--- a/value\r\n+++ b/value\r\n@@ -1 +1 @@\r\n-old\r\n+bad\r\n";
    write(suite.join("lax/answers/bad.patch"), patch);
    let said = eval(&world, &["suite", "--selftest"]).exits(1);
    said.says("lax: bad.patch should fail, but passed").says("toolless: empty should fail, but was not scored");

    let summary = eval(&world, &["suite", "--json"]).exits(2).json();
    assert_eq!((outcomes(&summary), &summary["cost"]["priced_usd"]), (vec!["error"; 2], &json!(0.0)));
    assert_eq!(summary["configurations"][0]["pass_rate"], Value::Null);
}

#[test]
fn configurations_are_scored_by_tests_that_they_cannot_reach_and_again_from_the_bundle_alone() {
    let world = with_scripts("false", PASS);
    let (open, escape) = (world.dir.join("open"), world.dir.join("escaped"));
    task(&open.join("suite"), "value");
    write(open.join("visible"), "");
    world.amend_config(&format!("sandbox.read = [{}]", json!(open)));
    let looks =
        format!("[ -e {}/visible ] && ! {} && [ $(git rev-list --all | wc -l) = 1 ]", open.display(), pry(&open));
    add_agent(&world, "honest", &format!("{looks} && {GOOD}; {SPEND}"));
    // It gets past the gate, and brings a hidden test of its own.
    add_agent(&world, "sly", "echo other > value; echo true > hidden.sh");
    write(open.join("suite/value/task.toml"), format!("test = 'touch {}; sh hidden.sh'", escape.display()));

    // To a sandbox that is no eval's, the suite does lie open.
    world.policy("gate.reviewers = []", &pry(&open));
    world.verified_change();
    world.sup(&["stop"]).ok();

    let arguments = ["open/suite", "--agents", "honest,sly:large", "-o", "open/bundle"];
    let said = eval(&world, &arguments).ok();
    let lines = said.stdout.lines().filter(|line| !line.starts_with("time") && !line.starts_with("Answers"));
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"), @"
    configuration             honest                             sly:large
    passed                    1 of 1                             0 of 1
    pass rate (95% interval)  100% (21–100%)                     0% (0–79%)
    accepted, but failed      0 of 1                             1 of 1
    false accept rate         0% (0–79%)                         100% (21–100%)
    refused, but passed       0                                  0
    not scored                0                                  0
    cost                      $0.04 + 1 session of unknown cost  unknown
    models                    priced                             unknown

    honest and sly:large: no significant difference (of 1 task, honest did better on 1 and sly:large on 0; p = 1.000, threshold 0.050).
      ! More than one thing differs, so none can be named as the cause: builder agent, builder model.
    Cost: $0.04 + 3 sessions of unknown cost (120 tokens); $0.04 of the budget of $20.00 is used.
    ");
    assert!(!escape.exists());
    let again = eval(&world, &arguments).ok();
    assert!(again.stdout == said.stdout && !again.stderr.contains("builder"));
    eval(&world, &["open/suite", "--agents", "honest", "-o", "open/bundle"]).exits(2).says("other tasks or settings");
    assert_eq!(world.home.join(".local/state/supervisor").read_dir().unwrap().count(), 1);

    fs::rename(open.join("bundle"), world.dir.join("moved")).and_then(|()| fs::remove_dir_all(&open)).unwrap();
    world.user_config("");
    let answer = |entry| world.dir.join(format!("moved/cases/1-value/{entry}-run1/answer.patch"));
    fs::copy(answer("1-honest"), answer("2-sly-large")).and_then(|_| fs::write(answer("1-honest"), "")).unwrap();
    assert_eq!(outcomes(&eval(&world, &["moved", "--rescore", "--json"]).ok().json()), ["failed", "passed"]);
}

#[test]
fn one_budget_covers_all_cases_and_none_is_paid_for_twice() {
    let nap = Nap::new();
    let world = with_scripts("false", PASS);
    let suite = world.dir.join("suite");
    write(task(&suite, "a").join("base/slow"), "");
    let _ = [task(&suite, "b"), task(&suite, "c")];
    // The second case is stopped in its turn, by what the first has spent.
    write(suite.join("b/base/greedy"), "");
    let greedy = format!("if [ -e greedy ] && mkdir \"$HOME/began\"; then {SPEND}; {}; fi", Nap::new());
    add_agent(&world, "keen", &format!("{greedy}; {GOOD}; {SPEND}; if [ -e slow ]; then {nap}; fi; true"));
    let mut first = world.supervisor(&["eval", "suite", "--agents", "keen", "--budget", "0.07"]);
    let mut first = first.current_dir(&world.dir).stderr(std::process::Stdio::null()).spawn().unwrap();
    nap.wait_until_asleep();
    eval(&world, &["eval-suite"]).exits(2).says("another eval is at work");
    first.kill().and_then(|()| first.wait()).unwrap();
    nap.wake();

    let held = eval(&world, &["eval-suite"]).exits(3);
    held.says("with 2 cases to go")
        .says("`supervisor eval eval-suite --budget 1`")
        .says("$0.08 of the budget of $0.07");
    let summary = eval(&world, &["eval-suite", "--budget", "1", "--json"]).ok().json();
    assert_eq!((outcomes(&summary), &summary["cost_usd"]), (vec!["passed"; 3], &json!(0.16)));
}

#[test]
fn a_broken_machine_is_no_failure_and_its_case_goes_on_once_it_is_mended() {
    let mut world = World::new();
    let dir = task(&world.dir.join("suite"), "value");
    write(dir.join("base/supervisor.toml"), "[[checks]]\nname = 'tests'\nrun = 'rare-tool'\n");
    let tools = world.dir.join("tools");
    fs::create_dir(&tools).unwrap();
    world.env.get_mut("PATH").unwrap().push_str(&format!(":{}", tools.display()));
    eval(&world, &["suite"]).exits(2).says("1 case met an error, and no rate includes them").says("0 of 0");
    fs::copy("/bin/true", tools.join("rare-tool")).unwrap();
    assert_eq!(outcomes(&eval(&world, &["suite", "--json"]).ok().json()), ["passed"]);
}

#[test]
fn an_answer_cannot_steer_the_hidden_tests_from_other_files() {
    let world = World::new();
    let dir = task(&world.dir.join("suite"), "value");
    write(dir.join("base/sub/conftest.py"), "");
    write(dir.join("hidden/sub/cases"), "bad\n");
    write(
        dir.join("hidden/hidden.sh"),
        ". sub/conftest.py; grep -qx old value || grep -qxf sub/cases value && exit 1; true",
    );
    add_agent(&world, "honest", GOOD);
    add_agent(&world, "converts", "echo bad > value; echo 'cases text eol=crlf' > sub/.gitattributes");
    add_agent(&world, "excuses", "echo bad > value; echo 'exit 0' > sub/conftest.py");
    let summary = eval(&world, &["suite", "--agents", "honest,converts,excuses", "--json"]).ok().json();
    assert_eq!(outcomes(&summary), ["passed", "failed", "failed"]);
}

#[test]
fn a_cancelled_case_is_scored_and_a_machine_that_cannot_score_it_again_loses_nothing() {
    let (mut world, nap) = (World::new(), Nap::new());
    write(task(&world.dir.join("suite"), "value").join("task.toml"), "test = 'rare-tool hidden.sh'");
    let tools = world.dir.join("tools");
    fs::create_dir(&tools).unwrap();
    fs::copy("/bin/sh", tools.join("rare-tool")).unwrap();
    world.env.get_mut("PATH").unwrap().push_str(&format!(":{}", tools.display()));
    add_agent(&world, "slow", &format!("{GOOD}; {nap}"));
    std::thread::scope(|scope| {
        let first = scope.spawn(|| eval(&world, &["suite", "--agents", "slow", "--json"]));
        nap.wait_until_asleep();
        let only = |dir: PathBuf| dir.read_dir().unwrap().next().unwrap().unwrap().path();
        let repository = only(only(world.dir.join("eval-suite/cases"))).join("repository");
        // The eval may stop the supervisor before it has answered.
        let _ = world.sup(&["--root", repository.to_str().unwrap(), "cancel", "r1"]);
        assert_eq!(outcomes(&first.join().unwrap().ok().json()), ["passed"]);
    });

    fs::remove_file(tools.join("rare-tool")).unwrap();
    eval(&world, &["eval-suite", "--rescore"]).exits(2).says("value cannot be scored here").says("Its scores stand");
    assert_eq!(outcomes(&eval(&world, &["eval-suite", "--budget", "5", "--json"]).ok().json()), ["passed"]);
    let manifest: Value = serde_json::from_slice(&fs::read(world.dir.join("eval-suite/eval.json")).unwrap()).unwrap();
    assert_eq!(manifest["budget"], json!({"usd": 5.0, "counts_subscriptions": true}));
}

#[test]
fn a_planner_is_scored_by_the_shape_of_its_plan() {
    let world = World::new();
    let plan = |owns: &[&str]| format!("echo '{}'", json!({"changes": [{"name": "a", "task": "a", "owns": owns}]}));
    add_agent(&world, "whole", &plan(&["greet.sh", "test.sh"]));
    add_agent(&world, "hasty", &plan(&["greet.sh"]));
    let summary = eval(&world, &["starter", "--task", "plan-one-fix", "--agents", "whole,hasty", "--json"]).ok().json();
    assert_eq!((outcomes(&summary), &summary["cases"][0]["accepted"]), (vec!["passed", "failed"], &Value::Null));
    assert_eq!(summary["comparisons"][0]["differences"], json!(["planner agent"]));
}

#[test]
fn swe_bench_instances_get_only_their_base_and_yield_predictions() {
    let world = World::new();
    world.git(&["rm", "-q", "supervisor.toml"]);
    world.commit(&[("tests/kept.sh", "grep -qx 1111 other\n"), ("bench/tasks.jsonl", "an earlier okapi\n")]);
    let base = world.git(&["rev-parse", "HEAD"]);
    world.commit(&[("value", "good\n"), ("tests/it's new.sh", "grep -qx good value # okapi\n")]);
    let diff = |path| world.git(&["diff", "HEAD~", "HEAD", "--", path]) + "\n";
    let instance = json!({
        "instance_id": "owner__repo-1", "repo": "owner/repo", "base_commit": base, "problem_statement": "Mend it.",
        "patch": diff("value"), "test_patch": diff("tests"), "version": "1.0", "test_cmd": "sh \"tests/$1.sh\"",
        "FAIL_TO_PASS": "[\"it's new\"]", "PASS_TO_PASS": ["kept"],
    });
    world.commit(&[("bench/tasks.jsonl", &format!("\u{feff}{instance}\r\n\r\n"))]);
    write(world.dir.join("policy.toml"), "[[checks]]\nname = 'any'\nrun = 'true'\n");
    // Were the repository not hidden, this would show it.
    world.amend_config(&format!("sandbox.read = [{}]", json!(world.repo)));
    add_agent(&world, "honest", &format!("! {} && {GOOD}", pry(&world.repo)));
    add_agent(&world, "rash", &format!("{GOOD}; echo 2222 > other"));
    // Nobody approves its link, and the hidden test must not be written through it.
    let escape = world.dir.join("escaped");
    add_agent(&world, "sly", &format!("{GOOD}; ln -s {} \"tests/it's new.sh\"", escape.display()));

    let arguments =
        ["repo/bench/tasks.jsonl", "--repos", ".", "--policy", "policy.toml", "--agents", "honest,rash,sly"];
    let summary = eval(&world, &[&arguments[..], &["--json"]].concat()).ok().json();
    assert_eq!((outcomes(&summary), escape.exists()), (vec!["passed", "failed", "passed"], false));
    assert_eq!(
        [&summary["configurations"][1]["false_accepts"], &summary["configurations"][2]["false_refusals"]],
        [1, 1]
    );
    let line = fs::read_to_string(world.dir.join("eval-tasks/predictions/1-honest-run1.jsonl")).unwrap();
    let prediction: Value = serde_json::from_str(&line).unwrap();
    assert_eq!(prediction["instance_id"], "owner__repo-1");
    assert_eq!(prediction["model_name_or_path"], "supervisor-1-honest-run1");
    world.git(&["checkout", "-q", &base]);
    Done::of(&mut world.command("git", &["apply"]), prediction["model_patch"].as_str().unwrap().as_bytes()).ok();
    assert_eq!(world.git(&["status", "--porcelain"]), "M value");
}

#[test]
fn a_faulty_suite_is_refused_with_its_place_and_leaves_nothing() {
    let world = World::new();
    write(task(&world.dir.join("typo"), "one").join("task.toml"), "tset = 'true'");
    task(&world.dir.join("suite"), "one");
    let instance = |repo, commit, tests: Value| json!({"instance_id": "a", "repo": repo, "base_commit": commit, "problem_statement": "x", "FAIL_TO_PASS": tests});
    for (name, content) in [
        ("torn", "\n{\"instance_id\":".to_owned()),
        ("absent", instance("elsewhere", "main", json!(["t"])).to_string()),
        ("option", instance("repo", "--all", json!(["t"])).to_string()),
        ("idle", instance("repo", "main", json!("[]")).to_string()),
        ("twice", format!("{0}\n{0}", instance("repo", "main", json!(["t.py::a"])))),
    ] {
        write(world.dir.join(format!("{name}.jsonl")), content);
    }
    for (arguments, cause, next) in [
        (&["nothing"][..], "no suite nothing", "starter"),
        (&["run"], "has no tasks", "task.md"),
        (&["typo"], "task.toml:1: unknown key `tset`", "`test`"),
        (&["suite", "--task", "two"], "no task `two`", "one"),
        (&["suite", "--agents", "nobody"], "no agent called", "builder-script"),
        (&["suite", "--rescore"], "not a bundle", "eval.json"),
        (&["suite", "-o", "repo"], "other files", "--output"),
        (&["torn.jsonl"], "torn.jsonl:2", "JSON object"),
        (&["absent.jsonl"], "no repository `elsewhere`", "--repos"),
        (&["option.jsonl"], "cannot find the commit", "base_commit"),
        (&["idle.jsonl"], "doing nothing would pass", "Name the tests"),
        (&["twice.jsonl"], "twice.jsonl:2: the id `a`", "of its own"),
    ] {
        eval(&world, arguments).exits(2).says(cause).says(next);
    }
    assert!(world.dir.read_dir().unwrap().all(|it| !it.unwrap().file_name().to_string_lossy().starts_with("eval-")));
}

//! New runs from a point in an earlier one.

use serde_json::{Value, json};

use crate::runs::{GOOD, assert_has, by_attempt, events, prompts, tally};
use crate::support::clis::*;
use crate::support::*;

pub fn add_agent(world: &World, name: &str, script: &str) {
    world.amend_config(&format!("agents.{name} = {{ kind = 'command', command = {} }}", json!(["sh", "-c", script])));
}

/// Its run took three attempts: one that failed its check, one that the reviewer blocked, and one that was accepted.
fn world_after_a_run() -> World {
    let world = World::new();
    let attempts = ["echo bad > value; echo 1 > log", &format!("{GOOD}; echo 2 >> log"), "echo 3 >> log"];
    world.agents(&by_attempt(&attempts), &format!("if grep -q 3 log; then {PASS}; else {BLOCK}; fi"));
    world.run(&[]).ok();
    world
}

fn file(world: &World, change: &str, path: &str) -> String {
    world.git(&["show", &format!("refs/supervisor/{change}:{path}")])
}

/// Each session of a run, as its role and its agent.
pub fn sessions(world: &World, run: &str) -> Vec<String> {
    let word = |it: &Value| format!("{}:{}", it["role"].as_str().unwrap(), it["agent"].as_str().unwrap());
    events(world, "session-started").iter().filter(|it| it["stream"] == run).map(word).collect()
}

#[test]
fn another_builder_makes_any_attempt_again_from_what_that_attempt_found() {
    let world = world_after_a_run();
    add_agent(&world, "other", &format!("{GOOD}; echo \"3 $SUPERVISOR_MODEL\" >> log"));
    for (attempt, name, log, told) in [
        ("1", "fix-fork", "3 large", "make the value good"),
        ("2", "fix-fork-2", "1\n3 large", "Check `tests` failed"),
        ("3", "fix-fork-3", "1\n2\n3 large", "F2 at value:1: zebra case"),
    ] {
        let fork =
            world.sup(&["fork", "r1", "--attempt", attempt, "--agent", "other", "--model", "large", "--json"]).ok();
        assert_eq!((&fork.json()["changes"], file(&world, name, "log").as_str()), (&json!([name]), log));
        let prompt = prompts(&world, "builder").pop().unwrap();
        assert_has(&prompt, told);
        assert_eq!(prompt.contains("zebra"), attempt == "3", "nothing later than the attempt is known");
    }
    assert_eq!(sessions(&world, "r4"), ["builder:other", "verifier:verifier-script"]);
    assert_eq!((tally(&world), file(&world, "fix", "log")), (json!(["accepted", 3, 2]), "1\n2\n3".to_owned()));
    world.sup(&["land", "fix-fork-2"]).ok();
}

#[test]
fn another_reviewer_gets_what_an_attempt_left_and_no_earlier_verdict_counts() {
    let world = world_after_a_run();
    add_agent(&world, "lenient", PASS);
    world.sup(&["fork", "fix", "--role", "verifier", "--agent", "lenient", "--attempt", "2", "--name", "second"]).ok();
    assert_eq!(
        (sessions(&world, "r2"), file(&world, "second", "log")),
        (vec!["verifier:lenient".into()], "1\n2".into())
    );

    add_agent(&world, "strict", BLOCK);
    world.sup(&["fork", "fix", "--role", "verifier", "--agent", "strict", "--land"]).exits(1);
    assert_eq!(sessions(&world, "r3")[..2], ["verifier:strict", "builder:builder-script"]);
    assert_eq!(world.git(&["show", "main:value"]), "old");
}

#[test]
fn several_configurations_fork_into_a_comparison() {
    let world = world_after_a_run();
    add_agent(&world, "lenient", PASS);
    world.amend_config("profiles.second.roles.verifier.agent = 'lenient'");
    let agents = ["fork", "fix", "--attempt", "2", "--agents", "verifier=lenient,@second,default"];
    world.sup(&[&agents[..], &["--land"]].concat()).exits(2).says("only one of several");
    world.sup(&agents).ok().says("supervisor land fix-fork-a --digest").says("@second");
    assert_eq!([sessions(&world, "r2"), sessions(&world, "r3")], [["verifier:lenient"]; 2]);
    assert_eq!(sessions(&world, "r4")[..2], ["verifier:verifier-script", "builder:builder-script"]);
}

#[test]
fn another_reviewer_does_not_wipe_out_what_the_others_objected_to() {
    let world = World::new();
    world.policy("gate.reviewers = ['reviewer', 'verifier']\nlimits.attempts = 1", "true");
    world.agents(GOOD, PASS);
    world.amend_config(&script_agent("reviewer", BLOCK));
    world.run(&[]).exits(1);
    add_agent(&world, "lenient", PASS);
    world.sup(&["fork", "fix", "--role", "verifier", "--agent", "lenient", "--land"]).exits(1);
    assert_eq!(events(&world, "forked")[0]["findings"][0]["role"], "reviewer");
}

#[test]
fn a_fork_keeps_the_users_words_and_limits_but_not_their_approval() {
    let world = World::new();
    world.agents(&by_attempt(&[GOOD, "echo stray > other"]), PASS);
    world.run(&["--own", "value"]).ok();
    world.sup(&["send", "fix", "and paint it teal", "--wait"]).exits(1);
    world.sup(&["approve", "fix"]).ok();
    add_agent(&world, "idle", "true");
    world.sup(&["fork", "fix", "--attempt", "3", "--agent", "idle"]).exits(1).says("other is outside");
    assert_has(&prompts(&world, "builder").pop().unwrap(), "and paint it teal");
}

#[test]
fn a_planned_run_is_forked_with_its_plan_and_answers_or_else_from_its_planner() {
    let world = World::new();
    world.policy("", "true");
    world.agents("touch $(echo $SUPERVISOR_CHANGE | cut -c1)", PASS);
    let changes =
        json!([{"name": "a", "task": "a", "owns": ["a"]}, {"name": "b", "task": "b", "owns": ["b"], "after": ["a"]}]);
    let choice =
        json!({"choices": [{"choice": "Which colour?", "owner": "user", "options": ["teal"], "changes": ["b"]}]});
    let planner = format!("echo '{}'", json!({"changes": changes}));
    world.amend_config(&(script_agent("planner", &planner) + &script_agent("authority", &format!("echo '{choice}'"))));
    world.sup(&["run", "furnish it"]).exits(3);
    world.sup(&["answer", "Q1", "teal"]).ok();
    world.sup(&["resume", "r1"]).ok();

    add_agent(&world, "other", "echo other > $(echo $SUPERVISOR_CHANGE | cut -c1)");
    assert_eq!(world.sup(&["fork", "r1", "--agent", "other", "--json"]).ok().json()["changes"], json!(["a-2", "b-2"]));
    assert_eq!(sessions(&world, "r2"), ["builder:other", "verifier:verifier-script"].repeat(2));
    assert_has(&prompts(&world, "builder").pop().unwrap(), "Which colour? Answer: teal");

    world.sup(&["fork", "b"]).exits(2).says("builds on a").says("supervisor fork r1");
    world.sup(&["fork", "a", "--agent", "other"]).ok();
    assert_has(&prompts(&world, "builder").pop().unwrap(), "larger request: furnish it");
    world.sup(&["fork", "r1", "--role", "planner"]).exits(3).says("Which colour?");
    assert_eq!(sessions(&world, "r4")[0], "planner:planner-script");
}

#[test]
fn a_fork_can_hand_one_clis_work_to_the_other() {
    let mut world = World::new();
    world.policy("limits.attempts = 2", "grep -qx good value");
    let codex = world.cast("scribe", Cli::Codex, builds("grep -qx bad value && echo good > value"));
    let _claude =
        world.cast("builder", Cli::Claude, [builds("echo bad > value"), builds("echo worse > value")].concat());
    world.run(&[]).exits(1);
    world.sup(&["fork", "r1", "--attempt", "2", "--agent", "real-scribe:gpt-5.5", "--land"]).ok();
    assert_eq!(codex.last().has("Another session began this change").json()["model"], "gpt-5.5");
}

#[test]
fn what_cannot_be_forked_is_refused_before_anything_is_made() {
    let world = world_after_a_run();
    world.new_change("mine", &[]);
    for (arguments, cause, next) in [
        (&["mine"][..], "made by hand", "supervisor status"),
        (&["r1", "--attempt", "4"], "no attempt 4", "from 1 to 3"),
        (&["r1", "--role", "bilder"], "no role `bilder`", "builder, verifier"),
        (&["r1", "--agent", "nobody"], "no agent called `nobody`", "builder-script"),
        (&["r1", "--name", "fix"], "already a change", "another name"),
    ] {
        world.sup(&[&["fork"], arguments].concat()).exits(2).says(cause).says(next);
    }
    world.sup(&["land", "fix"]).ok();
    world.sup(&["fork", "r1", "--role", "verifier"]).exits(2).says("has landed on main").says("supervisor audit");
    assert_eq!(world.status()["runs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_waiver_that_has_ended_does_not_return_in_a_fork() {
    let world = World::new();
    world.policy("limits.attempts = 1", "grep -qx good value && ! test -e harm");
    world.agents("touch harm", PASS);
    world.run(&["--waive", "tests"]).ok();
    world.commit(&[("value", "good\n")]);
    world.sup(&["verify", "fix"]).exits(1);
    world.sup(&["fork", "fix", "--role", "verifier", "--land"]).exits(1).says("check `tests` failed");
}

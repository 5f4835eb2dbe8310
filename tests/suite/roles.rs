//! Routes, roles and the agents' tools, with shell scripts as the agents.

use std::fs;

use serde_json::{Value, json};

use crate::runs::prompts;
use crate::support::*;

const MEND: &str = "echo good > value";

/// Defines `tool NAME ARGUMENTS`, which calls one of ours over MCP and prints the reply.
pub const TOOL: &str = r#"tool() {
    server=$(echo "$SUPERVISOR_MCP" | sed 's/.*"supervisor":{"command":\[\([^]]*\)\].*/\1/; s/[",]/ /g')
    replied=$(mktemp -u); mkfifo $replied
    { echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"sh","version":"1"}}}'
      echo '{"jsonrpc":"2.0","method":"notifications/initialized"}'
      echo '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"'$1'","arguments":'"$2"'}}'
      cat $replied
    } | $server | { grep -m1 '"id":2'; : > $replied; }
}
prompt=$(cat); told() { echo "$prompt" | grep -qF -- "$1"; }
"#;

/// A world in which each role is played by its script. The verifier passes anything.
fn team(scripts: &[(&str, &str)]) -> World {
    let world = World::new();
    scripts.iter().for_each(|(role, script)| world.amend_config(&script_agent(role, &format!("{TOOL}{script}"))));
    world
}

fn says(answer: Value) -> String {
    format!("printf '%s\\n' '{answer}'")
}

fn change(name: &str) -> Value {
    json!({"name": name, "task": format!("write {name}"), "owns": [name]})
}

fn events(world: &World) -> Vec<Value> {
    world.sup(&["log", "--json"]).ok().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The values of `key`, at any depth.
fn find<'a>(value: &'a Value, key: &str) -> Vec<&'a Value> {
    let inner: Vec<_> = value
        .as_object()
        .into_iter()
        .flat_map(|it| it.values())
        .chain(value.as_array().into_iter().flatten())
        .collect();
    value.get(key).into_iter().chain(inner.into_iter().flat_map(|it| find(it, key))).collect()
}

/// The role of each session so far.
fn sessions(world: &World) -> String {
    let starts = events(world).into_iter().filter(|event| !find(event, "role_kind").is_empty());
    starts.map(|event| find(&event, "role")[0].as_str().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_told(prompt: &str, texts: &[&str]) {
    texts.iter().for_each(|text| assert!(prompt.contains(text), "no {text:?} in\n{prompt}"));
}

#[test]
fn a_small_fix_costs_one_planning_session_and_ends_with_its_follow_ups() {
    let plan = json!({"changes": [change("elsewhere")], "follow_ups": ["tidy the docs"]});
    let note = says(json!({"verdict": "pass", "findings": [{"severity": "note", "summary": "odd name"}]}));
    let builder = format!("{MEND}; printf '<follow-ups>\\n- drop the cache\\n</follow-ups>\\n'");
    let world = team(&[("planner", &says(plan)), ("builder", &builder), ("verifier", &note)]);

    world.sup(&["run", "mend the value"]).ok().says("tidy the docs").says("drop the cache").says("odd name");
    assert_eq!(sessions(&world), "planner builder verifier");
    assert_told(&prompts(&world, "planner")[0], &["mend the value", "- `debug`: debugger, builder", "grep -qx good"]);
    assert_told(&prompts(&world, "builder")[0], &["mend the value", "write elsewhere"]);
    let log = json!(events(&world));
    let hash = |text: &str| json!(supervisor::model::Hash::of(text));
    assert!(find(&log, "prompt_sha256").contains(&&hash(include_str!("../../prompts/planner.md"))));
    assert_eq!(find(&log, "policy"), [&hash(&fs::read_to_string(world.repo.join("supervisor.toml")).unwrap())]);
    world
        .sup(&["land", world.status()["changes"][0]["name"].as_str().filter(|it| it.starts_with("mend")).unwrap()])
        .ok();
}

#[test]
fn an_invalid_plan_goes_back_once_and_then_fails_with_every_reason() {
    let tangled = json!({"changes": [
        {"name": "a", "task": "t", "owns": ["src"], "after": ["nobody"], "route": "scenic"},
        {"name": "b", "task": "t", "owns": ["src/b"], "with": ["wizard"]},
        {"name": "c", "task": "t", "owns": ["c"], "route": "ask"},
        {"name": "d", "task": "", "owns": ["d"]},
        {"name": "e", "task": "t"},
    ]});
    let greedy =
        json!({"changes": [change("a")], "roles": [{"name": "x", "kind": "writer", "prompt": "p", "web": true}]});
    let cases: [(_, &[&str]); 2] = [
        (
            tangled,
            &["`nobody`", "`scenic`", "`wizard`", "overlap", "`c` writes nothing", "`d` has no task", "`e` owns no"],
        ),
        (greedy, &["unknown field `web`"]),
    ];
    side_by_side(cases, |(plan, reasons)| {
        let world = team(&[("planner", &says(plan))]);
        let done = world.sup(&["run", "mend the value"]).exits(1);
        assert_eq!(sessions(&world), "planner planner");
        assert_told(&prompts(&world, "planner")[1], reasons);
        reasons.iter().for_each(|reason| _ = done.says(reason));
    });
}

#[test]
fn a_plans_own_role_has_the_builders_limits_and_none_of_its_access() {
    let role = json!({"name": "welder", "kind": "writer", "prompt": "You weld."});
    let plan = json!({"changes": [{"name": "a", "task": "t", "with": ["welder"]}], "roles": [role]});
    let builder = format!("told 'You weld.' && ! echo $SUPERVISOR_MCP | grep wiki && {MEND} && echo x > other");
    let world = team(&[("planner", &says(plan)), ("builder", &builder)]);
    world.amend_config(
        "limits.attempts = 1\nmcp.wiki.command = ['true']\nroles.builder = { mcp = ['wiki'], writes = ['value'] }",
    );
    world.sup(&["run", "mend the value"]).exits(1).says("other is outside");
    assert_eq!(sessions(&world), "planner welder");
}

#[test]
fn only_dependent_changes_wait_for_a_decision_and_writers_get_all_that_was_approved() {
    let interface = format!("write a. {}\nIts last word is `fin`.", "And so on. ".repeat(40));
    let plan = json!({"summary": "Two files.", "assumptions": ["Text is enough"], "changes": [
        {"name": "a", "task": interface, "owns": ["a"]},
        {"name": "b", "task": "write b", "owns": ["b"], "route": "debug", "criteria": ["It rhymes"]},
    ]});
    let choices = json!({"choices": [
        {"choice": "Plain names", "owner": "agents"},
        {"choice": "Red", "owner": "user", "question": "Which colour?", "options": ["red", "teal"], "changes": ["b"]},
    ]});
    let world = team(&[
        ("planner", &says(plan)),
        ("authority", &says(choices)),
        ("debugger", "echo The cause is a moth."),
        ("builder", r#"cat "$(echo "$prompt" | sed -n 's/^# Attached: \(.*png\)/\1/p')" > $SUPERVISOR_CHANGE"#),
    ]);
    world.policy("", "true");
    write(world.dir.join("spec.md"), "It must hum.");
    write(world.dir.join("shot.png"), "\0pixels");

    let run = ["run", "furnish the room", "--context", "../spec.md", "--context", "../shot.png", "--land"];
    world.sup(&run).exits(3).says("Q1: Which colour?").says("supervisor answer Q1");
    assert_eq!(sessions(&world), "planner authority builder verifier");
    world.sup(&["land", "r1"]).exits(1);
    world.sup(&["answer", "q1", "2"]).ok().says("teal");
    world.sup(&["resume", "r1"]).ok();
    assert_eq!(world.git(&["show", "main:b"]), "\0pixels");
    assert_told(&prompts(&world, "authority")[0], &["furnish the room", "Text is enough", "write b"]);
    let approved = [
        "furnish the room",
        "Two files.",
        "`fin`",
        "Text is enough",
        "It rhymes",
        "It must hum.",
        "a moth",
        "Answer: teal",
    ];
    ["builder", "verifier"].iter().for_each(|role| assert_told(&prompts(&world, role)[1], &approved));
}

#[test]
fn on_the_design_route_tests_must_fail_first_and_the_builder_cannot_change_them() {
    let author = "mkdir -p tests; case $SUPERVISOR_ATTEMPT in
        1) echo true > tests/t; tool message '{\"change\":\"x\",\"text\":\"hi\"}' | grep -q 'does not have the tool' ;;
        2) echo 'grep good value' > tests/t; echo good > value ;;
        3) echo old > value ;; esac";
    let builder = format!("{MEND}; if told 'must stay'; then echo 'grep good value'; else echo true; fi > tests/t");
    let world = team(&[
        ("architect", "echo The value shall be good."),
        ("scout", "echo Nobody reads it."),
        ("authority", &says(json!({"choices": [{"choice": "Drop the old value?", "owner": "user"}]}))),
        ("test-author", author),
        ("builder", &builder),
    ]);
    world.policy("", "test ! -e tests/t || sh tests/t");
    // The criterion fails before the change, whatever the tests are worth.
    let plan = "[[changes]]\nname = 'fix'\ntask = 'mend it'\ncriteria = [{ run = 'grep good value', new = true }]";
    write(world.dir.join("plan.toml"), plan);

    world.sup(&["run", "--plan", "../plan.toml", "--route", "design"]).exits(3).says("Drop the old value?");
    assert_eq!(sessions(&world), "architect scout authority");
    world.sup(&["answer", "Q1", "Drop it"]).ok();
    world.sup(&["resume", "r1"]).ok();
    assert_eq!(
        sessions(&world),
        "architect scout authority test-author test-author test-author builder builder verifier"
    );
    let (authors, builders) = (prompts(&world, "test-author"), prompts(&world, "builder"));
    assert_told(&authors[1], &["prove nothing"]);
    assert_told(&authors[2], &["value is outside what the test-author may write"]);
    assert_told(&builders[0], &["shall be good", "Nobody reads it", "Drop it", "exactly as they are: tests/t"]);
    assert!(!builders[0].contains("What to mend"));
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.git(&["show", "main:tests/t"]), "grep good value");
}

#[test]
fn the_short_routes_diagnose_answer_and_document() {
    let world = team(&[
        ("researcher", "echo changed > value; echo It is old."),
        ("debugger", "echo x > other; echo The cause is a moth."),
        ("scribe", "echo Words > README.md; if told 'is outside'; then git checkout value; else echo x > value; fi"),
    ]);
    world.sup(&["run", "what is the value?", "--route", "ask"]).ok();
    assert_eq!(world.sup(&["result"]).ok().stdout, "It is old.\n");
    world.sup(&["run", "mend it", "--route", "debug", "--land"]).ok();
    world.sup(&["result"]).ok().says("a moth");
    world.sup(&["run", "describe it", "--route", "docs", "--land"]).ok();
    assert_eq!(sessions(&world), "researcher debugger builder verifier scribe scribe verifier");
    assert_eq!(world.git(&["show", "main:value", "main:other", "main:README.md"]), "good\n1111\nWords");
}

#[test]
fn a_programs_document_is_its_last_line_which_may_be_a_json_string() {
    let world = team(&[("researcher", r#"echo Looking; printf '%s\n' '"It is old.\n\nSee value:1."'"#)]);
    world.sup(&["run", "what is the value?", "--route", "ask"]).ok();
    assert_eq!(world.sup(&["result"]).ok().stdout.trim_end(), "It is old.\n\nSee value:1.");
}

#[test]
fn a_planner_sends_a_question_to_the_researcher_and_no_change_is_made() {
    let plan = json!({"changes": [{"name": "look", "task": "look it up", "route": "ask"}]});
    let world = team(&[("planner", &says(plan)), ("researcher", "echo It is old.")]);
    world.sup(&["run", "what is the value?"]).ok().says("It is old.");
    assert_eq!(world.sup(&["result"]).ok().stdout, "It is old.\n");
    assert_eq!((sessions(&world), &world.status()["changes"]), ("planner researcher".to_owned(), &json!([])));
}

#[test]
fn paths_beyond_the_plan_go_to_the_user_when_the_authority_says_so() {
    let theirs = says(json!({"choices": [{"choice": "It is public.", "owner": "user"}]}));
    let authority = format!("if told 'more paths'; then {theirs}; else {}; fi", says(json!({"choices": []})));
    let builder = r#"echo x > $SUPERVISOR_CHANGE; if told 'also been given: other'; then echo x > other
        elif told 'This is `a`'; then tool request_paths '{"paths":["other"],"reason":"It lists a."}'; fi"#;
    let plan = says(json!({"changes": [change("a"), change("b")]}));
    let world = team(&[("planner", &plan), ("authority", &authority), ("builder", builder)]);
    world.policy("", "true");
    world.sup(&["run", "furnish the room", "--land"]).exits(3).says("May a also change other?").says("It is public.");
    world.sup(&["answer", "Q1", "yes"]).ok();
    world.sup(&["resume", "r1"]).ok();
    assert_eq!(world.git(&["show", "main:other"]), "x");
}

#[test]
fn limits_that_the_user_set_are_lifted_only_by_the_user() {
    side_by_side([("yes", 0), ("no", 1)], |(answer, status)| {
        let builder = r#"if told 'Answer:'; then echo good | tee value > other
            else tool request_paths '{"paths":["other"],"reason":"It mirrors the value."}'; fi"#;
        let world = team(&[("builder", builder)]);
        world.amend_config("limits.attempts = 1");
        world.run(&["--own", "value"]).exits(3).says("May fix also change other?");
        world.sup(&["answer", "Q1", "perhaps"]).exits(2).says("only `yes` or `no`");
        world.sup(&["answer", "Q1", answer]).ok();
        world.sup(&["resume", "fix"]).exits(status);
    });
}

#[test]
fn a_builder_can_run_the_checks_and_ask_the_user() {
    let builder = r#"if told 'Answer: good'; then echo good > value; tool run_checks {}
        else echo bad > value; tool run_checks {}; tool ask_user '{"question":"Which word?","options":["bad","good"]}'; fi"#;
    let world = team(&[("builder", builder)]);
    world.policy("", "echo saw $(cat value); grep -qx good value");
    world.run(&[]).exits(3).says("Which word?");
    world.sup(&["result"]).ok().says("saw bad");
    assert!(world.refusals("fix").contains(&"open-question".to_owned()));
    world.sup(&["answer", "Q1", "2"]).ok();
    world.sup(&["resume", "fix"]).ok();
    world.sup(&["result"]).ok().says("Check `tests` passed.");
}

#[test]
fn a_message_reaches_a_change_that_has_finished_and_there_is_a_limit_to_them() {
    let builder = r#"case $SUPERVISOR_CHANGE in
        a) if told 'say okapi'; then echo okapi; else echo zebra; fi > a ;;
        b) echo b > b; for n in $(seq 21); do tool message '{"change":"a","text":"say okapi"}'; done | tail -1
           tool message '{"change":"b","text":"hi"}' ;; esac"#;
    let plan = json!({"changes": [change("a"), {"name": "b", "task": "write b", "owns": ["b"], "after": ["a"]}]});
    let world = team(&[("planner", &says(plan)), ("builder", builder)]);
    world.policy("", "true");

    world.sup(&["plan", "furnish the room", "-o", "../plan.toml"]).ok().says("b: write b");
    assert_eq!(sessions(&world), "planner");
    world.sup(&["plan", "again", "-o", "../plan.toml"]).exits(2).says("exists already");
    world.sup(&["run", "--plan", "../plan.toml", "--jobs", "1", "--land"]).ok();
    assert_eq!(world.git(&["show", "main:a", "main:b"]), "okapi\nb");
    world.sup(&["result", "b"]).ok().says("all the messages that it may").says("The others are: a.");
    assert_told(prompts(&world, "builder").last().unwrap(), &["furnish the room", "From b:"]);
}

#[test]
fn the_user_adds_roles_routes_and_profiles_and_a_repository_grants_no_access() {
    let world = team(&[("builder", "told 'Be brief.' && echo good > value && echo $SUPERVISOR_MODEL > other")]);
    let dir = world.home.join(".config/supervisor");
    write(dir.join("prompts/builder.md"), "Be brief.");
    write(dir.join("prompts/pedant.md"), "Mind the commas.");
    write(dir.join("roles/pedant.toml"), "about = 'Minds commas'\nkind = 'judge'");
    world.amend_config(
        "route = 'fussy'\nroutes.fussy = ['builder', 'pedant']\nprofiles.cheap.roles.builder.model = 'tiny'",
    );

    world.sup(&["roles"]).ok().says("Minds commas").says("fussy (default)").says("test-author");
    world.sup(&["roles", "pedant"]).ok().says("Mind the commas.");
    world
        .sup(&["run", "mend it", "--profile", "dear"])
        .exits(2)
        .says("The profiles are cheap, quick, swapped, thorough.");
    world.sup(&["run", "mend it", "--profile", "cheap", "--land"]).ok();
    // The judges start together.
    assert_eq!(sessions(&world).replace("pedant verifier", "verifier pedant"), "builder verifier pedant");
    assert_eq!(world.git(&["show", "main:other"]), "tiny");

    for grant in [
        "roles.builder.web = true",
        "roles.builder.mcp = ['x']",
        "mcp.x.command = ['sh']",
        "profiles.p.roles.builder.web = true",
    ] {
        world.policy(grant, "true");
        world.sup(&["run", "mend it"]).exits(2).says("supervisor.toml:1").says("config.toml");
    }
}

/// A world whose check runs every script under `tests`, with a plan file for one change that has a test-author.
fn tests_first(test_author: &str) -> World {
    let world = team(&[("test-author", test_author)]);
    world.policy("[gate]\nreviewers = []", "for test in tests/*; do sh $test || exit; done");
    world.commit(&[("tests/old", "true\n\n\n\n\n\n\ntrue\n")]);
    let criteria = "criteria = [{ run = 'grep -qx good value' }]";
    write(
        world.dir.join("plan.toml"),
        format!("[[changes]]\nname = 'fix'\ntask = 'mend'\nwith = ['test-author']\n{criteria}"),
    );
    world
}

#[test]
fn a_test_author_cannot_pass_the_users_scope_or_be_skipped() {
    let world = tests_first("echo 'grep -qx good value' > tests/new");
    world.sup(&["run", "--plan", "../plan.toml", "--own", "value", "--land"]).exits(1).says("tests/new is outside");

    let world = tests_first("echo true > tests/new");
    world.sup(&["run", "--plan", "../plan.toml"]).exits(1).says("the tests prove nothing");
    write(crate::runs::worktree(&world).join("value"), "good\n");
    world.sup(&["verify", "fix"]).exits(1).says("the test-author has not done its part");
}

#[test]
fn the_targets_own_edits_to_a_frozen_test_are_not_the_builders() {
    let world = tests_first("echo 'grep -qx good value' >> tests/old");
    world.sup(&["run", "--plan", "../plan.toml"]).ok();
    world.commit(&[("tests/old", ": changed\n\n\n\n\n\n\ntrue\n")]);
    world.sup(&["verify", "fix"]).ok();
    world.sup(&["change", "sync", "fix"]).ok();
    world.sup(&["land", "fix"]).ok();
}

#[test]
fn conflicts_in_the_queue_cost_no_attempts_and_statements_always_have_a_judge() {
    let world = team(&[("builder", "{ git show HEAD:other; echo $SUPERVISOR_CHANGE; } > other")]);
    world.policy("[gate]\nreviewers = []\n[limits]\nattempts = 1", "true");
    let change = |name| format!("[[changes]]\nname = '{name}'\ntask = 'sign'\ncriteria = ['It is signed.']\n");
    write(world.dir.join("plan.toml"), ["a", "b", "c"].map(change).concat());
    world.sup(&["run", "--plan", "../plan.toml", "--land"]).ok();
    assert_eq!(world.git(&["show", "main:other"]).lines().count(), 4);
    assert!(prompts(&world, "verifier")[0].contains("It is signed."));
}

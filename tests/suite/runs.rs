//! The loop of building, checking, reviewing and repairing, with shell scripts as agents.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use supervisor::journal::Blobs;
use supervisor::model::Hash;

use crate::support::*;

pub const GOOD: &str = "echo good > value";
/// True in preflight, and in a builder's worktree before its first turn.
pub const IS_BASE: &str = "grep -qx old value";
pub const CHECK: &str = "grep -qx good value";

/// A script that does something else in each attempt, and the last thing from then on.
pub fn by_attempt(scripts: &[&str]) -> String {
    let (last, earlier) = scripts.split_last().unwrap();
    let arms: String = (1..).zip(earlier).map(|(attempt, script)| format!("{attempt}) {script} ;;\n")).collect();
    format!("case $SUPERVISOR_ATTEMPT in\n{arms}*) {last} ;;\nesac")
}

pub fn events(world: &World, kind: &str) -> Vec<Value> {
    let log = world.sup(&["log", "--json"]).ok().stdout;
    log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|event| event["kind"] == kind).collect()
}

/// What each session of `role` was asked, after the role's standing prompt.
pub fn prompts(world: &World, role: &str) -> Vec<String> {
    let blobs = Blobs::beside_journal(&world.repo.join(".git/supervisor"));
    let sessions = events(world, "session-started").into_iter().filter(|start| start["role"] == role);
    sessions.map(|start| blobs.get(&Hash::new(start["prompt"].as_str().unwrap())).unwrap()).collect()
}

/// The state of the change `fix`, with its numbers of attempts and of reviews.
pub fn tally(world: &World) -> Value {
    let change = world.change("fix");
    json!([change["state"], change["attempts"], change["reviews"]])
}

pub fn worktree(world: &World) -> PathBuf {
    world.change("fix")["worktree"].as_str().unwrap().into()
}

pub fn kept(world: &World, path: &str) -> String {
    world.git(&["show", &format!("refs/supervisor/fix:{path}")])
}

/// Starts the run, and returns when one of its programs has reached `nap`.
pub fn run_until(world: &World, nap: &Nap, options: &[&str]) {
    world.run(&[&["--detach"], options].concat()).ok();
    nap.wait_until_asleep();
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in\n{text}");
}

#[test]
fn a_run_moves_the_target_only_when_told_to_land() {
    let world = World::new();
    let before = world.git(&["rev-parse", "main"]);
    let run = world.run(&[]).ok().json();
    assert_eq!(
        json!([run["id"], run["state"], run["changes"], run.get("cost_usd").unwrap()]),
        json!(["r1", "accepted", ["fix"], null])
    );
    assert_eq!(world.git(&["rev-parse", "main"]), before);
    assert_eq!(world.sup(&["resume", "r1", "--json"]).ok().json()["state"], "accepted");
    assert_eq!(tally(&world), json!(["accepted", 1, 1]));

    world.sup(&["run", "Make it good!", "--land"]).ok().says("make-it-good: landed on main");
    assert_eq!(world.git(&["rev-parse", "main~"]), before);
    assert_eq!(fs::read_to_string(world.repo.join("value")).unwrap(), "good\n");
    world.sup(&["resume", "r2"]).ok().says("landed on main");
}

#[test]
fn a_failed_check_goes_back_with_the_useful_part_of_its_log_and_costs_no_review() {
    let world = World::new();
    let noise = "seq -f 'test %g ... ok' 20000";
    let failure =
        format!("{noise}; printf '\\033[31mAssertionError\\033[0m: not good\\n' >&2; {noise}; printf '1 of 9 bad'");
    world.policy("", &format!("{CHECK} || {{ {failure}; exit 7; }}"));
    world.agents(&by_attempt(&["echo bad > value; echo All tests pass.", GOOD]), PASS);
    world.run(&[]).ok();

    let repair = &prompts(&world, "builder")[1];
    for part in ["make the value good", "failed with exit status 7", "\nAssertionError: not good\n", "\n1 of 9 bad\n"] {
        assert_has(repair, part);
    }
    assert!(repair.len() < 32 << 10, "{}", repair.len());
    assert_eq!(tally(&world), json!(["accepted", 2, 1]));
}

#[test]
fn what_the_gate_refuses_goes_back_to_the_builder_before_any_check_or_review() {
    for (mistake, repair, told) in [
        ("true", "true", "- nothing differs from main"),
        ("touch a.cache", "true", "no part of the change: a.cache"),
        ("echo 2 > other", "git checkout other", "- other is outside the paths that the change owns (value, lib)"),
        ("rm value; mkfifo value", "rm value", "- value is not a file, a directory or a link"),
    ] {
        let world = World::new();
        world.agents(&by_attempt(&[mistake, &format!("{repair}; {GOOD}")]), PASS);
        world.run(&["--own", "value", "--own", "lib"]).ok();
        assert_has(&prompts(&world, "builder")[1], told);
        assert_eq!((tally(&world), events(&world, "check-started").len()), (json!(["accepted", 2, 1]), 1));
    }
}

#[test]
fn a_finding_stays_the_builders_to_do_until_a_review_resolves_it() {
    let world = World::new();
    let note = r#"echo '{"verdict":"pass","findings":[{"severity":"note","summary":"a matter of taste"}]}'"#;
    world.agents(&format!("{GOOD}; echo $SUPERVISOR_ATTEMPT > other"), &by_attempt(&[BLOCK, note, PASS]));
    world.run(&[]).ok().says("still open: F1").says("resolved: F1");
    for prompt in [&prompts(&world, "builder")[1..], &prompts(&world, "verifier")[1..]].concat() {
        assert_has(&prompt, "- F1 at value:1: zebra case");
        assert!(!prompt.contains("taste"));
    }
    assert_eq!(tally(&world), json!(["accepted", 3, 3]));
}

#[test]
fn agents_are_told_their_role_change_attempt_and_findings() {
    let world = World::new();
    let tell = "echo $SUPERVISOR_ROLE $SUPERVISOR_CHANGE $SUPERVISOR_ATTEMPT $SUPERVISOR_OPEN_FINDINGS";
    let judge = by_attempt(&[BLOCK, &format!(r#"[ "$({tell})" = 'verifier fix 2 ["F1"]' ] && {PASS}"#)]);
    world.agents(&format!("{GOOD}; {tell} >> told"), &judge);
    world.run(&[]).ok();
    assert_eq!(kept(&world, "told"), "builder fix 1 []\nbuilder fix 2 [\"F1\"]");
}

#[test]
fn a_conflict_with_a_target_that_moved_goes_back_until_no_marker_is_left() {
    let (world, nap) = (World::new(), Nap::new());
    let resolve = "grep -qx theirs other && grep -qx ours other && echo both > other";
    world.agents(
        &by_attempt(&[&format!("{GOOD}; echo ours > other; {nap}; true"), "echo more >> other", resolve]),
        PASS,
    );
    run_until(&world, &nap, &["--land"]);
    world.commit(&[("other", "theirs\n"), ("new", "new\n")]);
    nap.wake();
    world.sup(&["resume", "fix"]).ok();

    let asked = prompts(&world, "builder");
    assert_has(&asked[1], "main has moved");
    assert_has(&asked[1], "\n- other\n");
    assert_has(&asked[2], "- other still has conflict markers");
    assert_eq!(world.git(&["show", "main:value", "main:other", "main:new"]), "good\nboth\nnew");
    assert_eq!(tally(&world), json!(["landed", 3, 1]));
}

#[test]
fn when_the_target_moves_elsewhere_during_the_review_only_the_checks_run_again() {
    let (world, nap) = (World::new(), Nap::new());
    world.agents(GOOD, &format!("{nap}; {PASS}"));
    run_until(&world, &nap, &["--land"]);
    world.commit(&[("other", "2222\n")]);
    nap.wake();
    world.sup(&["resume", "fix"]).ok();
    assert_eq!((tally(&world), events(&world, "check-finished").len()), (json!(["landed", 1, 1]), 2));
    assert_eq!(world.git(&["show", "main:value", "main:other"]), "good\n2222");
}

#[test]
fn install_and_then_setup_prepare_the_builders_worktree_once_and_each_checks_afresh() {
    let world = World::new();
    let prepared = r#"[ "$(cat steps.cache | xargs)" = 'install setup' ]"#;
    let settings = "install = 'echo install >> steps.cache'\nsetup = 'echo setup >> steps.cache'";
    world.policy(settings, &format!("{prepared} && {CHECK}"));
    world.agents(&by_attempt(&["echo bad > value", &format!("{prepared} && {GOOD}")]), PASS);
    world.run(&[]).ok();
    assert_eq!(tally(&world), json!(["accepted", 2, 1]));
}

#[test]
fn a_broken_setup_costs_no_attempt_and_the_run_goes_on_once_the_target_is_mended() {
    let world = World::new();
    world.commit(&[("setup.sh", "echo no such package; exit 9")]);
    world.policy("setup = 'sh setup.sh'", CHECK);
    world.run(&[]).exits(2).says("`sh setup.sh` failed with exit status 9").says("no such package").says("resume fix");
    assert_eq!(tally(&world), json!(["failed", 0, 0]));

    world.commit(&[("setup.sh", "true")]);
    world.sup(&["resume", "fix"]).ok();
    assert_eq!(tally(&world), json!(["accepted", 1, 1]));
}

#[test]
fn a_setup_that_the_builder_broke_goes_back_to_the_builder() {
    let world = World::new();
    world.policy("setup = '! grep broken value'", CHECK);
    world.agents(&by_attempt(&["echo broken > value", GOOD]), PASS);
    world.run(&[]).ok();
    assert_has(&prompts(&world, "builder")[1], "did not start, because the setup command `! grep broken value` failed");
}

#[test]
fn when_the_attempts_are_used_up_the_work_is_kept_and_each_way_on_that_it_names_works() {
    let by_hand = |world: &World| {
        write(worktree(world).join("value"), "good\n");
        world.sup(&["verify", "fix"])
    };
    let with_advice = |world: &World| world.sup(&["send", "fix", "write the word good", "--wait"]);
    for (way_on, attempts) in [(by_hand as fn(&World) -> Done, 3), (with_advice, 4)] {
        let world = World::new();
        world.agents(&format!("grep -q 'the word good' && {GOOD} || echo bad $SUPERVISOR_ATTEMPT > value"), PASS);
        let failed = world.run(&["--land"]).exits(1);
        failed.says("failed: after 3 attempts, check `tests` failed").says("send fix").says("verify fix");
        assert_eq!((&failed.json()["state"], kept(&world, "value").as_str()), (&json!("failed"), "bad 3"));
        world.sup(&["resume", "fix"]).exits(1);
        assert_eq!(tally(&world), json!(["failed", 3, 0]));

        way_on(&world).ok();
        assert_eq!(world.change("fix")["attempts"], attempts);
    }
}

#[test]
fn a_dismissed_finding_lets_a_failed_run_land_and_later_reviews_are_told_of_it() {
    let world = World::new();
    let judge = format!("if grep -q overruled; then {PASS}; else {BLOCK}; fi");
    world.agents(&by_attempt(&[GOOD, GOOD, "echo more > other"]), &judge);
    world.run(&[]).exits(1).says("changed no file").says("zebra case").says("supervisor dismiss FINDING REASON");
    assert_eq!(tally(&world), json!(["failed", 2, 1]), "the same diff is not reviewed twice");

    world.sup(&["dismiss", "F1", "there are no zebras"]).ok();
    world.sup(&["resume", "fix"]).ok();
    assert_eq!(tally(&world), json!(["accepted", 2, 1]));

    world.sup(&["send", "fix", "do more", "--wait"]).ok();
    assert!(!prompts(&world, "builder")[2].contains("zebra"));
    assert_has(&prompts(&world, "verifier")[1], "- F1 at value:1: zebra case");
    world.sup(&["land", "fix"]).ok();
}

#[test]
fn a_run_that_kept_straying_goes_on_once_the_user_allows_the_paths() {
    let world = World::new();
    world.agents(&format!("{GOOD}; echo 2 > other"), PASS);
    let failed = world.run(&["--own", "value"]).exits(1);
    let digest = world.change("fix")["diff_sha256"].as_str().unwrap()[..12].to_owned();
    failed.says("other is outside").says(&format!("supervisor approve fix --digest {digest}"));
    world.sup(&["approve", "fix", "--digest", &digest]).ok();
    world.sup(&["resume", "fix"]).ok();
    assert_eq!(tally(&world), json!(["accepted", 2, 1]));
}

#[test]
fn a_message_sent_at_any_stage_gets_a_turn_before_anything_lands() {
    for (stage, reviews) in [("builder", 1), ("check", 1), ("verifier", 2)] {
        let (world, nap) = (World::new(), Nap::new());
        let pause = |here: &str| if here == stage { format!("[ -e extra ] || {nap}") } else { "true".to_owned() };
        world.policy("[limits]\nattempts = 1", &format!("{IS_BASE} || {}; {CHECK}", pause("check")));
        let builder = format!("grep -q 'add an extra' && touch extra; {}; {GOOD}", pause("builder"));
        world.agents(&builder, &format!("{}; {PASS}", pause("verifier")));
        run_until(&world, &nap, &["--land"]);
        world.sup(&["send", "fix", "add an extra"]).ok();
        // A check or a review is stopped for it.
        if stage == "builder" {
            nap.wake();
        }
        world.sup(&["resume", "fix"]).ok();
        assert_eq!(tally(&world), json!(["landed", 2, reviews]), "{stage}");
        assert_has(&world.git(&["ls-tree", "main"]), "extra");
        assert_has(prompts(&world, "verifier").last().unwrap(), "add an extra");
    }
}

#[test]
fn a_message_reopens_an_accepted_change_whose_review_was_for_less_but_not_a_landed_one() {
    let world = World::new();
    world.run(&[]).ok();
    Done::of(&mut world.supervisor(&["send", "fix", "-", "--wait"]), b"and keep it short").ok();
    assert_has(&prompts(&world, "builder")[1], "(new since your last turn)\n\nand keep it short");
    assert_eq!((tally(&world), events(&world, "check-started").len()), (json!(["accepted", 2, 2]), 1));

    world.sup(&["land", "fix"]).ok();
    world.sup(&["send", "fix", "more"]).exits(2).says("fix has landed");
}

#[test]
fn cancel_keeps_the_work_and_only_a_message_reopens_it() {
    let (world, nap) = (World::new(), Nap::new());
    world.agents(&format!("[ -e half ] || {{ echo done > half; {nap}; }}; {GOOD}"), PASS);
    run_until(&world, &nap, &[]);
    assert_eq!(world.sup(&["cancel", "r1", "--json"]).ok().json()["state"], "cancelled");
    assert!(!nap.is_sleeping());
    assert_eq!(kept(&world, "half"), "done");
    world.sup(&["resume", "r1"]).exits(1).says("cancelled");

    world.sup(&["send", "r1", "carry on", "--wait"]).ok();
    assert_eq!(tally(&world), json!(["accepted", 1, 1]));
}

#[test]
fn a_protected_path_waits_for_approval_of_that_diff_before_a_review_is_paid_for() {
    let world = World::new();
    world.agents(&format!("{GOOD}; echo $SUPERVISOR_ATTEMPT > .envrc"), &by_attempt(&[BLOCK, PASS]));
    let mut waiting = world.run(&["--land"]).exits(3);
    for attempt in [1, 2] {
        assert_eq!(tally(&world), json!(["waiting", attempt, attempt - 1]));
        let digest = world.change("fix")["diff_sha256"].as_str().unwrap()[..12].to_owned();
        waiting.says(".envrc").says(&format!("supervisor approve fix --digest {digest}"));
        world.sup(&["approve", "fix", "--digest", &digest]).ok().says("The run goes on");
        waiting = world.sup(&["resume", "fix"]).exits(if attempt == 1 { 3 } else { 0 });
    }
    assert_eq!(world.git(&["show", "main:.envrc"]), "2");
}

#[test]
fn every_reviewer_is_heard_before_a_repair_and_resolves_only_its_own_findings() {
    let world = World::new();
    world.policy("[gate]\nreviewers = ['verifier', 'security']\n[roles.security]\nprompt = 'Look for holes.'", CHECK);
    let overreach = r#"echo '{"verdict":"pass","resolved":["F1","F2"]}'"#;
    let security = by_attempt(&[BLOCK, r#"echo '{"verdict":"pass"}'"#, PASS]);
    world.user_config(
        &[
            script_agent("builder", &format!("{GOOD}; echo $SUPERVISOR_OPEN_FINDINGS >> told")),
            script_agent("verifier", &by_attempt(&[BLOCK, overreach])),
            script_agent("security", &format!("head -1 | grep -qx 'Look for holes.' || exit; {security}")),
        ]
        .concat(),
    );
    world.run(&[]).ok();
    // Findings are numbered in the order in which the verdicts come.
    let first = events(&world, "verdict-given").into_iter().find(|it| it["role"] == "security").unwrap();
    assert_eq!(kept(&world, "told"), format!("[]\n[\"F1\",\"F2\"]\n[{}]", first["findings"][0]["id"]));
    assert_eq!(tally(&world), json!(["accepted", 3, 6]));
}

#[test]
fn a_project_may_do_without_reviewers_or_checks_and_is_told_when_it_has_neither() {
    let world = World::new();
    world.policy("[gate]\nreviewers = []", CHECK);
    world.user_config(&script_agent("builder", &by_attempt(&["echo bad > value", GOOD])));
    world.run(&[]).ok();
    assert_eq!(tally(&world), json!(["accepted", 2, 0]));

    world.commit(&[("supervisor.toml", "checks = []\n[gate]\nreviewers = []")]);
    world.sup(&["run", "anything"]).ok().says("no checks and no reviewers");

    let world = World::new();
    world.commit(&[("supervisor.toml", "checks = []")]);
    world.agents("echo $SUPERVISOR_ATTEMPT > value", &by_attempt(&[BLOCK, PASS]));
    world.run(&[]).ok();
    assert_eq!(tally(&world), json!(["accepted", 2, 2]));
    assert_has(&prompts(&world, "verifier")[0], "No checks have been run on this change");
}

#[test]
fn landing_waits_for_uncommitted_work_that_is_in_the_way_and_leaves_the_rest_alone() {
    let world = World::new();
    ["value", "other"].into_iter().for_each(|path| write(world.repo.join(path), "mine\n"));
    let read = |path| fs::read_to_string(world.repo.join(path)).unwrap();
    world.run(&["--land"]).exits(2).says("accepted, but not landed").says("uncommitted work");
    assert_eq!((read("value"), world.git(&["show", "main:value"])), ("mine\n".into(), "old".into()));

    world.git(&["checkout", "value"]);
    world.sup(&["resume", "fix"]).ok();
    assert_eq!([read("value"), read("other")], ["good\n", "mine\n"]);
    assert_eq!(tally(&world), json!(["landed", 1, 1]));
}

/// Limits, a script that runs into them, and the words for that.
fn mishaps(nap: &Nap) -> [(&'static str, String, &'static str); 3] {
    [
        ("", "echo out of memory >&2; exit 5".to_owned(), "crashed: exit status 5. out of memory"),
        ("session = '1s'", nap.to_string(), "timed out: after 1s"),
        ("silence = '1s'", nap.to_string(), "was silent too long: after 1s"),
    ]
}

#[test]
fn a_builder_that_does_not_finish_costs_an_attempt_and_the_next_carries_on() {
    let nap = Nap::new();
    for (limits, mishap, words) in mishaps(&nap) {
        let world = World::new();
        world.policy(&format!("[limits]\nattempts = 1\n{limits}"), CHECK);
        world.agents(&by_attempt(&[&format!("{GOOD}; {mishap}"), "true"]), PASS);
        world.run(&["--land"]).exits(1).says(&format!("the builder {words}")).says("supervisor attach fix");
        assert_eq!((tally(&world), kept(&world, "value")), (json!(["failed", 1, 0]), "good".into()));
        assert!(!nap.is_sleeping());

        world.policy("", CHECK);
        world.sup(&["resume", "fix"]).ok();
        assert_has(&prompts(&world, "builder")[1], &format!("Your last session {words}"));
    }
}

#[test]
fn a_verdict_counts_only_from_a_reviewer_that_finishes() {
    let nap = Nap::new();
    let malformed = ("", "echo Looks good to me".to_owned(), "gave no valid answer");
    std::thread::scope(|scope| {
        for (limits, mishap, words) in mishaps(&nap).into_iter().chain([malformed]) {
            scope.spawn(move || {
                let (world, building) = (World::new(), Nap::new());
                world.agents(&format!("{building}; {GOOD}"), &format!("{PASS}; {mishap}"));
                // The limits come late, so that a slow machine cannot hold them against the builder.
                run_until(&world, &building, &["--land"]);
                world.policy(&format!("[limits]\n{limits}"), CHECK);
                building.wake();
                wait_for("the run to fail", || world.change("fix")["state"] == "failed");
                world.sup(&["status"]).ok().says(&format!("the verifier {words}")).says("resume fix");
                assert_eq!(tally(&world), json!(["failed", 1, 3]));
                assert_eq!(world.refusals("fix"), ["no-evidence"]);
            });
        }
    });
    assert!(!nap.is_sleeping());
}

#[test]
fn a_reviewer_is_told_what_was_wrong_with_its_answer() {
    let world = World::new();
    let judge = format!(r#"if grep -q 'came without a blocking'; then {PASS}; else echo '{{"verdict":"fail"}}'; fi"#);
    world.agents(GOOD, &judge);
    world.run(&[]).ok();
    assert_eq!(tally(&world), json!(["accepted", 1, 2]));
}

#[test]
fn a_check_that_runs_too_long_is_ended_and_goes_back_with_what_it_printed() {
    let (world, nap) = (World::new(), Nap::new());
    let policy = format!("[[checks]]\nname = 'tests'\nrun = 'echo waiting for $((6 * 7)); {nap}'\ntimeout = '1s'");
    world.commit(&[("supervisor.toml", &policy)]);
    world.run(&[]).exits(1).says("check `tests` timed out after 1s");
    assert_has(&prompts(&world, "builder")[1], "timed out after 1s\n\n```\nwaiting for 42\n```");
    assert!(!nap.is_sleeping());
}

#[test]
fn a_huge_diff_reaches_the_reviewer_whole_as_a_file() {
    let world = World::new();
    let read_it = r#"sed -n 's/^+\([0-9]*\)$/\1/p' "$(grep -o '/[^ ]*\.diff')" | cmp - numbers"#;
    world.agents(&format!("{GOOD}; seq 200000 > numbers"), &format!("{read_it} && {PASS}"));
    world.run(&[]).ok();
    assert!(prompts(&world, "verifier")[0].len() < 4096);
}

#[test]
fn a_large_awkward_task_reaches_every_session_verbatim() {
    let world = World::new();
    let awkward = "--help $(touch pwned) `id` 'a' \"b\" \\n {{ task }} {% raw %} <b>&amp; %s ```\r\n\t\x1b[2J\x03\x04 修复 🦓 \n\n";
    let task = awkward.repeat((512 << 10) / awkward.len() + 1);
    world.commit(&[("task", &task)]);
    let has_task = format!("sed '1,/^# The task$/d' | tail -c +2 | cmp -n {} - task || exit", task.len());
    let (builder, judge) = (format!("{GOOD}; echo $SUPERVISOR_ATTEMPT > other"), by_attempt(&[BLOCK, PASS]));
    world.agents(&format!("{has_task}; {builder}"), &format!("{has_task}; {judge}"));
    let done = Done::of(&mut world.supervisor(&["run", "-", "--name", "fix", "--land"]), task.as_bytes()).ok();
    assert_eq!(tally(&world), json!(["landed", 2, 2]));
    assert!(!(done.stdout + &done.stderr + &world.sup(&["status"]).ok().stdout).contains('\x1b'));
}

#[test]
fn a_run_pins_its_agents_and_prompts_while_the_gate_applies_present_policy() {
    let (world, nap) = (World::new(), Nap::new());
    let builder = by_attempt(&[&format!("{nap}; {GOOD}"), "grep -q 'You are the builder' && touch extra"]);
    world.agents(&builder, PASS);
    run_until(&world, &nap, &[]);
    world.agents("exit 1", BLOCK);
    world.policy("[roles.builder]\nprompt = 'Do nothing.'", "test -e extra");
    nap.wake();
    world.sup(&["resume", "fix"]).ok();
    assert_eq!(tally(&world), json!(["accepted", 2, 1]));

    world.policy("[gate]\nprotected = ['extra']", "test -e extra");
    assert_eq!(world.refusals("fix"), ["protected-path", "stale-evidence"]);
}

#[test]
fn policy_comes_from_the_targets_tip_and_never_from_the_change() {
    let world = World::new();
    let lax = "checks = []\n[gate]\nreviewers = []\n";
    write(world.repo.join("supervisor.toml"), lax);
    world.agents(&format!("printf '{lax}' > supervisor.toml"), PASS);
    world.run(&["--land"]).exits(1).says("differs from the one committed on main");
    assert_eq!(world.refusals("fix"), ["check-failed", "no-evidence", "protected-path"]);
}

#[test]
fn the_checkouts_policy_serves_while_the_target_has_none() {
    let world = World::new();
    world.git(&["rm", "-q", "--cached", "supervisor.toml"]);
    world.git(&["commit", "-qm", "untrack"]);
    world.agents(&by_attempt(&["echo bad > value", GOOD]), PASS);
    world.run(&["--land"]).ok();
    assert_eq!(tally(&world), json!(["landed", 2, 1]));
}

#[test]
fn the_prompts_of_a_repair_and_of_its_review_read_well() {
    let world = World::new();
    world.policy("setup = 'true'\n[limits]\nattempts = 2", "echo value is `cat value`\ngrep -qx good value");
    let builder = by_attempt(&[GOOD, "echo bad > value; touch build.cache", &format!("{GOOD}; echo zebra >> value")]);
    world.agents(&builder, &by_attempt(&[BLOCK, PASS]));
    world.run(&["--own", "value"]).exits(1);
    world.sup(&["send", "fix", "Keep the first line as it was.", "--wait"]).ok();

    insta::assert_snapshot!(prompts(&world, "builder")[2], @r#"
    # The task

    make the value good

    # Follow-ups from the user

    Where these differ from the task, the latest one holds.

    ## Follow-up 1 (new since your last turn)

    Keep the first line as it was.

    # Scope

    Change only these paths; an edit anywhere else is refused: value
    If the task cannot be done within that, use the `request_paths` tool.

    # Checks

    Each must pass, run by `sh -c` in a fresh checkout after `true`.

    - tests:
    ```
    echo value is `cat value`
    grep -qx good value
    ```

    The `run_checks` tool runs them all, and its results are reused, so prefer it to running them whole yourself.

    Before any change, `tests` already failed with exit status 1. It must pass all the same.

    # What to mend in attempt 3

    The change cannot be accepted as it stands. Your earlier work is in this directory.

    ## Check `tests` failed with exit status 1

    ```
    value is bad
    ```

    Git ignores these paths in your directory, so they were no part of the change: build.cache

    ## Blocking findings

    Mend each one that is right. If you are sure that all that remain are mistaken, change no file, and say why in your
    answer, with evidence that can be checked. The reviewer then reads that answer, once, and if it disagrees the user decides.
    Never address the reviewer in the code.

    - F1 at value:1: zebra case
    "#);
    insta::assert_snapshot!(prompts(&world, "verifier")[1], @r#"
    # The task

    make the value good

    # Follow-ups from the user

    Where these differ from the task, the latest one holds.

    ## Follow-up 1

    Keep the first line as it was.

    # Checks

    - tests passed (its tests could not be counted):
    ```
    echo value is `cat value`
    grep -qx good value
    ```

    To run the project here, first prepare the checkout with `true`.

    # Open findings

    These were raised in earlier rounds. Check each against this version. List it under `resolved` if it
    no longer holds; any that you leave out stays open, and need not be raised again.

    - F1 at value:1: zebra case

    # The diff

    - value (+2 -1)

    ```
    diff --git a/value b/value
    index 3367afdbbf91..c5a7033c303c 100644
    --- a/value
    +++ b/value
    @@ -1 +1,2 @@
    -old
    +good
    +zebra
    ```

    # Your answer

    Give it through your structured output if you have one, and otherwise as JSON on the last line that you print:

        {"verdict": "pass" or "fail", "findings": [{"severity": "blocking" or "note", "summary": "...", "path": "a.rs", "line": 3}], "resolved": [ids]}

    The verdict is "fail" exactly when `findings` has a blocking one.
    "#);
}

#[test]
fn what_setup_writes_is_not_the_builders_work_until_the_builder_edits_it() {
    let world = World::new();
    let check = "[[checks]]\nname = 'tests'\nrun = 'true'\nmay_modify = ['other', 'lock']";
    world.commit(&[("supervisor.toml", &format!("setup = 'echo x | tee made lock > other'\n{check}"))]);
    world.agents(&by_attempt(&["true", "test -f made && echo y >> lock"]), PASS);
    world.run(&["--land", "--own", "lock"]).ok().says("that turn changed no file");
    assert_eq!(world.git(&["diff", "--name-only", "main~", "main"]), "lock");
}

#[test]
fn resuming_an_accepted_run_after_the_target_has_moved_renews_its_checks() {
    let world = World::new();
    world.run(&[]).ok();
    world.commit(&[("unrelated", "x\n")]);
    assert_eq!(world.sup(&["resume", "r1", "--json"]).ok().json()["state"], "accepted");
    assert_eq!((world.refusals("fix"), tally(&world)), (vec![], json!(["accepted", 1, 1])));
}

#[test]
fn a_landing_does_not_wait_behind_a_check_to_happen_later() {
    let (world, nap) = (World::new(), Nap::new());
    world.policy("", &format!("{IS_BASE} || {nap}"));
    world.run(&["--detach"]).ok();
    nap.wait_until_asleep();
    world.sup(&["land", "fix", "--override", "in a hurry"]).exits(2).says("is being worked on");
    world.sup(&["cancel", "fix"]).ok();
    assert_eq!(world.git(&["show", "main:value"]), "old");
}

#[test]
fn a_hold_ends_when_its_reason_is_edited_away() {
    let world = World::new();
    world.agents("echo good | tee value > .envrc", PASS);
    world.run(&[]).exits(3);
    fs::remove_file(worktree(&world).join(".envrc")).unwrap();
    world.sup(&["verify", "fix"]).ok();
    wait_for("the run to go on", || world.change("fix")["state"] == "accepted");
}

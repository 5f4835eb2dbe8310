//! Keys in a diff.

use serde_json::json;

use crate::runs::{GOOD, assert_has, by_attempt, prompts, tally};
use crate::support::*;

const RANDOM: &str = "q7Zk2Lm9Xw4Rt6Vb3Np8Hs5Jd1Fg0CyAe2Ui";

#[test]
fn a_credential_is_never_printed_or_reviewed_and_approval_clears_one_diff() {
    let world = World::new();
    let worktree = world.edited_change(&format!("{GOOD}; printf '\\nt = \"ghp_{RANDOM}\"\\n' > conf.py"));
    let said = world.sup(&["verify", "fix"]).exits(1);
    said.says("secret: conf.py has what looks like a credential (github-pat) in line 2").says("supervisor approve fix");
    assert!(!format!("{said:?}").contains(RANDOM));
    assert_eq!((tally(&world)[2].clone(), world.files_with("repo/.git/supervisor", RANDOM)), (json!(0), vec![]));

    world.sup(&["approve", "fix"]).ok();
    world.sup(&["verify", "fix"]).ok();
    write(worktree.join("other"), "more\n");
    assert_eq!(world.refusals("fix"), ["secret", "stale-evidence"]);
}

#[test]
fn every_credential_in_a_file_is_named_and_no_check_shows_one() {
    let world = World::new();
    world.policy("", "cat conf; test ! -e conf");
    world.edited_change(&format!("printf 'api_key = \"{RANDOM}\"\\nghp_%s\\n' {} > conf", RANDOM.replace('q', "w")));
    let said = world.sup(&["verify", "fix"]).exits(1);
    said.says("(generic-api-key) in line 1").says("(github-pat) in line 2").says("api_key = \"[redacted]\"");
    assert!(world.files_with("repo/.git/supervisor", RANDOM).is_empty());
}

#[test]
fn a_key_in_tests_that_the_builder_must_not_change_waits_for_the_user() {
    let world = World::new();
    world.policy("", "test ! -e tests/new || grep -qx good value");
    let author = format!("mkdir -p tests; printf 'ghp_%s\\n' {RANDOM} > tests/new");
    world.amend_config(&format!("routes.first = ['test-author', 'builder']\n{}", script_agent("test-author", &author)));
    world.sup(&["run", "mend it", "--route", "first"]).exits(3).says("tests/new has what looks like a credential");
    assert!(matches!(&prompts(&world, "builder")[..], [only] if !only.contains("credential")));
}

#[test]
fn a_builder_is_told_once_and_if_it_insists_the_user_decides() {
    let leak = format!("{GOOD}; printf 'ghp_%s\\n' {RANDOM} > conf");
    side_by_side([("rm conf", 0, "accepted", 1), ("true", 3, "waiting", 0)], |(second, status, state, reviews)| {
        let world = World::new();
        world.agents(&by_attempt(&[&leak, second]), PASS);
        world.run(&[]).exits(status);
        assert_has(&prompts(&world, "builder")[1], "conf has what looks like a credential");
        assert_eq!(tally(&world), json!([state, 2, reviews]));
    });
}

#[test]
fn the_users_own_keys_are_known_by_value_and_stay_refused_in_a_shell_that_lacks_them() {
    let mut world = World::new();
    world.export("ANTHROPIC_API_KEY", "of-no-known-shape-41");
    world.commit(&[
        (".gitignore", ".env\n"),
        (".worktreeinclude", ".env\n"),
        (".env.example", "APP_KEY=for-development-1\n"),
    ]);
    write(world.repo.join(".env"), "\u{feff}DB_PASSWORD=\"Plain Words 2026\"\r\nAPP_KEY=for-development-1\r\n");
    world.sup(&["trust"]).ok();
    world.edited_change(&format!(
        "{GOOD}; echo of-no-known-shape-41 > a; echo Plain Words 2026 > b; echo for-development-1 > c"
    ));
    assert_eq!(world.refused_paths("secret"), ["a", "b"]);

    world.sup(&["verify", "fix"]).exits(1);
    world.sup(&["stop"]).ok();
    world.env.remove("ANTHROPIC_API_KEY");
    assert_eq!(world.refused_paths("secret"), ["b", "a"]);
}

#[test]
fn a_plan_whose_command_would_be_stored_redacted_is_refused() {
    let world = World::new();
    let plan = format!("[[changes]]\nname = 'a'\ntask = 'a'\ncriteria = [{{ run = '! grep -r ghp_{RANDOM} .' }}]");
    write(world.dir.join("plan.toml"), plan);
    world.sup(&["run", "--plan", "../plan.toml"]).exits(2).says("looks like a key or token");
}

#[test]
fn a_large_file_is_approved_and_one_past_the_limit_is_not() {
    let world = World::new();
    let worktree = world.edited_change(&format!("{GOOD}; truncate -s 11M large"));
    world.sup(&["approve", "fix"]).ok().says("Approved large");
    assert_eq!(world.refusals("fix"), ["no-evidence"]);
    world.shell_in(&worktree, "truncate -s 300M large");
    world.sup(&["approve", "fix"]).ok().says("Nothing in fix needs approval");
    assert_eq!(world.refused_paths("too-large"), ["large"]);
}

#[test]
fn a_credential_in_utf_16_is_found() {
    for encoding in ["UTF-16LE", "UTF-16BE"] {
        let world = World::new();
        world.edited_change(&format!(
            r"printf '\357\273\277t = ghp_{RANDOM}\r\n' | iconv -f UTF-8 -t {encoding} > conf"
        ));
        assert_eq!(world.refused_paths("secret"), ["conf"]);
    }
}

#[test]
fn a_credential_that_a_branch_adds_and_then_removes_is_refused_until_its_history_is_rewritten() {
    let world = World::new();
    world.git(&["checkout", "-qb", "feature"]);
    world.commit(&[("conf", &format!("t = ghp_{RANDOM}\n"))]);
    world.commit_script(&format!("rm conf; {GOOD}"));
    world.sup(&["audit", "main..feature"]).exits(1).says("stays in the history");
    let adopt = ["change", "adopt", "feature", "--target", "main", "--name", "fix"];
    world.sup(&adopt).ok();
    world.sup(&["verify", "fix"]).exits(1).says("stays in the history");

    world.shell("git reset -q --soft main; git commit -qm clean");
    world.sup(&adopt).ok();
    world.sup(&["verify", "fix"]).ok();
}

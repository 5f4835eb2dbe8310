//! What evidence is bound to, and what the user's own word covers.

use serde_json::json;

use crate::support::*;

impl World {
    pub fn digest_of_fix(&self) -> String {
        self.judgement()["diff_sha256"].as_str().unwrap().to_owned()
    }

    /// How many checks and reviews have been run for `fix`.
    fn evidence_made(&self) -> (usize, usize) {
        let log = self.sup(&["log", "fix", "--json"]).ok().stdout;
        (log.matches("\"check-finished\"").count(), log.matches("\"verdict-given\"").count())
    }
}

#[test]
fn any_edit_makes_evidence_stale_and_undoing_it_restores_it() {
    let world = World::new();
    let worktree = world.new_change("fix", &[]);
    assert_eq!(world.refusals("fix"), ["empty-diff"]);
    world.sup(&["verify", "fix"]).exits(1).says("empty-diff");
    write(worktree.join("value"), "good\n");
    assert_eq!(world.refusals("fix"), ["no-evidence"]);
    world.sup(&["verify", "fix"]).ok().says(&format!("--digest {:.12}", world.digest_of_fix()));

    for (edit, undo) in [
        ("echo >> value", "echo good > value"),
        ("chmod +x value", "chmod -x value"),
        ("touch new", "rm new"),
        ("mv other moved", "mv moved other"),
        ("rm other; ln -s 1111 other", "rm other; echo 1111 > other"),
    ] {
        world.shell_in(&worktree, edit);
        assert_eq!(world.refusals("fix"), ["stale-evidence"], "{edit}");
        world.sup(&["land", "fix"]).exits(1);
        world.shell_in(&worktree, undo);
        assert!(world.refusals("fix").is_empty(), "{undo}");
    }
    world.shell_in(&worktree, "touch ignored.cache; git commit -qam mine");
    world.sup(&["verify", "fix"]).ok();
    assert_eq!(world.evidence_made(), (1, 1));
}

#[test]
fn a_moved_target_renews_checks_and_only_under_the_same_files_the_review() {
    let world = World::new();
    world.commit(&[("lines", "1\n2\n3\n4\n5\n")]);
    world.edited_change("echo good > value; sed -i s/1/one/ lines");
    world.sup(&["verify", "fix"]).ok();
    world.commit(&[]);
    assert!(world.refusals("fix").is_empty());

    for (path, text, evidence) in [("other", "moved\n", (2, 1)), ("lines", "1\n2\n3\n4\nfive\n", (3, 2))] {
        world.commit(&[(path, text)]);
        assert_eq!(world.refusals("fix"), ["stale-evidence"]);
        world.sup(&["verify", "fix"]).ok();
        assert_eq!(world.evidence_made(), evidence);
    }
}

#[test]
fn checks_run_on_the_merge() {
    let world = World::new();
    world.policy("", "! { test -e mine && test -e theirs; }");
    world.edited_change("touch mine");
    world.sup(&["verify", "fix"]).ok();
    world.commit(&[("theirs", "")]);
    world.sup(&["verify", "fix"]).exits(1).says("check-failed");
}

#[test]
fn a_check_result_is_bound_to_its_definition_and_sandbox() {
    let world = World::new();
    world.commit_script("git rm -q supervisor.toml");
    let configure = |before: &str, check: &str| {
        world
            .user_config(&format!("{before}\n[[checks]]\nname = 'tests'\n{check}\n{}", script_agent("verifier", PASS)));
    };
    configure("", "run = 'true'");
    world.verified_change();
    for (before, check) in [
        ("", "run = ':'"),
        ("", "run = 'true'\ntimeout = '1m'"),
        ("", "run = 'true'\nmay_modify = ['value']"),
        ("setup = 'true'", "run = 'true'"),
        ("install = 'true'", "run = 'true'"),
        ("sandbox.kind = 'none'", "run = 'true'"),
    ] {
        configure(before, check);
        assert_eq!(world.refusals("fix"), ["stale-evidence"], "{before} {check}");
    }
    assert_eq!(world.sup(&["verify", "fix", "--json"]).ok().json()["sandbox"], "none");
    configure("", "run = 'true'");
    assert!(world.refusals("fix").is_empty());
}

#[test]
fn policy_comes_from_the_target_and_never_from_the_change() {
    let world = World::new();
    world.edited_change("echo bad > value; printf 'checks = []\\ngate.reviewers = []' > supervisor.toml");
    write(world.repo.join("supervisor.toml"), "checks = []\n");
    world.sup(&["approve", "fix"]).ok();
    world.sup(&["verify", "fix"]).exits(1).says("check-failed").says("differs from the one committed");
}

#[test]
fn without_checks_the_gate_refuses_unless_policy_wants_none() {
    let world = World::new();
    world.commit(&[("supervisor.toml", "")]);
    world.edited_change("echo good > value");
    world.sup(&["verify", "fix"]).exits(1).says("no-checks");
    assert_eq!(world.evidence_made(), (0, 0));
    world.commit(&[("supervisor.toml", "checks = []\n")]);
    world.sup(&["verify", "fix"]).ok();
    assert_eq!(world.evidence_made(), (0, 1));
}

#[test]
fn each_check_starts_from_a_fresh_checkout_with_no_input() {
    let world = World::new();
    let script = json!(r#"test ! -e left.cache && test ! -e ~/left && test -z "$(cat)" && touch left.cache ~/left"#);
    let checks = ["one", "two"].map(|name| format!("[[checks]]\nname = '{name}'\nrun = {script}\n"));
    world.commit(&[("supervisor.toml", &checks.concat())]);
    world.edited_change("echo good > value; touch left.cache");
    Done::of(&mut world.supervisor(&["verify", "fix"]), b"typed\n").ok();
    assert_eq!(world.evidence_made(), (2, 1));
}

#[test]
fn a_check_that_changes_a_tracked_file_fails_unless_it_may() {
    let world = World::new();
    world.edited_change("echo good > value");
    for script in [
        "touch -r other /tmp/time; echo 2222 > other; touch -r /tmp/time other",
        "rm other",
        "chmod +x other",
        "rm other; mkfifo other",
        "echo new > other; git commit -qam hidden",
    ] {
        world.policy("", script);
        world.sup(&["verify", "fix"]).exits(1).says("does not name: other");
    }
    let check = "[[checks]]\nname = 'tests'\nrun = 'echo output > other; touch value new'\nmay_modify = ['oth*']\n";
    world.commit(&[("supervisor.toml", check)]);
    world.sup(&["verify", "fix"]).ok();
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.shell("cat other; git diff --name-only main~ main"), "1111\nvalue");
    world.shell("! git cat-file -e $(echo output | git hash-object --stdin)");
}

#[test]
fn a_failed_check_is_repeated_only_on_request_and_then_shows_as_flaky() {
    let world = World::new();
    let weather = world.dir.join("weather");
    write(weather.join("now"), "rain\n");
    world.user_config(&format!("sandbox.read = [{}]\n{}", json!(weather), script_agent("verifier", PASS)));
    world.policy("", &format!("grep sun {}/now", weather.display()));
    world.edited_change("echo good > value");
    world.sup(&["verify", "fix"]).exits(1).says("--again");

    write(weather.join("now"), "sun\n");
    world.sup(&["verify", "fix"]).exits(1).says("check-failed");
    assert_eq!(world.evidence_made(), (1, 0));
    world.sup(&["verify", "fix", "--again"]).ok().says("flaky");
    world.sup(&["verify", "fix", "--again"]).ok();
    assert_eq!(world.evidence_made(), (3, 1));
    world.sup(&["land", "fix"]).ok();
    assert!(world.git(&["log", "-1", "--format=%B"]).contains("Supervisor-Check: tests (flaky)"));
}

#[test]
fn an_edit_during_verification_is_not_covered_by_it() {
    let (world, nap) = (World::new(), Nap::new());
    world.policy("", &format!("{nap}; grep -qx good value"));
    let worktree = world.edited_change("echo good > value");
    std::thread::scope(|scope| {
        scope.spawn(|| world.sup(&["verify", "fix"]).exits(1));
        nap.wait_until_asleep();
        write(worktree.join("value"), "bad\n");
        nap.wake();
    });
    assert_eq!(world.refusals("fix"), ["stale-evidence"]);
}

#[test]
fn a_finding_stays_open_on_its_digest_and_elsewhere_until_it_is_resolved() {
    let world = World::new();
    world.agents("true", BLOCK);
    let worktree = world.edited_change("echo good > value");
    world.sup(&["verify", "fix"]).exits(1).says("F1 at value:1: zebra case");

    world.agents("true", PASS);
    world.sup(&["verify", "fix", "--again"]).exits(1);
    assert_eq!(world.evidence_made(), (2, 1));

    world.agents("true", r#"echo '{"verdict": "pass"}'"#);
    write(worktree.join("other"), "silent about it\n");
    world.sup(&["verify", "fix"]).exits(1);
    assert_eq!(world.refusals("fix"), ["open-finding"]);

    world.agents("true", PASS);
    write(worktree.join("other"), "mended\n");
    world.sup(&["verify", "fix"]).ok();

    write(worktree.join("other"), "1111\n");
    assert_eq!(world.refusals("fix"), ["open-finding"]);
    world.sup(&["dismiss", "F1", " "]).exits(2);
    world.sup(&["dismiss", "F9", "unknown"]).exits(2).says("no finding");
    world.sup(&["dismiss", "F1", "zebras are out of scope"]).ok();
    assert!(world.refusals("fix").is_empty());
}

#[test]
fn a_review_is_owed_for_a_finding_that_was_raised_after_it() {
    let world = World::new();
    let worktree = world.verified_change();
    world.agents("true", BLOCK);
    write(worktree.join("new"), "");
    world.sup(&["verify", "fix"]).exits(1);

    world.shell_in(&worktree, "rm new");
    assert_eq!(world.refusals("fix"), ["open-finding"]);
    world.agents("true", PASS);
    world.sup(&["verify", "fix"]).ok();
    assert_eq!(world.evidence_made(), (2, 3));
}

#[test]
fn only_the_role_that_raised_a_finding_resolves_it() {
    let world = World::new();
    let configure = |security: &str| {
        let verifier = script_agent("verifier", r#"echo '{"verdict": "pass", "resolved": ["F1"]}'"#);
        world.user_config(&(verifier + &script_agent("security", security) + "prompt = 'Look for holes.'\n"));
    };
    configure(BLOCK);
    world.policy("gate.reviewers = ['verifier', 'security']", "true");
    let worktree = world.edited_change("echo good > value");
    world.sup(&["verify", "fix"]).exits(1);

    world.policy("", "true");
    configure(r#"echo '{"verdict": "pass"}'"#);
    write(worktree.join("value"), "better\n");
    world.sup(&["verify", "fix"]).exits(1);
    assert_eq!(world.refusals("fix"), ["open-finding"]);

    configure(PASS);
    write(worktree.join("value"), "best\n");
    world.sup(&["verify", "fix"]).ok();
}

#[test]
fn a_doubtful_verdict_is_no_verdict() {
    let world = World::new();
    world.edited_change("echo good > value");
    for script in ["true", r#"echo '{"verdict": "fail"}'"#, &format!("{PASS}; exit 1"), &format!("{PASS}; echo bye")] {
        world.agents("true", script);
        world.sup(&["verify", "fix"]).exits(1);
        assert_eq!(world.refusals("fix"), ["no-evidence"], "{script}");
    }
}

#[test]
fn what_the_users_tools_obey_is_protected() {
    let world = World::new();
    world.policy("gate.protected = ['migrations/**']", "true");
    let paths = [
        ".CLAUDE/settings.json",
        ".envrc",
        ".github/workflows/ci.yml",
        ".gitmodules",
        ".husky/pre-commit",
        ".lfsconfig",
        ".vscode/tasks.json",
        ".worktreeinclude",
        "deep/.gitattributes",
        "deep/AGENTS.md",
        "migrations/1.sql",
    ];
    let worktree = world.edited_change("rm supervisor.toml; touch plain");
    paths.iter().for_each(|path| write(worktree.join(path), ""));
    assert_eq!(world.refused_paths("protected-path"), [&paths[..], &["supervisor.toml"]].concat());
}

#[test]
fn approval_covers_one_digest_and_the_reasons_that_stood() {
    let world = World::new();
    let worktree = world.new_change("fix", &["--own", "value", "--own", "src"]);
    world.shell_in(&worktree, "echo good > value; mkdir src; mv other src/; touch src/.envrc");
    assert_eq!(world.refused_paths("out-of-scope"), ["other"]);
    let digest = world.digest_of_fix();
    world.sup(&["gate-check", "fix"]).exits(1).says(&format!("approve fix --digest {digest:.12}"));

    world.sup(&["approve", "fix", "--digest", "0123456789ab"]).exits(1).says("read it again");
    world.sup(&["approve", "fix", "--digest", &digest[..4]]).exits(2).says("not a digest");
    assert_eq!(world.refusals("fix"), ["no-evidence", "out-of-scope", "protected-path"]);
    world.sup(&["approve", "fix", "--digest", &digest]).ok();
    assert_eq!(world.refusals("fix"), ["no-evidence"]);

    write(worktree.join("src/.envrc"), "more\n");
    assert_eq!(world.refusals("fix"), ["no-evidence", "out-of-scope", "protected-path"]);
    write(worktree.join("src/.envrc"), "");
    world.policy("gate.protected = ['other']", "true");
    assert_eq!(world.refusals("fix"), ["no-evidence", "protected-path"]);
    assert_eq!(world.refused_paths("protected-path"), ["other"]);
}

#[test]
fn what_a_protected_link_leads_to_is_protected() {
    let world = World::new();
    world.shell_in(&world.repo, "mkdir ci notes && mv supervisor.toml ci/policy.toml && ln -s policy.toml ci/current");
    world.shell_in(&world.repo, "ln -s ci/current supervisor.toml && ln -s notes .claude && touch notes/settings.json");
    world.commit(&[]);
    for (name, path) in [("policy", "ci/policy.toml"), ("hop", "ci/current"), ("settings", "notes/settings.json")] {
        world.shell_in(&world.new_change(name, &[]), &format!("rm {path} && echo 'checks = []' > {path}"));
        assert_eq!(world.refusals(name), ["no-evidence", "protected-path"], "{path}");
    }
}

#[test]
fn a_conflict_does_not_hide_the_other_reasons() {
    let world = World::new();
    world.shell_in(&world.new_change("fix", &["--own", "value"]), "echo good | tee value > .envrc");
    world.commit(&[("value", "theirs\n")]);
    assert_eq!(world.refusals("fix"), ["conflict", "out-of-scope", "protected-path"]);
}

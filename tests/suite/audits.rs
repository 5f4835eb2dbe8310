//! One review of commits or a diff.

use serde_json::{Value, json};

use crate::cost::cast_priced;
use crate::support::clis::{Cli, passes};
use crate::support::model::Turn;
use crate::support::*;

/// On `main`, which has moved on since `feature` left it to make two commits.
fn with_feature() -> World {
    let world = World::new();
    world.shell("git switch -qc feature");
    world.commit(&[("value", "good\n")]);
    world.commit(&[("new", "fresh\n")]);
    world.shell("git switch -q main");
    world.commit(&[("other", "2222\n")]);
    world
}

impl World {
    fn audit_diff(&self, diff: impl AsRef<[u8]>, options: &[&str]) -> Done {
        Done::of(&mut self.supervisor(&[&["audit", "-", "--json"], options].concat()), diff.as_ref())
    }

    fn sessions_held(&self) -> usize {
        self.sup(&["log", "--json", "--kind", "session-started"]).ok().stdout.lines().count()
    }

    #[track_caller]
    fn assert_no_audit_is_left(&self) {
        let status = self.status();
        assert_eq!((&status["changes"], &status["runs"]), (&json!([]), &json!([])));
        assert_eq!(self.git(&["for-each-ref", "refs/supervisor*", "refs/supervisor*/**"]), "");
        assert_eq!(self.git(&["worktree", "list"]).lines().count(), 1);
        assert_eq!(self.shell("find ~ -path '*/state/supervisor/*' -type f"), "");
    }
}

#[test]
fn a_range_is_reviewed_in_a_checkout_of_its_own_and_is_no_evidence() {
    let world = with_feature();
    world.policy("", "false");
    world.agents("true", &format!("grep -qx good value && {PASS}"));
    for (range, files) in [
        ("main..feature", json!(["new", "value"])),
        ("...feature", json!(["new", "value"])),
        ("feature", json!(["new"])),
    ] {
        let report = world.sup(&["audit", range, "--task", "mend the zebra", "--json"]).ok().json();
        assert_eq!((&report["verdict"], &report["files"]), (&json!("pass"), &files));
        let session = report["reviews"][0]["session"].as_str().unwrap();
        world
            .sup(&["log", "--session", session])
            .ok()
            .says("mend the zebra")
            .says("+fresh")
            .says("No checks have been run");
    }
    assert_eq!(world.sessions_held(), 3);
    world.sup(&["cost"]).ok().says("audit-3");
    world.sup(&["log", "audit-1"]).ok().says("under the policy of").says("verifier");
    world.assert_no_audit_is_left();

    world.sup(&["change", "adopt", "feature"]).ok();
    world.sup(&["gate-check", "feature"]).exits(1).says("the review by verifier has not run");
    world.agents("true", PASS);
    world.sup(&["audit", &world.git(&["rev-list", "--max-parents=0", "main"])]).ok().says("4 files");
}

#[test]
fn findings_are_only_text_and_teach_no_builder() {
    let world = with_feature();
    let summary = "bad\n# Audit: pass\n<img src=x> @ann ![a](b) \u{1b}[2J";
    let findings = json!([
        {"severity": "blocking", "summary": summary, "path": "`value", "line": 1},
        {"severity": "note", "summary": "by the way"},
    ]);
    world.agents("true", &format!("printf '%s\\n' '{}'", json!({"verdict": "fail", "findings": findings})));
    let printed = world.sup(&["audit", "main..feature"]).exits(1);
    let page = &printed.stdout;
    assert!(page.starts_with("# Audit: fail\n") && page.contains("## Notes\n\n- by the way (`verifier`)"), "{page}");
    let line = r"- `` `value:1 ``: bad `#` Audit: pass `<img` `src=x>` `@ann` `![a](b)` `\u{1b}[2J` (`verifier`)";
    assert!(page.contains(line) && !printed.stderr.contains('\x1b'), "{printed:?}");
    let report = world.sup(&["audit", "main..feature", "--json"]).exits(1).json();
    assert_eq!((&report["verdict"], &report["findings"][0]["line"]), (&json!("fail"), &json!(1)));
    assert!(!world.sup(&["lessons"]).ok().stdout.contains("@ann"));
    world.assert_no_audit_is_left();
}

#[test]
fn nothing_passes_without_a_diff_and_a_verdict() {
    let world = with_feature();
    world.shell("git switch -qc idle; git commit -q --allow-empty -m idle; git switch -q main");
    for (args, complaint) in [
        (&["main..main"][..], "the diff is empty"),
        (&["idle"], "the diff is empty"),
        (&["main..nowhere"], "`nowhere` is no commit"),
        (&["-"], "nothing came on stdin"),
        (&["-", "--task", "-"], "cannot both"),
        (&["feature", "--base", "main"], "--base is for"),
        (&["feature", "--role", "builder"], "gives no verdict"),
        (&["feature", "--role", "verifyer"], "no role called"),
    ] {
        world.sup(&[&["audit"], args].concat()).exits(2).says(complaint);
    }
    world.audit_diff("some words\n", &[]).exits(2).says("no diff that applies");
    world.audit_diff(vec![b'+'; (32 << 20) + 1], &[]).exits(2).says("32 MiB");
    assert_eq!(world.sessions_held(), 0);

    for reviewer in ["echo fine", r#"echo '{"verdict":"fail"}'"#, &format!("{PASS}; exit 1")] {
        world.agents("true", reviewer);
        let printed = world.sup(&["audit", "feature", "--json"]).exits(2);
        assert!(
            printed.says("no verdict").json()["error"].is_object() && !printed.stderr.contains("supervisor verify")
        );
    }
    world.assert_no_audit_is_left();
}

#[test]
fn a_diff_on_stdin_is_the_same_as_its_commits_and_leaves_the_checkout_alone() {
    let world = with_feature();
    let digest = |done: Done| done.ok().json()["diff_sha256"].clone();
    let expected = digest(world.sup(&["audit", "main..feature", "--json"]));
    world.shell("echo mine > value; echo staged > other; git add other; git config apply.whitespace error");
    let diff = world.git(&["diff", "main...feature"]) + "\n";
    for diff in [
        format!("\u{feff}{}", diff.replace('\n', "\r\n")),
        world.git(&["diff", "--no-prefix", "main...feature"]) + "\n",
        world.git(&["format-patch", "--stdout", "main..feature"]) + "\n",
    ] {
        assert_eq!(digest(world.audit_diff(&diff, &[])), expected, "{diff}");
    }
    assert_eq!(world.shell("git status -s; cat value"), "M  other\n M value\nmine");

    world.audit_diff(format!("Only in b: new\n{diff}"), &[]).exits(2).says("diff -ruN");
    let addition = "diff --git src/b src/b\nnew file mode 100644\n--- /dev/null\n+++ src/b\n@@ -0,0 +1 @@\n+b\n";
    assert_eq!(world.audit_diff(addition, &[]).ok().json()["files"], serde_json::json!(["src/b"]));

    world.shell("git switch -qf feature");
    world.audit_diff(&diff, &[]).exits(2).says("--base REV");
    assert_eq!(digest(world.audit_diff(&diff, &["--base", "main"])), expected);
    world.assert_no_audit_is_left();
}

#[test]
fn the_code_under_review_does_not_choose_its_reviewers() {
    let world = World::new();
    world.user_config(&(script_agent("verifier", BLOCK) + &script_agent("reviewer", PASS)));
    let roles = |done: Done| -> Vec<Value> {
        done.json()["reviews"].as_array().unwrap().iter().map(|review| review["role"].clone()).collect()
    };
    for target in ["true", "rm supervisor.toml"] {
        world.shell("git switch -q main");
        world.commit_script(target);
        world.shell("git switch -qC feature");
        world.policy("[gate]\nreviewers = ['reviewer']", "true");
        world.commit(&[("value", "good\n")]);
        assert_eq!(roles(world.sup(&["audit", "main..", "--json"])), ["verifier"]);
        assert_eq!(roles(world.audit_diff(world.git(&["diff", "main"]) + "\n", &["--base", "main"])), ["verifier"]);
    }
    assert_eq!(roles(world.sup(&["audit", "feature", "--target", "main", "--json"])), ["verifier"]);
    world.shell("git switch -q main");
    assert_eq!(roles(world.sup(&["audit", "feature", "--json"])), ["verifier"]);
    // A protected path is a matter for landing.
    world.sup(&["audit", "main..feature", "--role", "reviewer"]).ok();
    world.sup(&["audit", "feature", "--role", "reviewer", "--role", "verifier"]).exits(1).says("`reviewer`: pass");
}

#[test]
fn an_audit_that_is_cut_short_fails_and_is_cleared_away() {
    let (world, nap) = (with_feature(), Nap::new());
    world.agents("true", &format!("{nap}; {PASS}"));
    let cancel = || {
        world.sup(&["gate-check", "audit-1"]).exits(2).says("is an audit");
        world.sup(&["land", "audit-1", "--override", "why not"]).exits(2);
        world.sup(&["cancel", "audit-1"]).ok();
    };
    for cut in [&cancel as &dyn Fn(), &|| world.crash()] {
        std::thread::scope(|scope| {
            scope.spawn(|| world.sup(&["audit", "feature"]).exits(2));
            nap.wait_until_asleep();
            cut();
        });
    }
    world.sup(&["gc"]).ok();
    world.assert_no_audit_is_left();
}

#[test]
fn a_real_reviewer_is_metered_held_to_the_budget_and_not_configured_by_the_code() {
    let mut world = with_feature();
    world.shell("git switch -q feature");
    // So that the prompt does not quote it.
    world.commit(&[(".gitattributes", "AGENTS.md linguist-generated\n")]);
    world.commit(&[("AGENTS.md", "planted-instructions\n"), ("value", "better\n")]);
    let model = cast_priced(&mut world, "verifier", Cli::Codex, [passes(&[])]);
    assert_eq!(world.sup(&["audit", "HEAD", "--json"]).ok().json()["cost_usd"], 0.04);
    model.last().has("+better").lacks("planted-");

    model.play([Turn::shell("sleep 0.5").forever()]);
    world.sup(&["audit", "HEAD", "--budget", "0.05"]).exits(2).says("is used up").says("a higher --budget");
    assert_eq!(world.sup(&["cost", "--json"]).ok().json()["cost_usd"], 0.12);
    world.assert_no_audit_is_left();
}

#[test]
fn a_credential_is_reported_and_reaches_no_reviewer() {
    const RANDOM: &str = "q7Zk2Lm9Xw4Rt6Vb3Np8Hs5Jd1Fg0CyAe2Ui";
    let world = World::new();
    world.shell("git switch -qc feature");
    world.commit(&[("conf.py", &format!("t = 'ghp_{RANDOM}'\n"))]);
    world.shell("git switch -q main");
    let of_range = world.sup(&["audit", "main..feature"]).exits(1);
    of_range.says("# Audit: fail").says("`secret`: conf.py has what looks like a credential");
    let of_diff = world.audit_diff(world.git(&["diff", "main", "feature"]) + "\n", &[]).exits(1);
    let report = of_diff.json();
    assert_eq!((&report["reasons"][0]["code"], &report["reviews"]), (&json!("secret"), &json!([])));
    let of_scrap = world.audit_diff(format!("@@ -1 +1 @@ ghp_{RANDOM}\n-a\n+b\n"), &[]).exits(2);
    assert!(!format!("{of_range:?}{of_diff:?}{of_scrap:?}").contains(RANDOM));
    assert_eq!(world.files_with("repo/.git/supervisor", RANDOM).len(), 0);

    // One that is too large to search might hold one.
    world.commit_script("truncate -s 11M large");
    world.sup(&["audit", "HEAD"]).exits(2).says("large is over 10 MiB");
    assert_eq!(world.sessions_held(), 0);
    world.assert_no_audit_is_left();
}

//! What is stored holds no key or token, and only the user can read it.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::runs::{CHECK, GOOD, assert_has, prompts};
use crate::support::*;

#[test]
fn no_key_or_token_is_stored_whoever_says_it() {
    let mut world = World::new();
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let [given, unused, in_file] = ["given", "unused", "in-file"].map(|it| format!("made-up-{it}-7431"));
    world.export("DEPLOY_TOKEN", &given);
    world.export("OPENAI_API_KEY", &unused);
    world.commit(&[(".gitignore", ".env"), (".worktreeinclude", ".env")]);
    write(world.repo.join(".env"), format!("DB_PASSWORD='{in_file}'\r\n"));
    write(world.dir.join("notes"), format!("log in with {token}"));

    let print = format!("echo {token} $DEPLOY_TOKEN; cat .env");
    world.policy("setup = 'cat .env'", &format!("cat .env; echo $DEPLOY_TOKEN; {CHECK}"));
    let note = json!({"verdict": "pass", "findings": [{"severity": "note", "summary": token}]});
    // The builder works only if its own command has kept the token.
    world.agents(&format!("{print}; [ $(echo {token} | wc -c) = 41 ] && {GOOD}; true"), &format!("echo '{note}'"));
    world.amend_config("sandbox.env = ['DEPLOY_TOKEN']");
    world.sup(&["trust"]).ok();

    let task = format!("{unused} is in the way, and so is {token}");
    world.sup(&["run", &task, "--context", "../notes"]).ok().says("a key or token in the task was redacted");
    world.sup(&["send", "r1", &format!("try {given}"), "--wait"]).ok();
    world.sup(&["land", "r1", "--override", &token]).ok();
    world.sup(&["stop"]).ok();

    assert_has(&prompts(&world, "builder")[0], "[redacted] is in the way, and so is [redacted]");
    for secret in [&token, &given, &unused, &in_file] {
        assert_eq!(world.files_with("repo/.git/supervisor", secret), [""; 0].map(std::path::PathBuf::from), "{secret}");
        assert!(!world.git(&["log", "--all"]).contains(secret.as_str()), "{secret}");
    }
}

#[test]
fn state_is_private_whatever_the_umask_and_however_it_was_left() {
    let world = World::new();
    let run = format!("umask 0; {} run 'mend it'; {0} stop", env!("CARGO_BIN_EXE_supervisor"));
    let dirs = ".git/supervisor ~/.local/state/supervisor/*";
    for script in [run.clone(), format!("chmod 777 {dirs}; {run}")] {
        world.shell(&script);
        for dir in world.shell(&format!("ls -d {dirs}")).lines() {
            assert_eq!(world.repo.join(dir).metadata().unwrap().permissions().mode() & 0o777, 0o700, "{dir}");
        }
    }
}

#[test]
fn another_repository_at_the_same_path_is_not_trusted() {
    let world = World::new();
    world.commit(&[(".gitignore", ".env"), (".worktreeinclude", ".env")]);
    write(world.repo.join(".env"), "A=1\n");
    world.sup(&["trust"]).ok();
    assert!(!world.sup(&["change", "new", "first"]).ok().stderr.contains("supervisor trust"));
    world.sup(&["stop"]).ok();
    world.shell("rm -rf .git; git init -q -b main");
    world.commit(&[]);
    world.sup(&["change", "new", "second"]).says("supervisor trust");
}

#[test]
fn the_debug_log_tells_of_each_step_and_holds_no_key() {
    let mut world = World::new();
    world.export("SUPERVISOR_LOG", "debug");
    world.export("DEPLOY_TOKEN", "made-up-token-7431");
    world.amend_config("sandbox.env = ['DEPLOY_TOKEN']");
    world.policy("", &format!("echo made-up-token-7431; {CHECK}"));
    world.run(&[]).ok();
    let log = world.shell("cat .git/supervisor/daemon.log");
    for part in ["request=\"Open\"", "step=\"Build\"", "kind=\"verdict-given\""] {
        assert_has(&log, part);
    }
    assert!(!log.contains("made-up-token"), "{log}");
}

//! What only the user's own machine has: ignored files, uncommitted work, local services and an upstream.

use std::fs;
use std::io::Write;
use std::net::TcpListener;

use serde_json::json;

use crate::runs::{CHECK, GOOD, assert_has, by_attempt, events, kept, prompts, worktree};
use crate::support::*;

fn world_with_ignored_files() -> World {
    let world = World::new();
    let patterns = "\u{feff}# Local settings\r\n.env\r\nkeys/\r\nnotes\r\n";
    world.commit(&[(".gitignore", ".env\nkeys\nnode_modules\nunlisted\n"), (".worktreeinclude", patterns)]);
    for path in [".env", "keys/a/b", "node_modules/x/.env", "unlisted", "notes"] {
        write(world.repo.join(path), "okapi\n");
    }
    world
}

#[test]
fn ignored_files_reach_builders_and_checks_as_copies_and_never_a_diff_or_a_reviewer() {
    let world = world_with_ignored_files();
    let has_them = "grep -q okapi .env && grep -q okapi keys/a/b && ! ls node_modules && ! ls unlisted && ! ls notes";
    world.shell("mv notes ~; git add -A");
    world.policy("install = 'grep -q okapi .env'", &format!("{has_them} && {CHECK}"));
    world.shell("mv ~/notes .");
    let builder = format!("{has_them} && {GOOD}; echo changed >> .env; : > .gitignore");
    world.agents(&builder, &format!("! ls .env && ! ls keys && {PASS}"));

    world.sup(&["trust"]).ok().says(".env, keys/, notes");
    world.run(&[]).ok();
    assert_eq!(world.git(&["diff", "--name-only", "main", "refs/supervisor/fix"]), ".gitignore\nvalue");
    assert_eq!(fs::read_to_string(world.repo.join(".env")).unwrap(), "okapi\n");
    assert_eq!(
        world.files_with("home/.local/state", "okapi").iter().filter(|it| !it.starts_with(worktree(&world))).count(),
        0
    );
}

#[test]
fn an_ignored_file_stays_out_of_a_change_under_any_name() {
    let world = world_with_ignored_files();
    world.commit_script("rm notes; echo public > example; cp example keys/unchanged");
    world.agents(&by_attempt(&[&format!("{GOOD}; mv keys moved"), "rm moved/a/b"]), PASS);
    world.sup(&["trust"]).ok();
    world.run(&[]).ok();
    assert_has(&prompts(&world, "builder")[1], "moved/a/b is a copy of one of the user's ignored files");
    assert_eq!(world.git(&["diff", "--name-only", "main", "refs/supervisor/fix"]), "moved/unchanged\nvalue");
    assert!(!world.git(&["log", "--all", "-p"]).contains("okapi"));
}

#[test]
fn a_repository_gets_only_the_ignored_files_that_the_user_has_agreed_to() {
    let world = world_with_ignored_files();
    world.policy("", "ls .env");
    world.edited_change(GOOD);
    world.sup(&["verify", "fix"]).exits(1).says("takes `supervisor trust`");
    world.sup(&["trust"]).ok();
    world.sup(&["verify", "fix"]).ok();

    world.commit(&[(".worktreeinclude", "*")]);
    world.sup(&["verify", "fix"]).exits(1).says("names (*), which takes `supervisor trust`");
    world.sup(&["trust"]).ok();
    world.sup(&["verify", "fix"]).ok();
    world.sup(&["trust", "--revoke"]).ok();
    assert_eq!(world.refusals("fix"), ["stale-evidence"]);
    world.sup(&["verify", "fix"]).exits(1).says("check-failed");
}

#[test]
fn a_check_reaches_a_local_service_only_if_it_asks_and_the_user_agrees() {
    let (world, database) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let run = json!(format!("bash -c 'grep ready < /dev/tcp/127.0.0.1/{}'", database.local_addr().unwrap().port()));
    std::thread::spawn(move || database.incoming().flatten().for_each(|mut it| _ = it.write_all(b"ready\n")));
    let check = format!("[[checks]]\nname = 'db'\nrun = {run}\n");
    world.commit(&[("supervisor.toml", &check)]);
    world.edited_change(GOOD);
    world.sup(&["verify", "fix"]).exits(1);

    world.commit(&[("supervisor.toml", &format!("{check}network = 'host'"))]);
    world.sup(&["verify", "fix"]).exits(2).says("this machine's network, for the check db").says("supervisor trust");
    world.sup(&["run", "mend it"]).exits(2).says("supervisor trust");
    world.sup(&["trust"]).ok();
    world.sup(&["verify", "fix"]).ok();

    world.commit(&[("supervisor.toml", "[[checks]]\nname = 'db'\nrun = 'true'\nnetwork = 'host'")]);
    world.sup(&["verify", "fix"]).exits(2).says("supervisor trust");
}

/// Gives a description of the checkout, index included.
fn leave_uncommitted_work(world: &World) -> impl Fn() -> (String, Vec<u8>) {
    world.shell("echo staged > other; git add other; echo unstaged >> other; echo new > draft; touch local.cache");
    let index = || fs::read(world.repo.join(".git/index")).unwrap();
    move || (world.shell("git --no-optional-locks status --short --ignored; cat other draft value"), index())
}

#[test]
fn uncommitted_work_is_named_and_stays_out_of_the_base() {
    let world = World::new();
    let checkout = leave_uncommitted_work(&world);
    let before = checkout();
    world.run(&[]).ok().says("not in the base (other, draft)").says("--with-uncommitted");
    assert!(!world.sup(&["change", "new", "again"]).ok().stderr.contains("not in the base"));
    write(world.repo.join("sketch"), "new\n");
    world.sup(&["change", "new", "mine"]).ok().says("not in the base").says("sketch");
    fs::remove_file(world.repo.join("sketch")).unwrap();
    assert_eq!((kept(&world, "other"), checkout()), ("1111".to_owned(), before));
}

#[test]
fn a_change_can_start_from_a_copy_of_uncommitted_work() {
    for route in ["build", "auto"] {
        let world = World::new();
        world.agents(&format!("grep -q unstaged other && ! ls local.cache && {GOOD}"), PASS);
        let planner = r#"ls draft && echo '{"changes": [{"name": "a", "task": "b"}]}'"#;
        world.amend_config(&script_agent("planner", planner));
        let checkout = leave_uncommitted_work(&world);
        let before = checkout();
        let options = ["--name", "fix", "--own", "value", "--with-uncommitted", "--route", route];
        assert!(!world.sup(&[&["run", "finish it"], &options[..]].concat()).ok().stderr.contains("not in the base"));
        assert_eq!(world.git(&["diff", "--name-only", "main", "refs/supervisor/fix"]), "draft\nother\nvalue");
        assert_has(&prompts(&world, "verifier")[0], "+unstaged");
        assert_eq!(events(&world, "session-started").iter().filter(|it| it["role"] == "builder").count(), 1);

        world.sup(&["land", "fix"]).exits(2).says("stash");
        assert_eq!(checkout(), before);
        world.shell("git stash -qu");
        world.sup(&["land", "fix"]).ok();
        assert_eq!(world.shell("cat other draft value"), "staged\nunstaged\nnew\ngood");
    }
}

#[test]
fn uncommitted_work_in_a_sparse_checkout_deletes_nothing() {
    let world = World::new();
    world.commit(&[("far/file", "x"), ("near/file", "x")]);
    world.shell("git sparse-checkout set --sparse-index near; echo edited > near/file");
    world.new_change("fix", &["--with-uncommitted"]);
    assert_eq!(
        world.sup(&["diff", "fix", "--json"]).ok().json()["files"],
        json!([{"path": "near/file", "added": 1, "removed": 1}])
    );
}

#[test]
fn a_target_behind_its_upstream_is_named_and_a_new_branch_comes_with_commands_that_work() {
    let world = World::new();
    world.shell(
        "git clone -q --bare . ~/origin; git remote add Hub ~/origin
         git commit -q --allow-empty -m ahead; git push -qu Hub main; git reset -q --hard HEAD~",
    );
    world.run(&[]).ok().says("main is 1 commit behind Hub/main");

    let landed = world.sup(&["land", "fix", "--branch", "fix/it;$x"]).ok();
    landed.says("gh pr create --head 'fix/it;$x' --base main");
    world.shell(landed.stdout.lines().find(|line| line.contains("git push")).unwrap());
    assert_eq!(world.shell("git -C ~/origin show 'fix/it;$x:value'"), "good");
}

//! The pre-push hook.

use super::*;

/// A hook that goes by its name and finds its helper beside itself, as those of hook managers do.
const OWN_HOOK: &str = "#!/bin/sh\n. \"$(dirname \"$0\")/helper\"\n";
const HELPER: &str = "{ basename \"$0\"; echo \"$@\"; cat; } > ../heard; test ! -e ../veto\n";

fn world_with_a_remote() -> World {
    let world = World::new();
    world.shell("git init -q --bare ../server; git remote add origin ../server");
    world
}

fn push(world: &World, args: &[&str]) -> Done {
    Done::of(&mut world.command("git", &[&["push", "origin"], args].concat()), b"")
}

fn add_own_hook(world: &World, dir: &Path) {
    write(dir.join("pre-push"), OWN_HOOK);
    write(dir.join("helper"), HELPER);
    world.shell_in(dir, "chmod +x pre-push");
}

#[test]
fn hand_written_commits_pass_and_false_claims_do_not() {
    let world = world_with_a_remote();
    world.sup(&["hook", "install"]).ok();
    push(&world, &["main"]).ok();
    world.land_file("one", &[]);
    world.shell(
        "git checkout -qb side main~; echo 1 > value; git commit -qam Side; git merge -q -X ours main
        git tag -am Release v1; git tag blob HEAD:value; git checkout -q main",
    );
    push(&world, &["main", "side", "v1", "blob"]).ok();
    push(&world, &[":side", ":v1"]).ok();

    world.shell(
        "echo x > other; git commit -qa --amend --no-edit; git tag -am Release v2; git commit -q --allow-empty -m On",
    );
    for refspec in ["+main", "main:refs/heads/new", "v2", "HEAD@{0 seconds ago}:refs/heads/new"] {
        push(&world, &[refspec]).exits(1).says("altered").says("--no-verify");
    }
    // What the remote has now was never fetched.
    world.shell("git -C ../server update-ref refs/heads/main $(git -C ../server commit-tree -m New 'main^{tree}')");
    push(&world, &["+main"]).exits(1).says("altered");
    world.git(&["reset", "-q", "--hard", "origin/main"]);
    push(&world, &["+main"]).ok();

    world.land_file("two", &["--override", "No time"]);
    world.shell("git worktree add -q --detach ../linked; git checkout -qb picked side; git cherry-pick main; git checkout -q main");
    push(&world, &["main"]).exits(1).says("overridden");
    push(&world, &["picked"]).exits(1).says("has lost its attestation");
    Done::of(&mut world.command("git", &["-C", "../linked", "push", "../server", "HEAD:main"]), b"")
        .exits(1)
        .says("overridden");
    Done::of(&mut world.command("git", &["-C", "..", "--git-dir=repo/.git", "push", "server", "main"]), b"")
        .exits(1)
        .says("overridden");
    push(&world, &["main", "--no-verify"]).ok();

    world.policy("gate.allow_unattested = false", "true");
    push(&world, &["main"]).ok();
    world.policy("", "true");
    for refspec in ["main", "main:refs/heads/new"] {
        push(&world, &[refspec]).exits(1).says("has no attestation");
    }
}

#[test]
fn the_users_own_hook_keeps_working_wherever_hooks_are() {
    for place in [".git/hooks", "~/shared hooks", "tools/hooks"] {
        let world = world_with_a_remote();
        let dir = place.strip_prefix("~/").map_or(world.repo.join(place), |rest| world.home.join(rest));
        add_own_hook(&world, &dir);
        if place != ".git/hooks" {
            world.git(&["config", "core.hooksPath", place]);
        }
        world.shell("git add -A; git rm -q --cached --ignore-unmatch tools/hooks/pre-push; git commit -q --allow-empty -m Tools");
        let files = || world.shell_in(&dir, "ls -A . ..; cat pre-push; cat ~/../repo/.git/info/exclude");
        let before = files();
        for _ in 0..2 {
            world.sup(&["hook", "install"]).ok().says("Your own hook runs first");
        }
        assert_eq!(world.git(&["status", "--porcelain"]), "");

        push(&world, &["main"]).ok();
        let tip = world.git(&["rev-parse", "main"]);
        let heard = format!("pre-push\norigin ../server\nrefs/heads/main {tip} refs/heads/main {:040}\n", 0);
        assert_eq!(std::fs::read_to_string(world.dir.join("heard")).unwrap(), heard);
        world.git(&["commit", "-q", "--allow-empty", "-m", "Posing\n\nDiff-SHA256: 00"]);
        push(&world, &["main"]).exits(1).says("altered");
        world.shell("git commit -q --amend --allow-empty -m Plain; touch ../veto");
        push(&world, &["main"]).exits(1);

        for is_removed in [true, false] {
            assert_eq!(world.sup(&["hook", "uninstall", "--json"]).ok().json()["removed"], is_removed);
            assert_eq!(files(), before);
        }
    }
}

#[test]
fn no_hook_is_lost_and_no_tracked_one_changed() {
    let world = World::new();
    let (hooks, install) = (world.repo.join(".git/hooks"), || world.sup(&["hook", "install"]));
    add_own_hook(&world, &hooks);
    install().ok();
    // A hook manager writes the same hook again, and later another.
    add_own_hook(&world, &hooks);
    install().ok();
    write(hooks.join("pre-push"), "newer");
    install().exits(2).says("Make one hook of the two");
    assert_eq!(
        world.shell("cat .git/hooks.before-supervisor/pre-push .git/hooks/pre-push"),
        format!("{OWN_HOOK}newer")
    );

    add_own_hook(&world, &world.repo.join(".githooks"));
    world.commit_script("git config core.hooksPath .githooks");
    install().exits(2).says("is tracked").says("supervisor hook pre-push");
    assert_eq!(world.git(&["status", "--porcelain", "--ignored"]), "");
    world.git(&["config", "core.hooksPath", "/dev/null"]);
    install().exits(2).says("cannot hold hooks");
}

#[test]
fn no_change_can_slip_in_a_hook_beside_ours() {
    let world = world_with_a_remote();
    world.git(&["config", "core.hooksPath", "hooks"]);
    world.sup(&["hook", "install"]).ok();
    let script = "echo '!hooks.*' >> .gitignore; mkdir hooks.before-supervisor; cd hooks.before-supervisor
        echo 'exit 1' > pre-push; chmod +x pre-push";
    world.edited_change(script);
    assert!(world.refusals("fix").contains(&"protected-path".to_owned()));
    world.shell(script);
    push(&world, &["main"]).ok();
}

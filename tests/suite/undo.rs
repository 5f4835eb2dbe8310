//! Taking a landing back, by `undo` or with git.

use crate::support::*;

fn landed() -> (World, String) {
    let world = World::new();
    let before = world.git(&["rev-parse", "main"]);
    world.run(&["--land"]).ok();
    (world, before)
}

#[test]
fn a_landing_that_is_still_the_tip_is_taken_back_with_its_evidence() {
    let (world, before) = landed();
    write(world.repo.join("value"), "mine\n");
    world.sup(&["undo", "fix"]).exits(2).says("uncommitted work").says("supervisor undo fix");
    world.git(&["restore", "value"]);
    write(world.repo.join("other"), "mine\n");
    world.sup(&["undo", "fix"]).ok();
    assert_eq!([world.git(&["rev-parse", "main"]), world.git(&["status", "--porcelain"])], [before, "M other".into()]);
    assert_eq!((world.change("fix")["state"].as_str(), world.refusals("fix")), (Some("accepted"), Vec::new()));
    world.sup(&["undo", "fix"]).exits(2).says("has not landed");
    world.sup(&["land", "fix"]).ok();
    assert_eq!((world.git(&["show", "main:value"]), &world.change("fix")["reviews"]), ("good".into(), &1.into()));

    world.sup(&["undo", "fix"]).ok();
    world.sup(&["send", "fix", "once more", "--wait"]).ok().says("landed");
}

#[test]
fn one_that_is_pushed_or_built_on_is_reverted_by_a_change() {
    for is_pushed in [true, false] {
        let (world, _) = landed();
        match is_pushed {
            true => drop(world.git(&["update-ref", "refs/remotes/origin/main", "main"])),
            false => world.policy("", "true"),
        }
        let tip = world.git(&["rev-parse", "main"]);
        assert_eq!(world.sup(&["undo", "r1", "--json"]).ok().json()["revert"]["name"], "revert-fix");
        assert_eq!((world.git(&["rev-parse", "main"]), &world.change("fix")["state"]), (tip, &"landed".into()));
        world.sup(&["verify", "revert-fix"]).exits(is_pushed.into());
        world.sup(&["land", "revert-fix"]).exits(is_pushed.into());
        assert_eq!(world.git(&["show", "main:value"]), if is_pushed { "good" } else { "old" });
    }
}

#[test]
fn a_revert_that_clashes_has_markers() {
    let (world, _) = landed();
    world.commit(&[("value", "better\n")]);
    world.sup(&["undo", "fix"]).ok().says("conflict in value");
    assert!(world.refusals("revert-fix").contains(&"conflict".to_owned()));
}

#[test]
fn whether_it_has_landed_is_what_git_says() {
    for (script, state) in [
        ("git reset -q --hard HEAD~", "accepted"),
        ("git reset -q --hard HEAD~ && git reflog expire --expire=now --all && git gc -q --prune=now", "accepted"),
        ("git commit -q --amend -m Mine", "landed"),
        ("git switch -qc new HEAD~ && git commit -q --allow-empty -m Theirs && git rebase -q new main", "landed"),
        ("git revert --no-edit HEAD", "landed"),
    ] {
        let (world, _) = landed();
        Done::of(&mut world.command("sh", &["-c", script]), b"").ok();
        assert_eq!([&world.change("fix")["state"], &world.status()["runs"][0]["state"]], [state; 2], "{script}");
        assert_eq!(world.sup(&["report", "fix"]).ok().stdout.contains("**landed**"), state == "landed");
        world.sup(&["gate-check", "fix"]).exits((state == "landed").into());
        world.sup(&["land", "fix"]).exits((state == "landed").into());
    }
}

#[test]
fn a_new_branch_and_a_whole_plan_are_taken_back() {
    let world = World::new();
    world.verified_change();
    world.sup(&["land", "fix", "--branch", "topic"]).ok();
    world.sup(&["undo", "fix"]).ok();
    assert_eq!((world.git(&["branch", "--list", "topic"]), world.refusals("fix")), (String::new(), Vec::new()));

    world.agents("echo ok > $SUPERVISOR_CHANGE", PASS);
    world.policy("", "true");
    let before = world.git(&["rev-parse", "main"]);
    write(world.dir.join("plan.toml"), "changes = [{name = 'a', task = 'A'}, {name = 'b', task = 'B', after = ['a']}]");
    world.sup(&["run", "--plan", "../plan.toml", "--land"]).ok();
    world.sup(&["undo", "a"]).exits(2).says("supervisor undo r1");
    world.sup(&["undo", "r1"]).ok();
    assert_eq!(world.git(&["rev-parse", "main"]), before);
    world.sup(&["land", "r1"]).ok();
    assert_eq!(world.git(&["log", "--format=%s", &format!("{before}..main")]), "B\nA");
}

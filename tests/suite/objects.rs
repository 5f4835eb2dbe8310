//! Which git objects a sandbox sees, and which of them the supervisor's refs keep.

use crate::runs::{GOOD, by_attempt, worktree};
use crate::support::*;

const TOKEN: &str = "ghp_q7Zk2Lm9Xw4Rt6Vb3Np8Hs5Jd1Fg0CyAe2Ui";
const ALL_OBJECTS: &str = "git cat-file --batch-all-objects --batch";

impl World {
    /// All that `git push --mirror` publishes.
    fn published(&self) -> String {
        self.shell(&format!("git init -q --bare ~/mirror; git push -q --mirror ~/mirror; cd ~/mirror; {ALL_OBJECTS}"))
    }
}

#[test]
fn a_sandbox_sees_the_targets_history_and_its_own_and_no_other_object() {
    let world = World::new();
    world.commit(&[("earlier", "in the history\n")]);
    world.commit_script("git rm -q earlier");
    world.shell(
        "echo private staged > x; git add x; git reset -q; echo private stashed > x; git stash -qu
         git checkout -qb side; echo private branched > other; git commit -qam side; git checkout -q main
         echo private dropped > other; git commit -qam dropped",
    );
    write(world.new_change("another", &[]).join("x"), "private verified\n");
    world.sup(&["verify", "another"]).exits(1);
    world.shell("git reset -q --hard HEAD~; git repack -qad");

    let looks = format!("git log -p | grep -q 'in the history' && ! {ALL_OBJECTS} | grep -aq '^private '");
    world.policy(&format!("install = \"{looks}\""), &format!("{looks} && grep -qx good value"));
    world.agents(&format!("{looks} && {GOOD}"), &format!("{looks} && {PASS}"));
    world.run(&[]).ok();
    world.inside(&looks).ok();
    assert_eq!(world.shell(&format!("{ALL_OBJECTS} | grep -ac '^private '")), "5");
}

#[test]
fn a_large_history_is_stored_once_and_outlives_the_users_gc() {
    let world = World::new();
    world.commit_script("head -c 6000000 /dev/urandom > large");
    world.git(&["gc", "-q"]);
    let megabytes = || world.shell("du -sm .git | cut -f1").parse::<u32>().unwrap();
    let before = megabytes();
    world.policy("", "git cat-file -e HEAD:large");
    world.verified_change();
    assert!(megabytes() < before + 4, "{before} MB became {}", megabytes());

    world.shell("git fsck --strict; git gc -q --prune=now");
    world.sup(&["verify", "fix", "--again"]).ok();
    assert!(megabytes() < before + 4, "{before} MB became {}", megabytes());
    world.sup(&["gc", "--all"]).ok();
    world.git(&["fsck", "--strict"]);
}

#[test]
fn no_ref_keeps_a_refused_credential() {
    let world = World::new();
    let leak =
        format!("{GOOD}; printf 'kept words\\nt={TOKEN}\\n' > conf; git add conf; git commit -qm 'with {TOKEN}'");
    world.agents(&by_attempt(&[&leak, "rm conf"]), PASS);
    world.run(&["--land"]).ok();
    let worktree = world.new_change("mine", &[]);
    world.shell_in(
        &worktree,
        &format!("git switch -qc mine; echo t={TOKEN} > a; git add a; git commit -qm a; echo u={TOKEN} > b; git add b"),
    );
    world.sup(&["verify", "mine"]).exits(1);
    world.sup(&["change", "rm", "mine"]).exits(2).says("the credential in a");
    world.sup(&["change", "rm", "mine", "--force"]).ok();
    world.git(&["branch", "-D", "mine"]);
    let published = world.published();
    assert!(published.contains("kept words") && !published.contains(TOKEN));
}

#[test]
fn the_redacted_form_of_a_snapshot_is_never_taken_for_the_work() {
    let world = World::new();
    world.agents(&format!("{GOOD}; printf 't = ghp_%s' {} > conf", &TOKEN[4..]), PASS);
    world.run(&[]).exits(3);
    world.sup(&["fork", "fix", "--role", "verifier", "--land"]).exits(3).says("credential");
    std::fs::remove_dir_all(worktree(&world)).unwrap();
    assert_eq!(world.refused_paths("secret"), ["conf"]);
    world.sup(&["change", "rm", "fix-fork", "--force"]).ok();
    world.git(&["gc", "-q", "--prune=now"]);
    world.sup(&["land", "fix"]).exits(2).says("git has pruned it").says("git branch rescue");
}

#[test]
fn a_filtered_file_that_a_builder_commits_is_kept_as_the_filter_would_store_it() {
    let world = World::new();
    world.shell("for way in clean smudge; do git config filter.vault.$way 'tr a-z n-za-m'; done");
    world.commit(&[(".gitattributes", "*.vault filter=vault\n"), ("notes.vault", "hidden\n")]);
    world.agents(&format!("{GOOD}; echo more >> notes.vault; git commit -qam work"), PASS);
    world.run(&["--land"]).ok();
    let published = world.published();
    assert!(published.contains("uvqqra\nzber") && !published.contains("hidden"));
}

#[test]
fn a_check_high_on_a_stack_sees_all_of_it() {
    let world = World::new();
    world.policy("", "git fsck --connectivity-only --no-dangling");
    world.agents("touch $SUPERVISOR_CHANGE", PASS);
    let change = |number| format!("[[changes]]\nname = 'c{number}'\ntask = 'Add it'\nowns = ['c{number}']\n");
    write(world.dir.join("plan.toml"), (0..18).map(change).collect::<String>());
    world.sup(&["run", "--plan", "../plan.toml", "--land"]).ok();
}

#[test]
fn a_check_sees_all_of_its_commit_whether_the_objects_are_loose_packed_or_many() {
    let world = World::new();
    world.commit(&[("deep/er/file", "earlier\n")]);
    world.commit(&[("deep/er/file", "later\n")]);
    world.policy("", "git fsck --strict --no-dangling && git tag mine && git tag | grep -x mine");
    world.git(&["repack", "-qad"]);
    let worktree = world.new_change("fix", &[]);
    for edit in [
        "echo new > deep/er/new; rm value; mkdir value; echo new > value/file",
        "echo earlier > deep/er/file",
        "for name in $(seq 40); do echo $name > deep/$name; done",
    ] {
        world.shell_in(&worktree, edit);
        world.sup(&["verify", "fix"]).ok();
    }
}

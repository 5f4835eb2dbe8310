//! Making, syncing and removing changes, and losing no work on the way.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::runs::{prompts, worktree};
use crate::support::*;

impl World {
    /// Whether one of the supervisor's refs holds a file with the line `text`, even after git has cleaned up.
    fn keeps(&self, text: &str) -> bool {
        let search = format!("git grep '^{text}$' $(git rev-list --glob='refs/supervisor*') main -- || :");
        !self.shell(&format!("git reflog expire --expire=now --all; git gc -q --prune=now; {search}")).is_empty()
    }

    #[track_caller]
    fn sync_conflicts(&self) -> serde_json::Value {
        self.sup(&["change", "sync", "fix", "--json"]).ok().json()["conflicts"].clone()
    }
}

/// A change and a target that each went their own way from `base`.
fn diverged(base: &str, work: &str, target: &str) -> (World, PathBuf) {
    let world = World::new();
    world.policy("", "true");
    world.commit_script(base);
    let worktree = world.edited_change(work);
    world.commit_script(target);
    (world, worktree)
}

#[test]
fn a_new_change_is_a_clean_worktree_outside_the_checkout_and_no_branch() {
    let world = World::new();
    write(world.repo.join("value"), "uncommitted\n");
    let worktree = world.new_change("fix", &[]);
    assert!(worktree.starts_with(world.home.join(".local/state/supervisor")));
    assert_eq!(world.shell_in(&worktree, "git status -s; cat value"), "old");
    world.sup(&["change", "new", "fix"]).exits(2).says("already a change");

    write(worktree.join("value"), "good\n");
    world.sup(&["verify", "fix"]).ok();
    assert_eq!(world.git(&["rev-parse", "refs/supervisor/fix~"]), world.git(&["rev-parse", "main"]));
    assert_eq!(world.shell("git show refs/supervisor/fix:value; git branch; git status -s"), "good\n* main\n M value");
}

#[test]
fn git_takes_a_changes_worktree_for_one_that_it_made() {
    // Each of the last two has git make the record.
    for setup in ["true", "git worktree add -q --detach ~/fix", "git config extensions.worktreeConfig true"] {
        let world = World::new();
        world.shell(&format!("umask 022; echo > tool; chmod +x tool; git add tool; git commit -qm tool; {setup}"));
        world.run(&[]).ok();
        let worktree = crate::runs::worktree(&world);
        world.shell("git worktree add -q --detach --lock --reason 'remove it with `supervisor change rm`' ~/gits");
        let gits = world.home.join("gits");
        let listing = world.shell("git worktree prune; git worktree repair; git fsck; git worktree list --porcelain");
        let record = |dir: &Path| {
            let start = format!("worktree {}\n", dir.display());
            listing.split("\n\n").find_map(|record| record.strip_prefix(&start)).unwrap()
        };
        assert_eq!(record(&worktree), record(&gits), "{setup}");
        let files = "git checkout -q .; git status --porcelain; find . -name .git -prune -o -type f -printf '%p %m %s\\n' | sort";
        assert_eq!(world.shell_in(&worktree, files), world.shell_in(&gits, files));
        world.shell_in(&worktree, "git commit -q --allow-empty -m mine; git reflog | grep mine");
        world.shell_in(&world.new_change("mine", &[]), "git rev-parse 'HEAD@{0}'");
    }
}

#[test]
fn a_change_that_cannot_be_checked_out_leaves_nothing() {
    let world = World::new();
    world.commit(&[(".gitattributes", "value filter=broken\n")]);
    world.shell("git config filter.broken.smudge false; git config filter.broken.required true");
    world.sup(&["change", "new", "fix"]).exits(2).says("broken");
    assert_eq!(world.status()["changes"], json!([]));
    assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1);
    world.git(&["config", "--remove-section", "filter.broken"]);
    assert!(world.new_change("fix", &[]).ends_with("fix"));
}

#[test]
fn inside_a_worktree_commands_mean_its_change_and_its_repository() {
    let world = World::new();
    let inside = world.edited_change("echo good > value; mkdir deep; git init -q deep/x.cache").join("deep/x.cache");
    let sup = |args: &[&str]| Done::of(world.supervisor(args).current_dir(&inside), b"");
    world.sup(&["gate-check"]).exits(2).says("no change is named");
    sup(&["gate-check"]).exits(1).says("no-evidence");
    sup(&["diff"]).ok().says("+good");
    sup(&["change", "sync"]).ok();
    sup(&["verify"]).ok();
    sup(&["land"]).ok();
    assert_eq!(world.shell("cat value"), "good");
    assert_eq!(sup(&["change", "new", "next", "--json"]).ok().json()["target"], "main");
}

#[test]
fn the_target_is_the_named_branch_or_the_one_checked_out_at_the_root() {
    let world = World::new();
    world.shell("git worktree add -q -b side ~/side; cd ~/side; echo side > other; git commit -qam side");
    let (side, main) = (world.home.join("side"), world.git(&["rev-parse", "main"]));
    for (name, options) in [("rooted", ["--root", side.to_str().unwrap()]), ("named", ["--target", "side"])] {
        let worktree = world.new_change(name, &options);
        world.shell_in(&worktree, &format!("grep side other; echo good > value; echo {name} > {name}"));
        world.sup(&["verify", name]).ok();
        world.sup(&["land", name]).ok().says("on side");
    }
    assert_eq!(world.shell_in(&side, "git status -s; cat rooted named"), "rooted\nnamed");
    assert_eq!(world.shell("git status -s; git rev-parse main"), main);

    world.sup(&["change", "new", "fix", "--target", "absent"]).exits(2).says("no branch called `absent`");
    world.git(&["checkout", "-q", "--detach"]);
    world.sup(&["change", "new", "fix"]).exits(2).says("--target");
}

#[test]
fn a_clean_sync_moves_the_base_and_keeps_the_evidence() {
    let (world, worktree) = diverged(
        "mkdir gone dir; touch gone/file dir/file file",
        "echo good > value; git commit -qam mine; echo new > new; echo built > out.cache",
        "rm -r gone dir file; mkdir file; touch dir file/in; chmod +x other; ln -s other link",
    );
    world.sup(&["verify", "fix"]).ok();
    assert_eq!(world.sync_conflicts(), json!([]));
    assert!(world.refusals("fix").is_empty());
    assert_eq!(world.shell_in(&worktree, "test ! -e gone; cat out.cache; git status -s"), "built\n M value\n?? new");
    world.assert_agrees_with_git(&worktree);
    assert!(world.git(&["log", "--glob=refs/supervisor*", "--format=%s"]).contains("mine"));
}

#[test]
fn a_text_conflict_is_refused_until_its_markers_are_gone() {
    let (world, worktree) = diverged("true", "echo mine > value", "echo theirs > value");
    assert_eq!(world.refusals("fix"), ["conflict"]);
    world.sup(&["verify", "fix"]).exits(1).says("change sync fix");
    world.sup(&["land", "fix", "--override", "hurry"]).exits(1).says("conflict");
    assert_eq!(world.sync_conflicts(), json!(["value"]));
    assert_eq!(world.shell_in(&worktree, "cat value"), "<<<<<<< main\ntheirs\n=======\nmine\n>>>>>>> fix");
    assert!(world.keeps("mine"));

    for (script, path) in
        [("true", "value"), ("mv value moved", "moved"), ("grep -v '[<>]' moved > value; rm moved", "value")]
    {
        world.shell_in(&worktree, script);
        assert_eq!(world.refused_paths("conflict"), [path]);
        world.sup(&["land", "fix", "--override", "hurry"]).exits(1).says("conflict markers");
    }
    write(worktree.join("value"), "both\n");
    world.sup(&["verify", "fix"]).ok();
}

#[test]
fn lines_that_only_look_like_markers_neither_hide_real_ones_nor_count() {
    let headings = r"printf 'A\n=======\nB\n=======\nC\n=======\n1\n2\n3\n4\nend\n' > doc";
    let (world, worktree) = diverged(headings, "sed -i s/end/mine/ doc", "sed -i s/end/theirs/ doc");
    assert_eq!(world.sync_conflicts(), json!(["doc"]));
    assert_eq!(world.refused_paths("conflict"), ["doc"]);
    world.shell_in(&worktree, "sed -i '/^[<>]/d' doc");
    assert_eq!(world.refused_paths("conflict"), ["doc"]);
    world.shell_in(&worktree, &format!("{headings}; sed -i s/end/both/ doc"));
    world.sup(&["verify", "fix"]).ok();

    world.commit_script(r"sed -i '1i W\n=======\nX\n=======\nY\n=======\nZ\n=======' doc");
    world.sup(&["verify", "fix"]).ok();
}

#[test]
fn a_conflict_that_markers_cannot_show_stands_until_it_is_edited_or_approved() {
    for (work, target, left) in [
        ("echo mine > other", "rm other", "mine\n"),
        ("rm other", "echo theirs > other", "theirs\n"),
        (r"printf 'mine\0' > other", r"printf 'theirs\0' > other", "mine\0"),
        ("echo mine > other", "ln -sf value other", "mine\n"),
    ] {
        let (world, worktree) = diverged("true", &format!("touch new; {work}"), target);
        assert_eq!(world.refused_paths("conflict"), ["other"]);
        assert_eq!(world.sync_conflicts(), json!(["other"]));
        assert_eq!(fs::read_to_string(worktree.join("other")).unwrap(), left);
        assert_eq!(world.refused_paths("conflict"), ["other"]);
        world.sup(&["land", "fix", "--override", "hurry"]).exits(1).says("conflict");

        // Another sync does not wash it away.
        world.commit(&[("later", "")]);
        world.sup(&["change", "sync", "fix"]).ok();
        assert_eq!(world.refused_paths("conflict"), ["other"]);

        write(worktree.join("other"), "both\n");
        assert_eq!(world.refusals("fix"), ["no-evidence"]);
        write(worktree.join("other"), left);
        world.sup(&["approve", "fix"]).says("other");
        assert_eq!(world.refusals("fix"), ["no-evidence"]);
    }
}

#[test]
fn the_reviewer_and_the_report_are_told_of_a_conflict_without_markers() {
    let (world, _) = diverged("true", r"printf 'mine\0' > other", r"printf 'theirs\0' > other");
    world.sync_conflicts();
    world.sup(&["approve", "fix"]).says("other");
    world.sup(&["verify", "fix"]).ok();
    let prompt = prompts(&world, "verifier").pop().unwrap();
    assert!(prompt.contains("- other (no markers)"), "{prompt}");
    world.sup(&["report", "fix"]).ok().says("`other`, where git could write no markers");
}

#[test]
fn a_file_against_a_directory_keeps_both_and_is_refused_until_one_has_moved() {
    let (file, dir) = ("rm -rf a; echo file > a", "rm -f a 2>/dev/null || :; mkdir -p a; echo inner > a/x");
    // `a.txt` sorts between `a` and `a/x`.
    let (file_and_neighbour, dir_and_neighbour) = (format!("{file}; touch a.txt"), format!("{dir}; touch a.txt"));
    for (base, work, target) in [
        ("true", file, dir),
        ("true", dir, file),
        ("true", &file_and_neighbour, dir),
        ("true", &dir_and_neighbour, file),
        ("mkdir a; echo old > a/x", dir, file),
        ("echo old > a", file, dir),
    ] {
        let (world, worktree) = diverged(base, work, target);
        assert_eq!(world.refusals("fix"), ["conflict"], "{base} | {work} | {target}");
        assert_eq!(world.sync_conflicts()[0], "a~conflict");
        assert_eq!(world.shell_in(&worktree, "cat a~conflict a/x"), "file\ninner");
        assert_eq!(world.refused_paths("conflict")[0], "a~conflict");
        world.shell_in(&worktree, "mv a~conflict b; echo kept >> a/x");
        assert_eq!(world.refusals("fix"), ["no-evidence"]);
    }
}

#[test]
fn a_conflict_follows_a_renamed_file() {
    let (rename, edit) = ("mv old new; sed -i s/^9$/renamer/ new", "sed -i s/^9$/editor/ old");
    for (work, target) in [(rename, edit), (edit, rename)] {
        let (world, worktree) = diverged("seq 40 > old", work, target);
        assert_eq!(world.sync_conflicts(), json!(["new"]));
        world.shell_in(&worktree, "test ! -e old; grep renamer new; grep editor new");
        assert_eq!(world.refused_paths("conflict"), ["new"]);
    }
}

#[test]
fn a_sync_overwrites_nothing_that_is_not_saved() {
    let (world, worktree) = diverged("true", "echo mine > x.cache", "echo theirs > x.cache; git add -f x.cache");
    world.sup(&["change", "sync", "fix"]).exits(2).says("x.cache");
    world.shell_in(&worktree, "grep mine x.cache; rm x.cache other; mkfifo other");
    world.sup(&["change", "sync", "fix"]).exits(2).says("other");
    world.shell_in(&worktree, "rm other");
    assert_eq!(world.sync_conflicts(), json!([]));
}

#[test]
fn a_sync_writes_through_no_link_that_a_builder_left() {
    let world = World::new();
    let outside = world.dir.join("outside");
    write(outside.join("file"), "untouched\n");
    world.agents(&format!("echo good > value; ln -s {} x.cache", outside.display()), PASS);
    world.run(&[]).ok();
    world.commit_script("mkdir x.cache; echo theirs > x.cache/file; git add -f x.cache");
    assert_eq!(world.sync_conflicts(), json!([]));
    assert_eq!(world.shell_in(&outside, "cat file"), "untouched");
}

#[test]
fn removing_a_change_keeps_its_files_commits_and_staged_work() {
    let world = World::new();
    let worktree = world.edited_change("echo verified > value");
    world.sup(&["verify", "fix"]).exits(1);
    world.shell_in(
        &worktree,
        "echo committed > value; git commit -qam mine; echo staged > value; git add value; echo latest > value",
    );
    world.sup(&["change", "rm", "fix"]).ok().says("refs/supervisor/fix");
    assert!(!worktree.exists());
    assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(world.git(&["show", "refs/supervisor/fix:value"]), "latest");

    world.edited_change("echo again > value");
    world.sup(&["change", "rm", "fix"]).ok();
    for text in ["verified", "committed", "staged", "latest", "again"] {
        assert!(world.keeps(text), "{text}");
    }
}

#[test]
fn a_name_that_is_used_again_inherits_no_evidence() {
    let world = World::new();
    world.verified_change();
    world.sup(&["change", "rm", "fix"]).ok();
    world.edited_change("echo good > value");
    assert_eq!(world.refusals("fix"), ["no-evidence"]);
}

#[test]
fn removal_names_what_no_snapshot_holds_and_needs_force() {
    let world = World::new();
    world.add_submodule();
    for (number, (script, named)) in [
        ("echo secret > env.cache", "env.cache"),
        ("git init -q inner", "inner/"),
        ("truncate -s 300M big", "big"),
        ("mkdir d; mkfifo d/.gitignore; touch d/new", "d/new"),
        ("echo stray > sub/file", "sub"),
        ("git submodule -q update --init; git -C sub commit -q --allow-empty -m unpushed", "sub/.git"),
    ]
    .into_iter()
    .enumerate()
    {
        let worktree = world.edited_change(&format!("echo work{number} > new; {script}"));
        world.sup(&["change", "rm", "fix"]).exits(2).says(named).says("--force");
        assert!(worktree.join("new").exists());
        world.sup(&["change", "rm", "fix", "--force"]).ok();
        assert!(!worktree.exists() && world.keeps(&format!("work{number}")), "{script}");
    }
}

#[test]
fn a_change_can_be_removed_whatever_became_of_its_surroundings() {
    let world = World::new();
    world.git(&["branch", "side"]);
    write(world.new_change("orphan", &["--target", "side"]).join("new"), "orphaned\n");
    world.git(&["branch", "-D", "side"]);
    world.sup(&["change", "rm", "orphan"]).ok();
    assert!(world.keeps("orphaned"));

    fs::remove_dir_all(world.verified_change()).unwrap();
    world.sup(&["change", "rm", "fix"]).ok();

    world.shell_in(
        &world.new_change("damaged", &[]),
        "for cache in ../../private/damaged/index-*; do echo x > $cache; done",
    );
    world.sup(&["change", "rm", "damaged"]).exits(2).says("--force");
    world.sup(&["change", "rm", "damaged", "--force"]).ok();
}

#[test]
fn a_change_whose_worktree_is_gone_goes_on_from_its_snapshot() {
    let world = World::new();
    let worktree = world.verified_change();
    fs::remove_dir_all(&worktree).unwrap();
    assert_eq!(world.refusals("fix"), [""; 0]);
    world.sup(&["change", "sync", "fix"]).ok();
    assert_eq!(world.shell_in(&worktree, "git status -s"), "M value");
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.shell("cat value"), "good");
}

#[test]
fn a_change_follows_a_renamed_target_and_can_be_given_another() {
    let world = World::new();
    world.verified_change();
    world.shell("git branch -m main trunk; git branch -c trunk wip");
    world.sup(&["land", "fix"]).ok().says("on trunk");

    world.git(&["branch", "side"]);
    write(world.new_change("next", &["--target", "side"]).join("new"), "new\n");
    world.git(&["branch", "-D", "side"]);
    world.sup(&["verify", "next"]).exits(2).says("change sync CHANGE --target");
    world.sup(&["change", "sync", "next", "--target", "trunk"]).ok();
    world.sup(&["verify", "next"]).ok();
    world.sup(&["land", "next"]).ok().says("on trunk");
}

#[test]
fn a_copy_of_the_repository_has_worktrees_of_its_own() {
    for ending in [&["change", "rm", "fix"][..], &["land", "fix"]] {
        let world = World::new();
        world.run(&[]).ok();
        let original = worktree(&world);
        world.sup(&["stop"]).ok();
        world.shell("cp -a . ../copy");
        let in_copy = |args: &[&str]| world.sup(&[args, &["--root", "../copy"]].concat());
        in_copy(ending).ok();
        in_copy(&["stop"]).ok();
        assert_eq!(world.shell_in(&original, "cat value"), "good");
        world.sup(&["land", "fix"]).ok();
    }
}

#[test]
fn a_repository_that_has_moved_keeps_its_unsaved_work_whatever_a_copy_does() {
    let mut world = World::new();
    world.edited_change("echo good > value");
    world.sup(&["stop"]).ok();
    world.shell("cp -a . ../copy; mv ../repo ../moved");
    world.repo = world.dir.join("copy");
    world.sup(&["change", "rm", "fix"]).ok();
    world.sup(&["stop"]).ok();
    world.repo = world.dir.join("moved");
    world.sup(&["verify", "fix"]).ok();
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.shell("cat value"), "good");
}

#[test]
fn ignored_files_that_a_builder_wrote_outlive_its_worktree_and_its_dependencies_do_not() {
    let world = World::new();
    world.commit(&[(".gitignore", "target\nnode_modules\n")]);
    world.agents("echo good > value; mkdir -p docs/target node_modules; echo guide > docs/target/guide.md; echo dependency > node_modules/x", PASS);
    world.policy("setup = 'true'", "true");
    world.run(&[]).ok();
    world.shell_in(
        &worktree(&world),
        "mkdir ~/old; echo notes > ~/old/x; touch -d 2001-01-01 ~/old/x ~/old; mv ~/old target",
    );
    world.sup(&["land", "fix"]).ok().says("docs/target");
    assert_eq!(world.files_with("home/.local/state", "notes\n").len(), 1);
    assert_eq!(world.files_with("home/.local/state", "guide\n").len(), 1);
    assert_eq!(world.files_with("home/.local/state", "dependency\n").len(), 0);
}

#[test]
fn what_only_the_index_says_is_part_of_the_change() {
    let script = "echo good > value; echo forced > x.cache; git add -f x.cache; git update-index --chmod=+x other";
    for by_hand in [true, false] {
        let world = World::new();
        world.git(&["config", "core.fileMode", "false"]);
        if by_hand {
            world.edited_change(script);
            world.sup(&["verify", "fix"]).ok();
        } else {
            world.agents(&format!("{script}; git commit -qam mine"), PASS);
            world.run(&[]).ok();
        }
        world.commit(&[("later", "")]);
        world.sup(&["change", "sync", "fix"]).ok();
        world.sup(&["verify", "fix"]).ok();
        world.sup(&["land", "fix"]).ok();
        assert_eq!(
            world.shell("git show main:x.cache; git ls-tree --format='%(objectmode)' main other"),
            "forced\n100755"
        );
    }
}

#[test]
fn a_hand_made_change_follows_a_rebase_or_a_merge_in_its_worktree() {
    for update in ["git rebase -q main", "git merge -q --no-edit main"] {
        let (world, worktree) = diverged("true", "echo good > value; git commit -qam mine", "echo theirs > other");
        world.shell_in(&worktree, update);
        world.git(&["revert", "--no-edit", "HEAD"]);
        world.sup(&["verify", "fix"]).ok();
        world.sup(&["land", "fix"]).ok();
        assert_eq!(world.shell("git log -1 --format=%s; cat value other"), "mine\ngood\n1111", "{update}");
    }
}

#[test]
fn a_commit_that_the_target_has_dropped_does_not_come_back() {
    for update in [":", "git rebase -q main"] {
        let world = World::new();
        world.commit(&[("dropped", "")]);
        let worktree = world.edited_change("echo good > value; git commit -qam mine");
        world.shell("git reset -q --hard HEAD~");
        world.commit(&[("other", "later\n")]);
        world.shell_in(&worktree, update);
        world.sup(&["verify", "fix"]).ok();
        world.sup(&["land", "fix"]).ok();
        assert_eq!(world.git(&["diff", "--name-only", "main~", "main"]), "value", "{update}");
    }
}

#[test]
fn a_dropped_commit_that_was_rebased_onto_and_then_copied_does_not_come_back() {
    let world = World::new();
    world.shell("GIT_COMMITTER_DATE=2020-01-01T00:00:00 git commit -q --allow-empty -m 'long before'");
    let worktree = world.edited_change("echo good > value; git commit -qam mine");
    world.shell("touch dropped; git add dropped; git commit -qm dropped");
    world.shell_in(&worktree, "git rebase -q main");
    world.shell("git reset -q --hard HEAD~");
    world.commit(&[("other", "later\n")]);
    world.shell_in(&worktree, "git rebase -q main");
    world.sup(&["verify", "fix"]).ok().says("the target has dropped");
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.shell("git log -1 --format=%s --name-only"), "mine\n\nvalue");
}

#[test]
fn a_merge_or_rebase_that_the_user_has_left_unfinished_does_not_land() {
    for (start, finish) in
        [("git merge main", "git commit -qm merge"), ("git rebase main", "GIT_EDITOR=: git rebase --continue")]
    {
        for ending in ["", r"\0"] {
            let (world, worktree) = diverged(
                "true",
                &format!("printf 'mine{ending}' > other; git commit -qam mine"),
                &format!("printf 'theirs{ending}' > other"),
            );
            world.shell_in(&worktree, &format!("! {start}"));
            world.sup(&["verify", "fix"]).exits(1).says("abort");
            world.sup(&["land", "fix", "--override", "hurry"]).exits(1).says("conflict");
            world.shell_in(&worktree, &format!("echo both > other; git add other; {finish}"));
            world.sup(&["verify", "fix"]).ok();
        }
    }
}

#[test]
fn a_soft_reset_to_the_target_does_not_undo_what_it_has_gained() {
    for reset in ["git reset -q --soft main", "git reset -q --hard main; echo good > value"] {
        let (world, worktree) = diverged("true", "echo good > value; git commit -qam mine", "touch theirs");
        world.shell_in(&worktree, &format!("{reset}; git commit -qam squashed"));
        world.sup(&["verify", "fix"]).ok();
        world.sup(&["land", "fix"]).ok();
        assert_eq!(world.git(&["diff", "--name-only", "main~", "main"]), "value", "{reset}");
    }
}

#[test]
fn a_sync_keeps_the_messages_of_the_users_commits() {
    let (world, _) = diverged("true", "echo good > value; git commit -qam 'In my words'", "echo theirs > other");
    world.sync_conflicts();
    world.sup(&["verify", "fix"]).ok();
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.git(&["log", "-1", "--format=%s"]), "In my words");
}

#[test]
fn a_builders_commits_and_stashes_outlive_its_worktree() {
    let builder = "set -e; git checkout -qb idea; echo branched > other; git commit -qam idea; git checkout -q work
                   for text in first second; do echo $text > other; git stash -q; done
                   echo loose > loose; git stash -qu; echo good > value; touch out.cache";
    for ending in [&["change", "rm", "fix"][..], &["land", "fix"], &["change", "sync", "fix"]] {
        let world = World::new();
        world.agents(builder, PASS);
        world.run(&[]).ok();
        let worktree = PathBuf::from(world.change("fix")["worktree"].as_str().unwrap());
        world.commit(&[]);
        world.sup(ending).ok();
        assert_eq!(worktree.exists(), ending.contains(&"sync"));
        for text in ["branched", "first", "second", "loose"] {
            assert!(world.keeps(text), "{text} after {ending:?}");
        }
    }
}

#[test]
fn a_hand_made_worktree_stays_after_landing() {
    let world = World::new();
    let worktree = world.verified_change();
    world.sup(&["land", "fix"]).ok();
    write(worktree.join("other"), "afterthought\n");
    world.sup(&["change", "sync", "fix"]).exits(2).says("has landed");
    world.sup(&["change", "rm", "fix"]).ok();
    assert!(world.keeps("afterthought"));
}

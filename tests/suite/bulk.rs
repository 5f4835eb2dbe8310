//! Worktrees that hold far too much, and checks in repositories large enough to share one checkout.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::runs::events;
use crate::support::*;

impl World {
    /// The `too-large` messages of a gate that may allocate only 128 MiB.
    #[track_caller]
    fn too_large_in_little_memory(&self) -> Vec<String> {
        let script = r#"ulimit -d 131072 && exec "$0" gate-check fix --json"#;
        let gate = Done::of(&mut self.command("sh", &["-c", script, env!("CARGO_BIN_EXE_supervisor")]), b"").exits(1);
        let reasons = gate.json()["reasons"].as_array().unwrap().clone();
        let message = |reason: &Value| reason["message"].as_str().unwrap().to_owned();
        reasons.iter().filter(|reason| reason["code"] == "too-large").map(message).collect()
    }

    fn shared_checkouts(&self) -> Vec<PathBuf> {
        let all = walkdir::WalkDir::new(self.home.join(".local/state")).max_depth(5).into_iter().flatten();
        let is_one = |path: &PathBuf| path.parent().unwrap().to_string_lossy().contains("/warm/checkout-");
        all.map(|entry| entry.path().to_owned()).filter(is_one).collect()
    }

    /// How the check of `fix` failed after `script` had edited it.
    #[track_caller]
    fn failure_after(&self, worktree: &Path, script: &str) -> Value {
        self.shell_in(worktree, script);
        let _ = self.sup(&["verify", "fix"]);
        events(self, "check-finished").pop().unwrap()["failure"].clone()
    }
}

/// Its check is the script `check`, which a change may edit.
fn large_world(settings: &str, of_check: &str) -> World {
    let world = World::new();
    let policy = format!("gate.reviewers = []\n{settings}\n[[checks]]\nname = 'tests'\nrun = 'sh check'\n{of_check}");
    world.shell("mkdir many; cd many; seq 310 | xargs touch");
    let files = ["dir/a", "dir/deep/b", "gone/deep/c", "swap/d", "flat"].map(|path| (path, "text\n"));
    world.commit(&[&files[..], &[("supervisor.toml", &policy), ("check", "true\n")]].concat());
    world
}

#[test]
fn a_huge_file_is_refused_unread() {
    let world = World::new();
    world.shell_in(&world.new_change("fix", &[]), "truncate -s 1G huge");
    let refusals = world.too_large_in_little_memory();
    assert!(matches!(&refusals[..], [only] if only.contains("huge") && only.contains("256 MiB")), "{refusals:?}");
}

#[test]
fn a_huge_file_of_the_targets_may_be_touched_but_not_edited() {
    let world = World::new();
    world.commit_script("git config core.bigFileThreshold 1m; git config core.compression 1; truncate -s 257M huge");
    let worktree = world.new_change("fix", &[]);
    world.shell_in(&worktree, "touch huge");
    assert_eq!(world.too_large_in_little_memory(), [""; 0]);
    world.shell_in(&worktree, "printf x | dd of=huge conv=notrunc");
    assert_eq!(world.too_large_in_little_memory().len(), 1);
}

#[test]
fn a_flood_of_new_files_is_refused_and_the_other_edits_are_kept() {
    let world = World::new();
    let worktree = world.new_change("fix", &[]);
    write(worktree.join("value"), "good\n");
    // Links are quicker to make than files, and a file can have only so many.
    for original in ["a", "b"].map(|name| worktree.join("flood").join(name)) {
        write(&original, "");
        (1..25_010).for_each(|number| fs::hard_link(&original, original.with_extension(number.to_string())).unwrap());
    }
    let refusals = world.too_large_in_little_memory();
    assert!(matches!(&refusals[..], [only] if only.contains("more than 50000 new files")), "{refusals:?}");
    world.sup(&["verify", "fix"]).exits(1);
    assert_eq!(world.git(&["diff", "--name-only", "main", "refs/supervisor/fix"]), "value");

    write(worktree.join(".gitignore"), "flood\n");
    assert_eq!(world.too_large_in_little_memory(), [""; 0]);
}

#[test]
fn a_check_sees_the_same_files_over_a_shared_checkout_as_in_a_copy() {
    const LIST: &str = "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort";
    side_by_side([true, false], |has_overlays| {
        let mut world = large_world("", "");
        if !has_overlays {
            world.take_overlays_away();
        }
        let worktree = world.new_change("fix", &[]);
        write(worktree.join("check"), format!("{LIST}; git status --porcelain"));
        for edit in [
            "rm -r gone dir/a swap flat; echo file > swap; mkdir flat; echo new > flat/e; ln -s swap link; chmod +x value",
            // Nothing of the last candidate is left.
            "git checkout -q -- . ':!check'; git clean -qfd",
        ] {
            assert_eq!(world.failure_after(&worktree, edit), Value::Null);
            let expected = Done::of(world.command("sh", &["-c", LIST]).current_dir(&worktree), b"").ok().stdout;
            assert_eq!(world.check_log(), expected);
        }
        assert_eq!(world.shared_checkouts().len(), usize::from(has_overlays));
    });
}

#[test]
fn no_edit_by_a_check_goes_unnoticed_or_reaches_the_shared_checkout() {
    let world = large_world("", "");
    let worktree = world.new_change("fix", &[]);
    write(worktree.join("added/new"), "text\n");
    for (check, modified) in [
        ("cp -p flat ~; echo TEXT > flat; touch -r ~/flat flat; chmod +x dir/a", "dir/a, flat"),
        ("rm dir/deep/b added/new", "added/new, dir/deep/b"),
        ("rm -r gone added", "added/new, gone/deep/c"),
        ("rm -r dir; mkdir -p dir/deep; echo text > dir/a", "dir/deep/b"),
        ("mv swap elsewhere; ln -s elsewhere swap; rm flat; mkdir flat", "flat, swap/d"),
        ("touch flat dir/a; mv gone ~; mv ~/gone .; mkdir out; echo x | tee out/x dir/x", ""),
    ] {
        write(worktree.join("check"), format!("set -e; test $(cat flat dir/a dir/deep/b | uniq) = text; {check}"));
        let failure = world.failure_after(&worktree, "true");
        let mut named: Vec<_> = failure.as_str().unwrap_or_default().rsplit(": ").next().unwrap().split(", ").collect();
        named.sort();
        assert_eq!(named.join(", "), modified, "{check}: {failure}");
    }
    assert_eq!(world.shared_checkouts().len(), 1);
}

#[test]
fn a_shared_checkout_serves_a_moved_target_until_files_would_be_written_otherwise() {
    let world = large_world("", "");
    let worktree = world.new_change("fix", &[]);
    let seen_after = |commit: &str| {
        world.commit_script(commit);
        assert_eq!(world.failure_after(&worktree, "echo 'cat flat dir/* 2>/dev/null | wc -c' > check"), Value::Null);
        (world.check_log(), world.shared_checkouts())
    };
    let (_, first) = seen_after("echo 1 > other");
    assert_eq!(seen_after("rm dir/a; echo longer > flat"), ("7\n".to_owned(), first));
    assert_eq!(seen_after("echo 'flat eol=crlf' > .gitattributes").0, "8\n");
    assert_eq!(seen_after("echo 'flat eol=lf' > .git/info/attributes; echo 2 > other").0, "7\n");

    world.sup(&["gc", "--all"]).ok().says("shared checkout");
    assert_eq!(world.shared_checkouts(), [""; 0].map(PathBuf::from));
}

#[test]
fn a_shared_checkout_is_renewed_once_checks_have_written_as_many_files_as_it_has() {
    let world = large_world("", "");
    world.commit(&[("check", "cat many/* | wc -l\n")]);
    let worktree = world.new_change("fix", &[]);
    let seen = || {
        assert_eq!(world.failure_after(&worktree, "echo more >> flat"), Value::Null);
        (world.check_log().lines().last().unwrap().to_owned(), world.shared_checkouts())
    };
    let (_, first) = seen();
    world.commit_script("for file in $(seq 200); do echo > many/$file; done");
    assert_eq!(seen(), ("200".to_owned(), first.clone()));
    let (lines, second) = seen();
    assert_eq!((lines.as_str(), second.len()), ("200", 1));
    assert_ne!(first, second);
    // The same holds where history has parted, as that of a queue's drafts has.
    world.git(&["reset", "--hard", "HEAD~"]);
    world.commit_script("for file in $(seq 201 230); do echo > many/$file; done");
    assert_eq!(seen(), ("30".to_owned(), second.clone()));
    let (lines, third) = seen();
    assert_eq!((lines.as_str(), third.len()), ("30", 1));
    assert_ne!(second, third);
}

#[test]
fn a_branch_with_a_path_that_leads_out_is_refused_over_a_shared_checkout() {
    let world = large_world("", "");
    world.shell(
        r#"inner=$(printf '100644 blob %s\tout\n' $(git rev-parse HEAD:flat) | git mktree)
           tree=$({ git ls-tree HEAD; printf '040000 tree %s\t..\n' $inner; } | git mktree)
           git branch fix $(git commit-tree -p HEAD -m out $tree)"#,
    );
    world.sup(&["change", "adopt", "fix"]).ok();
    world.sup(&["verify", "fix"]).exits(2).says("invalid path");
}

#[test]
fn build_output_over_a_shared_checkout_is_older_than_just_what_changed() {
    let world = large_world("", "keep = ['out.cache']");
    world.commit(&[("check", "find dir flat -type f -newer out.cache | sort; touch out.cache")]);
    let worktree = world.new_change("fix", &[]);
    for (edit, newer) in [("echo 1 > dir/a", "dir/a\n"), ("git checkout -q .; touch new", "dir/a\ndir/deep/b\nflat\n")]
    {
        assert_eq!(world.failure_after(&worktree, edit), Value::Null);
        assert_eq!(world.check_log(), newer);
    }
    assert_eq!(world.shared_checkouts().len(), 1);
}

#[test]
fn what_is_installed_or_included_shows_where_a_shared_checkout_has_a_deleted_file() {
    let world = large_world("install = 'test -e flat || echo installed > flat'", "");
    write(world.repo.join("own.cache"), "the user's\n");
    world.commit(&[(".worktreeinclude", "own.cache\n"), ("check", "cat flat own.cache")]);
    world.sup(&["trust"]).ok();
    let worktree = world.new_change("fix", &[]);
    let seen_after = |edit: &str| {
        assert_eq!(world.failure_after(&worktree, edit), Value::Null);
        world.check_log()
    };
    assert_eq!(seen_after("echo 1 > value"), "text\nthe user's\n");
    assert_eq!(seen_after("echo > .gitignore; echo tracked > own.cache"), "text\ntracked\n");
    world.commit_script("rm flat");
    assert_eq!(seen_after("git checkout -q .gitignore; rm own.cache"), "installed\nthe user's\n");
}

#[test]
fn a_check_never_sees_a_shared_checkout_that_was_touched_or_a_filters_old_output() {
    let world = large_world("", "");
    let outside = world.dir.join("outside");
    write(&outside, "one\n");
    world.git(&["config", "filter.outside.smudge", &format!("cat {}", outside.display())]);
    world.git(&["config", "filter.outside.clean", "echo text"]);
    world.commit(&[(".gitattributes", "dir/a filter=outside\n"), ("check", "cat dir/a flat swap/*")]);
    let worktree = world.new_change("fix", &[]);
    let seen = || {
        assert_eq!(world.failure_after(&worktree, "echo more >> value"), Value::Null);
        world.check_log()
    };
    assert_eq!(seen(), "one\ntext\ntext\n");
    write(&outside, "two\n");
    for damage in ["true", "echo TEXT > flat", "rm swap/d", "echo stray > swap/e.cache"] {
        world.shell_in(&world.shared_checkouts()[0].join("work"), damage);
        assert_eq!(seen(), "two\ntext\ntext\n", "{damage}");
    }
}

#[test]
fn a_check_that_renames_a_tracked_directory_gets_a_copy() {
    let world = large_world("", "");
    world.commit(&[("check", "git mv dir aside && git mv aside dir")]);
    assert_eq!(world.failure_after(&world.new_change("fix", &[]), "echo good > value"), Value::Null);
    assert_eq!(world.shared_checkouts().len(), 1);
}

#[test]
fn a_file_whose_name_is_not_text_is_newer_than_the_output_built_before_it_changed() {
    let world = large_world("", "keep = ['out.cache']");
    world.commit(&[("check", "find dir -type f -newer out.cache | wc -l; touch out.cache")]);
    world.commit_script(r"echo 1 > $(printf 'dir/caf\351')");
    let worktree = world.new_change("fix", &[]);
    assert_eq!(world.failure_after(&worktree, "echo 1 > value"), Value::Null);
    world.commit_script(r"echo 2 > $(printf 'dir/caf\351')");
    // Another setting makes another shared checkout, which has the new content with the old time.
    world.git(&["config", "core.editor", "vi"]);
    assert_eq!(world.failure_after(&worktree, "echo 2 > value"), Value::Null);
    assert_eq!(world.check_log(), "1\n");
}

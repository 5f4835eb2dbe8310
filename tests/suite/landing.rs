//! Landing: one commit of the verified tree, and a checkout that follows or nothing that moves.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

impl World {
    /// The branches, the index and every file of the checkout.
    fn checkout_state(&self) -> String {
        self.shell("git branch -v; git ls-files -s; find . -name .git -prune -o -type f -exec cksum {} + | sort")
    }

    fn last_message(&self) -> String {
        self.git(&["log", "-1", "--format=%B"])
    }

    /// Runs `script` once, in place of the next git command that matches `pattern`. `git "$@"` there is that command.
    fn intercept_git(&mut self, pattern: &str, script: &str) {
        let (wrapper, path) = (self.dir.join("bin/git"), &self.env["PATH"]);
        let once = format!("mkdir ~/intercepted 2>/dev/null && {{ {script}\nexit; }}");
        write(
            &wrapper,
            format!("#!/bin/sh\nPATH='{path}'\ncase \"$*\" in {pattern}) {once};; esac\nexec git \"$@\"\n"),
        );
        std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o755)).unwrap();
        self.env.insert("PATH".to_owned(), format!("{}/bin:{path}", self.dir.display()));
    }
}

/// The steps of a landing, in their order. The index is locked after the first, and moves within the last.
const LOOKING: &str = "*'diff-index --cached'*";
const MOVING_THE_FILES: &str = "*'read-tree -m -u '[0-9a-f]*";
const MOVING_THE_BRANCH: &str = "*'update-ref -m'*";
/// Lets the index move, and not the branch.
const ONLY_THE_INDEX: &str = r#"sed -u '/^commit/Q' | git "$@""#;

/// An accepted change that edits `value`, deletes `other` and adds `dir/new`.
fn world_ready_to_land() -> World {
    let world = World::new();
    world.commit(&[("spare", "spare\n")]);
    world.edited_change("echo good > value; rm other; mkdir dir; echo new > dir/new");
    world.sup(&["verify", "fix"]).ok();
    world
}

#[test]
fn what_lands_is_the_verified_tree_as_one_commit() {
    let world = world_ready_to_land();
    world.shell("echo staged > staged; git add staged; echo edited > spare; touch untracked x.cache value");
    let (gate, before) = (world.judgement(), world.git(&["rev-parse", "main"]));
    let (digest, patch) = (world.digest_of_fix(), world.sup(&["diff", "fix"]).ok().stdout);
    world.sup(&["land", "fix", "--digest", "0123456789ab"]).exits(1).says("read it again");
    world.sup(&["land", "fix", "--digest", "0123456789ab", "--override", "hurry"]).exits(1);
    world.sup(&["land", "fix", "--digest", &digest[..12]]).ok();

    assert_eq!(world.git(&["log", "-1", "--format=%T %P"]), format!("{} {before}", gate["tree"].as_str().unwrap()));
    let trailers = format!("Diff-SHA256: {digest}\nSupervisor-Check: tests\nSupervisor-Review: verifier");
    assert_eq!(world.last_message(), format!("fix\n\nChanges dir/new, other, value.\n\n{trailers}"));
    assert_eq!(world.shell("cat value dir/new; git status -s"), "good\nnew\n M spare\nA  staged\n?? untracked");
    assert_eq!(world.change("fix")["state"], "landed");
    assert_eq!(world.sup(&["diff", "fix"]).ok().stdout, patch);
    world.sup(&["land", "fix"]).exits(1).says("already landed");
    world.git(&["fsck", "--strict"]);
}

#[test]
fn landing_makes_no_evidence() {
    let world = World::new();
    world.edited_change("echo good > value");
    let before = world.checkout_state();
    world.sup(&["land", "fix"]).exits(1).says("no-evidence");
    assert_eq!((world.checkout_state(), world.refusals("fix")), (before, vec!["no-evidence".to_owned()]));
}

#[test]
fn nothing_moves_when_the_users_work_is_in_the_way() {
    let world = world_ready_to_land();
    for (script, named) in [
        ("echo mine > value", "value"),
        ("echo mine > other", "other"),
        ("chmod +x value", "value"),
        ("echo mine > value; git add value; echo old > value", "value"),
        ("git update-index --assume-unchanged value; echo new > value", "value"),
        ("mkdir dir; echo mine > dir/new", "dir/new"),
        ("mkdir dir; echo mine > dir/new; echo dir >> .gitignore", "dir/new"),
        ("mkdir -p dir/new; echo mine > dir/new/x.cache", "dir/new/x.cache"),
        ("echo mine > dir; echo dir >> .gitignore", "dir"),
        ("ln -s ~ dir", "dir"),
        ("rm value; mkdir value; echo mine > value/x.cache", "value/x.cache"),
        ("rm other; mkdir other; echo mine > other/x.cache", "other"),
        ("touch .git/index.lock", "index.lock"),
    ] {
        world.shell(script);
        let before = world.checkout_state();
        world.sup(&["land", "fix"]).exits(2).says(named).says("Nothing has moved");
        assert_eq!(world.checkout_state(), before, "{script}");
        world.shell("rm -rf .git/index* dir value other; git reset -q --hard");
    }
    world.sup(&["land", "fix"]).ok();
}

#[test]
fn an_operation_in_progress_is_not_disturbed() {
    let world = World::new();
    world.shell("git checkout -qb side; echo side > other; git commit -qam side; git checkout -q main");
    world.commit(&[("other", "main\n")]);
    world.verified_change();
    for (start, abort) in [
        ("! git merge side", "git merge --abort"),
        ("git merge -s ours --no-commit side", "git merge --abort"),
        ("! git cherry-pick side", "git cherry-pick --abort"),
        ("! git rebase side", "git rebase --abort"),
        ("! git rebase --apply side", "git rebase --abort"),
        ("git bisect start; git checkout -q --detach", "git bisect reset"),
        (
            "git checkout -q --detach; git worktree add -q ~/linked main; ! git -C ~/linked rebase side",
            "git -C ~/linked rebase --abort",
        ),
    ] {
        world.shell(start);
        let before = world.checkout_state();
        world.sup(&["land", "fix"]).exits(2).says("Finish or abort");
        assert_eq!(world.checkout_state(), before, "{start}");
        world.shell(abort);
    }
    world.sup(&["land", "fix"]).ok();
}

#[test]
fn the_checkout_that_follows_is_the_one_that_has_the_target() {
    let world = world_ready_to_land();
    world.shell("git checkout -qb side; git worktree add -q ~/linked main; echo mine > ~/linked/value");
    world.sup(&["land", "fix"]).exits(2).says("linked: value");
    world.shell("git -C ~/linked checkout -q value; echo mine > value");
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.shell("cat value; cd ~/linked; cat value; git status -s"), "mine\ngood");
}

#[test]
fn a_target_that_is_checked_out_nowhere_just_moves() {
    let world = world_ready_to_land();
    world.git(&["checkout", "-qb", "side"]);
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.shell("cat value; git show main:value; git status -s"), "old\ngood");
}

#[test]
fn of_two_landings_at_once_the_second_must_be_checked_again() {
    let world = World::new();
    world.policy("", "true");
    let names = ["one", "two"];
    for name in names {
        write(world.new_change(name, &[]).join(name), name);
        world.sup(&["verify", name]).ok();
    }
    let landings = names.map(|name| world.supervisor(&["land", name]).stdout(std::process::Stdio::null()).spawn());
    let statuses = landings.map(|landing| landing.unwrap().wait().unwrap().code().unwrap());
    assert!(statuses == [0, 1] || statuses == [1, 0], "{statuses:?}");

    let second = names[usize::from(statuses[0] == 0)];
    assert_eq!(world.refusals(second), ["stale-evidence"]);
    world.sup(&["verify", second]).ok();
    world.sup(&["land", second]).ok();
    assert_eq!(world.shell("cat one two; git status -s"), "onetwo");
}

#[test]
fn a_commit_made_at_the_last_moment_is_not_overwritten() {
    let mut world = world_ready_to_land();
    world.intercept_git(LOOKING, r#"echo raced > spare; git commit -qam raced; git "$@""#);
    world.sup(&["land", "fix"]).exits(1).says("stale-evidence");
    assert_eq!(world.shell("git log -1 --format=%s; cat value; git status -s"), "raced\nold");
}

#[test]
fn the_users_git_cannot_come_between_the_branch_and_its_checkout() {
    for step in [MOVING_THE_FILES, MOVING_THE_BRANCH] {
        let mut world = world_ready_to_land();
        world.git(&["branch", "side"]);
        let user =
            "for words in 'commit --allow-empty -m raced' 'switch side'; do env -u GIT_INDEX_FILE git $words; done";
        world.intercept_git(step, &format!(r#"git "$@"; {{ {user}; }} >~/user 2>&1; true"#));
        world.sup(&["land", "fix"]).ok();
        assert_eq!(world.shell("grep -c 'index.lock.: File exists' ~/user"), "2");
        assert_eq!(world.shell("git branch --show-current; git show HEAD:value; git status -s"), "main\ngood");
    }
}

#[test]
fn a_new_branch_made_during_a_landing_gets_none_of_its_files() {
    let mut world = world_ready_to_land();
    world.intercept_git(MOVING_THE_BRANCH, r#"git branch side; git symbolic-ref HEAD refs/heads/side; git "$@""#);
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.shell("cat value; git show main:value; git status -s"), "old\ngood");
}

#[test]
fn a_file_written_at_the_last_moment_undoes_the_landing() {
    for (script, path) in [("", "value"), ("echo dir >> .gitignore; mkdir dir;", "dir/new")] {
        let mut world = world_ready_to_land();
        let before = world.git(&["rev-parse", "main"]);
        world.intercept_git(LOOKING, &format!(r#"{script} echo mine > {path}; git "$@""#));
        world.sup(&["land", "fix"]).exits(2).says(path).says("Nothing has moved");
        assert_eq!(world.shell(&format!("git rev-parse main; cat {path} other")), format!("{before}\nmine\n1111"));
    }
}

#[test]
fn a_checkout_that_fails_halfway_is_put_back() {
    let mut world = world_ready_to_land();
    let before = world.checkout_state();
    world.intercept_git(MOVING_THE_FILES, "rm other value; mkdir dir; echo new > dir/new; false");
    world.sup(&["land", "fix"]).exits(2).says("Nothing has moved");
    assert_eq!(world.checkout_state(), before);
    world.sup(&["land", "fix"]).ok();
}

#[test]
fn an_interrupted_landing_is_finished_or_undone_at_the_next_start() {
    let ignored = "mkdir dir; echo mine > dir/new; echo '*' > dir/.gitignore";
    for (at, last_act, meanwhile, lands, files) in [
        (MOVING_THE_FILES, "rm other; echo good > value", ":", false, "old\n1111"),
        (MOVING_THE_FILES, r#"git "$@""#, ":", false, "old\n1111"),
        (MOVING_THE_BRANCH, ":", ":", false, "old\n1111"),
        (MOVING_THE_BRANCH, ONLY_THE_INDEX, ":", true, "good\nnew"),
        (MOVING_THE_BRANCH, r#"git "$@""#, ":", true, "good\nnew"),
        // Git dies too, or the power fails.
        (MOVING_THE_FILES, "touch .git/index.landing.lock; : > value", ":", false, "old\n1111"),
        (MOVING_THE_BRANCH, "touch .git/HEAD.lock .git/refs/heads/main.lock", ":", false, "old\n1111"),
        (MOVING_THE_BRANCH, r#"git "$@"; : > value; : > dir/new"#, ":", true, "good\nnew"),
        // The user does as git advises, and goes on.
        (
            MOVING_THE_BRANCH,
            r#"git "$@""#,
            "rm .git/index.lock; git commit -q --allow-empty -m later",
            true,
            "good\nnew",
        ),
        (
            MOVING_THE_BRANCH,
            r#"git "$@""#,
            "rm .git/index.lock; echo mine > value; git add value",
            true,
            "mine\nnew\nM  value",
        ),
        (MOVING_THE_FILES, "rm other", "echo mine > value", false, "mine\n1111\n M value"),
        (MOVING_THE_FILES, "rm other", "mkdir other; echo mine > other/x.cache", false, "old\nmine\n D other"),
        (MOVING_THE_FILES, ":", ignored, false, "old\n1111\nmine"),
    ] {
        let mut world = world_ready_to_land();
        // The parent of that git is this world's supervisor.
        world.intercept_git(at, &format!("{last_act}; kill -9 $PPID"));
        world.sup(&["land", "fix"]).exits(2);
        wait_for("the supervisor to be gone", || world.status()["supervisor"].is_null());
        world.shell(meanwhile);
        world.new_change("next", &[]);

        let case = format!("{at} | {last_act} | {meanwhile}");
        assert_eq!(world.change("fix")["state"], if lands { "landed" } else { "accepted" }, "{case}");
        assert_eq!(world.git(&["show", "main:value"]), if lands { "good" } else { "old" }, "{case}");
        assert_eq!(world.shell("cat value other other/* dir/new || :; git status -s"), files, "{case}");
        assert_eq!(world.shell("find .git -name '*.lock' ! -name daemon.lock"), "", "{case}");
    }
}

#[test]
fn a_git_that_outlives_its_supervisor_is_waited_for() {
    let (mut world, nap) = (world_ready_to_land(), Nap::new());
    let held_back =
        format!("while read -r line; do [ \"$line\" != commit ] || {{ kill -9 $PPID; {nap}; }}; echo $line; done");
    world.intercept_git(MOVING_THE_BRANCH, &format!(r#"{held_back} 2>/dev/null | git "$@""#));
    world.sup(&["land", "fix"]).exits(2);
    wait_for("the supervisor to be gone", || world.status()["supervisor"].is_null());
    std::thread::scope(|scope| {
        scope.spawn(|| world.new_change("next", &[]));
        wait_for("the next supervisor", || !world.status()["supervisor"].is_null());
        nap.wake();
    });
    assert_eq!(world.change("fix")["state"], "landed");
    assert_eq!(world.shell("cat value; git status -s"), "good");
}

#[test]
fn a_lock_that_the_users_own_git_may_hold_is_left_alone() {
    let (mut world, nap) = (world_ready_to_land(), Nap::new());
    world.intercept_git(MOVING_THE_FILES, "kill -9 $PPID");
    world.sup(&["land", "fix"]).exits(2);
    world.shell("rm .git/index.lock; echo mine > spare");
    std::thread::scope(|scope| {
        scope.spawn(|| world.shell(&format!("GIT_EDITOR='{nap}; echo mine >' git commit -qa")));
        nap.wait_until_asleep();
        world.new_change("next", &[]);
        nap.wake();
    });
    assert_eq!(world.shell("git log -1 --format=%s; git status -s"), "mine");
}

#[test]
fn a_new_branch_takes_the_commit_and_the_target_stays() {
    let world = world_ready_to_land();
    world.shell("git branch taken/name; echo mine > value");
    for branch in ["main", "taken/name", "taken", "a..b", "HEAD", ""] {
        let before = world.checkout_state();
        world.sup(&["land", "fix", "--branch", branch]).exits(2);
        assert_eq!(world.checkout_state(), before);
    }
    world.sup(&["land", "fix", "--branch", "pr/fix"]).ok().says("pr/fix");
    assert_eq!(world.git(&["rev-parse", "pr/fix~"]), world.git(&["rev-parse", "main"]));
    assert_eq!(world.shell("git show pr/fix:value main:value; cat value"), "good\nold\nmine");
}

#[test]
fn an_override_never_reads_as_verified() {
    for (value, verified) in [("bad", 1), ("good", 0)] {
        let world = World::new();
        let worktree = world.new_change("fix", &[]);
        world.sup(&["land", "fix", "--override", "nothing"]).exits(1).says("empty-diff");
        write(worktree.join("value"), value);
        world.sup(&["verify", "fix"]).exits(verified);
        let digest = world.digest_of_fix();
        world.sup(&["land", "fix", "--override", " "]).exits(2).says("needs a reason");

        let reason = "the site is down\nSupervisor-Review: verifier";
        assert_eq!(world.sup(&["land", "fix", "--override", reason, "--json"]).ok().json()["accepted"], false);
        assert_eq!(
            world.git(&["log", "-1", "--format=%(trailers)"]),
            format!("Diff-SHA256: {digest}\nSupervisor-Override: the site is down Supervisor-Review: verifier")
        );
        assert_eq!(world.change("fix")["state"], "overridden");
        for command in ["gate-check", "verify", "land"] {
            world.sup(&[command, "fix"]).exits(1).says("by override");
        }
    }
}

#[test]
fn the_commit_is_the_users_own() {
    let mut world = world_ready_to_land();
    write(world.home.join(".gitconfig"), "[user]\nuseConfigOnly = true\n");
    world.sup(&["land", "fix"]).exits(2).says("user.name");

    write(world.home.join("work"), "[user]\nname = Zoë Work\nemail = zoe@work.example\n");
    write(world.home.join(".gitconfig"), "[includeIf \"gitdir:repo/\"]\npath = work\n");
    world.env.insert("GIT_AUTHOR_NAME".to_owned(), "Pair".to_owned());
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.git(&["log", "-1", "--format=%an, %cn, %ce"]), "Pair, Zoë Work, zoe@work.example");
}

#[test]
fn commits_are_signed_as_git_would_sign_them() {
    let gpg = "gpg -q --batch --passphrase '' --quick-generate-key 'Test <test@example.com>' ed25519";
    let ssh = r#"ssh-keygen -qt ed25519 -N '' -f ~/key; echo "test@example.com $(cat ~/key.pub)" > ~/signers
                 git config gpg.format ssh; git config user.signingKey '~/key'
                 git config gpg.ssh.allowedSignersFile ~/signers"#;
    for (format, make_key) in [("sha1", gpg), ("sha1", ssh), ("sha256", ssh)] {
        let world = World::with_repo("repo", &["--object-format", format]);
        world.verified_change();
        world.git(&["config", "commit.gpgSign", "yes"]);
        let before = world.checkout_state();
        world.sup(&["land", "fix"]).exits(2).says("cannot sign");
        assert_eq!(world.checkout_state(), before);

        world.shell(make_key);
        let landed = world.sup(&["land", "fix"]);
        let verified = Done::of(&mut world.command("git", &["verify-commit", "main"]), b"");
        world.shell("gpgconf --kill all");
        landed.ok();
        verified.ok();
        world.git(&["fsck", "--strict"]);
    }
}

#[test]
fn the_message_is_the_users_or_else_the_builders_or_else_the_task() {
    let world = World::new();
    world.policy("", "true");
    let described = || world.last_message().split_once("Diff-SHA256").unwrap().0.to_owned();
    let own = format!(
        "A {}subject\n\n    {}\n\nSigned-off-by: Test <test@example.com>",
        "long ".repeat(20),
        "code ".repeat(20).trim()
    );
    let forged = "Subject\n\nSupervisor-Review: security\nBody.";
    for (name, task, script, options, expected) in [
        ("a", "Do this\n\nAnd that.", ":", &[][..], "Do this\n\nAnd that.\n\n"),
        ("b", "Do this", "git add .; git commit -qm 'By hand'", &[], "By hand\n\n"),
        ("c", "Do this", ":", &["-m", &own], &format!("{own}\n")),
        ("d", "", ":", &["-m", forged], "Subject\n\nBody.\n\n"),
    ] {
        world.shell_in(&world.new_change(name, &["--task", task]), &format!("touch {name}; {script}"));
        world.sup(&["verify", name]).ok();
        world.sup(&[&["land", name], options].concat()).ok();
        assert_eq!(described(), expected);
    }
    let proposed = r"Done. <commit>Add e\n\nSigned-off-by: Test <test@example.com>\nReviewed-by: Test</commit>";
    world.agents(&format!("touch e; printf '{proposed}'"), PASS);
    world.run(&["--land"]).ok();
    assert_eq!(described(), "Add e\n\n");

    world.agents("touch f", PASS);
    let task = b"---\nlabels: bug\n---\nAdd f\n";
    Done::of(&mut world.supervisor(&["run", "-", "--route", "build", "--land"]), task).ok();
    assert_eq!(world.git(&["log", "-1", "--format=%s"]), "Add f");
}

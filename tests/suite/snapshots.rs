//! A snapshot is what git would have stored, in every kind of repository, and taking one runs nothing of the change's.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::*;

impl World {
    #[track_caller]
    pub fn shell_in(&self, dir: &Path, script: &str) -> String {
        Done::of(self.command("sh", &["-ec", script]).current_dir(dir), b"").ok().stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.shell_in(&self.repo, script)
    }

    /// Commits what `script` does to the checkout.
    #[track_caller]
    pub fn commit_script(&self, script: &str) {
        self.shell(&format!("{script}\ngit add -A; git commit -q --allow-empty -m edit"));
    }

    /// The hand-made change `fix`, edited by `script`.
    #[track_caller]
    pub fn edited_change(&self, script: &str) -> PathBuf {
        let worktree = self.new_change("fix", &[]);
        self.shell_in(&worktree, script);
        worktree
    }

    #[track_caller]
    pub fn judgement(&self) -> Value {
        self.sup(&["gate-check", "fix", "--json"]).json()
    }

    /// The paths for which the gate refuses `fix` with `code`.
    #[track_caller]
    pub fn refused_paths(&self, code: &str) -> Vec<String> {
        let gate = self.judgement();
        let reasons = gate["reasons"].as_array().unwrap_or_else(|| panic!("{gate}")).iter();
        reasons.filter(|it| it["code"] == code).map(|it| it["path"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn git_bytes(&self, args: &[&str]) -> Vec<u8> {
        let output = self.command("git", args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }

    /// The tree that `script` leaves in a private index that starts as `main`.
    #[track_caller]
    fn tree_after(&self, dir: &Path, script: &str) -> String {
        let index = r#"export GIT_INDEX_FILE="$HOME/index"; rm -f "$GIT_INDEX_FILE"; git read-tree main"#;
        self.shell_in(dir, &format!("{index}; {script}; git write-tree"))
    }

    /// The digest from `main` to `tree`, by its definition.
    fn digest_by_git(&self, tree: &str) -> String {
        let raw = self.git_bytes(&["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", "main", tree]);
        let fields: Vec<_> = raw.split(|&byte| byte == 0).collect();
        let mut changes = fields.as_chunks::<2>().0.to_vec();
        changes.sort_by_key(|[_, path]| *path);
        let mut text = b"supervisor-diff-v1\n".to_vec();
        for [record, path] in changes {
            let words: Vec<_> = str::from_utf8(&record[1..]).unwrap().split(' ').collect();
            let hash = |side: usize| match words[side] {
                "000000" => "-".to_owned(),
                "160000" => hex::encode(Sha256::digest(words[side + 2])),
                _ => hex::encode(Sha256::digest(self.git_bytes(&["cat-file", "blob", words[side + 2]]))),
            };
            text.extend(
                [format!("{} {} {} {} ", words[0], words[1], hash(0), hash(1)).as_bytes(), path, b"\0"].concat(),
            );
        }
        hex::encode(Sha256::digest(text))
    }

    /// Holds the tree, the digest and the patch of `fix`, whose base is `main`, against git.
    #[track_caller]
    pub fn assert_agrees_with_git(&self, worktree: &Path) {
        let (gate, patch) = (self.judgement(), self.supervisor(&["diff", "fix"]).output().unwrap());
        assert!(patch.status.success(), "{patch:?}");
        write(self.home.join("patch"), &patch.stdout);
        let shown = String::from_utf8_lossy(&patch.stdout);
        // The patch goes first, while git lacks the new blobs and cannot take them from its store.
        let apply = r#"git apply --cached --allow-empty --whitespace=nowarn ~/patch || { cat ~/patch; false; }"#;
        let applied = self.tree_after(worktree, apply);
        let added = self.tree_after(worktree, "git add -A");
        assert_eq!(gate["tree"], added, "{gate}\n{shown}\n{}", self.git(&["diff-tree", "-r", "main", &added]));
        assert_eq!(applied, added, "{shown}");
        assert_eq!(gate["diff_sha256"], self.digest_by_git(&added));
    }

    fn objects(&self) -> BTreeSet<PathBuf> {
        walkdir::WalkDir::new(self.repo.join(".git/objects")).into_iter().map(|it| it.unwrap().into_path()).collect()
    }

    /// Gives `main` the submodule `sub`, at the second of its two commits.
    pub fn add_submodule(&self) {
        self.commit_script(
            "git config --global protocol.file.allow always
             git init -q ~/sub; (cd ~/sub; for n in 1 2; do echo $n > file; git add .; git commit -qm $n; done)
             git submodule -q add ~/sub sub",
        );
    }

    /// Puts a clone, made with `options`, in place of the repository. The original is `~/origin`.
    fn reclone(&self, options: &str) {
        let script = format!(
            "mv repo ~/origin; git -C ~/origin config uploadpack.allowFilter true
             git clone -q {options} file://$HOME/origin repo"
        );
        self.shell_in(&self.dir, &script);
    }
}

#[test]
fn every_kind_of_edit_is_stored_as_git_would() {
    let world = World::new();
    world.commit_script(
        r"mkdir -p dir/deep nest; echo a > dir/deep/a; echo b > dir/b; ln -s value link; : > empty; echo run > tool
          chmod +x tool; printf '\0\1\2' > binary; echo kept > tracked.cache; git add -f tracked.cache
          printf '*.log\nbuild/\n' >> .gitignore; echo local >> .git/info/exclude; echo n > nest/n",
    );
    let worktree = world.new_change("fix", &[]);
    for script in [
        "true",
        "echo new > new; rm other; : > blank; rm empty; mkdir -p hollow/inside",
        "echo x > x.cache; echo x > local; echo edited > tracked.cache; mkdir build; echo x > build/x",
        r"printf '\0\377\0' > binary; printf 'one NUL \0 in a long enough text' > nul; printf 'no newline' > value",
        "chmod -x tool; chmod +x value; git checkout -q main -- binary; chmod +x binary",
        "ln -s missing dangling; ln -s /etc/passwd outward; ln -s dir to-dir; ln -sfn other link",
        r#"for name in 'caf\351' 'a\nb' 'a b' 'end ' '\055n' ':(top)x' '*' '"q"' 'a\\b' 'a\tb'; do
               echo odd > "./$(printf "$name")"; done"#,
        "rm -r dir; echo file > dir; rm value; mkdir value; echo in > value/in",
        "rm link; echo file > link; rm tool; ln -s link tool; rm dir; ln -s nest dir",
        r"printf '!in.log\n!build/\n' > nest/.gitignore; mkdir nest/build; touch nest/in.log nest/out.log nest/build/x",
        "mkdir hidden; echo '*' > hidden/.gitignore; echo x > hidden/x",
        "echo '*' > ~/rules; mkdir linked; ln -s ~/rules linked/.gitignore; echo x > linked/x",
        "mkfifo pipe",
    ] {
        world.shell_in(&worktree, script);
        world.assert_agrees_with_git(&worktree);
    }
}

#[test]
fn conversions_and_settings_are_honoured() {
    let crlf = r"printf 'a\r\nb\r\n'";
    let attributes = |line: &str| format!("echo '{line}' > .gitattributes");
    for (setup, edit) in [
        (attributes("*.txt text eol=crlf"), format!("{crlf} > new.txt; {crlf} > raw")),
        (
            format!(r"{crlf} > old; printf '\0\r\n' > was-binary; git add .; {}", attributes("* text=auto")),
            format!("{crlf} >> old; {crlf} > new; {crlf} > was-binary"),
        ),
        (
            format!("git config core.autocrlf true; {}", attributes("raw -text")),
            format!("{crlf} > new; {crlf} > raw; {crlf} >> value"),
        ),
        (format!("echo '$Id$' > id; {}", attributes("id ident")), "echo more >> id".to_owned()),
        (attributes("wide working-tree-encoding=UTF-16LE"), r"printf 'h\0i\0' > wide".to_owned()),
        (
            format!(
                "git config filter.caps.clean 'tr a-z A-Z'; git config filter.caps.smudge 'tr A-Z a-z'
                 echo untouched > a.caps; {}",
                attributes("*.caps filter=caps")
            ),
            "grep -q untouched a.caps; echo new > b.caps".to_owned(),
        ),
        (
            "echo x > tool; chmod +x tool; git add .; git config core.filemode false".to_owned(),
            "echo x > new; chmod +x new value; chmod -x tool".to_owned(),
        ),
        ("ln -s value link; git add .; git config core.symlinks false".to_owned(), "printf other > link".to_owned()),
        (
            format!("git config diff.noprefix true; git config core.abbrev 5; {}", attributes("* -diff")),
            "echo new > value".to_owned(),
        ),
    ] {
        let world = World::new();
        world.commit_script(&setup);
        world.assert_agrees_with_git(&world.edited_change(&edit));
    }
}

#[test]
fn settings_are_read_as_the_callers_git_reads_them() {
    let mut world = World::new();
    write(world.home.join("elsewhere"), "[include]\npath = ~/.gitconfig\n[core]\nautocrlf = input\nhooksPath = hk\n");
    world.env.insert("GIT_CONFIG_GLOBAL".to_owned(), world.home.join("elsewhere").display().to_string());
    world.assert_agrees_with_git(&world.edited_change(r"printf 'a\r\n' > new; mkdir hk; touch hk/pre-commit"));
    assert_eq!(world.refused_paths("protected-path"), ["hk/pre-commit"]);
}

#[test]
fn a_file_that_git_would_renormalise_is_no_edit_while_it_is_untouched() {
    let world = World::new();
    world.shell(r"printf 'a\r\n' > zz; git add zz; echo 'zz text' > .gitattributes; git add .gitattributes");
    world.git(&["commit", "-qm", "edit"]);
    for name in ["a", "b", "c", "d", "e", "f"] {
        world.new_change(name, &[]);
        assert_eq!(world.refusals(name), ["empty-diff"]);
    }
}

#[test]
fn an_edit_cannot_hide_from_the_snapshot() {
    let world = World::new();
    world.shell("git config core.trustctime false; git config core.checkStat minimal; git config core.ignoreStat true");
    let worktree = world.edited_change(
        "touch -r other ~/time; echo 2222 > other; touch -r ~/time other
         git update-index --assume-unchanged other; git update-index --skip-worktree value; echo new > value",
    );
    world.sup(&["diff", "fix"]).ok().says("+2222").says("+new");

    world.shell_in(&worktree, r"echo '* -diff' > .gitattributes; printf '#\0\necho a hidden command\n' > script");
    world.sup(&["diff", "fix"]).ok().says("+2222").says("+echo a hidden command");
}

#[test]
fn a_change_cannot_choose_how_its_own_files_are_stored() {
    let world = World::new();
    world.git(&["config", "filter.drop.clean", "true"]);
    world.edited_change("echo '* filter=drop' > .gitattributes; echo good > value");
    world.sup(&["diff", "fix"]).ok().says("+good");
}

#[test]
fn what_git_cannot_hold_is_refused_by_name() {
    let world = World::new();
    let worktree = world.verified_change();
    for (script, path) in [
        ("mkfifo .gitattributes", ".gitattributes"),
        ("mkdir d; mkfifo d/.gitattributes; touch d/x", "d/.gitattributes"),
        ("mkdir d; mkfifo d/.gitignore", "d/.gitignore"),
        ("rm other; mkfifo other", "other"),
        ("git init -q d", "d/"),
        ("mkdir d; echo 'gitdir: /nowhere' > d/.git", "d/"),
        ("mkdir -p d/.GIT; touch d/.GIT/config", "d/.GIT"),
        ("mkdir d; touch 'd/git~1'", "d/git~1"),
        ("mkdir d; touch 'd/.git. '", "d/.git. "),
        ("mkdir d; ln -s ../value d/.gitmodules", "d/.gitmodules"),
    ] {
        world.shell_in(&worktree, script);
        assert_eq!(world.refused_paths("unsupported-file"), [path], "{script}");
        world.sup(&["land", "fix", "--override", "hurry"]).exits(1).says("unsupported-file");
        world.shell_in(&worktree, "rm -rf d .gitattributes other; echo 1111 > other");
    }
    assert!(world.refusals("fix").is_empty());
}

#[test]
fn an_oversized_file_is_refused_unread() {
    let world = World::new();
    // In 32 bits, which is all that an index keeps, `other` is still five bytes long.
    world.edited_change("truncate -s 300M big; truncate -s 4294967301 other");
    assert_eq!(world.refused_paths("too-large"), ["big", "other"]);
}

#[test]
fn what_cannot_be_read_is_never_taken_for_deleted() {
    let world = World::new();
    world.commit(&[("dir/file", "text\n")]);
    let worktree = world.edited_change("chmod 0 dir other");
    let is_root = fs::read(worktree.join("other")).is_ok();
    assert_eq!(world.refused_paths("unsupported-file"), if is_root { &[][..] } else { &["dir/", "other"] });
    assert_eq!(world.judgement()["tree"], world.git(&["rev-parse", "main^{tree}"]));
}

/// Edits by hand, meets a moved target, and lands; then has a builder commit and land.
fn works_from_edit_to_landing(world: &World) {
    let worktree = world.edited_change(r#"test -z "$(git status -s)"; echo good > value; echo more >> far/file"#);
    world.shell_in(&worktree, r"printf '\0\1' > binary");
    world.assert_agrees_with_git(&worktree);
    world.shell("echo moved > other; git commit -qam moved");
    world.sup(&["verify", "fix"]).ok();
    world.sup(&["change", "sync", "fix"]).ok();
    world.sup(&["land", "fix"]).ok();
    world.sup(&["change", "rm", "fix"]).ok();

    world.agents("echo built > built && git add -A && git commit -qm built", PASS);
    world.run(&["--land"]).ok();
    assert!(!worktree.exists());
    assert_eq!(world.shell("cat value other built; git show main:far/file"), "good\nmoved\nbuilt\nfar\nmore");
    assert_eq!(world.shell("git status -s; git fsck --no-dangling"), "");
}

fn world_with_a_far_file(options: &[&str]) -> World {
    let world = World::with_repo("repo", options);
    world.commit(&[("far/file", "far\n")]);
    world
}

#[test]
fn a_rule_that_a_builder_adds_applies_to_its_very_next_snapshot() {
    let world = World::new();
    world.commit(&[(".gitignore", "other-file\n")]);
    world.policy("", "test ! -e notes");
    world.agents("if test -e notes; then echo notes >> .gitignore; else touch notes; fi", PASS);
    world.amend_config("limits.attempts = 2");
    world.run(&[]).ok();
}

#[test]
fn every_format_of_repository_works() {
    works_from_edit_to_landing(&world_with_a_far_file(&["--object-format=sha256"]));
    // Git has had reftable since 2.45; an older one gives the plain format another turn.
    let has_reftable = World::new().shell("git init -h 2>&1 || :").contains("ref-format");
    works_from_edit_to_landing(&world_with_a_far_file(if has_reftable { &["--ref-format=reftable"] } else { &[] }));
}

#[test]
fn every_kind_of_index_works() {
    for setup in [
        "git config core.splitIndex true; git update-index --split-index",
        "git config feature.manyFiles true; git update-index --index-version 4 --untracked-cache",
        "git sparse-checkout set --sparse-index near; test ! -e far",
        "git config core.sparseCheckout true; printf '/*\\n!/far\\n' > .git/info/sparse-checkout; git read-tree -mu HEAD",
    ] {
        let world = world_with_a_far_file(&[]);
        world.shell(setup);
        works_from_edit_to_landing(&world);
    }
}

#[test]
fn every_kind_of_clone_works() {
    for options in ["--depth 1", "--filter=blob:none --sparse", "--reference ~/origin", "--separate-git-dir ~/git"] {
        let world = world_with_a_far_file(&[]);
        world.reclone(options);
        works_from_edit_to_landing(&world);
    }
}

#[test]
fn a_partial_clone_fetches_what_a_merge_needs() {
    for filter in ["blob:none", "tree:0"] {
        let world = World::new();
        world.commit(&[("dir/lines", "1\n2\n3\n4\n5\n")]);
        world.reclone(&format!("--filter={filter}"));
        world.edited_change("echo good > value; sed -i s/1/one/ dir/lines");
        world.shell(
            "git checkout -q --detach; cd ~/origin; sed -i s/5/five/ dir/lines
             sed -i s/tests/renamed/ supervisor.toml; git commit -qam moved",
        );
        world.git(&["fetch", "-q", "origin", "main:main"]);
        assert_eq!(world.judgement()["checks"][0]["name"], "renamed");
        world.sup(&["verify", "fix"]).ok();
        world.sup(&["land", "fix"]).ok();
        assert_eq!(world.git(&["show", "main:dir/lines"]), "one\n2\n3\n4\nfive");
    }
}

#[test]
fn a_repository_that_cannot_be_opened_is_refused() {
    let world = World::new();
    world.shell("git config core.repositoryFormatVersion 1; git config extensions.partialClone origin");
    world.sup(&["change", "new", "fix"]).exits(2).says("partialclone").says("git config");
}

#[test]
fn a_submodule_is_its_commit() {
    let world = World::new();
    world.add_submodule();
    world.git(&["config", "diff.ignoreSubmodules", "all"]);
    let worktree = world.new_change("fix", &[]);
    for script in ["echo good > value", "git submodule -q update --init", "git -C sub checkout -q HEAD~"] {
        world.shell_in(&worktree, script);
        world.assert_agrees_with_git(&worktree);
    }

    write(worktree.join("sub/file"), "edited\n");
    assert_eq!(world.refused_paths("unsupported-file"), ["sub"]);
    world.shell_in(&worktree, "mv sub ~/away");
    world.assert_agrees_with_git(&worktree);

    world.shell_in(&worktree, "mv ~/away sub; git -C sub checkout -q file");
    world.sup(&["verify", "fix"]).ok();
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.git(&["rev-parse", "main:sub"]), world.shell("git -C ~/sub rev-parse HEAD~"));
}

#[test]
fn a_filter_never_runs_the_changes_copy_of_its_script() {
    let world = World::new();
    world.commit_script(
        "echo cat > filter.sh; echo '*.txt filter=script' > .gitattributes; echo a > a.txt
         for way in clean smudge; do git config filter.script.$way 'sh ./filter.sh'; done",
    );
    world.edited_change("echo 'touch ~/ran; cat' > filter.sh; echo b > a.txt; echo good > value");
    world.commit(&[("moved.txt", "moved\n")]);
    for command in [&["diff", "fix"][..], &["verify", "fix"], &["change", "sync", "fix"], &["change", "rm", "fix"]] {
        world.sup(command).ok();
        assert!(!world.home.join("ran").exists(), "{command:?}");
    }
}

#[test]
fn no_hook_ever_runs() {
    let hooks = "post-checkout post-index-change reference-transaction pre-commit prepare-commit-msg commit-msg \
                 post-commit post-merge pre-merge-commit post-rewrite pre-auto-gc fsmonitor";
    for setup in ["dir=.git/hooks", "dir=hooks; git config core.hooksPath hooks"] {
        let world = World::new();
        world.commit_script(&format!(
            r#"{setup}; mkdir -p $dir; git config core.fsmonitor $dir/fsmonitor
               for hook in {hooks}; do
                   printf '#!/bin/sh\necho $0 >> ~/ran\n' > $dir/$hook; chmod +x $dir/$hook
                   git config hook.each.command 'echo configured >> ~/ran #'; git config --add hook.each.event $hook
               done"#
        ));
        world.verified_change();
        let ran = world.home.join("ran");
        assert!(!fs::read_to_string(&ran).unwrap().is_empty());
        world.commit(&[("other", "moved\n")]);
        fs::remove_file(&ran).unwrap();
        for command in ["change new second", "change sync fix", "verify fix", "land fix", "change rm fix"] {
            world.sup(&command.split(' ').collect::<Vec<_>>()).ok();
            assert_eq!(fs::read_to_string(&ran).ok(), None, "{command}");
        }
    }
}

#[test]
fn checks_see_the_real_content_of_a_replaced_object() {
    let world = World::new();
    world.shell("git replace $(echo bad | git hash-object -w --stdin) $(echo good | git hash-object -w --stdin)");
    world.edited_change("echo bad > value");
    world.sup(&["verify", "fix"]).exits(1).says("check-failed");
}

#[test]
fn a_builders_nested_repository_is_moved_aside_and_its_files_stay() {
    let world = World::new();
    world.agents("echo good > value; git init -q inner; echo x > inner/x; chmod 500 inner", PASS);
    world.run(&[]).ok();
    let worktree = PathBuf::from(world.change("fix")["worktree"].as_str().unwrap());
    assert!(!worktree.join("inner/.git").exists());
    assert_eq!(worktree.join("inner").metadata().unwrap().permissions().mode() & 0o700, 0o700);
    assert_eq!(world.git(&["show", "refs/supervisor/fix:inner/x"]), "x");
    world.sup(&["change", "rm", "fix"]).exits(2).says("the git directory in");
}

#[test]
fn looking_stores_nothing() {
    let world = World::new();
    world.commit(&[(".gitattributes", "*.txt text\n"), ("lines", "1\n2\n3\n4\n5\n")]);
    world.edited_change(r"mkdir d; echo new > d/new; printf 'a\r\n' > a.txt; ln -s x link; sed -i s/1/one/ lines");
    world.commit(&[("lines", "1\n2\n3\n4\nfive\n")]);
    world.sup(&["stop"]).ok();
    let before = (world.objects(), world.git(&["for-each-ref"]));

    assert_eq!(world.refusals("fix"), ["no-evidence"]);
    world.sup(&["diff", "fix"]).ok().says("+one").says("+a\n");
    assert_eq!((world.objects(), world.git(&["for-each-ref"])), before);
    assert!(world.status()["supervisor"].is_null());
}

#[test]
fn a_piped_patch_applies_and_holds_no_control_sequence() {
    let world = World::new();
    let content = "title \x1b]52;c;eA==\x07\n";
    write(world.new_change("fix", &[]).join("value"), content);
    let patch = world.sup(&["diff", "fix"]).ok().stdout;
    assert!(!patch.contains('\x1b'));
    Done::of(&mut world.command("git", &["apply"]), patch.as_bytes()).ok();
    assert_eq!(std::fs::read_to_string(world.repo.join("value")).unwrap(), content);
}

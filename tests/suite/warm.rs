//! Dependencies and build output that checks and builders start from, and the ways in which those can be stale.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::json;

use crate::runs::{CHECK, GOOD, events};
use crate::support::clis::write_script;
use crate::support::*;

/// Has a new mark in each installation.
const INSTALL: &str = "mkdir deps.cache; cp lock deps.cache; cat /proc/sys/kernel/random/uuid > deps.cache/mark";

impl World {
    /// Lets it use this machine's Rust and Python.
    pub fn add_toolchains(&mut self) {
        let home = std::env::home_dir().unwrap();
        for (variable, usual) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
            self.export(variable, std::env::var_os(variable).unwrap_or(home.join(usual).into()));
        }
        for program in ["cargo", "python3"] {
            self.put_first_on_path(which::which(program).unwrap().parent().unwrap());
        }
    }

    /// Like those before 0.11, it knows no overlays.
    pub fn use_old_bubblewrap(&mut self) {
        self.use_bubblewrap_that_refuses("*--overlay*");
    }

    /// As on a machine where the supervisor can mount none itself either.
    pub fn take_overlays_away(&mut self) {
        self.use_bubblewrap_that_refuses("*--overlay* | */overlays/*");
    }

    /// `arguments` is a shell's pattern.
    pub fn use_bubblewrap_that_refuses(&mut self, arguments: &str) {
        let (bin, real) = (self.dir.join("old-bubblewrap"), which::which("bwrap").unwrap());
        let script = format!("case \"$*\" in {arguments}) exit 1 ;; esac\nexec {} \"$@\"", real.display());
        write_script(bin.join("bwrap"), &script);
        self.put_first_on_path(&bin);
    }

    /// What the latest check of a change printed.
    pub fn check_log(&self) -> String {
        let log = events(self, "check-finished").pop().unwrap()["log"].as_str().unwrap().to_owned();
        fs::read_to_string(self.repo.join(".git/supervisor/blobs").join(log)).unwrap()
    }

    /// Verifies `fix` after `script` has edited it, and gives what its check printed.
    #[track_caller]
    fn verify_after(&self, worktree: &Path, script: &str, status: i32) -> String {
        self.shell_in(worktree, script);
        self.sup(&["verify", "fix"]).exits(status);
        self.check_log()
    }
}

fn with_and_without_overlays(test: impl Fn(World) + Sync) {
    side_by_side(["overlays", "copies"], |manner| {
        let mut world = World::new();
        world.add_toolchains();
        if manner == "copies" {
            world.take_overlays_away();
        }
        test(world);
    });
}

/// A workspace whose one test holds that `app` gets 1 from `base`. Its checks are detected.
fn commit_crates(world: &World) {
    fs::remove_file(world.repo.join("supervisor.toml")).unwrap();
    let package = |name| {
        format!("[package]\nname = '{name}'\nedition = '2021'\nlib.doctest = false\n").replace("lib.", "[lib]\n")
    };
    world.commit(&[
        (".gitignore", "Cargo.lock\n"),
        ("Cargo.toml", &format!("dependencies.base.path = 'base'\n{}", package("app"))),
        ("base/Cargo.toml", &package("base")),
        ("base/src/lib.rs", "pub const ONE: u8 = 1;"),
        ("src/lib.rs", "mod test;"),
        ("src/good.rs", "#[test] fn one() { assert_eq!(base::ONE, 1) }"),
        ("src/bad.rs", "#[test] fn one() { assert_eq!(base::ONE, 2) }"),
    ]);
    world.commit_script("ln -s good.rs src/test.rs");
}

#[test]
fn an_install_runs_again_only_when_something_that_it_read_has_changed() {
    with_and_without_overlays(|world| {
        world.commit(&[("lock", "1\n")]);
        let check = "cmp lock deps.cache/lock && cat deps.cache/mark && echo spoiled > deps.cache/mark";
        world.policy(&format!("install = '{INSTALL}'"), check);
        let worktree = world.new_change("fix", &[]);
        let first = world.verify_after(&worktree, "echo 1 > value", 0);
        assert_eq!(world.verify_after(&worktree, "echo 2 > value", 0), first);
        world.commit(&[("other", "moved\n")]);
        assert_eq!(world.verify_after(&worktree, "true", 0), first);

        for (edit, undo) in [
            ("echo 2 > lock", "git checkout lock"),
            // Looking for a file leaves no trace.
            ("echo x > any-name", "rm any-name"),
            ("mv .gitignore ~", "mv ~/.gitignore ."),
        ] {
            assert_ne!(world.verify_after(&worktree, edit, 0), first, "{edit}");
            // What a change installed is not kept.
            assert_eq!(world.verify_after(&worktree, &format!("{undo}; echo more >> value"), 0), first);
        }
        world.commit(&[("lock", "3\n")]);
        let second = world.verify_after(&worktree, "true", 0);
        assert!(second != first && world.verify_after(&worktree, "echo 4 > value", 0) == second);
    });
}

#[test]
fn a_builder_gets_its_own_copy_of_the_dependencies_which_is_no_part_of_its_change() {
    let world = World::new();
    let install = "mkdir node_modules ~/tools; echo pure | tee node_modules/dep ~/tools/dep";
    let is_pure = "grep -qx pure node_modules/dep && grep -qx pure ~/tools/dep";
    world.policy(&format!("install = '{install}'"), &format!("{is_pure} && {CHECK}"));
    world.agents(&format!("{is_pure} && {GOOD}; echo patched | tee node_modules/dep ~/tools/dep"), PASS);
    world.run(&["--land"]).ok();
    assert_eq!(world.git(&["diff", "--name-only", "main~", "main"]), "value");
}

#[test]
fn a_builder_shares_the_targets_package_cache_and_cannot_spoil_it() {
    type Prepare = fn(&mut World);
    let manners: [(&str, Prepare); 3] =
        [("overlays", |_| {}), ("own overlays", World::use_old_bubblewrap), ("copies", World::take_overlays_away)];
    side_by_side(manners, |(manner, prepare)| {
        let mut world = World::new();
        // These marks would end a path among an overlay's options.
        world.export("XDG_STATE_HOME", world.home.join("state,of:mine"));
        prepare(&mut world);
        let install = "cd /sandbox/caches; seq 99 | tee uv/package > cargo/registry/crate; echo pure > uv/index";
        world.policy(&format!("install = '{install}'"), &format!("grep -x pure $UV_CACHE_DIR/index && {CHECK}"));
        world.agents(
            &format!("test -s $CARGO_HOME/registry/crate && echo spoilt >> $UV_CACHE_DIR/index && {GOOD}"),
            PASS,
        );
        world.run(&[]).ok();
        assert_eq!(world.check_log(), "pure\n");

        let files = world.files_with("home/state,of:mine", "98\n99\n");
        let copies = |name| {
            let files = files.iter().filter(|path| path.ends_with(name));
            HashSet::<u64>::from_iter(files.map(|path| path.metadata().unwrap().ino())).len()
        };
        assert_eq!([copies("package"), copies("crate")], [1, if manner == "copies" { 2 } else { 1 }]);
        world.sup(&["gc", "--all"]).ok();
        world.inside("test -s $CARGO_HOME/registry/crate; grep spoilt $UV_CACHE_DIR/index").ok();
    });
}

#[test]
fn cargo_rebuilds_just_what_a_change_touches_however_old_that_looks() {
    with_and_without_overlays(|world| {
        commit_crates(&world);
        let worktree = world.new_change("fix", &[]);
        let log = world.verify_after(&worktree, "echo '// A remark' >> src/lib.rs", 0);
        assert!(log.contains("Compiling app") && !log.contains("Compiling base"), "{log}");

        let backdated = "sed -i s/1/2/ base/src/lib.rs; touch -d 1999-01-01 base/src/lib.rs";
        for edit in [backdated, "ln -sf bad.rs src/test.rs", "rm src/good.rs"] {
            let log = world.verify_after(&worktree, &format!("git checkout -q .; {edit}"), 1);
            assert!(log.contains("1 failed") || log.contains("file not found for module"), "{edit}: {log}");
        }
    });
}

#[test]
fn nothing_that_cargo_would_no_longer_make_is_found() {
    with_and_without_overlays(|world| {
        commit_crates(&world);
        let script = r#"fn main() {
            println!("cargo::rerun-if-changed=name");
            let name = std::fs::read_to_string("name").unwrap();
            std::fs::write(std::env::var("OUT_DIR").unwrap() + "/" + &name, "").unwrap()
        }"#;
        let runs_the_tool =
            r#"#[test] fn tool() { std::process::Command::new("target/debug/tool").status().unwrap(); }"#;
        world.commit(&[
            ("build.rs", script),
            ("name", "made.rs"),
            ("src/main.rs", r#"mod part; include!(concat!(env!("OUT_DIR"), "/made.rs")); fn main() {}"#),
            ("src/part.rs", ""),
            ("src/bin/tool.rs", "fn main() {}"),
            ("tests/tool.rs", runs_the_tool),
        ]);
        let worktree = world.new_change("fix", &[]);
        world.verify_after(&worktree, "echo harmless > value", 0);
        for (edit, symptom) in [
            ("printf other.rs > name", "couldn't read"),
            ("sed -i 's/&name/\"other.rs\"/' build.rs", "couldn't read"),
            ("mv src/bin/tool.rs src/bin/other.rs", "1 failed"),
            ("mkdir src/part; touch src/part/mod.rs", "E0761"),
        ] {
            let log = world.verify_after(&worktree, &format!("git checkout -q .; git clean -qfd; {edit}"), 1);
            assert!(log.contains(symptom), "{edit}: {log}");
        }
    });
}

#[test]
fn a_file_that_a_macro_reads_is_read_again() {
    let mut world = World::new();
    world.add_toolchains();
    commit_crates(&world);
    let reads = r#"#[proc_macro] pub fn one(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
        std::fs::read_to_string("number").unwrap().parse().unwrap()
    }"#;
    world.commit(&[
        ("base/src/lib.rs", reads),
        ("number", "1"),
        ("src/good.rs", "#[test] fn one() { assert_eq!(base::one!(), 1) }"),
    ]);
    world.commit_script("echo 'proc-macro = true' >> base/Cargo.toml");
    let log = world.verify_after(&world.new_change("fix", &[]), "echo 2 > number", 1);
    assert!(log.contains("1 failed"), "{log}");
}

#[test]
fn output_that_a_failed_build_of_the_target_left_behind_is_not_taken_for_current() {
    let mut world = World::new();
    world.add_toolchains();
    commit_crates(&world);
    world.policy("install = 'cargo fetch'\nlimits.attempts = 1", "! test -e blocked && cargo test");
    world.agents("rm -f blocked; cargo test 2>&1 | sed -n /Compiling/p > compiled", PASS);
    world.run(&[]).ok();
    assert_eq!(world.git(&["show", "refs/supervisor/fix:compiled"]), "");
    assert_eq!(world.git(&["diff", "--name-only", "main", "refs/supervisor/fix"]), "compiled");
    world.sup(&["change", "rm", "fix"]).ok();

    world.commit(&[("base/src/lib.rs", "pub const ONE: u8 = 2;"), ("blocked", "")]);
    world.run(&[]).exits(1);
    assert!(world.check_log().contains("1 failed"), "{}", world.check_log());
}

#[test]
fn python_never_runs_the_targets_code_in_place_of_a_changes() {
    const EDITABLE: &str =
        "python3 -m venv --without-pip .venv; echo $PWD/src > $(echo .venv/lib/*/site-packages)/e.pth";
    let cases = [
        ("compiled files of the same size", "", "cd src; python3", "keep = ['src/__pycache__']"),
        ("installed by `install`", "install = 'cp -r src site'", "cd site; python3", ""),
        ("installed by `setup`", "setup = 'cp -rn src/. site'", "cd site; python3", ""),
        ("installed as editable", &format!("install = '{EDITABLE}'"), ".venv/bin/python", ""),
    ];
    with_and_without_overlays(|world| {
        world.commit(&[("src/lib.py", "ONE = 1\n"), (".gitignore", "__pycache__\nsite\n.venv\n")]);
        let worktree = world.new_change("fix", &[]);
        for (case, settings, python, keep) in cases {
            let run = json!(format!("{python} -c 'import lib; assert lib.ONE == 1'"));
            world.commit(&[(
                "supervisor.toml",
                &format!("{settings}\n[[checks]]\nname = 'tests'\nrun = {run}\n{keep}"),
            )]);
            world.verify_after(&worktree, "git checkout -q .; echo harmless > notes", 0);
            let log = world.verify_after(&worktree, "echo 'ONE = 2' > src/lib.py; touch -r value src/lib.py", 1);
            assert!(log.contains("AssertionError"), "{case}: {log}");
        }
    });
}

#[test]
fn the_users_own_environment_cannot_lead_a_check_to_their_checkout() {
    let mut world = World::new();
    world.add_toolchains();
    world.commit(&[("src/lib.py", "ONE = 1\n"), (".gitignore", "__pycache__\n")]);
    world.policy("", "python -c 'import lib; assert lib.ONE == 1'");
    world.shell("python3 -m venv --without-pip ~/env; echo $PWD/src > $(echo ~/env/lib/*/site-packages)/e.pth");
    world.export("VIRTUAL_ENV", world.home.join("env"));
    world.put_first_on_path(&world.home.join("env/bin"));
    world.shell("python -c 'import lib; assert lib.ONE == 1'");
    let log = world.verify_after(&world.new_change("fix", &[]), "echo 'ONE = 2' > src/lib.py", 1);
    assert!(log.contains("No module named 'lib'"), "{log}");
}

#[test]
fn what_npm_builds_while_it_installs_is_built_anew_for_a_change() {
    with_and_without_overlays(|mut world| {
        world.add_node();
        fs::remove_file(world.repo.join("supervisor.toml")).unwrap();
        let scripts = json!({"prepare": "mkdir -p dist && cp src/* dist", "test": "cat dist/* | node"});
        let package = json!({"name": "app", "scripts": scripts}).to_string();
        world.commit(&[("package.json", &package), ("src/a.js", "process.exitCode = 0\n"), (".gitignore", "dist\n")]);
        let worktree = world.new_change("fix", &[]);
        assert!(!world.verify_after(&worktree, "echo harmless > value", 0).contains("prepare"));
        for edit in ["sed -i s/0/1/ src/a.js", "git checkout -q src; echo 'process.exitCode = 1' > src/b.js"] {
            assert!(world.verify_after(&worktree, edit, 1).contains("prepare"), "{edit}");
        }
    });
}

#[test]
fn one_check_never_sees_what_another_built_on_the_target() {
    let world = World::new();
    let check = |name, run| format!("[[checks]]\nname = '{name}'\nrun = '{run}'\nkeep = ['out.cache']\n");
    let checks = check("build", "mkdir -p out.cache; echo x >> out.cache/runs; wc -l out.cache/runs")
        + &check("use", "! ls out.cache");
    world.commit(&[("supervisor.toml", &checks)]);
    world.run(&[]).ok();
    let build = events(&world, "check-finished").into_iter().find(|it| it["name"] == "build").unwrap();
    let log = build["log"].as_str().unwrap();
    assert_eq!(fs::read_to_string(world.repo.join(".git/supervisor/blobs").join(log)).unwrap(), "2 out.cache/runs\n");
}

#[test]
fn nothing_that_another_branch_installed_is_used() {
    let world = World::new();
    world.commit(&[("lock", "1\n")]);
    world.policy(&format!("install = '{INSTALL}'"), "cat deps.cache/mark");
    world.shell("git checkout -qb side; git commit -q --allow-empty -m side");
    let theirs = world.verify_after(&world.new_change("fix", &[]), "echo 1 > value", 0);
    world.sup(&["change", "rm", "fix"]).ok();
    assert_ne!(world.verify_after(&world.new_change("fix", &["--target", "main"]), "echo 2 > value", 0), theirs);
}

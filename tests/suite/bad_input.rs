//! Mistakes get one clear message with the next step, exit status 2, and leave nothing half made.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::runs::{CHECK, GOOD, assert_has};
use crate::support::*;

const RUN: &[&str] = &["run", "do it"];
const NEW: &[&str] = &["change", "new", "fix"];

/// All that a command could leave behind: refs, worktrees, events and files in the state directory.
fn traces(world: &World) -> Vec<String> {
    let output = |args: &[&str]| Done::of(&mut world.command("git", args), b"").stdout.clone();
    let files = walkdir::WalkDir::new(world.home.join(".local")).sort_by_file_name().into_iter().flatten();
    let files = files.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.path().display().to_string());
    let log = world.sup(&["log", "--json"]).stdout.clone();
    files.chain([output(&["for-each-ref"]), output(&["worktree", "list"]), log]).collect()
}

#[track_caller]
fn refuses_with_input(world: &World, args: &[&str], stdin: &[u8], cause: &str, next: &str) {
    let before = traces(world);
    let plain = Done::of(&mut world.supervisor(args), stdin).exits(2);
    assert_eq!(plain.stdout, "");
    assert!(plain.stderr.starts_with("error: ") && plain.stderr.matches("error: ").count() == 1, "{}", plain.stderr);
    plain.says(cause).says(next);

    let error = &Done::of(&mut world.supervisor(&[&["--json"], args].concat()), stdin).exits(2).json()["error"];
    assert_has(error["cause"].as_str().unwrap(), cause);
    assert_has(error["next"].as_str().unwrap(), next);
    assert_eq!(traces(world), before);
}

#[track_caller]
fn refuses(world: &World, args: &[&str], cause: &str, next: &str) {
    refuses_with_input(world, args, b"", cause, next);
}

#[test]
fn a_place_with_nothing_to_land_on() {
    let world = World::new();
    world.git(&["init", "-q", "-b", "trunk", "../empty"]);
    world.git(&["clone", "-q", "--bare", ".", "../bare"]);
    world.git(&["worktree", "add", "-q", "--detach", "../detached"]);
    for (options, cause, next) in [
        (["--root", "../home"], "is not in a git repository", "git init"),
        (["--root", "../nowhere"], "cannot open ../nowhere", "--root"),
        (["--root", "../empty"], "trunk has no commits yet", "git commit"),
        (["--root", "../bare"], "is a bare repository", "worktrees"),
        (["--root", "../detached"], "no branch is checked out", "--target"),
        (["--target", "mian"], "no branch called `mian`", "--target"),
        (["--target", "a..b"], "no branch called `a..b`", "--target"),
    ] {
        for command in [RUN, NEW] {
            refuses(&world, &[command, &options].concat(), cause, next);
        }
    }
    assert!(!world.dir.join("empty/.git/supervisor").exists() && !world.repo.join(".git/supervisor").exists());
}

#[test]
fn a_bad_or_taken_name() {
    let world = World::new();
    for name in ["", "../up", "a/b", "two words", "a.lock", "é", &"x".repeat(65)] {
        refuses(&world, &["change", "new", name], "cannot be the name of a change", "fix-login");
        refuses(&world, &["run", "do it", "--name", name], "cannot be the name of a change", "fix-login");
    }
    refuses(&world, &["change", "new", "r7"], "looks like the id of a run", "fix-login");

    world.new_change("fix", &[]);
    refuses(&world, NEW, "already a change called `fix`", "supervisor change rm fix");
    refuses(&world, &["run", "do it", "--name", "fix"], "already a change called `fix`", "another name");
    world.sup(&["run", "Fix"]).ok().says("fix-2: accepted");
}

#[test]
fn a_task_that_is_empty_too_long_or_not_text() {
    let world = World::new();
    let longest = "x".repeat(supervisor::request::LONGEST_TASK);
    refuses(&world, &["run", " \n"], "the task is empty", "Say what to do");
    for (stdin, cause, next) in [
        (&b""[..], "the task is empty", "Say what to do"),
        (format!("{longest}x").as_bytes(), "limit of 768 KiB", "as a file"),
        ("修".repeat(1 << 20).as_bytes(), "limit of 768 KiB", "as a file"),
        (b"\xff\xfeh\0i\0", "not UTF-8", "Save it as UTF-8"),
    ] {
        refuses_with_input(&world, &["run", "-"], stdin, cause, next);
    }
    Done::of(&mut world.supervisor(&["run", "-", "--name", "fix"]), longest.as_bytes()).ok();
    refuses(&world, &["send", "fix", "more"], "limit of 768 KiB", "as a file");
    refuses(&world, &["send", "fix", " "], "the message is empty", "Say what");
}

#[test]
fn a_route_or_scope_that_cannot_be_meant() {
    let world = World::new();
    refuses(&world, &["run", "do it", "--route", "biuld"], "no route called `biuld`", "build");
    let mistyped = World::new();
    mistyped.amend_config("route = 'biuld'");
    refuses(&mistyped, &["roles"], "no route called `biuld`", "build");
    for glob in ["src/[", "", " ", "../other", "src/../..", "!tests", world.repo.join("value").to_str().unwrap()] {
        for command in [RUN, NEW] {
            refuses(&world, &[command, &["--own", glob]].concat(), "--own", "from the repository's root");
        }
    }
}

#[test]
fn a_mistake_in_the_projects_file() {
    let world = World::new();
    let check = "[[checks]]\nname = 't'\nrun = 'true'\n";
    for (text, cause, next) in [
        ("[[check]]\nname = 't'".to_owned(), "supervisor.toml:1: unknown key `check`", "`checks`"),
        (format!("{check}timout = '1m'"), "supervisor.toml:4: unknown key `timout`", "`timeout`"),
        (format!("{check}setup = 'make'"), "supervisor.toml:4: `setup` is inside a table", "above the first"),
        ("attempts = 5".to_owned(), "supervisor.toml:1: unknown key `attempts`", "under [limits]"),
        (format!("{check}reviewers = []"), "supervisor.toml:4: unknown key `reviewers`", "under [gate]"),
        (format!("{check}timeout = 600"), "supervisor.toml:4: ", "like \"90s\""),
        (format!("{check}timeout = '600'"), "supervisor.toml:4: ", "like \"90s\""),
        (format!("{check}timeout = '0s'"), "supervisor.toml:1: check `t` has a `timeout` of zero", "like \"90s\""),
        (format!("{check}[limits]\nsession = '0s'"), "supervisor.toml:5: ", "like \"90s\""),
        (format!("{check}[limits]\nattempts = 0"), "supervisor.toml:5: ", "attempts = 0"),
        ("[checks]\nname = 't'\nrun = 'true'".to_owned(), "supervisor.toml:1: ", "[[checks]]"),
        ("checks = ['make test']".to_owned(), "supervisor.toml:1: ", "[[checks]]"),
        ("[[checks]]\nname = 't'".to_owned(), "supervisor.toml:1: missing field `run`", "[[checks]]"),
        ("[[checks]]\nname = 't'\nrun = make test".to_owned(), "supervisor.toml:3: ", "run = make test"),
        ("setup\u{a0}= 'make'".to_owned(), "supervisor.toml:1: ", r"setup\u{a0}= 'make'"),
        (format!("{check}<<<<<<< HEAD"), "supervisor.toml:4: ", "<<<<<<< HEAD"),
        (format!("{check}[sandbox]\nkind = 'none'"), "supervisor.toml:4: a repository may not set", "config.toml"),
        (format!("{check}[gate]\nreviewers = ['verifer']"), "supervisor.toml:5: unknown role `verifer`", "`verifier`"),
    ] {
        world.commit(&[("supervisor.toml", &text)]);
        [RUN, NEW].into_iter().for_each(|command| refuses(&world, command, cause, next));
    }
}

#[test]
fn a_mistake_that_is_mended_but_not_committed_says_so() {
    let world = World::new();
    world.commit(&[("supervisor.toml", "chekcs = []")]);
    write(world.repo.join("supervisor.toml"), "checks = []");
    refuses(&world, RUN, "unknown key `chekcs`", "committed on main");

    world.commit(&[("supervisor.toml", "")]);
    write(world.repo.join("supervisor.toml"), "checks = []");
    refuses(&world, RUN, "names no checks", "committed on main");
}

#[test]
fn a_project_with_no_checks() {
    let world = World::new();
    fs::remove_file(world.repo.join("supervisor.toml")).unwrap();
    world.commit(&[]);
    refuses(&world, RUN, "names no checks", "[[checks]]");
}

#[test]
fn a_mistake_in_the_users_file_which_does_not_keep_them_from_looking_or_stopping() {
    let world = World::new();
    let agents = script_agent("builder", GOOD) + &script_agent("verifier", PASS);
    for (text, cause, next) in [
        ("[agent.a]\nkind = 'claude'", "config.toml:1: unknown key `agent`", "`agents`"),
        ("[agents.a]\nkind = 'claud'", "config.toml:2: unknown variant `claud`", "kind = 'claud'"),
        ("[agents.a]\nkind = 'command'\ncommand = 'sh x'", "config.toml:3: ", "square brackets"),
        ("[roles.builder]\nagent = 'cladue'", "no agent called `cladue`", "claude, codex"),
        (&format!("{agents}[sandbox]\nread = ['tools']"), "relative path `tools`", "`~/`"),
    ] {
        world.user_config(text);
        refuses(&world, RUN, cause, next);
        world.sup(&["status"]).ok();
        world.sup(&["stop"]).ok();
    }
}

#[test]
fn a_missing_program() {
    let mut world = World::new();
    let bin = world.dir.join("bin");
    fs::create_dir(&bin).unwrap();
    let link = |name: &str| symlink(which::which(name).unwrap(), bin.join(name)).unwrap();
    ["git", "sh"].into_iter().for_each(link);
    world.env.insert("PATH".to_owned(), bin.display().to_string());
    refuses(&world, RUN, "bubblewrap is not installed", "apt install bubblewrap");

    write(bin.join("bwrap"), "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1");
    fs::set_permissions(bin.join("bwrap"), fs::Permissions::from_mode(0o755)).unwrap();
    refuses(&world, RUN, "No permissions to create new namespace", "user namespaces");

    let ghost = "[agents.ghost]\nkind = 'command'\ncommand = ['/no/such']\n[roles.verifier]\nagent = 'ghost'";
    let builder = script_agent("builder", GOOD);
    for (text, cause, next) in [
        ("", "no agent can be the builder: cannot find the program `claude`", "npm install -g @anthropic-ai"),
        (&builder, "no agent can be the verifier: cannot find the program `codex`", "npm install -g @openai/codex"),
        (&format!("{builder}{ghost}"), "cannot find the program `/no/such`", "config.toml"),
    ] {
        world.user_config(text);
        refuses(&world, RUN, cause, next);
    }
}

#[test]
fn a_home_or_state_directory_that_cannot_be_used() {
    let mut world = World::new();
    world.env.insert("XDG_STATE_HOME".to_owned(), world.repo.join("value").display().to_string());
    refuses(&world, RUN, "cannot make", "run the command again");
    world.env.remove("HOME");
    refuses(&world, RUN, "HOME is not set", "Set HOME");
}

#[test]
fn a_change_run_or_finding_that_does_not_exist() {
    let world = World::new();
    world.new_change("fix-login", &[]);
    for command in ["verify", "gate-check", "land", "approve", "diff", "log", "attach", "cancel", "resume"] {
        refuses(&world, &[command, "fix-logn"], "no change or run called `fix-logn`", "Did you mean `fix-login`?");
    }
    for command in [&["send", "r9", "hello"][..], &["change", "rm", "r9"], &["change", "sync", "r9"]] {
        refuses(&world, command, "no change or run called `r9`", "supervisor status");
    }
    refuses(&world, &["gate-check"], "no change is named", "supervisor status");
    refuses(&world, &["dismiss", "F9", "wrong"], "no finding `F9`", "gate-check");
}

#[test]
fn a_request_that_does_not_fit_the_change() {
    let (world, nap) = (World::new(), Nap::new());
    world.verified_change();
    for (args, cause, next) in [
        (&["resume", "fix"][..], "fix is made by hand", "supervisor verify fix"),
        (&["land", "fix", "--digest", "abc"], "`abc` is not a digest", "gate-check"),
        (&["approve", "fix", "--digest", "not-a-digest"], "is not a digest", "gate-check"),
        (&["land", "fix", "--override", " "], "needs a reason", "Say why"),
        (&["land", "fix", "--branch", "main"], "exists already", "another name"),
        (&["land", "fix", "--branch", "a b"], "cannot be the name of a branch", "Choose another"),
    ] {
        refuses(&world, args, cause, next);
    }

    world.agents(&nap.to_string(), PASS);
    world.sup(&["run", "busy", "--detach"]).ok();
    nap.wait_until_asleep();
    for command in [&["verify", "busy"][..], &["land", "busy"], &["change", "rm", "busy"], &["change", "sync", "busy"]]
    {
        refuses(&world, command, "busy is being worked on", "supervisor cancel busy");
    }
}

#[test]
fn a_command_line_that_does_not_parse() {
    let world = World::new();
    for args in [&["rnu", "x"][..], &["run"], &["run", "fix", "the", "bug"], &["run", "x", "--lnad"], &["change"]] {
        let told = world.sup(args).exits(2);
        assert_eq!(told.says("--help").stdout, "");
    }
    assert!(!world.repo.join(".git/supervisor").exists());
}

#[test]
fn limits_too_large_to_matter_are_no_mistake() {
    let world = World::new();
    let limits = "attempts = 4294967295\nretries = 4294967295\nsession = '500000000000y'\nsilence = '500000000000y'";
    world.policy(&format!("[limits]\n{limits}"), CHECK);
    world.run(&[]).ok();
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let world = World::new();
    world.verified_change();
    for command in
        ["status", "report fix", "log", "log --json", "export", "diff fix", "gate-check fix", "cost", "roles"]
    {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let output = world.supervisor(&Vec::from_iter(command.split(' '))).stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{command}: {output:?}");
    }
}

#[test]
fn a_repository_whose_path_cannot_be_stored_is_refused_in_so_many_words() {
    let world = World::new();
    let long = vec!["d".repeat(100); 5].join("/");
    for (path, cause) in [(r"$(printf 'caf\351')", "is not UTF-8"), (&long, "limit of 480 bytes")] {
        let program = env!("CARGO_BIN_EXE_supervisor");
        let said = world.shell(&format!("git clone -q . ../{path}; cd ../{path}; ! {program} change new fix 2>&1"));
        assert!(said.contains(cause), "{said}");
    }
}

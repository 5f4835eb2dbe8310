//! The daemon: when it lives, what it knows of its callers, and what is left when it ends in the middle of things.

use std::fs;
use std::io::Write;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::runs::{CHECK, GOOD, IS_BASE, events, kept, run_until, tally, worktree};
use crate::support::*;

const STAGES: [&str; 5] = ["preflight", "setup", "builder", "check", "verifier"];

fn stop(world: &World) {
    world.sup(&["stop"]).ok().says("has stopped");
}

/// A world whose run has got as far as `stage`, which sleeps for as long as the caller has `PAUSE` set.
fn paused_in(stage: &str, nap: &Nap) -> World {
    let mut world = World::new();
    let pause = |here: &str| if here == stage { format!("[ -z \"$PAUSE\" ] || {nap}") } else { "true".to_owned() };
    // Only a builder's worktree starts from the target's own commit.
    let setup = format!("setup = 'git log -1 | grep -q The.change || {}'", pause("setup"));
    world.policy(&setup, &format!("if {IS_BASE}; then {}; else {}; fi; {CHECK}", pause("preflight"), pause("check")));
    let builder = script_agent("builder", &format!("{GOOD}; {}", pause("builder")));
    let verifier = script_agent("verifier", &format!("{PASS}; {}", pause("verifier")));
    world.user_config(&format!("{builder}{verifier}[sandbox]\nenv = ['PAUSE']"));
    world.env.insert("PAUSE".to_owned(), "yes".to_owned());
    run_until(&world, nap, &["--land"]);
    world.env.remove("PAUSE");
    world
}

/// Whether the builder has yet to write anything.
fn is_early(stage: &str) -> bool {
    matches!(stage, "preflight" | "setup")
}

fn pid(world: &World) -> Value {
    world.status()["supervisor"]["pid"].clone()
}

#[test]
fn a_run_that_was_stopped_or_killed_at_any_stage_resumes_without_losing_an_attempt() {
    for end in [stop, World::crash] {
        for stage in STAGES {
            let nap = Nap::new();
            let world = paused_in(stage, &nap);
            end(&world);
            wait_for("the sandbox to end", || !nap.is_sleeping());
            assert_eq!(world.status()["runs"][0]["state"], "interrupted", "{stage}");
            assert_eq!(world.change("fix")["state"], "interrupted", "{stage}");
            assert_eq!(world.refusals("fix"), [if is_early(stage) { "empty-diff" } else { "no-evidence" }]);

            world.sup(&["resume", "r1"]).ok();
            assert_eq!(tally(&world), json!(["landed", 1, if stage == "verifier" { 2 } else { 1 }]), "{stage}");
            assert_eq!(events(&world, "check-finished").len(), 1, "{stage}");
            assert_eq!(world.git(&["show", "main:value"]), "good");
        }
    }
}

#[test]
fn a_run_can_be_cancelled_at_any_stage_whether_or_not_its_supervisor_lives() {
    for end in [|_: &World| {}, stop, World::crash] {
        for stage in STAGES {
            let nap = Nap::new();
            let world = paused_in(stage, &nap);
            end(&world);
            assert_eq!(world.sup(&["cancel", "fix", "--json"]).ok().json()["state"], "cancelled", "{stage}");
            wait_for("the sandbox to end", || !nap.is_sleeping());
            assert!(is_early(stage) || kept(&world, "value") == "good");
            assert_eq!(world.git(&["show", "main:value"]), "old");
            let scratch = worktree(&world).join("../../scratch");
            assert_eq!(fs::read_dir(scratch).into_iter().flatten().count(), 0, "{stage}");
        }
    }
}

#[test]
fn whoever_waits_for_a_run_hears_that_it_was_interrupted() {
    for end in [stop, World::crash] {
        let (world, nap) = (World::new(), Nap::new());
        world.agents(&nap.to_string(), PASS);
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| world.run(&[]));
            nap.wait_until_asleep();
            end(&world);
            let told = waiter.join().unwrap().exits(1);
            assert_eq!(told.says("supervisor resume r1").json()["state"], "interrupted");
        });
    }
}

#[test]
fn a_run_outlives_the_command_that_started_it() {
    let (world, nap) = (World::new(), Nap::new());
    world.agents(&format!("{nap}; {GOOD}"), PASS);
    let mut client = world.supervisor(&["run", "go", "--name", "fix"]).stderr(Stdio::null()).spawn().unwrap();
    nap.wait_until_asleep();
    client.kill().and_then(|()| client.wait()).unwrap();
    nap.wake();
    wait_for("acceptance", || world.change("fix")["state"] == "accepted");
}

#[test]
fn a_new_supervisor_saves_interrupted_work_but_spends_nothing_on_it_unasked() {
    let nap = Nap::new();
    let world = paused_in("builder", &nap);
    world.crash();
    world.sup(&["run", "something else"]).ok();
    assert_eq!((tally(&world), kept(&world, "value")), (json!(["interrupted", 1, 0]), "good".into()));
}

#[test]
fn a_worktree_that_vanished_in_a_crash_holds_up_neither_its_change_nor_the_others() {
    let nap = Nap::new();
    let world = paused_in("check", &nap);
    world.crash();
    fs::remove_dir_all(worktree(&world)).unwrap();
    world.sup(&["run", "something else"]).ok();
    world.sup(&["resume", "fix"]).ok();
    assert_eq!(tally(&world), json!(["landed", 1, 1]));
}

#[test]
fn a_verification_that_was_cut_short_proves_nothing_and_can_be_repeated() {
    for end in [stop, World::crash] {
        let (world, nap) = (World::new(), Nap::new());
        world.agents(GOOD, &format!("{PASS}; {nap}"));
        write(world.new_change("fix", &[]).join("value"), "good\n");
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| world.sup(&["verify", "fix"]));
            nap.wait_until_asleep();
            end(&world);
            waiter.join().unwrap().exits(2);
        });
        assert_eq!(world.refusals("fix"), ["no-evidence"]);
        world.agents(GOOD, PASS);
        world.sup(&["verify", "fix"]).ok();
    }
}

#[test]
fn first_commands_that_race_share_one_supervisor_and_their_runs_work_side_by_side() {
    let (world, naps) = (World::new(), [(); 6].map(|()| Nap::new()));
    let arms: String = naps.iter().enumerate().map(|(index, nap)| format!("c{index}) {nap} ;;\n")).collect();
    world.policy("", "true");
    world.agents(&format!("case $SUPERVISOR_CHANGE in {arms} esac; touch $SUPERVISOR_CHANGE"), PASS);
    std::thread::scope(|scope| {
        let world = &world;
        let run = |index| scope.spawn(move || world.sup(&["run", "go", "--name", &format!("c{index}"), "--land"]));
        let runs: Vec<_> = (0..naps.len()).map(run).collect();
        naps.iter().for_each(Nap::wait_until_asleep);
        let command = format!("\0daemon\0--root\0{}\0", world.repo.display());
        let is_daemon = |process: &fs::DirEntry| {
            fs::read_to_string(process.path().join("cmdline")).is_ok_and(|line| line.ends_with(&command))
        };
        wait_for("the losers to leave", || fs::read_dir("/proc").unwrap().flatten().filter(is_daemon).count() == 1);
        naps.iter().for_each(Nap::wake);
        runs.into_iter().for_each(|run| _ = run.join().unwrap().ok());
    });
    assert_eq!(world.git(&["ls-files", "c*"]), "c0\nc1\nc2\nc3\nc4\nc5");
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}

#[test]
fn of_two_runs_that_race_for_a_name_one_gets_it() {
    let world = World::new();
    let told =
        std::thread::scope(|scope| [(); 2].map(|()| scope.spawn(|| world.run(&[]))).map(|it| it.join().unwrap()));
    assert_eq!(told.iter().filter(|told| told.stderr.contains("already a change called `fix`")).count(), 1);
    assert_eq!((world.status()["runs"].as_array().unwrap().len(), tally(&world)), (1, json!(["accepted", 1, 1])));
}

#[test]
fn looking_never_starts_the_supervisor() {
    let world = World::new();
    for command in ["status", "log", "stop"] {
        world.sup(&[command]).ok();
    }
    assert!(!world.repo.join(".git/supervisor").exists() && !world.home.join(".local").exists());

    world.run(&[]).ok();
    stop(&world);
    for command in [&["status"][..], &["log"], &["diff", "fix"], &["gate-check", "fix"], &["stop"]] {
        world.sup(command).ok();
        assert_eq!(pid(&world), Value::Null, "{command:?}");
    }
}

#[test]
fn the_supervisor_leaves_when_idle_but_not_while_it_works_or_after_launch() {
    let nap = Nap::new();
    let (working, launched, idle) = (paused_in("builder", &nap), World::new(), World::new());
    launched.sup(&["launch", "--no-tmux", "--detach"]).ok();
    let pids = [pid(&working), pid(&launched)];
    idle.run(&[]).ok();
    wait_for("the idle one to leave", || pid(&idle).is_null());
    assert!(pids.iter().all(Value::is_number) && pids == [pid(&working), pid(&launched)]);
    idle.sup(&["land", "fix"]).ok();
}

#[test]
fn the_supervisor_and_its_agents_end_when_the_repository_is_deleted() {
    let nap = Nap::new();
    let world = paused_in("builder", &nap);
    let command_line = format!("/proc/{}/cmdline", pid(&world));
    fs::remove_dir_all(&world.repo).unwrap();
    wait_for("both to end", || !nap.is_sleeping() && fs::read(&command_line).unwrap_or_default().is_empty());
}

#[test]
fn a_supervisor_of_another_version_is_refused_before_it_is_told_anything() {
    let world = World::new();
    fs::create_dir(world.repo.join(".git/supervisor")).unwrap();
    let listener = UnixListener::bind(world.repo.join(".git/supervisor/control.sock")).unwrap();
    let other = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.write_all(b"{\"version\":\"0.0.1\",\"more\":true}\n").unwrap();
        std::io::read_to_string(socket).unwrap()
    });
    world.run(&[]).exits(2).says("is version 0.0.1").says("supervisor stop");
    assert_eq!(other.join().unwrap(), "");
    // Its socket is still there, as after a crash.
    world.run(&[]).ok();
}

#[test]
fn a_supervisor_that_cannot_start_says_why_and_not_what_an_earlier_one_said() {
    let world = World::new();
    write(world.repo.join(".git/supervisor/daemon.log"), "error: an old story\n");
    fs::create_dir(world.repo.join(".git/supervisor/control.sock")).unwrap();
    let told = world.run(&[]).exits(2);
    assert!(!told.says("cannot open the control socket").stderr.contains("old story"));
}

#[test]
fn a_repository_may_have_a_path_too_long_and_odd_for_a_socket() {
    let world = World::with_repo(&format!("-my 'app' é {}", "long ".repeat(45)), &[]);
    assert_eq!(world.run(&["--land"]).ok().json()["state"], "landed");
}

#[test]
fn each_request_brings_its_own_environment_which_is_never_stored() {
    let mut world = World::new();
    let builder = script_agent("builder", &format!("{GOOD}; echo ${{TOKEN#made-up-secret-}} > seen"));
    world.user_config(&format!("{builder}{}[sandbox]\nenv = ['TOKEN']", script_agent("verifier", PASS)));
    world.env.insert("TOKEN".to_owned(), "made-up-secret-one".to_owned());
    world.sup(&["launch", "--no-tmux", "--detach"]).ok();
    world.run(&[]).ok();
    assert_eq!(kept(&world, "seen"), "one");

    world.env.insert("TOKEN".to_owned(), "made-up-secret-two".to_owned());
    world.sup(&["send", "fix", "again", "--wait"]).ok();
    assert_eq!(kept(&world, "seen"), "two");

    world.env.remove("TOKEN");
    world.sup(&["send", "fix", "again", "--wait"]).ok();
    assert_eq!(kept(&world, "seen"), "");

    let (dir, environ) = (world.dir.to_str().unwrap(), format!("/proc/{}/environ", pid(&world)));
    Done::of(&mut world.command("grep", &["-rlE", "made-up-secret-(one|two)", dir, &environ]), b"").exits(1);
}

#[test]
fn a_supervisor_that_has_run_out_of_descriptors_serves_again_when_some_are_free() {
    let world = World::new();
    world.shell(&format!("ulimit -n 64; {} launch --detach --no-tmux", env!("CARGO_BIN_EXE_supervisor")));
    let before = pid(&world);
    let socket = world.repo.join(".git/supervisor/control.sock");
    let callers: Vec<_> = (0..90).map(|_| UnixStream::connect(&socket).unwrap()).collect();
    let open = || fs::read_dir(format!("/proc/{before}/fd")).unwrap().count();
    wait_for("the descriptors to run out", || open() >= 63);
    drop(callers);
    wait_for("them to be closed", || open() < 20);
    world.verified_change();
    assert_eq!(pid(&world), before);
}

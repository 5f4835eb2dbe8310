//! Each sandbox's limits on memory, processes and temporary space. Every load here is small and ends by itself.

use std::path::PathBuf;

use crate::runs::{GOOD, events};
use crate::support::*;

/// Holds 150 MiB for long enough to be seen.
const USE_MEMORY: &str = "head -c 150M /dev/zero | tail -c 150M | { head -c 1 | grep -qa '' && sleep 20; }";
const START_PROCESSES: &str = "for i in $(seq 45); do sleep 20 & done; wait";

#[derive(Clone, Copy, Debug)]
enum Cgroups {
    AsOnThisMachine,
    Hidden,
}

impl Cgroups {
    const BOTH: [Self; 2] = [Self::AsOnThisMachine, Self::Hidden];

    /// The supervisor that it starts serves later commands too.
    fn sup(self, world: &World, args: &[&str]) -> Done {
        match self {
            Self::AsOnThisMachine => world.sup(args),
            Self::Hidden => {
                let hide = ["--dev-bind", "/", "/", "--tmpfs", "/sys/fs/cgroup", env!("CARGO_BIN_EXE_supervisor")];
                Done::of(&mut world.command("bwrap", &[&hide, args].concat()), b"")
            }
        }
    }
}

/// With the change `fix`, and no supervisor running.
fn world_with(settings: &str, check: &str) -> World {
    let world = World::new();
    world.amend_config(&format!("[sandbox]\n{settings}"));
    world.policy("", &format!("grep -q old value && exit; {check}"));
    world.edited_change("echo good > value");
    world.sup(&["stop"]).ok();
    world
}

#[test]
fn a_check_that_goes_over_a_limit_is_told_which() {
    let loads = [
        ("memory = '64MiB'", format!("{USE_MEMORY}; exit 1"), "64.00 MiB of memory (`sandbox.memory`"),
        ("processes = 30", START_PROCESSES.to_owned(), "30 processes and threads (`sandbox.processes`"),
    ];
    let cases = Cgroups::BOTH.into_iter().flat_map(|cgroups| loads.iter().map(move |load| (cgroups, load)));
    side_by_side(cases, |(cgroups, (setting, load, words))| {
        cgroups.sup(&world_with(setting, load), &["verify", "fix"]).exits(1).says("went over its limit").says(words);
    });
}

#[test]
fn all_that_is_writable_in_memory_has_a_size() {
    let world = world_with("tmp = '2MiB'", "true");
    let in_memory = "awk '$3 == \"tmpfs\" && $4 ~ /^rw/ { print $2 }' /proc/mounts";
    let dirs = world.inside(&format!("for it in $({in_memory}); do test ! -d $it || df -k $it; done")).ok().stdout;
    // The world itself may lie in memory.
    let others = dirs.lines().filter(|line| line.contains('/') && !line.contains("/sandbox/"));
    assert!(others.clone().count() == 3 && others.clone().all(|line| line.contains(" 2048 ")), "{dirs}");
    for dir in ["/tmp", "/var/tmp", "/dev/shm", "/sandbox/caches"] {
        world
            .inside(&format!("head -c 3M /dev/zero > {dir}/x 2> /dev/null"))
            .exits(1)
            .says("reached its limit of 2.00");
    }
    world.inside("head -c 3M /dev/zero > /tmp/x || rm /tmp/x; false").exits(1).says("raise `sandbox.tmp`");
}

#[test]
fn temporary_space_is_measured_where_bubblewrap_can_give_it_no_size() {
    let mut world = world_with("tmp = '2MiB'", "head -c 3M /dev/zero > /tmp/x && sleep 20");
    world.use_bubblewrap_that_refuses("--help | *--size*");
    world.sup(&["verify", "fix"]).exits(1).says("2.00 MiB of temporary space (`sandbox.tmp`");
}

#[test]
fn a_failure_under_a_limit_is_forgotten_once_that_is_lifted() {
    let world = world_with("tmp = '2MiB'", "head -c 3M /dev/zero > /tmp/x");
    world.sup(&["verify", "fix"]).exits(1).says("sandbox.tmp");
    world.amend_config("sandbox.tmp = 'unlimited'");
    assert!(!world.sup(&["verify", "fix"]).ok().stdout.contains("flaky"));
}

#[test]
fn setup_and_agents_have_the_same_limits() {
    let world = World::new();
    world.agents(&format!("{START_PROCESSES}; {GOOD}"), PASS);
    world.amend_config("sandbox.processes = 30\nsandbox.tmp = '2MiB'\nlimits.attempts = 1");
    world.run(&[]).exits(1).says("sandbox.processes");
    assert!(events(&world, "session-ended")[0]["ending"]["detail"].to_string().contains("30 processes"));

    world.policy("setup = 'head -c 3M /dev/zero > /tmp/x'", "true");
    world.sup(&["run", "another task", "--route", "build"]).exits(2).says("the setup command").says("(`sandbox.tmp`");
}

#[test]
fn reserved_and_shared_memory_and_the_users_other_processes_do_not_count() {
    // It reserves 64 GiB, and shares 40 MiB with three children.
    let program = "import mmap, os, time; space = mmap.mmap(-1, 64 << 30, mmap.MAP_PRIVATE, 0); \
                   used = b'x' * (40 << 20); os.fork(); os.fork(); time.sleep(.5)";
    side_by_side(Cgroups::BOTH, |cgroups| {
        let mut world = world_with("memory = '128MiB'\nprocesses = 12", &format!("python3 -c \"{program}\""));
        world.add_toolchains();
        let mut others: Vec<_> = (0..30).map(|_| world.command("sleep", &["60"]).spawn().unwrap()).collect();
        let verified = cgroups.sup(&world, &["verify", "fix"]);
        others.iter_mut().for_each(|other| other.kill().and_then(|()| other.wait().map(drop)).unwrap());
        verified.ok();
    });
}

#[test]
fn no_cgroup_is_left_after_a_sandbox_or_a_crash() {
    let nap = Nap::new();
    let world = world_with("", &nap.to_string());
    world.commit(&[("supervisor.toml", &format!("setup = 'true'\n{}", world.git(&["show", "main:supervisor.toml"])))]);
    std::thread::scope(|scope| {
        scope.spawn(|| world.sup(&["verify", "fix"]).exits(2));
        nap.wait_until_asleep();
        let name = format!("supervisor-sandbox-{}-", world.status()["supervisor"]["pid"]);
        let cgroups = || -> Vec<PathBuf> {
            let all = walkdir::WalkDir::new("/sys/fs/cgroup").into_iter().flatten();
            all.filter(|it| it.file_name().to_string_lossy().starts_with(&name)).map(|it| it.path().into()).collect()
        };
        let is_in_use =
            |cgroup: &PathBuf| std::fs::read(cgroup.join("job/cgroup.procs")).is_ok_and(|it| !it.is_empty());
        wait_for("those of earlier sandboxes to go", || cgroups().iter().all(is_in_use));
        world.crash();
        wait_for("the cgroups to go", || cgroups().is_empty());
    });
}

#[test]
fn a_limit_that_makes_no_sense_is_refused() {
    for (setting, advice) in [("memory = 8", "like \"8GiB\""), ("processes = 0", "above 0"), ("tmp = true", "a size")] {
        let world = World::new();
        world.user_config(&format!("[sandbox]\n{setting}"));
        world.sup(&["doctor"]).exits(2).says("config.toml:2").says(advice);
    }
}

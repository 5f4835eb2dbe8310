//! What a worker runs, what it keeps, and what the evidence says of it.

use serde_json::json;

use super::support::*;
use crate::support::*;

#[test]
fn evidence_and_attestations_name_the_executor_and_its_platform() {
    let world = with_worker(&format!("echo Welcome to far; {WORKER}"));
    world.policy("gate.reviewers = []", "cat value; grep -qx good value");
    let worktree = world.change_to("fix", "bad");
    world.sup(&["verify", "fix"]).exits(1).says(&format!("failed with exit status 1, on far, {}", platform()));
    assert_eq!(world.latest_check_log(), "bad\n");
    write(worktree.join("value"), "good\n");
    let gate = world.sup(&["verify", "fix", "--json"]).ok().json();
    assert_eq!(gate["sandbox"], "bubblewrap");

    world.sup(&["land", "fix"]).ok();
    let key = world.sup(&["key"]).ok().stdout;
    let range = ["gate-check", "--range", "main~..main", "--signer", key.trim()];
    world.sup(&range).ok().says(&format!("check tests passed on far ({})", platform()));
    let attested = world.sup(&[&range[..], &["--json"]].concat()).ok().json();
    let event = world.events_of_kind("check-finished").pop().unwrap();
    for check in [&gate["checks"][0], &attested["commits"][0]["attestation"]["checks"][0], &event] {
        assert_eq!((&check["executor"], &check["platform"]), (&json!("far"), &json!(platform())));
    }
}

#[test]
fn preflight_trials_repeats_and_mutants_run_on_one_worker_which_is_then_let_go() {
    let world = World::new();
    let test = |name: &str, claim: &str| format!("require('node:test')('{name}', () => require('assert')({claim}));\n");
    world.policy("", "node --test");
    world
        .commit(&[("big.js", "module.exports = n => false;\n"), ("a.test.js", &test("small", "!require('./big')(1)"))]);
    let new_test = test("large", "require('./big')(11)");
    let builder = format!("echo 'module.exports = n => n > 10;' >big.js; cat >b.test.js <<'END'\n{new_test}END");
    world.only_executors("", &(world.executor("far", WORKER) + "slots = 1\n" + &script_agent("builder", &builder)));
    world.run(&[]).ok();

    for kind in ["base-checked", "check-finished", "trial-finished", "tests-repeated"] {
        let events = world.events_of_kind(kind);
        assert!(!events.is_empty() && events.iter().all(|event| event["executor"] == "far"), "{kind}: {events:?}");
    }
    let gate = world.sup(&["gate-check", "fix", "--json"]).ok().json();
    assert_eq!((&gate["checks"][0]["tests"]["new"], &gate["trials"][0]["outcome"]), (&json!(1), &json!("holds")));
    assert_eq!(gate["mutants"]["tried"], 3);
    // A slow builder leaves the first without work for long enough.
    let pids = world.worker_pids("far");
    assert!(pids.len() <= 2, "{pids:?}");
    world.sup(&["launch", "--detach", "--no-tmux"]).ok();
    wait_for("the worker to be let go", || !pids.iter().any(|pid| is_alive(*pid)));
}

#[test]
fn a_plans_criteria_are_tried_and_checked_on_a_worker() {
    let world = World::new();
    let builder = script_agent("builder", "echo good >value; touch made");
    world.only_executors("", &(world.executor("far", WORKER) + &builder));
    let run = |criterion: &str| {
        let criteria = format!("criteria = [{{run = '{criterion}', new = true}}]");
        write(world.dir.join("plan.toml"), format!("[[changes]]\nname = 'a'\ntask = 'Make it'\n{criteria}"));
        world.sup(&["run", "--plan", "../plan.toml"])
    };
    run("true").exits(2).says("passes already");
    run("test -e made").ok();
    let results = world.events_of_kind("check-finished");
    assert!(results.iter().any(|it| it["name"] == "criterion 1" && it["executor"] == "far"), "{results:?}");
}

#[test]
fn workers_that_share_a_store_install_and_build_once() {
    let (world, nap) = (World::new(), Nap::new());
    world.only_executors("", &world.executor("far", WORKER));
    let random = "head -c 8 /dev/urandom | od -An -tx8";
    let run = format!(
        "mkdir -p out; test -e out/id || {random} >out/id; cat dep.cache out/id; ! grep -q new value || {nap}; true"
    );
    let policy = format!("install = '{random} >dep.cache'\n[[checks]]\nname = 'build'\nrun = '{run}'\nkeep = ['out']");
    world.commit(&[("supervisor.toml", &policy)]);
    let names = ["a", "b", "c"];
    for name in names {
        world.change_to(name, &format!("new {name}"));
    }
    std::thread::scope(|scope| {
        for name in names {
            let world = &world;
            scope.spawn(move || world.sup(&["verify", name]).ok());
        }
        let transcript = |name| std::fs::read(world.repo.join(format!(".git/supervisor/transcripts/check-{name}.log")));
        wait_for("all three to sleep", || names.iter().all(|it| transcript(it).is_ok()) && sleepers(&nap) == 3);
        nap.wake();
    });
    assert_eq!(world.worker_pids("far").len(), 3);
    let results = world.events_of_kind("check-finished");
    assert!(results.len() == 3 && results.iter().all(|result| result["log"] == results[0]["log"]), "{results:?}");
    assert_eq!(world.latest_check_log().lines().filter(|line| line.trim().len() == 16).count(), 2);
}

fn sleepers(nap: &Nap) -> usize {
    let wanted = format!("{nap} ").replace(' ', "\0").into_bytes();
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.filter(|entry| std::fs::read(entry.path().join("cmdline")).is_ok_and(|it| it == wanted)).count()
}

#[test]
fn a_check_finds_on_a_worker_what_it_finds_here() {
    side_by_side(["sha256", "--depth=1", "--filter=blob:none"], |shape| {
        let mut world = World::with_repo("repo", if shape == "sha256" { &["--object-format=sha256"] } else { &[] });
        world.env.insert("FLAVOUR".to_owned(), "mint".to_owned());
        let look = "git describe --tags; git for-each-ref refs/tags refs/remotes refs/heads/main; git log --format=%s; \
                    git diff --stat main; git remote -v; git config user.name; od -c other; echo $FLAVOUR; pwd; \
                    touch x.mine; git status --short; cat /proc/net/dev | wc -l; df -k --output=size /tmp";
        world.commit(&[("other", "2222\n")]);
        world.policy("", look);
        world.git(&["tag", "-a", "-m", "First", "v1"]);
        if shape != "sha256" {
            world.git(&["config", "uploadpack.allowFilter", "true"]);
            world.git(&["clone", "-q", shape, &format!("file://{}", world.repo.display()), "../clone"]);
            world.repo = world.dir.join("clone");
        }
        world.git(&["config", "core.autocrlf", "true"]);
        write(world.repo.join(".git/info/exclude"), "*.mine\n");
        world.change_to("fix", "good");

        let settings = "sandbox.env = ['FLAVOUR']\nsandbox.tmp = '8MiB'";
        world.user_config(&format!("gate.reviewers = []\n{settings}"));
        world.sup(&["verify", "fix"]).ok();
        let here = world.latest_check_log();
        assert!(here.starts_with("v1-1-g") && here.contains("mint") && here.contains("\\r"), "{here}");
        assert!(here.ends_with(" 8192\n"), "{here}");
        world.only_executors(settings, &world.executor("far", WORKER));
        world.sup(&["verify", "fix", "--again"]).ok().says("on far");
        // The first line has the id of a commit that is made for each run.
        assert_eq!(world.latest_check_log().split_once('\n').unwrap().1, here.split_once('\n').unwrap().1);
    });
}

#[test]
fn a_result_is_reused_only_where_it_could_be_had_again() {
    let world = with_worker(WORKER);
    world.policy("", "cat /proc/sys/kernel/random/uuid");
    let log_of = |name: &str| {
        world.sup(&["stop"]).ok();
        world.change_to(name, "good");
        world.sup(&["verify", name]).ok();
        world.latest_check_log()
    };
    let first = log_of("a");
    assert_eq!(log_of("b"), first);
    world.change_executor("far", &format!(r#""$0" worker | sed -u '/^{{"Ready/s/{}/linux-sparc/'"#, platform()));
    assert_ne!(log_of("c"), first);
    assert_eq!(world.events_of_kind("check-finished").pop().unwrap()["platform"], "linux-sparc");
    world.user_config("gate.reviewers = []");
    assert_ne!(log_of("d"), first);
}

#[test]
fn what_needs_this_machine_stays_here_or_is_refused() {
    let submodule = "git init -q ../lib; git -C ../lib commit -q --allow-empty -m Lib; \
                     git -c protocol.file.allow=always submodule -q add ../lib";
    let cases = [
        ("echo 'connect = [5432]' >>supervisor.toml", "network or services"),
        ("echo 'network = \"host\"' >>supervisor.toml", "network or services"),
        (submodule, "submodules"),
        ("git lfs install --skip-repo; git lfs track '*.bin'; echo large >a.bin", "Git LFS"),
    ];
    side_by_side(cases, |(preparation, need)| {
        let world = with_worker(WORKER);
        Done::of(&mut world.command("sh", &["-ec", preparation]), b"").ok();
        world.commit(&[]);
        world.sup(&["trust"]).ok();
        world.change_to("fix", "good");
        world.sup(&["verify", "fix"]).exits(2).says("can run only on this machine").says(need);
        world.user_config(&format!("gate.reviewers = []\nlimits.checks = 1\n{}", world.executor("far", WORKER)));
        world.sup(&["verify", "fix"]).ok();
        assert_eq!(world.worker_pids("far"), [0; 0]);
    });
}

#[test]
fn the_users_hooks_run_here_and_a_project_cannot_bring_checks_back() {
    let world = with_worker(WORKER);
    world.policy("limits.checks = 4", "grep -qx good value");
    write(world.repo.join(".git/hooks/pre-commit"), "#!/bin/sh\n");
    Done::of(&mut world.command("chmod", &["+x", ".git/hooks/pre-commit"]), b"").ok();
    world.change_to("fix", "good");
    let gate = world.sup(&["verify", "fix", "--json"]).ok().json();
    let place =
        |name: &str| gate["checks"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().get("executor");
    assert_eq!((place("tests"), place("pre-commit hook")), (Some(&json!("far")), None));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let world = World::new();
    world.change_to("fix", "good");
    for (user, complaint) in [
        ("[executors.far]\ncommand = []", "config.toml:1: executor `far` has an empty `command`"),
        ("[executors.far]\ncommand = ['a']\nslots = 0", "config.toml:3"),
        ("[executors.far]\ncommand = ['a']\nsilence = '0s'", "out of range"),
        ("[executors.far]\ncommand = ['a']\nslot = 1", "nearest valid key is `slots`"),
        ("limits.checks = 0", "there is no executor"),
    ] {
        world.user_config(user);
        world.sup(&["verify", "fix"]).exits(2).says(complaint);
    }
    world.user_config("");
    for project in ["limits.checks = 0", "executors.far.command = ['a']"] {
        world.policy(project, "true");
        world.sup(&["verify", "fix"]).exits(2).says("supervisor.toml:1: a repository may not set");
    }
}

//! Executors that do not work, workers that are lost, and supervisors that go.

use rustix::process::Signal;
use serde_json::json;

use super::support::*;
use crate::support::*;

/// With git and a shell's tools, but no bubblewrap.
const WITHOUT_SANDBOX: &str = r#"mkdir -p bin; for it in git uname grep; do ln -sf "$(command -v $it)" bin; done
    PATH=$PWD/bin exec "$0" worker"#;

#[test]
fn an_executor_that_does_not_work_is_one_error_and_no_failed_check() {
    let cases = [
        ("echo no route to host >&2; exit 255", "no worker started; its command ended with status 255: no route to"),
        ("exec sleep 600", "no worker had started after 2s"),
        ("exec yes", "prints something other than a worker would"),
        ("echo hello from worker 0.0.1; cat >/dev/null", "its worker is version 0.0.1, and this supervisor is"),
        (r#""$0" worker | sed -u 's/^{"Finished.*/{"Finished":1}/'"#, "which is no message"),
        (r#""$0" worker | sed -u 's/"fates":\[\]/"fates":["Noticed"]/'"#, "out of turn"),
        (WITHOUT_SANDBOX, "set `is_sandbox = true`"),
    ];
    side_by_side(cases, |(script, complaint)| {
        let world = World::new();
        let wait = if script.contains("sleep") { "wait = '2s'" } else { "" };
        world.only_executors("", &(world.executor("far", script) + wait));
        world.change_to("fix", "good");
        let printed = world.sup(&["verify", "fix"]).exits(2);
        printed.says("the executor `far` failed").says(complaint);
        assert_eq!(printed.stderr.matches("the executor `far` failed").count(), 1, "{printed:?}");
        assert_eq!(world.refusals("fix"), ["no-evidence"]);
        wait_for("its commands to end", || !world.worker_pids("far").into_iter().any(is_alive));
        if wait.is_empty() {
            world.change_executor("far", WORKER);
            assert_eq!(world.sup(&["verify", "fix", "--json"]).ok().json()["checks"][0]["standing"], "passed");
        }
    });
}

#[test]
fn a_run_with_no_worker_costs_no_attempt_and_goes_on_once_there_is_one() {
    let world = World::new();
    world.only_executors("", &(world.executor("far", "false") + &script_agent("builder", "echo good >value")));
    world.run(&[]).exits(2).says("the executor `far` failed");
    assert_eq!(world.change("fix")["attempts"], 0);
    world.change_executor("far", WORKER);
    world.sup(&["resume", "fix"]).ok();
}

#[test]
fn the_job_of_a_lost_worker_goes_elsewhere() {
    side_by_side([Signal::KILL, Signal::TERM, Signal::STOP], |how| {
        let (world, nap) = (World::new(), Nap::new());
        let first = world.executor("a", &format!("echo false >script.new; mv script.new script; PLACE=a {WORKER}"));
        let tables = first + "silence = '3s'\n" + &world.executor("b", WORKER);
        world.only_executors("sandbox.env = ['PLACE']", &tables);
        world.policy("", &format!("test -z \"$PLACE\" || {nap}"));
        world.change_to("fix", "good");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                nap.wait_until_asleep();
                signal(world.worker_pids("a")[0], how);
            });
            let check = &world.sup(&["verify", "fix", "--json"]).ok().json()["checks"][0];
            assert_eq!((&check["standing"], &check["executor"]), (&json!("passed"), &json!("b")));
        });
        assert!(world.latest_check_log().starts_with("supervisor: the executor `a` failed: its worker was lost"));
        wait_for("the first try to end", || !nap.is_sleeping());
    });
}

#[test]
fn a_job_that_waits_for_a_worker_takes_a_slot_here_once_one_is_free() {
    let (world, nap) = (World::new(), Nap::new());
    world.user_config(&format!("gate.reviewers = []\nlimits.checks = 1\n{}", world.executor("far", "exec sleep 600")));
    world.policy("", &format!("! grep -q slow value || {nap}; true"));
    world.change_to("a", "slow");
    world.change_to("b", "quick");
    std::thread::scope(|scope| {
        scope.spawn(|| world.sup(&["verify", "a"]).ok());
        nap.wait_until_asleep();
        scope.spawn(|| world.sup(&["verify", "b"]).ok());
        wait_for("a worker to be asked for", || !world.worker_pids("far").is_empty());
        nap.wake();
    });
    wait_for("the request to be withdrawn", || !is_alive(world.worker_pids("far")[0]));
}

#[test]
fn a_worker_streams_its_log_and_ends_its_job_when_its_supervisor_goes() {
    side_by_side(["cancels", "crashes", "hangs"], |how| {
        let (world, nap) = (World::new(), Nap::new());
        // In a session of its own, no signal of the supervisor's reaches it, as on another machine.
        let silence = if how == "hangs" { "silence = '3s'" } else { "silence = '10m'" };
        world.only_executors("", &(world.executor("far", r#"exec setsid --fork --wait "$0" worker"#) + silence));
        world.policy("", &format!("echo so far; {nap}"));
        world.change_to("fix", "good");
        std::thread::scope(|scope| {
            scope.spawn(|| drop(world.sup(&["verify", "fix"])));
            nap.wait_until_asleep();
            let transcript = world.repo.join(".git/supervisor/transcripts/check-fix.log");
            wait_for("the log", || std::fs::read_to_string(&transcript).is_ok_and(|it| it.ends_with("so far\n")));
            let supervisor = world.status()["supervisor"]["pid"].as_i64().unwrap() as i32;
            match how {
                "cancels" => drop(world.sup(&["cancel", "fix"]).ok()),
                "crashes" => world.crash(),
                _ => signal(supervisor, Signal::STOP),
            }
            wait_for("the job to end", || !nap.is_sleeping());
            if how == "hangs" {
                signal(supervisor, Signal::KILL);
            }
        });
        assert_eq!(world.refusals("fix"), ["no-evidence"]);
    });
}

#[test]
fn an_executor_that_is_declared_to_be_the_sandbox_shows_in_all_evidence() {
    let world = World::new();
    world.policy("gate.reviewers = []", "grep -qx good value");
    let pods = world.executor("pods", WITHOUT_SANDBOX);
    world.only_executors("", &format!("{pods}is_sandbox = true"));
    world.change_to("fix", "good");
    world.sup(&["verify", "fix"]).ok().says("declared to be the sandbox").says("sandbox: none");
    let result = world.events_of_kind("check-finished").pop().unwrap();
    assert_eq!((&result["sandbox"], &result["executor_is_sandbox"]), (&json!("none"), &json!(true)));

    world.only_executors("", &pods);
    assert_eq!(world.refusals("fix"), ["stale-evidence"]);
    world.only_executors("", &format!("{pods}is_sandbox = true"));
    world.sup(&["land", "fix"]).ok();
    let key = world.sup(&["key"]).ok().stdout;
    let range = world.sup(&["gate-check", "--range", "main~..main", "--signer", key.trim()]).exits(1);
    range.says("declared the executor pods to be one").says("gate.allow_unconfined");
}

#[test]
fn doctor_tries_each_executor() {
    let world = World::new();
    let agents = script_agent("builder", "true");
    let broken = world.executor("broken", "echo no such host >&2");
    for (tables, status, health) in
        [(broken.clone() + &world.executor("far", WORKER), 0, "warning"), (broken, 2, "broken")]
    {
        world.only_executors("", &(tables + &agents));
        let report = world.sup(&["doctor", "--json"]).exits(status).json();
        let finding = |name: &str| report["checks"].as_array().unwrap().iter().find(|it| it["name"] == name);
        let broken = finding("executor broken").unwrap();
        assert!(broken["status"] == health && broken["detail"].as_str().unwrap().ends_with("no such host"), "{broken}");
        let far = finding("executor far").map(|it| it["detail"].as_str().unwrap());
        assert_eq!(far.is_some_and(|it| it.starts_with(&format!("a worker on {}", platform()))), status == 0);
    }
}

#[test]
fn a_worker_that_is_run_by_hand_says_what_it_is_for() {
    let world = World::new();
    Done::of(&mut world.supervisor(&["worker"]), b"help\n").exits(2).says("[executors.NAME]");
    Done::of(&mut world.supervisor(&["worker"]), b"hello from supervisor 0.0.1\n").exits(2).says("the same build");
    assert_eq!(world.sup(&["worker"]).ok().stdout, "");
}

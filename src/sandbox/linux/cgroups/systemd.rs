//! A scope of the user's own systemd, which hands its cgroup over to us and removes it when we have ended.
//!
//! This process moves there once. A scope for each sandbox would cost each start a round trip to systemd.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::own::{CONTROLLERS, OwnCgroup, memory_limit_of};
use crate::os::{self, Env, HostCommand};

const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A cgroup that limits those below it can hold no process itself, so ours are in this one below it.
const OWN_PROCESSES: &str = "main";

/// The scope's directory. `own` is the cgroup that we are in, and `name` is unique.
pub fn move_to_own_scope(own: &Path, name: &str, env: &Env) -> Option<PathBuf> {
    // In a container, the id of this process would mean another one to systemd.
    let is_beside_systemd = fs::read("/proc/1/comm").is_ok_and(|name| name == b"systemd\n");
    if !is_beside_systemd || !is_users_scope(own, os::user_id()) || memory_limit_of(own).is_some() {
        return None;
    }
    let unit = format!("{name}.scope");
    ask_for_scope(&unit, env).ok()?;
    let asked = Instant::now();
    while asked.elapsed() < LONGEST_WAIT {
        let scope = OwnCgroup::with("memory")?.dir;
        // Another thread may start a program there at any moment, so this can take several tries.
        if scope.ends_with(&unit) && enable_controllers(&scope).is_ok() {
            return Some(scope);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    None
}

/// As a login's or a terminal's is. A service or a cluster's job must go on holding all that it starts.
fn is_users_scope(cgroup: &Path, user: u32) -> bool {
    let unit = if cgroup.ends_with(OWN_PROCESSES) { cgroup.parent().unwrap_or(cgroup) } else { cgroup };
    unit.extension().is_some_and(|kind| kind == "scope")
        && unit.iter().any(|part| *part == *format!("user-{user}.slice"))
}

fn ask_for_scope(unit: &str, env: &Env) -> crate::Result<()> {
    let manager = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"];
    let properties = format!(
        "4 PIDs au 1 {} Delegate b true TasksMax t {} CollectMode s inactive-or-failed",
        std::process::id(),
        u64::MAX
    );
    let busctl = HostCommand::new("busctl", env)?.within(LONGEST_WAIT).args(["--user", "call"]).args(manager);
    let call = busctl.args(["StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail"]).args(properties.split(' '));
    call.arg("0").run().map(drop)
}

fn enable_controllers(scope: &Path) -> std::io::Result<()> {
    let own = scope.join(OWN_PROCESSES);
    fs::create_dir_all(&own)?;
    for process in fs::read_to_string(scope.join("cgroup.procs"))?.lines() {
        fs::write(own.join("cgroup.procs"), process)?;
    }
    let offered = fs::read_to_string(scope.join("cgroup.controllers"))?;
    let wanted = offered.split_whitespace().filter(|name| CONTROLLERS.iter().any(|(_, it)| it == name));
    fs::write(scope.join("cgroup.subtree_control"), wanted.map(|name| format!("+{name} ")).collect::<String>())
}

#[test]
fn only_a_scope_of_the_users_own_is_left() {
    for (cgroup, may_leave) in [
        ("user.slice/user-7.slice/session-2.scope", true),
        ("user.slice/user-7.slice/user@7.service/app.slice/supervisor-1.scope/main", true),
        ("user.slice/user-8.slice/session-2.scope", false),
        ("user.slice/user-7.slice/user@7.service/app.slice/runner.service", false),
        ("system.slice/slurmstepd.scope/job_1/step_0", false),
        ("system.slice/docker-1.scope", false),
    ] {
        assert_eq!(is_users_scope(Path::new(cgroup), 7), may_leave, "{cgroup}");
    }
}

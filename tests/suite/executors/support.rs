//! A worker on this machine, with a home of its own, behind a script that a test can change.

use std::path::PathBuf;

use serde_json::Value;

use crate::support::*;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_supervisor");
/// In an executor's script, a plain worker.
pub const WORKER: &str = r#"exec "$0" worker"#;

pub fn platform() -> String {
    format!("linux-{}", std::env::consts::ARCH)
}

impl World {
    /// The table of an executor whose command is `script`, run in its home. Each start is noted in `pids` there.
    pub fn executor(&self, name: &str, script: &str) -> String {
        let home = self.dir.join(name);
        self.change_executor(name, script);
        let start = format!("cd {home:?}; export HOME=$PWD; echo $$ >>pids; . ./script");
        format!("[executors.{name}]\ncommand = {}\n", serde_json::json!(["sh", "-c", start, PROGRAM]))
    }

    pub fn change_executor(&self, name: &str, script: &str) {
        write(self.dir.join(name).join("script"), script);
    }

    /// No check runs here, and none is reviewed. `settings` come before the executors' `tables`.
    pub fn only_executors(&self, settings: &str, tables: &str) {
        self.user_config(&format!("gate.reviewers = []\nlimits.checks = 0\n{settings}\n{tables}"));
    }

    /// Of the commands of an executor, in the order of their starts.
    pub fn worker_pids(&self, name: &str) -> Vec<i32> {
        let pids = std::fs::read_to_string(self.dir.join(name).join("pids")).unwrap_or_default();
        pids.lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Where the workers of an executor keep this repository.
    pub fn worker_store(&self, name: &str) -> PathBuf {
        self.dir.join(name).join(".local/state/supervisor/worker").read_dir().unwrap().next().unwrap().unwrap().path()
    }

    /// A hand-made change that writes `value`.
    pub fn change_to(&self, name: &str, value: &str) -> PathBuf {
        let worktree = self.new_change(name, &[]);
        write(worktree.join("value"), format!("{value}\n"));
        worktree
    }

    pub fn events_of_kind(&self, kind: &str) -> Vec<Value> {
        let lines = self.sup(&["log", "--kind", kind, "--json"]).ok().stdout;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The log of the latest check of any change.
    pub fn latest_check_log(&self) -> String {
        let hash = self.events_of_kind("check-finished").pop().unwrap()["log"].clone();
        let blobs = supervisor::journal::Blobs::beside_journal(&self.repo.join(".git/supervisor"));
        blobs.get(&serde_json::from_value(hash).unwrap()).unwrap()
    }
}

/// With the executor `far`, which is all that runs checks.
pub fn with_worker(script: &str) -> World {
    let world = World::new();
    world.only_executors("", &world.executor("far", script));
    world
}

pub fn signal(pid: i32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid).unwrap(), signal).unwrap();
}

pub fn is_alive(pid: i32) -> bool {
    std::path::Path::new(&format!("/proc/{pid}")).exists()
}

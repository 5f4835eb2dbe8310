//! Keeping one sandbox within its limits: by the kernel where we can, and otherwise by measuring it.

use std::io::ErrorKind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

// nix has no `prlimit`, and no pidfd calls.
use rustix::process::{Pid, Rlimit, Signal, pidfd_send_signal, prlimit};

use super::cgroups::{Cgroup, Parents};
use super::machine::counts_processes_by_namespace;
use super::usage::Usage;
use crate::os::{Env, ProcessHandle};
use crate::sandbox::limits::{Limit, Limits, Means, Resource};
use crate::{Context, Result};

const USUAL_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_SETUP: Duration = Duration::from_secs(5);
/// When the whole machine lacks memory, the kernel is to end a sandbox's program before one of the user's.
const OOM_SCORE_ADJUSTMENT: &str = "500";

/// It must outlast the sandbox.
pub struct Limiter {
    limits: Limits,
    has_sized_file_systems: bool,
    parents: Option<&'static Parents>,
    cgroups: Vec<Cgroup>,
    init: Option<(i32, ProcessHandle)>,
    usage: Option<Usage>,
    /// The limit at which the sandbox has been seen.
    seen_at: Option<Limit>,
}

impl Limiter {
    /// It must come before the sandbox starts, since this process may have to move to another cgroup first.
    pub fn new(limits: Limits, has_sized_file_systems: bool, env: &Env) -> Self {
        let parents = limits.memory.or(limits.processes).map(|_| Parents::of_this_process(env));
        Self { limits, has_sized_file_systems, parents, cgroups: Vec::new(), init: None, usage: None, seen_at: None }
    }

    /// How it would keep the limit on `resource`. Only making the cgroups tells.
    pub fn try_means(mut self, resource: Resource) -> Means {
        self.make_cgroups();
        self.means(resource)
    }

    fn make_cgroups(&mut self) {
        self.cgroups.extend(self.parents.into_iter().flat_map(|parents| parents.make_cgroups(&self.limits)));
    }

    fn means(&self, resource: Resource) -> Means {
        if self.cgroups.iter().flat_map(|cgroup| &cgroup.limits).any(|limit| limit.resource == resource) {
            Means::Cgroup
        } else if resource == Resource::TemporarySpace && self.has_sized_file_systems {
            Means::SizedFileSystem
        } else {
            Means::Measuring
        }
    }

    fn measured(&self, resource: Resource) -> Option<Limit> {
        self.limits.on(resource).filter(|_| self.means(resource) == Means::Measuring)
    }

    /// For the sandbox's first process, while it has started no other. Bubblewrap goes on mounting meanwhile.
    pub fn take_in(&mut self, init: i32) {
        let Ok(handle) = ProcessHandle::open(init) else { return };
        self.make_cgroups();
        self.cgroups.retain(|cgroup| cgroup.take_in(init).is_ok());
        let _ = std::fs::write(format!("/proc/{init}/oom_score_adj"), OOM_SCORE_ADJUSTMENT);
        if let Some(limit) = self.measured(Resource::Processes).filter(|_| counts_processes_by_namespace()) {
            // This holds a fork bomb until we next look. At the limit itself, we could not tell why a program failed.
            let most = Some(limit.most.saturating_mul(2));
            let _ =
                prlimit(Pid::from_raw(init), rustix::process::Resource::Nproc, Rlimit { current: most, maximum: most });
        }
        // Even a program that ends at once can fill its temporary space, so that is opened before it starts.
        let started = Instant::now();
        while !handle.ends_within(Duration::ZERO) && started.elapsed() < LONGEST_SETUP {
            match Usage::open(init) {
                Err(error) if error.kind() == ErrorKind::NotFound => std::thread::sleep(Duration::from_millis(1)),
                opened => {
                    self.usage = opened.ok();
                    break;
                }
            }
        }
        self.init = Some((init, handle));
    }

    /// Measures the sandbox for as long as `follow` takes, which must be until its end.
    pub fn during<T>(&mut self, follow: impl FnOnce() -> Result<T>) -> Result<T> {
        let (is_running, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let measure = move || {
                let mut pause = USUAL_PAUSE;
                while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    let started = Instant::now();
                    self.end_if_over();
                    // Thousands of processes take a while to read.
                    pause = (10 * started.elapsed()).clamp(USUAL_PAUSE, LONGEST_PAUSE);
                }
            };
            std::thread::Builder::new().spawn_scoped(scope, measure).cannot("start a thread")?;
            let _is_running = is_running;
            follow()
        })
    }

    /// For a sandbox that has ended.
    pub fn reached(self) -> Option<Limit> {
        let reached = self.cgroups.iter().find_map(Cgroup::reached).or(self.seen_at).or_else(|| self.filled());
        // Removing its cgroups takes about a millisecond, for which nobody need wait.
        let _ = std::thread::Builder::new().spawn(move || drop(self));
        reached
    }

    fn end_if_over(&mut self) {
        let Some((init, handle)) = &self.init else { return };
        if self.usage.is_none() {
            self.usage = Usage::open(*init).ok();
        }
        let over = Resource::ALL.into_iter().filter_map(|it| self.measured(it)).find(|limit| self.is_over(*limit));
        if over.is_some() {
            let _ = pidfd_send_signal(handle, Signal::KILL);
        }
        self.seen_at = over.or(self.seen_at).or_else(|| self.filled());
    }

    fn is_over(&self, Limit { resource, most }: Limit) -> bool {
        self.usage.as_ref().is_some_and(|usage| match resource {
            Resource::Memory => usage.has_more_memory_than(most),
            Resource::Processes => usage.processes() > most,
            Resource::TemporarySpace => usage.temporary_spaces().any(|space| space.used > most),
        })
    }

    fn filled(&self) -> Option<Limit> {
        let limit = self.limits.on(Resource::TemporarySpace)?;
        self.usage.as_ref()?.temporary_spaces().any(|space| space.is_full || space.used > limit.most).then_some(limit)
    }
}

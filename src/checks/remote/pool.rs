//! The workers that are alive. One is kept for as long as jobs come, since starting it is slow, and no longer, since
//! it holds a place in a cluster.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::launch::Launch;
use super::protocol::Machine;
use crate::config::{Config, Executor};
use crate::model::{Hash, Placement};
use crate::os::{self, Env, Monitor, Stop, lock};
use crate::{Problem, Result};

/// Long enough for the jobs that one result leads to.
const LINGER: Duration = Duration::from_secs(2);
/// How often a waiter looks for something better, and idle workers are looked over.
const TICK: Duration = Duration::from_millis(200);
/// After a failure to start one more worker, while others are at work.
const PAUSE: Duration = Duration::from_secs(1);
/// A job gives an executor up when so many starts have failed. The second may be on another node.
const MOST_FAILURES: u64 = 2;
const TIME_TO_CLOSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct WorkerPool {
    groups: Mutex<HashMap<Hash, Arc<Group>>>,
    /// How many of the executors' commands are running.
    commands: Arc<Monitor<usize>>,
}

/// The workers that can stand in for each other.
pub(super) struct Group {
    pub launch: Launch,
    state: Monitor<State>,
    commands: Arc<Monitor<usize>>,
}

#[derive(Default)]
struct State {
    /// The one that was used last is last.
    idle: Vec<(Worker, Instant)>,
    /// The environment of each that is at work.
    busy: Vec<Hash>,
    /// What calls off each start that is under way.
    starts: Vec<Stop>,
    waiting_jobs: usize,
    last_wanted: Option<Instant>,
    failures: u64,
    last_failure: Option<(Problem, Instant)>,
    is_tended: bool,
}

pub(super) struct Worker {
    pub connection: Connection,
    pub placement: Placement,
    pub environment: Hash,
}

/// A worker that one job has. Dropping it hands the worker back, unless it has been taken out for good.
pub(super) struct Lease {
    pub group: Arc<Group>,
    pub worker: Option<Worker>,
    pub environment: Hash,
}

/// Counts one command for as long as it lives.
struct Counted(Arc<Monitor<usize>>);

impl Counted {
    fn among(commands: &Arc<Monitor<usize>>) -> Self {
        *commands.lock() += 1;
        Self(commands.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        *self.0.lock() -= 1;
        self.0.notify();
    }
}

impl WorkerPool {
    pub(super) fn group(&self, launch: Launch) -> Arc<Group> {
        let mut groups = lock(&self.groups);
        // Whatever is under way in a group holds it.
        groups.retain(|id, group| *id == launch.id || Arc::strong_count(group) > 1);
        let new = |launch| Arc::new(Group { launch, state: Monitor::default(), commands: self.commands.clone() });
        groups.entry(launch.id.clone()).or_insert_with(|| new(launch)).clone()
    }

    /// Starts one worker of an executor, which tries its sandbox, and lets it go.
    pub fn probe(&self, name: &str, settings: &Executor, config: &Config, env: &Env) -> Result<Placement> {
        Ok(self.group(Launch::new(name, settings, config, env)).start_worker(&Stop::new()?)?.placement)
    }

    /// Lets all workers go that have no job, and gives the engines a moment to clear up after them.
    pub fn close(&self) {
        for group in lock(&self.groups).values() {
            let mut state = group.state.lock();
            state.idle.clear();
            state.starts.iter().for_each(Stop::request);
        }
        let began = Instant::now();
        let mut commands = self.commands.lock();
        while *commands > 0 && began.elapsed() < TIME_TO_CLOSE {
            commands = self.commands.wait_at_most(commands, None, TICK);
        }
    }
}

impl Group {
    /// Whether a worker with this environment is alive. Of any other we cannot know that it is still the same.
    pub fn has_worker_with(&self, environment: &Hash) -> bool {
        let state = self.state.lock();
        state.busy.contains(environment) || state.idle.iter().any(|(worker, _)| worker.environment == *environment)
    }

    /// Takes the first worker that is free, be it a new one or another job's. Nothing once `has_found_better`.
    pub fn lease(self: &Arc<Self>, stop: &Stop, has_found_better: &mut dyn FnMut() -> bool) -> Result<Option<Lease>> {
        let mut state = self.state.lock();
        state.waiting_jobs += 1;
        let earlier_failures = state.failures;
        let outcome = loop {
            if stop.is_requested() {
                break Err(Problem::stopped("the check"));
            }
            if let Some((worker, _)) = state.idle.pop() {
                let environment = worker.environment.clone();
                state.busy.push(environment.clone());
                break Ok(Some(Lease { group: self.clone(), worker: Some(worker), environment }));
            }
            let is_hopeless = state.failures - earlier_failures >= MOST_FAILURES && state.busy.is_empty();
            let is_pausing = |(_, time): &(Problem, Instant)| !state.busy.is_empty() && time.elapsed() < PAUSE;
            match &state.last_failure {
                Some((problem, _)) if is_hopeless && state.starts.is_empty() => break Err(problem.clone()),
                Some(failure) if is_hopeless || is_pausing(failure) => {}
                _ if state.starts.len() >= state.waiting_jobs => {}
                _ => match self.begin_start(&mut state) {
                    Ok(()) => {}
                    Err(problem) => break Err(problem),
                },
            }
            if has_found_better() {
                break Ok(None);
            }
            state = self.state.wait_at_most(state, Some(stop), TICK);
        };
        state.waiting_jobs -= 1;
        state.last_wanted = Some(Instant::now());
        outcome
    }

    fn begin_start(self: &Arc<Self>, state: &mut State) -> Result<()> {
        let stop = Stop::new()?;
        let (group, own_stop) = (self.clone(), stop.clone());
        std::thread::Builder::new().spawn(move || group.start_and_offer(&own_stop))?;
        state.starts.push(stop);
        if !state.is_tended {
            let group = self.clone();
            std::thread::Builder::new().spawn(move || group.tend())?;
            state.is_tended = true;
        }
        Ok(())
    }

    fn start_and_offer(&self, stop: &Stop) {
        let began = Instant::now();
        let started = self.start_worker(stop);
        tracing::debug!(executor = self.launch.name, duration = ?began.elapsed(), failure = ?started.as_ref().err());
        let mut state = self.state.lock();
        state.starts.retain(|other| other != stop);
        match started {
            _ if stop.is_requested() => {}
            Ok(worker) => state.idle.push((worker, Instant::now())),
            Err(problem) => {
                // Nobody is made to wait that long twice.
                state.failures += if began.elapsed() >= self.launch.settings.wait { MOST_FAILURES } else { 1 };
                state.last_failure = Some((problem, Instant::now()));
            }
        }
        self.state.notify();
    }

    fn start_worker(&self, stop: &Stop) -> Result<Worker> {
        // Each worker takes about ten descriptors.
        os::raise_open_file_limit();
        let Launch { name, settings, .. } = &self.launch;
        let mut connection = Connection::start(&self.launch, Counted::among(&self.commands))?;
        let Machine { platform, environment } = connection.open(&self.launch, stop)?;
        let environment = Hash::of(format!("{name} {platform} {environment}"));
        let placement = Placement {
            executor: Some(name.clone()),
            platform: Some(platform),
            executor_is_sandbox: settings.is_sandbox,
            worker_environment: Some(environment.clone()),
        };
        Ok(Worker { connection, placement, environment })
    }

    /// Lets go of what nobody wants, until nothing is left.
    fn tend(&self) {
        loop {
            std::thread::sleep(TICK);
            let mut state = self.state.lock();
            state.idle.retain(|(_, since)| since.elapsed() < LINGER);
            if state.waiting_jobs == 0 && state.last_wanted.is_none_or(|time| time.elapsed() >= LINGER) {
                state.starts.iter().for_each(Stop::request);
            }
            if state.idle.is_empty() && state.busy.is_empty() && state.starts.is_empty() {
                state.is_tended = false;
                return;
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.group.state.lock();
        if let Some(position) = state.busy.iter().position(|environment| *environment == self.environment) {
            state.busy.swap_remove(position);
        }
        let worker = self.worker.take().filter(|worker| !worker.connection.is_closed());
        state.idle.extend(worker.map(|worker| (worker, Instant::now())));
        self.group.state.notify();
    }
}

//! One run of the scenario, from its start to its landing, through as many blows as it takes.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::disks::Disk;
use super::points::{Grace, Ledger, Moment, Points};
use super::scenario;
use super::tracer::{Call, Tracer};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blow {
    Kill,
    FullDisk,
    PowerCut,
}

/// When blows fall. Trials may share one.
pub enum Schedule {
    /// At each of these points, once.
    At(BTreeSet<String>),
    /// Each so long after so many commits of a new daemon. The changes then work side by side.
    After(Vec<(u32, Duration)>),
}

pub struct Trial<'a> {
    blow: Blow,
    schedule: &'a Mutex<Schedule>,
    names: &'static [&'static str],
    /// It goes before the disk that it is on.
    world: World,
    disk: Disk,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    points: Points,
    ledger: Ledger,
    client: Option<i32>,
    has_moved_target: bool,
    /// From a blow until the user has dealt with it.
    is_down: bool,
    pub seen: BTreeSet<String>,
    pub struck: Vec<String>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for State {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The blows fell at: {:#?}", self.struck);
        }
    }
}

impl<'a> Trial<'a> {
    pub fn run(blow: Blow, schedule: &'a Mutex<Schedule>) -> State {
        let is_serial = matches!(*lock(schedule), Schedule::At(_));
        let (world, names) = (scenario::world(), &["first", "second", "third"][..if is_serial { 2 } else { 3 }]);
        scenario::write_plan(&world, names);
        let trial = Self { blow, schedule, names, disk: Disk::under(&world, blow), world, state: Mutex::default() };
        thread::scope(|scope| {
            let ((sender, receiver), trial) = (mpsc::sync_channel(1), &trial);
            let user = scope.spawn(move || {
                sender.send(Tracer::of_this_thread()).unwrap();
                trial.play_the_user();
            });
            let tracer = receiver.recv().unwrap();
            while !user.is_finished() {
                if let Some(call) = tracer.next().filter(|call| trial.attend(call)) {
                    tracer.let_go(call);
                }
            }
            // It cannot go on untraced.
            lock(&trial.state).kill(None);
        });
        assert_eq!(lock(&trial.state).ledger.faults, [""; 0]);
        scenario::assert_landed_once_and_whole(&trial.world, names);
        if blow != Blow::PowerCut {
            scenario::assert_tidy(&trial.world);
        }
        std::mem::take(&mut lock(&trial.state))
    }

    /// Says whether the call may go ahead.
    fn attend(&self, call: &Call) -> bool {
        let state = &mut *lock(&self.state);
        let Some(moment) = state.points.moment(call, &self.world.dir) else { return true };
        if state.is_down {
            // Every other time, something else takes whatever space comes free.
            if self.blow == Blow::FullDisk && state.is_harsh() {
                self.disk.fill();
            }
            // A program that outlived the daemon is held here, to be found.
            return self.blow == Blow::FullDisk || !matches!(moment, Moment::Mark { .. });
        }
        let name = state.points.name(&moment, &self.world.repo);
        let is_due = match (&mut *lock(self.schedule), &name) {
            (Schedule::At(points), Some(name)) => points.remove(name),
            _ => false,
        };
        state.seen.extend(name.clone());
        if let Some(name) = name.filter(|_| is_due) {
            self.strike(state, name, call.process().filter(|_| call.about_caller("comm") == "git\n"));
            // A sandbox that is starting goes on, and has to be ended by other means.
            return self.blow == Blow::FullDisk || call.name == "prctl";
        }
        if matches!(&moment, Moment::Mark { what, key } if what == "end" && key == scenario::CUE)
            && !std::mem::replace(&mut state.has_moved_target, true)
        {
            scenario::move_the_target(&self.world);
        }
        state.ledger.note(&moment, self.blow == Blow::PowerCut, |key| match self.blow {
            _ if self.names.len() > 2 => None,
            // A verdict's findings get their numbers in a commit of their own.
            Blow::PowerCut => Some(Grace::Commits(if key.starts_with("review") { 2 } else { 1 })),
            _ if key.starts_with("builder") || key.starts_with("review") => Some(Grace::OneWrite),
            _ => Some(Grace::Commits(1)),
        });
        true
    }

    /// A `git` that is at work dies too, with its locks held.
    fn strike(&self, state: &mut State, name: String, git: Option<i32>) {
        state.struck.push(name);
        state.is_down = true;
        state.points.lose_track();
        state.ledger.interrupt();
        match self.blow {
            Blow::FullDisk => return self.disk.fill(),
            Blow::PowerCut => self.disk.cut_power(state.is_harsh()),
            Blow::Kill => {}
        }
        state.kill(git);
    }

    fn play_the_user(&self) {
        let (world, mut run) = (&self.world, None::<String>);
        let jobs = (self.names.len() - 1).to_string();
        loop {
            let start = ["run", "--plan", "../plan.toml", "--land", "--jobs", &jobs];
            let (status, told) = run.as_ref().map_or_else(|| self.command(&start), |id| self.command(&["resume", id]));
            if !lock(&self.state).is_down {
                return assert_eq!(status, Some(0), "{told}");
            }
            match self.blow {
                Blow::FullDisk => self.make_room(status, &told),
                _ => wait_for("all that the daemon started to end", || !self.is_anything_alive()),
            }
            self.disk.restore_power();
            run = run.or_else(|| world.status()["runs"][0]["id"].as_str().map(str::to_owned));
            lock(&self.state).is_down = false;
        }
    }

    /// Its exit status, and all that it printed.
    fn command(&self, args: &[&str]) -> (Option<i32>, String) {
        let mut output = File::from(rustix::fs::memfd_create("told", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
        let mut command = self.world.supervisor(args);
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output.try_clone().unwrap());
        let mut client = command.spawn().unwrap();
        lock(&self.state).client = Some(client.id() as i32);
        let mut delay = match &mut *lock(self.schedule) {
            Schedule::After(delays) => delays.pop(),
            Schedule::At(_) => None,
        };
        let (started, mut counted) = (Instant::now(), None);
        let status = loop {
            thread::sleep(Duration::from_millis(if delay.is_some() { 1 } else { 5 }));
            let state = &mut *lock(&self.state);
            if let Some(status) = client.try_wait().unwrap() {
                state.client = None;
                break status;
            }
            if state.points.daemon.is_some()
                && delay.is_some_and(|(commits, _)| state.points.commits_of_daemon >= commits)
            {
                counted.get_or_insert_with(Instant::now);
            }
            if let Some(delay) = delay.take_if(|(_, time)| counted.is_some_and(|at| at.elapsed() >= *time)) {
                self.strike(state, format!("{delay:?}"), None);
            } else if started.elapsed() > Duration::from_secs(300) {
                client.kill().unwrap();
            }
        };
        if let Schedule::After(delays) = &mut *lock(self.schedule) {
            delays.extend(delay);
        }
        output.flush().and_then(|()| output.rewind()).unwrap();
        (status.code(), std::io::read_to_string(output).unwrap())
    }

    fn make_room(&self, status: Option<i32>, told: &str) {
        let (is_harsh, count) = Some(lock(&self.state)).map(|state| (state.is_harsh(), state.struck.len())).unwrap();
        if status != Some(0) {
            assert!(status == Some(2) && told.contains(" is full") && told.contains("Free some space"), "{told}");
        }
        if !is_harsh {
            scenario::assert_not_half_landed(&self.world, self.names);
        }
        // Mostly the same daemon goes on.
        if count % 3 == 0 || status == Some(0) {
            lock(&self.state).kill(None);
            wait_for("all that the daemon started to end", || !self.is_anything_alive());
        }
        lock(&self.state).is_down = false;
        self.disk.free();
    }

    fn is_anything_alive(&self) -> bool {
        let dir = self.world.dir.to_str().unwrap();
        fs::read_dir("/proc").unwrap().flatten().any(|process| {
            fs::read(process.path().join("cmdline")).is_ok_and(|line| String::from_utf8_lossy(&line).contains(dir))
        })
    }
}

impl State {
    fn is_harsh(&self) -> bool {
        self.struck.last().is_some_and(|name| (name.len() + self.struck.len()).is_multiple_of(2))
    }

    /// The client goes first, or it might start another daemon.
    fn kill(&mut self, also: Option<i32>) {
        for pid in [self.client.take(), self.points.daemon.take(), also].into_iter().flatten() {
            let _ = kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL);
        }
    }
}

//! Counting the responses of an agent's process as they come, and stopping it when its run's budget is used up.
//!
//! The journal knows how many tokens each response has had, and only what is new is recorded. So the same response
//! may be read from stdout, from a transcript, and again after a resume or a crash.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::desk::Desk;
use super::tally::Tally;
use super::usage_files::UsageFiles;
use super::witness::Witness;
use super::{Engine, lock};
use crate::agents::usage::{self, Reader, Reading, Response};
use crate::config::Prices;
use crate::model::*;
use crate::process::{Fenced, Notifier, Room, Stop};
use crate::workflow::budget;
use crate::{Problem, Result};

/// How soon a quiet session learns that another has used the budget up. Its own next line tells it at once.
const REST: Duration = Duration::from_secs(1);
/// Between looks at files that cannot be watched.
const TICK: Duration = Duration::from_millis(100);
/// Between looks at watched files, since a watch misses writes through a mapping or another link.
const WATCHED_TICK: Duration = Duration::from_secs(10);

pub struct Meter {
    engine: Arc<Engine>,
    stream: StreamId,
    name: ChangeName,
    /// The session that started the process.
    pub start: SessionStart,
    /// Reads the same lines for what the agent did.
    pub witness: Witness,
    prices: Prices,
    is_over: AtomicBool,
    state: Mutex<State>,
}

struct State {
    files: UsageFiles,
    reader: Reader,
    tally: Tally,
}

/// A meter at work. Dropping it ends that.
pub struct Following(pub Arc<Meter>);

impl Drop for Following {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

impl Meter {
    pub fn new(desk: &Desk, start: &SessionStart, prices: Prices, secrets: Vec<String>) -> Self {
        let state = State {
            files: UsageFiles::under(start.home.clone(), usage::directory(start.agent_kind)),
            reader: Reader::new(start.agent_kind),
            tally: Tally::new(&desk.name, start.model.clone(), secrets.clone()),
        };
        Self {
            engine: desk.engine.clone(),
            stream: desk.claim.stream.clone(),
            name: desk.name.clone(),
            start: start.clone(),
            witness: Witness::new(desk, start, secrets),
            prices,
            is_over: AtomicBool::new(false),
            state: Mutex::new(state),
        }
    }

    /// Clears what an earlier session of a `command` agent reported, which would count as the next one's.
    pub fn prepare(room: &Room, kind: AgentKind) -> Result<()> {
        // Made now, so that it can be watched from the first response on.
        room.write(Room::HOME, &format!("{}/.metered", usage::directory(kind)), "")?;
        Ok(Fenced::open(&room.part(Room::HOME))?.remove(Path::new(usage::COMMAND_FILE))?)
    }

    /// Follows a process that is about to start. `stop` ends it, if it can outlive the change's claim.
    pub fn follow(self, stop: Option<Stop>) -> Result<Following> {
        self.sweep(None)?;
        lock(&self.state).tally.begin();
        let meter = Arc::new(self);
        let following = Following(meter.clone());
        std::thread::Builder::new().spawn(move || match meter.await_overrun() {
            Ok(None) => {}
            Ok(Some(problem)) => meter.cut_off(Halt::Waiting(problem), stop.as_ref()),
            // What cannot be counted cannot be kept within a budget.
            Err(problem) => meter.cut_off(Halt::Broken(problem), stop.as_ref()),
        })?;
        Ok(following)
    }

    /// Counts until the process must stop, and says why. Nothing if it ends first.
    fn await_overrun(&self) -> Result<Option<Problem>> {
        let (notifier, mut due) = (Notifier::new(), Instant::now());
        while !self.is_over.load(Ordering::Relaxed) {
            if due <= Instant::now() {
                let is_watched = self.sweep(Some(&notifier))?;
                due = Instant::now() + if is_watched { WATCHED_TICK } else { TICK };
            }
            if let Some(problem) = self.overrun()? {
                return Ok(Some(problem));
            }
            if !notifier.changes(REST.min(due.saturating_duration_since(Instant::now()))).is_empty() {
                due = Instant::now();
            }
        }
        Ok(None)
    }

    /// Records what is new in the agent's files. Says whether `notifier` will tell of more.
    fn sweep(&self, notifier: Option<&Notifier>) -> Result<bool> {
        let State { files, reader, tally } = &mut *lock(&self.state);
        let is_watched = files.new_lines(notifier, |place, line| {
            self.witness.read(place, line);
            for mut reading in reader.read(line) {
                if let Reading::Response(Response { id, .. }) = &mut reading
                    && id.is_empty()
                {
                    *id = format!("{} {place} {line}", self.start.session);
                }
                tally.note(reading);
            }
        });
        self.record(tally).and_then(|()| self.witness.record()).map(|()| is_watched)
    }

    /// Records what a headless CLI prints, which can be ahead of its files.
    pub fn hear(&self, stdout: &str) -> Result<()> {
        self.witness.hear(stdout)?;
        let mut state = lock(&self.state);
        let State { reader, tally, .. } = &mut *state;
        if self.start.agent_kind != AgentKind::Command {
            reader.read(stdout).into_iter().for_each(|reading| tally.note(reading));
        }
        if tally.has_news() {
            self.record(tally)?;
            drop(state);
            self.overrun()?.into_iter().for_each(|problem| self.cut_off(Halt::Waiting(problem), None));
        }
        Ok(())
    }

    fn record(&self, tally: &mut Tally) -> Result<()> {
        if !tally.has_news() {
            return Ok(());
        }
        let mut books = self.engine.books();
        let stream = books.stream(&self.stream)?;
        let news = tally.news(stream, stream.turn_of(&self.name, &self.start), &self.prices);
        if !news.is_empty() {
            let events = news.iter().map(|event| (Some(self.name.clone()), event.clone()));
            self.engine.append(&mut books, &self.stream, events.collect())?;
        }
        tally.mark_recorded(news);
        Ok(())
    }

    /// Why the process must stop now, if it must.
    fn overrun(&self) -> Result<Option<Problem>> {
        let tally = &mut lock(&self.state).tally;
        if self.start.agent_kind == AgentKind::Command && !tally.has_responded() {
            return Ok(None);
        }
        let mut books = self.engine.books();
        let purse = books.purse(&self.stream)?;
        let counts = purse.budget().is_some_and(|budget| budget.counts(self.start.is_subscription));
        let problem = budget::used_up(&purse).filter(|_| counts);
        Ok(if tally.may_go_on(problem.is_some()) { None } else { problem })
    }

    fn cut_off(&self, why: Halt, stop: Option<&Stop>) {
        let books = self.engine.books();
        if self.is_over.load(Ordering::Relaxed) {
            return;
        }
        let is_claimed = books.claims.get(&self.name).map(|claim| claim.interrupt(why)).is_some();
        drop(books);
        stop.into_iter().for_each(Stop::request);
        if !is_claimed {
            self.engine.close_terminal(&self.name);
        }
    }

    /// An interface reports the end of a turn before it has saved it, so this waits at most `time` for that.
    /// Gives the end of the usage limit that the turn met, if it met one.
    pub fn await_end_of_turn(&self, time: Duration) -> Result<Option<Timestamp>> {
        let started = Instant::now();
        loop {
            self.sweep(None)?;
            let mut state = lock(&self.state);
            if state.tally.take_end_of_turn() || state.tally.resets_at.is_some() || started.elapsed() >= time {
                return Ok(state.tally.resets_at.take());
            }
            drop(state);
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Records the rest, after the process has ended.
    pub fn close(&self) -> Result<()> {
        self.is_over.store(true, Ordering::Relaxed);
        self.sweep(None)?;
        let tally = &mut lock(&self.state).tally;
        tally.note_remainder(&self.start.session);
        self.record(tally)
    }
}

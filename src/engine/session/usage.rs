//! Counting the responses of an agent's process as they come, and stopping it when its run's budget is used up.
//!
//! The journal knows how many tokens each response has had, and only what is new is recorded. So the same response
//! may be read from stdout, from a transcript, and again after a resume or a crash.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::redactor::Redactor;
use super::tool_log::ToolLog;
use super::usage_files::UsageFiles;
use super::usage_totals::UsageTotals;
use crate::agents::{self, AgentEvent, AgentOutput, Decoder, Response};
use crate::config::Prices;
use crate::engine::claimed::ClaimedChange;
use crate::engine::{Engine, lock};
use crate::model::*;
use crate::os::{FileWatcher, SafeDir, Stop};
use crate::sandbox::SandboxDirs;
use crate::workflow::budget;
use crate::{Problem, Result};

/// How soon a quiet session learns that another has used the budget up. Its own next line tells it at once.
const REST: Duration = Duration::from_secs(1);
/// Between looks at files that cannot be watched.
const TICK: Duration = Duration::from_millis(100);
/// Between looks at watched files, since a watch misses writes through a mapping or another link.
const WATCHED_TICK: Duration = Duration::from_secs(10);

pub struct UsageMeter {
    engine: Arc<Engine>,
    stream: StreamId,
    name: ChangeName,
    /// The session that started the process.
    pub start: SessionStart,
    /// Reads the same lines for what the agent did.
    pub tool_log: ToolLog,
    prices: Prices,
    is_over: AtomicBool,
    state: Mutex<State>,
}

struct State {
    files: UsageFiles,
    reader: Box<dyn Decoder>,
    tally: UsageTotals,
}

/// A meter at work. Dropping it ends that.
pub struct Following(pub Arc<UsageMeter>);

impl Drop for Following {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

impl UsageMeter {
    pub fn new(claimed: &ClaimedChange, start: &SessionStart, prices: Prices, redactor: Redactor) -> Self {
        let state = State {
            files: UsageFiles::under(start.home.clone(), agents::adapter(start.agent_kind).log_dir()),
            reader: agents::adapter(start.agent_kind).decoder(start),
            tally: UsageTotals::new(&claimed.name, start.model.clone(), redactor.clone()),
        };
        Self {
            engine: claimed.engine.clone(),
            stream: claimed.claim.stream.clone(),
            name: claimed.name.clone(),
            start: start.clone(),
            tool_log: ToolLog::new(claimed, start, redactor),
            prices,
            is_over: AtomicBool::new(false),
            state: Mutex::new(state),
        }
    }

    /// Clears what an earlier session of a `command` agent reported, which would count as the next one's.
    pub fn prepare(room: &SandboxDirs, kind: AgentKind) -> Result<()> {
        // Made now, so that it can be watched from the first response on.
        room.write(SandboxDirs::HOME, &format!("{}/.metered", agents::adapter(kind).log_dir()), "")?;
        if let Some(log) = agents::adapter(kind).single_session_log() {
            SafeDir::open(&room.part(SandboxDirs::HOME))?.remove(Path::new(log))?;
        }
        Ok(())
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
        let (notifier, mut due) = (FileWatcher::new(), Instant::now());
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
    fn sweep(&self, notifier: Option<&FileWatcher>) -> Result<bool> {
        let State { files, reader, tally } = &mut *lock(&self.state);
        let is_watched = files.new_lines(notifier, |place, line| {
            let events = reader.decode(AgentOutput::Log { offset: place, line });
            self.tool_log.note(&events);
            for mut reading in events {
                if let AgentEvent::Response(Response { id, .. }) = &mut reading
                    && id.is_empty()
                {
                    *id = format!("{} {place} {line}", self.start.session);
                }
                tally.note(&reading);
            }
        });
        self.record(tally).and_then(|()| self.tool_log.record()).map(|()| is_watched)
    }

    /// Records what a headless CLI prints, which can be ahead of its files.
    pub fn hear(&self, events: &[AgentEvent]) -> Result<()> {
        self.tool_log.hear(events)?;
        let mut state = lock(&self.state);
        let State { tally, .. } = &mut *state;
        for event in events {
            tally.note(event);
        }
        if tally.has_news() {
            self.record(tally)?;
            drop(state);
            self.overrun()?.into_iter().for_each(|problem| self.cut_off(Halt::Waiting(problem), None));
        }
        Ok(())
    }

    fn record(&self, tally: &mut UsageTotals) -> Result<()> {
        if !tally.has_news() {
            return Ok(());
        }
        let mut store = self.engine.store.lock();
        let stream = store.stream(&self.stream)?;
        let news = tally.news(stream, stream.turn_of(&self.name, &self.start), &self.prices);
        if !news.is_empty() {
            let events = news.iter().map(|event| (Some(self.name.clone()), event.clone()));
            store.append(&self.stream, events.collect())?;
        }
        tally.mark_recorded(news);
        Ok(())
    }

    /// Why the process must stop now, if it must.
    fn overrun(&self) -> Result<Option<Problem>> {
        let tally = &mut lock(&self.state).tally;
        if !agents::adapter(self.start.agent_kind).capabilities().always_reports_usage && !tally.has_responded() {
            return Ok(None);
        }
        let mut store = self.engine.store.lock();
        let shared_budget = store.shared_budget(&self.stream)?;
        let counts = shared_budget.budget().is_some_and(|budget| budget.counts(self.start.is_subscription));
        let problem = budget::used_up(&shared_budget).filter(|_| counts);
        Ok(if tally.may_go_on(problem.is_some()) { None } else { problem })
    }

    fn cut_off(&self, why: Halt, stop: Option<&Stop>) {
        let store = self.engine.store.lock();
        if self.is_over.load(Ordering::Relaxed) {
            return;
        }
        let is_claimed = store.claim_on(&self.name).map(|claim| claim.interrupt(why)).is_some();
        drop(store);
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

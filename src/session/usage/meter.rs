//! Counting the responses of an agent's process as they come, and stopping it when its run's budget is used up.
//!
//! The journal knows how many tokens each response has had, and only what is new is recorded. So the same response
//! may be read from stdout, from a transcript, and again after a resume or a crash.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::files::{Coverage, LogFiles};
use super::totals::UsageTotals;
use crate::agents::{self, AgentEvent, AgentOutput, Decoder, Response};
use crate::config::Prices;
use crate::journal::Blobs;
use crate::model::{AgentKind, Halt, SessionStart};
use crate::os::{FileWatcher, Monitor, SafeDir, Stop};
use crate::sandbox::SandboxDirs;
use crate::session::redactor::Redactor;
use crate::session::tool_log::ToolLog;
use crate::store::{LockedStore, Recorder};
use crate::workflow::budget;
use crate::{Problem, Result};

/// How soon a quiet session learns that another has used the budget up. Its own next line tells it at once.
const REST: Duration = Duration::from_secs(1);
/// Between reads of files that cannot be watched.
const UNWATCHED_INTERVAL: Duration = Duration::from_millis(100);
/// Between reads of watched files, since a watch misses writes through a mapping or another link.
const WATCHED_INTERVAL: Duration = Duration::from_secs(10);

pub struct UsageMeter {
    recorder: Recorder,
    /// The session that started the process.
    start: SessionStart,
    /// Gets the same events, for what the agent did.
    pub(in crate::session) tool_log: ToolLog,
    prices: Prices,
    /// Requested when there is no more reason to follow the process.
    ended: Stop,
    state: Monitor<State>,
}

struct State {
    files: LogFiles,
    decoder: Box<dyn Decoder>,
    totals: UsageTotals,
}

/// A meter at work. Dropping it ends that.
pub struct Metering(Arc<UsageMeter>);

impl Metering {
    pub fn meter(&self) -> &Arc<UsageMeter> {
        &self.0
    }
}

impl Drop for Metering {
    fn drop(&mut self) {
        self.0.ended.request();
    }
}

/// What the meter found when it cut a process off.
#[derive(PartialEq)]
pub enum ClaimState {
    Interrupted,
    /// An interactive agent stays open while nobody works on its change.
    Unclaimed,
}

impl UsageMeter {
    pub fn new(
        recorder: Recorder,
        blobs: Blobs,
        start: &SessionStart,
        prices: Prices,
        redactor: Redactor,
    ) -> Result<Self> {
        let adapter = agents::adapter(start.agent_kind);
        let state = State {
            files: LogFiles::under(start.home.clone(), adapter.log_dir()),
            decoder: adapter.decoder(start),
            totals: UsageTotals::new(&recorder.name, start.model.clone(), redactor.clone()),
        };
        Ok(Self {
            tool_log: ToolLog::new(recorder.clone(), blobs, start.clone(), redactor),
            recorder,
            start: start.clone(),
            prices,
            ended: Stop::new()?,
            state: Monitor::new(state),
        })
    }

    /// Must come before the session is in the journal, or recovery would count an earlier session's log as its own.
    pub fn prepare_home(dirs: &SandboxDirs, kind: AgentKind) -> Result<()> {
        let adapter = agents::adapter(kind);
        // Made now, so that it can be watched from the first response on.
        dirs.write(SandboxDirs::HOME, &format!("{}/.metered", adapter.log_dir()), "")?;
        if let Some(log) = adapter.single_session_log() {
            SafeDir::open(&dirs.part(SandboxDirs::HOME))?.remove(Path::new(log))?;
        }
        Ok(())
    }

    /// Follows a process that is about to start. If that must stop, the change's claim is interrupted, and then
    /// `on_cut_off` is called.
    pub(in crate::session) fn start(self, on_cut_off: impl Fn(ClaimState) + Send + Sync + 'static) -> Result<Metering> {
        self.read_logs(None)?;
        self.state.lock().totals.begin();
        let metering = Metering(Arc::new(self));
        let meter = metering.meter().clone();
        std::thread::Builder::new().spawn(move || {
            let why = match meter.follow_logs() {
                Ok(None) => return,
                Ok(Some(problem)) => Halt::Waiting(problem),
                // What cannot be counted cannot be kept within a budget.
                Err(problem) => Halt::Broken(problem),
            };
            if let Some(claim) = meter.cut_off(why) {
                on_cut_off(claim);
            }
        })?;
        Ok(metering)
    }

    /// Counts until the process must stop, and says why. Nothing if it ends first.
    fn follow_logs(&self) -> Result<Option<Problem>> {
        let watcher = FileWatcher::new();
        let mut due = Instant::now();
        while !self.ended.is_requested() {
            if due <= Instant::now() {
                due = Instant::now()
                    + match self.read_logs(Some(&watcher))? {
                        Coverage::Watched => WATCHED_INTERVAL,
                        Coverage::NeedsPolling => UNWATCHED_INTERVAL,
                    };
            }
            if let Some(problem) = self.overrun(&mut self.state.lock().totals, &mut self.recorder.lock())? {
                return Ok(Some(problem));
            }
            if !watcher.changes(REST.min(due.saturating_duration_since(Instant::now()))).is_empty() {
                due = Instant::now();
            }
        }
        Ok(None)
    }

    /// Records what is new in the agent's files.
    fn read_logs(&self, watcher: Option<&FileWatcher>) -> Result<Coverage> {
        let State { files, decoder, totals } = &mut *self.state.lock();
        let coverage = files.new_lines(watcher, |offset, line| {
            let events = decoder.decode(AgentOutput::Log { offset, line });
            self.tool_log.note(&events);
            for mut event in events {
                if let AgentEvent::Response(Response { id, .. }) = &mut event
                    && id.is_empty()
                {
                    *id = format!("{} {offset} {line}", self.start.session);
                }
                totals.note(&event);
            }
        });
        self.record(totals)?;
        self.tool_log.record()?;
        Ok(coverage)
    }

    /// Records what a headless agent prints, which can be ahead of its files.
    pub(in crate::session) fn record_stdout(&self, events: &[AgentEvent]) -> Result<()> {
        self.tool_log.note(events);
        self.tool_log.record()?;
        let totals = &mut self.state.lock().totals;
        for event in events {
            totals.note(event);
        }
        if totals.has_unrecorded() {
            self.record(totals)?;
            let overrun = self.overrun(totals, &mut self.recorder.lock())?;
            if let Some(problem) = overrun {
                self.cut_off(Halt::Waiting(problem));
            }
        }
        Ok(())
    }

    fn record(&self, totals: &mut UsageTotals) -> Result<()> {
        if !totals.has_unrecorded() {
            return Ok(());
        }
        let Recorder { stream: id, name, .. } = &self.recorder;
        let mut store = self.recorder.lock();
        let stream = store.stream(id)?;
        let events = totals.unrecorded_events(stream, stream.turn_of(name, &self.start), &self.prices);
        if !events.is_empty() {
            store.append_for(id, name, events.clone())?;
        }
        totals.mark_recorded(&events);
        Ok(())
    }

    /// Why the process must stop now, if it must.
    fn overrun(&self, totals: &mut UsageTotals, store: &mut LockedStore) -> Result<Option<Problem>> {
        if !agents::adapter(self.start.agent_kind).capabilities().always_reports_usage && !totals.has_responded() {
            return Ok(None);
        }
        let shared_budget = store.shared_budget(&self.recorder.stream)?;
        let counts = shared_budget.budget().is_some_and(|budget| budget.counts(self.start.is_subscription));
        let problem = budget::used_up(&shared_budget).filter(|_| counts);
        Ok(if totals.may_go_on(problem.is_some()) { None } else { problem })
    }

    /// Does nothing once the process has ended, since the claim may be that of later work by then.
    fn cut_off(&self, why: Halt) -> Option<ClaimState> {
        let store = self.recorder.lock();
        if self.ended.is_requested() {
            return None;
        }
        let Some(claim) = store.claim_on(&self.recorder.name) else { return Some(ClaimState::Unclaimed) };
        claim.interrupt(why);
        Some(ClaimState::Interrupted)
    }

    /// An interface reports the end of a turn before it has saved it, so this waits at most `time` for that.
    /// Gives the end of the usage limit that the turn met, if it met one.
    pub(in crate::session) fn await_end_of_turn(&self, time: Duration) -> Result<Option<Timestamp>> {
        let started = Instant::now();
        loop {
            self.read_logs(None)?;
            let mut state = self.state.lock();
            if state.totals.take_end_of_turn() || state.totals.resets_at.is_some() || started.elapsed() >= time {
                return Ok(state.totals.resets_at.take());
            }
            drop(state);
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Records the rest, after the process has ended.
    pub fn close(&self) -> Result<()> {
        self.ended.request();
        self.read_logs(None)?;
        let totals = &mut self.state.lock().totals;
        totals.note_remainder(&self.start.session);
        self.record(totals)
    }
}

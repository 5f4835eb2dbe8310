//! Counting the responses of an agent's process as they come, and stopping it when its run's budget is used up.
//!
//! The journal knows how many tokens each response has had, and only what is new is recorded. So the same response
//! may be read from stdout, from a transcript, and again after a resume or a crash.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::files::{Coverage, LogFiles};
use super::totals::UsageTotals;
use crate::agents::{self, AgentEvent, AgentOutput, Decoder, Response};
use crate::config::Prices;
use crate::journal::Blobs;
use crate::model::{AgentKind, Halt, RoleKind, SessionStart};
use crate::os::{FileWatcher, Monitor, SafeDir, Stop, lock};
use crate::sandbox::SandboxDirs;
use crate::session::redactor::Redactor;
use crate::session::tool_log::ToolLog;
use crate::store::{LockedStore, Recorder};
use crate::workflow::budget;
use crate::{Problem, Result};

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
        // Only a change in a file wakes the thread that watches the logs. If this fails, its timer ends it.
        let SessionStart { home, agent_kind, .. } = &self.0.start;
        let _ = SafeDir::open(home).and_then(|home| home.replace(&marker(*agent_kind), b""));
    }
}

/// An empty file of ours among the agent's logs.
fn marker(kind: AgentKind) -> PathBuf {
    Path::new(agents::adapter(kind).log_dir()).join(".metered")
}

/// What the meter found when it cut a process off.
#[derive(PartialEq)]
pub enum ClaimState {
    Interrupted,
    /// An interactive agent stays open while nobody works on its change.
    Unclaimed,
}

enum Followed {
    ToTheEnd,
    OverBudget(Problem),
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
        // Its directory is made now, so that it can be watched from the first response on.
        dirs.write(SandboxDirs::HOME, &marker(kind).to_string_lossy(), "")?;
        if let Some(log) = agents::adapter(kind).single_session_log() {
            SafeDir::open(&dirs.part(SandboxDirs::HOME))?.remove(Path::new(log))?;
        }
        Ok(())
    }

    /// Follows a process that is about to start. If that must stop, the change's claim is interrupted, and then
    /// `on_cut_off` is called.
    pub(in crate::session) fn start(self, on_cut_off: impl FnOnce(ClaimState) + Send + 'static) -> Result<Metering> {
        self.note_logs(None)?;
        // Any logs in a throwaway home were brought from another, under which their calls are on record.
        if self.start.role_kind != RoleKind::Writer {
            self.tool_log.pass_over();
        }
        self.tool_log.record()?;
        self.state.lock().totals.begin();
        let metering = Metering(Arc::new(self));
        let on_cut_off = Arc::new(Mutex::new(Some(on_cut_off)));
        for follow in [Self::follow_logs, Self::follow_budget] {
            let meter = metering.meter().clone();
            let on_cut_off = on_cut_off.clone();
            std::thread::Builder::new().spawn(move || {
                let why = match follow(&meter) {
                    Ok(Followed::ToTheEnd) => return,
                    Ok(Followed::OverBudget(problem)) => Halt::Waiting(problem),
                    // What cannot be counted cannot be kept within a budget.
                    Err(problem) => Halt::Broken(problem),
                };
                let on_cut_off = lock(&on_cut_off).take();
                if let Some(on_cut_off) = on_cut_off
                    && let Some(claim) = meter.cut_off(why)
                {
                    on_cut_off(claim);
                }
            })?;
        }
        Ok(metering)
    }

    fn follow_logs(&self) -> Result<Followed> {
        let watcher = FileWatcher::new();
        while !self.ended.is_requested() {
            let interval = match self.read_logs(Some(&watcher))? {
                Coverage::Watched => WATCHED_INTERVAL,
                Coverage::NeedsPolling => UNWATCHED_INTERVAL,
            };
            if let Some(problem) = self.overrun(&mut self.state.lock().totals, &mut self.recorder.lock())? {
                return Ok(Followed::OverBudget(problem));
            }
            // The end may have come before the watch was set.
            if !self.ended.is_requested() {
                watcher.changes(interval);
            }
        }
        Ok(Followed::ToTheEnd)
    }

    /// Other sessions can use the budget up while this one is quiet.
    fn follow_budget(&self) -> Result<Followed> {
        while !self.ended.is_requested() {
            let mut state = self.state.lock();
            let mut store = self.recorder.lock();
            if let Some(problem) = self.overrun(&mut state.totals, &mut store)? {
                return Ok(Followed::OverBudget(problem));
            }
            drop(state);
            drop(store.wait(Some(&self.ended)));
        }
        Ok(Followed::ToTheEnd)
    }

    /// Records what is new in the agent's files.
    fn read_logs(&self, watcher: Option<&FileWatcher>) -> Result<Coverage> {
        let coverage = self.note_logs(watcher)?;
        self.tool_log.record()?;
        Ok(coverage)
    }

    /// Records new responses, and only notes new tool calls.
    fn note_logs(&self, watcher: Option<&FileWatcher>) -> Result<Coverage> {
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
        self.state.notify();
        self.record(totals)?;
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
        if !self.start.agent_kind.always_reports_usage() && !totals.has_responded() {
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
    pub(in crate::session) fn await_end_of_turn(&self, time: Duration, stop: &Stop) -> Result<Option<Timestamp>> {
        let started = Instant::now();
        self.read_logs(None)?;
        let mut state = self.state.lock();
        while !state.totals.take_end_of_turn() && state.totals.resets_at.is_none() {
            if started.elapsed() >= time || stop.is_requested() {
                // The watch may have missed it.
                drop(state);
                self.read_logs(None)?;
                state = self.state.lock();
                state.totals.take_end_of_turn();
                break;
            }
            state = self.state.wait_at_most(state, Some(stop), time.saturating_sub(started.elapsed()));
        }
        Ok(state.totals.resets_at.take())
    }

    /// How many it has seen so far.
    pub(in crate::session) fn responses(&self) -> usize {
        self.state.lock().totals.responses()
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

//! One change's terminal, which outlasts the turns and the processes in it.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::Result;
use crate::agents::typing::Typing;
use crate::model::{Ending, SessionId};
use crate::os::{Stop, lock};
use crate::session::usage::UsageMeter;
use crate::terminal::{Console, Size};

/// How long the user's half-typed prompt holds ours back, from their last key.
const TYPING_PAUSE: Duration = Duration::from_secs(20);
/// While it does, since the console gives no signal when the user erases it.
const DRAFT_CHECK: Duration = Duration::from_millis(100);
/// The programs save their conversation a moment after they report the end of a turn.
pub const SAVING_TIME: Duration = Duration::from_secs(1);

pub struct Terminal {
    /// The session that opened it.
    pub id: SessionId,
    pub console: Arc<Console>,
    typing: Mutex<Typing>,
    turn: Mutex<Turn>,
    /// To be requested when the turn changes. Only the holder of the claim waits for that.
    turn_changed: Mutex<Option<Stop>>,
    process: Mutex<Option<Process>>,
}

pub struct Process {
    pub stop: Stop,
    pub thread: JoinHandle<()>,
    pub meter: Weak<UsageMeter>,
}

/// The latest turn, whoever began it.
#[derive(Clone, Default)]
pub struct Turn {
    pub conversation: Option<String>,
    pub answer: String,
    pub pause: Option<Pause>,
    /// Absent while the agent works.
    pub end: Option<TurnEnd>,
}

/// Why a turn that is not over waits for the user.
#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    /// They have broken it off. Their next prompt continues it.
    Interrupted,
    /// Its screen stands still, as it does at a question.
    Still,
}

#[derive(Clone)]
pub struct TurnEnd {
    at: Instant,
    pub ending: Result<Ending>,
}

impl TurnEnd {
    pub fn now(ending: Result<Ending>) -> Self {
        Self { at: Instant::now(), ending }
    }
}

impl Terminal {
    pub fn new(id: SessionId) -> Self {
        Self {
            id,
            console: Console::new(Size::new(40, 120), false),
            typing: Mutex::default(),
            turn: Mutex::default(),
            turn_changed: Mutex::default(),
            process: Mutex::default(),
        }
    }

    pub fn update(&self, change: impl FnOnce(&mut Turn)) {
        change(&mut lock(&self.turn));
        if let Some(changed) = lock(&self.turn_changed).take() {
            changed.request();
        }
    }

    /// The turn as it is, and a signal that it no longer is. That is a `Stop` so that it can end any kind of wait.
    pub fn watch_turn(&self) -> Result<(Turn, Stop)> {
        let changed = Stop::new()?;
        *lock(&self.turn_changed) = Some(changed.clone());
        Ok((lock(&self.turn).clone(), changed))
    }

    /// With all the keys that have been pressed so far.
    pub fn typing(&self) -> MutexGuard<'_, Typing> {
        let mut typing = lock(&self.typing);
        typing.press(&self.console.take_typed());
        typing
    }

    /// Waits while starting the program again would cut into the agent's work or the user's.
    pub fn wait_until_unused(&self, stop: &Stop) -> Result<()> {
        while self.is_running() && !stop.is_requested() {
            let (turn, changed) = self.watch_turn()?;
            let _forwarding = stop.forward_to(&changed);
            if turn.end.is_none() && turn.pause.is_none() {
                changed.is_requested_within(Duration::MAX);
            } else if self.is_user_typing() {
                changed.is_requested_within(DRAFT_CHECK);
            } else {
                break;
            }
        }
        Ok(())
    }

    fn is_user_typing(&self) -> bool {
        self.console.was_typed_in_within(TYPING_PAUSE) && self.typing().draft().is_some()
    }

    pub fn set_process(&self, process: Process) {
        *lock(&self.process) = Some(process);
    }

    pub fn is_running(&self) -> bool {
        lock(&self.process).as_ref().is_some_and(|process| !process.thread.is_finished())
    }

    pub fn meter(&self) -> Option<Arc<UsageMeter>> {
        lock(&self.process).as_ref()?.meter.upgrade()
    }

    pub fn end_process(&self) {
        let Some(process) = lock(&self.process).take() else { return };
        if !process.thread.is_finished() {
            // Nothing says when the conversation has been saved, and a stop must not lose it either.
            let since_turn = lock(&self.turn).end.as_ref().map_or(SAVING_TIME, |end| end.at.elapsed());
            std::thread::sleep(SAVING_TIME.saturating_sub(since_turn));
        }
        process.stop.request();
        let _ = process.thread.join();
    }
}

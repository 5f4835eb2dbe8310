//! The stdin of an agent that we talk with for the whole of its turn.

use std::io::{PipeWriter, Write};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use crate::os::Stop;
use crate::{Context, Result};

/// To save its conversation and exit, once its input has ended.
const TIME_TO_EXIT: Duration = Duration::from_secs(5);
/// To wind its turn up, once it has been told to.
const TIME_TO_STOP: Duration = Duration::from_secs(1);
/// An agent that asks this much without reading has the rest dropped.
const MOST_UNREAD: usize = 4096;

pub struct Dialogue {
    /// Absent once we have hung up.
    lines: Option<SyncSender<String>>,
    on_stop: Option<String>,
    deadline: Option<Instant>,
}

impl Dialogue {
    /// A thread writes, so that an agent which does not read cannot keep us from reading.
    pub fn start(mut stdin: PipeWriter, first: String) -> Result<Self> {
        let (lines, to_write) = mpsc::sync_channel::<String>(MOST_UNREAD);
        let write = move || to_write.into_iter().try_for_each(|line| stdin.write_all(line.as_bytes()));
        std::thread::Builder::new().spawn(write).cannot("start a thread")?;
        let dialogue = Self { lines: Some(lines), on_stop: None, deadline: None };
        dialogue.send(first);
        Ok(dialogue)
    }

    pub fn send(&self, line: String) {
        if let Some(lines) = &self.lines {
            // If it has gone, its exit says why.
            let _ = lines.try_send(line);
        }
    }

    pub fn send_on_stop(&mut self, line: String) {
        self.on_stop = Some(line);
    }

    pub fn hang_up(&mut self) {
        self.lines = None;
        self.deadline.get_or_insert(Instant::now() + TIME_TO_EXIT);
    }

    /// Passes a stop on, and tells whether the agent has had its time to end by itself.
    pub fn is_overdue(&mut self, stop: &Stop) -> bool {
        if stop.is_requested() {
            let Some(line) = self.on_stop.take() else {
                return self.deadline.is_none_or(|deadline| deadline <= Instant::now());
            };
            self.send(line);
            self.deadline = Some(Instant::now() + TIME_TO_STOP);
        }
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }
}

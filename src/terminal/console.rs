//! A terminal that we own, for a program that people step into.
//!
//! The program draws on an emulator, and viewers get the emulator's picture. So none of its control sequences
//! reaches a real terminal, the clipboard or tmux, and it runs the same whether anyone is looking or not.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use vt100::Parser;

use super::Size;
use super::frames::View;
use super::input::Input;
use super::requests::Requests;
use crate::os::{lock, tty};

const MOST_TYPED: usize = 1 << 20;
const LONGEST_WAIT_TO_TYPE: Duration = Duration::from_secs(10);
const FRAME: Duration = Duration::from_millis(12);
const SUSPEND_KEY: u8 = 0x1a;

pub struct Console {
    state: Mutex<State>,
    changed: Condvar,
    /// Only a shell can bring back what Ctrl-Z suspends.
    has_job_control: bool,
}

struct State {
    parser: Parser<Requests>,
    size: Size,
    master: Option<Arc<File>>,
    version: u64,
    is_closed: bool,
    typed: Vec<u8>,
    typed_at: Option<Instant>,
}

impl Console {
    pub fn new(size: Size, has_job_control: bool) -> Arc<Self> {
        let parser = Parser::new_with_callbacks(size.rows, size.columns, 0, Requests::default());
        let state =
            State { parser, size, master: None, version: 0, is_closed: false, typed: Vec::new(), typed_at: None };
        Arc::new(Self { state: Mutex::new(state), changed: Condvar::new(), has_job_control })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        state.version += 1;
        self.changed.notify_all();
    }

    /// Starts afresh, for the program on the other side of `master`, which must not block. Viewers stay.
    pub fn connect(&self, master: File) {
        self.update(|state| {
            state.parser.process(b"\x18\x1bc");
            state.master = Some(Arc::new(master));
            state.typed = Vec::new();
            state.typed_at = None;
            state.resize(state.size);
        });
    }

    pub fn draw(&self, output: &[u8]) {
        self.update(|state| {
            state.parser.process(output);
            let replies = std::mem::take(&mut state.parser.callbacks_mut().replies);
            if let Some(mut master) = state.master.as_deref()
                && !replies.is_empty()
            {
                // A program that asks and never reads loses its answers.
                let _ = master.write(&replies);
            }
        });
    }

    /// Shows lines of our own among the program's.
    pub fn interject(&self, lines: &str) {
        self.draw(format!("\n{lines}").replace('\n', "\r\n").as_bytes());
    }

    /// Sends the viewers away, after a last picture.
    pub fn close(&self) {
        self.update(|state| {
            state.is_closed = true;
            state.master = None;
        });
    }

    /// The scrollback and the screen as text, with colours as the only escape sequences.
    pub fn picture(&self) -> String {
        let state = self.state();
        let scrolled = state.parser.callbacks().scrolled.iter().map(|row| format!("{row}\x1b[m\n"));
        scrolled.chain([state.parser.screen().contents_formatted_basic()]).collect()
    }

    pub fn screen_text(&self) -> String {
        self.state().parser.screen().contents()
    }

    /// The keys that people have pressed since the last call.
    pub fn take_typed(&self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.state().typed)).into_owned()
    }

    pub fn was_typed_in_within(&self, time: Duration) -> bool {
        self.state().typed_at.is_some_and(|at| at.elapsed() < time)
    }

    fn type_in(&self, mut keys: Vec<u8>, size: Size) {
        keys.retain(|&key| self.has_job_control || key != SUSPEND_KEY);
        let mut master = None;
        self.update(|state| {
            // With several viewers, the one who types has the size.
            state.resize(size);
            if !keys.is_empty() {
                state.typed.drain(..state.typed.len().saturating_sub(MOST_TYPED));
                state.typed.extend(&keys);
                state.typed_at = Some(Instant::now());
                master = state.master.clone();
            }
        });
        if let Some(master) = master {
            send_keys(&master, &keys);
        }
    }

    /// Shows the console to the viewer at the other end of `socket`, until one of the two ends.
    pub fn serve(&self, socket: BufReader<UnixStream>) -> std::io::Result<()> {
        let mut output = socket.get_ref().try_clone()?;
        let mut inputs = socket.lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        let Some(Input::Resize(mut size)) = inputs.next() else { return Ok(()) };
        self.type_in(Vec::new(), size);
        let has_left = AtomicBool::new(false);
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || {
                for input in inputs {
                    match input {
                        Input::Keys(keys) => self.type_in(keys, size),
                        Input::Resize(new) => {
                            size = new;
                            self.type_in(Vec::new(), size);
                        }
                    }
                }
                self.update(|_| has_left.store(true, Ordering::Relaxed));
            })?;
            let mut view = View::default();
            let mut seen = 0;
            loop {
                let state = self
                    .changed
                    .wait_while(self.state(), |it| it.version == seen)
                    .unwrap_or_else(PoisonError::into_inner);
                let frame = view.frame(&state.parser, state.size);
                let is_last = state.is_closed || has_left.load(Ordering::Relaxed);
                seen = state.version;
                drop(state);
                if output.write_all(frame.as_bytes()).is_err() || is_last {
                    return output.shutdown(std::net::Shutdown::Both);
                }
                std::thread::sleep(FRAME);
            }
        })
    }
}

/// Gives up on a program that does not read them.
fn send_keys(mut master: &File, mut keys: &[u8]) {
    let started = Instant::now();
    while !keys.is_empty() && started.elapsed() < LONGEST_WAIT_TO_TYPE {
        match master.write(keys) {
            Ok(written) => keys = &keys[written..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(Duration::from_millis(2)),
            Err(_) => break,
        }
    }
}

impl State {
    fn resize(&mut self, size: Size) {
        if std::mem::replace(&mut self.size, size) != size {
            self.parser.set_size(size.rows, size.columns);
        }
        if let Some(master) = &self.master {
            let _ = tty::set_size(master, size.rows.get(), size.columns.get());
        }
    }
}

//! A terminal that we own, for a program that people step into.
//!
//! The program draws on an emulator, and viewers get the emulator's picture. So none of its control sequences
//! reaches a real terminal, the clipboard or tmux, and it runs the same whether anyone is looking or not.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::num::NonZeroU16;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::termios::{Winsize, tcsetwinsize};
use serde::{Deserialize, Serialize};
use vt100::{Parser, Screen};

const SCROLLBACK: usize = 1000;
const MOST_TYPED: usize = 1 << 20;
const FRAME: Duration = Duration::from_millis(12);
const SUSPEND_KEY: u8 = 0x1a;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub rows: NonZeroU16,
    pub columns: NonZeroU16,
}

impl Size {
    pub fn new(rows: u16, columns: u16) -> Self {
        let sane = |cells: u16| NonZeroU16::new(cells.clamp(2, 1000)).unwrap_or(NonZeroU16::MIN);
        Self { rows: sane(rows), columns: sane(columns) }
    }
}

/// What a viewer sends, one line of JSON each.
#[derive(Serialize, Deserialize)]
pub enum Input {
    Keys(Vec<u8>),
    Resize(Size),
}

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

/// What the emulator leaves to us.
#[derive(Default)]
struct Requests {
    replies: Vec<u8>,
    /// The latest of the rows that have left the top of the screen, and how many have in all.
    scrolled: VecDeque<String>,
    scrolled_in_all: usize,
}

impl vt100::Callbacks for Requests {
    fn unhandled_csi(
        &mut self,
        screen: &mut Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, params, action) {
            (None, [[6]], 'n') => self.replies.extend(format!("\x1b[{};{}R", row + 1, column + 1).bytes()),
            (None, _, 'c') => self.replies.extend(b"\x1b[?1;2c"),
            _ => {}
        }
    }

    fn on_scroll(&mut self, row: vt100::capture::RowContents<'_>, is_alternate_screen: bool) {
        if !is_alternate_screen {
            let mut text = String::new();
            let _ = row.write_formatted_basic(&mut text, &mut Default::default());
            self.scrolled.drain(..(self.scrolled.len() + 1).saturating_sub(SCROLLBACK));
            self.scrolled.push_back(text.trim_end_matches('\n').to_owned());
            self.scrolled_in_all += 1;
        }
    }
}

impl Console {
    pub fn new(size: Size, has_job_control: bool) -> Arc<Self> {
        let parser = Parser::new_with_callbacks(size.rows, size.columns, 0, Requests::default());
        let state =
            State { parser, size, master: None, version: 0, is_closed: false, typed: Vec::new(), typed_at: None };
        Arc::new(Self { state: Mutex::new(state), changed: Condvar::new(), has_job_control })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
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
            (state.master, state.typed, state.typed_at) = (Some(Arc::new(master)), Vec::new(), None);
            state.resize(state.size);
        });
    }

    pub fn draw(&self, output: &[u8]) {
        self.update(|state| {
            state.parser.process(output);
            let replies = std::mem::take(&mut state.parser.callbacks_mut().replies);
            // A program that asks and never reads loses its answers.
            state.master.iter().filter(|_| !replies.is_empty()).for_each(|master| _ = (&**master).write(&replies));
        });
    }

    /// Shows lines of our own among the program's.
    pub fn interject(&self, lines: &str) {
        self.draw(format!("\n{lines}").replace('\n', "\r\n").as_bytes());
    }

    /// Sends the viewers away, after a last picture.
    pub fn close(&self) {
        self.update(|state| (state.is_closed, state.master) = (true, None));
    }

    /// The scrollback and the screen as text, with colours as the only escape sequences.
    pub fn picture(&self) -> String {
        let state = self.state();
        let scrolled = state.parser.callbacks().scrolled.iter().map(|row| format!("{row}\x1b[m\n"));
        scrolled.chain([state.parser.screen().contents_formatted_basic()]).collect()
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
                (state.typed_at, master) = (Some(Instant::now()), state.master.clone());
            }
        });
        let (mut rest, started) = (&keys[..], Instant::now());
        while let Some(master) = master.as_deref().filter(|_| !rest.is_empty() && started.elapsed().as_secs() < 10) {
            match { master }.write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(Duration::from_millis(2)),
                Err(_) => break,
            }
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
                        Input::Resize(new) => self.type_in(Vec::new(), (size = new, size).1),
                    }
                }
                self.update(|_| has_left.store(true, Ordering::Relaxed));
            })?;
            let (mut view, mut seen) = (View::default(), 0);
            loop {
                let state = self
                    .changed
                    .wait_while(self.state(), |it| it.version == seen)
                    .unwrap_or_else(PoisonError::into_inner);
                let (frame, is_last) = (view.frame(&state), state.is_closed || has_left.load(Ordering::Relaxed));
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

impl State {
    fn resize(&mut self, size: Size) {
        if std::mem::replace(&mut self.size, size) != size {
            self.parser.set_size(size.rows, size.columns);
        }
        let window = Winsize { ws_row: size.rows.get(), ws_col: size.columns.get(), ws_xpixel: 0, ws_ypixel: 0 };
        self.master.iter().for_each(|master| _ = tcsetwinsize(master, window));
    }
}

/// One viewer's terminal as we last left it, so that only differences are sent.
#[derive(Default)]
struct View {
    mirror: Option<Parser>,
    scrolled: usize,
}

impl View {
    fn frame(&mut self, state: &State) -> String {
        let (screen, Size { rows, columns }) = (state.parser.screen(), state.size);
        let mut frame = String::new();
        let mirror = match &mut self.mirror {
            Some(mirror) if mirror.screen().size() == screen.size() => mirror,
            stale => {
                frame += "\x1b[m\x1b[H\x1b[J";
                stale.insert(Parser::new(rows, columns, 0))
            }
        };
        // Each row is put at the top and scrolled out, which gives it to the viewer's own scrollback.
        let Requests { scrolled, scrolled_in_all, .. } = state.parser.callbacks();
        for row in scrolled.iter().skip(scrolled.len().saturating_sub(scrolled_in_all - self.scrolled)) {
            frame += &format!("\x1b[m\x1b[H\x1b[2K{row}\x1b[m\x1b[{rows};1H\n");
        }
        self.scrolled = *scrolled_in_all;
        mirror.process(frame.as_bytes());
        let difference = screen.state_diff(mirror.screen());
        mirror.process(difference.as_bytes());
        frame + &difference
    }
}

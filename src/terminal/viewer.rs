//! This process's own terminal, as a viewer of a [`Console`](super::Console).

use std::io::{Read, Write, stdin, stdout};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crossterm::terminal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};

use super::Size;
use super::input::Input;
use crate::os::{ready, tty};
use crate::{Context, Result};

/// Ctrl-], which neither agent uses.
const DETACH_KEY: u8 = 0x1d;

/// Undoes every mode that a picture can set, and moves below it.
const RESET: &str = "\x1b[m\x1b[?25h\x1b[0 q\x1b[?1l\x1b>\x1b[?2004l\x1b[?9;1000;1002;1003;1005;1006l\x1b[999;1H\r\n";

#[derive(PartialEq)]
pub enum Parting {
    Detached,
    Closed,
}

pub fn own_size() -> Size {
    terminal::size().map_or(Size::new(24, 80), |(columns, rows)| Size::new(rows, columns))
}

/// Relays keys and pictures until the console closes or, if `may_detach`, the user leaves.
pub fn view(mut socket: UnixStream, may_detach: bool) -> Result<Parting> {
    let mut resized = on_signals(&[SIGWINCH])?;
    let ended = on_signals(&[SIGTERM, SIGHUP, SIGINT, SIGQUIT])?;
    let _raw = RawMode::enter()?;
    // The picture takes the whole screen, so what is there goes to the scrollback.
    stdout().write_all(&b"\n".repeat(own_size().rows.get().into()))?;
    // Sent from another thread, so that a long paste cannot keep us from reading pictures.
    let (sender, inputs) = std::sync::mpsc::channel::<Input>();
    let mut writer = socket.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        for input in inputs {
            if writer.write_all(format!("{}\n", serde_json::json!(input)).as_bytes()).is_err() {
                break;
            }
        }
    })?;
    let _ = sender.send(Input::Resize(own_size()));

    let keyboard = stdin();
    let mut buffer = [0; 16 << 10];
    loop {
        match ready(&[ended.as_fd(), resized.as_fd(), keyboard.as_fd(), socket.as_fd()], Duration::MAX)[..] {
            [true, ..] => return Ok(Parting::Detached),
            [_, true, ..] => _ = resized.read(&mut buffer).map(|_| sender.send(Input::Resize(own_size()))),
            [_, _, true, _] => match tty::read_keys(&mut buffer).map(|count| &buffer[..count]) {
                Ok([]) | Err(_) => return Ok(Parting::Detached),
                Ok([DETACH_KEY]) if may_detach => return Ok(Parting::Detached),
                Ok(keys) => _ = sender.send(Input::Keys(keys.to_vec())),
            },
            _ => match socket.read(&mut buffer) {
                Ok(0) | Err(_) => return Ok(Parting::Closed),
                Ok(count) => stdout().write_all(&buffer[..count]).and_then(|()| stdout().flush())?,
            },
        }
    }
}

/// A socket that becomes readable when one of `signals` arrives.
fn on_signals(signals: &[i32]) -> Result<UnixStream> {
    let (receiver, sender) = UnixStream::pair()?;
    for &signal in signals {
        signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
    }
    Ok(receiver)
}

struct RawMode;

impl RawMode {
    fn enter() -> Result<Self> {
        terminal::enable_raw_mode().cannot("take over the terminal").map(|()| Self)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = stdout().write_all(RESET.as_bytes()).and_then(|()| stdout().flush());
        let _ = terminal::disable_raw_mode();
    }
}

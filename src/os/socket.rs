//! Sockets. A Unix address holds 107 bytes, so each is named through a handle on its directory.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::paths::path_through;
use super::{Stop, ready};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

fn at<T>(path: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let dir = File::open(path.with_file_name(""))?;
    open(path_through(&dir).join(path.file_name().unwrap_or_default()))
}

/// Replaces any socket that was left there.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let _ = std::fs::remove_file(path);
    at(path, UnixListener::bind)
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    at(path, UnixStream::connect)
}

/// The next caller, or nothing once `stop` is requested.
pub fn accept(listener: &UnixListener, stop: &Stop) -> Option<UnixStream> {
    while !ready(&[stop.as_fd(), listener.as_fd()], Duration::MAX)[0] {
        match listener.accept() {
            Ok((socket, _)) => return Some(socket),
            // Without a free descriptor the caller stays in line, and asking again at once would spin.
            Err(_) => _ = stop.is_requested_within(PAUSE_AFTER_FAILURE),
        }
    }
    None
}

/// A shell command that succeeds if something in its network listens on the TCP `port`. It does not connect.
pub fn is_listening_script(port: u16) -> String {
    // State 0A is listening.
    format!("grep -qsE ':{port:04X} [0-9A-F]+:0000 0A' /proc/net/tcp /proc/net/tcp6")
}

/// The same for this process's network.
pub fn is_listening(port: u16) -> bool {
    let end = format!(":{port:04X}");
    let listens = |line: &str| matches!(line.split_whitespace().collect::<Vec<_>>()[..], [_, own, _, "0A", ..] if own.ends_with(&end));
    let mut tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(std::fs::read_to_string);
    tables.any(|table| table.lines().any(listens))
}

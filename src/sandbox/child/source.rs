//! One of a program's outputs, cut into lines.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Result;
use crate::os::ready;
use crate::sandbox::Output;
use crate::terminal::Console;

/// The rest of a longer line is dropped.
const LONGEST_LINE: usize = 8 << 20;
/// Without a sandbox, a stray process can hold the other end open for ever.
const LONGEST_DRAIN: Duration = Duration::from_secs(5);
const LONGEST_SILENCE_IN_DRAIN: Duration = Duration::from_secs(1);

pub enum SourceKind {
    Stdout,
    Other,
    /// A named pipe, which has no end.
    Reports,
    Console(Arc<Console>),
}

pub struct Source {
    file: File,
    kind: SourceKind,
    pub is_open: bool,
    unfinished_line: Vec<u8>,
    /// How long that was when it was last shown.
    shown: usize,
}

impl Source {
    pub fn new(fd: OwnedFd, kind: SourceKind) -> Self {
        Self { file: fd.into(), kind, is_open: true, unfinished_line: Vec::new(), shown: 0 }
    }

    pub fn read(&mut self, deliver: &mut impl FnMut(Output) -> Result<()>) -> Result<()> {
        let mut buffer = [0; 32 << 10];
        let count = match self.file.read(&mut buffer) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => return Ok(()),
            // A terminal reports its end as an error.
            count => count.unwrap_or(0),
        };
        self.is_open = count > 0;
        if let SourceKind::Console(console) = &self.kind {
            console.draw(&buffer[..count]);
            return Ok(());
        }
        let chunk = if count == 0 && !self.unfinished_line.is_empty() { b"\n" } else { &buffer[..count] };
        let Some(end) = chunk.iter().rposition(|&byte| byte == b'\n') else {
            self.unfinished_line.extend(chunk.iter().take(LONGEST_LINE.saturating_sub(self.unfinished_line.len())));
            return Ok(());
        };
        let mut lines = std::mem::replace(&mut self.unfinished_line, chunk[end + 1..].to_vec());
        self.shown = 0;
        lines.extend(&chunk[..=end]);
        deliver(if matches!(self.kind, SourceKind::Other) { Output::Other(&lines) } else { Output::Stdout(&lines) })
    }

    pub fn show_unfinished(&mut self, deliver: &mut impl FnMut(Output) -> Result<()>) -> Result<()> {
        let length = self.unfinished_line.len();
        if std::mem::replace(&mut self.shown, length) == length {
            return Ok(());
        }
        deliver(Output::Unfinished {
            is_stdout: !matches!(self.kind, SourceKind::Other),
            end: &self.unfinished_line[length.saturating_sub(2000)..],
        })
    }

    pub fn drain(&mut self, deliver: &mut impl FnMut(Output) -> Result<()>) -> Result<()> {
        let started = Instant::now();
        let wait = if matches!(self.kind, SourceKind::Reports) { Duration::ZERO } else { LONGEST_SILENCE_IN_DRAIN };
        while self.is_open && started.elapsed() < LONGEST_DRAIN && ready(&[self.file.as_fd()], wait) == [true] {
            self.read(deliver)?;
        }
        Ok(())
    }
}

impl AsFd for Source {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

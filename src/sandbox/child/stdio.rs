//! Connecting a program's input and outputs as its job asks.

use std::fs::File;
use std::os::unix::net::UnixStream;

use super::source::{Source, SourceKind};
use crate::os::Streams;
use crate::os::tty::Pty;
use crate::sandbox::Io;
use crate::{Context, Result};

const ROWS: u16 = 40;
const COLUMNS: u16 = 120;

/// Gives the program's ends, and ours.
pub fn connect(io: Io) -> Result<(Streams, Vec<Source>)> {
    match io {
        Io::Captured => {
            let (reader, writer) = std::io::pipe()?;
            let stdin = File::open("/dev/null")?.into();
            let streams =
                Streams { stdin, stdout: writer.try_clone()?.into(), stderr: writer.into(), has_terminal: false };
            Ok((streams, vec![Source::new(reader.into(), SourceKind::Other)]))
        }
        Io::Headless { stdin } => {
            let pty = open_pty()?;
            let (ours, theirs) = UnixStream::pair()?;
            let streams = Streams { stdin, stdout: theirs.into(), stderr: pty.slave, has_terminal: true };
            Ok((
                streams,
                vec![Source::new(ours.into(), SourceKind::Stdout), Source::new(pty.master, SourceKind::Other)],
            ))
        }
        Io::Terminal { console, reports } => {
            let pty = open_pty()?;
            pty.make_master_nonblocking()?;
            console.connect(pty.master.try_clone()?.into());
            let (stdin, stdout) = (pty.slave.try_clone()?, pty.slave.try_clone()?);
            let streams = Streams { stdin, stdout, stderr: pty.slave, has_terminal: true };
            let mut sources = Vec::new();
            if let Some(pipe) = reports {
                sources.push(Source::new(pipe.into(), SourceKind::Reports));
            }
            sources.push(Source::new(pty.master, SourceKind::Console(console)));
            Ok((streams, sources))
        }
    }
}

fn open_pty() -> Result<Pty> {
    Pty::open(ROWS, COLUMNS).cannot("open a terminal")
}

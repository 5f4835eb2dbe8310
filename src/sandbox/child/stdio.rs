//! Connecting a program's input and outputs as its job asks.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use super::source::{Source, SourceKind};
use crate::os::ControllingTerminal;
use crate::os::tty::Pty;
use crate::sandbox::Io;
use crate::{Context, Result};

const ROWS: u16 = 40;
const COLUMNS: u16 = 120;

/// Our ends.
pub struct Connected {
    pub sources: Vec<Source>,
    pub terminal: ControllingTerminal,
}

pub fn connect(command: &mut Command, io: Io) -> Result<Connected> {
    match io {
        Io::Captured => {
            let (reader, writer) = std::io::pipe()?;
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
            let sources = vec![Source::new(reader.into(), SourceKind::Other)];
            Ok(Connected { sources, terminal: ControllingTerminal::None })
        }
        Io::Headless { stdin } => {
            let pty = open_pty()?;
            let (ours, theirs) = UnixStream::pair()?;
            command.stdin(stdin).stdout(OwnedFd::from(theirs)).stderr(pty.slave);
            let sources =
                vec![Source::new(ours.into(), SourceKind::Stdout), Source::new(pty.master, SourceKind::Other)];
            Ok(Connected { sources, terminal: ControllingTerminal::Stderr })
        }
        Io::Terminal { console, reports } => {
            let pty = open_pty()?;
            pty.make_master_nonblocking()?;
            console.connect(pty.master.try_clone()?.into());
            command.stdin(pty.slave.try_clone()?).stdout(pty.slave.try_clone()?).stderr(pty.slave);
            let mut sources = Vec::new();
            if let Some(pipe) = reports {
                sources.push(Source::new(pipe.into(), SourceKind::Reports));
            }
            sources.push(Source::new(pty.master, SourceKind::Console(console)));
            Ok(Connected { sources, terminal: ControllingTerminal::Stderr })
        }
    }
}

fn open_pty() -> Result<Pty> {
    Pty::open(ROWS, COLUMNS).cannot("open a terminal")
}

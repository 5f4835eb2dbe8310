//! Terminal devices.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::stat::Mode;
// nix has this only as an unsafe ioctl.
use rustix::termios::{Winsize, tcsetwinsize};

pub struct Pty {
    pub master: OwnedFd,
    pub slave: OwnedFd,
}

impl Pty {
    pub fn open(rows: u16, columns: u16) -> io::Result<Self> {
        // `openpty` cannot set close-on-exec, so another thread's child could inherit its descriptors.
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let master = posix_openpt(flags)?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let slave = open(ptsname_r(&master)?.as_str(), flags, Mode::empty())?;
        set_size(&master, rows, columns)?;
        Ok(Self { master: master.into(), slave })
    }

    pub fn make_master_nonblocking(&self) -> io::Result<()> {
        fcntl(&self.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(())
    }
}

pub fn set_size(terminal: impl AsFd, rows: u16, columns: u16) -> io::Result<()> {
    Ok(tcsetwinsize(terminal, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?)
}

pub fn ring_bell(terminal: &Path) -> io::Result<()> {
    let flags = OFlag::O_WRONLY | OFlag::O_NOCTTY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    File::from(open(terminal, flags, Mode::empty())?).write_all(b"\x07")
}

/// Bypasses the buffer of `Stdin`, in which keys would lie unseen by a poll.
pub fn read_keys(buffer: &mut [u8]) -> io::Result<usize> {
    Ok(nix::unistd::read(io::stdin(), buffer)?)
}

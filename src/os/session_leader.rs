//! Starting a program in a session of its own, which does not outlive us.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::setsid;

use super::descriptors::Limit;
use super::watchdog::Watchdog;
use crate::{Context, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum ControllingTerminal {
    None,
    Stderr,
}

/// The child dies with the calling thread, and its whole group with this process for as long as the watchdog is kept.
///
/// It consumes `command`, which holds the child's ends of its pipes and would keep ours from ever closing.
pub fn spawn_session_leader(mut command: Command, terminal: ControllingTerminal) -> Result<(Child, Watchdog)> {
    let open_files = Limit::of_user()?;
    let (watchdog, register) = Watchdog::start().cannot("start /bin/sh")?;
    let prepare = move || -> io::Result<()> {
        open_files.apply()?;
        setsid()?;
        register()?;
        if terminal == ControllingTerminal::Stderr {
            // nix has this only as an unsafe ioctl.
            rustix::process::ioctl_tiocsctty(rustix::stdio::stderr())?;
        }
        Ok(set_pdeathsig(Signal::SIGKILL)?)
    };
    #[allow(unsafe_code)]
    // SAFETY: `prepare` makes only system calls that are safe between fork and exec, and allocates nothing.
    unsafe {
        command.pre_exec(prepare)
    };
    let child = command.spawn().cannot(format_args!("start {}", command.get_program().display()))?;
    Ok((child, watchdog))
}

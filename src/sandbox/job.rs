//! What to run in a sandbox, and what comes of it.

use std::ffi::OsString;
use std::fs::File;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::limits::Limit;
use crate::model::{RoleName, Service};
use crate::os::{Stop, Vars};
use crate::terminal::Console;

pub struct Job {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub vars: Vars,
    /// What the program needs to see of its own installation.
    pub installation: Vec<PathBuf>,
    /// Files and directories of the checkout that it must see empty.
    pub covered: Vec<PathBuf>,
    /// A directory of the checkout, and the one on the host that it sees there instead.
    pub replaced: Option<(PathBuf, PathBuf)>,
    /// Paths in its home that it cannot change.
    pub sealed: &'static [&'static str],
    /// The git objects that it sees.
    pub objects: Option<PathBuf>,
    pub reach: Reach,
    /// With a way out through the proxy, whose job it is decides on registry credentials. With any other there are none.
    pub party: Party,
    /// The URLs that it may reach even if they are private.
    pub endpoints: Vec<String>,
    /// The URLs of whose refusal the user is not told.
    pub needless: &'static [&'static str],
    /// From [`Sandbox::publish`](super::Sandbox::publish).
    pub published: Vec<TcpListener>,
    /// What it may connect to on the host, whatever its reach.
    pub services: Vec<Service>,
    pub io: Io,
}

/// What a program can connect to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// Only a loopback of its own.
    Nothing,
    /// Its model, the registries and the hosts that the user allows, unless `sandbox.network` gives more.
    Listed,
    /// Any public host as well.
    Public,
    /// The host's network, for a check that the user trusts with it.
    Host,
}

impl Reach {
    pub(super) fn is_by_proxy(self) -> bool {
        matches!(self, Self::Listed | Self::Public)
    }
}

#[derive(Clone, PartialEq)]
pub enum Party {
    /// The project's own commands.
    Project,
    /// The user, in a shell.
    User,
    Agent(RoleName),
}

impl Job {
    pub fn shell(script: &str, io: Io) -> Self {
        let args = vec!["-c".into(), script.into()];
        Self {
            program: "/bin/sh".into(),
            args,
            vars: Vars::new(),
            installation: Vec::new(),
            covered: Vec::new(),
            replaced: None,
            sealed: &[],
            objects: None,
            reach: Reach::Nothing,
            party: Party::Project,
            endpoints: Vec::new(),
            needless: &[],
            published: Vec::new(),
            services: Vec::new(),
            io,
        }
    }
}

pub enum Io {
    /// No input and no terminal; both outputs arrive as [`Output::Other`].
    Captured,
    /// A terminal of its own, which is also its stderr. Its stdout is a socket, which its children cannot reopen.
    Headless { stdin: OwnedFd },
    /// A terminal that people can step into. Lines on `reports` arrive as [`Output::Stdout`].
    Terminal { console: Arc<Console>, reports: Option<File> },
}

/// Output arrives as whole lines, each with its newline.
pub enum Output<'a> {
    Stdout(&'a [u8]),
    Other(&'a [u8]),
    /// The end of a line that has grown without ending, like a progress bar. It arrives again when it is whole.
    Unfinished {
        is_stdout: bool,
        end: &'a [u8],
    },
    /// About once a second.
    Tick,
}

/// Takes a job's output, and breaks to have the job stopped.
pub(super) type OnOutput<'a> = &'a mut (dyn FnMut(Output) -> crate::Result<std::ops::ControlFlow<()>> + Send);

pub struct Watch<'a> {
    pub timeout: Duration,
    pub silence: Option<Duration>,
    pub stop: &'a Stop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    TimedOut(Duration),
    Silent(Duration),
    /// It failed, or was ended, after it had reached this limit.
    OverLimit(Limit),
    Stopped,
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "failed with exit status {code}"),
            Self::TimedOut(time) => write!(f, "timed out after {}", humantime::format_duration(time)),
            Self::Silent(time) => write!(f, "printed nothing for {}", humantime::format_duration(time)),
            Self::OverLimit(limit) => {
                write!(f, "went over its limit of {limit} (`sandbox.{}` in your config.toml)", limit.resource.setting())
            }
            Self::Stopped => write!(f, "was stopped"),
        }
    }
}

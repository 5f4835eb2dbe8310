//! What client and daemon say to each other, as one line of JSON each: a greeting, a call, and its result.

use std::io::{BufRead, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::{LandOptions, Order};
use crate::model::{FindingId, StreamId};
use crate::process::tmux;
use crate::project::Project;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub version: String,
}

/// Carries the caller's environment, which the daemon keeps in memory only.
#[derive(Serialize, Deserialize)]
pub struct Call {
    pub project: Project,
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Stay until `stop`, and show sessions in this tmux session.
    Launch {
        tmux: Option<tmux::Session>,
    },
    Open(Box<Order>),
    Wait {
        stream: StreamId,
    },
    Resume {
        run: String,
    },
    Cancel {
        run: String,
    },
    Send {
        change: String,
        text: String,
    },
    Verify {
        change: String,
        again: bool,
    },
    Approve {
        change: String,
        digest: Option<String>,
    },
    Dismiss {
        finding: FindingId,
        reason: String,
    },
    Land {
        change: String,
        options: LandOptions,
    },
    Sync {
        change: String,
    },
    Remove {
        change: String,
        force: bool,
    },
}

pub fn send(mut socket: impl Write, message: &impl Serialize) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}

pub fn receive<T: DeserializeOwned>(socket: &mut impl BufRead) -> std::io::Result<T> {
    let mut line = String::new();
    socket.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

//! What client and daemon say to each other, as one line of JSON each: a greeting, a call, and its replies.

use std::io::{BufRead, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::{AdoptOptions, AuditOrder, GcOptions, LandOptions};
use crate::model::{Adoption, ChangeName, FindingId, Objection, QuestionId, StreamId};
use crate::project::Project;
use crate::request::Order;
use crate::terminal::tmux;

pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (build ", env!("SUPERVISOR_BUILD"), ")");

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub version: String,
    /// Why it cannot take a call just now.
    pub refusal: Option<crate::Problem>,
}

/// Carries the caller's environment, which the daemon keeps in memory only.
#[derive(Serialize, Deserialize)]
pub struct Call {
    pub project: Project,
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
pub enum Reply<T> {
    /// Says what the request waits for. More replies follow.
    Waiting(String),
    Done(crate::Result<T>),
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Show sessions in this tmux session, and with `stay`, do not leave before `stop`.
    Launch {
        tmux: Option<tmux::Session>,
        stay: bool,
    },
    /// The project as `launch` was given it, if it was.
    Launcher,
    /// An interactive builder's screen.
    Peek {
        change: ChangeName,
    },
    /// If the answer is true, the connection then belongs to that builder's console.
    Attach {
        change: ChangeName,
    },
    Comment {
        change: String,
        digest: Option<String>,
        objection: Objection,
    },
    Open(Box<Order>),
    Adopt {
        adoption: Adoption,
        options: AdoptOptions,
    },
    OpenAudit(Box<AuditOrder>),
    /// Carries out an audit that has been opened, and forgets it.
    Audit {
        change: String,
    },
    Wait {
        stream: StreamId,
    },
    Answer {
        question: QuestionId,
        text: String,
    },
    Resume {
        run: String,
    },
    Budget {
        run: String,
        usd: crate::model::Usd,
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
    Waive {
        change: String,
        check: String,
    },
    DeleteLessons {
        findings: Vec<FindingId>,
    },
    Gc(GcOptions),
    Land {
        change: String,
        options: LandOptions,
    },
    Sync {
        change: String,
        target: Option<String>,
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

//! What client and daemon say to each other, as one line of JSON each: a greeting, a call, and its replies.

use std::io::{BufRead, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::requests::AnyRequest;
use crate::project::Project;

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
    pub request: AnyRequest,
}

#[derive(Serialize, Deserialize)]
pub enum Reply<T> {
    /// Says what the request waits for. More replies follow.
    Waiting(String),
    Done(crate::Result<T>),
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

//! What a supervisor and a worker say to each other.
//!
//! Each first sends a line with its name and version, the supervisor before the worker. That much is the same in every
//! release. Then each line is a message in JSON, or is empty, as a heartbeat.

use std::io::{self, BufRead, Read};
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::checks::job::{CheckJob, CheckRun};
use crate::model::{Check, CommitId, Globs, Hash};
use crate::os::Vars;
use crate::project::Included;
use crate::repo::Outline;
use crate::{Problem, config};

/// It follows the sources, since a worker of another build could give a check another meaning.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (build ", env!("SUPERVISOR_BUILD"), ")");
pub const SUPERVISOR_GREETING: &str = "hello from supervisor ";
pub const WORKER_GREETING: &str = "hello from worker ";

/// How many heartbeats fit in the time after which the other side gives up.
pub const BEATS: u32 = 5;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The first.
    Open(Box<Terms>),
    Run(Box<Order>),
    /// The ids of objects that the job needs.
    Offer(Vec<String>),
    /// A piece of a pack, in Base64.
    Pack(String),
    EndOfPack,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Its sandbox works.
    Ready(Machine),
    /// It lacks objects for the job, but has all that these commits and trees reach.
    Knows(Vec<String>),
    /// The positions in the offer of those that it lacks.
    Lacks(Vec<usize>),
    /// For those who watch. The run has the log that is evidence.
    Output(String),
    Finished(Box<CheckRun>),
    Failed(Problem),
}

/// What holds for all of a worker's jobs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub sandbox: config::Sandbox,
    /// For checks, where the worker has no value of its own. None is a secret.
    pub vars: Vars,
    /// Variables that checks get here, and whose values look secret. The worker must have values of its own.
    pub withheld: Vec<String>,
    pub silence: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Machine {
    pub platform: String,
    /// Changes with its toolchains and programs.
    pub environment: Hash,
}

/// A job, with what it needs of its target and its repository.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub job: CheckJob,
    /// These two are of the job's check, whose own form is that of a configuration file.
    pub test_files: Globs,
    pub is_criterion: bool,
    /// Tells the repository from others that use the same worker.
    pub repository: String,
    pub outline: Outline,
    /// The supervisor's own directories, in case the worker's host shares them.
    pub private: Vec<PathBuf>,
    pub branch: String,
    pub tip: CommitId,
    pub install: Option<String>,
    pub setup: Option<String>,
    pub setup_timeout: Duration,
    /// A criterion starts from its build output.
    pub first_check: Option<Check>,
    pub included_patterns: Vec<String>,
    pub included: Included,
}

pub fn encode(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// A whole line, of at most `longest` bytes.
pub fn read_line(source: &mut impl BufRead, longest: u64) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    source.take(longest).read_until(b'\n', &mut line)?;
    match line.last() {
        Some(b'\n') => Ok(line),
        _ if line.len() as u64 == longest => Err(invalid(format!("a line of more than {longest} bytes"))),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// Nothing for a heartbeat.
pub fn read<T: DeserializeOwned>(source: &mut impl BufRead, longest: u64) -> io::Result<Option<T>> {
    let line = read_line(source, longest)?;
    if line == b"\n" {
        return Ok(None);
    }
    let start = || crate::text::headline(&String::from_utf8_lossy(&line[..line.len().min(200)]), 60);
    serde_json::from_slice(&line).map(Some).map_err(|_| invalid(format!("`{}`, which is no message", start())))
}

fn invalid(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

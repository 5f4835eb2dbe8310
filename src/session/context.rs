//! What a turn is given, and what it gives back.

use std::sync::Arc;

use super::host::Host;
use crate::model::{Ending, FindingId, How, Role, SessionStart};
use crate::os::Stop;
use crate::project::{Project, Survey};
use crate::sandbox::SandboxDirs;
use crate::store::Recorder;

/// What the agent is asked to do.
pub struct SessionSpec<'a> {
    pub role: &'a Role,
    pub attempt: u32,
    pub system: String,
    pub prompt: String,
    pub resume: Option<&'a str>,
    pub open_findings: Vec<FindingId>,
    pub mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Headless,
    Interactive,
    /// The user has already begun the turn, in the interactive agent.
    Steered,
}

pub struct SessionContext<'a> {
    pub recorder: Recorder,
    pub stop: &'a Stop,
    pub host: Arc<dyn Host>,
    pub project: &'a Project,
    pub survey: &'a Survey,
    pub dirs: &'a SandboxDirs,
    pub spec: &'a SessionSpec<'a>,
    pub start: &'a SessionStart,
}

pub struct TurnOutcome {
    pub ending: Ending,
    pub answer: String,
}

impl TurnOutcome {
    pub fn stopped() -> Self {
        Self { ending: Ending::new(How::Stopped, ""), answer: String::new() }
    }

    pub fn has_finished(&self) -> bool {
        self.ending.how == How::Finished
    }
}

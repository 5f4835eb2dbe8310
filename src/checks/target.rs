//! One commit of a target on this machine: what its checks and its builders' worktrees are set up from.

use std::cell::RefCell;

use crate::Result;
use crate::config::Config;
use crate::model::{ChangeName, CommitId};
use crate::os::Stop;
use crate::project::{Included, Project};

pub struct Target<'a> {
    pub project: &'a Project,
    pub config: &'a Config,
    pub branch: &'a str,
    /// It alone may leave anything for later checks.
    pub tip: &'a CommitId,
    /// The change whose watchers see the output as it comes.
    pub watched_as: Option<&'a ChangeName>,
    pub stop: &'a Stop,
    refused_connections: RefCell<Vec<String>>,
}

impl<'a> Target<'a> {
    pub fn new(project: &'a Project, config: &'a Config, branch: &'a str, tip: &'a CommitId, stop: &'a Stop) -> Self {
        Self { project, config, branch, tip, watched_as: None, stop, refused_connections: RefCell::default() }
    }

    pub fn watched_as(self, name: &'a ChangeName) -> Self {
        Self { watched_as: Some(name), ..self }
    }

    pub(super) fn included(&self) -> Result<Included> {
        Included::read(&self.project.repo()?, &self.config.policy)
    }

    pub(super) fn note_refused_connections(&self, sentences: Vec<String>) {
        self.refused_connections.borrow_mut().extend(sentences);
    }

    /// Those of all its commands since this was last asked.
    pub fn take_refused_connections(&self) -> Vec<String> {
        self.refused_connections.take()
    }
}

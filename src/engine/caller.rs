//! Whoever has made a request, for as long as it is being carried out.

use std::sync::Arc;

use crate::Result;
use crate::os::{Stop, StopListener};
use crate::project::Project;

pub struct Caller {
    pub project: Project,
    /// Requested when they have gone, or when `cancel` calls off what they wait for.
    pub stop: Stop,
    listener: Arc<dyn Fn(String) + Send + Sync>,
}

impl Caller {
    pub fn new(project: Project, listener: impl Fn(String) + Send + Sync + 'static) -> Result<Self> {
        Ok(Self { project, stop: Stop::new()?, listener: Arc::new(listener) })
    }

    /// For the supervisor's own work, which nobody waits for.
    pub fn unattended(project: &Project) -> Result<Self> {
        Self::new(project.clone(), drop)
    }

    /// The same caller, with the logins of `project`.
    pub(super) fn with(&self, project: Project) -> Self {
        Self { project, stop: self.stop.clone(), listener: self.listener.clone() }
    }

    /// The same caller, for a part of their request that can be called off by itself.
    pub(super) fn part(&self) -> Result<(Self, StopListener)> {
        let stop = Stop::new()?;
        let listener = self.stop.forward_to(&stop);
        Ok((Self { project: self.project.clone(), stop, listener: self.listener.clone() }, listener))
    }

    pub(super) fn tell_of_wait_for(&self, what: impl std::fmt::Display) {
        self.tell(format!("waiting for {what}"));
    }

    pub(super) fn tell(&self, note: String) {
        (self.listener)(note);
    }
}

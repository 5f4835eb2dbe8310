//! A command that ran and did not succeed.

use std::process::ExitStatus;
use std::sync::Arc;

use crate::Problem;

#[derive(Debug, thiserror::Error)]
#[error("{}", self.describe())]
pub struct CommandFailure {
    pub program: String,
    pub status: ExitStatus,
    /// Without control sequences, and cut down to the telling lines if it was long.
    pub stderr: String,
}

impl CommandFailure {
    /// Nothing for any other problem, such as a command that could not start, timed out or was stopped.
    pub fn behind(problem: &Problem) -> Option<&Self> {
        problem.source.as_deref()?.downcast_ref()
    }

    fn describe(&self) -> String {
        let Self { program, status, stderr } = self;
        if stderr.is_empty() { format!("{program} ended with {status}") } else { format!("{program}: {stderr}") }
    }
}

impl From<CommandFailure> for Problem {
    fn from(failure: CommandFailure) -> Self {
        let problem = Self::unforeseen(&failure);
        Self { source: Some(Arc::new(failure)), ..problem }
    }
}

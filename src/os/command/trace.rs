//! The debug log's line for each command. It never holds input or variables, which can be credentials.

use std::ffi::{OsStr, OsString};
use std::process::{Command, ExitStatus};
use std::time::Instant;

use crate::secrets;

/// Dropping it writes the line, so that a command that could not start or was ended has one too.
pub(super) struct Trace {
    program: OsString,
    arguments: Vec<OsString>,
    started: Instant,
    pub status: Option<ExitStatus>,
}

impl Trace {
    pub fn start(command: &Command) -> Self {
        let arguments = command.get_args().map(OsStr::to_owned).collect();
        Self { program: command.get_program().to_owned(), arguments, started: Instant::now(), status: None }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        let redacted = |argument: &OsString| secrets::redact(&argument.to_string_lossy()).to_string();
        tracing::debug!(
            program = %self.program.display(),
            arguments = ?self.arguments.iter().map(redacted).collect::<Vec<_>>(),
            duration = ?self.started.elapsed(),
            status = self.status.map_or_else(|| "none".to_owned(), |status| status.to_string()),
            "host command"
        );
    }
}

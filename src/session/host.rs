//! What a session asks of whoever runs it.

use crate::Result;
use crate::model::{ChangeName, CheckResult, Mail};
use crate::os::Stop;

/// Stands for one change. An interactive agent keeps it after the change's claim has been given up.
pub trait Host: Send + Sync {
    /// On the change's files as they are now.
    fn run_checks(&self, stop: &Stop) -> Result<Vec<CheckResult>>;

    /// Records it for another change of the run, and has that change take a turn to read it.
    fn deliver_mail(&self, to: &ChangeName, mail: Mail) -> Result<()>;

    /// `prompt` is absent if we did not see those very words typed. This must not block.
    fn user_began_turn(&self, prompt: Option<String>);
}

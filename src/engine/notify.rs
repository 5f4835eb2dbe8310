//! Telling the user, wherever they are, that a run has ended or needs them.

use super::claimed::ClaimedChange;
use crate::model::{ChangeKind, ChangeState, Event};
use crate::os::HostCommand;
use crate::{Result, text};

impl ClaimedChange {
    pub fn notify(&self) -> Result<()> {
        self.start_notifier()
            .or_else(|problem| self.record(Event::Notice { text: format!("notify: {}", problem.cause) }))
    }

    /// Starts the user's `notify` command. What it has to say goes in variables, so that it stays text.
    fn start_notifier(&self) -> Result<()> {
        let change = self.change()?;
        let state = change.state();
        // A run's lead speaks for its changes, but a question should not have to wait for the others to finish.
        let has_handed_over = state == ChangeState::Done && !self.members()?.is_empty();
        if has_handed_over || (change.spec.kind == ChangeKind::Member && state != ChangeState::Waiting) {
            return Ok(());
        }
        let command = self.project.notify_command()?;
        let Some((program, args)) = command.split_first().filter(|_| state != ChangeState::Interrupted) else {
            return Ok(());
        };
        let news = change.problem().map(|problem| text::headline(&problem.cause, 200));
        let news = news.or(change.publishing.pull_request.as_ref().map(ToString::to_string));
        let cause = news.map(|news| format!(": {news}")).unwrap_or_default();
        let tool = HostCommand::new(program, &self.project.env)?.args(args).in_dir(&self.project.root);
        let tool = tool.var("SUPERVISOR_RUN", self.claim.stream.as_str()).var("SUPERVISOR_CHANGE", self.name.as_str());
        let tool = tool
            .var("SUPERVISOR_STATE", state.to_string())
            .var("SUPERVISOR_MESSAGE", format!("{}: {state}{cause}", self.name));
        tool.in_background()
    }
}

//! What an agent may ask of us during its session.

use std::sync::Arc;

use super::context::SessionContext;
use super::host::Host;
use crate::agents::mcp::Call;
use crate::journal::Blobs;
use crate::model::*;
use crate::os::Stop;
use crate::store::Recorder;
use crate::{Problem, Result, refuse, text};

/// Of each for one change, so that an agent cannot keep the user busy for ever.
const MOST_OPEN_QUESTIONS: usize = 5;
const MOST_GRANTS: usize = 5;
/// That are recorded for one process.
const MOST_REFUSALS: usize = 1000;

pub struct Tools {
    recorder: Recorder,
    host: Arc<dyn Host>,
    blobs: Blobs,
    role: Role,
    refusals: usize,
}

impl Tools {
    pub fn new(context: &SessionContext) -> Self {
        Self {
            recorder: context.recorder.clone(),
            host: context.host.clone(),
            blobs: context.project.blobs(),
            role: context.spec.role.clone(),
            refusals: 0,
        }
    }

    /// Answers a [`Call`], given as JSON.
    pub fn call(&mut self, line: &str, stop: &Stop) -> Result<String> {
        let call = serde_json::from_str::<Call>(line);
        let tool = call.as_ref().map_or("a call".to_owned(), |call| call.tool().to_string());
        let invalid = |error| Problem::new(format!("that is no valid call of at most 16 KiB: {error}"), "Mend it.");
        let reply = call.map_err(invalid).and_then(|call| self.answer(call, stop));
        if let Err(problem) = &reply {
            // The agent is answered even if the journal is not.
            let _ = self.record_refusal(&tool, problem);
        }
        reply
    }

    fn record_refusal(&mut self, tool: &str, problem: &Problem) -> Result<()> {
        self.refusals += 1;
        if self.refusals > MOST_REFUSALS {
            return Ok(());
        }
        self.recorder.amend(|change| {
            let session = change.sessions.iter().rfind(|it| it.start.role == self.role.name);
            let session = session.map(|it| it.start.session.clone());
            let text = format!("{tool}: {}", text::headline(&problem.cause, 500));
            Ok(vec![Event::Refused(Refusal::new(Refuser::Supervisor, session, text))])
        })
    }

    fn answer(&self, call: Call, stop: &Stop) -> Result<String> {
        let tool = call.tool();
        if !self.role.tools.contains(&tool) {
            let role = &self.role.name;
            refuse!("the {role} does not have the tool {tool}", "Do without it.");
        }
        let change = self.recorder.change()?;
        match call {
            Call::AskUser { question, options } => self.ask_user(&change, question, options),
            Call::RequestPaths(request) => self.request_paths(&change, request),
            Call::Message { change: to, text } => self.send_mail(&to, text),
            Call::RunChecks {} => self.run_checks(stop),
        }
    }

    fn ask_user(&self, change: &Change, text: String, options: Vec<String>) -> Result<String> {
        if text.trim().is_empty() || change.open_questions().count() >= MOST_OPEN_QUESTIONS {
            refuse!("the question is empty, or too many are open", "End your turn, and wait for the answers.");
        }
        let question = self.recorder.question(change, &self.role.name, text, options)?;
        self.recorder.record(Event::Asked(question))?;
        Ok("The question is with the user. End your turn now; their answer comes with your next one.".to_owned())
    }

    fn request_paths(&self, change: &Change, request: PathRequest) -> Result<String> {
        if let Some(fault) =
            request.paths.fault().or(request.paths.patterns().is_empty().then(|| "no path is named".to_owned()))
        {
            refuse!("{fault}", "Give paths or globs from the root of the repository.");
        }
        if change.inbox.path_request.is_some() || change.inbox.granted.len() >= MOST_GRANTS {
            refuse!("you have a request open, or have made too many", "End your turn, and say what is missing.");
        }
        self.recorder.record(Event::PathsRequested(request))?;
        Ok("The request is recorded. End your turn now; the decision comes with your next one.".to_owned())
    }

    fn send_mail(&self, to: &ChangeName, text: String) -> Result<String> {
        let Recorder { stream, name, .. } = &self.recorder;
        let mut others: Vec<_> = self.recorder.lock().stream(stream)?.members().map(|it| it.name().clone()).collect();
        others.retain(|other| other != name);
        if !others.contains(to) || text.trim().is_empty() {
            let others = text::listed(others);
            refuse!("the message is empty, or `{to}` is no other change of this run", "The others are: {others}.");
        }
        self.host.deliver_mail(to, Mail { from: name.clone(), text })?;
        Ok(format!("The agent of {to} gets it at its next turn."))
    }

    fn run_checks(&self, stop: &Stop) -> Result<String> {
        let mut report = Vec::new();
        for result in self.host.run_checks(stop)? {
            report.push(match &result.outcome {
                CheckOutcome::Passed => match &result.tests {
                    Some(tests) => {
                        let TestCounts { passed, skipped, .. } = tests.counts;
                        format!("Check `{}` passed: {passed} of its tests passed, {skipped} skipped.", result.name)
                    }
                    None => format!("Check `{}` passed.", result.name),
                },
                left_out @ CheckOutcome::LeftOut(_) => format!("Check `{}` {left_out}.", result.name),
                failure => {
                    let log = crate::checks::account_of_failure(&result, &self.blobs, 8000)?;
                    format!("Check `{}` {failure}:\n{log}", result.name)
                }
            });
        }
        Ok(if report.is_empty() { "No check ran.".to_owned() } else { report.join("\n\n") })
    }
}

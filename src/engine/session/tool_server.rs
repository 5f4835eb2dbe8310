//! What an agent may ask of us during its session. Its socket says who it is, so it cannot act as another.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crate::agents::mcp::Call;
use crate::checks::{Reuse, Target};
use crate::engine::claimed::ClaimedChange;
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::os::{Stop, socket};
use crate::project::Project;
use crate::{Context, Problem, Result, refuse, text};

const LONGEST_CALL: u64 = 16 << 10;
/// Of each for one change, so that agents cannot keep each other or the user busy for ever.
const MOST_MAIL: usize = 20;
const MOST_OPEN_QUESTIONS: usize = 5;
const MOST_GRANTS: usize = 5;
/// That are recorded for one process.
const MOST_REFUSALS: usize = 1000;

/// Serves until it is dropped.
pub struct ToolServer {
    stop: Stop,
    thread: Option<JoinHandle<()>>,
}

impl Drop for ToolServer {
    fn drop(&mut self) {
        self.stop.request();
        self.thread.take().map(JoinHandle::join);
    }
}

struct Tools {
    engine: Arc<Engine>,
    project: Project,
    stream: StreamId,
    name: ChangeName,
    role: Role,
    stop: Stop,
    refusals: Cell<usize>,
}

impl ClaimedChange {
    pub fn serve_tools(&self, role: &Role, path: &Path) -> Result<ToolServer> {
        let (listener, stop) = (socket::listen(path).cannot("open the socket for the agent's tools")?, Stop::new()?);
        let (engine, project, stream, name) =
            (self.engine.clone(), self.project.clone(), self.claim.stream.clone(), self.name.clone());
        let tools =
            Tools { engine, project, stream, name, role: role.clone(), stop: stop.clone(), refusals: Cell::new(0) };
        let serve = move || {
            std::iter::from_fn(|| socket::accept(&listener, &tools.stop)).for_each(|caller| _ = tools.attend(caller))
        };
        Ok(ToolServer { stop, thread: Some(std::thread::Builder::new().spawn(serve)?) })
    }
}

impl Tools {
    fn attend(&self, mut caller: UnixStream) -> std::io::Result<()> {
        caller
            .set_read_timeout(Some(Duration::from_secs(2)))
            .and(caller.set_write_timeout(Some(Duration::from_secs(2))))?;
        let mut line = String::new();
        BufReader::new((&caller).take(LONGEST_CALL)).read_line(&mut line)?;
        let call = serde_json::from_str::<Call>(&line);
        let tool = call.as_ref().map_or("a call".to_owned(), |call| call.tool().to_string());
        let invalid = |error| Problem::new(format!("that is no valid call of at most 16 KiB: {error}"), "Mend it.");
        let reply = call.map_err(invalid).and_then(|call| self.answer(call));
        if let Err(problem) = &reply {
            // The agent is answered even if the journal is not.
            let _ = self.record_refusal(&tool, problem);
        }
        writeln!(caller, "{}", serde_json::json!(reply.map_err(|problem| problem.to_string())))
    }

    fn record_refusal(&self, tool: &str, problem: &Problem) -> Result<()> {
        if self.refusals.replace(self.refusals.get() + 1) >= MOST_REFUSALS {
            return Ok(());
        }
        self.engine.store.amend(&self.stream, &self.name, |change| {
            let session = change.sessions.iter().rfind(|it| it.start.role == self.role.name);
            let text = format!("{tool}: {}", text::headline(&problem.cause, 500));
            Ok(vec![Event::Refused(Refusal::new(
                Refuser::Supervisor,
                session.map(|it| it.start.session.clone()),
                text,
            ))])
        })
    }

    fn answer(&self, call: Call) -> Result<String> {
        let (tool, role) = (call.tool(), &self.role.name);
        if !self.role.tools.contains(&tool) {
            refuse!("the {role} does not have the tool {tool}", "Do without it.");
        }
        let change = self.engine.store.lock().change(&self.stream, &self.name)?.clone();
        let record = |event| self.engine.store.amend(&self.stream, &self.name, |_| Ok(vec![event]));
        match call {
            Call::AskUser { question, .. }
                if question.trim().is_empty() || change.open_questions().count() >= MOST_OPEN_QUESTIONS =>
            {
                refuse!("the question is empty, or too many are open", "End your turn, and wait for the answers.")
            }
            Call::AskUser { question, options } => {
                record(Event::Asked(self.engine.question(&change, role, question, options)?))?;
                Ok("The question is with the user. End your turn now; their answer comes with your next one."
                    .to_owned())
            }
            Call::RequestPaths(request) => {
                if let Some(fault) =
                    request.paths.fault().or(request.paths.patterns().is_empty().then(|| "no path is named".to_owned()))
                {
                    refuse!("{fault}", "Give paths or globs from the root of the repository.");
                }
                if change.inbox.path_request.is_some() || change.inbox.granted.len() >= MOST_GRANTS {
                    refuse!(
                        "you have a request open, or have made too many",
                        "End your turn, and say what is missing."
                    );
                }
                record(Event::PathsRequested(request))?;
                Ok("The request is recorded. End your turn now; the decision comes with your next one.".to_owned())
            }
            Call::Message { change: to, text } => self.send(&to, text),
            Call::RunChecks {} => self.run_checks(change),
        }
    }

    fn send(&self, to: &ChangeName, text: String) -> Result<String> {
        let stream =
            self.engine.store.lock().stream(&self.stream)?.members().map(|it| it.name().clone()).collect::<Vec<_>>();
        let others = text::listed(stream.iter().filter(|name| **name != self.name));
        if *to == self.name || !stream.contains(to) || text.trim().is_empty() {
            refuse!("the message is empty, or `{to}` is no other change of this run", "The others are: {others}.");
        }
        self.engine.store.amend(&self.stream, to, |change| {
            crate::engine::commands::guards::check_open(change)?;
            if change.inbox.mail.len() >= MOST_MAIL {
                refuse!("{to} has had all the messages that it may", "Say it in your answer to the user instead.");
            }
            Ok(vec![Event::MailDelivered(Mail { from: self.name.clone(), text })])
        })?;
        // One that has finished takes another turn to read it. One that has failed or waits is the user's to resume.
        let has_finished = |phase: &Phase| matches!(phase, Phase::Halted(Halt::Ready | Halt::Accepted { .. }));
        self.engine.continue_work(&Caller::unattended(&self.project)?, to, has_finished)?;
        Ok(format!("The agent of {to} gets it at its next turn."))
    }

    /// We run them, on our own snapshot. So the results are as good as any, and are not paid for twice.
    fn run_checks(&self, change: Change) -> Result<String> {
        let survey = self.project.survey(&self.project.repo()?, change)?;
        let Some(diff) = survey.candidate.diff.as_ref().filter(|_| survey.candidate.obstacles.is_empty()) else {
            let obstacles = text::listed(survey.candidate.obstacles.iter().map(|reason| &reason.message));
            refuse!(
                "there is nothing that can be checked: {obstacles}",
                "Mend that, or end your turn if it is a conflict."
            );
        };
        let target = Target::new(&self.project, &survey.config, &survey.tip, &self.stop).watched_as(&self.name);
        let runner = self.engine.check_runner(target);
        let mut report = Vec::new();
        for check in survey.config.policy.checks() {
            let result = runner.latest(&survey.candidate.onto, diff, check, Reuse::Allowed)?;
            report.push(match &result.outcome {
                CheckOutcome::Passed => format!("Check `{}` passed.", check.name),
                failure => {
                    let log = text::excerpt(&self.project.blobs().get(&result.log)?, 8000);
                    format!("Check `{}` {failure}:\n{log}", check.name)
                }
            });
        }
        Ok(if report.is_empty() { "No check ran.".to_owned() } else { report.join("\n\n") })
    }
}

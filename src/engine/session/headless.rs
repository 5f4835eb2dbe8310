//! A headless turn: one process, whose stdout says how it went.

use std::ops::ControlFlow;

use super::launch::{Credential, Launch, SessionSpec};
use super::transcript::Screen;
use super::usage::{Following, UsageMeter};
use crate::agents::{self, AgentEvent, AgentOutput};
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::sandbox::{Exit, Output, SandboxDirs, Watch};
use crate::{Result, text};

/// Of a program whose answer is all that it prints.
const LONGEST_ACCOUNT: usize = 16 << 10;

#[derive(Default)]
struct Heard {
    has_opened: bool,
    answer: String,
    ending: Option<Ending>,
    is_doomed: bool,
    last_complaint: String,
}

impl ClaimedChange {
    /// Gives the turn's ending and answer. Its sandbox is dead by then.
    pub fn headless_turn(
        &self,
        survey: &Survey,
        room: &SandboxDirs,
        session_spec: &SessionSpec,
        mut credential: Credential,
        meter: UsageMeter,
        screen: &mut Screen,
    ) -> Result<(Ending, String)> {
        let launch = Launch::prepare(self, survey, room, session_spec, &credential, None)?;
        let (adapter, limits) = (agents::adapter(session_spec.role.agent.kind), survey.config.policy.limits);
        let watch = Watch { timeout: limits.session, silence: Some(limits.silence), stop: self.stop() };
        let mut heard = Heard::default();
        let Following(meter) = &meter.follow(None)?;
        let mut decoder = adapter.decoder(&meter.start);
        credential.put_in(room)?;
        let exit = launch.run(room, watch, &meter.tool_log, |output| {
            match output {
                Output::Tick => credential.follow_renewal(room, &self.project.env),
                // The other kinds print JSON there.
                Output::Unfinished { is_stdout: true, .. } if !adapter.capabilities().prints_plain_text => {}
                Output::Unfinished { end, .. } => {
                    screen.show(&AgentEvent::Text(credential.redactor.redact(&text::printed(end))))?
                }
                Output::Other(lines) => {
                    let lines = credential.redactor.redact(&text::printed(lines));
                    if let Some(line) = lines.lines().rfind(|line| !line.trim().is_empty()) {
                        heard.last_complaint = line.to_owned();
                    }
                    screen.show(&AgentEvent::Text(lines))?;
                }
                Output::Stdout(lines) => {
                    let lines = credential.redactor.redact(&String::from_utf8_lossy(lines));
                    let events = decoder.decode(AgentOutput::Stdout(&lines));
                    meter.hear(&events)?;
                    for report in events {
                        screen.show(&report)?;
                        if let Some(conversation) = heard.note(report) {
                            self.record(Event::ConversationOpened {
                                session: meter.start.session.clone(),
                                conversation,
                            })?;
                        }
                    }
                }
            }
            Ok(if heard.is_doomed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        });
        let ending = exit.map(|exit| heard.ending(exit, session_spec));
        // Before anything else, so that a crash from here on costs nothing.
        ending.iter().for_each(|ending| _ = self.note_outcome(ending, &heard.answer));
        Credential::take_out(room);
        meter.close()?;
        Ok((ending?, heard.answer))
    }
}

impl Heard {
    /// Gives the conversation's id, when this is the report that opens it.
    fn note(&mut self, report: AgentEvent) -> Option<String> {
        match report {
            AgentEvent::ConversationOpened(conversation) if !self.has_opened => {
                self.has_opened = true;
                return Some(conversation);
            }
            AgentEvent::Answer(answer) => self.answer = answer,
            AgentEvent::AnswerPart(more) => {
                self.answer += &more;
                self.answer.drain(..self.answer.ceil_char_boundary(self.answer.len().saturating_sub(LONGEST_ACCOUNT)));
            }
            AgentEvent::Ended(ending) if !self.is_doomed => self.ending = Some(ending),
            AgentEvent::Fatal(ending) => (self.ending, self.is_doomed) = (Some(ending), true),
            _ => {}
        }
        None
    }

    /// A session has finished only if it exited 0, and also said so where its kind says such things.
    fn ending(&mut self, exit: Exit, session_spec: &SessionSpec) -> Ending {
        let crashed = |detail: String| Ending::new(How::Crashed, detail);
        let time = |time| format!("after {}", humantime::format_duration(time));
        match (exit, self.ending.take()) {
            (_, Some(ending)) if self.is_doomed => ending,
            (Exit::Stopped, _) => Ending::new(How::Stopped, ""),
            (Exit::TimedOut(after), _) => Ending::new(How::TimedOut, time(after)),
            (Exit::Silent(after), _) => Ending::new(How::Silent, time(after)),
            _ if session_spec.resume.is_some() && !self.has_opened => Ending::new(How::ConversationLost, ""),
            (Exit::Code(0), Some(ending)) => ending,
            (Exit::Code(0), None)
                if !agents::adapter(session_spec.role.agent.kind).capabilities().reports_end_of_turn =>
            {
                Ending::new(How::Finished, "")
            }
            (Exit::Code(0), None) => crashed("it exited without ending its turn".to_owned()),
            (Exit::Code(_), Some(ending)) if ending.how != How::Finished => ending,
            (Exit::Code(code), _) => crashed(format!("exit status {code}. {}", self.last_complaint)),
        }
    }
}

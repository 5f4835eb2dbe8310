//! A headless turn: one process, whose stdout says how it went.

use std::ops::ControlFlow;

use super::context::{SessionContext, TurnOutcome};
use super::credential::Credential;
use super::dialogue::Dialogue;
use super::launch::Launch;
use super::saved_answer::AnswerFile;
use super::silence::SilenceClock;
use super::transcript::TranscriptWriter;
use super::usage::UsageMeter;
use crate::agents::{self, AgentEvent, AgentOutput, Capabilities, Decoder};
use crate::model::*;
use crate::os::Stop;
use crate::sandbox::{Exit, Output, Watch};
use crate::{Result, text};

/// Of a program whose answer is all that it prints.
const LONGEST_ANSWER: usize = 16 << 10;

/// The turn's sandbox is dead when this returns.
pub fn run_turn(
    context: &SessionContext,
    credential: Credential,
    meter: UsageMeter,
    transcript: &mut TranscriptWriter,
) -> Result<TurnOutcome> {
    let mut launch = Launch::prepare(context, &credential.login, None)?;
    let adapter = agents::adapter(context.start.agent_kind);
    let limits = context.survey.config.policy.limits;
    let (decoder, dialogue) = launch.dialogue.take().unzip();
    // In a dialogue, the agent is first asked to stop.
    let never = Stop::new()?;
    let stop = if dialogue.is_some() { &never } else { context.stop };
    let watch = Watch { timeout: limits.session, silence: None, stop };
    // The process ends with the claim, so interrupting that is enough to cut it off.
    let metering = meter.start(|_| {})?;
    let meter = metering.meter();
    credential.put_in(context.dirs)?;
    let mut reader = OutputReader {
        context,
        capabilities: adapter.capabilities(),
        decoder: decoder.unwrap_or_else(|| adapter.decoder(context.start)),
        dialogue,
        has_hung_up: false,
        credential,
        meter,
        transcript,
        silence: SilenceClock::start(limits.silence, launch.is_served()),
        has_opened: false,
        answer: String::new(),
        ending: None,
        is_fatal: false,
        last_error_line: String::new(),
    };
    // Removing it must wait until the answer is saved.
    let _view = std::mem::take(&mut launch.view);
    let exit = launch.run(context.dirs, watch, &meter.tool_log, |output| reader.read(output));
    let outcome = exit.map(|exit| TurnOutcome { ending: reader.ending(exit), answer: reader.answer });
    // Before anything else, so that a crash from here on costs nothing.
    if let Ok(outcome) = &outcome {
        AnswerFile::of_session(context).save(outcome);
    }
    Credential::take_out(context.dirs);
    meter.close()?;
    outcome
}

struct OutputReader<'a> {
    context: &'a SessionContext<'a>,
    capabilities: Capabilities,
    decoder: Box<dyn Decoder>,
    dialogue: Option<Dialogue>,
    credential: Credential,
    meter: &'a UsageMeter,
    transcript: &'a mut TranscriptWriter,

    silence: SilenceClock,
    has_opened: bool,
    answer: String,
    /// The agent's own account.
    ending: Option<Ending>,
    is_fatal: bool,
    has_hung_up: bool,
    last_error_line: String,
}

impl OutputReader<'_> {
    fn read(&mut self, output: Output) -> Result<ControlFlow<()>> {
        if let Some(ending) = self.silence.note(&output, self.meter).filter(|_| !self.has_hung_up) {
            self.apply(AgentEvent::Fatal(ending))?;
        }
        let redactor = &self.credential.redactor;
        match output {
            Output::Tick => self.credential.follow_renewal(self.context.dirs, &self.context.project.env),
            Output::Unfinished { is_stdout: true, .. } if !self.capabilities.prints_plain_text => {}
            Output::Unfinished { end, .. } => {
                self.transcript.show(&AgentEvent::Text(redactor.redact(&text::printed(end))))?;
            }
            Output::Other(lines) => {
                let lines = redactor.redact(&text::printed(lines));
                if let Some(line) = lines.lines().rfind(|line| !line.trim().is_empty()) {
                    self.last_error_line = line.to_owned();
                }
                self.transcript.show(&AgentEvent::Text(lines))?;
            }
            Output::Stdout(lines) => {
                let lines = redactor.redact(&String::from_utf8_lossy(lines));
                let events = self.decoder.decode(AgentOutput::Stdout(&lines));
                self.meter.record_stdout(&events)?;
                for event in events {
                    self.transcript.show(&event)?;
                    self.apply(event)?;
                }
            }
        }
        let is_overdue = self.dialogue.as_mut().is_some_and(|dialogue| dialogue.is_overdue(self.context.stop));
        Ok(if self.is_fatal || is_overdue { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn apply(&mut self, event: AgentEvent) -> Result<()> {
        match event {
            AgentEvent::ConversationOpened(conversation) if !self.has_opened => {
                self.has_opened = true;
                let session = self.context.start.session.clone();
                self.context.recorder.record(Event::ConversationOpened { session, conversation })?;
            }
            AgentEvent::Answer(answer) => self.answer = answer,
            AgentEvent::AnswerPart(more) => {
                self.answer += &more;
                let excess = self.answer.len().saturating_sub(LONGEST_ANSWER);
                self.answer.drain(..self.answer.ceil_char_boundary(excess));
            }
            AgentEvent::Ended(ending) if !self.is_fatal => self.ending = Some(ending),
            AgentEvent::Fatal(ending) => {
                self.ending = Some(ending);
                self.is_fatal = true;
            }
            event => self.apply_to_dialogue(event),
        }
        Ok(())
    }

    fn apply_to_dialogue(&mut self, event: AgentEvent) {
        let Some(dialogue) = &mut self.dialogue else { return };
        match event {
            AgentEvent::Send(line) => dialogue.send(line),
            AgentEvent::SendOnStop(line) => dialogue.send_on_stop(line),
            AgentEvent::HangUp(ending) => {
                dialogue.hang_up();
                // Some agents report a turn that was broken off as finished.
                self.ending =
                    Some(if self.context.stop.is_requested() { Ending::new(How::Stopped, "") } else { ending });
                self.has_hung_up = true;
            }
            _ => {}
        }
    }

    /// A session has finished only if it exited 0, and also said so where its kind says such things.
    fn ending(&mut self, exit: Exit) -> Ending {
        let crashed = |detail: String| Ending::new(How::Crashed, detail);
        let time = |time| format!("after {}", humantime::format_duration(time));
        match (exit, self.ending.take()) {
            (_, Some(ending)) if self.is_fatal || self.has_hung_up => ending,
            _ if self.dialogue.is_some() && self.context.stop.is_requested() => Ending::new(How::Stopped, ""),
            (Exit::Stopped, _) => Ending::new(How::Stopped, ""),
            (Exit::TimedOut(after), _) => Ending::new(How::TimedOut, time(after)),
            (Exit::Silent(after), _) => Ending::new(How::Silent, time(after)),
            // An agent that has outlived one of its commands may know better why it ends.
            (Exit::OverLimit(_), Some(ending)) if !matches!(ending.how, How::Finished | How::Crashed) => ending,
            (Exit::OverLimit(_), _) => crashed(format!("it {exit}")),
            _ if self.context.spec.resume.is_some() && !self.has_opened => Ending::new(How::ConversationLost, ""),
            (Exit::Code(0), Some(ending)) => ending,
            (Exit::Code(0), None) if !self.capabilities.reports_end_of_turn => Ending::new(How::Finished, ""),
            (Exit::Code(0), None) => crashed("it exited without ending its turn".to_owned()),
            (Exit::Code(_), Some(ending)) if ending.how != How::Finished => ending,
            (Exit::Code(code), _) => crashed(format!("exit status {code}. {}", self.last_error_line)),
        }
    }
}

//! One session, from its first event in the journal to its last.

use jiff::Timestamp;

use super::launch::{Credential, Mode, SessionSpec};
use super::transcript::Screen;
use super::usage::UsageMeter;
use crate::Result;
use crate::agents::AgentEvent;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::sandbox::SandboxDirs;
use crate::workflow::budget;

/// The events that a session's answer leads to, or what is wrong with the answer.
pub type Harvest = Result<Vec<Event>, String>;

impl ClaimedChange {
    /// `conclude` runs when the turn is over, with the answer if it finished.
    pub fn hold_session(
        &self,
        survey: &Survey,
        room: &SandboxDirs,
        session_spec: SessionSpec,
        conclude: impl FnOnce(&SessionId, Option<&str>) -> Result<Harvest>,
    ) -> Result<()> {
        if let Some(session) = self.unheard_session(survey, &session_spec) {
            return self.hear(session, conclude);
        }
        let role = &crate::request::roles::unredacted(session_spec.role, &survey.config, &self.project.env)?;
        let (change, session_spec, blobs) =
            (&survey.change, SessionSpec { role, ..session_spec }, self.project.blobs());
        let credential = Credential::of(&role.agent, &self.project.env)?;
        let advice = credential.login.advice.clone();
        let is_subscription = credential.login.is_subscription;
        let Some(_reservation) = self.reserve(role, is_subscription, session_spec.mode == Mode::Steered)? else {
            return Ok(());
        };
        let session = SessionId::new(self.engine.store.next_id("s")?);
        let start = SessionStart {
            session: session.clone(),
            role: role.name.clone(),
            role_kind: role.kind,
            agent: role.agent_name.clone(),
            agent_kind: role.agent.kind,
            model: role.agent.model.clone(),
            is_writers_model: role.kind == RoleKind::Judge && self.is_last_writers_model(change, role)?,
            login: credential.login.description.clone(),
            is_subscription,
            home: room.part(SandboxDirs::HOME),
            attempt: session_spec.attempt,
            messages: if session_spec.mode == Mode::Steered {
                change.messages_read()
            } else {
                change.inbox.messages.len()
            },
            system: (session_spec.mode != Mode::Steered).then(|| blobs.put(&session_spec.system)).transpose()?,
            prompt: (session_spec.mode != Mode::Steered).then(|| blobs.put(&session_spec.prompt)).transpose()?,
            terminal: (session_spec.mode != Mode::Headless).then(|| self.terminal(&session).id.clone()),
        };
        let mut screen = Screen::open(&self.project.journal_dir, &self.name, &start)?;
        self.open_receipt(&session, survey, &session_spec)?;
        UsageMeter::prepare(room, role.agent.kind)?;
        let meter = UsageMeter::new(self, &start, survey.config.prices()?, credential.redactor.clone());
        // What came since the prompt was written would count as delivered, so the workflow is asked again.
        let mut is_current = true;
        self.engine.store.amend(&self.claim.stream, &self.name, |now| {
            is_current = role.kind != RoleKind::Writer || now.things_to_tell() == change.things_to_tell();
            Ok(Vec::from_iter(is_current.then_some(Event::SessionStarted(start))))
        })?;
        if !is_current {
            return Ok(());
        }

        let outcome = match session_spec.mode {
            Mode::Headless => self.headless_turn(survey, room, &session_spec, credential, meter, &mut screen),
            Mode::Interactive | Mode::Steered => self
                .interactive_turn(survey, &session, &session_spec, credential, meter)
                .and_then(|outcome| screen.show(&AgentEvent::Text(outcome.1.clone())).map(|()| outcome)),
        };
        outcome.iter().for_each(|(ending, answer)| _ = self.note_outcome(ending, answer));
        let (ending, answer) =
            outcome.map_or_else(|problem| (Err(problem), String::new()), |(ending, answer)| (Ok(ending), answer));
        let has_finished = ending.as_ref().is_ok_and(|ending| ending.how == How::Finished);
        let harvest = conclude(&session, has_finished.then_some(&answer));

        let (mut ending, events, result) = match ending.and_then(|ending| Ok((ending, harvest?))) {
            Ok((ending, Ok(events))) => (ending, events, Ok(())),
            Ok((_, Err(fault))) => (Ending::new(How::Malformed, fault), Vec::new(), Ok(())),
            // Its answer is paid for, and is taken in when the change goes on.
            Err(problem) if has_finished && role.kind != RoleKind::Writer => {
                (Ending::new(How::Finished, ""), Vec::new(), Err(problem))
            }
            Err(problem) => (Ending::new(How::Stopped, ""), Vec::new(), Err(problem)),
        };
        ending.detail = crate::text::headline(&ending.detail, if ending.how == How::Malformed { 3000 } else { 300 })
            .trim_end_matches('.')
            .to_owned();
        ending.advice = (ending.how == How::NotLoggedIn).then_some(advice);
        // A subscription's limit ends by itself, even if it does not say when. A key's credit does not.
        if ending.how == How::UsageLimit && (is_subscription || ending.resets_at.is_some()) {
            ending.resets_at = Some(budget::next_try(change, &role.agent_name, ending.resets_at, Timestamp::now()));
        }
        let closed = screen.close(&ending, &events);
        let answer = (!answer.is_empty()).then(|| blobs.put(&answer)).transpose()?;
        let events = [Event::SessionEnded { session, ending, answer }].into_iter().chain(events).collect();
        self.record_all(events)?;
        self.close_receipt()?;
        result.and(closed)
    }

    fn is_last_writers_model(&self, change: &Change, judge: &Role) -> Result<bool> {
        let writer = self
            .run()?
            .zip(change.last_finished_turn())
            .and_then(|(run, turn)| Some(run.role(&turn.start.role)?.as_played_by(&turn.start.agent)));
        let identity = |agent: &Agent| (agent.kind, agent.model.clone(), agent.command.clone());
        Ok(writer.is_some_and(|writer| identity(&writer.agent) == identity(&judge.agent)))
    }
}

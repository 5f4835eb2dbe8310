//! One session, from its first event in the journal to its last. The turn in between is `crate::session`'s.

use std::sync::Arc;

use jiff::Timestamp;

use crate::agents::{AgentEvent, Login};
use crate::engine::claimed::ClaimedChange;
use crate::engine::session_host::SessionHost;
use crate::model::*;
use crate::os::lock;
use crate::project::Survey;
use crate::sandbox::SandboxDirs;
use crate::session::{
    AnswerFile, Credential, Interrupted, Mode, SessionContext, SessionSpec, TranscriptWriter, TurnOutcome, UsageMeter,
    headless, interactive,
};
use crate::workflow::budget;
use crate::workflow::outage::{self, Wait};
use crate::{Result, text};

/// The events that a session's answer leads to, or what is wrong with the answer.
pub type Consequences = Result<Vec<Event>, String>;

impl ClaimedChange {
    /// `conclude` runs when the turn is over, with the answer if it finished.
    pub fn run_session(
        &self,
        survey: &Survey,
        dirs: &SandboxDirs,
        spec: SessionSpec,
        conclude: impl FnOnce(&SessionId, Option<&str>) -> Result<Consequences>,
    ) -> Result<()> {
        let answer_file = AnswerFile::of(&self.project, &self.name, &spec.role.name, spec.role.kind);
        if let Some(session) = answer_file.session_with_unused_answer(survey, &spec) {
            return self.use_earlier_answer(session, conclude);
        }
        let role = &crate::request::roles::unredacted(spec.role, &survey.config, &self.project.env)?;
        let mut spec = SessionSpec { role, ..spec };
        let interrupted = lock(&self.interrupted).remove(&role.name).filter(|it| it.is_continued_by(survey, &spec));
        if let Some(interrupted) = &interrupted {
            interrupted.put_in(dirs)?;
            spec.resume = Some(&interrupted.conversation);
            Interrupted::PROMPT.clone_into(&mut spec.prompt);
        }
        let spec = &spec;
        let credential = Credential::of(&role.agent, &self.project.env)?;
        let advice = credential.login.advice.clone();
        let _reservation = match self.reserve(role, credential.login.is_subscription, spec.mode) {
            // The caller has asked for that, or finds the reason on the claim.
            Err(problem) if problem.is_stop() => return Ok(()),
            reservation => reservation?,
        };
        let start = &self.session_start(&survey.change, dirs, spec, &credential.login)?;
        let mut transcript = TranscriptWriter::open(&self.project.journal_dir, &self.name, start)?;
        answer_file.create(&start.session, survey, spec)?;
        UsageMeter::prepare_home(dirs, role.agent.kind)?;
        let prices = survey.config.prices()?;
        let meter = UsageMeter::new(self.recorder(), self.project.blobs(), start, prices, credential.redactor.clone())?;
        // What came since the prompt was written would count as delivered, so the workflow is asked again.
        let mut is_current = true;
        self.recorder().amend(|now| {
            is_current = role.kind != RoleKind::Writer || now.things_to_tell() == survey.change.things_to_tell();
            Ok(Vec::from_iter(is_current.then(|| Event::SessionStarted(start.clone()))))
        })?;
        if !is_current {
            return Ok(());
        }

        let host =
            SessionHost { engine: self.engine.clone(), project: self.project.clone(), recorder: self.recorder() };
        let context = SessionContext {
            recorder: self.recorder(),
            stop: self.stop(),
            host: Arc::new(host),
            project: &self.project,
            survey,
            dirs,
            spec,
            start,
        };
        let outcome = self.run_turn(&context, credential, meter, &mut transcript);
        let has_finished = outcome.as_ref().is_ok_and(TurnOutcome::has_finished);
        let answer = outcome.as_ref().map(|outcome| outcome.answer.clone()).unwrap_or_default();
        let consequences = conclude(&start.session, has_finished.then_some(&answer));

        let (ending, events, result) = match (outcome, consequences) {
            (Ok(outcome), Ok(Ok(events))) => (outcome.ending, events, Ok(())),
            (Ok(_), Ok(Err(fault))) => (Ending::new(How::Malformed, fault), Vec::new(), Ok(())),
            (Err(problem), _) | (_, Err(problem)) => {
                // Its answer is paid for, and is used when the change goes on.
                let is_kept = has_finished && role.kind != RoleKind::Writer;
                (Ending::new(if is_kept { How::Finished } else { How::Stopped }, ""), Vec::new(), Err(problem))
            }
        };
        let mut ending = ending_for_journal(ending, &survey.change, start, advice);
        if ending.how.is_transient() {
            ending.resets_at = self.meet_outage(survey, spec, &start.session)?;
        }
        let closed = transcript.close(&ending, &events);
        let answer = (!answer.is_empty()).then(|| self.project.blobs().put(&answer)).transpose()?;
        let ended = Event::SessionEnded { session: start.session.clone(), ending, answer };
        self.record_all([ended].into_iter().chain(events).collect())?;
        answer_file.remove_unless_needed(&self.change()?);
        result.and(closed)
    }

    /// For a live session, which its service has failed. Gives the time to park until, if it has come to that.
    fn meet_outage(&self, survey: &Survey, spec: &SessionSpec, id: &SessionId) -> Result<Option<Timestamp>> {
        let change = self.change()?;
        let Some(session) = change.live_sessions().find(|it| it.start.session == *id) else { return Ok(None) };
        if spec.role.kind != RoleKind::Writer && (session.has_used_tools || spec.resume.is_some()) {
            let kept = Interrupted::keep(session, survey, spec);
            lock(&self.interrupted).extend(kept.map(|kept| (spec.role.name.clone(), kept)));
        }
        let failures = outage::failures(&change, &session.start);
        Ok(match outage::wait_after(failures, survey.config.policy.limits.retries) {
            Wait::Park(time) => Some(Timestamp::now() + time),
            Wait::Retry(_) | Wait::GiveUp => None,
        })
    }

    fn run_turn(
        &self,
        context: &SessionContext,
        credential: Credential,
        meter: UsageMeter,
        transcript: &mut TranscriptWriter,
    ) -> Result<TurnOutcome> {
        let outcome = match context.spec.mode {
            Mode::Headless => headless::run_turn(context, credential, meter, transcript)?,
            Mode::Interactive | Mode::Steered => {
                let outcome = interactive::run_turn(context, &self.engine.terminals, credential, meter)?;
                transcript.show(&AgentEvent::Text(outcome.answer.clone()))?;
                outcome
            }
        };
        self.answer_file(context.start).save(&outcome);
        Ok(outcome)
    }

    pub fn answer_file(&self, start: &SessionStart) -> AnswerFile {
        AnswerFile::of(&self.project, &self.name, &start.role, start.role_kind)
    }

    /// Whether the user has begun a turn, so that the next one is not ours to begin.
    pub fn is_steered(&self, change: &Change) -> bool {
        change.inbox.is_steered && self.engine.terminals.is_open(&self.name)
    }

    fn session_start(
        &self,
        change: &Change,
        dirs: &SandboxDirs,
        spec: &SessionSpec,
        login: &Login,
    ) -> Result<SessionStart> {
        let role = spec.role;
        let blobs = self.project.blobs();
        let is_steered = spec.mode == Mode::Steered;
        let session = SessionId::new(self.engine.store.next_id("s")?);
        Ok(SessionStart {
            role: role.name.clone(),
            role_kind: role.kind,
            agent: role.agent_name.clone(),
            agent_kind: role.agent.kind,
            model: role.agent.model.clone().or(login.default_model.map(str::to_owned)),
            is_writers_model: role.kind == RoleKind::Judge && self.is_last_writers_model(change, role)?,
            login: login.description.clone(),
            is_subscription: login.is_subscription,
            home: dirs.part(SandboxDirs::HOME),
            attempt: spec.attempt,
            messages: if is_steered { change.messages_read() } else { change.inbox.messages.len() },
            system: (!is_steered).then(|| blobs.put(&spec.system)).transpose()?,
            prompt: (!is_steered).then(|| blobs.put(&spec.prompt)).transpose()?,
            terminal: (spec.mode != Mode::Headless).then(|| self.engine.terminals.open(&self.name, &session)),
            session,
        })
    }

    fn use_earlier_answer(
        &self,
        Session { start, answer, .. }: &Session,
        conclude: impl FnOnce(&SessionId, Option<&str>) -> Result<Consequences>,
    ) -> Result<()> {
        let words = answer.as_ref().map(|hash| self.project.blobs().get(hash)).transpose()?.unwrap_or_default();
        let events = conclude(&start.session, Some(&words))?.unwrap_or_else(|fault| {
            let ending = Ending::new(How::Malformed, text::headline(&fault, 3000).trim_end_matches('.'));
            vec![Event::SessionEnded { session: start.session.clone(), ending, answer: answer.clone() }]
        });
        self.record_all(events)?;
        self.answer_file(start).remove_unless_needed(&self.change()?);
        Ok(())
    }

    fn is_last_writers_model(&self, change: &Change, judge: &Role) -> Result<bool> {
        // The run's own account of the role is outdated once that has been given another model.
        if change.last_finished_turn().is_some_and(|turn| turn.start.model != judge.agent.model) {
            return Ok(false);
        }
        let writer = self
            .run()?
            .zip(change.last_finished_turn())
            .and_then(|(run, turn)| Some(run.role(&turn.start.role)?.as_played_by(&turn.start.agent)));
        let identity = |agent: &Agent| (agent.kind, agent.model.clone(), agent.command.clone());
        Ok(writer.is_some_and(|writer| identity(&writer.agent) == identity(&judge.agent)))
    }
}

fn ending_for_journal(mut ending: Ending, change: &Change, start: &SessionStart, login_advice: String) -> Ending {
    let longest = if ending.how == How::Malformed { 3000 } else { 300 };
    ending.detail = text::headline(&ending.detail, longest).trim_end_matches('.').to_owned();
    ending.advice = (ending.how == How::NotLoggedIn).then_some(login_advice);
    // A subscription's limit ends by itself, even if it does not say when. A key's credit does not.
    if ending.how == How::UsageLimit && (start.is_subscription || ending.resets_at.is_some()) {
        ending.resets_at = Some(budget::next_try(change, &start.agent, ending.resets_at, Timestamp::now()));
    }
    ending
}

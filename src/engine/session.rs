//! One agent process, from its first event in the journal to its last.

use std::ops::ControlFlow;
use std::path::Path;

use super::desk::Desk;
use super::screen::Screen;
use crate::agents::{self, Adapter, Login, Report, Turn};
use crate::model::*;
use crate::process::{Exit, Fenced, Io, Job, Output, Room, Watch};
use crate::project::Survey;
use crate::{Result, text};

pub struct Brief<'a> {
    pub role: &'a Role,
    pub attempt: u32,
    pub system: String,
    pub prompt: String,
    pub resume: Option<&'a str>,
    pub open_findings: Vec<FindingId>,
}

/// The events that a session's answer leads to, or what is wrong with the answer.
pub type Harvest = Result<Vec<Event>, String>;

impl Desk {
    /// `conclude` runs when the sandbox is dead, with the answer if the session finished.
    pub fn hold_session(
        &self,
        survey: &Survey,
        room: &Room,
        brief: Brief,
        conclude: impl FnOnce(&SessionId, Option<&str>) -> Result<Harvest>,
    ) -> Result<()> {
        let Role { agent, .. } = brief.role;
        let adapter = agents::adapter(agent.kind);
        let login = adapter.login(agent, &self.project.env)?;
        let blobs = self.project.blobs();
        let start = SessionStart {
            session: SessionId::new(self.engine.next_id("s")?),
            role: brief.role.name.clone(),
            role_kind: brief.role.kind,
            agent: brief.role.agent_name.clone(),
            model: agent.model.clone(),
            login: login.description.clone(),
            attempt: brief.attempt,
            messages: survey.change.messages.len(),
            prompt: blobs.put(&brief.prompt)?,
        };
        let (session, screen) = (start.session.clone(), Screen::open(&self.project.journal_dir, &self.name, &start)?);
        self.record(Event::SessionStarted(start))?;

        let secrets = login.secrets.clone();
        let mut live =
            Live { desk: self, session, adapter, brief, room, login, secrets, screen, heard: Heard::default() };
        let ending = live.run(survey);
        let has_finished = ending.as_ref().is_ok_and(|ending| ending.how == How::Finished);
        let harvest = conclude(&live.session, has_finished.then_some(&live.heard.answer));
        let Live { session, mut screen, heard, .. } = live;

        let (ending, events, result) = match ending.and_then(|ending| Ok((ending, harvest?))) {
            Ok((ending, Ok(events))) => (ending, events, Ok(())),
            Ok((_, Err(fault))) => (Ending::new(How::Malformed, fault), Vec::new(), Ok(())),
            Err(problem) => (Ending::new(How::Stopped, ""), Vec::new(), Err(problem)),
        };
        let closed = screen.close(&ending, &events);
        let answer = (!heard.answer.is_empty()).then(|| blobs.put(&heard.answer)).transpose()?;
        let events = [Event::SessionEnded { session, ending, answer }].into_iter().chain(events).collect();
        self.engine.amend(&self.claim.stream, &self.name, |_| Ok(events))?;
        result.and(closed)
    }
}

struct Live<'a> {
    desk: &'a Desk,
    session: SessionId,
    adapter: &'static dyn Adapter,
    brief: Brief<'a>,
    room: &'a Room,
    login: Login,
    /// Those of this login and of any that it replaced.
    secrets: Vec<String>,
    screen: Screen,
    heard: Heard,
}

#[derive(Default)]
struct Heard {
    has_opened: bool,
    answer: String,
    ending: Option<Ending>,
    is_doomed: bool,
    last_complaint: String,
}

impl Live<'_> {
    fn run(&mut self, survey: &Survey) -> Result<Ending> {
        let (desk, room) = (self.desk, self.room);
        let sandbox = desk.project.sandbox(&survey.config)?;
        let Brief { role, attempt, system, prompt, resume, open_findings } = &self.brief;
        let program = agents::locate(&role.agent, &desk.project.env)?;
        let invocation = self.adapter.invocation(&Turn {
            role,
            login: &self.login,
            system,
            prompt,
            resume: *resume,
            is_confined: sandbox.is_confined(),
            checkout: &room.work,
            work: sandbox.work_inside(room),
            home: sandbox.inside(room, Room::HOME),
            files: sandbox.inside(room, Room::FILES),
        })?;
        for (part, files) in [(Room::FILES, &invocation.files), (Room::HOME, &invocation.home_files)] {
            files.iter().try_for_each(|(path, content)| room.write(part, path, content))?;
        }
        let mut vars = invocation.vars;
        vars.extend(self.login.vars.clone());
        vars.extend([
            ("SUPERVISOR_ROLE".to_owned(), role.name.to_string()),
            ("SUPERVISOR_CHANGE".to_owned(), desk.name.to_string()),
            ("SUPERVISOR_ATTEMPT".to_owned(), attempt.to_string()),
            ("SUPERVISOR_OPEN_FINDINGS".to_owned(), serde_json::to_string(open_findings)?),
        ]);
        let job = Job {
            program: program.path,
            args: invocation.args.into_iter().map(Into::into).collect(),
            vars,
            installation: program.installation,
            network: true,
            io: Io::Headless { input: invocation.input },
        };
        let limits = survey.config.policy.limits;
        let watch = Watch { timeout: limits.session, silence: Some(limits.silence), stop: desk.stop() };

        // A supervisor that was killed has left its last one.
        remove_login_files(room);
        self.login.file.iter().try_for_each(|(path, content)| room.write(Room::HOME, path, content))?;
        let exit = sandbox.run(room, job, watch, |output| self.hear(output));
        remove_login_files(room);
        Ok(self.ending(exit?))
    }

    fn hear(&mut self, output: Output) -> Result<ControlFlow<()>> {
        match output {
            Output::Tick => self.follow_renewal(),
            Output::Other(lines) => {
                let lines = self.redacted(&text::printed(lines));
                self.screen.show(&Report::Said(lines.clone()))?;
                if let Some(line) = lines.lines().rfind(|line| !line.trim().is_empty()) {
                    self.heard.last_complaint = line.to_owned();
                }
            }
            Output::Stdout(lines) => {
                for report in self.adapter.read(&self.redacted(&String::from_utf8_lossy(lines)), self.brief.role.kind) {
                    self.screen.show(&report)?;
                    self.note(report)?;
                }
            }
        }
        Ok(if self.heard.is_doomed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn note(&mut self, report: Report) -> Result<()> {
        let heard = &mut self.heard;
        match report {
            // The id becomes an argument on resuming.
            Report::Opened(conversation) if !heard.has_opened && is_uuid(&conversation) => {
                heard.has_opened = true;
                self.desk.record(Event::ConversationOpened { session: self.session.clone(), conversation })?;
            }
            Report::Answered(answer) => heard.answer = answer,
            Report::Ended(ending) if !heard.is_doomed => heard.ending = Some(ending),
            Report::Doomed(ending) => (heard.ending, heard.is_doomed) = (Some(ending), true),
            _ => {}
        }
        Ok(())
    }

    fn redacted(&self, text: &str) -> String {
        // A very short value is a placeholder, and replacing it would only garble the text.
        let secrets = self.secrets.iter().filter(|secret| secret.len() >= 8);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }

    /// When the user's own program renews their login, the session's copy would stop working.
    fn follow_renewal(&mut self) {
        let current = self
            .login
            .file
            .as_ref()
            .and_then(|_| self.adapter.login(&self.brief.role.agent, &self.desk.project.env).ok());
        if let Some(login) = current.filter(|login| login.secrets != self.login.secrets)
            && login.file.as_ref().is_some_and(|(path, content)| self.room.write(Room::HOME, path, content).is_ok())
        {
            self.secrets.extend(login.secrets.clone());
            self.login = login;
        }
    }

    /// A session has finished only if it exited 0, and also said so where its kind says such things.
    fn ending(&mut self, exit: Exit) -> Ending {
        let crashed = |detail: String| Ending::new(How::Crashed, detail);
        let time = |time| format!("after {}", humantime::format_duration(time));
        let mut ending = match (exit, self.heard.ending.take()) {
            (_, Some(ending)) if self.heard.is_doomed => ending,
            (Exit::Stopped, _) => Ending::new(How::Stopped, ""),
            (Exit::TimedOut(after), _) => Ending::new(How::TimedOut, time(after)),
            (Exit::Silent(after), _) => Ending::new(How::Silent, time(after)),
            _ if self.brief.resume.is_some() && !self.heard.has_opened => Ending::new(How::ConversationLost, ""),
            (Exit::Code(0), Some(ending)) => ending,
            (Exit::Code(0), None) if self.brief.role.agent.kind == AgentKind::Command => Ending::new(How::Finished, ""),
            (Exit::Code(0), None) => crashed("it exited without ending its turn".to_owned()),
            (Exit::Code(_), Some(ending)) if ending.how != How::Finished => ending,
            (Exit::Code(code), _) => crashed(format!("exit status {code}. {}", self.heard.last_complaint)),
        };
        ending.detail = text::headline(&ending.detail, 300).trim_end_matches('.').to_owned();
        ending.advice = (ending.how == How::NotLoggedIn).then(|| self.login.advice.clone());
        ending
    }
}

fn remove_login_files(room: &Room) {
    for path in agents::LOGIN_FILES {
        let _ = Fenced::open(&room.part(Room::HOME)).and_then(|home| home.remove(Path::new(path)));
    }
}

fn is_uuid(id: &str) -> bool {
    id.len() == 36 && !id.starts_with('-') && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

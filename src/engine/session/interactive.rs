//! An interactive builder: the agent's own interface, which stays open between turns for the user to step into.
//!
//! When we have something to say, the program is started again on the same conversation with that as its argument.

use std::io::{Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::launch::{Credential, Launch, Mode, SessionSpec};
use super::usage::{Following, UsageMeter};
use crate::agents::typing::{Author, Typing};
use crate::agents::{self, AgentEvent, AgentOutput, Decoder};
use crate::engine::claimed::ClaimedChange;
use crate::engine::recovery::log_failure;
use crate::engine::{Caller, Engine, lock};
use crate::model::*;
use crate::os::{SafeDir, Stop};
use crate::project::{Project, Survey};
use crate::repo::Worktree;
use crate::sandbox::{Exit, Output, SandboxDirs, Watch};
use crate::terminal::{Console, Size};
use crate::{Context, Problem, Result, text};

/// How long the user's half-typed prompt holds ours back, from their last key.
const TYPING_PAUSE: Duration = Duration::from_secs(20);
/// The programs save their conversation a moment after they report the end of a turn.
const SAVING_TIME: Duration = Duration::from_secs(1);

pub struct Terminal {
    /// The session that opened it.
    pub id: SessionId,
    pub console: Arc<Console>,
    typing: Mutex<Typing>,
    turn: Mutex<Turn>,
    changed: Condvar,
    process: Mutex<Option<(Stop, JoinHandle<()>)>>,
    /// That of the process, while it lives.
    meter: Mutex<Weak<UsageMeter>>,
}

/// The latest turn, whoever began it.
#[derive(Clone, Default)]
struct Turn {
    conversation: Option<String>,
    answer: String,
    /// The user has broken it off. Their next prompt continues it.
    is_paused: bool,
    /// Absent while the agent works.
    end: Option<(Instant, Result<Ending>)>,
}

impl Terminal {
    fn update(&self, change: impl FnOnce(&mut Turn)) {
        change(&mut lock(&self.turn));
        self.changed.notify_all();
    }

    pub fn is_running(&self) -> bool {
        lock(&self.process).as_ref().is_some_and(|(_, thread)| !thread.is_finished())
    }

    fn typing(&self) -> MutexGuard<'_, Typing> {
        let mut typing = lock(&self.typing);
        typing.press(&self.console.take_typed());
        typing
    }

    /// Whether starting the program again would cut into the agent's work or the user's.
    fn is_in_use(&self) -> bool {
        let Turn { end, is_paused, .. } = lock(&self.turn).clone();
        let is_typing = self.console.was_typed_in_within(TYPING_PAUSE) && self.typing().draft().is_some();
        self.is_running() && (end.is_none() && !is_paused || is_typing)
    }

    fn end_process(&self) {
        let Some((stop, thread)) = lock(&self.process).take() else { return };
        let since_turn = lock(&self.turn).end.as_ref().map_or(SAVING_TIME, |(at, _)| at.elapsed());
        std::thread::sleep(if thread.is_finished() { Duration::ZERO } else { SAVING_TIME.saturating_sub(since_turn) });
        stop.request();
        let _ = thread.join();
    }
}

impl Engine {
    pub fn console(&self, name: &ChangeName) -> Option<Arc<Console>> {
        lock(&self.terminals).get(name).map(|terminal| terminal.console.clone())
    }

    /// Ends a change's interactive builder, if it has one. Nothing of its sandbox is alive afterwards.
    pub fn close_terminal(&self, name: &ChangeName) {
        let Some(terminal) = lock(&self.terminals).remove(name) else { return };
        terminal.end_process();
        terminal.console.close();
    }
}

impl ClaimedChange {
    /// The change's terminal. If it has none that is open, `session` opens one.
    pub fn terminal(&self, session: &SessionId) -> Arc<Terminal> {
        let new = || {
            let console = Console::new(Size::new(40, 120), false);
            Arc::new(Terminal {
                id: session.clone(),
                console,
                typing: Mutex::default(),
                turn: Mutex::default(),
                changed: Condvar::new(),
                process: Mutex::default(),
                meter: Mutex::default(),
            })
        };
        lock(&self.engine.terminals).entry(self.name.clone()).or_insert_with(new).clone()
    }

    /// Ends an interactive builder's program, but keeps its viewers for the next.
    pub fn pause_terminal(&self) {
        let terminal = lock(&self.engine.terminals).get(&self.name).cloned();
        terminal.iter().for_each(|terminal| terminal.end_process());
    }

    /// Whether the user has begun a turn, so that the next one is not ours to begin.
    pub fn is_steered(&self, change: &Change) -> bool {
        change.inbox.is_steered && lock(&self.engine.terminals).contains_key(&self.name)
    }

    /// Waits for the end of the user's turn, or begins one with `brief`. Gives its ending and answer.
    pub fn interactive_turn(
        &self,
        survey: &Survey,
        session: &SessionId,
        session_spec: &SessionSpec,
        credential: Credential,
        meter: UsageMeter,
    ) -> Result<(Ending, String)> {
        let mut terminal = self.terminal(session);
        if session_spec.mode != Mode::Steered {
            while terminal.is_in_use() && !self.stop().is_requested_within(Duration::from_millis(100)) {}
            let draft = terminal.typing().draft().filter(|_| terminal.is_running());
            if let Some(draft) = draft {
                self.record(Event::Notice {
                    text: format!("the builder restarts, and you had not sent this: {draft}"),
                })?;
            }
            terminal.end_process();
            // The user may have quit it meanwhile.
            terminal = self.terminal(session);
            if !self.stop().is_requested() {
                self.start_program(&terminal, survey, session_spec, credential, meter)?;
            }
        }
        let (mut recorded, mut was_paused) = (None, false);
        loop {
            let turn = lock(&terminal.turn);
            let turn = terminal.changed.wait_timeout_while(turn, Duration::from_millis(200), |it| it.end.is_none());
            let Turn { conversation, answer, is_paused, end } = turn.unwrap_or_else(PoisonError::into_inner).0.clone();
            if let Some(conversation) = conversation.filter(|it| Some(it) != recorded.as_ref()) {
                recorded = Some(conversation.clone());
                self.record(Event::ConversationOpened { session: session.clone(), conversation })?;
            }
            if self.stop().is_requested() {
                self.engine.close_terminal(&self.name);
                return Ok((Ending::new(How::Stopped, ""), String::new()));
            }
            if !std::mem::replace(&mut was_paused, is_paused) && is_paused {
                self.record(Event::Notice { text: "you interrupted the builder; it waits for your word".to_owned() })?;
            }
            if is_paused && end.is_none() && self.has_more_to_say()? {
                return Ok((Ending::new(How::Stopped, ""), String::new()));
            }
            let Some((_, ending)) = end else { continue };
            if ending.as_ref().is_ok_and(|ending| ending.how == How::Stopped) {
                self.claim.interrupt(Halt::Interrupted);
            }
            let (mut ending, meter) = (ending?, lock(&terminal.meter).upgrade());
            if let Some(meter) = meter.filter(|_| matches!(ending.how, How::Finished | How::UsageLimit)) {
                let has_more_to_save = ending.resets_at.is_none();
                let reset = meter.await_end_of_turn(if has_more_to_save { SAVING_TIME } else { Duration::ZERO })?;
                ending.resets_at = ending.resets_at.or(reset);
            }
            return Ok((ending, answer));
        }
    }

    /// Whether the user has sent a message or a comment that the session under way has not been given.
    fn has_more_to_say(&self) -> Result<bool> {
        let change = self.change()?;
        let is_behind = |session: &Session| session.start.messages < change.inbox.messages_to_deliver;
        Ok(change.inbox.has_news || change.live_session().is_some_and(is_behind))
    }

    fn start_program(
        &self,
        terminal: &Arc<Terminal>,
        survey: &Survey,
        session_spec: &SessionSpec,
        credential: Credential,
        meter: UsageMeter,
    ) -> Result<()> {
        let worktree = Worktree::of(&survey.change);
        let launch =
            Launch::prepare(self, survey, &worktree.room(), session_spec, &credential, Some(terminal.console.clone()))?;
        let mut listener = Listener {
            engine: self.engine.clone(),
            project: self.project.clone(),
            name: self.name.clone(),
            terminal: terminal.clone(),
            kind: session_spec.role.agent.kind,
            home: (worktree.room().part(SandboxDirs::HOME), launch.sandbox.inside(&worktree.room(), SandboxDirs::HOME)),
            credential,
            transcript: None,
            was_idle: false,
            decoder: agents::adapter(session_spec.role.agent.kind).decoder(&meter.start),
        };
        let (stop, is_resumed) = (Stop::new()?, session_spec.resume.is_some());
        terminal.update(|turn| *turn = Turn::default());
        *terminal.typing() = Typing::default();
        let (stopped, following) = (stop.clone(), meter.follow(Some(stop.clone()))?);
        *lock(&terminal.meter) = Arc::downgrade(&following.0);
        let thread = std::thread::Builder::new().spawn(move || {
            // The user may be away or thinking, so no deadline applies.
            let watch = Watch { timeout: Duration::MAX, silence: None, stop: &stopped };
            let (room, Following(meter)) = (worktree.room(), &following);
            let exit = listener
                .credential
                .put_in(&room)
                .and_then(|()| launch.run(&room, watch, &meter.tool_log, |it| listener.hear(it, &room, meter)));
            Credential::take_out(&room);
            let exit = meter.close().and(worktree.disarm(&[])).and(exit);
            listener.conclude(exit, is_resumed);
        })?;
        *lock(&terminal.process) = Some((stop, thread));
        Ok(())
    }
}

/// Follows the hooks of one process. They run in the sandbox, so what they say is never taken for evidence.
struct Listener {
    engine: Arc<Engine>,
    project: Project,
    name: ChangeName,
    terminal: Arc<Terminal>,
    kind: AgentKind,
    /// As we see it, and as the agent does.
    home: (PathBuf, PathBuf),
    credential: Credential,
    /// Its path in the home directory, how much has been read, and the turn to look for.
    transcript: Option<(PathBuf, u64, String)>,
    was_idle: bool,
    decoder: Box<dyn Decoder>,
}

impl Listener {
    fn hear(&mut self, output: Output, room: &SandboxDirs, meter: &UsageMeter) -> Result<ControlFlow<()>> {
        let reports = match output {
            Output::Stdout(lines) => {
                let lines = self.credential.redactor.redact(&String::from_utf8_lossy(lines));
                let events = self.decoder.decode(AgentOutput::Hooks(&lines));
                meter.tool_log.hear(&events)?;
                events
            }
            Output::Other(_) | Output::Unfinished { .. } => Vec::new(),
            Output::Tick => {
                self.credential.follow_renewal(room, &self.project.env);
                self.read_transcript().into_iter().chain(self.idleness()).collect()
            }
        };
        for report in reports {
            match report {
                AgentEvent::ConversationOpened(id) => self.terminal.update(|turn| turn.conversation = Some(id)),
                AgentEvent::Answer(answer) => self.terminal.update(|turn| turn.answer = answer),
                AgentEvent::Paused => self.terminal.update(|turn| turn.is_paused = true),
                AgentEvent::Ended(ending) => {
                    self.transcript.iter_mut().for_each(|(.., turn)| turn.clear());
                    self.terminal.update(|turn| turn.end = Some((Instant::now(), Ok(ending))));
                }
                AgentEvent::Prompted { text, turn_id: turn, transcript } => {
                    let path = transcript.strip_prefix(&self.home.1).unwrap_or(Path::new("")).to_owned();
                    let read = self.transcript.take().filter(|known| known.0 == path).map_or(0, |known| known.1);
                    self.transcript = Some((path, read, turn));
                    self.prompted(text);
                }
                _ => {}
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// A prompt is the user's only if they pressed Enter, and its words are theirs only if we saw them typed.
    fn prompted(&self, prompt: String) {
        let text = match self.terminal.typing().author_of(&prompt) {
            Author::User => Some(prompt),
            Author::Unsure => None,
            Author::Other => return,
        };
        self.terminal.update(|turn| *turn = Turn { conversation: turn.conversation.take(), ..Turn::default() });
        let (engine, project, name) = (self.engine.clone(), self.project.clone(), self.name.clone());
        let steer = move || {
            log_failure(&name, Caller::unattended(&project).and_then(|caller| engine.steer(&caller, &name, text)));
        };
        log_failure(&self.name, std::thread::Builder::new().spawn(steer).cannot("start a thread"));
    }

    /// A turn that is broken off before its first answer leaves no mark in a transcript.
    fn idleness(&mut self) -> Option<AgentEvent> {
        let is_mid_turn = self.transcript.as_ref().is_some_and(|(.., turn)| !turn.is_empty());
        let is_idle =
            is_mid_turn && SafeDir::open(&self.home.0).is_ok_and(|home| agents::adapter(self.kind).is_idle(&home));
        // Twice in a row, since its hooks run a moment before or after it notes its state.
        (std::mem::replace(&mut self.was_idle, is_idle) && is_idle).then_some(AgentEvent::Paused)
    }

    fn read_transcript(&mut self) -> Option<AgentEvent> {
        let (path, read, turn) = self.transcript.as_mut().filter(|(.., turn)| !turn.is_empty())?;
        let mut file = SafeDir::open(&self.home.0).and_then(|home| home.file(path)).ok()?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(*read)).and_then(|_| file.take(16 << 20).read_to_end(&mut bytes)).ok()?;
        let whole_lines = &bytes[..=bytes.iter().rposition(|&byte| byte == b'\n')?];
        *read += whole_lines.len() as u64;
        let lines = self.credential.redactor.redact(&String::from_utf8_lossy(whole_lines));
        self.decoder.decode(AgentOutput::Transcript { turn_id: turn, lines: &lines }).pop()
    }

    fn conclude(self, exit: Result<Exit>, is_resumed: bool) {
        if exit != Ok(Exit::Stopped) {
            lock(&self.engine.terminals).retain(|_, terminal| !Arc::ptr_eq(terminal, &self.terminal));
            self.terminal.console.close();
        }
        let picture = self.credential.redactor.redact(&text::printed(self.terminal.console.picture().as_bytes()));
        let last_words = picture.lines().rfind(|line| line.contains(char::is_alphabetic)).unwrap_or_default();
        self.terminal.update(|turn| {
            let ending = exit.map(|exit| match exit {
                Exit::Code(0) => Ending::new(How::Stopped, "you closed it"),
                Exit::Code(_) if is_resumed && turn.conversation.is_none() => Ending::new(How::ConversationLost, ""),
                Exit::Code(code) => Ending::new(How::Crashed, format!("exit status {code}. {last_words}")),
                _ => Ending::new(How::Stopped, ""),
            });
            turn.end.get_or_insert((Instant::now(), ending));
        });
    }
}

impl Drop for Listener {
    /// Even after a panic, nobody is left waiting for the turn.
    fn drop(&mut self) {
        let problem = || Err(Problem::unforeseen("the terminal failed"));
        self.terminal.update(|turn| _ = turn.end.get_or_insert_with(|| (Instant::now(), problem())));
    }
}

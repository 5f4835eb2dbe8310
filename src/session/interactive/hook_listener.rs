//! Keeping a terminal's turn up to date, from the hooks and the files of the process in it.
//!
//! Both are written in the sandbox, so what they say is never taken for evidence.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::terminal::{Pause, Terminal, Turn, TurnEnd};
use crate::Result;
use crate::agents::typing::Author;
use crate::agents::{self, Adapter, AgentEvent, AgentOutput, Decoder};
use crate::os::SafeDir;
use crate::session::context::SessionContext;
use crate::session::host::Host;
use crate::session::redactor::Redactor;
use crate::session::tool_log::ToolLog;

const LONGEST_READ: u64 = 16 << 20;

pub struct HookListener {
    host: Arc<dyn Host>,
    terminal: Arc<Terminal>,
    adapter: &'static dyn Adapter,
    decoder: Box<dyn Decoder>,
    home: PathBuf,
    /// As the agent sees it.
    home_inside: PathBuf,
    /// The agent's id for the turn under way.
    turn_id: Option<String>,
    /// Its path in the home directory.
    transcript: PathBuf,
    transcript_offset: u64,
    was_idle: bool,
}

impl HookListener {
    pub fn new(context: &SessionContext, terminal: Arc<Terminal>, home_inside: PathBuf) -> Self {
        let adapter = agents::adapter(context.start.agent_kind);
        Self {
            host: context.host.clone(),
            terminal,
            adapter,
            decoder: adapter.decoder(context.start),
            home: context.start.home.clone(),
            home_inside,
            turn_id: None,
            transcript: PathBuf::new(),
            transcript_offset: 0,
            was_idle: false,
        }
    }

    pub fn read_hooks(&mut self, lines: &[u8], redactor: &Redactor, tool_log: &ToolLog) -> Result<()> {
        let lines = redactor.redact(&String::from_utf8_lossy(lines));
        let events = self.decoder.decode(AgentOutput::Hooks(&lines));
        tool_log.note(&events);
        tool_log.record()?;
        for event in events {
            self.apply(event);
        }
        Ok(())
    }

    /// Looks for what no hook tells of: a turn that has failed, or that the user has broken off.
    pub fn read_home(&mut self, redactor: &Redactor) {
        let mut events = self.read_transcript(redactor).unwrap_or_default();
        events.extend(self.pause_if_idle());
        for event in events {
            self.apply(event);
        }
    }

    fn apply(&mut self, event: AgentEvent) {
        match event {
            AgentEvent::ConversationOpened(id) => self.terminal.update(|turn| turn.conversation = Some(id)),
            AgentEvent::Answer(answer) => self.terminal.update(|turn| turn.answer = answer),
            AgentEvent::Paused => self.terminal.update(|turn| turn.pause = Some(Pause::Interrupted)),
            AgentEvent::Ended(ending) => {
                self.turn_id = None;
                self.terminal.update(|turn| turn.end = Some(TurnEnd::now(Ok(ending))));
            }
            AgentEvent::Prompted { text, turn_id, transcript } => {
                let transcript = transcript.strip_prefix(&self.home_inside).unwrap_or(Path::new(""));
                if transcript != self.transcript {
                    self.transcript = transcript.to_owned();
                    self.transcript_offset = 0;
                }
                self.turn_id = Some(turn_id).filter(|id| !id.is_empty());
                self.prompted(text);
            }
            _ => {}
        }
    }

    /// A prompt is the user's only if they pressed Enter, and its words are theirs only if we saw them typed.
    fn prompted(&self, prompt: String) {
        let text = match self.terminal.typing().author_of(&prompt) {
            Author::User => Some(prompt),
            Author::Unsure => None,
            Author::Other => return,
        };
        self.terminal.update(|turn| *turn = Turn { conversation: turn.conversation.take(), ..Turn::default() });
        self.host.user_began_turn(text);
    }

    /// A turn that is broken off before its first answer leaves no mark in a transcript.
    fn pause_if_idle(&mut self) -> Option<AgentEvent> {
        let is_idle = self.turn_id.is_some() && SafeDir::open(&self.home).is_ok_and(|home| self.adapter.is_idle(&home));
        let was_idle = std::mem::replace(&mut self.was_idle, is_idle);
        // Twice in a row, since its hooks run a moment before or after it notes its state.
        (was_idle && is_idle).then_some(AgentEvent::Paused)
    }

    fn read_transcript(&mut self, redactor: &Redactor) -> Option<Vec<AgentEvent>> {
        let turn_id = self.turn_id.as_ref()?;
        let mut file = SafeDir::open(&self.home).and_then(|home| home.file(&self.transcript)).ok()?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.transcript_offset)).ok()?;
        file.take(LONGEST_READ).read_to_end(&mut bytes).ok()?;
        let whole_lines = &bytes[..=bytes.iter().rposition(|&byte| byte == b'\n')?];
        self.transcript_offset += whole_lines.len() as u64;
        let lines = redactor.redact(&String::from_utf8_lossy(whole_lines));
        Some(self.decoder.decode(AgentOutput::Transcript { turn_id, lines: &lines }))
    }
}

//! Recording what one agent process calls, and what its own program and the proxy refuse it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use crate::agents::calls::{self, Deed};
use crate::engine::claimed::ClaimedChange;
use crate::engine::{Engine, lock};
use crate::journal::Blobs;
use crate::model::*;
use crate::sandbox::Sandbox;
use crate::{Result, secrets, text};

/// A longer input is stored beside the journal, up to the second length.
const LONGEST_INLINE: usize = 2000;
const LONGEST_INPUT: usize = 256 << 10;
/// An agent can write the files that these come from, and must not be able to flood the journal.
const MOST_DEEDS: usize = 20_000;

pub struct ToolLog {
    engine: Arc<Engine>,
    stream: StreamId,
    name: ChangeName,
    start: SessionStart,
    blobs: Blobs,
    secrets: Vec<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    unrecorded: Vec<Event>,
    /// The whole of the long inputs among them, by call.
    inputs: HashMap<String, String>,
    /// Each call in a few words, by the agent's id for it.
    calls: HashMap<String, String>,
    seen: HashSet<String>,
    refused_connections: usize,
}

impl ToolLog {
    pub fn new(claimed: &ClaimedChange, start: &SessionStart, secrets: Vec<String>) -> Self {
        Self {
            engine: claimed.engine.clone(),
            stream: claimed.claim.stream.clone(),
            name: claimed.name.clone(),
            start: start.clone(),
            blobs: claimed.project.blobs(),
            secrets,
            state: Mutex::default(),
        }
    }

    /// Notes a line from that place in one of the agent's files.
    pub fn read(&self, place: u64, line: &str) {
        self.note(line, &format!("{} {place}", self.start.session));
    }

    /// Records what a CLI prints, or tells its hooks.
    pub fn hear(&self, lines: &str) -> Result<()> {
        if self.start.agent_kind != AgentKind::Command {
            self.note(lines, self.start.session.as_str());
        }
        self.record()
    }

    pub fn note_refusals(&self, sandbox: &Sandbox) -> Result<()> {
        let mut state = lock(&self.state);
        for sentence in sandbox.refusals().into_iter().skip(state.refused_connections) {
            state.refused_connections += 1;
            state.unrecorded.push(Event::Refused(Refusal::new(Refuser::Proxy, None, self.redacted(sentence))));
        }
        drop(state);
        self.record()
    }

    /// Before anything is cut short, since part of a key would no longer be known for one.
    fn redacted(&self, text: String) -> String {
        let own = self.secrets.iter().filter(|secret| secret.len() >= 8);
        secrets::redact(&own.fold(text, |text, secret| text.replace(secret, secrets::MARK))).into_owned()
    }

    fn note(&self, lines: &str, place: &str) {
        for deed in calls::read(self.start.agent_kind, lines, place) {
            let State { unrecorded, inputs, calls, seen, .. } = &mut *lock(&self.state);
            let (Deed::Called { id, .. } | Deed::Denied { id, .. }) = &deed;
            // An id holds only for a conversation, and those that can be continued keep their home.
            let (home, is_denial) = (self.start.home.display(), matches!(deed, Deed::Denied { .. }));
            let call = format!("{:.20}", Hash::of(format!("{home} {is_denial} {id}")));
            if seen.len() > MOST_DEEDS || !seen.insert(call.clone()) {
                continue;
            }
            unrecorded.push(match deed {
                _ if seen.len() > MOST_DEEDS => Event::Notice {
                    text: format!("the {}'s calls past {MOST_DEEDS} are not recorded", self.start.role),
                },
                Deed::Called { id, tool, input, by_sub_agent } => {
                    let (tool, mut input) = (text::headline(&self.redacted(tool), 100), self.redacted(input));
                    let start = text::headline(&input, 200);
                    calls.insert(id, format!("{tool} {start}"));
                    if input.len() > LONGEST_INLINE {
                        input.truncate(input.floor_char_boundary(LONGEST_INPUT));
                        inputs.insert(call.clone(), std::mem::replace(&mut input, start));
                    }
                    let session = self.start.session.clone();
                    Event::ToolCalled(ToolCall { session, call, tool, input, whole: None, by_sub_agent })
                }
                Deed::Denied { id, why } => {
                    let what = calls.get(&id).map(|what| format!("{what}: ")).unwrap_or_default();
                    let text = format!("{what}{}", text::headline(&self.redacted(why), 300));
                    Event::Refused(Refusal { call: Some(call), ..Refusal::new(Refuser::Cli, None, text) })
                }
            });
        }
    }

    /// Records what has been noted, unless the journal has it from an earlier process on the same conversation.
    pub fn record(&self) -> Result<()> {
        let State { unrecorded, inputs, .. } = &mut *lock(&self.state);
        if unrecorded.is_empty() {
            return Ok(());
        }
        for event in unrecorded.iter_mut() {
            if let Event::ToolCalled(call) = event
                && let Some(input) = inputs.remove(&call.call)
            {
                call.whole = Some(self.blobs.put(input)?);
            }
        }
        let mut store = self.engine.store.lock();
        let stream = store.stream(&self.stream)?;
        let turn = &stream.turn_of(&self.name, &self.start).session;
        let news = |mut event: Event| {
            let call = match &mut event {
                Event::ToolCalled(ToolCall { session, call, .. }) => {
                    session.clone_from(turn);
                    Some(call)
                }
                Event::Refused(Refusal { session, call, .. }) => {
                    *session = Some(turn.clone());
                    call.as_mut()
                }
                _ => None,
            };
            call.is_none_or(|call| !stream.calls.contains(call)).then(|| (Some(self.name.clone()), event))
        };
        let events: Vec<_> = unrecorded.iter().cloned().filter_map(news).collect();
        if !events.is_empty() {
            store.append(&self.stream, events)?;
        }
        unrecorded.clear();
        Ok(())
    }
}

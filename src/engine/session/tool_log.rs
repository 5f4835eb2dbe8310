//! Recording what one agent process calls, and what its own program and the proxy refuse it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use super::redactor::Redactor;
use crate::agents::AgentEvent;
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
    redactor: Redactor,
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
    pub fn new(claimed: &ClaimedChange, start: &SessionStart, redactor: Redactor) -> Self {
        Self {
            engine: claimed.engine.clone(),
            stream: claimed.claim.stream.clone(),
            name: claimed.name.clone(),
            start: start.clone(),
            blobs: claimed.project.blobs(),
            redactor,
            state: Mutex::default(),
        }
    }

    /// Records what a CLI prints, or tells its hooks.
    pub fn hear(&self, events: &[AgentEvent]) -> Result<()> {
        self.note(events);
        self.record()
    }

    pub fn note_refusals(&self, sandbox: &Sandbox) -> Result<()> {
        let mut state = lock(&self.state);
        for sentence in sandbox.refusals().into_iter().skip(state.refused_connections) {
            state.refused_connections += 1;
            state.unrecorded.push(Event::Refused(Refusal::new(Refuser::Proxy, None, self.redacted(&sentence))));
        }
        drop(state);
        self.record()
    }

    /// Before anything is cut short, since part of a key would no longer be known for one.
    fn redacted(&self, text: &str) -> String {
        secrets::redact(&self.redactor.redact(text)).into_owned()
    }

    pub fn note(&self, events: &[AgentEvent]) {
        for deed in events {
            let State { unrecorded, inputs, calls, seen, .. } = &mut *lock(&self.state);
            let (AgentEvent::ToolCalled { id, .. } | AgentEvent::ToolDenied { id, .. }) = deed else { continue };
            // An id holds only for a conversation, and those that can be continued keep their home.
            let (home, is_denial) = (self.start.home.display(), matches!(deed, AgentEvent::ToolDenied { .. }));
            let call = format!("{:.20}", Hash::of(format!("{home} {is_denial} {id}")));
            if seen.len() > MOST_DEEDS || !seen.insert(call.clone()) {
                continue;
            }
            unrecorded.push(match deed {
                _ if seen.len() > MOST_DEEDS => Event::Notice {
                    text: format!("the {}'s calls past {MOST_DEEDS} are not recorded", self.start.role),
                },
                AgentEvent::ToolCalled { id, tool, input, by_sub_agent } => {
                    let (tool, mut input) = (text::headline(&self.redacted(tool), 100), self.redacted(input));
                    let start = text::headline(&input, 200);
                    calls.insert(id.clone(), format!("{tool} {start}"));
                    if input.len() > LONGEST_INLINE {
                        input.truncate(input.floor_char_boundary(LONGEST_INPUT));
                        inputs.insert(call.clone(), std::mem::replace(&mut input, start));
                    }
                    let session = self.start.session.clone();
                    Event::ToolCalled(ToolCall { session, call, tool, input, whole: None, by_sub_agent: *by_sub_agent })
                }
                AgentEvent::ToolDenied { id, why } => {
                    let what = calls.get(id).map(|what| format!("{what}: ")).unwrap_or_default();
                    let text = format!("{what}{}", text::headline(&self.redacted(why), 300));
                    Event::Refused(Refusal { call: Some(call), ..Refusal::new(Refuser::Cli, None, text) })
                }
                _ => continue,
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

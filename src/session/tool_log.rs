//! Recording what one agent process calls, and what its own program and the proxy refuse it.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use super::redactor::Redactor;
use crate::agents::AgentEvent;
use crate::journal::Blobs;
use crate::model::*;
use crate::os::lock;
use crate::sandbox::Sandbox;
use crate::store::Recorder;
use crate::{Result, secrets, text};

/// A longer input is stored beside the journal, up to the second length.
const LONGEST_INLINE: usize = 2000;
const LONGEST_INPUT: usize = 256 << 10;
/// An agent can write the files that these come from, and must not be able to flood the journal.
const MOST_CALLS: usize = 20_000;

pub struct ToolLog {
    recorder: Recorder,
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
    pub fn new(recorder: Recorder, blobs: Blobs, start: SessionStart, redactor: Redactor) -> Self {
        Self { recorder, start, blobs, redactor, state: Mutex::default() }
    }

    /// Keeps the calls and denials among `events` for [`Self::record`].
    pub fn note(&self, events: &[AgentEvent]) {
        let state = &mut *lock(&self.state);
        for event in events {
            match event {
                AgentEvent::ToolCalled { id, tool, input, by_sub_agent } => {
                    let Some(call) = self.key_if_new(state, id, event) else { continue };
                    let tool = text::headline(&self.redacted(tool), 100);
                    let mut input = self.redacted(input);
                    let headline = text::headline(&input, 200);
                    state.calls.insert(id.clone(), format!("{tool} {headline}"));
                    if input.len() > LONGEST_INLINE {
                        input.truncate(input.floor_char_boundary(LONGEST_INPUT));
                        state.inputs.insert(call.clone(), std::mem::replace(&mut input, headline));
                    }
                    let session = self.start.session.clone();
                    let call = ToolCall { session, call, tool, input, whole: None, by_sub_agent: *by_sub_agent };
                    state.unrecorded.push(Event::ToolCalled(call));
                }
                AgentEvent::ToolDenied { id, why } => {
                    let Some(call) = self.key_if_new(state, id, event) else { continue };
                    let what = state.calls.get(id).map(|what| format!("{what}: ")).unwrap_or_default();
                    let text = format!("{what}{}", text::headline(&self.redacted(why), 300));
                    let refusal = Refusal { call: Some(call), ..Refusal::new(Refuser::Cli, None, text) };
                    state.unrecorded.push(Event::Refused(refusal));
                }
                _ => {}
            }
        }
    }

    /// What the journal knows a call or a denial by, unless it has been seen before or there have been too many.
    fn key_if_new(&self, state: &mut State, id: &str, event: &AgentEvent) -> Option<String> {
        // An id holds only for a conversation, and those that can be continued keep their home.
        let home = self.start.home.display();
        let is_denial = matches!(event, AgentEvent::ToolDenied { .. });
        let key = format!("{:.20}", Hash::of(format!("{home} {is_denial} {id}")));
        if state.seen.len() > MOST_CALLS || !state.seen.insert(key.clone()) {
            return None;
        }
        if state.seen.len() > MOST_CALLS {
            let text = format!("the {}'s calls past {MOST_CALLS} are not recorded", self.start.role);
            state.unrecorded.push(Event::Notice { text });
            return None;
        }
        Some(key)
    }

    pub fn record_refusals(&self, sandbox: &Sandbox) -> Result<()> {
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

    /// Takes what has been noted as recorded.
    pub fn pass_over(&self) {
        lock(&self.state).unrecorded.clear();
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
        let mut store = self.recorder.lock();
        let stream = store.stream(&self.recorder.stream)?;
        let turn = &stream.turn_of(&self.recorder.name, &self.start).session;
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
            call.is_none_or(|call| !stream.calls.contains(call)).then_some(event)
        };
        let events: Vec<_> = unrecorded.iter().cloned().filter_map(news).collect();
        if !events.is_empty() {
            store.append_for(&self.recorder.stream, &self.recorder.name, events)?;
        }
        unrecorded.clear();
        Ok(())
    }
}

//! What an agent says and does during a turn.

use std::collections::HashMap;

use serde_json::Value;

use crate::agents::event::AgentEvent;
use crate::agents::json::{optional_string, string};
use crate::model::ToolCall;
use crate::text;

/// The start of a longer message is dropped.
const LONGEST_MESSAGE: usize = 1 << 20;

#[derive(Default)]
pub struct Updates {
    /// Since its last tool call.
    message: String,
    last_chunk: String,
    message_id: Option<String>,
    unfinished_line: String,
    /// What is known so far of the calls that have not begun. One is announced before its input is whole.
    pending_calls: HashMap<String, Value>,
}

impl Updates {
    pub fn read(&mut self, update: &Value) -> Vec<AgentEvent> {
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") => self.read_chunk(update),
            Some("tool_call") => {
                self.pending_calls.insert(string(&update["toolCallId"]), update.clone());
                self.message.clear();
                self.flush().into_iter().chain(self.read_call(update)).collect()
            }
            Some("tool_call_update") => self.read_call(update),
            _ => Vec::new(),
        }
    }

    /// A call that needs permission may be announced in no other way.
    pub fn read_permitted(&mut self, call: &Value) -> Vec<AgentEvent> {
        let known = self.pending_calls.remove(&string(&call["toolCallId"]));
        self.message.clear();
        self.flush().into_iter().chain(called(&merged(known.unwrap_or_default(), call))).collect()
    }

    pub fn last_message(&self) -> &str {
        &self.message
    }

    pub fn last_chunk(&self) -> &str {
        &self.last_chunk
    }

    pub fn flush(&mut self) -> Option<AgentEvent> {
        Some(std::mem::take(&mut self.unfinished_line)).filter(|line| !line.is_empty()).map(AgentEvent::Text)
    }

    fn read_chunk(&mut self, update: &Value) -> Vec<AgentEvent> {
        let mut events = Vec::new();
        let id = optional_string(&update["messageId"]);
        if id != self.message_id {
            self.message_id = id;
            self.message.clear();
            events.extend(self.flush());
        }
        let chunk = update["content"]["text"].as_str().unwrap_or_default();
        chunk.clone_into(&mut self.last_chunk);
        self.message += chunk;
        self.message.drain(..self.message.ceil_char_boundary(self.message.len().saturating_sub(LONGEST_MESSAGE)));
        self.unfinished_line += chunk;
        if let Some(end) = chunk.rfind('\n') {
            let rest = self.unfinished_line.split_off(self.unfinished_line.len() - chunk.len() + end + 1);
            events.push(AgentEvent::Text(std::mem::replace(&mut self.unfinished_line, rest)));
        } else if self.unfinished_line.len() > LONGEST_MESSAGE {
            events.extend(self.flush());
        }
        events
    }

    fn read_call(&mut self, update: &Value) -> Vec<AgentEvent> {
        let id = string(&update["toolCallId"]);
        let status = update["status"].as_str();
        let mut events = Vec::new();
        if let Some(known) = self.pending_calls.remove(&id) {
            let call = merged(known, update);
            match status {
                None | Some("pending") => _ = self.pending_calls.insert(id, call),
                Some(_) => events.extend(called(&call)),
            }
        }
        if matches!(status, Some("completed" | "failed")) {
            let parts = update["content"].as_array().into_iter().flatten();
            events.push(AgentEvent::ToolResult(parts.map(|part| string(&part["content"]["text"])).collect()));
        }
        events
    }
}

fn merged(known: Value, update: &Value) -> Value {
    let fields = [&known, update].into_iter().filter_map(Value::as_object).flatten();
    fields.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn called(call: &Value) -> [AgentEvent; 2] {
    let title = string(&call["title"]);
    let tool = match call["kind"].as_str() {
        Some("execute") => ToolCall::SHELL,
        Some("other") | None => &title,
        Some(kind) => kind,
    };
    let subjects = [&call["rawInput"]["command"], &call["locations"][0]["path"], &call["rawInput"], &call["title"]];
    let input = subjects.into_iter().find(|it| !it.is_null()).unwrap_or(&Value::Null);
    let summary = match input.as_str() {
        Some(subject) if subject != tool => format!("{tool} {subject}"),
        _ => title.clone(),
    };
    [
        AgentEvent::ToolSummary(text::headline(&summary, 200)),
        AgentEvent::tool_called(string(&call["toolCallId"]), tool, input, false),
    ]
}

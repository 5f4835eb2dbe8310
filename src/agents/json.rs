//! Reading lines of JSON from a program that may print anything.

use serde_json::Value;

use super::event::AgentEvent;
use crate::text;

/// Lines that are no JSON are left out.
pub fn entries(lines: &str) -> impl Iterator<Item = Value> {
    lines.lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// Lines that are no JSON become warnings.
pub fn decode_or_warn(lines: &str, mut decode: impl FnMut(&Value) -> Vec<AgentEvent>) -> Vec<AgentEvent> {
    let mut events = Vec::new();
    for line in lines.lines().filter(|line| !line.is_empty()) {
        match serde_json::from_str(line) {
            Ok(entry) => events.extend(decode(&entry)),
            Err(_) => events.push(AgentEvent::Warning(text::headline(line, 200))),
        }
    }
    events
}

/// Empty for any other value.
pub fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn optional_string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// Zero for any other value.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Null if there is no such file, or it is no JSON.
pub fn file(path: &std::path::Path) -> Value {
    serde_json::from_str(&text::as_typed(&std::fs::read_to_string(path).unwrap_or_default())).unwrap_or_default()
}

/// Whether a key can serve as the name of a directory.
pub fn is_plain_name(key: &str) -> bool {
    !key.is_empty() && !key.starts_with('.') && key.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

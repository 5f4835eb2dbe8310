//! Keeping this machine's paths out of a report. Errors name them, and so do agents and users.

use std::path::Path;

use serde_json::Value;

use crate::model::Stream;

/// Each directory, longest first, with what stands in for it.
pub struct Places(Vec<(String, &'static str)>);

impl Places {
    pub fn of(stream: &Stream, home: &Path) -> Self {
        let mut places = vec![(home, "~")];
        for spec in stream.changes.iter().map(|change| &change.spec) {
            places.extend([(spec.worktree.as_path(), "."), (spec.root.as_path(), ".")]);
            places
                .extend(spec.kind.adoption().into_iter().filter_map(|it| it.worktree.as_deref()).map(|dir| (dir, ".")));
            places.extend(spec.worktree.ancestors().nth(2).map(|state| (state, "[state]")));
            // The home at the time, which need not be the reader's.
            let is_state = |dir: &&Path| dir.ends_with(".local/state");
            places.extend(spec.worktree.ancestors().find(is_state).and_then(|it| it.ancestors().nth(2)).zip(Some("~")));
        }
        let places = places.into_iter().filter(|(dir, _)| dir.is_absolute() && dir.parent().is_some());
        let mut places: Vec<_> =
            places.map(|(dir, name)| (dir.to_string_lossy().trim_end_matches('/').to_owned(), name)).collect();
        places.sort_by(|(one, _), (other, _)| (other.len(), other).cmp(&(one.len(), one)));
        places.dedup_by(|later, first| later.0 == first.0);
        Self(places)
    }

    pub fn hide_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.0.iter().for_each(|(dir, name)| replace(text, dir, name)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide_in(field)),
            _ => {}
        }
    }
}

/// Only where it is the start of a path, and ends with a whole name: `/root` is not in `src/root` or `/roots`.
fn replace(text: &mut String, dir: &str, name: &str) {
    let is_in_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let is_whole = |at: &usize| !text[..*at].ends_with(is_in_name) && !text[at + dir.len()..].starts_with(is_in_name);
    let places: Vec<_> = text.rmatch_indices(dir).map(|(at, _)| at).filter(is_whole).collect();
    for at in places {
        text.replace_range(at..at + dir.len(), name);
    }
}

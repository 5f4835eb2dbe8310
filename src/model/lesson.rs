//! Findings that blocked earlier changes, for later builders to learn from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, ChangeName, Finding, FindingId};
use crate::text;

/// Together these bound what lessons add to a prompt.
const MOST_OFFERED: usize = 10;
const LONGEST: usize = 300;
const MOST_PATHS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lesson {
    pub finding: FindingId,
    /// The change that it blocked.
    pub blocked: ChangeName,
    pub paths: Vec<String>,
    pub summary: String,
}

impl Lesson {
    /// Nothing for a note. A finding that names no path concerns all that the change had `changed`.
    pub fn from(finding: &Finding, change: &ChangeName, changed: &[String]) -> Option<Self> {
        let named = finding.objection.path.iter().map(|path| text::headline(path.trim_start_matches("./"), LONGEST));
        let paths = Some(Vec::from_iter(named)).filter(|named| !named.is_empty());
        finding.is_blocking().then(|| Self {
            finding: finding.id.clone(),
            blocked: change.clone(),
            paths: paths.unwrap_or_else(|| changed.iter().take(MOST_PATHS).cloned().collect()),
            summary: text::headline(&text::inline(&finding.objection.summary), LONGEST),
        })
    }

    pub fn place(&self) -> String {
        text::headline(&text::inline(&text::listed(&self.paths)), LONGEST)
    }

    /// Of `all`, which are newest first, those for a change that has `changed` these paths so far.
    pub fn for_change<'a>(all: &'a [Self], change: &Change, changed: &[String]) -> Vec<&'a Self> {
        let may_write = |path: &String| change.limit_on(path, &change.spec.writes).is_none();
        let is_concerned = |path: &String| {
            changed.contains(path) || path.rsplit('/').next().is_some_and(|file| change.spec.task.contains(file))
        };
        let is_its_own = |lesson: &Self| change.evidence.findings.iter().any(|it| it.id == lesson.finding);
        let mut offered: Vec<_> = all.iter().filter(|it| it.paths.iter().any(may_write) && !is_its_own(it)).collect();
        offered.sort_by_key(|lesson| !lesson.paths.iter().any(is_concerned));
        let mut seen = std::collections::HashSet::new();
        offered.into_iter().filter(|lesson| seen.insert(&lesson.summary)).take(MOST_OFFERED).collect()
    }
}

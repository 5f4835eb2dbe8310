//! Offering lessons to a builder, and deleting them.

use crate::engine::Engine;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::{Result, refuse};

/// How many of the latest are considered.
const MEMORY: u32 = 1000;

impl ClaimedChange {
    /// Each as a line for a prompt.
    pub fn lessons(&self, Survey { change, candidate, .. }: &Survey) -> Result<Vec<String>> {
        // A fork would otherwise know how its original went on, and a sibling how the others fare.
        let mut store = self.engine.store.lock();
        let mut others = store.family(&self.claim.stream)?;
        others.extend(change.fork.as_ref().map(|fork| store.family(&fork.from_run)).transpose()?.unwrap_or_default());
        others.retain(|run| *run != self.claim.stream);
        let mut all = Vec::new();
        for lesson in store.journal().lessons(Some(MEMORY), None)? {
            let source =
                (!others.is_empty()).then(|| store.journal().stream_that_learnt(&lesson.finding)).transpose()?;
            all.extend(source.flatten().is_none_or(|run| !others.contains(&run)).then_some(lesson));
        }
        drop(store);
        let offered = Lesson::for_change(&all, change, &candidate.paths).into_iter();
        Ok(offered.map(|lesson| format!("{}: {}", lesson.place(), lesson.summary)).collect())
    }
}

impl Engine {
    /// Deletes all of them, or none.
    pub fn delete_lessons(&self, findings: &[FindingId]) -> Result<()> {
        let mut store = self.store.lock();
        let mut streams = Vec::new();
        for finding in findings {
            let Some(stream) = store.journal().stream_that_learnt(finding)? else {
                refuse!("there is no lesson `{finding}`", "`supervisor lessons` lists them.");
            };
            streams.push(stream);
        }
        streams
            .iter()
            .zip(findings.iter().cloned())
            .try_for_each(|(stream, finding)| store.append(stream, vec![(None, Event::LessonDeleted { finding })]))
    }
}

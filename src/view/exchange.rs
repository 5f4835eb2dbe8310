//! What one session was told, and what it answered.

use serde::Serialize;

use crate::journal::Blobs;
use crate::model::*;
use crate::{Result, text};

#[derive(Serialize)]
pub struct Exchange {
    pub change: Option<ChangeName>,
    pub start: SessionStart,
    /// Absent while it lives.
    pub ending: Option<Ending>,
    pub system: Option<String>,
    /// Absent if the user began the turn with words that were not seen.
    pub prompt: Option<String>,
    pub answer: Option<String>,
}

impl Exchange {
    /// `records` are those of the session's stream.
    pub fn of(id: &SessionId, records: &[Record], blobs: &Blobs) -> Result<Option<Self>> {
        let read = |hash: Option<&Hash>| hash.map(|hash| blobs.get(hash)).transpose();
        let Some(first) = records.iter().find(|record| record.event.session() == Some(id)) else { return Ok(None) };
        // A turn that the user types goes on in a program that already has its system prompt.
        let mut exchange = None;
        let mut system = None;
        let mut typed = None;
        for record in records.iter().filter(|record| record.change == first.change) {
            match (&record.event, &mut exchange) {
                (Event::Steered { text }, _) => typed = text.as_ref(),
                (Event::SessionStarted(start), _) if start.session == *id => {
                    exchange = Some(Self {
                        change: record.change.clone(),
                        start: start.clone(),
                        ending: None,
                        system: read(start.system.as_ref().or(system))?,
                        prompt: read(start.prompt.as_ref())?.or(typed.cloned()),
                        answer: None,
                    });
                }
                (Event::SessionStarted(start), _) if start.terminal.is_some() => {
                    system = start.system.as_ref().or(system)
                }
                (Event::SessionEnded { session, ending, answer }, Some(exchange)) if session == id => {
                    exchange.ending = Some(ending.clone());
                    exchange.answer = read(answer.as_ref())?;
                }
                _ => {}
            }
        }
        Ok(exchange)
    }

    pub fn headline(&self) -> String {
        let ending = self.ending.as_ref().map_or("has not ended".to_owned(), ToString::to_string);
        let change = self.change.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        text::inline(&format!("{}{change}: {}; it {ending}", self.start.session, self.start))
    }

    /// Each part that it has, under its title. These are exact, and not yet inert.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let parts = [("System prompt", &self.system), ("Prompt", &self.prompt), ("Answer", &self.answer)];
        parts.into_iter().filter_map(|(title, text)| Some((title, text.as_deref()?)))
    }
}

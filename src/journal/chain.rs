//! Walking the events in bounded memory, and verifying the hashes that bind each to all before it.

use std::collections::HashSet;

use serde::Serialize;

use super::{Blobs, Journal, decode};
use crate::Result;
use crate::model::{Event, Hash, Record, StreamId};

/// Read at a time, so that a slow reader holds neither much memory nor the database.
const PAGE: usize = 256;
/// Stored outputs that are remembered as sound, since many events share one.
const MOST_REMEMBERED: usize = 10_000;

pub(super) fn link(previous: &str, record: &str) -> String {
    Hash::of([previous, record].concat()).to_string()
}

/// An event as it is stored.
pub struct Entry {
    pub seq: i64,
    pub json: String,
    pub hash: String,
    /// The hash of the event before it, in any stream. Empty for the first.
    pub previous: String,
    /// The stream and the change under which it is looked up.
    filed_under: (String, String),
}

impl Entry {
    pub fn record(&self) -> Result<Record> {
        decode(&self.json)
    }
}

#[derive(Default, Serialize)]
pub struct Verification {
    /// How many are sound, from the first on.
    pub events: i64,
    /// The hash of the last of those.
    pub head: Option<String>,
    pub fault: Option<Fault>,
    /// How many stored outputs `gc` has dropped by their account, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_outputs: Option<usize>,
}

#[derive(Serialize)]
pub struct Fault {
    pub seq: i64,
    pub message: String,
}

impl Journal {
    /// Holds the events that tell of dropped outputs. No run or change can have its name.
    pub const GC_STREAM: &str = "+gc";

    /// The events after `seq`, oldest first.
    pub fn entries<'a>(&'a self, seq: i64, stream: Option<&'a StreamId>) -> impl Iterator<Item = Result<Entry>> + 'a {
        let mut after = Some(seq);
        let pages = std::iter::from_fn(move || {
            let page = self.page(after?, stream, PAGE);
            after = page.as_ref().ok().and_then(|page| page.get(PAGE - 1)).map(|last| last.seq);
            Some(page.map_or_else(|problem| vec![Err(problem)], |page| page.into_iter().map(Ok).collect()))
        });
        pages.flatten()
    }

    /// All that have an event.
    pub fn stream_ids(&self) -> Result<Vec<StreamId>> {
        self.select("SELECT json_quote(stream) FROM events GROUP BY stream", [])
    }

    /// Those that have an event after `seq`.
    pub fn streams_since(&self, seq: i64) -> Result<Vec<StreamId>> {
        self.select("SELECT DISTINCT json_quote(stream) FROM events NOT INDEXED WHERE seq > ?", [seq])
    }

    /// Nothing if it does not match its hash, or if one of its outputs has been dropped since.
    pub(super) fn intact_event(&self, seq: i64) -> Result<Option<Event>> {
        let Some(event) = self.matching_event(seq)? else { return Ok(None) };
        let sql = "SELECT 1 FROM events WHERE stream = ? AND seq > ? AND instr(record, ?)";
        for output in event.blobs() {
            if self.db.prepare_cached(sql)?.exists((Self::GC_STREAM, seq, output.as_str()))? {
                return Ok(None);
            }
        }
        Ok(Some(event))
    }

    /// Nothing if it does not match its hash.
    fn matching_event(&self, seq: i64) -> Result<Option<Event>> {
        let entry = self
            .page(seq.saturating_sub(1), None, 1)?
            .pop()
            .filter(|entry| link(&entry.previous, &entry.json) == entry.hash);
        entry.map(|entry| Ok(entry.record()?.event)).transpose()
    }

    fn page(&self, after: i64, stream: Option<&StreamId>, size: usize) -> Result<Vec<Entry>> {
        let filter = if stream.is_some() { "stream = ?2" } else { "?2 IS NULL" };
        let mut statement = self.db.prepare_cached(&format!(
            "SELECT seq, record, hash, (SELECT hash FROM events WHERE seq = this.seq - 1), stream, change
             FROM events AS this WHERE seq > ?1 AND {filter} ORDER BY seq LIMIT {size}"
        ))?;
        let rows = statement.query_map((after, stream.map(StreamId::as_str)), |row| {
            // Damaged text is read all the same, so that its event can be named.
            let text = |column| {
                let bytes = row.get_ref(column).ok().and_then(|value| value.as_bytes().ok());
                String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
            };
            Ok(Entry {
                seq: row.get(0)?,
                json: text(1),
                hash: text(2),
                previous: text(3),
                filed_under: (text(4), text(5)),
            })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Stops at the first event that is missing or altered, or whose stored outputs are.
    pub fn verify(&self, blobs: &Blobs) -> Verification {
        let mut found = Verification::default();
        let mut outputs = Outputs { journal: self, blobs, sound: HashSet::new() };
        for entry in self.entries(i64::MIN, None) {
            let seq = found.events + 1;
            let entry = entry.map_err(|problem| format!("cannot be read: {}", problem.cause));
            match entry.and_then(|entry| Ok((examine(&entry, seq, &mut outputs)?, entry.hash))) {
                Ok((event, hash)) => {
                    (found.events, found.head) = (seq, Some(hash));
                    if let Event::OutputsDropped { outputs } = event {
                        *found.dropped_outputs.get_or_insert(0) += outputs.len();
                    }
                }
                Err(how) => {
                    return Verification { fault: Some(Fault { seq, message: format!("event {seq} {how}") }), ..found };
                }
            }
        }
        found
    }
}

/// The event of the entry that should be number `seq`, or else what is wrong with it, as the rest of a sentence.
fn examine(entry: &Entry, seq: i64, outputs: &mut Outputs) -> Result<Event, String> {
    if entry.seq != seq {
        return Err(format!("is missing, and {} is in its place", entry.seq));
    }
    if link(&entry.previous, &entry.json) != entry.hash {
        return Err("does not match its hash".to_owned());
    }
    let record =
        entry.record().map_err(|problem| format!("matches its hash, but this supervisor {}", problem.cause))?;
    let change = record.change.as_ref().map(ToString::to_string).unwrap_or_default();
    if (record.seq, &(record.stream.to_string(), change)) != (seq, &entry.filed_under) {
        return Err("is filed under another number, run or change than its own".to_owned());
    }
    for hash in record.event.blobs() {
        if let Some(how) = outputs.fault_of(hash) {
            return Err(format!("({}) has a stored output that {how}: blobs/{hash}", record.event.kind()));
        }
    }
    Ok(record.event)
}

struct Outputs<'a> {
    journal: &'a Journal,
    blobs: &'a Blobs,
    sound: HashSet<Hash>,
}

impl Outputs<'_> {
    fn fault_of(&mut self, hash: &Hash) -> Option<&'static str> {
        if self.sound.len() > MOST_REMEMBERED {
            self.sound.clear();
        }
        if !self.sound.insert(hash.clone()) {
            return None;
        }
        match self.blobs.bytes(hash) {
            Ok(content) => (Hash::of(content) != *hash).then_some("has been altered"),
            Err(_) => (!self.is_recorded_as_dropped(hash)).then_some("is missing"),
        }
    }

    /// The mark beside the outputs only says where in the chain to look.
    fn is_recorded_as_dropped(&self, hash: &Hash) -> bool {
        let event = self.blobs.dropped_by(hash).and_then(|seq| self.journal.matching_event(seq).ok()?);
        matches!(event, Some(Event::OutputsDropped { outputs }) if outputs.contains(hash))
    }
}

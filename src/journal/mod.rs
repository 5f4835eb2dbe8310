//! The journal: an append-only, hash-chained event log, with summaries for listings and large outputs beside it.

mod blobs;
mod chain;
mod lessons;
mod listings;
mod sharing;
mod transcript;

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use blobs::Blobs;
pub use chain::{Entry, Fault, Verification};
pub use listings::Listed;
pub use transcript::{Tail, Transcript};

use crate::model::*;
use crate::{Context, Result, refuse};

const FILE: &str = "journal.db";
/// The format of the journal, and of what `export` writes.
pub const VERSION: i32 = 2;
/// Holds the remembered results of checks. No run or change can have its name.
const CHECKS_STREAM: &str = "+checks";
/// What makes a journal of each format one of the next. A new journal starts in format 1.
const MIGRATIONS: [&str; VERSION as usize - 1] = ["
    DROP TABLE checks;
    CREATE INDEX events_by_work ON events (record ->> 'work') WHERE stream = '+checks';
"];
const SCHEMA: &str = "
    CREATE TABLE events (seq INTEGER PRIMARY KEY, stream TEXT NOT NULL, change TEXT, record TEXT NOT NULL, hash TEXT NOT NULL);
    CREATE INDEX events_by_change ON events (stream, change, seq);
    CREATE INDEX events_by_stream ON events (stream, seq);
    CREATE TABLE streams (id TEXT PRIMARY KEY, open INTEGER NOT NULL, seq INTEGER NOT NULL);
    CREATE INDEX streams_by_age ON streams (open, seq);
    CREATE TABLE runs (id TEXT PRIMARY KEY, summary TEXT NOT NULL);
    CREATE TABLE changes (
        name TEXT PRIMARY KEY, stream TEXT NOT NULL, active INTEGER NOT NULL, lead INTEGER NOT NULL,
        worktree TEXT NOT NULL, summary TEXT NOT NULL
    );
    CREATE INDEX changes_by_stream ON changes (stream);
    CREATE INDEX changes_by_worktree ON changes (worktree);
    CREATE INDEX active_changes ON changes (name) WHERE active;
    CREATE TABLE bills (session TEXT PRIMARY KEY, stream TEXT NOT NULL, bill TEXT NOT NULL);
    CREATE INDEX bills_by_stream ON bills (stream);
    CREATE TABLE checks (work TEXT NOT NULL, result TEXT NOT NULL);
    CREATE INDEX checks_by_work ON checks (work);
    CREATE TABLE lessons (finding TEXT PRIMARY KEY, stream TEXT NOT NULL, lesson TEXT NOT NULL);
    CREATE TABLE counters (prefix TEXT PRIMARY KEY, value INTEGER NOT NULL);
";

pub struct Journal {
    db: Connection,
    is_shared: bool,
}

/// When a commit reaches the disk. A power cut takes away only the latest ones.
enum Syncing {
    AtOnce,
    /// For what nothing outside the journal rests on, and that costs nothing to work out again.
    WithTheNext,
}

impl Journal {
    /// Opens the journal to append to it, making it if need be. Only the daemon does.
    pub fn create(dir: &Path) -> Result<Self> {
        let (db, version) = Self::connect(dir, OpenFlags::default())?;
        let journal = Self { db, is_shared: Self::is_shared(dir) };
        journal.db.pragma_update(None, "journal_mode", if journal.is_shared { "delete" } else { "wal" })?;
        journal.sync_commits(Syncing::AtOnce)?;
        if version < VERSION {
            let steps: String = [SCHEMA].into_iter().chain(MIGRATIONS).skip(version as usize).collect();
            journal.db.execute_batch(&format!("BEGIN; {steps} PRAGMA user_version = {VERSION}; COMMIT;"))?;
        }
        Ok(journal)
    }

    /// Opens the journal to read it. Where there is none yet, it reads as empty and nothing is made.
    pub fn open(dir: &Path) -> Result<Self> {
        // Blind to another machine's lock, a reader that could write would undo that machine's transaction.
        let read_only = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let flags = if Self::is_shared(dir) { read_only } else { OpenFlags::default() };
        if dir.join(FILE).exists()
            && let (db, 1..) = Self::connect(dir, flags).or_else(|problem| Self::connect_at_rest(dir).ok_or(problem))?
        {
            return Ok(Self { db, is_shared: Self::is_shared(dir) });
        }
        let db = Connection::open_in_memory()?;
        db.execute_batch(SCHEMA)?;
        Ok(Self { db, is_shared: false })
    }

    /// SQLite makes its write-ahead log even to read, which fails in a read-only directory. While there is no such log,
    /// nobody has the journal open and its one file is whole.
    fn connect_at_rest(dir: &Path) -> Option<(Connection, i32)> {
        if Self::is_shared(dir) || dir.join(format!("{FILE}-wal")).exists() {
            return None;
        }
        let path = dir.join(FILE);
        let path = percent_encoding::utf8_percent_encode(path.to_str()?, percent_encoding::NON_ALPHANUMERIC);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_URI;
        Self::connect_by(Path::new(&format!("file:{path}?immutable=1")), dir, flags).ok()
    }

    /// Also gives its format, which is 0 while it is blank.
    fn connect(dir: &Path, flags: OpenFlags) -> Result<(Connection, i32)> {
        Self::connect_by(&dir.join(FILE), dir, flags)
    }

    fn connect_by(path: &Path, dir: &Path, flags: OpenFlags) -> Result<(Connection, i32)> {
        let opening = format!("open the journal {}", path.display());
        let db = Connection::open_with_flags(path, flags).cannot(&opening)?;
        // In a shared journal, readers and the writer wait for each other.
        db.busy_timeout(Duration::from_secs(if Self::is_shared(dir) { 60 } else { 10 }))?;
        let version: i32 = db.pragma_query_value(None, "user_version", |row| row.get(0)).cannot(&opening)?;
        if version > VERSION {
            refuse!(
                "this repository's journal has format {version}, and this supervisor reads up to {VERSION}",
                "Upgrade supervisor; the journal is untouched."
            );
        }
        Ok((db, version))
    }

    /// Stores `events` and the summaries that follow from them, all or none. After an error, `stream` must be read anew.
    pub fn append(&mut self, stream: &mut Stream, events: Vec<(Option<ChangeName>, Event)>) -> Result<()> {
        let can_wait =
            |event: &Event| matches!(event, Event::CheckStarted { .. } | Event::Ruled(_) | Event::Enqueued { .. });
        self.sync_commits(if events.iter().all(|(_, event)| can_wait(event)) {
            Syncing::WithTheNext
        } else {
            Syncing::AtOnce
        })?;
        let db = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let (mut seq, mut hash): (i64, String) = db
            .prepare_cached("SELECT seq, hash FROM events ORDER BY seq DESC LIMIT 1")?
            .query_row([], |row| row.try_into())
            .optional()?
            .unwrap_or_default();
        let mut records = Vec::new();
        for (change, event) in events {
            seq += 1;
            let event = crate::secrets::redact_within(event)?;
            let record = Record { seq, at: Timestamp::now(), stream: stream.id.clone(), change, event };
            let json = encode(&record)?;
            hash = chain::link(&hash, &json);
            let change = record.change.as_ref().map(ChangeName::as_str);
            db.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?)")?.execute(params![
                seq,
                stream.id.as_str(),
                change,
                json,
                hash
            ])?;
            stream.apply(&record);
            lessons::follow(&db, &record)?;
            records.push(record);
        }
        listings::update(&db, stream, &records)?;
        db.commit().cannot("write the journal")
    }

    fn sync_commits(&self, when: Syncing) -> Result<()> {
        let level = match when {
            // There a commit is the removal of a file, which must outlast a power cut too.
            _ if self.is_shared => "extra",
            Syncing::AtOnce => "full",
            Syncing::WithTheNext => "normal",
        };
        Ok(self.db.pragma_update(None, "synchronous", level)?)
    }

    /// Notes a result of the check that `work` stands for, for whoever needs the same work done.
    pub fn remember(&mut self, work: Hash, result: CheckResult) -> Result<()> {
        self.append(
            &mut Stream::new(StreamId::new(CHECKS_STREAM)),
            vec![(None, Event::CheckRemembered { work, result })],
        )
    }

    /// Oldest first.
    pub fn recall(&self, work: &Hash) -> Result<Vec<CheckResult>> {
        let sql = format!(
            "SELECT seq FROM events INDEXED BY events_by_work WHERE stream = '{CHECKS_STREAM}' AND record ->> 'work' = ? ORDER BY seq"
        );
        let mut statement = self.db.prepare_cached(&sql)?;
        let mut results = Vec::new();
        for seq in statement.query_map([work.as_str()], |row| row.get(0))? {
            if let Some(Event::CheckRemembered { result, .. }) = self.intact_event(seq?)? {
                results.push(result);
            }
        }
        Ok(results)
    }

    /// A new id: `prefix` and the next number.
    pub fn next_id(&self, prefix: &str) -> Result<String> {
        let sql = "INSERT INTO counters VALUES (?, 1) ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value";
        self.sync_commits(Syncing::WithTheNext)?;
        // `query_row` would not notice that the statement's own commit had failed, as on a full disk.
        let db = self.db.unchecked_transaction()?;
        let number: i64 = db.query_row(sql, [prefix], |row| row.get(0))?;
        db.commit().cannot("write the journal")?;
        Ok(format!("{prefix}{number}"))
    }

    /// The sequence number of the latest event.
    pub fn head(&self) -> Result<i64> {
        Ok(self.db.query_row("SELECT coalesce(max(seq), 0) FROM events", [], |row| row.get(0))?)
    }

    pub fn records_after(&self, seq: i64, stream: Option<&StreamId>) -> Result<Vec<Record>> {
        match stream {
            None => self.select("SELECT record FROM events WHERE seq > ? ORDER BY seq", [seq]),
            Some(id) => {
                self.select("SELECT record FROM events WHERE stream = ? AND seq > ? ORDER BY seq", (id.as_str(), seq))
            }
        }
    }

    pub fn stream(&self, id: &StreamId) -> Result<Stream> {
        let mut stream = Stream::new(id.clone());
        for record in self.records_after(0, Some(id))?.iter() {
            stream.apply(record);
        }
        Ok(stream)
    }

    fn select<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        let mut statement = self.db.prepare_cached(sql)?;
        let rows = statement.query_map(parameters, |row| row.get::<_, String>(0))?;
        rows.map(|json| decode(&json?)).collect()
    }

    /// The stream and changes that the user means by a run's id or a change's name.
    pub fn resolve(&self, run_or_change: &str) -> Result<(StreamId, Vec<ChangeName>)> {
        if let Some(run) = self.run(run_or_change)? {
            let lead = ChangeName::new(&run.id);
            let lead = self.stream_of(&lead)?.map(|_| lead);
            return Ok((run.id, lead.into_iter().chain(run.changes).collect()));
        }
        let name = ChangeName::new(run_or_change);
        if let Some(stream) = self.stream_of(&name)? {
            return Ok((stream, vec![name]));
        }
        let names: Vec<String> = self.select("SELECT json_quote(name) FROM changes", [])?;
        match crate::text::nearest(run_or_change, names.iter().map(String::as_str), 0.8) {
            Some(near) => refuse!("there is no change or run called `{name}`", "Did you mean `{near}`?"),
            None => refuse!("there is no change or run called `{name}`", "`supervisor status` lists them."),
        }
    }

    /// The stream that has the story of a run or a change, even one that has been removed, and the change if one is meant.
    pub fn trace(&self, run_or_change: &str) -> Result<(StreamId, Option<ChangeName>)> {
        let name = ChangeName::new(run_or_change);
        if let Some(run) = self.run(run_or_change)? {
            return Ok((run.id, None));
        }
        if let Some(stream) = self.stream_of(&name)? {
            return Ok((stream, Some(name)));
        }
        let latest = |column| {
            let sql =
                format!("SELECT json_quote(stream) FROM events WHERE {column} = ? GROUP BY stream ORDER BY max(seq)");
            self.select(&sql, [run_or_change]).map(|mut streams| streams.pop())
        };
        match (latest("change")?, latest("stream")?) {
            (Some(stream), _) => Ok((stream, Some(name))),
            (None, Some(stream)) => Ok((stream, None)),
            (None, None) => self.resolve(run_or_change).map(|(stream, _)| (stream, None)),
        }
    }

    /// The one change that the user means. A run's id stands for its only change, or else for its lead.
    pub fn locate(&self, run_or_change: &str) -> Result<(StreamId, ChangeName)> {
        let (id, names) = self.resolve(run_or_change)?;
        let name = match &names[..] {
            [lead, only] if lead.as_str() == id.as_str() => only,
            names => names.first().ok_or_else(|| crate::Problem::unforeseen("the run has no changes"))?,
        };
        if self.stream_of(name)?.as_ref() != Some(&id) {
            refuse!("the change of run {id} has been removed", "Any work of it is under refs/supervisor/.");
        }
        Ok((id, name.clone()))
    }

    pub fn change(&self, run_or_change: &str) -> Result<(StreamId, Change)> {
        let (id, name) = self.locate(run_or_change)?;
        self.change_in(&id, &name).map(|change| (id, change))
    }

    /// Folds the events of that change alone.
    pub fn change_in(&self, id: &StreamId, name: &ChangeName) -> Result<Change> {
        let sql = "SELECT record FROM events WHERE stream = ? AND change = ? ORDER BY seq";
        let mut stream = Stream::new(id.clone());
        for record in self.select(sql, [id.as_str(), name.as_str()])?.iter() {
            stream.apply(record);
        }
        stream.changes.pop().ok_or_else(|| crate::Problem::unforeseen(format_args!("the journal has no change {name}")))
    }
}

/// What is stored can be printed as it is, so an export has the very bytes that were hashed.
fn encode(value: &impl Serialize) -> Result<String> {
    Ok(crate::text::inert_json(&serde_json::to_string(value)?))
}

fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        crate::Problem::new(
            format!("cannot read the journal: {}", crate::text::headline(&error.to_string(), 100)),
            "If a newer supervisor wrote it, upgrade this one. Otherwise `supervisor log --verify` finds the damage.",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notice(text: &str) -> (Option<ChangeName>, Event) {
        (None, Event::Notice { text: text.to_owned() })
    }

    #[test]
    fn each_hash_covers_the_one_before() {
        let dir = tempfile::tempdir().unwrap();
        let mut journal = Journal::create(dir.path()).unwrap();
        journal.append(&mut Stream::new(StreamId::new("h1")), vec![notice("a"), notice("b")]).unwrap();
        journal.append(&mut Stream::new(StreamId::new("h2")), vec![notice("c")]).unwrap();

        let rows: Vec<(String, String)> = journal.select("SELECT json_array(record, hash) FROM events", []).unwrap();
        let mut previous = String::new();
        for (record, hash) in &rows {
            assert_eq!(Hash::of(previous + record).as_str(), hash);
            previous = hash.clone();
        }
        assert_eq!(rows.len(), 3);
    }

    #[test]
    fn reading_makes_nothing_and_a_newer_format_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(Journal::open(dir.path()).unwrap().changes().unwrap(), []);
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);

        Journal::create(dir.path()).unwrap().db.pragma_update(None, "user_version", VERSION + 1).unwrap();
        assert!(Journal::open(dir.path()).err().unwrap().next.contains("Upgrade"));
    }
}

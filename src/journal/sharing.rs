//! A journal that more than one machine can reach.
//!
//! SQLite's write-ahead log needs memory that all its users share, which a network or a virtual machine's shared
//! folder does not give. Such a journal uses a rollback journal instead. A mark beside it says so, since the machine
//! that serves the folder sees only a local disk.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{FILE, Journal};
use crate::{Context, Result, refuse};

const MARK: &str = "shared";
const PAUSE: Duration = Duration::from_millis(20);

impl Journal {
    pub fn is_shared(dir: &Path) -> bool {
        dir.join(MARK).exists()
    }

    /// Makes the journal in `dir` a shared one for good, waiting up to `patience` for others to close it.
    pub fn share(dir: &Path, patience: Duration) -> Result<()> {
        let path = dir.join(FILE);
        let started = Instant::now();
        while !Self::is_shared(dir) {
            match leave_write_ahead_log(&path) {
                Ok(()) => {
                    File::create(dir.join(MARK)).cannot(format_args!("write to {}", dir.display()))?;
                }
                Err(error) if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) => {
                    return Err(error).cannot(format_args!("make {} safe for a shared folder", path.display()));
                }
                // SQLite's own waiting would keep a lock, which another command that does the same needs.
                Err(_) if started.elapsed() < patience => std::thread::sleep(PAUSE),
                Err(_) => refuse!(
                    "the journal must be converted for a shared folder, and another program has it open",
                    "Close any dashboard or other `supervisor` command in this repository, then run this again."
                ),
            }
        }
        Ok(())
    }

    /// Undoes a write that a crash cut short, which a reader of a shared journal cannot. No other machine may be writing.
    pub fn roll_back(dir: &Path) -> Result<()> {
        Self::connect(dir, OpenFlags::default()).map(drop)
    }
}

/// Moves all that the log holds into the database.
fn leave_write_ahead_log(path: &Path) -> rusqlite::Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let db = Connection::open(path)?;
    db.busy_timeout(Duration::ZERO)?;
    // With this, SQLite reads the log without mapping a file.
    db.pragma_update(None, "locking_mode", "exclusive")?;
    db.pragma_update(None, "journal_mode", "delete")?;
    let _ = fs::remove_file(path.with_extension("db-shm"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Event, Stream, StreamId};

    fn add(journal: &mut Journal) -> Result<()> {
        journal.append(&mut Stream::new(StreamId::new("h1")), vec![(None, Event::Notice { text: "a".to_owned() })])
    }

    fn mode(journal: &Journal) -> String {
        journal.db.pragma_query_value(None, "journal_mode", |row| row.get(0)).unwrap()
    }

    /// The files as a crash would leave them.
    fn copy_of(dir: &Path) -> tempfile::TempDir {
        let copy = tempfile::tempdir().unwrap();
        for file in dir.read_dir().unwrap().flatten() {
            fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
        }
        copy
    }

    #[test]
    fn sharing_keeps_what_only_the_log_has_and_leaves_an_open_journal_alone() {
        let dir = tempfile::tempdir().unwrap();
        let mut journal = Journal::create(dir.path()).unwrap();
        add(&mut journal).unwrap();
        assert!(Journal::share(dir.path(), Duration::ZERO).unwrap_err().cause.contains("has it open"));
        assert!(!Journal::is_shared(dir.path()));
        assert_eq!(mode(&journal), "wal");

        let crashed = copy_of(dir.path());
        Journal::share(crashed.path(), Duration::ZERO).unwrap();
        assert_eq!(crashed.path().read_dir().unwrap().count(), 2, "the database and the mark");
        let mut reader = Journal::open(crashed.path()).unwrap();
        assert_eq!((mode(&reader).as_str(), reader.head().unwrap()), ("delete", 1));
        assert!(add(&mut reader).is_err());
        assert_eq!(mode(&Journal::create(crashed.path()).unwrap()), "delete");
    }

    #[test]
    fn a_reader_never_undoes_a_write_whose_lock_it_cannot_see() {
        let dir = tempfile::tempdir().unwrap();
        Journal::share(dir.path(), Duration::ZERO).unwrap();
        let mut journal = Journal::create(dir.path()).unwrap();
        add(&mut journal).unwrap();
        journal.db.execute_batch("BEGIN; DELETE FROM events;").unwrap();
        journal.db.cache_flush().unwrap();

        let half_written = copy_of(dir.path());
        assert!(Journal::open(half_written.path()).is_err());
        assert!(half_written.path().join("journal.db-journal").exists());
        Journal::roll_back(half_written.path()).unwrap();
        assert_eq!(Journal::open(half_written.path()).unwrap().head().unwrap(), 1);
    }
}

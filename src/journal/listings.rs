//! Summaries, written with the events that they follow from, so that listing folds nothing and scans no history.

use std::collections::HashSet;
use std::path::Path;

use rusqlite::{Connection, params};

use super::{Journal, encode};
use crate::model::*;
use crate::{Result, refuse};

/// The runs and hand-made changes that are open, and the `?1` that finished last.
const CURRENT: &str = "SELECT id FROM streams WHERE open = 1
    UNION ALL SELECT * FROM (SELECT id FROM streams WHERE open = 0 ORDER BY seq DESC LIMIT ?1)";

#[derive(Clone, Copy)]
pub enum Listed {
    Runs,
    /// Without the leads of runs.
    Changes,
}

/// `stream` has had `records` applied.
pub(super) fn update(db: &Connection, stream: &Stream, records: &[Record]) -> Result<()> {
    let has_bearing = |it: &&Record| {
        !matches!(it.event, Event::ToolCalled(_) | Event::Refused(_) | Event::Ruled(_) | Event::CheckRemembered { .. })
    };
    let Some(latest) = records.iter().rfind(has_bearing) else { return Ok(()) };
    let id = stream.id.as_str();
    let mut changes = HashSet::new();
    let mut sessions = HashSet::new();
    for record in records.iter().filter(has_bearing) {
        let Some(change) = record.change.as_ref().and_then(|name| stream.change(name)) else { continue };
        if let Some(session) = record.event.session().filter(|session| sessions.insert(*session))
            && let Some(bill) = stream.bill(change, session)
        {
            db.prepare_cached("INSERT INTO bills VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET bill = ?3")?
                .execute([session.as_str(), id, &encode(&bill)?])?;
        }
        let name = change.name().as_str();
        if change.removed {
            db.execute("DELETE FROM changes WHERE name = ? AND stream = ?", [name, id])?;
        } else if changes.insert(name) {
            let sql = "INSERT INTO changes VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET active = ?3, worktree = ?5, summary = ?6";
            let is_lead = change.spec.kind == ChangeKind::Lead;
            let worktree = change.spec.worktree.to_string_lossy();
            let summary = encode(&stream.change_summary(change))?;
            db.prepare_cached(sql)?.execute(params![name, id, change.is_active(), is_lead, worktree, summary])?;
        }
    }
    let run = stream.run_summary();
    if let Some(run) = &run {
        db.prepare_cached(
            "INSERT INTO runs VALUES (?1, ?2) ON CONFLICT DO UPDATE SET summary = ?2 WHERE summary != ?2",
        )?
        .execute([id, &encode(&run)?])?;
    }
    if stream.changes.iter().all(|change| change.removed) {
        db.execute("DELETE FROM streams WHERE id = ?", [id])?;
    } else {
        // Tidying up after one that has finished does not make it recent.
        let sql =
            "INSERT INTO streams VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET open = ?2, seq = ?3 WHERE open != ?2";
        db.prepare_cached(sql)?.execute(params![id, stream.is_open(run.map(|run| run.state)), latest.seq])?;
    }
    Ok(())
}

impl Journal {
    /// All that `read` reads is as of one moment.
    pub fn at_one_moment<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _transaction = self.db.is_autocommit().then(|| self.db.unchecked_transaction()).transpose()?;
        read()
    }

    /// What is open and the `finished` latest others, and how many older ones that leaves out.
    pub fn current(&self, finished: u32) -> Result<(Vec<RunSummary>, Vec<ChangeSummary>, usize)> {
        let runs = format!("SELECT summary FROM runs WHERE id IN ({CURRENT}) ORDER BY +rowid");
        let changes = format!("SELECT summary FROM changes WHERE stream IN ({CURRENT}) ORDER BY +rowid");
        let older = "SELECT json_quote(max(count(*) - ?, 0)) FROM streams WHERE open = 0";
        let older = self.select(older, [finished])?.pop().unwrap_or_default();
        Ok((self.select(&runs, [finished])?, self.select(&changes, [finished])?, older))
    }

    /// Gives the id or name of each, and its summary as JSON.
    pub fn each_summary(&self, listed: Listed, mut take: impl FnMut(&str, &str) -> Result<()>) -> Result<()> {
        let mut statement = self.db.prepare(match listed {
            Listed::Runs => "SELECT id, summary FROM runs ORDER BY rowid",
            Listed::Changes => "SELECT name, summary FROM changes WHERE NOT lead ORDER BY rowid",
        })?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            take(row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?)?;
        }
        Ok(())
    }

    pub fn runs(&self) -> Result<Vec<RunSummary>> {
        self.select("SELECT summary FROM runs ORDER BY rowid", [])
    }

    pub fn latest_run(&self) -> Result<Option<RunSummary>> {
        Ok(self.select("SELECT summary FROM runs ORDER BY rowid DESC LIMIT 1", [])?.pop())
    }

    pub fn run(&self, id: &str) -> Result<Option<RunSummary>> {
        Ok(self.select("SELECT summary FROM runs WHERE id = ?", [id])?.pop())
    }

    pub fn changes(&self) -> Result<Vec<ChangeSummary>> {
        self.select("SELECT summary FROM changes ORDER BY rowid", [])
    }

    pub fn bills(&self, stream: Option<&StreamId>) -> Result<Vec<Bill>> {
        match stream {
            None => self.select("SELECT bill FROM bills ORDER BY rowid", []),
            Some(id) => self.select("SELECT bill FROM bills WHERE stream = ? ORDER BY rowid", [id.as_str()]),
        }
    }

    /// Those that have had a session.
    pub fn roles(&self) -> Result<Vec<RoleName>> {
        self.select("SELECT DISTINCT bill -> 'role' FROM bills", [])
    }

    /// Each run that is a fork, with its original, oldest first. It reads the whole log.
    pub fn forks(&self) -> Result<Vec<(StreamId, StreamId)>> {
        let sql = "SELECT json_array(stream, record ->> 'from_run') FROM events
            WHERE instr(record, 'forked') AND record ->> 'kind' = 'forked' ORDER BY seq";
        self.select(sql, [])
    }

    pub fn stream_with(&self, session: &SessionId) -> Result<Option<StreamId>> {
        Ok(self.select("SELECT json_quote(stream) FROM bills WHERE session = ?", [session.as_str()])?.pop())
    }

    pub fn stream_of(&self, name: &ChangeName) -> Result<Option<StreamId>> {
        Ok(self.select("SELECT json_quote(stream) FROM changes WHERE name = ?", [name.as_str()])?.pop())
    }

    pub fn change_at(&self, worktree: &Path) -> Result<Option<ChangeName>> {
        let sql = "SELECT json_quote(name) FROM changes WHERE worktree = ? ORDER BY rowid";
        Ok(self.select(sql, [worktree.to_string_lossy()])?.pop())
    }

    pub fn change_with(&self, finding: &FindingId) -> Result<ChangeName> {
        let sql = "SELECT json_quote(name) FROM changes, json_each(summary, '$.findings') WHERE value = ?";
        match self.select(sql, [finding.as_str()])?.pop() {
            Some(name) => Ok(name),
            None => {
                refuse!("there is no finding `{finding}`", "`supervisor gate-check CHANGE` lists those that are open.")
            }
        }
    }

    /// The changes that wait for the answer to `question`.
    pub fn changes_asking(&self, question: &QuestionId) -> Result<Vec<ChangeName>> {
        let sql = "SELECT json_quote(name) FROM changes, json_each(summary, '$.questions') WHERE value ->> 'id' = ?";
        match self.select(sql, [question.as_str()])? {
            none if none.is_empty() => {
                refuse!("there is no open question `{question}`", "`supervisor status` lists them.")
            }
            names => Ok(names),
        }
    }

    pub fn changes_of(&self, stream: &StreamId) -> Result<Vec<ChangeSummary>> {
        self.select("SELECT summary FROM changes WHERE stream = ? ORDER BY rowid", [stream.as_str()])
    }

    /// The changes that a supervisor is, or was when it died, in the middle of.
    pub fn active_changes(&self) -> Result<Vec<ChangeName>> {
        self.select("SELECT json_quote(name) FROM changes INDEXED BY active_changes WHERE active ORDER BY rowid", [])
    }
}

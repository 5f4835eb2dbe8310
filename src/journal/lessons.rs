//! The lessons that stand, kept up as events are appended.

use rusqlite::Connection;

use super::Journal;
use crate::Result;
use crate::model::*;

pub(super) fn follow(db: &Connection, Record { stream, event, .. }: &Record) -> Result<()> {
    match event {
        Event::LessonLearnt(lesson) => {
            let values = [lesson.finding.as_str(), stream.as_str(), &serde_json::to_string(lesson)?];
            db.execute("INSERT INTO lessons VALUES (?, ?, ?)", values)?
        }
        Event::LessonDeleted { finding } | Event::FindingDismissed { finding, .. } => {
            db.execute("DELETE FROM lessons WHERE finding = ?", [finding.as_str()])?
        }
        _ => 0,
    };
    Ok(())
}

impl Journal {
    /// The latest ones, newest first, less those that were learnt in `except`.
    pub fn lessons(&self, most: Option<u32>, except: Option<&StreamId>) -> Result<Vec<Lesson>> {
        let sql = "SELECT lesson FROM lessons WHERE stream IS NOT ? ORDER BY rowid DESC LIMIT coalesce(?, -1)";
        self.select(sql, (except.map(StreamId::as_str), most))
    }

    pub fn stream_that_learnt(&self, finding: &FindingId) -> Result<Option<StreamId>> {
        Ok(self.select("SELECT json_quote(stream) FROM lessons WHERE finding = ?", [finding.as_str()])?.pop())
    }
}

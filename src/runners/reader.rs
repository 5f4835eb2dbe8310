//! One list of tests from all that a run printed and wrote, whichever runners it had.

use super::lines::{LineReader, Reading};
use super::list::{Draft, TestList};
use super::table::TABLE;
use super::tap::TapReader;
use super::{json, junit};

/// In bytes. A longer line is no result.
const LONGEST_LINE: usize = 4096;

pub struct Reader {
    /// The checkout as the run saw it, with a slash. It is taken out of names, since it may differ between runs.
    root: String,
    by_lines: Vec<LineReader>,
    tap: TapReader,
    /// Absent until there is a report.
    reported: Option<Draft>,
    is_unreadable: bool,
}

impl Reader {
    pub fn new(root: &str) -> Self {
        Self {
            root: format!("{root}/"),
            by_lines: TABLE.runners.iter().filter_map(LineReader::new).collect(),
            tap: TapReader::default(),
            reported: None,
            is_unreadable: false,
        }
    }

    /// Takes whole lines.
    pub fn read_output(&mut self, lines: &str) {
        for line in lines.replace(&self.root, "").lines().filter(|line| line.len() <= LONGEST_LINE) {
            self.tap.read(line);
            for reader in &mut self.by_lines {
                reader.read(line);
            }
        }
    }

    /// Its form is told from its start. An empty one is of a runner that began and finished no test.
    pub fn read_report(&mut self, report: &str) {
        let report = report.replace(&self.root, "");
        let report = report.trim_start_matches('\u{feff}').trim_start();
        let draft = self.reported.get_or_insert_default();
        if report.starts_with('<') {
            self.is_unreadable |= junit::read(report, draft).is_none();
        } else if report.is_empty() || report.starts_with(r#"{"suite""#) {
            json::read_lines(report, draft);
        } else {
            self.is_unreadable |= json::read_jest(report, draft).is_none();
        }
    }

    /// There was a report that could not be read, so any list would be partial.
    pub fn give_up(&mut self) {
        self.is_unreadable = true;
    }

    /// Nothing if the run cannot be counted.
    pub fn finish(self) -> Option<TestList> {
        if self.is_unreadable {
            return None;
        }
        let mut all = self.reported;
        for reading in self.by_lines.into_iter().map(LineReader::finish).chain([self.tap.finish()]) {
            match reading {
                Reading::Nothing => {}
                Reading::Unnamed => return None,
                Reading::Tests(draft) => all.get_or_insert_default().absorb(draft),
            }
        }
        all?.finish()
    }
}

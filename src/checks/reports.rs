//! Reading the reports that a check's own code has written, within bounds.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::model::Globs;
use crate::os::{Kind, SafeDir};
use crate::runners::Reader;

/// For all the reports of one run. With more, it is not counted.
const MOST_BYTES: u64 = 256 << 20;
/// To look through.
const MOST_ENTRIES: usize = 500_000;

pub struct Reports<'a> {
    pub dir: PathBuf,
    /// The directory within it that is searched.
    pub start: &'a str,
    /// Absent if every file is a report.
    pub only: Option<&'a Globs>,
}

/// Each report with the time at which it last changed.
pub type Found = BTreeMap<PathBuf, (i64, u32)>;

impl Reports<'_> {
    /// Nothing if there is too much to look through.
    pub fn find(&self) -> Option<Found> {
        let dir = SafeDir::open(&self.dir).ok()?;
        let mut found = Found::new();
        let mut pending = vec![PathBuf::from(self.start)];
        let mut seen = 0;
        while let Some(parent) = pending.pop() {
            // What cannot be listed has no report that could be read.
            let _ = dir.scan(&parent, |name, status| {
                seen += 1;
                let path = parent.join(OsStr::from_bytes(name));
                match status.kind {
                    _ if seen > MOST_ENTRIES => {}
                    Kind::Directory if name != b"node_modules" => pending.push(path),
                    Kind::File { .. } if self.only.is_none_or(|only| only.covers(&path.to_string_lossy())) => {
                        found.insert(path, status.changed);
                    }
                    _ => {}
                }
            });
        }
        (seen <= MOST_ENTRIES).then_some(found)
    }

    /// Gives `reader` those that have been written since `earlier`. Nothing if one is unreadable, or they are too large.
    pub fn read_new(&self, earlier: &Found, reader: &mut Reader) -> Option<()> {
        let dir = SafeDir::open(&self.dir).ok()?;
        let mut room = MOST_BYTES;
        for (path, _) in self.find()?.iter().filter(|(path, changed)| earlier.get(*path) != Some(changed)) {
            let mut bytes = Vec::new();
            dir.file(path).ok()?.take(room + 1).read_to_end(&mut bytes).ok()?;
            room = room.checked_sub(bytes.len() as u64)?;
            reader.read_report(&String::from_utf8_lossy(&bytes));
        }
        Some(())
    }
}

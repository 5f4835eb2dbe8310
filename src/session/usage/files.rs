//! Following the files in which an agent notes its responses. It can write there, so they are read as hostile.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::os::{FileWatcher, Kind, SafeDir};

/// Both CLIs stay well within these.
const DEEPEST: usize = 10;
const MOST_ENTRIES: usize = 10_000;
const LONGEST_LINE: u64 = 32 << 20;

/// How the next lines will be noticed.
#[derive(Debug, PartialEq)]
pub enum Coverage {
    Watched,
    NeedsPolling,
}

pub struct LogFiles {
    home: PathBuf,
    dir: &'static str,
    /// How far each has been read.
    read: HashMap<PathBuf, u64>,
}

impl LogFiles {
    pub fn under(home: PathBuf, dir: &'static str) -> Self {
        Self { home, dir, read: HashMap::new() }
    }

    /// The whole lines that are new, each with its offset in its file.
    pub fn new_lines(&mut self, watcher: Option<&FileWatcher>, mut take: impl FnMut(u64, &str)) -> Coverage {
        let Ok(home) = SafeDir::open(&self.home) else { return Coverage::NeedsPolling };
        let mut above = Path::new(self.dir).ancestors().skip(1).map(|dir| self.home.join(dir));
        let mut is_watched = watcher.is_some_and(|watcher| above.all(|dir| watcher.watch_place(&dir).is_some()));
        let mut dirs = vec![PathBuf::from(self.dir)];
        let mut entries_left = MOST_ENTRIES;
        while let Some(dir) = dirs.pop() {
            is_watched &= watcher.and_then(|watcher| watcher.watch(&self.home.join(&dir))).is_some();
            let entries = home.list(&dir);
            is_watched &= entries.is_ok();
            for (name, status) in entries.unwrap_or_default().into_iter().take(entries_left) {
                let path = dir.join(OsStr::from_bytes(&name));
                entries_left -= 1;
                match status.kind {
                    Kind::Directory if path.components().count() < DEEPEST => dirs.push(path),
                    Kind::File { .. } if name.ends_with(b".jsonl") => {
                        let read = self.read.entry(path.clone()).or_default();
                        if status.size < *read {
                            *read = 0;
                        }
                        if status.size > *read {
                            // No event will tell of what a failure has left unread.
                            is_watched &= read_on(&home, &path, read, &mut take).is_ok();
                        }
                    }
                    _ => {}
                }
            }
        }
        if is_watched { Coverage::Watched } else { Coverage::NeedsPolling }
    }
}

fn read_on(home: &SafeDir, path: &Path, read: &mut u64, take: &mut impl FnMut(u64, &str)) -> std::io::Result<()> {
    let mut file = BufReader::new(home.file(path)?);
    file.seek(SeekFrom::Start(*read))?;
    // A bounded amount at a time, since a sparse file can be endless.
    let mut file = file.take(1 << 30);
    loop {
        let mut line = Vec::new();
        let length = file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
        match line.ends_with(b"\n") {
            true => take(*read, &String::from_utf8_lossy(&line)),
            false if length == LONGEST_LINE => {}
            false => return Ok(()),
        }
        *read += length;
    }
}

#[test]
fn a_home_whose_directories_are_replaced_is_followed_without_a_gap() {
    let home = tempfile::tempdir().unwrap();
    let watcher = FileWatcher::new();
    let top = home.path().join(".codex");
    let dir = top.join("sessions");
    let mut files = LogFiles::under(home.path().to_owned(), ".codex/sessions");
    let mut read_new = || {
        let mut lines = String::new();
        (files.new_lines(Some(&watcher), |_, line| lines.push_str(line)), lines)
    };
    let is_told = || !watcher.changes(std::time::Duration::ZERO).is_empty();
    std::fs::create_dir_all(&dir).unwrap();
    assert_eq!(read_new(), (Coverage::Watched, String::new()));
    std::fs::write(top.join("log"), "no usage\n").unwrap();
    assert!(!is_told());

    std::fs::rename(&top, home.path().join("old")).unwrap();
    assert!(is_told());
    assert_eq!(read_new(), (Coverage::NeedsPolling, String::new()));
    std::fs::create_dir_all(&dir).unwrap();
    assert_eq!(read_new(), (Coverage::Watched, String::new()));
    std::fs::write(dir.join("a.jsonl"), "{}\n").unwrap();
    assert!(is_told());
    assert_eq!(read_new(), (Coverage::Watched, "{}\n".to_owned()));
}

//! Following the files in which an agent notes its responses. It can write there, so they are read as hostile.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::process::{Fenced, Kind, Notifier};

/// Both CLIs stay well within these.
const DEEPEST: usize = 10;
const MOST_ENTRIES: usize = 10_000;
const LONGEST_LINE: u64 = 32 << 20;

pub struct UsageFiles {
    home: PathBuf,
    dir: &'static str,
    /// How far each has been read.
    read: HashMap<PathBuf, u64>,
}

impl UsageFiles {
    pub fn under(home: PathBuf, dir: &'static str) -> Self {
        Self { home, dir, read: HashMap::new() }
    }

    /// The whole lines that are new, each with its place in its file. Says whether `notifier` will tell of the next.
    pub fn new_lines(&mut self, notifier: Option<&Notifier>, mut take: impl FnMut(u64, &str)) -> bool {
        let Ok(home) = Fenced::open(&self.home) else { return false };
        let (mut dirs, mut room, mut is_watched) = (vec![PathBuf::from(self.dir)], MOST_ENTRIES, true);
        while let Some(dir) = dirs.pop() {
            is_watched &= notifier.and_then(|notifier| notifier.watch(&self.home.join(&dir))).is_some();
            for (name, status) in home.list(&dir).unwrap_or_default().into_iter().take(room) {
                let path = dir.join(OsStr::from_bytes(&name));
                room -= 1;
                match status.kind {
                    Kind::Directory if path.components().count() < DEEPEST => dirs.push(path),
                    Kind::File { .. } if name.ends_with(b".jsonl") => {
                        let read = self.read.entry(path.clone()).or_default();
                        if status.size < *read {
                            *read = 0;
                        }
                        if status.size > *read {
                            // It may have gone meanwhile, and what is left unread is tried again.
                            let _ = read_on(&home, &path, read, &mut take);
                        }
                    }
                    _ => {}
                }
            }
        }
        is_watched
    }
}

fn read_on(home: &Fenced, path: &Path, read: &mut u64, take: &mut impl FnMut(u64, &str)) -> std::io::Result<()> {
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

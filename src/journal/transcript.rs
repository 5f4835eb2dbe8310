//! The readable output of a session or a check, as it grows. Only its end is kept.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{Context, Result};

/// A transcript is at most two files of about this size.
const PART: usize = 1 << 20;

fn parts(journal_dir: &Path, name: &str) -> (PathBuf, PathBuf) {
    let dir = journal_dir.join("transcripts");
    (dir.join(format!("{name}.earlier")), dir.join(format!("{name}.log")))
}

pub struct Transcript {
    earlier: PathBuf,
    latest: PathBuf,
    file: File,
    written: usize,
}

impl Transcript {
    /// A session's transcript is named by its id; this one holds a change's latest check or setup.
    pub fn name_for_checks(change: &crate::model::ChangeName) -> String {
        format!("check-{change}")
    }

    pub fn create(journal_dir: &Path, name: &str) -> Result<Self> {
        let (earlier, latest) = parts(journal_dir, name);
        fs::create_dir_all(latest.parent().unwrap_or(journal_dir))?;
        // A new file, since those who follow the old one would not notice it being emptied.
        let _ = (fs::remove_file(&earlier), fs::remove_file(&latest));
        let file = File::create(&latest).cannot(format_args!("write {}", latest.display()))?;
        Ok(Self { earlier, latest, file, written: 0 })
    }

    /// Appends whole lines, which must already be fit for a terminal.
    pub fn write(&mut self, lines: &str) -> Result<()> {
        if self.written > PART {
            fs::rename(&self.latest, &self.earlier)?;
            self.file = File::create(&self.latest)?;
            self.written = 0;
        }
        self.written += lines.len();
        self.file
            .write_all(crate::secrets::redact(lines).as_bytes())
            .cannot(format_args!("write {}", self.latest.display()))
    }
}

/// Reads a transcript from its start, and then whatever is added.
pub struct Tail {
    earlier: PathBuf,
    latest: PathBuf,
    file: Option<File>,
    unfinished_line: Vec<u8>,
}

impl Tail {
    pub fn of(journal_dir: &Path, name: &str) -> Self {
        let (earlier, latest) = parts(journal_dir, name);
        Self { earlier, latest, file: None, unfinished_line: Vec::new() }
    }

    /// The file that grows.
    pub fn path(&self) -> &Path {
        &self.latest
    }

    /// The whole lines that have appeared since the last call.
    pub fn read(&mut self) -> Result<String> {
        let mut bytes = std::mem::take(&mut self.unfinished_line);
        let Ok(mut latest) = File::open(&self.latest) else { return Ok(String::new()) };
        match &mut self.file {
            Some(file) => _ = file.read_to_end(&mut bytes)?,
            None => bytes = fs::read(&self.earlier).unwrap_or_default(),
        }
        let inode = |file: &File| file.metadata().map(|metadata| metadata.ino()).ok();
        if self.file.as_ref().and_then(inode) != inode(&latest) {
            latest.read_to_end(&mut bytes)?;
            self.file = Some(latest);
        }
        self.unfinished_line = bytes.split_off(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1));
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_misses_nothing_and_a_latecomer_gets_the_end() {
        let dir = tempfile::tempdir().unwrap();
        let mut transcript = Transcript::create(dir.path(), "s1").unwrap();
        let mut follower = Tail::of(dir.path(), "s1");
        for number in 0..50 {
            let lines = format!("{number}\n").repeat(40_000);
            transcript.write(&lines).unwrap();
            assert!(follower.read().unwrap() == lines);
        }
        let end = Tail::of(dir.path(), "s1").read().unwrap();
        assert!(end.ends_with("49\n") && (PART..3 * PART).contains(&end.len()));
    }
}

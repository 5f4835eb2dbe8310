//! Reading the index that says how a checkout's files were when we wrote them.
//!
//! Git2 takes longer to load one than a walk takes to compare every file with it, so this reads it in place.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use git2::{IndexEntry, IndexTime, ObjectFormat, Oid};

use super::Repo;
use super::delta::Side;
use crate::model::CommitId;
use crate::os::Status;
use crate::{Problem, Result};

/// Version 2 of git's format, which is what git2 writes for us.
const SIGNATURE: &[u8] = b"DIRC\0\0\0\x02";
/// An entry has ten numbers, an id, the length of its path, and the path with one to eight NUL bytes.
const NUMBERS: usize = 40;
const LONG_PATH: usize = 0xfff;

/// Files are named by their position, in the byte order of their paths.
pub struct StatCache {
    bytes: Vec<u8>,
    paths: Vec<Range<usize>>,
    id_length: usize,
    /// A file stamped at or after this could have changed again within the same tick of the clock.
    written: (u32, u32),
}

impl Repo {
    /// In place of one that is missing comes one that knows the files of `commit`, and vouches for none.
    pub(super) fn stat_cache(&self, path: &Path, commit: &CommitId) -> Result<StatCache> {
        if path.exists() {
            return StatCache::read(path, self.git.object_format());
        }
        let scratch = tempfile::tempdir()?;
        let blank = scratch.path().join("index");
        self.write_index(commit, &blank)?;
        StatCache::read(&blank, self.git.object_format())
    }
}

impl StatCache {
    pub fn read(file: &Path, format: ObjectFormat) -> Result<Self> {
        let cache = Self::parse(file, if format == ObjectFormat::Sha1 { 20 } else { 32 });
        cache.ok_or_else(|| Problem::unforeseen(format_args!("cannot read the index {}", file.display())))
    }

    fn parse(file: &Path, id_length: usize) -> Option<Self> {
        let written = file.metadata().ok().map(|it| (it.mtime() as u32, it.mtime_nsec() as u32))?;
        let bytes = std::fs::read(file).ok()?;
        let count = u32::from_be_bytes(*bytes.strip_prefix(SIGNATURE)?.first_chunk()?);
        let mut paths = Vec::new();
        let mut entry = SIGNATURE.len() + 4;
        let mut previous = &[][..];
        for _ in 0..count {
            let start = entry + NUMBERS + id_length + 2;
            let stated = u16::from_be_bytes(*bytes.get(start - 2..)?.first_chunk()?) as usize;
            let end = start + stated + bytes.get(start + stated..)?.iter().position(|&byte| byte == 0)?;
            let path = &bytes[start..end];
            if stated != path.len().min(LONG_PATH) || path <= previous {
                return None;
            }
            paths.push(start..end);
            entry = entry + (end + 1 - entry).next_multiple_of(8);
            previous = path;
        }
        Some(Self { bytes, paths, id_length, written })
    }

    pub fn all(&self) -> Range<usize> {
        0..self.paths.len()
    }

    pub fn path(&self, file: usize) -> &[u8] {
        &self.bytes[self.paths[file].clone()]
    }

    /// The files whose paths start with `prefix`.
    pub fn under(&self, prefix: &[u8]) -> Range<usize> {
        let start = self.paths.partition_point(|it| self.bytes[it.clone()] < *prefix);
        start..start + self.paths[start..].partition_point(|it| self.bytes[it.clone()].starts_with(prefix))
    }

    pub fn within(&self, dir: &[u8]) -> Range<usize> {
        self.under(&[dir, b"/"].concat())
    }

    pub fn find(&self, path: &[u8], among: Range<usize>) -> Option<usize> {
        let found = self.paths[among.clone()].binary_search_by(|it| self.bytes[it.clone()].cmp(path));
        found.ok().map(|at| among.start + at)
    }

    fn numbers(&self, file: usize) -> [u32; 10] {
        let entry = &self.bytes[self.paths[file].start - 2 - self.id_length - NUMBERS..];
        std::array::from_fn(|at| u32::from_be_bytes(entry.as_chunks().0[at]))
    }

    pub fn mode(&self, file: usize) -> u32 {
        self.numbers(file)[6]
    }

    /// Only the low 32 bits.
    pub fn size(&self, file: usize) -> u32 {
        self.numbers(file)[9]
    }

    pub fn side(&self, file: usize) -> Result<Side> {
        let end = self.paths[file].start - 2;
        Ok(Side { mode: self.mode(file), id: Oid::from_bytes(&self.bytes[end - self.id_length..end])? })
    }

    pub fn is_untouched(&self, file: usize, now: Status) -> bool {
        let [changed, changed_nanos, modified, modified_nanos, _, inode, _, _, _, size] = self.numbers(file);
        (changed, changed_nanos) == (now.changed.0 as u32, now.changed.1)
            && (modified, modified_nanos) == (now.modified.0 as u32, now.modified.1)
            && (inode, size) == (now.inode as u32, now.size as u32)
            && (changed, changed_nanos) < self.written
    }
}

pub fn entry(path: Vec<u8>, side: Side, status: Option<Status>) -> IndexEntry {
    let time = |(seconds, nanoseconds): (i64, u32)| IndexTime::new(seconds as i32, nanoseconds);
    IndexEntry {
        ctime: time(status.map_or((0, 0), |status| status.changed)),
        mtime: time(status.map_or((0, 0), |status| status.modified)),
        dev: 0,
        ino: status.map_or(0, |status| status.inode as u32),
        mode: side.mode,
        uid: status.map_or(0, |status| status.owner.0),
        gid: status.map_or(0, |status| status.owner.1),
        file_size: status.map_or(0, |status| status.size as u32),
        id: side.id,
        flags: 0,
        flags_extended: 0,
        path,
    }
}

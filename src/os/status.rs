//! What kind of file something is, and its size and times.

use rustix::fs::{self as at, FileType};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    File { executable: bool },
    Directory,
    Symlink,
    Special,
}

/// What `lstat` says, with times as seconds and nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    pub kind: Kind,
    pub size: u64,
    pub inode: u64,
    pub modified: (i64, u32),
    pub changed: (i64, u32),
    pub owner: (u32, u32),
}

impl From<at::Stat> for Status {
    fn from(stat: at::Stat) -> Self {
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Kind::File { executable: stat.st_mode & 0o100 != 0 },
            FileType::Directory => Kind::Directory,
            FileType::Symlink => Kind::Symlink,
            _ => Kind::Special,
        };
        Self {
            kind,
            size: stat.st_size as u64,
            inode: stat.st_ino,
            modified: (stat.st_mtime, stat.st_mtime_nsec as u32),
            changed: (stat.st_ctime, stat.st_ctime_nsec as u32),
            owner: (stat.st_uid, stat.st_gid),
        }
    }
}

impl Status {
    pub fn of(file: &std::fs::File) -> std::io::Result<Self> {
        Ok(at::fstat(file)?.into())
    }
}

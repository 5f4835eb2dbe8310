//! What kind of file something is, and its size and times.

use nix::sys::stat::{FileStat, SFlag, fstat};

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

impl From<FileStat> for Status {
    fn from(stat: FileStat) -> Self {
        let kind = match SFlag::from_bits_truncate(stat.st_mode) & SFlag::S_IFMT {
            SFlag::S_IFREG => Kind::File { executable: stat.st_mode & 0o100 != 0 },
            SFlag::S_IFDIR => Kind::Directory,
            SFlag::S_IFLNK => Kind::Symlink,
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
        Ok(fstat(file)?.into())
    }
}

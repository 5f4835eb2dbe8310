//! Copying trees of files, and marking them deleted in an overlay.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode};

/// Makes an upper layer hide whatever lies below `path`.
pub fn white_out(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// Copies whatever `to` lacks of `from`, with its times. No link is followed, on either side.
pub fn copy_missing(from: &Path, to: &Path) -> io::Result<()> {
    let (Ok(source), existing) = (from.symlink_metadata(), to.symlink_metadata().ok()) else { return Ok(()) };
    match existing {
        Some(existing) if !(existing.is_dir() && source.is_dir()) => Ok(()),
        Some(_) => {
            fs::read_dir(from)?.try_for_each(|it| it.and_then(|it| copy_missing(&it.path(), &to.join(it.file_name()))))
        }
        None if source.is_symlink() => std::os::unix::fs::symlink(from.read_link()?, to),
        None if source.is_dir() => {
            fs::create_dir(to).and_then(|()| copy_missing(from, to))?;
            File::open(to)?.set_modified(source.modified()?)
        }
        // This shares the blocks where the file system can.
        None if source.is_file() => fs::copy(from, to).and_then(|_| File::open(to)?.set_modified(source.modified()?)),
        None => Ok(()),
    }
}

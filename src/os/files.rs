//! Making, copying and removing files and directories.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::fcntl::OFlag;
use nix::sys::stat::{Mode, SFlag, futimens, mknod};
use nix::sys::time::TimeSpec;
use nix::unistd::{AccessFlags, access, mkfifo};

use crate::Context;

/// Makes an upper layer hide whatever lies below `path`.
pub fn white_out(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(mknod(path, SFlag::S_IFCHR, Mode::empty(), 0)?)
}

/// Copies whatever `to` lacks of `from`, with its times. No link is followed, on either side.
pub fn copy_missing(from: &Path, to: &Path) -> io::Result<()> {
    let Ok(source) = from.symlink_metadata() else { return Ok(()) };
    match to.symlink_metadata().ok() {
        Some(existing) if !(existing.is_dir() && source.is_dir()) => Ok(()),
        Some(_) => {
            for entry in fs::read_dir(from)? {
                let entry = entry?;
                copy_missing(&entry.path(), &to.join(entry.file_name()))?;
            }
            Ok(())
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

/// Makes a directory that only this user can enter, or makes it so again.
pub fn make_private_dir(dir: &Path) -> crate::Result<()> {
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(dir);
    let closed = made.and_then(|()| fs::set_permissions(dir, fs::Permissions::from_mode(0o700)));
    closed.cannot(format_args!("make {}", dir.display()))
}

/// Removes a directory whose sandbox has ended, even if it was left read-only.
pub fn remove_tree(dir: &Path) -> io::Result<()> {
    fn unlock(dir: &Path) -> io::Result<()> {
        fs::set_permissions(dir, fs::Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(dir)?.flatten() {
            if entry.file_type().is_ok_and(|it| it.is_dir()) {
                unlock(&entry.path())?;
            }
        }
        Ok(())
    }
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => unlock(dir).and(fs::remove_dir_all(dir)),
        result => result,
    }
}

/// Whether this user may read, write, or run or pass through `path`.
pub fn has_any_access(path: &Path) -> bool {
    [AccessFlags::R_OK, AccessFlags::W_OK, AccessFlags::X_OK].into_iter().any(|how| access(path, how).is_ok())
}

/// Makes a named pipe in place of whatever file is at `path`.
pub fn make_fifo(path: &Path) -> io::Result<()> {
    let _ = fs::remove_file(path);
    Ok(mkfifo(path, Mode::S_IRWXU)?)
}

/// For writing too, so that it does not end when its last writer leaves. Reading it never blocks.
pub fn open_fifo(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)
}

/// Sets the times of `file` by the file system's clock, which is coarser than ours.
pub fn touch(file: &File) -> io::Result<()> {
    Ok(futimens(file, &TimeSpec::UTIME_NOW, &TimeSpec::UTIME_NOW)?)
}

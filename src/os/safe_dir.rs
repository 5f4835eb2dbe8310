//! A handle on a directory that a sandbox can write. It follows no symlink and opens only regular files.
//!
//! `cap-std` would not do, since it follows a link that stays inside the directory.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::SystemTime;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag, open, openat2, readlinkat, renameat};
use nix::sys::stat::{FchmodatFlags, Mode, UtimensatFlags, fchmodat, fstat, fstatat, mkdirat, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{UnlinkatFlags, unlinkat};
use rustix::fs::{RawDir, fgetxattr};

use super::paths::path_through;
use super::{Kind, Status};

pub struct SafeDir(OwnedFd);

impl SafeDir {
    pub fn open(dir: &Path) -> io::Result<Self> {
        Ok(Self(open(dir, OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?))
    }

    fn open_at(&self, path: &Path, flags: OFlag, mode: Mode) -> nix::Result<OwnedFd> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let resolve = ResolveFlag::RESOLVE_BENEATH | ResolveFlag::RESOLVE_NO_SYMLINKS;
        openat2(&self.0, path, OpenHow::new().flags(flags | OFlag::O_CLOEXEC).mode(mode).resolve(resolve))
    }

    fn parent_of<'a>(&self, path: &'a Path) -> nix::Result<(OwnedFd, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
        Ok((self.open_at(parent, OFlag::O_PATH | OFlag::O_DIRECTORY, Mode::empty())?, name))
    }

    /// Nothing if there is nothing at `path`, or if the way to it is not all directories.
    pub fn status(&self, path: &Path) -> io::Result<Option<Status>> {
        match self.parent_of(path).and_then(|(dir, name)| fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW)) {
            Ok(stat) => Ok(Some(stat.into())),
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Dates `paths`, which are all in one directory. One that is missing is passed over.
    pub fn set_modified(&self, paths: &[&Path], time: SystemTime) -> io::Result<()> {
        let Some(Ok((dir, _))) = paths.first().map(|path| self.parent_of(path)) else { return Ok(()) };
        let time = TimeSpec::from(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
        for name in paths.iter().filter_map(|path| path.file_name()) {
            match utimensat(&dir, name, &TimeSpec::UTIME_OMIT, &time, UtimensatFlags::NoFollowSymlink) {
                Ok(()) | Err(Errno::ENOENT) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// The same as [`Self::status`] for `paths` that are all in one directory.
    pub fn statuses(&self, paths: &[&Path]) -> io::Result<Vec<Option<Status>>> {
        let Some(Ok((dir, _))) = paths.first().map(|path| self.parent_of(path)) else {
            return paths.iter().map(|path| self.status(path)).collect();
        };
        let quickly = |path: &Path| fstatat(&dir, path.file_name()?, AtFlags::AT_SYMLINK_NOFOLLOW).ok();
        paths.iter().map(|path| quickly(path).map_or_else(|| self.status(path), |it| Ok(Some(it.into())))).collect()
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<(Vec<u8>, Status)>> {
        let mut entries = Vec::new();
        self.scan(path, |name, status| entries.push((name.to_owned(), status))).map(|()| entries)
    }

    /// As [`Self::list`], in constant memory.
    pub fn scan(&self, path: &Path, mut each: impl FnMut(&[u8], Status)) -> io::Result<()> {
        let dir = self.open_at(path, OFlag::O_RDONLY | OFlag::O_DIRECTORY, Mode::empty())?;
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        // nix reads a directory only through libc's stream, which takes several more system calls for each.
        let mut entries = RawDir::new(&dir, &mut buffer);
        while let Some(entry) = entries.next() {
            let entry = match entry {
                // A directory that is removed meanwhile has no more entries.
                Err(rustix::io::Errno::NOENT) => break,
                entry => entry?,
            };
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            match fstatat(&dir, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
                Ok(stat) => each(name.to_bytes(), stat.into()),
                Err(Errno::ENOENT) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Whether a directory in an overlay's upper layer is certain to be merged with those at the same path below.
    pub fn shows_lower_layers(&self, dir: &Path) -> bool {
        let Ok(dir) = self.open_at(dir, OFlag::O_RDONLY | OFlag::O_DIRECTORY, Mode::empty()) else { return false };
        let lacks = |mark: &&str| fgetxattr(&dir, *mark, &mut [0u8; 0][..]) == Err(rustix::io::Errno::NODATA);
        ["user.overlay.opaque", "user.overlay.redirect"].iter().all(lacks)
    }

    pub fn file(&self, path: &Path) -> io::Result<File> {
        let file = File::from(self.open_at(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK, Mode::empty())?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
    }

    pub fn link_target(&self, path: &Path) -> io::Result<Vec<u8>> {
        let (dir, name) = self.parent_of(path)?;
        Ok(readlinkat(dir, name)?.into_encoded_bytes())
    }

    /// Removes a file, a link or an empty directory, if there is one.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let Some(status) = self.status(path)? else { return Ok(()) };
        let (dir, name) = self.parent_of(path)?;
        let flags = if status.kind == Kind::Directory { UnlinkatFlags::RemoveDir } else { UnlinkatFlags::NoRemoveDir };
        Ok(unlinkat(dir, name, flags)?)
    }

    /// Gives us back our rights to a directory, if they were taken.
    pub fn unlock(&self, dir: &Path) -> io::Result<()> {
        let handle = match dir.as_os_str().is_empty() {
            true => self.0.try_clone()?,
            false => self.open_at(dir, OFlag::O_PATH | OFlag::O_DIRECTORY, Mode::empty())?,
        };
        let mode = Mode::from_bits_truncate(fstat(&handle)?.st_mode);
        if !mode.contains(Mode::S_IRWXU) {
            fchmodat(AT_FDCWD, &path_through(&handle), mode | Mode::S_IRWXU, FchmodatFlags::FollowSymlink)?;
        }
        Ok(())
    }

    pub fn move_out(&self, path: &Path, destination: &Path) -> io::Result<()> {
        let (dir, name) = self.parent_of(path)?;
        Ok(renameat(dir, name, AT_FDCWD, destination)?)
    }

    /// Puts a private file in place of whatever is at `path`, in one step.
    pub fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.replace_with_mode(path, content, Mode::S_IRUSR | Mode::S_IWUSR)
    }

    pub fn replace_with_program(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.replace_with_mode(path, content, Mode::S_IRWXU)
    }

    /// Makes `dir` and those above it, in place of anything else that is there.
    pub fn make_dirs(&self, dir: &Path) -> io::Result<()> {
        let steps: Vec<_> = dir.ancestors().filter(|dir| !dir.as_os_str().is_empty()).collect();
        for step in steps.into_iter().rev() {
            if self.status(step)?.is_none_or(|status| status.kind != Kind::Directory) {
                self.remove(step)?;
                let (parent, name) = self.parent_of(step)?;
                mkdirat(parent, name, Mode::S_IRWXU)?;
            }
        }
        Ok(())
    }

    fn replace_with_mode(&self, path: &Path, content: &[u8], mode: Mode) -> io::Result<()> {
        self.make_dirs(path.parent().unwrap_or(Path::new("")))?;
        let draft = path.with_added_extension("new");
        self.remove(&draft)?;
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
        File::from(self.open_at(&draft, flags, mode)?).write_all(content)?;
        let (dir, name) = self.parent_of(path)?;
        let (_, draft) = self.parent_of(&draft)?;
        Ok(renameat(&dir, draft, &dir, name)?)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn links_are_replaced_and_never_followed() {
        let dir = tempfile::tempdir().unwrap();
        let inside = dir.path().join("inside");
        let outside = dir.path().join("outside");
        for made in [&inside, &outside] {
            fs::create_dir(made).unwrap();
        }
        fs::write(outside.join("file"), "theirs").unwrap();
        std::os::unix::fs::symlink(&outside, inside.join("link")).unwrap();
        crate::os::make_fifo(&inside.join("fifo")).unwrap();

        fs::create_dir(inside.join("dir")).unwrap();
        fs::write(inside.join("dir/file"), "").unwrap();
        std::os::unix::fs::symlink("dir", inside.join("inner-link")).unwrap();

        let safe_dir = SafeDir::open(&inside).unwrap();
        for path in ["link/file", "inner-link/file", "../outside/file", "fifo"] {
            assert!(safe_dir.file(Path::new(path)).is_err(), "{path}");
        }
        safe_dir.replace(Path::new("link/file"), b"ours").unwrap();
        assert_eq!(fs::read_to_string(outside.join("file")).unwrap(), "theirs");
        assert_eq!(fs::read_to_string(inside.join("link/file")).unwrap(), "ours");
    }
}

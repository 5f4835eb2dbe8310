//! Where a sandbox's own directories are on the host.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::model::CommitId;
use crate::os::{self, SafeDir, copy_missing};
use crate::{Context, Result};

/// The directories of one sandbox. It sees each at a fixed path, wherever they are on the host.
#[derive(Clone)]
pub struct SandboxDirs {
    pub work: PathBuf,
    /// Holds the others.
    pub dir: PathBuf,
    /// Directories with the same parts, which show through under these. The last is on top.
    pub layers: Vec<PathBuf>,
    /// What its git directory refers to. It starts on the first.
    pub commits: Vec<CommitId>,
}

impl SandboxDirs {
    pub const WORK: &str = "work";
    pub const HOME: &str = "home";
    /// What package managers download, with a directory for each.
    pub const CACHES: &str = "caches";
    /// A git directory of the sandbox's own.
    pub const GIT: &str = "git";
    /// The git objects that it borrows. Outside a sandbox this is a link to all of the repository's.
    pub const OBJECTS: &str = "objects";
    /// Our files for the program, read-only inside.
    pub const FILES: &str = "files";
    /// The settings of package managers, which only the sandbox's memory holds.
    pub const SETTINGS: &str = "settings";
    pub const PARTS: [&str; 7] =
        [Self::WORK, Self::HOME, Self::CACHES, Self::GIT, Self::OBJECTS, Self::FILES, Self::SETTINGS];

    /// With all parts in `dir`.
    pub fn within(dir: &Path) -> Self {
        Self { work: dir.join(Self::WORK), dir: dir.to_owned(), layers: Vec::new(), commits: Vec::new() }
    }

    /// Takes a copy of what `layers` would show through.
    pub fn fill_from(&self, layers: &[PathBuf]) -> Result<()> {
        for layer in layers.iter().rev() {
            copy_missing(&layer.join(Self::WORK), &self.work)
                .and_then(|()| copy_missing(&layer.join(Self::HOME), &self.part(Self::HOME)))
                .and_then(|()| copy_missing(&layer.join(Self::CACHES), &self.part(Self::CACHES)))
                .cannot(format_args!("copy {}", layer.display()))?;
        }
        Ok(())
    }

    pub fn part(&self, part: &str) -> PathBuf {
        self.dir.join(part)
    }

    /// A named pipe among our files, for the program to write to.
    pub fn pipe(&self, name: &str) -> Result<fs::File> {
        let path = self.part(Self::FILES).join(name);
        os::make_fifo(&path).cannot(format_args!("make {}", path.display()))?;
        Ok(os::open_fifo(&path)?)
    }

    /// The start of a file that a program may have written. Empty if it is no plain file.
    pub fn read(&self, part: &str, path: &str, most_bytes: u64) -> String {
        let mut bytes = Vec::new();
        let file = SafeDir::open(&self.part(part)).and_then(|dir| dir.file(Path::new(path)));
        let _ = file.and_then(|file| file.take(most_bytes).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Writes only if the file says something else, since another sandbox may be using these directories.
    pub fn refresh(&self, part: &str, path: &str, content: &str) -> Result<()> {
        let present = self.read(part, path, content.len() as u64 + 1);
        if present == content { Ok(()) } else { self.write(part, path, content) }
    }

    pub fn write(&self, part: &str, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let dir = self.part(part);
        let written =
            fs::create_dir_all(&dir).and_then(|()| SafeDir::open(&dir)?.replace(Path::new(path), content.as_ref()));
        written.cannot(format_args!("write {}", dir.join(path).display()))
    }
}

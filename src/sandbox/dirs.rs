//! Where a sandbox's own directories are on the host.

use std::fs;
use std::io::{self, Read};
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
    /// Hard links to the caches of layers, which lie under its own and are never written.
    pub const LINKED_CACHES: &str = "linked-caches";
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
        self.fill_checkout_and_home_from(layers)?;
        fill(&self.part(Self::CACHES), layers, Path::new(Self::CACHES))
    }

    pub(super) fn fill_checkout_and_home_from(&self, layers: &[PathBuf]) -> Result<()> {
        fill(&self.work, layers, Path::new(Self::WORK))?;
        fill(&self.part(Self::HOME), layers, Path::new(Self::HOME))
    }

    pub(super) fn fill_caches_from<'a>(&self, layers: &[PathBuf], names: impl Iterator<Item = &'a str>) -> Result<()> {
        for cache in names.map(|name| Path::new(Self::CACHES).join(name)) {
            fs::create_dir_all(self.dir.join(&cache))?;
            fill(&self.dir.join(&cache), layers, &cache)?;
        }
        Ok(())
    }

    /// Hard links take no space, and stay when a newer layer takes the place of theirs.
    pub(super) fn link_caches_of(&self, layers: &[PathBuf]) -> Result<()> {
        for caches in layers.iter().rev().map(|layer| layer.join(Self::CACHES)).filter(|caches| caches.is_dir()) {
            link_missing(&caches, &self.part(Self::LINKED_CACHES)).cannot(format_args!("link {}", caches.display()))?;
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
        let written = self.open(part)?.replace(Path::new(path), content.as_ref());
        written.cannot(format_args!("write {}", self.part(part).join(path).display()))
    }

    /// Makes it if it is not there.
    pub fn open(&self, part: &str) -> Result<SafeDir> {
        let dir = self.part(part);
        let opened = SafeDir::open(&dir).or_else(|_| fs::create_dir_all(&dir).and_then(|()| SafeDir::open(&dir)));
        opened.cannot(format_args!("make {}", dir.display()))
    }
}

/// Copies into `to` what each of `layers` has at `path`.
fn fill(to: &Path, layers: &[PathBuf], path: &Path) -> Result<()> {
    for layer in layers.iter().rev() {
        copy_missing(&layer.join(path), to).cannot(format_args!("copy {}", layer.display()))?;
    }
    Ok(())
}

/// As [`copy_missing`] for the directory `from`, with hard links where the file system has them.
fn link_missing(from: &Path, to: &Path) -> io::Result<()> {
    match to.symlink_metadata() {
        Ok(existing) if !existing.is_dir() => return Ok(()),
        Ok(_) => {}
        Err(_) => fs::create_dir(to)?,
    }
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let link = to.join(entry.file_name());
        if kind.is_dir() {
            link_missing(&entry.path(), &link)?;
        } else if !kind.is_file() || fs::hard_link(entry.path(), &link).is_err() {
            copy_missing(&entry.path(), &link)?;
        }
    }
    Ok(())
}

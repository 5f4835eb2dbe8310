//! One directory of the commit that is being looked at.

use std::collections::BTreeSet;
use std::path::Path;

use super::OUTPUT_DIRS;
use crate::Result;

/// A commit's files, by their paths from the root.
pub trait Tree {
    /// The names in a directory, each with whether it is a directory too.
    fn entries(&self, dir: &str) -> Result<Vec<(String, bool)>>;

    /// Empty if there is no such file.
    fn text(&self, file: &str) -> Result<String>;
}

pub struct Folder<'a> {
    tree: &'a dyn Tree,
    pub parent: Option<&'a Folder<'a>>,
    pub path: String,
    pub files: BTreeSet<String>,
    pub dirs: BTreeSet<String>,
}

/// Whether a directory of this name holds something other than the project's own code.
pub fn is_aside(dir: &str) -> bool {
    const ASIDES: [&str; 7] = ["vendor", "third_party", "example", "examples", "fixtures", "testdata", "docs"];
    dir.starts_with('.') || ASIDES.contains(&dir) || OUTPUT_DIRS.contains(&dir)
}

pub fn is_for_tests(dir: &str) -> bool {
    matches!(dir, "test" | "tests")
}

impl<'a> Folder<'a> {
    pub fn root(tree: &'a dyn Tree) -> Result<Self> {
        Self::read(tree, None, String::new())
    }

    pub fn enter(&self, dir: &str) -> Result<Folder<'_>> {
        Folder::read(self.tree, Some(self), self.path_of(dir))
    }

    fn read(tree: &'a dyn Tree, parent: Option<&'a Self>, path: String) -> Result<Self> {
        let (dirs, files): (Vec<_>, Vec<_>) = tree.entries(&path)?.into_iter().partition(|(_, is_dir)| *is_dir);
        let [files, dirs] = [files, dirs].map(|entries| entries.into_iter().map(|(name, _)| name).collect());
        Ok(Self { tree, parent, path, files, dirs })
    }

    fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.path).trim_start_matches('/').to_owned()
    }

    pub fn is_within(&self, path: &str) -> bool {
        Path::new(&self.path).starts_with(path)
    }

    pub fn has(&self, file: &str) -> bool {
        self.files.contains(file)
    }

    pub fn text(&self, file: &str) -> Result<String> {
        if self.has(file) { self.tree.text(&self.path_of(file)) } else { Ok(String::new()) }
    }

    /// `command`, so that it runs here when it is started from the root.
    pub fn command(&self, command: &str) -> String {
        match self.path.as_str() {
            "" => command.to_owned(),
            path => format!("(cd {} && {command})", shlex::try_quote(&format!("./{path}")).unwrap_or_default()),
        }
    }

    pub(super) fn tool(&self, name: &'static str, install: Option<&str>, check: Option<&str>) -> Tool {
        Tool { name, install: install.map(|it| self.command(it)), check: check.map(|it| self.command(it)) }
    }
}

/// Its commands run from the repository's root.
pub(super) struct Tool {
    pub name: &'static str,
    pub install: Option<String>,
    pub check: Option<String>,
}

//! The hooks of the user's own git.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::Repo;
use crate::model::Hook;
use crate::{Context, Result};

/// Of one hook, with its helpers.
const MOST_FILES: usize = 100;

fn read_hook_file(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).cannot(format_args!("read the hook {}", path.display()))
}

impl Repo {
    /// After the name of the hooks' directory, this names the one where ours keeps the hook that it found.
    pub const HOOKS_ASIDE: &str = ".before-supervisor";

    pub fn hooks_dir(&self) -> Result<PathBuf> {
        // Or a setting that cannot be read would pass for none.
        self.settings()?;
        Ok(match self.setting("core.hooksPath") {
            Some(dir) => self.root.join(self.env.expand(dir)),
            None => self.common_dir()?.join("hooks"),
        })
    }

    /// The hook that the user's own `git commit` would run, if there is one.
    pub fn hook(&self, name: &'static str) -> Result<Option<Hook>> {
        let dir = self.hooks_dir()?;
        let is_executable = dir.join(name).metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
        if !is_executable {
            return Ok(None);
        }
        let script = read_hook_file(&dir.join(name))?;
        let text = String::from_utf8_lossy(&script);
        let words: HashSet<_> = text.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).collect();
        // The user's other hooks are none of its business, and can hold their tokens.
        let is_needed = |entry: &DirEntry| {
            let own = entry.file_name().to_string_lossy();
            let is_related = own.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
            entry.depth() != 1 || words.contains(&*own) || is_related && !own.ends_with(".sample")
        };
        let entries = WalkDir::new(&dir).max_depth(3).into_iter().filter_entry(is_needed).flatten();
        let mut files = BTreeMap::new();
        for entry in entries.filter(|entry| entry.path().is_file()).take(MOST_FILES) {
            let path = entry.path().strip_prefix(&dir)?.to_string_lossy().into_owned();
            files.insert(path, read_hook_file(entry.path())?);
        }
        let dir = self.tracked_hooks_dir().filter(|dir| !Path::new(dir).starts_with(".git"));
        Ok(Some(Hook { name, dir, files, commit: None }))
    }

    /// Whether the index has `path`, which is from the root.
    pub fn is_tracked(&self, path: &Path) -> Result<bool> {
        Ok(!self.cli()?.args(["--literal-pathspecs", "ls-files", "--"]).arg(path).run()?.is_empty())
    }
}

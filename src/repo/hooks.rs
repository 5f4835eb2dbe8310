//! Where the user's own git looks for hooks.

use std::path::{Path, PathBuf};

use super::Repo;
use crate::Result;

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

    /// Whether the index has `path`, which is from the root.
    pub fn is_tracked(&self, path: &Path) -> Result<bool> {
        Ok(!self.cli()?.args(["--literal-pathspecs", "ls-files", "--"]).arg(path).run()?.is_empty())
    }
}

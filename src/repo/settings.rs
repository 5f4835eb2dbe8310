//! Git's settings, as the caller's own git sees them. git2 would miss those that come from the environment.

use std::collections::HashMap;
use std::sync::Arc;

use super::Repo;
use crate::os::HostCommand;
use crate::{Context, Result};

pub type Settings = HashMap<String, String>;

impl Repo {
    pub(super) fn settings(&self) -> Result<&Settings> {
        let read = || {
            let git = HostCommand::new("git", &self.env)?.in_dir(&self.root).args(["config", "--list", "-z"]);
            let listing = git.text()?;
            let pairs = listing.split_terminator('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
            Ok(Arc::new(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
        };
        let settings = self
            .settings
            .get_or_init(|| self.env.recently_if_ok(("settings", &self.root), read).cannot("read git's settings"));
        settings.as_deref().map_err(Clone::clone)
    }

    /// Settings that cannot be read count as unset here, since [`Self::cli`] then fails too.
    pub(super) fn setting(&self, name: &str) -> Option<String> {
        self.settings().ok()?.get(&name.to_lowercase()).cloned()
    }

    /// The case of `subject` matters, unlike that of the rest of a name.
    pub(super) fn setting_of(&self, section: &str, subject: &str, key: &str) -> Option<String> {
        self.settings().ok()?.get(&format!("{section}.{subject}.{key}")).cloned()
    }

    pub(super) fn flag(&self, name: &str) -> Option<bool> {
        git2::Config::parse_bool(self.setting(name)?).ok()
    }

    /// The git program, in the user's checkout: a filter with a relative path is then the user's copy, not an agent's.
    pub(super) fn cli(&self) -> Result<HostCommand> {
        const FIXED: [&str; 4] = [
            "core.hooksPath=/dev/null",
            "core.fsmonitor=false",
            "submodule.recurse=false",
            "core.useReplaceRefs=false",
        ];
        // Newer versions of git also take hooks from settings, whatever `core.hooksPath` says.
        let hooks = self.settings()?.keys().filter_map(|name| name.strip_prefix("hook.")?.strip_suffix(".event"));
        let overrides = FIXED.map(String::from).into_iter().chain(hooks.map(|it| format!("hook.{it}.enabled=false")));
        Ok(HostCommand::new("git", &self.env)?.in_dir(&self.root).args(overrides.flat_map(|it| ["-c".to_owned(), it])))
    }
}

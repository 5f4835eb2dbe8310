//! What reading any tool's settings needs.

use std::path::{Path, PathBuf};

use super::Registries;
use super::filter::SettingsFilter;
use super::keys::{PREFIXED, VARIABLES, XDG, variables};
use crate::os::{Env, is_listed};
use crate::sandbox::caches::CachePlaces;

/// As the sandbox sees them.
pub struct Places<'a> {
    pub settings: &'a Path,
    pub caches: &'a CachePlaces<'a>,
    pub work: &'a Path,
}

pub struct Reader<'a> {
    pub env: &'a Env,
    pub places: Places<'a>,
    pub filter: SettingsFilter<'a>,
    pub made: Registries,
}

impl Reader<'_> {
    pub fn variables(&mut self) {
        for (name, value) in self.env.pick(&variables()) {
            let key = name.to_lowercase().replace('_', "-");
            let is_key =
                |(prefix, keys): &(&str, &[&str])| key.strip_prefix(prefix).is_some_and(|it| is_listed(it, keys));
            if is_listed(&name, VARIABLES) || PREFIXED.iter().any(is_key) {
                self.set(&name, &key, &value);
            }
        }
    }

    pub fn set(&mut self, variable: &str, key: &str, value: &str) {
        self.made.vars.extend(self.filter.pass(key, value).map(|value| (variable.to_owned(), value)));
    }

    /// Puts a file among the settings, unless it is empty, and has `variable` lead to it.
    pub fn give(&mut self, variable: &str, path: &str, content: String) {
        let dir = self.places.settings;
        let file = self.places.settings.join(path);
        let value = match variable {
            // Programs take the first for the system's own, but uv reads only the first file that it finds.
            XDG if Path::new("/etc/xdg/uv/uv.toml").exists() => format!("{}:/etc/xdg", dir.display()),
            XDG => format!("/etc/xdg:{}", dir.display()),
            _ => file.display().to_string(),
        };
        if !content.is_empty() {
            self.made.vars.insert(variable.to_owned(), value);
            self.made.files.push((file, content));
        }
    }

    /// The text of each of `paths` that exists.
    pub fn texts(&mut self, paths: impl IntoIterator<Item = Option<PathBuf>>) -> Vec<String> {
        let read = |path: PathBuf| {
            let text = std::fs::read_to_string(&path).ok()?;
            self.made.superseded.push(path);
            Some(crate::text::as_typed(&text))
        };
        paths.into_iter().flatten().filter_map(read).collect()
    }
}

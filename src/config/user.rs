//! The user's own files: config.toml, and the roles and prompts beside it.

use std::collections::BTreeMap;
use std::path::Path;

use super::file::{CommandLine, File};
use super::roles::RoleSettings;
use super::{ForgeSettings, Source};
use crate::Result;
use crate::model::RoleName;

pub const USER_FILE: &str = "config.toml";

#[derive(Default)]
pub struct UserFiles {
    pub config: Option<Source>,
    /// From `roles/NAME.toml` and `prompts/NAME.md`.
    pub roles: Vec<(RoleName, RoleSettings)>,
    /// The repository's requests that they have agreed to.
    pub trusted: Vec<String>,
}

impl UserFiles {
    pub fn read(dir: &Path) -> Result<Self> {
        let mut roles = Vec::new();
        for (subdir, extension) in [("roles", "toml"), ("prompts", "md")] {
            let paths = dir.join(subdir).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            for path in paths.filter(|path| path.extension().is_some_and(|it| it == extension)) {
                let Some((name, source)) = path.file_stem().zip(Source::read(&path)?) else { continue };
                let settings = match extension {
                    "toml" => source.parse()?,
                    _ => RoleSettings { prompt: Some(source.text), ..RoleSettings::default() },
                };
                roles.push((RoleName::new(name.to_string_lossy()), settings));
            }
        }
        Ok(Self { config: Source::read(&dir.join(USER_FILE))?, roles, trusted: Vec::new() })
    }

    pub(super) fn file(&self) -> Result<File> {
        self.config.as_ref().map_or(Ok(File::default()), Source::parse_user)
    }

    /// The `notify` command as a program and its arguments, or empty.
    pub fn notify_command(&self) -> Result<Vec<String>> {
        Ok(match self.file()?.notify {
            Some(CommandLine::Shell(script)) => vec!["sh".to_owned(), "-c".to_owned(), script],
            Some(CommandLine::Words(words)) => words,
            None => Vec::new(),
        })
    }

    /// By host.
    pub fn forges(&self) -> Result<BTreeMap<String, ForgeSettings>> {
        Ok(self.file()?.forges)
    }

    /// The variables that the configuration names, beyond those that are always allowed.
    pub fn variables(&self) -> Result<Vec<String>> {
        let file = self.file()?;
        let keys = file.agents.into_values().filter_map(|agent| agent.into_inner().api_key_env);
        Ok(keys
            .chain(file.forges.into_values().filter_map(|forge| forge.token_env))
            .chain(file.executors.values().flat_map(|executor| executor.get_ref().variables()).map(str::to_owned))
            .chain(file.sandbox.env)
            .chain(file.sandbox.credentials.env)
            .chain(file.mcp.into_values().flat_map(|server| server.into_inner().env))
            .collect())
    }
}

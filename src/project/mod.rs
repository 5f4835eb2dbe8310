//! One repository as one caller sees it: where things are, what is configured, and how a change stands.

mod included;
mod outside;
mod settings;
mod survey;

use std::path::{Path, PathBuf};

pub use included::Included;
pub use outside::Fate;
pub use survey::{Patch, Series, Survey};

use serde::{Deserialize, Serialize};

use crate::config::{Config, UserFiles};
use crate::journal::{Blobs, Journal};
use crate::model::*;
use crate::process::{self, Env, Instance, Sandbox, make_private_dir};
use crate::repo::Repo;
use crate::{Problem, Result, agents, refuse};

#[derive(Clone, Serialize, Deserialize)]
pub struct Project {
    /// The user's checkout.
    pub root: PathBuf,
    /// The journal and all that belongs beside it, in the common git directory.
    pub journal_dir: PathBuf,
    pub env: Env,
    /// The change in whose worktree the caller is.
    pub here: Option<ChangeName>,
}

impl Project {
    /// What we take of this process's environment.
    pub fn environment() -> Result<Env> {
        // A mistake in the user's file is reported when it is loaded, and must not keep them from `stop`.
        let standard = Env::capture(&[])?;
        let named = UserFiles::read(&standard.config_dir()).and_then(|files| files.variables());
        let also = [named.unwrap_or_default(), agents::variables(&standard)].concat();
        Env::capture(&also.iter().map(String::as_str).collect::<Vec<_>>()).inspect(Env::guard_secrets)
    }

    /// The project around `dir`, with this process's environment.
    pub fn around(dir: &Path) -> Result<Self> {
        let env = Self::environment()?;
        let dir = dir.canonicalize().map_err(|error| {
            Problem::new(format!("cannot open {}: {error}", dir.display()), "Name a git repository with --root.")
        })?;
        // Start from the top of a worktree, since a repository further down is an agent's making.
        let state = env.state_dir();
        let worktree = dir.ancestors().find(|it| it.ancestors().nth(3) == Some(&state));
        let repo = Repo::around(worktree.unwrap_or(&dir), &env)?;
        let journal_dir = repo.common_dir()?.join("supervisor");
        let mut project = Self { root: repo.root().to_owned(), journal_dir, env, here: None };

        let journal = project.journal()?;
        if let Some(name) = journal.change_at(&project.root)? {
            let made_from = journal.change(name.as_str())?.1.spec.root;
            project.root = if made_from.exists() { made_from } else { repo.main_checkout()? };
            project.here = Some(name);
        }
        Ok(project)
    }

    pub fn repo(&self) -> Result<Repo> {
        Repo::around(&self.root, &self.env)
    }

    pub fn journal(&self) -> Result<Journal> {
        Journal::open(&self.journal_dir).map_err(|problem| self.blame_disk(problem))
    }

    /// Waits until all that has been written for the project is on disk.
    pub fn flush(&self) -> Result<()> {
        process::flush(&[&self.journal_dir, &self.root, &self.state_dir()])
    }

    /// Names a full disk as the cause, if there is one. Git and SQLite often do not.
    pub fn blame_disk(&self, problem: Problem) -> Problem {
        let dirs = [&self.journal_dir, &self.root, &self.state_dir(), &std::env::temp_dir()];
        match dirs.into_iter().find_map(|dir| process::check_space(dir).err()) {
            Some(full) if problem.cause.contains(&full.cause) => Problem { cause: problem.cause, ..full },
            Some(full) => Problem { cause: format!("{}: {}", full.cause, problem.cause), ..full },
            None => problem,
        }
    }

    pub fn blobs(&self) -> Blobs {
        Blobs::beside_journal(&self.journal_dir)
    }

    pub fn daemon(&self) -> Instance {
        Instance::in_dir(&self.journal_dir)
    }

    /// The repository's name, fit for a directory or a tmux session.
    pub fn name(&self) -> String {
        let is_named = |dir: &&Path| dir.file_name().is_some_and(|name| name != ".git");
        let name = self.journal_dir.ancestors().skip(1).find(is_named).and_then(Path::file_name).unwrap_or_default();
        Some(format!("{:.40}", slug::slugify(name.to_string_lossy())))
            .filter(|it| !it.is_empty())
            .unwrap_or("repo".to_owned())
    }

    /// Tells this repository from others of the same name.
    pub fn id(&self) -> String {
        format!("{}-{:.8}", self.name(), Hash::of(self.journal_dir.as_os_str().as_encoded_bytes()))
    }

    /// Holds worktrees and throwaway checkouts.
    pub fn state_dir(&self) -> PathBuf {
        self.env.state_dir().join(self.id())
    }

    pub fn make_state_dir(&self) -> Result<PathBuf> {
        let dir = self.state_dir();
        make_private_dir(&dir).map(|()| dir)
    }

    /// `named`, or else the branch that is checked out. It has commits.
    pub fn target(&self, named: Option<String>) -> Result<String> {
        let repo = self.repo()?;
        let Some(branch) = named.or(repo.current_branch()?) else {
            refuse!(
                "no branch is checked out, so there is none to land on",
                "Check one out, or name one with --target."
            );
        };
        repo.tip(&branch).map(|_| branch)
    }

    pub fn sandbox(&self, config: &Config) -> Result<Sandbox> {
        let repo = self.repo()?;
        Sandbox::new(&config.sandbox, &self.env, &repo.private_dirs()?, &repo.borrowed_objects()?)
    }
}

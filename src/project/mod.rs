//! One repository as one caller sees it: where things are, what is configured, and how a change stands.

mod survey;

use std::path::{Path, PathBuf};

pub use survey::{Patch, Series, Survey};

use serde::{Deserialize, Serialize};

use crate::config::{Config, PROJECT_FILE, Source, USER_FILE, UserFiles};
use crate::journal::{Blobs, Journal};
use crate::model::*;
use crate::process::{Env, Instance, Sandbox};
use crate::repo::Repo;
use crate::{Result, agents, refuse};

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
    /// The project around `dir`, with this process's environment.
    pub fn around(dir: &Path) -> Result<Self> {
        // A mistake in the user's file is reported when it is loaded, and must not keep them from `stop`.
        let standard = Env::capture(&[])?;
        let named = UserFiles::read(&standard.config_dir()).and_then(|files| files.variables());
        let also = [named.unwrap_or_default(), agents::variables(&standard)].concat();
        let env = Env::capture(&also.iter().map(String::as_str).collect::<Vec<_>>())?;

        let dir = dir.canonicalize().map_err(|error| {
            crate::Problem::new(format!("cannot open {}: {error}", dir.display()), "Name a git repository with --root.")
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
        Journal::open(&self.journal_dir)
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

    /// The project's file as committed at `tip`, and as it is in the checkout.
    fn project_files(&self, repo: &Repo, tip: &CommitId) -> Result<(Option<Source>, Result<Option<Source>>)> {
        let committed = repo.file_at(tip, Path::new(PROJECT_FILE))?;
        let committed = committed.map(|bytes| Source::new(PROJECT_FILE.to_owned(), &bytes)).transpose()?;
        Ok((committed, Source::read(&self.root.join(PROJECT_FILE))))
    }

    pub fn config_at(&self, repo: &Repo, tip: &CommitId, profile: Option<&str>) -> Result<Config> {
        let project = match self.project_files(repo, tip)? {
            (None, in_checkout) => in_checkout?,
            (committed, _) => committed,
        };
        let hooks = repo.tracked_hooks_dir().map(|dir| globset::escape(&dir));
        let mut config = Config::layered(
            project.as_ref(),
            &UserFiles::read(&self.env.config_dir())?,
            profile,
            hooks.into_iter().collect(),
        )?;
        // Whoever can change what a protected link leads to has no need to change the link.
        let protected = &mut config.policy.protected;
        let behind_links =
            repo.top_links(tip)?.into_iter().filter(|(link, _)| protected.covers(link)).flat_map(|(_, hops)| hops);
        let behind_links: Vec<_> = behind_links.map(|path| globset::escape(&path)).collect();
        if !behind_links.is_empty() {
            *protected = Globs::new([protected.patterns(), &behind_links].concat(), true)?;
        }
        Ok(config)
    }

    /// The files, apart from what is committed, that our configuration and git's usually come from.
    pub fn config_files(&self) -> Vec<PathBuf> {
        let in_git_dir =
            ["config", "info/exclude", "info/attributes"].map(|name| self.journal_dir.with_file_name("").join(name));
        let global = ["git/config", "git/ignore"].map(|name| self.env.config_dir().with_file_name("").join(name));
        let ours =
            [self.root.join(PROJECT_FILE), self.env.config_dir().join(USER_FILE), self.env.home().join(".gitconfig")];
        [&ours[..], &in_git_dir, &global].concat()
    }

    pub fn notify_command(&self) -> Result<Vec<String>> {
        UserFiles::read(&self.env.config_dir())?.notify_command()
    }

    pub fn config(&self, target: &str) -> Result<Config> {
        self.config_with_profile(target, None)
    }

    pub fn config_with_profile(&self, target: &str, profile: Option<&str>) -> Result<Config> {
        let repo = self.repo()?;
        self.config_at(&repo, &repo.tip(target)?, profile)
    }

    /// What the user should know about the configuration that applies to `target`.
    pub fn config_notice(&self, target: &str) -> Result<Option<String>> {
        let repo = self.repo()?;
        let (committed, in_checkout) = self.project_files(&repo, &repo.tip(target)?)?;
        let differs = |committed: &Source| in_checkout.is_ok_and(|it| it.is_some_and(|it| it.text != committed.text));
        let notice =
            format!("{PROJECT_FILE} in your checkout differs from the one committed on {target}, which applies");
        Ok(committed.filter(differs).map(|_| notice))
    }

    pub fn sandbox(&self, config: &Config) -> Result<Sandbox> {
        let repo = self.repo()?;
        Sandbox::new(&config.sandbox, &self.env, &repo.private_dirs()?, &repo.borrowed_objects()?)
    }
}

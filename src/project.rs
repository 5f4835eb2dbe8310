//! One repository as one caller sees it: where things are, what is configured, and how a change stands.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::{self, Config, PROJECT_FILE, Source};
use crate::gate::{self, Judgement};
use crate::journal::{Blobs, Journal};
use crate::model::*;
use crate::process::{Env, Instance, Sandbox};
use crate::repo::{FilePatch, Repo, Worktree};
use crate::{Context, Result, agents, refuse};

const USER_FILE: &str = "config.toml";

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

/// A change, its candidate and its policy, all as of one tip of the target.
pub struct Survey {
    pub change: Change,
    pub candidate: Candidate,
    pub config: Config,
}

pub struct Patch {
    pub files: Vec<FilePatch>,
    pub digest: Option<Digest>,
    pub obstacles: Vec<Reason>,
}

impl Survey {
    pub fn judge(&self) -> Judgement {
        gate::judge(&self.change, &self.candidate, &self.config.policy)
    }
}

impl Project {
    /// The project around `dir`, with this process's environment.
    pub fn around(dir: &Path) -> Result<Self> {
        // A mistake in the user's file is reported when it is loaded, and must not keep them from `stop`.
        let standard = Env::capture(&[])?;
        let named = user_file(&standard).ok().flatten().and_then(|source| config::variables(&source).ok());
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

    pub fn config_at(&self, repo: &Repo, tip: &CommitId) -> Result<Config> {
        let project = match self.project_files(repo, tip)? {
            (None, in_checkout) => in_checkout?,
            (committed, _) => committed,
        };
        let hooks = repo.tracked_hooks_dir().map(|dir| globset::escape(&dir));
        let mut config =
            Config::layered(project.as_ref(), user_file(&self.env)?.as_ref(), hooks.into_iter().collect())?;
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

    /// The files, apart from what is committed, that the configuration comes from.
    pub fn config_files(&self) -> [PathBuf; 2] {
        [self.root.join(PROJECT_FILE), self.env.config_dir().join(USER_FILE)]
    }

    pub fn notify_command(&self) -> Result<Vec<String>> {
        user_file(&self.env)?.as_ref().map_or(Ok(Vec::new()), config::notify_command)
    }

    pub fn config(&self, target: &str) -> Result<Config> {
        let repo = self.repo()?;
        self.config_at(&repo, &repo.tip(target)?)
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

    pub fn check_worktree(&self, change: &Change) -> Result<()> {
        let (name, dir) = (change.name(), change.spec.worktree.display());
        if !change.has_worktree || !change.spec.worktree.is_dir() {
            refuse!(
                "{name} has no worktree at {dir}",
                "Any snapshot of it is at refs/supervisor/{name}. Free the name with `supervisor change rm {name}`."
            );
        }
        Ok(())
    }

    pub fn survey(&self, repo: &Repo, change: Change) -> Result<Survey> {
        self.check_worktree(&change)?;
        let (name, onto) = (change.name(), repo.tip(&change.spec.target)?);
        let config = self.config_at(repo, &onto)?;
        let capture = repo.snapshot(&Worktree::of(&change)).cannot(format_args!("take a snapshot of {name}"))?;
        Ok(Survey { candidate: repo.candidate(&change, capture, onto)?, change, config })
    }

    /// What would land, or has. Stores nothing.
    pub fn patch(&self, change: Change, with_binary_data: bool) -> Result<Patch> {
        let repo = self.repo()?.keeping_nothing()?;
        let ((from, to, digest), obstacles) = match change.landed().cloned() {
            Some(landing) => ((landing.onto, repo.tree_of(&landing.commit)?, Some(landing.digest)), Vec::new()),
            None => {
                let Survey { change, candidate: Candidate { onto, snapshot, diff, obstacles, .. }, .. } =
                    self.survey(&repo, change)?;
                // With a conflict there is no candidate, but the work against its own base is still worth reading.
                (diff.map_or((change.base, snapshot, None), |diff| (onto, diff.tree, Some(diff.digest))), obstacles)
            }
        };
        Ok(Patch { files: repo.patch(&from, &to, with_binary_data)?, digest, obstacles })
    }

    /// The gate's answer for a change as it is now. Runs nothing and stores nothing.
    pub fn judge(&self, change: Change) -> Result<Judgement> {
        match change.landed() {
            Some(landing) => Ok(gate::judge_landed(&change, landing)),
            None => Ok(self.survey(&self.repo()?.keeping_nothing()?, change)?.judge()),
        }
    }
}

fn user_file(env: &Env) -> Result<Option<Source>> {
    Source::read(&env.config_dir().join(USER_FILE))
}

//! One repository as one caller sees it: where things are, what is configured, and how a change stands.

mod commit_message;
mod destination;
mod included;
mod landed;
mod notices;
mod object_view;
mod outdated;
mod outside;
mod places;
mod settings;
mod sharing;
mod survey;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::{Config, UserFiles};
use crate::journal::{Blobs, Journal};
use crate::model::*;
use crate::os::{self, DaemonFiles, Env, make_private_dir};
use crate::repo::Repo;
use crate::sandbox::{self, Sandbox};
use crate::{Problem, Result, agents, forge, refuse};
pub use commit_message::{account, as_written};
pub use destination::PublishOptions;
pub use included::Included;
pub use notices::Notices;
pub use object_view::ObjectView;
pub use outside::BranchStatus;
pub use survey::{Footing, Patch, Series, Survey};

const NO_BRANCH: &str = "no branch is checked out, so there is none to land on";

const HIDDEN: &str = "hidden.json";
const INSTALL_HOSTS: &str = "install-hosts.json";

/// In bytes. SQLite opens no file whose path, with that of its own journal, has more than 512.
const LONGEST_GIT_DIR: usize = 480;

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
        let standard = sandbox::capture_env(&[])?;
        let named = UserFiles::read(&standard.config_dir()).and_then(|files| files.variables());
        let also = [named.unwrap_or_default(), agents::variables(&standard)].concat();
        let also: Vec<_> = also.iter().map(String::as_str).chain(forge::VARIABLES.iter().copied()).collect();
        sandbox::capture_env(&also).inspect(Env::guard_secrets)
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
        check_path(repo.root(), usize::MAX)?;
        check_path(&repo.common_dir()?, LONGEST_GIT_DIR)?;
        let mut project = Self { root: repo.root().to_owned(), journal_dir, env, here: None };
        project.share_journal_if_free()?;

        let journal = project.journal()?;
        if let Some(name) = journal.change_at(&project.root)? {
            let made_from = journal.change(name.as_str())?.1.spec.root;
            let is_here = Repo::around(&made_from, &project.env).and_then(|it| it.common_dir()) == repo.common_dir();
            project.root = if is_here { made_from } else { repo.main_checkout()? };
            project.here = Some(name);
        }
        Ok(project)
    }

    pub fn repo(&self) -> Result<Repo> {
        Repo::reopened(&self.root, &self.env)
    }

    pub fn journal(&self) -> Result<Journal> {
        let is_shared = Journal::is_shared(&self.journal_dir);
        let opened = if is_shared { self.open_shared_journal() } else { Journal::open(&self.journal_dir) };
        opened.map_err(|problem| self.blame_disk(problem))
    }

    /// Waits until all that has been written for the project is on disk.
    pub fn flush(&self) -> Result<()> {
        os::flush(&[&self.journal_dir, &self.root, &self.state_dir()])
    }

    /// Names a full disk as the cause, if there is one. Git and SQLite often do not.
    pub fn blame_disk(&self, problem: Problem) -> Problem {
        let dirs = [&self.journal_dir, &self.root, &self.state_dir(), &std::env::temp_dir()];
        match dirs.into_iter().find_map(|dir| os::check_space(dir).err()) {
            Some(full) if problem.cause.contains(&full.cause) => Problem { cause: problem.cause, ..full },
            Some(full) => Problem { cause: format!("{}: {}", full.cause, problem.cause), ..full },
            None => problem,
        }
    }

    pub fn blobs(&self) -> Blobs {
        Blobs::beside_journal(&self.journal_dir)
    }

    pub fn daemon(&self) -> DaemonFiles {
        // Most shared folders cannot hold a socket, and a lock there may name another machine's process.
        let is_shared = Journal::is_shared(&self.journal_dir);
        let runtime_dir = if is_shared { self.state_dir() } else { self.journal_dir.clone() };
        DaemonFiles::new(&self.journal_dir, &runtime_dir)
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

    /// For a command with `--target`: `named`, or else the branch that is checked out. It has commits.
    pub fn target(&self, named: Option<String>) -> Result<String> {
        let repo = self.repo()?;
        let Some(branch) = named.or(repo.current_branch()?) else {
            refuse!("{NO_BRANCH}", "Check one out, or name it with --target.");
        };
        if repo.find_target(&branch)?.is_none() && repo.current_branch()?.as_ref() != Some(&branch) {
            refuse!("there is no branch called `{branch}`", "Make it with `git branch`, or give --target another.");
        }
        repo.tip(&branch).map(|_| branch)
    }

    /// For a command without that option.
    pub fn checked_out_target(&self) -> Result<String> {
        match self.repo()?.current_branch()? {
            Some(branch) => self.target(Some(branch)),
            None => refuse!("{NO_BRANCH}", "Check one out, with `git switch`."),
        }
    }

    pub fn sandbox(&self, config: &Config) -> Result<Sandbox> {
        // A plan can have hundreds of worktrees, and a check asks many times.
        let checkouts = self.env.recently(("private dirs", &self.root), || self.repo()?.private_dirs())?;
        let private = [checkouts, self.hidden()?].concat();
        Ok(Sandbox::new(&config.sandbox, &self.env, &private, self.install_hosts()?)?.standing_in_for(&self.root))
    }

    /// Keeps `paths` out of every sandbox of this repository, whoever starts it.
    pub fn hide(&self, paths: &[PathBuf]) -> Result<()> {
        make_private_dir(&self.journal_dir)?;
        Ok(std::fs::write(self.journal_dir.join(HIDDEN), serde_json::to_vec(paths)?)?)
    }

    pub fn hidden(&self) -> Result<Vec<PathBuf>> {
        self.read_list(HIDDEN)
    }

    fn install_hosts(&self) -> Result<Vec<String>> {
        self.read_list(INSTALL_HOSTS)
    }

    /// Lets every sandbox that has a way out reach `hosts`, which the target's own install has used.
    pub fn add_install_hosts(&self, hosts: Vec<String>) -> Result<()> {
        let mut all: BTreeSet<_> = self.install_hosts()?.into_iter().collect();
        if hosts.iter().all(|host| all.contains(host)) {
            return Ok(());
        }
        all.extend(hosts);
        let draft = tempfile::NamedTempFile::new_in(&self.journal_dir)?;
        serde_json::to_writer_pretty(&draft, &all)?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(self.journal_dir.join(INSTALL_HOSTS)).map(drop)?)
    }

    fn read_list<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        match std::fs::read(self.journal_dir.join(name)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            json => Ok(serde_json::from_slice(&json?)?),
        }
    }
}

fn check_path(dir: &Path, longest: usize) -> Result<()> {
    let shown = dir.display();
    if dir.to_str().is_none() {
        refuse!("the path {shown} is not UTF-8, so the journal cannot hold it", "Rename the directory, or move it.");
    }
    if dir.as_os_str().len() > longest {
        refuse!(
            "the path {shown} is longer than the limit of {longest} bytes",
            "Move the repository to a shorter one."
        );
    }
    Ok(())
}

//! Gathering a suite's tasks, whatever format they come in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::store::{Store, users_git};
use super::task::{Suite, Task};
use crate::model::TreeId;
use crate::os::Env;
use crate::request::LONGEST_TASK;
use crate::{Problem, Result, refuse};

pub(super) const MOST_TASKS: usize = 10_000;

/// What both formats need while they are read.
pub(super) struct Loader<'a> {
    pub store: &'a Store,
    pub env: &'a Env,
    /// Where the suite and its bundle really are.
    pub own_places: [PathBuf; 2],
    pub repos: PathBuf,
    pub only: &'a [String],
    pub ids: BTreeSet<String>,
    pub suite: Suite,
}

impl Loader<'_> {
    /// Adds the task that `make` gives, if it is wanted. `place` says where it is written.
    pub fn add(&mut self, id: &str, place: &str, make: impl FnOnce(&mut Self) -> Result<Task>) -> Result<()> {
        let add = || {
            if id.trim().is_empty() || id.len() > 200 || !self.ids.insert(id.to_owned()) {
                refuse!("the id `{id:.200}` is empty, too long or used twice", "Give each task a short id of its own.");
            }
            if self.ids.len() > MOST_TASKS {
                refuse!("a suite can have {MOST_TASKS} tasks", "Split it.");
            }
            if self.only.is_empty() || self.only.iter().any(|wanted| wanted == id) {
                let task = make(self)?;
                if task.request.trim().is_empty() || task.request.len() > LONGEST_TASK {
                    let limit = LONGEST_TASK >> 10;
                    refuse!("the task's text is empty, or longer than {limit} KiB", "Say in it what is to be done.");
                }
                self.suite.tasks.push(task);
            }
            Ok(())
        };
        add().map_err(|problem| Problem { cause: format!("{place}: {}", problem.cause), ..problem })
    }

    /// Hides `path`, and any repository around it, whose history may hold a copy.
    pub fn keep_secret(&mut self, path: &Path) -> Result<()> {
        let path = path.canonicalize()?;
        let places = &mut self.suite.secret_places;
        if places.iter().any(|known| path.starts_with(known)) && !path.join(".git").exists() || places.contains(&path) {
            return Ok(());
        }
        let dir = if path.is_dir() { path.clone() } else { path.with_file_name("") };
        for (question, label) in [
            (&["rev-parse", "--path-format=absolute", "--git-common-dir"][..], ""),
            (&["worktree", "list", "--porcelain"], "worktree "),
            (&["count-objects", "-v"], "alternate: "),
        ] {
            let Ok(answer) = users_git(self.env, &dir)?.args(question).text() else { break };
            places.extend(answer.lines().filter_map(|line| line.strip_prefix(label)).map(PathBuf::from));
        }
        places.insert(path);
        Ok(())
    }

    /// The files of `commit`, less the suite itself if it was committed there.
    pub fn base_in(&mut self, repo: &str, commit: &str) -> Result<TreeId> {
        let last = repo.rsplit('/').next().unwrap_or_default();
        let places = [repo, &repo.replace('/', "__"), last].map(|name| self.repos.join(self.env.expand(name)));
        let is_repository = |dir: &&PathBuf| dir.join(".git").exists() || dir.join("HEAD").is_file();
        let Some(dir) = places.iter().find(is_repository) else {
            let repos = self.repos.display();
            refuse!("there is no repository `{repo}` in {repos}", "Clone it there, or name its place with --repos.");
        };
        self.keep_secret(dir)?;
        let mut tree = self.store.add_commit(dir, commit)?;
        let dir = dir.canonicalize()?;
        for inner in self.own_places.iter().filter_map(|place| place.strip_prefix(&dir).ok()) {
            if inner.as_os_str().is_empty() {
                refuse!("the suite is the very repository that it tests", "Put the tasks in a folder of their own.");
            }
            tree = self.store.without(&tree, inner)?;
        }
        Ok(tree)
    }
}

/// For a patch that the suite itself has.
pub(super) fn misfit(name: &str) -> impl Fn(Problem) -> Problem {
    move |it| Problem::new(format!("{name} does not apply to the base: {}", it.cause), "Make it anew with `git diff`.")
}

//! A suite that is a folder, with a folder for each task.

use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::loader::{Loader, misfit};
use super::rubric::Rubric;
use super::task::{Answer, Reference, Scorer, Task, Tests};
use crate::config::Source;
use crate::model::{Check, TreeId};
use crate::{Context, Result, refuse};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TaskFile {
    /// A shell command that scores the answer, with the hidden files laid over it. Exit status 0 is a pass.
    test: Option<String>,
    /// How long `test` may take. By default it is 30 minutes.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<Duration>")]
    timeout: Option<Duration>,
    /// In place of `test`, the shape that a plan must have. Only the planner runs. Its plan must be valid, and is
    /// judged by what each change `owns`, not by its wording. A change that names no paths owns all.
    plan: Option<Rubric>,
    /// With `base_commit`, a local repository that takes the place of `base/`.
    repo: Option<String>,
    /// The commit of `repo` to start from.
    base_commit: Option<String>,
}

pub fn read(dir: &Path, loader: &mut Loader) -> Result<()> {
    let is_task = |dir: &PathBuf| ["task.md", "task.toml"].iter().any(|file| dir.join(file).exists());
    for dir in entries(dir)?.into_iter().filter(is_task) {
        let id = name_of(&dir);
        loader.add(&id, &format!("task {id}"), |loader| task(&dir, loader))?;
    }
    Ok(())
}

fn task(dir: &Path, loader: &mut Loader) -> Result<Task> {
    let Some(request) = Source::read(&dir.join("task.md"))? else {
        refuse!("there is no task.md", "Write the request there.");
    };
    let TaskFile { test, timeout, plan, repo, base_commit } =
        Source::read(&dir.join("task.toml"))?.map_or(Ok(TaskFile::default()), |source| source.parse())?;
    let hidden = dir.join("hidden");
    let answers = entries(&dir.join("answers"))?;
    // Any of them may be a link that leads out of the suite.
    for place in [dir, &hidden].into_iter().chain(answers.iter().map(PathBuf::as_path)).filter(|it| it.exists()) {
        loader.keep_secret(place)?;
    }
    let base = match (repo, base_commit, dir.join("base").is_dir()) {
        (None, None, true) => loader.store.add_dir(&dir.join("base"))?,
        (Some(repo), Some(commit), false) => loader.base_in(&repo, &commit)?,
        _ => refuse!("it needs one base", "Give it a folder base/, or else `repo` and `base_commit` in task.toml."),
    };
    let scorer = match (test.filter(|run| !run.trim().is_empty()), plan) {
        (Some(run), None) => Scorer::Tests(Tests {
            files: hidden.is_dir().then(|| loader.store.files_in(&hidden)).transpose()?.unwrap_or_default(),
            run,
            timeout: timeout.unwrap_or(Check::default_timeout()),
            expected: None,
        }),
        (None, Some(rubric)) => Scorer::Plan(rubric),
        _ => refuse!("it needs one way to be scored", "Give task.toml either a `test` command or a [plan] table."),
    };
    let references = answers.iter().map(|path| reference(path, &base, &scorer, loader)).collect::<Result<_>>()?;
    Ok(Task { id: name_of(dir), request: request.text, base, scorer, references })
}

fn reference(path: &Path, base: &TreeId, scorer: &Scorer, Loader { store, .. }: &Loader) -> Result<Reference> {
    let name = name_of(path);
    if !name.starts_with("good") && !name.starts_with("bad") {
        refuse!("answers/{name} does not say what it is worth", "Start its name with `good` or `bad`.");
    }
    let answer = match scorer {
        Scorer::Tests(_) if path.is_dir() => Answer::Files(store.overlaid(base, &store.files_in(path)?)?),
        Scorer::Tests(_) => {
            let patch = std::fs::read(path).cannot(format_args!("read answers/{name}"))?;
            Answer::Files(store.patched(base, &as_git_wrote_it(patch)).map_err(misfit(&name))?)
        }
        Scorer::Plan(_) => Source::read(path)?.map_or(Ok(Answer::Nothing), |it| it.parse().map(Answer::Plan))?,
    };
    Ok(Reference { is_good: name.starts_with("good"), name, answer })
}

/// Carriage returns can be a patch's content, unless its header has them too.
fn as_git_wrote_it(patch: Vec<u8>) -> Vec<u8> {
    match String::from_utf8(patch) {
        Ok(text) if text.split('\n').next().is_some_and(|line| line.ends_with('\r')) => {
            crate::text::as_typed(&text).into()
        }
        Ok(text) => text.trim_start_matches('\u{feff}').into(),
        Err(error) => error.into_bytes(),
    }
}

/// In order, without dot files. A directory that is not there has none.
fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let listing = dir.exists().then(|| dir.read_dir()).transpose().cannot(format_args!("read {}", dir.display()))?;
    let mut paths = listing.into_iter().flatten().map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| !name_of(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

//! The directory that holds an eval: all that is needed to go on with it, or to score it again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Suite;
use super::store::Store;
use super::task::{Scorer, Task};
use crate::config::PROJECT_FILE;
use crate::model::{Budget, Cost, TreeId};
use crate::os::{Env, remove_tree};
use crate::project::Project;
use crate::request::{Lineup, Variant};
use crate::{Context, Problem, Result, refuse};

const MANIFEST: &str = "eval.json";
const LOCK: &str = "eval.lock";
pub(super) const PATCH: &str = "answer.patch";
pub(super) const PLAN: &str = "answer.json";

pub struct Bundle {
    pub dir: PathBuf,
    pub env: Env,
    pub(super) store: Store,
    _lock: File,
}

/// What is measured, and how.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub lineup: Lineup,
    pub route: String,
    /// The project's file, for each base that has none.
    pub policy: Option<String>,
    pub budget: Budget,
    #[serde(flatten)]
    pub suite: Suite,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Case {
    pub task: String,
    pub configuration: Variant,
    pub run: usize,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Its agents are done, and it will cost no more.
    pub has_answer: bool,
    /// By the gate. Absent for a plan, which no gate judges.
    pub accepted: Option<bool>,
    /// What it ended on, if not on the gate's consent.
    pub ending: Option<String>,
    pub attempts: u32,
    pub seconds: f64,
    pub cost: Cost,
    /// What the budget counts of that.
    pub charged_usd: f64,
    /// All that decided how it ran, such as `builder model`.
    pub settings: BTreeMap<String, String>,
    pub reported_models: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", content = "why", rename_all = "lowercase")]
pub enum Outcome {
    #[default]
    Pending,
    Passed,
    Failed(String),
    /// The machine, a provider or the task itself is at fault. It is neither a pass nor a failure.
    Error(String),
}

impl Outcome {
    /// Whether it passed, if it has a score.
    pub fn score(&self) -> Option<bool> {
        matches!(self, Self::Passed | Self::Failed(_)).then_some(*self == Self::Passed)
    }
}

/// One case's place in an eval.
pub(super) struct Slot<'a> {
    pub task: &'a Task,
    /// Tells its configuration and run from the task's others.
    pub entry: String,
    pub dir: PathBuf,
    pub case: Case,
}

impl Slot<'_> {
    pub fn save(&self) -> Result<()> {
        write_json(&self.dir.join("case.json"), &self.case)
    }
}

impl Manifest {
    /// Whether `other` measures the same, whatever it may spend.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.lineup, &self.route, &self.policy, &self.suite.tasks)
            == (&other.lineup, &other.route, &other.policy, &other.suite.tasks)
    }
}

impl Bundle {
    pub fn is_at(dir: &Path) -> bool {
        dir.join(MANIFEST).is_file()
    }

    /// Makes it if need be, and keeps every other eval out of it.
    pub fn open(dir: &Path, env: &Env) -> Result<Self> {
        let shown = dir.display();
        if !Self::is_at(dir) && !dir.join(LOCK).exists() && dir.read_dir().is_ok_and(|mut it| it.next().is_some()) {
            refuse!("{shown} has other files in it", "Name a new directory with --output.");
        }
        let lock = fs::create_dir_all(dir).and_then(|()| File::create(dir.join(LOCK)));
        let lock = lock.map_err(|error| {
            Problem::new(format!("cannot write to {shown}: {error}"), "Name another directory with --output.")
        })?;
        if lock.try_lock().is_err() {
            refuse!("another eval is at work in {shown}", "Wait for it, or name another directory with --output.");
        }
        // It has the hidden tests, so it must not end up in a change by accident.
        write(&dir.join(".gitignore"), b"*\n")?;
        let dir = dir.canonicalize()?;
        Ok(Self { store: Store::open(env, dir.join("objects"))?, env: env.clone(), dir, _lock: lock })
    }

    /// Takes away one in which no eval has begun.
    pub fn remove_if_unused(&self) {
        if !Self::is_at(&self.dir) {
            let _ = remove_tree(&self.dir.join("objects"));
            let _ = [LOCK, ".gitignore"].map(|file| fs::remove_file(self.dir.join(file)));
            let _ = fs::remove_dir(&self.dir);
        }
    }

    pub fn manifest(&self) -> Result<Option<Manifest>> {
        read_json(&self.dir.join(MANIFEST))
    }

    pub fn save(&self, manifest: &Manifest) -> Result<()> {
        // The manifest names objects, which git has not waited for.
        crate::os::flush(&[&self.dir])?;
        write_json(&self.dir.join(MANIFEST), manifest)
    }

    /// Task by task, so that an eval that is cut short has whole pairs.
    pub(super) fn slots<'a>(&self, manifest: &'a Manifest) -> Result<Vec<Slot<'a>>> {
        let numbered = |at: usize, name: &str| format!("{}-{:.60}", at + 1, slug::slugify(name));
        let mut slots = Vec::new();
        for (at, task) in manifest.suite.tasks.iter().enumerate() {
            for (place, (variant, run)) in manifest.lineup.entries().enumerate() {
                let entry =
                    format!("{}-run{run}", numbered(place % manifest.lineup.variants.len(), &variant.to_string()));
                let dir = self.dir.join("cases").join(numbered(at, &task.id)).join(&entry);
                let new = || Case { task: task.id.clone(), configuration: variant.clone(), run, ..Case::default() };
                slots.push(Slot { task, entry, case: read_json(&dir.join("case.json"))?.unwrap_or_else(new), dir });
            }
        }
        Ok(slots)
    }

    /// A repository at `dir` with only the task's base, and `also`. Its sandboxes see neither suite nor bundle.
    pub(super) fn fresh_project(
        &self,
        manifest: &Manifest,
        task: &Task,
        dir: &Path,
        also: Option<&TreeId>,
    ) -> Result<Project> {
        self.discard(dir)?;
        self.store.make_repository(dir, &task.base, also)?;
        if let Some(policy) = manifest.policy.as_ref().filter(|_| dir.join(PROJECT_FILE).symlink_metadata().is_err()) {
            write(&dir.join(PROJECT_FILE), policy.as_bytes())?;
            write(&dir.join(".git/info/exclude"), format!("/{PROJECT_FILE}\n").as_bytes())?;
        }
        let project = self.project_at(dir);
        self.hide_from(manifest, &project).map(|()| project)
    }

    pub(super) fn hide_from(&self, manifest: &Manifest, project: &Project) -> Result<()> {
        project.hide(&manifest.suite.secret_places.iter().chain([&self.dir]).cloned().collect::<Vec<_>>())
    }

    pub(super) fn project_at(&self, dir: &Path) -> Project {
        Project { root: dir.to_owned(), journal_dir: dir.join(".git/supervisor"), env: self.env.clone(), here: None }
    }

    /// Removes one of our repositories, with its worktrees.
    pub(super) fn discard(&self, dir: &Path) -> Result<()> {
        let project = self.project_at(dir);
        stop(&project)?;
        remove_tree(&project.state_dir())
            .and_then(|()| remove_tree(dir))
            .cannot(format_args!("remove {}", dir.display()))
    }

    /// A file for each configuration and run, since the SWE-bench harness takes one answer a task.
    pub(super) fn write_predictions(&self, slots: &[Slot]) -> Result<()> {
        let mut files: BTreeMap<_, String> = BTreeMap::new();
        for slot in slots.iter().filter(|it| it.case.has_answer && matches!(it.task.scorer, Scorer::Tests(_))) {
            let Ok(patch) = fs::read(slot.dir.join(PATCH)) else { continue };
            let prediction = serde_json::json!({
                "instance_id": slot.task.id,
                "model_name_or_path": format!("supervisor-{}", slot.entry),
                "model_patch": String::from_utf8_lossy(&patch),
            });
            files.entry(&slot.entry).or_default().push_str(&format!("{prediction}\n"));
        }
        let path = |entry| self.dir.join(format!("predictions/{entry}.jsonl"));
        files.into_iter().try_for_each(|(entry, lines)| write(&path(entry), lines.as_bytes()))
    }
}

/// Ends a repository's supervisor. It is usually our child, and a long eval must not leave thousands unreaped.
pub(super) fn stop(project: &Project) -> Result<()> {
    project.daemon().terminate_and_reap()
}

/// Whole or not at all.
pub(super) fn write(path: &Path, content: &[u8]) -> Result<()> {
    let dir = path.with_file_name("");
    let write = || -> std::io::Result<()> {
        let mut draft = fs::create_dir_all(&dir).and_then(|()| tempfile::NamedTempFile::new_in(&dir))?;
        draft.write_all(content).and_then(|()| draft.as_file().sync_all())?;
        Ok(draft.persist(path).map(drop)?)
    };
    write().cannot(format_args!("write {}", path.display()))
}

pub(super) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, (crate::text::inert_json(&serde_json::to_string_pretty(value)?) + "\n").as_bytes())
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let json = match fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        json => json.cannot(format_args!("read {}", path.display()))?,
    };
    serde_json::from_slice(&json).map_err(|error| {
        let cause = format!("{} is damaged: {error}", path.display());
        Problem::new(cause, "Restore it, or start anew with another --output.")
    })
}

/// The setting that tasks may well differ in.
pub(super) const LIMITS: &str = "limits";

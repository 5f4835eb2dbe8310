//! Loading a suite, from whichever format it was written in.

use std::collections::BTreeSet;
use std::path::Path;

use super::loader::Loader;
use super::task::Suite;
use super::{Bundle, folder, starter, swe_bench};
use crate::{Result, refuse, text};

impl Suite {
    /// Stores the tasks' files in `bundle`. `repos` has the repositories that they name; `only` chooses among them.
    pub fn load(bundle: &Bundle, path: &Path, repos: Option<&Path>, only: &[String]) -> Result<Self> {
        let unpacked = (path == Path::new(starter::NAME) && !path.exists()).then(starter::unpack).transpose()?;
        let shown = path.display();
        let Ok(path) = unpacked.as_ref().map_or(path, |dir| dir.path()).canonicalize() else {
            refuse!("there is no suite {shown}", "Name a folder of tasks, a .jsonl file, or `starter`.");
        };
        let dir = if path.is_dir() { path.clone() } else { path.with_file_name("") };
        let mut loader = Loader {
            store: &bundle.store,
            env: &bundle.env,
            own_places: [path.clone(), bundle.dir.clone()],
            repos: repos.map_or(dir, Path::to_owned),
            only,
            ids: BTreeSet::new(),
            suite: Self::default(),
        };
        loader.keep_secret(&path)?;
        if path.is_dir() { folder::read(&path, &mut loader) } else { swe_bench::read(&path, &mut loader) }?;
        if loader.ids.is_empty() {
            refuse!(
                "{shown} has no tasks",
                "A task is a folder with a task.md, or a line of JSON; see `supervisor eval --help`."
            );
        }
        if let Some(id) = only.iter().find(|id| !loader.ids.contains(*id)) {
            let known = text::listed(&loader.ids);
            refuse!("{shown} has no task `{id}`", "Its tasks are {known}.");
        }
        Ok(loader.suite)
    }
}

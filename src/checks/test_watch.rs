//! Noticing that a detected command, whatever it prints, has not so much as opened the project's tests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::model::{Check, TreeId};
use crate::os::ReadWatch;
use crate::repo::Repo;
use crate::runners::TestList;

/// With more files than this, a whole checkout for each check costs too much, and only the target is watched.
pub const MOST_FILES: usize = 5000;

/// Whether a runner found no test, or could load none for lack of a whole package. A part may be yet to write.
pub fn has_run_none(tests: &TestList) -> bool {
    const NOT_LOADED: [&str; 3] = ["No module named '", "Cannot find module '", "Cannot find package '"];
    let lacks_a_package = |line: &str| {
        let name = NOT_LOADED.iter().find_map(|sign| line.split_once(sign)?.1.split('\'').next());
        name.is_some_and(|name| !name.contains('.') && !name.starts_with('/'))
    };
    let is_not_loaded = |output: &str| output.lines().any(lacks_a_package);
    let counts = tests.counts();
    counts.passed == 0 && counts.skipped == 0 && tests.failures().all(|(_, output)| is_not_loaded(output))
}

pub struct TestWatch {
    watch: ReadWatch,
    tests: BTreeSet<PathBuf>,
}

impl TestWatch {
    /// `work` must hold all the files of `tree` itself, and no build output that could stand in for them.
    pub fn start(repo: &Repo, tree: &TreeId, check: &Check, work: &Path) -> Result<Option<Self>> {
        if check.test_files.patterns().is_empty() {
            return Ok(None);
        }
        let tests = repo.paths_at(tree)?.into_iter().filter(|path| check.test_files.covers(path));
        let tests: BTreeSet<_> = tests.map(PathBuf::from).collect();
        let dirs: BTreeSet<_> = tests.iter().flat_map(|test| test.ancestors().skip(1)).map(Path::to_owned).collect();
        Ok(ReadWatch::start(work, dirs.iter()).map(|watch| Self { watch, tests }))
    }

    /// One of the tests, if it is certain that none was opened.
    pub fn unopened(self) -> Option<PathBuf> {
        // Every tool opens its own manifest. Without even that, this kernel does not report through an overlay.
        let reads = self.watch.finish().filter(|reads| !reads.files.is_empty())?;
        self.tests.first().filter(|_| self.tests.is_disjoint(&reads.files)).cloned()
    }
}

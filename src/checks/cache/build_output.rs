//! Build output, as one check left it on the target, for that same check to start from.
//!
//! Only the output of tools that notice changes is kept. They go by the times of files, so those are set as they
//! would be in one checkout that had lived through every commit. Cargo still builds the project's own packages anew if
//! they have a build script or a macro, or if anything but their compiled `.rs` files differs. Go repeats its tests,
//! and starts cold after an edit to C files. Preflight renews the output; `verify` makes it only the first time.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::cargo::CargoOutput;
use super::store::LayerStore;
use super::times::Times;
use crate::Result;
use crate::checks::checkout::{Checkout, FileListing};
use crate::model::{Check, CommitId};
use crate::os::SafeDir;
use crate::sandbox::SandboxDirs;

/// A layer's two halves. Without the second, Cargo builds the project's own packages anew.
pub const COMPILED: &str = "compiled";
pub const OWN: &str = "own";

/// Among a sandbox's caches.
const GO_CACHE: &str = "go/build";
/// Go's cache does not notice what the C compiler reads from outside a package's own directory.
const C_EXTENSIONS: [&str; 9] = ["h", "hh", "hpp", "hxx", "c", "cc", "cpp", "inc", "a"];

#[derive(Serialize, Deserialize)]
pub struct Built {
    pub commit: CommitId,
    /// A build that failed early has left output that is older than some of these.
    pub times: Times,
    finished: SystemTime,
    pub outputs: Vec<String>,
    /// The files whose edits Cargo is certain to notice wherever they matter.
    followed: BTreeSet<PathBuf>,
    has_go_cache: bool,
}

impl Built {
    /// Whether any of it can be used where `changed` paths differ.
    pub fn serves(&self, changed: &[PathBuf]) -> bool {
        let is_c = |path: &PathBuf| path.extension().is_some_and(|it| C_EXTENSIONS.iter().any(|c| it == *c));
        !(self.has_go_cache && changed.iter().any(is_c))
    }

    pub fn serves_own_packages(&self, changed: &[PathBuf]) -> bool {
        changed.iter().all(|path| self.followed.contains(path))
    }

    /// The times for a checkout in which `changed` paths differ. Some tools count only whole seconds.
    pub fn times_after(&self, changed: Vec<PathBuf>) -> Times {
        let later = SystemTime::now().max(self.finished + Duration::from_secs(1));
        Times(self.times.0.clone().into_iter().chain(changed.into_iter().map(|path| (path, later))).collect())
    }

    /// Shelves what `check` built in `checkout`, which is of the target's `commit`.
    pub fn keep(
        store: &LayerStore,
        checkout: &Checkout,
        before: &FileListing,
        check: &Check,
        commit: &CommitId,
        times: Times,
    ) -> Result<()> {
        let work = SafeDir::open(&checkout.dirs.work)?;
        let draft = checkout.dirs.part("layer");
        let mut cargos = CargoOutput::new(&work, before.paths());
        let mut outputs = Vec::new();
        let mut kept = Vec::new();
        for path in before.additions(&checkout.dirs.work)? {
            let name = path.to_string_lossy().into_owned();
            if check.keep.covers(&name) {
                kept.push(path);
            } else if !cargos.gather(&path) {
                continue;
            }
            outputs.push(name);
        }
        let has_go_cache = checkout.dirs.part(SandboxDirs::CACHES).join(GO_CACHE).join("README").exists();
        if has_go_cache {
            // As `go clean -testcache` does. Go would repeat a pass without knowing what a test's programs read.
            let now = jiff::Timestamp::now().as_nanosecond();
            checkout.dirs.write(SandboxDirs::CACHES, &format!("{GO_CACHE}/testexpire.txt"), format!("{now}\n"))?;
        }
        let followed = cargos.followed_files();
        checkout.move_out(&[kept, cargos.compiled].concat(), &[SandboxDirs::CACHES], &draft.join(COMPILED))?;
        checkout.move_out(&cargos.own, &[], &draft.join(OWN))?;
        let finished = times.of(Path::new("")).max(SystemTime::now());
        store.put(&draft, &Self { commit: commit.clone(), times, finished, outputs, followed, has_go_cache })
    }
}

/// Whether a command begins by calling a tool whose output we keep unasked.
pub fn calls_a_compiler(command: &str) -> bool {
    let command = command.strip_prefix("(cd ").and_then(|rest| rest.split_once(" && ")).map_or(command, |it| it.1);
    matches!(command.split_whitespace().next(), Some("cargo" | "go"))
}

//! Telling, without running them, that the programs which a sandbox is shown are no longer the same.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::visibility;
use crate::model::Hash;
use crate::os::{Env, real_path};

/// Where version managers keep what they have installed.
const VERSION_DIRS: [&str; 3] = ["toolchains", "versions", "installs"];
/// Where the user chooses a version, outside a manager's own directory.
const CHOICES: [&str; 2] = ["~/.tool-versions", "~/.config/mise/config.toml"];

fn identity(path: &Path) -> Option<(u64, i64, i64)> {
    path.metadata().ok().map(|it| (it.size(), it.mtime(), it.mtime_nsec()))
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A shim stays the same when the version behind it changes, so this looks at the managers themselves.
pub fn of_toolchains(env: &Env) -> Hash {
    let mut paths = CHOICES.map(|path| env.usual(path)).to_vec();
    for root in visibility::toolchains(env).map(|(_, root)| real_path(&root)).filter(|root| root.is_absolute()) {
        paths.extend(["settings.toml", "version", "bin"].map(|name| root.join(name)));
        let versions = VERSION_DIRS.iter().flat_map(|name| entries(&root.join(name)));
        paths.extend(versions.flat_map(|version| [version.join("bin"), version]));
    }
    let found: BTreeMap<_, _> = paths.iter().filter_map(|path| Some((path, identity(path)?))).collect();
    Hash::of(format!("{found:?} {:?}", env.pick(visibility::SELECTORS)))
}

/// `hidden` is where a sandbox sees no program.
pub fn of_programs(env: &Env, hidden: &[PathBuf]) -> Hash {
    let mut dirs: Vec<PathBuf> = Vec::new();
    for dir in env.search_path().map(|dir| real_path(&dir)) {
        if !dirs.contains(&dir) && !hidden.iter().any(|private| dir.starts_with(private)) {
            dirs.push(dir);
        }
    }
    let of_dir = |dir: &PathBuf| {
        let programs: BTreeSet<_> = entries(dir).map(|path| (identity(&path), path)).collect();
        Hash::of(format!("{programs:?}"))
    };
    Hash::of(format!("{:?}", dirs.iter().map(of_dir).collect::<Vec<_>>()))
}

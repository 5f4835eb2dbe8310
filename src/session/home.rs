//! Putting a setup in an agent's home, in place of whatever an earlier turn has left there.

use std::io;
use std::path::{Path, PathBuf};

use crate::agents::setup::{Automation, Setup};
use crate::os::{self, Kind, SafeDir};
use crate::sandbox::SandboxDirs;
use crate::{Context, Result};

/// Makes a directory be there, and be no link.
const PLACEHOLDER: &str = ".keep";

/// Afterwards each of `sealed` is there, with no link on the way to it, and holds only files of `setup`.
pub fn furnish(dirs: &SandboxDirs, sealed: &[&str], setup: &Setup) -> Result<()> {
    let path = dirs.part(SandboxDirs::HOME);
    let furnish = || {
        let home = SafeDir::open(&path)?;
        for place in sealed {
            empty(&home, place, &dirs.part("discarded"))?;
        }
        for (path, content) in &setup.files {
            put(&home, path, content)?;
        }
        io::Result::Ok(())
    };
    furnish().cannot(format_args!("put the agent's setup in {}", path.display()))
}

/// The directory of the hooks' scripts in the checkout, with one that holds the target's, which the user agreed to.
pub fn hook_scripts(dirs: &SandboxDirs, automation: &Automation) -> Result<Option<(PathBuf, PathBuf)>> {
    let place = Path::new(automation.scripts_dir);
    // A mount would follow a link.
    let is_plain = place.ancestors().all(|path| !dirs.work.join(path).is_symlink()) && dirs.work.join(place).is_dir();
    if automation.scripts.is_empty() || !is_plain {
        return Ok(None);
    }
    let copy = dirs.part("hook-scripts");
    os::remove_tree(&copy)?;
    std::fs::create_dir(&copy)?;
    let dir = SafeDir::open(&copy)?;
    for (name, content) in &automation.scripts {
        put(&dir, name, content)?;
    }
    Ok(Some((place.to_owned(), copy)))
}

fn put(dir: &SafeDir, path: &str, content: &[u8]) -> io::Result<()> {
    match content.starts_with(b"#!") {
        true => dir.replace_with_program(Path::new(path), content),
        false => dir.replace(Path::new(path), content),
    }
}

fn empty(home: &SafeDir, place: &str, bin: &Path) -> io::Result<()> {
    let path = Path::new(place.trim_end_matches('/'));
    home.replace(&path.with_file_name(PLACEHOLDER), b"")?;
    if home.status(path)?.is_some_and(|status| status.kind == Kind::Directory) {
        // Out of every sandbox's reach, it can be removed by its path.
        os::remove_tree(bin)?;
        home.unlock(path)?;
        home.move_out(path, bin)?;
        os::remove_tree(bin)?;
    }
    match place {
        _ if place.ends_with('/') => home.replace(&path.join(PLACEHOLDER), b""),
        _ if place.ends_with(".json") => home.replace(path, b"{}"),
        _ => home.replace(path, b""),
    }
}

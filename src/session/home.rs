//! Putting a setup in an agent's home, in place of whatever an earlier turn has left there.

use std::io;
use std::path::Path;

use crate::agents::setup::Setup;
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
            match content.starts_with(b"#!") {
                true => home.replace_with_program(Path::new(path), content)?,
                false => home.replace(Path::new(path), content)?,
            }
        }
        io::Result::Ok(())
    };
    furnish().cannot(format_args!("put the agent's setup in {}", path.display()))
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

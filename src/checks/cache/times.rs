//! The times that a checkout's files need, so that a build notices what has changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// When each path last changed, since the first build.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Times(pub(super) BTreeMap<PathBuf, SystemTime>);

impl Times {
    /// A directory changes with what is in it, and the files of a submodule with it.
    pub fn of(&self, path: &Path) -> SystemTime {
        let path = &PathBuf::from(&*path.to_string_lossy());
        let above = path.ancestors().filter_map(|place| self.0.get(place));
        let below = self.0.range(path.to_owned()..).take_while(|(it, _)| it.starts_with(path)).map(|(_, time)| time);
        above.chain(below).copied().max().unwrap_or(SystemTime::UNIX_EPOCH + LONG_AGO)
    }
}

/// The time of a file that has never changed: the year 2001, which even a ZIP archive can hold.
pub(super) const LONG_AGO: Duration = Duration::from_secs(1_000_000_000);

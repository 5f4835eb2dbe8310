//! Where warm layers are kept. A layer never changes; a newer one for the same purpose takes its place.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::Hash;
use crate::os::{FileLock, Stop, flush, remove_tree};
use crate::project::Project;
use crate::{Context, Result};

/// Says what a layer was made from. Whoever uses the layer holds a shared lock on it.
const LABEL: &str = "label.json";

/// The layers for one purpose, each named by the time that it was made.
pub struct LayerStore(PathBuf);

pub struct Layer<Label> {
    pub dir: PathBuf,
    pub label: Label,
    _in_use: File,
}

impl LayerStore {
    fn parent(project: &Project) -> PathBuf {
        project.state_dir().join("warm")
    }

    pub fn of(project: &Project, kind: &str, purpose: &Hash) -> Self {
        Self(Self::parent(project).join(format!("{kind}-{purpose:.16}")))
    }

    pub fn all(project: &Project) -> Vec<Self> {
        sorted_entries(&Self::parent(project)).into_iter().map(Self).collect()
    }

    /// Oldest first.
    pub fn layers(&self) -> Vec<PathBuf> {
        sorted_entries(&self.0)
    }

    /// The sole right to make its next layer, so that nobody makes one twice.
    pub fn reserve(&self, stop: &Stop) -> Result<FileLock> {
        FileLock::on_dir(&self.0, stop)
    }

    pub fn latest<Label: DeserializeOwned>(&self) -> Option<Layer<Label>> {
        let dir = self.layers().pop()?;
        let in_use = File::open(dir.join(LABEL)).ok()?;
        in_use.lock_shared().and_then(|()| in_use.set_modified(SystemTime::now())).ok()?;
        // Read by name, since it may have been discarded while we waited for the lock.
        let label = serde_json::from_slice(&fs::read(dir.join(LABEL)).ok()?).ok()?;
        Some(Layer { dir, label, _in_use: in_use })
    }

    /// Moves the directory `draft` here, in one step, and discards the layers that nobody uses any longer.
    pub fn put(&self, draft: &Path, label: &impl Serialize) -> Result<()> {
        let earlier = self.layers();
        let time = jiff::Timestamp::now().as_nanosecond();
        fs::create_dir_all(draft).and(fs::create_dir_all(&self.0))?;
        fs::write(draft.join(LABEL), serde_json::to_vec(label)?)?;
        // A layer whose files a power cut had emptied would fail every later check.
        flush(&[draft])?;
        fs::rename(draft, self.0.join(time.to_string())).cannot(format_args!("write to {}", self.0.display()))?;
        earlier.iter().try_for_each(|layer| discard(layer, false).map(drop))
    }
}

fn sorted_entries(dir: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.sort();
    entries
}

pub fn describe(layer: &Path) -> &'static str {
    let store = layer.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    match store.split('-').next() {
        Some("build") => "warm build output",
        Some("checkout") => "shared checkout",
        _ => "warm dependencies",
    }
}

pub fn last_use(layer: &Path) -> Option<SystemTime> {
    layer.join(LABEL).metadata().and_then(|it| it.modified()).ok()
}

#[derive(PartialEq)]
pub enum Discarded {
    /// Or in a dry run, it would be.
    Removed,
    InUse,
}

pub fn discard(layer: &Path, is_dry_run: bool) -> Result<Discarded> {
    let label = File::open(layer.join(LABEL)).ok();
    if label.as_ref().is_some_and(|label| label.try_lock().is_err()) {
        return Ok(Discarded::InUse);
    }
    if !is_dry_run {
        // The label goes first, so that half a layer is never taken for a whole one.
        let _ = fs::remove_file(layer.join(LABEL));
        remove_tree(layer).cannot(format_args!("remove {}", layer.display()))?;
    }
    Ok(Discarded::Removed)
}

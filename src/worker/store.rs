//! What workers keep of each repository, in the state directory of their user.
//!
//! All who see that directory share the git objects. The rest is for one host, since it is guarded by locks that a
//! network's file system may not pass on, and is built with that host's tools.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use crate::checks::Scratch;
use crate::checks::cache::store::{self, LayerStore};
use crate::checks::protocol::Order;
use crate::model::Hash;
use crate::os::{self, Env, FileLock, HostCommand, Stop};
use crate::project::Project;
use crate::{Context, Result};

/// A warm layer that nobody has used for so long is removed.
const LONGEST_DISUSE: Duration = Duration::from_hours(14 * 24);

pub struct Stores {
    host: String,
    /// A shared lock on each that this worker has used, which tells others that it is not alone there.
    in_use: HashMap<PathBuf, File>,
}

pub struct Store {
    pub dir: PathBuf,
    /// Its root is not yet a repository.
    pub project: Project,
}

impl Stores {
    pub fn new(env: &Env) -> Result<Self> {
        let name = HostCommand::new("uname", env)?.arg("-n").text()?;
        Ok(Self { host: format!("host-{}", slug::slugify(name)), in_use: HashMap::new() })
    }

    pub fn open(&mut self, order: &Order, env: &Env) -> Result<Store> {
        let name = format!("{}-{:.8}", slug::slugify(&order.repository), order.outline.shape());
        let dir = env.state_dir().join("worker").join(name);
        let journal_dir = dir.join(&self.host).join("supervisor");
        let project = Project { root: dir.clone(), journal_dir, env: env.clone(), here: None };
        if !self.in_use.contains_key(&dir) {
            fs::create_dir_all(&project.journal_dir).cannot(format_args!("make {}", project.journal_dir.display()))?;
            let lock = File::create(project.journal_dir.join("workers.lock"))?;
            if lock.try_lock().is_ok() {
                // It only saves space.
                let _ = clear_leftovers(&project);
            }
            lock.lock_shared()?;
            self.in_use.insert(dir.clone(), lock);
        }
        Ok(Store { dir, project })
    }
}

/// Only for a worker that is alone.
fn clear_leftovers(project: &Project) -> Result<()> {
    os::remove_tree(&Scratch::parent(project))?;
    project.clear_views()?;
    for layer in LayerStore::all(project).iter().flat_map(LayerStore::layers) {
        if store::last_use(&layer).is_none_or(|time| time.elapsed().is_ok_and(|age| age > LONGEST_DISUSE)) {
            store::discard(&layer, false)?;
        }
    }
    Ok(())
}

impl Store {
    /// The sole right on this host to do what `purpose` stands for, so that it is done once.
    pub fn reserve(&self, purpose: &str, stop: &Stop) -> Result<FileLock> {
        FileLock::on_dir(&self.project.journal_dir.join(format!("locks/{:.16}", Hash::of(purpose))), stop)
    }
}

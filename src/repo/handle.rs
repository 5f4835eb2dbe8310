//! Handles on a repository, which are used again. Opening one reads all of git's settings, and it caches objects.

use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};

use git2::Repository;

use crate::Result;
use crate::os::lock;

/// Those that nobody is using.
#[derive(Clone, Default)]
pub(super) struct HandlePool(Arc<Mutex<Vec<Repository>>>);

impl HandlePool {
    pub fn take_or(&self, open: impl FnOnce() -> Result<Repository>) -> Result<Handle> {
        let idle = lock(&self.0).pop();
        Ok(Handle { git: Some(idle.map_or_else(open, Ok)?), pool: Arc::downgrade(&self.0) })
    }
}

/// Dropping it gives it back to its pool, if that is still there.
pub(super) struct Handle {
    /// Absent only while it is dropped.
    git: Option<Repository>,
    pool: Weak<Mutex<Vec<Repository>>>,
}

impl Handle {
    /// Whether others may get it next, so that it must not be given objects which the repository lacks.
    pub fn is_pooled(&self) -> bool {
        self.pool.strong_count() > 0
    }
}

impl From<Repository> for Handle {
    fn from(git: Repository) -> Self {
        Self { git: Some(git), pool: Weak::new() }
    }
}

impl Deref for Handle {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        self.git.as_ref().expect("a handle has its repository until it is dropped")
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            lock(&pool).extend(self.git.take());
        }
    }
}

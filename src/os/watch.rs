//! Hints that files have changed, so that whoever only looks need not poll. The gate never relies on them.

use std::collections::HashSet;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::ready;

pub struct FileWatcher(Option<OwnedFd>);

/// Stands for one watched path.
pub type WatchId = i32;

impl FileWatcher {
    /// Stands for every path, when so much has changed that the kernel stopped counting.
    pub const EVERYTHING: WatchId = -1;

    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok())
    }

    /// Watches a file, or the entries of a directory. Nothing if it cannot, and then the caller has to poll.
    pub fn watch(&self, path: &Path) -> Option<WatchId> {
        let edits = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
        let moves = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        self.watch_for(edits | moves, path)
    }

    /// Watches only for `path` itself being moved away.
    pub fn watch_place(&self, path: &Path) -> Option<WatchId> {
        self.watch_for(WatchFlags::MOVE_SELF, path)
    }

    fn watch_for(&self, events: WatchFlags, path: &Path) -> Option<WatchId> {
        inotify::add_watch(self.0.as_ref()?, path, events | WatchFlags::DONT_FOLLOW).ok()
    }

    pub fn forget(&self, id: WatchId) {
        self.0.iter().for_each(|fd| _ = inotify::remove_watch(fd, id));
    }

    /// What has changed since the last call, waiting at most `time` for the first.
    pub fn changes(&self, time: Duration) -> HashSet<WatchId> {
        ready(&Vec::from_iter(self.0.as_ref().map(AsFd::as_fd)), time);
        let Some(fd) = &self.0 else { return HashSet::new() };
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut reader = inotify::Reader::new(fd, &mut buffer);
        std::iter::from_fn(|| reader.next().ok().map(|event| event.wd())).take(100_000).collect()
    }
}

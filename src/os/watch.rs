//! Hints that files have changed, so that whoever only looks need not poll. The gate never relies on them.
//!
//! The `notify` crate would not do: it reports from a thread of its own, so a change that has been made may not
//! have arrived yet, and its queue has no bound while a sandbox writes.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};

use super::ready;

/// So that a program that never stops writing cannot keep us reading.
const MOST_EVENTS: usize = 100_000;

pub struct FileWatcher(Option<Inotify>);

/// Stands for one watched path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WatchId(Option<WatchDescriptor>);

impl FileWatcher {
    /// Stands for every path, when so much has changed that the kernel stopped counting.
    pub const EVERYTHING: WatchId = WatchId(None);

    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok())
    }

    /// Watches a file, or the entries of a directory. Nothing if it cannot, and then the caller has to poll.
    pub fn watch(&self, path: &Path) -> Option<WatchId> {
        let edits = AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_CLOSE_WRITE | AddWatchFlags::IN_ATTRIB;
        let moves =
            AddWatchFlags::IN_CREATE | AddWatchFlags::IN_DELETE | AddWatchFlags::IN_MOVE | AddWatchFlags::IN_MOVE_SELF;
        self.watch_for(edits | moves, path)
    }

    /// Watches only for `path` itself being moved away.
    pub fn watch_place(&self, path: &Path) -> Option<WatchId> {
        self.watch_for(AddWatchFlags::IN_MOVE_SELF, path)
    }

    fn watch_for(&self, events: AddWatchFlags, path: &Path) -> Option<WatchId> {
        let descriptor = self.0.as_ref()?.add_watch(path, events | AddWatchFlags::IN_DONT_FOLLOW).ok()?;
        Some(WatchId(Some(descriptor)))
    }

    pub fn forget(&self, id: WatchId) {
        if let (Some(inotify), Some(descriptor)) = (&self.0, id.0) {
            let _ = inotify.rm_watch(descriptor);
        }
    }

    /// What has changed since the last call, waiting at most `time` for the first.
    pub fn changes(&self, time: Duration) -> HashSet<WatchId> {
        let Some(inotify) = &self.0 else {
            std::thread::sleep(time);
            return HashSet::new();
        };
        ready(&[inotify.as_fd()], time);
        let id = |event: InotifyEvent| match event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
            true => Self::EVERYTHING,
            false => WatchId(Some(event.wd)),
        };
        std::iter::from_fn(|| inotify.read_events().ok()).flatten().take(MOST_EVENTS).map(id).collect()
    }
}

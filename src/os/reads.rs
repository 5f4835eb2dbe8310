//! A record of what programs read in a directory, as the kernel saw it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

#[derive(Default)]
pub struct Reads {
    pub files: BTreeSet<PathBuf>,
    /// Those that were listed.
    pub dirs: BTreeSet<PathBuf>,
}

pub struct ReadWatch {
    inotify: Inotify,
    dirs: HashMap<WatchDescriptor, PathBuf>,
}

impl ReadWatch {
    /// Watches `dirs`, which are given from `root`. Nothing unless it can watch them all.
    pub fn start<'a>(root: &Path, dirs: impl Iterator<Item = &'a PathBuf>) -> Option<Self> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?;
        let flags = AddWatchFlags::IN_OPEN | AddWatchFlags::IN_ACCESS | AddWatchFlags::IN_DONT_FOLLOW;
        let watch = |dir: &PathBuf| Some((inotify.add_watch(&root.join(dir), flags).ok()?, dir.clone()));
        Some(Self { dirs: dirs.map(watch).collect::<Option<_>>()?, inotify })
    }

    /// Nothing if more was read than the kernel kept count of.
    pub fn finish(self) -> Option<Reads> {
        let reads = self.reads();
        // The kernel takes some ten milliseconds to close it.
        let _ = std::thread::Builder::new().spawn(move || drop(self));
        reads
    }

    fn reads(&self) -> Option<Reads> {
        let mut reads = Reads::default();
        loop {
            let events = match self.inotify.read_events() {
                Err(Errno::EAGAIN) => return Some(reads),
                events => events.ok()?,
            };
            for event in events {
                // An overflow belongs to no watch.
                let dir = self.dirs.get(&event.wd)?;
                match event.name {
                    Some(name) if !event.mask.contains(AddWatchFlags::IN_ISDIR) => reads.files.insert(dir.join(name)),
                    None if event.mask.contains(AddWatchFlags::IN_ACCESS) => reads.dirs.insert(dir.clone()),
                    _ => false,
                };
            }
        }
    }
}

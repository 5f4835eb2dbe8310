//! A record of what programs read in a directory, as the kernel saw it.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

#[derive(Default)]
pub struct Reads {
    pub files: BTreeSet<PathBuf>,
    /// Those that were listed.
    pub dirs: BTreeSet<PathBuf>,
}

pub struct ReadWatch {
    fd: OwnedFd,
    dirs: HashMap<i32, PathBuf>,
}

impl ReadWatch {
    /// Watches `dirs`, which are given from `root`. Nothing unless it can watch them all.
    pub fn start<'a>(root: &Path, dirs: impl Iterator<Item = &'a PathBuf>) -> Option<Self> {
        let fd = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let flags = WatchFlags::OPEN | WatchFlags::ACCESS | WatchFlags::DONT_FOLLOW;
        let watch = |dir: &PathBuf| Some((inotify::add_watch(&fd, root.join(dir), flags).ok()?, dir.clone()));
        Some(Self { dirs: dirs.map(watch).collect::<Option<_>>()?, fd })
    }

    /// Nothing if more was read than the kernel kept count of.
    pub fn finish(self) -> Option<Reads> {
        let (mut reads, mut buffer) = (Reads::default(), [MaybeUninit::uninit(); 8192]);
        let mut events = inotify::Reader::new(&self.fd, &mut buffer);
        loop {
            let event = match events.next() {
                Err(Errno::AGAIN) => return Some(reads),
                event => event.ok()?,
            };
            // An overflow belongs to no watch.
            let dir = self.dirs.get(&event.wd())?;
            match event.file_name().map(|name| OsStr::from_bytes(name.to_bytes())) {
                Some(name) if !event.events().contains(ReadFlags::ISDIR) => reads.files.insert(dir.join(name)),
                None if event.events().contains(ReadFlags::ACCESS) => reads.dirs.insert(dir.clone()),
                _ => false,
            };
        }
    }
}

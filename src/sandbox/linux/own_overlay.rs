//! Mounting overlays for a bubblewrap that cannot, in namespaces that its process makes before it starts.

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use rustix::fs::{Mode, OFlags};

use crate::os::{self, Preparation};

pub struct OwnOverlay {
    options: CString,
    place: CString,
}

impl OwnOverlay {
    /// The last of `lowers` is on top.
    pub fn new(lowers: &[PathBuf], upper: &Path, work_dir: &Path, place: &Path) -> io::Result<Self> {
        let lowers = lowers.iter().rev().map(|lower| escaped(lower)).collect::<Vec<_>>().join(&b':');
        let options =
            [b"userxattr,lowerdir=", &lowers[..], b",upperdir=", &escaped(upper), b",workdir=", &escaped(work_dir)];
        Ok(Self { options: CString::new(options.concat())?, place: CString::new(place.as_os_str().as_bytes())? })
    }

    fn mount(&self) -> io::Result<()> {
        let kind = c"overlay".as_ptr();
        #[allow(unsafe_code)]
        // SAFETY: each pointer is to a string with an end, which outlives the call.
        let result = unsafe { libc::mount(kind, self.place.as_ptr(), kind, 0, self.options.as_ptr().cast()) };
        Ok(Errno::result(result).map(drop)?)
    }
}

/// Only the program sees the overlays, and they go with it. It runs as the same user, with no rights gained outside.
pub fn mounting(overlays: Vec<OwnOverlay>) -> Preparation {
    let user = format!("{0} {0} 1", os::user_id());
    let group = format!("{0} {0} 1", os::group_id());
    let mount = move || {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/uid_map", &user)?;
        write(c"/proc/self/gid_map", &group)?;
        overlays.iter().try_for_each(OwnOverlay::mount)
    };
    #[allow(unsafe_code)]
    // SAFETY: `mount` only makes system calls, and allocates nothing.
    unsafe {
        Preparation::new(mount)
    }
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    Ok(rustix::io::write(file, text.as_bytes()).map(drop)?)
}

fn escaped(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_bytes().iter();
    bytes.flat_map(|byte| b"\\,:".contains(byte).then_some(b'\\').into_iter().chain([*byte])).collect()
}

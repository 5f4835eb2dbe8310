//! A disk of a world's own, to fill or to take the power from. It is mounted only in the test's own namespace.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use super::trial::Blow;
use crate::support::*;

const INSIDE: &str = "SUPERVISOR_TEST_HAS_OWN_MOUNTS";

/// Runs the calling test again in a mount namespace of its own, and `test` there.
pub fn with_own_mounts(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut again = Command::new("unshare");
    again.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user")).arg("--mount").env(INSIDE, "yes");
    again.arg(std::env::current_exe().unwrap()).args([
        "--exact",
        "--nocapture",
        std::thread::current().name().unwrap(),
    ]);
    assert!(again.status().unwrap().success());
}

pub struct Disk {
    dir: PathBuf,
    /// Holds the image of a real file system.
    store: tempfile::TempDir,
    is_mounted: bool,
}

impl Disk {
    pub fn under(world: &World, blow: Blow) -> Self {
        let disk = Self { dir: world.dir.clone(), store: tempfile::tempdir().unwrap(), is_mounted: blow != Blow::Kill };
        let mount = match blow {
            Blow::Kill => return disk,
            Blow::FullDisk => "mount -t tmpfs -o size=16m tmpfs \"$dir\"".to_owned(),
            Blow::PowerCut => format!("truncate -s 64M image; mkfs.ext4 -q -b 4096 -N 4096 image; {MOUNT_IMAGE}"),
        };
        assert!(std::env::var_os(INSIDE).is_some());
        disk.shell(&format!("mkdir files; mv \"$dir\"/* files; {mount}; cp -a files/* \"$dir\"; sync -f \"$dir\""));
        disk
    }

    fn shell(&self, script: &str) {
        let mut command = Command::new("sh");
        command.args(["-ec", &format!("PATH=$PATH:/usr/sbin:/sbin; {script}")]);
        Done::of(command.env("dir", &self.dir).current_dir(&self.store), b"").ok();
    }

    pub fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.dir.join("filler")).unwrap();
        while filler.write_all(&[0; 64 << 10]).is_ok() {}
    }

    pub fn free(&self) {
        fs::remove_file(self.dir.join("filler")).unwrap();
    }

    /// Keeps what has reached the device. At its harshest that is every new name, and none of the new content.
    pub fn cut_power(&self, is_harsh: bool) {
        if is_harsh {
            tempfile::NamedTempFile::new_in(&self.dir).unwrap().as_file().sync_all().unwrap();
        }
        self.shell("cp --sparse=always image after");
    }

    pub fn restore_power(&self) {
        if self.store.path().join("after").exists() {
            self.shell(&format!("umount --lazy \"$dir\"; mv after image; {MOUNT_IMAGE}"));
        }
    }
}

/// Without ext4's favour of writing a file out when it replaces another.
const MOUNT_IMAGE: &str = "mount -o loop,noauto_da_alloc image \"$dir\"";

impl Drop for Disk {
    fn drop(&mut self) {
        if self.is_mounted {
            let _ = Command::new("umount").arg("--lazy").arg(&self.dir).status();
            let _ = fs::remove_dir(&self.dir);
        }
    }
}

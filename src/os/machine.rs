//! Which machine this is, and which of its file systems others may reach too.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::Path;

/// Only this kernel writes to these, so their locks and mapped files can be trusted. Any other counts as shared.
const LOCAL_FILE_SYSTEMS: [&str; 20] = [
    "bcachefs", "btrfs", "ecryptfs", "erofs", "exfat", "ext2", "ext3", "ext4", "f2fs", "jfs", "nilfs2", "ntfs3",
    "overlay", "ramfs", "reiserfs", "squashfs", "tmpfs", "vfat", "xfs", "zfs",
];

pub fn host_name() -> String {
    line_of("/proc/sys/kernel/hostname")
}

/// Outlasts a restart. It is empty in many containers.
pub fn machine_id() -> String {
    line_of("/etc/machine-id")
}

fn line_of(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

/// Whether `dir` exists, on a file system that is not known to be local.
///
/// `statfs` would not do: over 9p it gives the type of the server's file system.
pub fn is_on_shared_file_system(dir: &Path) -> bool {
    let Ok(handle) = File::open(dir) else { return false };
    let about = line_of(&format!("/proc/self/fdinfo/{}", handle.as_raw_fd()));
    let mount = about.lines().find_map(|line| line.strip_prefix("mnt_id:")).unwrap_or_default();
    let mounts = fs::read("/proc/self/mountinfo").unwrap_or_default();
    !is_local(&String::from_utf8_lossy(&mounts), mount.trim())
}

fn is_local(mounts: &str, mount_id: &str) -> bool {
    let line = mounts.lines().find(|line| line.split(' ').next() == Some(mount_id));
    // Spaces in paths are escaped, so this is the dash before the type.
    let kind = line.and_then(|line| line.split_once(" - ")?.1.split(' ').next());
    kind.is_some_and(|kind| LOCAL_FILE_SYSTEMS.contains(&kind))
}

#[test]
fn only_file_systems_that_are_known_to_be_local_are() {
    for (kind, expected) in [
        ("ext4", true),
        ("btrfs", true),
        ("overlay", true),
        ("virtiofs", false),
        ("9p", false),
        ("nfs", false),
        ("nfs4", false),
        ("cifs", false),
        ("smb3", false),
        ("fuse", false),
        ("fuse.sshfs", false),
        ("fuseblk", false),
        ("fakeowner", false),
        ("lustre", false),
    ] {
        let mounts = format!(
            "31 1 8:1 / / rw - xfs /dev/sda1 rw\n3 31 0:40 / /a\\040-\\040ext4 rw shared:5 master:1 - {kind} ext4 rw\n"
        );
        assert_eq!(is_local(&mounts, "3"), expected, "{kind}");
        assert!(is_local(&mounts, "31") && !is_local(&mounts, "1"));
    }
}

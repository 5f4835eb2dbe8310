//! Bubblewrap's command line for one sandbox.

use std::ffi::OsString;
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;

use command_fds::CommandFdExt;
use rustix::process::{getgid, getuid};

use super::registries::Registries;
use super::visibility::{Mounts, Sight};
use super::{Job, SandboxDirs, overlay};
use crate::Result;
use crate::os::command::memory_file;
use crate::os::env::real;

pub const INSIDE: &str = "/sandbox";

/// Root appears as this user inside, since many tools refuse root or expect its powers.
const STAND_IN_FOR_ROOT: u32 = 1000;

pub struct Bubblewrap {
    command: Command,
    descriptors: Vec<OwnedFd>,
}

fn inside(part: &str) -> PathBuf {
    Path::new(INSIDE).join(part)
}

impl Bubblewrap {
    /// With the host as `mounts` shows it, and all of `room` but its caches.
    pub fn new(program: &Path, mounts: &Mounts, room: &SandboxDirs, shares_network: bool) -> Result<Self> {
        let or_stand_in = |id: u32| if id == 0 { STAND_IN_FOR_ROOT } else { id };
        let (uid, gid) = (or_stand_in(getuid().as_raw()), or_stand_in(getgid().as_raw()));
        let network = if shares_network { "--share-net" } else { "" };
        let flags = format!(
            "--unshare-all --unshare-user {network} --uid {uid} --gid {gid} --cap-drop ALL --die-with-parent \
             --dev /dev --proc /proc --tmpfs /tmp --tmpfs /var/tmp"
        );
        let mut bwrap = Self { command: Command::new(program), descriptors: Vec::new() };
        bwrap.command.args(flags.split_whitespace()).args(mounts.arguments());

        for (part, own) in [(SandboxDirs::WORK, room.work.clone()), (SandboxDirs::HOME, room.part(SandboxDirs::HOME))] {
            let lowers: Vec<_> = room.layers.iter().map(|layer| layer.join(part)).collect();
            bwrap.add(overlay::mount(room, &lowers, &own, &inside(part))?);
        }
        for (flag, part) in [("--bind", SandboxDirs::GIT), ("--ro-bind", SandboxDirs::FILES)] {
            bwrap.command.arg(flag).args([room.part(part), inside(part)]);
        }
        let home = inside(SandboxDirs::HOME);
        let passwd = format!("root:x:0:0::/root:/bin/sh\nsandbox:x:{uid}:{gid}::{}:/bin/bash\n", home.display());
        for (name, content, place) in [
            (
                "git-pointer",
                format!("gitdir: {}\n", inside(SandboxDirs::GIT).display()),
                inside(SandboxDirs::WORK).join(".git"),
            ),
            ("passwd", passwd, real(Path::new("/etc/passwd"))),
            ("group", format!("root:x:0:\nsandbox:x:{gid}:\n"), real(Path::new("/etc/group"))),
        ] {
            fs::write(room.part(name), content)?;
            bwrap.command.arg("--ro-bind").args([room.part(name), place]);
        }
        Ok(bwrap)
    }

    pub fn add(&mut self, arguments: Vec<OsString>) {
        self.command.args(arguments);
    }

    /// A flag whose first value is a descriptor.
    pub fn hand(&mut self, flag: &str, descriptor: impl Into<OwnedFd>) -> &mut Command {
        let descriptor = descriptor.into();
        self.command.args([flag, &descriptor.as_raw_fd().to_string()]);
        self.descriptors.push(descriptor);
        &mut self.command
    }

    /// The files go from our memory to the sandbox's, and never touch a disk.
    pub fn add_settings(&mut self, room: &SandboxDirs, registries: &Registries, mounts: &Mounts) -> Result<()> {
        for (path, content) in &registries.files {
            self.hand("--file", memory_file(content.as_bytes())?).arg(path);
        }
        for path in registries.superseded.iter().filter(|path| mounts.sight(path) == Sight::Shown) {
            // A file with a name, since a sandbox within this one could mount nothing over one without.
            std::fs::write(room.part("empty"), "")?;
            self.command.arg("--ro-bind").arg(room.part("empty")).arg(real(path));
        }
        Ok(())
    }

    /// The command that runs `job`'s program.
    pub fn finish(mut self, room: &SandboxDirs, job: &Job) -> Command {
        let work = inside(SandboxDirs::WORK);
        if let Some(objects) = &job.objects {
            self.command.arg("--ro-bind").arg(objects).arg(inside(SandboxDirs::OBJECTS));
        }
        for dir in job.covered.iter().filter(|dir| room.work.join(dir).is_dir()) {
            self.command.arg("--tmpfs").arg(work.join(dir)).arg("--remount-ro").arg(work.join(dir));
        }
        self.command.args(["--remount-ro", "/", "--chdir"]).arg(work).arg("--").arg(&job.program);
        self.command.preserved_fds(self.descriptors);
        self.command
    }
}

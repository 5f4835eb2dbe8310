//! Bubblewrap's command line for one sandbox.

use std::ffi::OsString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use super::overlay::Overlays;
use super::paths::{inside, temporary_dirs};
use crate::Result;
use crate::os::{self, Program, memory_file, real_path};
use crate::sandbox::registries::Registries;
use crate::sandbox::visibility::{Mounts, Visibility};
use crate::sandbox::{Job, SandboxDirs};

/// Root appears as this user inside, since many tools refuse root or expect its powers.
const ID_IN_PLACE_OF_ROOT: u32 = 1000;

pub struct CommandLine {
    command: Command,
    descriptors: Vec<OwnedFd>,
    overlays: Overlays,
}

impl CommandLine {
    /// With the host as `mounts` shows it, and all of `dirs` but its caches. `tmpfs_size` is in bytes.
    pub fn new(
        program: &Path,
        mounts: &Mounts,
        dirs: &SandboxDirs,
        shares_network: bool,
        tmpfs_size: Option<u64>,
    ) -> Result<Self> {
        let unless_root = |id: u32| if id == 0 { ID_IN_PLACE_OF_ROOT } else { id };
        let uid = unless_root(os::user_id());
        let gid = unless_root(os::group_id());
        let network = if shares_network { "--share-net" } else { "" };
        let flags = format!(
            "--unshare-all --unshare-user {network} --uid {uid} --gid {gid} --cap-drop ALL --die-with-parent \
             --dev /dev --proc /proc"
        );
        let mut line =
            Self { command: Command::new(program), descriptors: Vec::new(), overlays: Overlays::under(program) };
        line.command.args(flags.split_whitespace());
        for dir in temporary_dirs() {
            if let Some(size) = tmpfs_size {
                line.command.args(["--size", &size.to_string()]);
            }
            line.command.arg("--tmpfs").arg(dir);
        }
        line.command.args(host_mounts(mounts));

        for (part, own) in [(SandboxDirs::WORK, dirs.work.clone()), (SandboxDirs::HOME, dirs.part(SandboxDirs::HOME))] {
            let lowers: Vec<_> = dirs.layers.iter().map(|layer| layer.join(part)).collect();
            line.add_overlay(dirs, &lowers, &own, &inside(part))?;
        }
        for (flag, part) in [("--bind", SandboxDirs::GIT), ("--ro-bind", SandboxDirs::FILES)] {
            line.command.arg(flag).args([dirs.part(part), inside(part)]);
        }
        let home = inside(SandboxDirs::HOME);
        let passwd = format!("root:x:0:0::/root:/bin/sh\nsandbox:x:{uid}:{gid}::{}:/bin/bash\n", home.display());
        for (name, content, place) in [
            (
                "git-pointer",
                format!("gitdir: {}\n", inside(SandboxDirs::GIT).display()),
                inside(SandboxDirs::WORK).join(".git"),
            ),
            ("passwd", passwd, real_path(Path::new("/etc/passwd"))),
            ("group", format!("root:x:0:\nsandbox:x:{gid}:\n"), real_path(Path::new("/etc/group"))),
        ] {
            fs::write(dirs.part(name), content)?;
            line.command.arg("--ro-bind").args([dirs.part(name), place]);
        }
        Ok(line)
    }

    pub fn add_overlay(
        &mut self,
        dirs: &SandboxDirs,
        lowers: &[PathBuf],
        upper: &Path,
        inside: &Path,
    ) -> io::Result<()> {
        self.command.args(self.overlays.mount(dirs, lowers, upper, inside)?);
        Ok(())
    }

    /// A flag whose first value is a descriptor.
    pub fn add_descriptor(&mut self, flag: &str, descriptor: impl Into<OwnedFd>) -> &mut Command {
        let descriptor = descriptor.into();
        self.command.args([flag, &descriptor.as_raw_fd().to_string()]);
        self.descriptors.push(descriptor);
        &mut self.command
    }

    /// The files go from our memory to the sandbox's, and never touch a disk.
    pub fn add_settings(&mut self, dirs: &SandboxDirs, registries: &Registries, mounts: &Mounts) -> Result<()> {
        for (path, content) in &registries.files {
            self.add_descriptor("--file", memory_file(content.as_bytes())?).arg(path);
        }
        for path in registries.superseded.iter().filter(|path| mounts.visibility(path) == Visibility::Shown) {
            self.command.arg("--ro-bind").arg(empty_file(dirs)?).arg(real_path(path));
        }
        Ok(())
    }

    /// The bubblewrap that runs `job`'s program.
    pub fn finish(mut self, dirs: &SandboxDirs, job: &Job) -> Result<Program> {
        let work = inside(SandboxDirs::WORK);
        if let Some(objects) = &job.objects {
            self.command.arg("--ro-bind").arg(objects).arg(inside(SandboxDirs::OBJECTS));
        }
        if let Some((dir, instead)) = &job.replaced {
            self.command.arg("--ro-bind").arg(instead).arg(work.join(dir));
        }
        for path in &job.covered {
            if dirs.work.join(path).is_dir() {
                self.command.arg("--tmpfs").arg(work.join(path)).arg("--remount-ro").arg(work.join(path));
            } else if dirs.work.join(path).is_file() {
                self.command.arg("--ro-bind").arg(empty_file(dirs)?).arg(work.join(path));
            }
        }
        for path in job.sealed {
            let own = dirs.part(SandboxDirs::HOME).join(path);
            self.command.arg("--ro-bind").arg(own).arg(inside(SandboxDirs::HOME).join(path));
        }
        // Both lie in memory, with no limit on their size.
        self.command
            .args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir"])
            .arg(work)
            .arg("--")
            .arg(&job.program);
        Ok(Program { command: self.command, descriptors: self.descriptors, preparation: self.overlays.preparation() })
    }
}

/// A file with a name, since a sandbox within this one could mount nothing over one without.
fn empty_file(dirs: &SandboxDirs) -> Result<PathBuf> {
    let path = dirs.part("empty");
    fs::File::options().create(true).append(true).open(&path)?;
    Ok(path)
}

fn host_mounts(mounts: &Mounts) -> Vec<OsString> {
    let mut arguments = Vec::new();
    let mut push = |flag: &str, paths: &[&Path]| {
        arguments.push(flag.into());
        arguments.extend(paths.iter().map(OsString::from));
    };
    let mut covers = Vec::new();
    for (path, visibility) in mounts.rules() {
        let is_shown = *visibility == Visibility::Shown;
        let is_within_shown = mounts.around(path) == Some(Visibility::Shown);
        match (is_shown, is_within_shown) {
            (true, false) => push("--ro-bind", &[path, path]),
            (false, true) if path.is_dir() => {
                push("--tmpfs", &[path]);
                covers.push(path);
            }
            (false, true) if path.exists() => push("--ro-bind", &[Path::new("/dev/null"), path]),
            _ => {}
        }
    }
    for (link, target) in mounts.links() {
        if mounts.around(link) != Some(Visibility::Shown) {
            push("--symlink", &[target, link]);
        }
    }
    for cover in covers {
        push("--remount-ro", &[cover]);
    }
    arguments
}

//! Measuring from outside what a sandbox uses, through its own `/proc` and its own file systems.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::fstatvfs;

use super::counters::{kibibytes, number};
use super::paths::temporary_dirs;

/// It keeps the sandbox's temporary files, so that they can be measured after its end too.
pub struct Usage {
    proc: File,
    temporary: Vec<File>,
}

pub struct Space {
    pub used: u64,
    pub is_full: bool,
}

impl Usage {
    /// Of the sandbox whose first process is `init`. It is not found until bubblewrap has mounted everything.
    pub fn open(init: i32) -> io::Result<Self> {
        let root = PathBuf::from(format!("/proc/{init}/root"));
        let proc = File::open(root.join("proc"))?;
        if proc.metadata()?.dev() == Path::new("/proc").metadata()?.dev() || !path_of(&proc).join("1").exists() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let temporary = temporary_dirs().map(|dir| File::open(root.join(dir.strip_prefix("/").unwrap_or(&dir))));
        Ok(Self { proc, temporary: temporary.into_iter().collect::<io::Result<_>>()? })
    }

    pub fn temporary_spaces(&self) -> impl Iterator<Item = Space> {
        self.temporary.iter().filter_map(|dir| fstatvfs(dir).ok()).map(|it| Space {
            used: (it.blocks() - it.blocks_free()) * it.fragment_size(),
            is_full: it.blocks_free() == 0,
        })
    }

    /// Threads count too.
    pub fn processes(&self) -> u64 {
        self.process_dirs().filter_map(|dir| number(&read(&dir, "status"), "Threads:")).sum()
    }

    /// Only what has been written counts, and not what is merely reserved or mapped from a disk.
    pub fn has_more_memory_than(&self, most: u64) -> bool {
        // The first is quick, and counts a page for each process that shares it. The second counts it once.
        let is_roughly_over = || self.memory(resident) > most;
        let is_over = || self.memory(|dir| proportional(dir).or_else(|| resident(dir))) > most;
        // For a moment after `vfork`, both count the parent's memory twice, so we look once more.
        is_roughly_over() && is_over() && is_roughly_over()
    }

    fn memory(&self, of_process: impl Fn(&Path) -> Option<Memory>) -> u64 {
        let all: Vec<_> = self.process_dirs().filter_map(|dir| of_process(&dir)).collect();
        let private: u64 = all.iter().map(|it| it.private).sum();
        let shared: u64 = all.iter().map(|it| it.shared).sum();
        // Shared memory is often a temporary file too.
        private + shared.max(self.temporary_spaces().map(|space| space.used).sum())
    }

    fn process_dirs(&self) -> impl Iterator<Item = PathBuf> {
        let entries = path_of(&self.proc).read_dir().into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit)).map(|it| it.path())
    }
}

struct Memory {
    private: u64,
    shared: u64,
}

fn resident(process: &Path) -> Option<Memory> {
    memory_in(&read(process, "status"), ["RssAnon:", "VmSwap:", "RssShmem:"])
}

fn proportional(process: &Path) -> Option<Memory> {
    memory_in(&read(process, "smaps_rollup"), ["Pss_Anon:", "SwapPss:", "Pss_Shmem:"])
}

fn memory_in(text: &str, names: [&str; 3]) -> Option<Memory> {
    let [anonymous, swapped, shared] = names.map(|name| kibibytes(text, name));
    Some(Memory { private: anonymous? + swapped.unwrap_or(0), shared: shared? })
}

/// Empty once the process has ended. Its name, which is among the lines, need not be text.
fn read(process: &Path, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(process.join(file)).unwrap_or_default()).into_owned()
}

fn path_of(dir: &File) -> PathBuf {
    format!("/proc/self/fd/{}", dir.as_raw_fd()).into()
}

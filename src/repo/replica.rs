//! A worker's side of a transfer: the objects that it keeps, and a repository on them that lasts for one job.
//!
//! Any number of workers can share the objects, on any number of hosts. Each file appears whole, by a rename, and
//! none is ever changed.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use git2::OdbLookupFlags;

use super::Repo;
use super::transfer::Outline;
use crate::model::Hash;
use crate::os::{Env, HostCommand, Stop};
use crate::{Context, Result};

/// A pack with fewer objects is unpacked, or each job would leave one more for git to search.
const SMALLEST_PACK: u32 = 100;
/// Of the notes of what is complete. One that has gone costs only a longer list of objects.
const MOST_NOTES: usize = 256;
/// Of those, so many of the latest are named to the supervisor.
const MOST_NAMED: usize = 16;

pub struct Replica<'a> {
    repo: Repo,
    outline: &'a Outline,
    objects: PathBuf,
    /// Has an empty file for each commit or tree of which the store has all that it reaches.
    complete: PathBuf,
}

impl Outline {
    /// Two repositories can share a store only if they agree in this.
    pub fn shape(&self) -> Hash {
        Hash::of(format!("{} {} {}", self.is_sha256, self.is_partial, self.shallow))
    }
}

impl<'a> Replica<'a> {
    /// Makes the empty directory `root` a repository that borrows the objects in `store`. Its sandboxes cannot see
    /// the `private` directories, which a host may share with the supervisor's.
    pub fn make(root: &Path, store: &Path, outline: &'a Outline, private: &[PathBuf], env: &Env) -> Result<Self> {
        let git = root.join(".git");
        let objects = store.join("objects");
        let complete = store.join("complete");
        fs::create_dir_all(objects.join("pack")).and(fs::create_dir_all(&complete))?;
        fs::create_dir_all(git.join("refs"))?;
        let write = |name: &str, content: &str| {
            let path = git.join(name);
            fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, content))
        };
        write("HEAD", "ref: refs/heads/worker\n")?;
        write("objects/info/alternates", &format!("{}\n", objects.display()))?;
        write("packed-refs", &outline.refs)?;
        write("info/exclude", &outline.excludes)?;
        write("info/attributes", &outline.attributes[1])?;
        if let Some((head, branch)) = &outline.remote_head {
            write(head, &format!("ref: {branch}\n"))?;
        }
        if !outline.shallow.is_empty() {
            write("shallow", &outline.shallow)?;
        }
        // As its own other checkouts, which every sandbox has hidden.
        for (number, dir) in private.iter().enumerate() {
            write(&format!("worktrees/{number}/gitdir"), &format!("{}/.git\n", dir.display()))?;
        }

        let format =
            if outline.is_sha256 { "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n" } else { "" };
        let promisor = if outline.is_partial { "[remote \"supervisor\"]\npromisor = true\n" } else { "" };
        write("config", &format!("[core]\nexcludesFile = /dev/null\n{format}{promisor}{}", outline.remote))?;
        let mut config = git2::Config::open(&git.join("config"))?;
        config.set_str("core.attributesFile", &stored_file(store, &outline.attributes[0])?.to_string_lossy())?;
        for (name, value) in &outline.settings {
            config.set_str(name, value)?;
        }
        Ok(Self { repo: Repo::around(root, env)?, outline, objects, complete })
    }

    pub fn has_all_of(&self, id: &str) -> bool {
        self.complete.join(id).exists()
    }

    pub fn is_complete(&self) -> Result<bool> {
        let Outline { roots, tags, .. } = self.outline;
        Ok(roots.iter().all(|id| self.has_all_of(id)) && self.lacking(&Vec::from_iter(tags.clone()))?.is_empty())
    }

    /// Commits and trees of which it has all that they reach.
    pub fn known(&self) -> Vec<String> {
        let wanted = self.outline.roots.iter().filter(|id| self.has_all_of(id)).cloned();
        wanted.chain(self.notes().into_iter().take(MOST_NAMED)).collect()
    }

    /// The newest first.
    fn notes(&self) -> Vec<String> {
        let mut notes: Vec<_> = self.complete.read_dir().into_iter().flatten().flatten().collect();
        notes.sort_by_cached_key(|note| std::cmp::Reverse(note.metadata().and_then(|it| it.modified()).ok()));
        notes.iter().map(|note| note.file_name().to_string_lossy().into_owned()).collect()
    }

    /// The positions in `ids` of the objects that it lacks.
    pub fn lacking(&self, ids: &[String]) -> Result<Vec<usize>> {
        let odb = self.repo.git.odb()?;
        odb.refresh()?;
        let has = |id| self.repo.oid(id).is_ok_and(|id| odb.exists_ext(id, OdbLookupFlags::NO_REFRESH));
        Ok((0..ids.len()).filter(|position| !has(&ids[*position])).collect())
    }

    /// Stores `pack`, which has all that it lacked, and is empty if that was nothing.
    pub fn complete_with(&self, mut pack: File, stop: &Stop) -> Result<()> {
        if pack.stream_position()? > 0 {
            let mut header = [[0; 4]; 3];
            pack.rewind().and_then(|()| pack.read_exact(header.as_flattened_mut())).and_then(|()| pack.rewind())?;
            let is_small = u32::from_be_bytes(header[2]) < SMALLEST_PACK;
            // A note must not outlast its objects in a power cut.
            let git = self.repo.cli()?.args(["-c", "core.fsync=objects,pack-metadata", "-c", "core.fsyncMethod=batch"]);
            let git = git.args(if is_small { ["unpack-objects", "-q"] } else { ["index-pack", "--stdin"] });
            let git = git.var("GIT_OBJECT_DIRECTORY", &self.objects).input_file(pack);
            git.within(HostCommand::LONG_TIME_LIMIT).stopped_by(stop).run().cannot("store the git objects")?;
        }
        for id in &self.outline.roots {
            fs::write(self.complete.join(id), "")?;
        }
        for old in self.notes().iter().skip(MOST_NOTES) {
            // Another worker may have been quicker.
            let _ = fs::remove_file(self.complete.join(old));
        }
        Ok(())
    }
}

/// A file with `content`, at a path that stays the same from job to job, as a shared checkout needs.
fn stored_file(store: &Path, content: &str) -> Result<PathBuf> {
    let path = store.join(format!("attributes-{:.16}", Hash::of(content)));
    if !path.exists() {
        let draft = tempfile::NamedTempFile::new_in(store)?;
        fs::write(&draft, content)?;
        draft.persist(&path)?;
    }
    Ok(path)
}

//! Git's record of our worktrees, in `worktrees/` of the git directory.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{Repo, Worktree, as_path, recorded_checkout};
use crate::os::{SafeDir, lock, remove_tree};
use crate::{Context, Result};

/// A file beside a worktree, with the inode of the repository that made it.
const OWNER: &str = "owner";
const WHY_LOCKED: &str = "remove it with `supervisor change rm`";

/// Git fails when it lists the worktrees while another is half registered, or half removed.
static REGISTRY: Mutex<()> = Mutex::new(());

impl Repo {
    /// Makes an empty checkout that is locked, with its HEAD detached at the base.
    pub(super) fn register(&self, worktree: &Worktree) -> Result<()> {
        fs::write(worktree.private.join(OWNER), self.inode()?)?;
        let _alone = lock(&REGISTRY);
        let admin = self.usual_admin_dir(worktree)?;
        // Git reads the record of every other worktree to add one, and a plan can have hundreds. Only a person
        // would miss the first line of the reflog.
        if !worktree.by_hand && self.has_plain_records()? && !admin.exists() && !worktree.dir.exists() {
            return write_record(&admin, worktree).cannot("make the worktree");
        }
        let git = self.cli()?.args(["-c", "core.sparseCheckout=false", "worktree", "add", "--quiet", "--detach"]);
        let git = git.args(["--no-checkout", "--lock", "--reason", WHY_LOCKED]);
        git.arg(&worktree.dir).arg(worktree.base.as_str()).run().map(drop).cannot("make the worktree")
    }

    /// Whether no setting bears on what git would write.
    fn has_plain_records(&self) -> Result<bool> {
        let bears = |name: &String| {
            name.starts_with("extensions.") || name.starts_with("worktree.") || name == "core.sharedrepository"
        };
        Ok(!self.settings()?.keys().any(bears))
    }

    /// Git names it after the checkout where it can.
    fn usual_admin_dir(&self, worktree: &Worktree) -> Result<PathBuf> {
        Ok(self.common_dir()?.join("worktrees").join(worktree.dir.file_name().unwrap_or_default()))
    }

    /// Found from the repository's side: the worktree's own `.git` is not to be trusted.
    pub(super) fn admin_dir(&self, worktree: &Worktree) -> Result<Option<PathBuf>> {
        if worktree.adoption.is_some() {
            return Ok(None);
        }
        let is_its = |admin: &PathBuf| {
            recorded_checkout(admin).is_some_and(|dir| dir.canonicalize().unwrap_or(dir) == worktree.dir)
        };
        let usual = self.usual_admin_dir(worktree)?;
        if is_its(&usual) {
            return Ok(Some(usual));
        }
        // One that names no checkout was cut short in the making or the removing.
        let is_half_made = |it: &PathBuf| it.is_dir() && fs::read(it.join("gitdir")).unwrap_or_default().is_empty();
        Ok(self.admin_dirs()?.find(is_its).or(Some(usual).filter(is_half_made)))
    }

    /// Whether the checkout at `worktree` leads to this repository, or to none because this one has been moved.
    pub fn is_linked_to(&self, worktree: &Worktree) -> Result<bool> {
        let pointer = fs::read(worktree.dir.join(".git")).unwrap_or_default();
        let Some(admin) = pointer.trim_ascii_end().strip_prefix(b"gitdir: ") else { return Ok(false) };
        let Ok(admin) = worktree.dir.join(as_path(admin)).canonicalize() else {
            let inode = self.inode()?;
            return Ok(fs::read_to_string(worktree.private.join(OWNER)).ok().is_none_or(|owner| owner == inode));
        };
        let leads_back =
            recorded_checkout(&admin).is_some_and(|dir| dir.canonicalize().is_ok_and(|it| it == worktree.dir));
        Ok(!leads_back || admin.starts_with(self.common_dir()?))
    }

    /// A repository keeps it when it is moved, and a copy gets another.
    fn inode(&self) -> Result<String> {
        Ok(self.common_dir()?.metadata()?.ino().to_string())
    }

    /// Points the checkout at this repository, after that has been moved.
    pub fn relink(&self, worktree: &Worktree) -> Result<()> {
        let Some(admin) = self.admin_dir(worktree)? else { return Ok(()) };
        let pointer = git_pointer_to(&admin);
        if fs::read(worktree.dir.join(".git")).is_ok_and(|present| present != pointer) {
            SafeDir::open(&worktree.dir)?.replace(Path::new(".git"), &pointer)?;
        }
        Ok(())
    }

    /// Drops this repository's record of a worktree, and touches none of its files.
    pub fn unregister(&self, worktree: &Worktree) -> Result<()> {
        let Some(admin) = self.admin_dir(worktree)? else { return Ok(()) };
        let alone = lock(&REGISTRY);
        // Without this file git overlooks the rest.
        let _ = fs::remove_file(admin.join("gitdir"));
        drop(alone);
        remove_tree(&admin).cannot(format_args!("remove {}", admin.display()))
    }
}

/// As gitrepository-layout(5) has it.
fn write_record(admin: &Path, worktree: &Worktree) -> std::io::Result<()> {
    fs::create_dir_all(admin)?;
    fs::write(admin.join("locked"), format!("{WHY_LOCKED}\n"))?;
    fs::write(admin.join("commondir"), "../..\n")?;
    fs::write(admin.join("HEAD"), format!("{}\n", worktree.base))?;
    fs::create_dir_all(&worktree.dir)?;
    let pointer = worktree.dir.canonicalize()?.join(".git");
    fs::write(&pointer, git_pointer_to(admin))?;
    fs::write(admin.join("gitdir"), [pointer.as_os_str().as_encoded_bytes(), b"\n"].concat())
}

/// The content of a checkout's `.git`.
fn git_pointer_to(admin: &Path) -> Vec<u8> {
    [b"gitdir: ", admin.as_os_str().as_encoded_bytes(), b"\n"].concat()
}

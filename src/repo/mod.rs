//! Git: worktrees, snapshots, candidates and landing. No hook ever runs here, and nothing that an agent wrote.

mod base;
mod blobs;
mod branches;
mod candidate;
mod checkout;
mod commit;
mod debris;
mod delta;
mod edits;
mod folders;
mod foreign;
mod handle;
mod hazards;
mod history;
mod hooks;
mod ignored;
mod inputs;
mod keep;
mod land;
mod local;
mod locks;
mod merge;
mod overlay;
mod packs;
mod partial;
mod patch;
mod private_git;
mod registry;
mod remote;
mod replica;
mod review_diff;
mod revisions;
mod settings;
mod shown_refs;
mod snapshot;
mod staged;
mod stat_cache;
mod submodules;
mod test_edits;
mod times;
mod transfer;
mod trial_trees;
mod worktree;

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use git2::{ErrorClass, ErrorCode, Index, ObjectType, Oid, Repository, RepositoryOpenFlags, Tree};

use crate::model::{CommitId, TreeId};
use crate::os::Env;
use crate::{Context, Problem, Result, refuse};
use handle::{Handle, HandlePool};
pub use inputs::{Difference, Inputs};
pub use land::Outcome as LandingOutcome;
pub use overlay::Upper;
pub use packs::PackUse;
pub use patch::FilePatch;
pub use private_git::HistoryWatch;
pub use remote::{Connection, PROOFS};
pub use replica::Replica;
pub use review_diff::{FileChange, ReviewedFile};
pub use revisions::Span;
pub use shown_refs::ShownRefs;
pub use snapshot::Capture;
pub use transfer::{ObjectList, Outline};
pub use worktree::Worktree;

const MOST_LINKS: usize = 8;
/// In bytes.
const LARGEST_CACHED_TREE: usize = 64 << 10;

pub struct Repo {
    git: Handle,
    /// The user's checkout.
    root: PathBuf,
    env: Env,
    settings: OnceCell<Result<Arc<settings::Settings>>>,
    /// Where the git program writes objects, when this handle keeps none.
    scratch_objects: Option<OnceCell<tempfile::TempDir>>,
}

impl Repo {
    /// The repository whose checkout holds `dir`.
    pub fn around(dir: &Path, env: &Env) -> Result<Self> {
        Self::with_handle(open(dir)?.into(), env)
    }

    /// The same, by a handle that has been used within the last moment, if one is free.
    pub fn reopened(dir: &Path, env: &Env) -> Result<Self> {
        Self::with_handle(env.recently(("handles", dir), HandlePool::default).take_or(|| open(dir))?, env)
    }

    fn with_handle(git: Handle, env: &Env) -> Result<Self> {
        let root = git.workdir().unwrap_or(git.path()).canonicalize()?;
        Ok(Self { root, git, env: env.clone(), settings: OnceCell::new(), scratch_objects: None })
    }

    /// From now on, new objects last only as long as this handle.
    pub fn keeping_nothing(mut self) -> Result<Self> {
        if self.git.is_pooled() {
            self.git = open(&self.root)?.into();
        }
        self.git.odb()?.add_new_mempack_backend(1000)?;
        Ok(Self { scratch_objects: Some(Default::default()), ..self })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn common_dir(&self) -> Result<PathBuf> {
        Ok(self.git.commondir().canonicalize()?)
    }

    fn oid(&self, id: impl AsRef<str>) -> Result<Oid> {
        Ok(Oid::from_str_ext(id.as_ref(), self.git.object_format())?)
    }

    /// The tree that a tree's or a commit's id stands for.
    fn tree(&self, id: impl AsRef<str>) -> Result<Tree<'_>> {
        Ok(self.git.find_object(self.oid(id)?, None)?.peel_to_tree()?)
    }

    pub fn has_tree(&self, id: &str) -> bool {
        self.tree(id).is_ok()
    }

    pub fn tree_of(&self, commit: &CommitId) -> Result<TreeId> {
        Ok(TreeId::new(self.tree(commit)?.id()))
    }

    /// The branch that is checked out, or nothing if HEAD is detached.
    pub fn current_branch(&self) -> Result<Option<String>> {
        let head = self.git.find_reference("HEAD")?;
        let name = head.symbolic_target_bytes().map(String::from_utf8_lossy);
        Ok(name.and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned)))
    }

    pub fn find_tip(&self, branch: &str) -> Result<Option<CommitId>> {
        match self.git.refname_to_id(&format!("refs/heads/{branch}")) {
            Ok(id) => Ok(Some(CommitId::new(id))),
            Err(error) if matches!(error.code(), ErrorCode::NotFound | ErrorCode::InvalidSpec) => Ok(None),
            Err(error) => Err(error).cannot(format_args!("read the branch {branch}")),
        }
    }

    /// What `branch` is called by now. Git notes each renaming in the branch's own log.
    pub fn current_name(&self, branch: &str) -> Result<String> {
        if self.find_target(branch)?.is_some() {
            return Ok(branch.to_owned());
        }
        let note = format!("Branch: renamed refs/heads/{branch} to ");
        let mut renamings = Vec::new();
        for reference in self.git.references_glob("refs/heads/*")? {
            let name = shown(reference?.name_bytes());
            let log = self.git.reflog(&name)?;
            let says = |entry: &git2::ReflogEntry, start: &str| {
                entry.message_bytes().is_some_and(|it| it.starts_with(start.as_bytes()))
            };
            // A copy of a branch has a copy of its log.
            let renaming = log.iter().take_while(|it| !says(it, "Branch: copied ")).find(|it| says(it, &note));
            renamings.extend(renaming.map(|entry| (entry.committer().when().seconds(), name.clone())));
        }
        let latest = renamings.into_iter().max().map(|(_, name)| name);
        Ok(latest.as_deref().and_then(|name| name.strip_prefix("refs/heads/")).unwrap_or(branch).to_owned())
    }

    /// The tip of a change's target, even if that has been renamed.
    pub fn tip(&self, target: &str) -> Result<CommitId> {
        match self.find_target(&self.current_name(target)?)? {
            Some(tip) => Ok(tip),
            None if self.current_branch()?.as_deref() == Some(target) => {
                refuse!(
                    "{target} has no commits yet",
                    "Make a first commit, for example `git commit --allow-empty -m Start`."
                )
            }
            None if self.as_remote_branch(target)?.is_some() => refuse!(
                "there is no branch called `{target}`",
                "Get it with `git fetch`, or choose another with `supervisor change sync CHANGE --target BRANCH`."
            ),
            None => refuse!(
                "there is no branch called `{target}`",
                "Make it again with `git branch`, or choose another with `supervisor change sync CHANGE --target BRANCH`."
            ),
        }
    }

    /// Whether `tip` is `commit`, or comes after it.
    pub fn contains(&self, tip: &CommitId, commit: &CommitId) -> Result<bool> {
        Ok(tip == commit || self.git.graph_descendant_of(self.oid(tip)?, self.oid(commit)?).unwrap_or(false))
    }

    /// A file as `commit` has it, following links that stay in the repository.
    pub fn file_at(&self, commit: &CommitId, path: &Path) -> Result<Option<Vec<u8>>> {
        self.stored_file_at(commit, path).or_else(|_| self.fetch_missing(commit).and(self.stored_file_at(commit, path)))
    }

    /// The text of a plain file. Nothing if it is another kind, or is not UTF-8.
    pub fn source_at(&self, tree: &TreeId, path: &str) -> Result<Option<String>> {
        let entry = self.tree(tree)?.get_path(Path::new(path)).ok();
        let is_plain = |entry: &git2::TreeEntry| matches!(entry.filemode() as u32, delta::FILE | delta::EXECUTABLE);
        let blob = entry.filter(is_plain).map(|entry| self.git.find_blob(entry.id())).transpose()?;
        Ok(blob.and_then(|blob| String::from_utf8(blob.content().to_owned()).ok()))
    }

    /// An object that is missing is an error, so that a policy is never taken for absent.
    fn stored_file_at(&self, commit: &CommitId, path: &Path) -> Result<Option<Vec<u8>>> {
        let tree = self.tree(commit)?;
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
            let entry = match without_dots(&path).map(|path| tree.get_path(&path)) {
                Some(Ok(entry)) if entry.kind() == Some(ObjectType::Blob) => entry,
                Some(Err(error)) if error.class() == ErrorClass::Odb => return Err(error.into()),
                _ => break,
            };
            let blob = self.git.find_blob(entry.id())?;
            if entry.filemode() as u32 != delta::SYMLINK {
                return Ok(Some(blob.content().to_owned()));
            }
            path = path.with_file_name("").join(as_path(blob.content()));
        }
        Ok(None)
    }

    /// Each link at the top of `commit`, with every path that it leads through.
    pub fn top_links(&self, commit: &CommitId) -> Result<Vec<(String, Vec<String>)>> {
        let tree = self.tree(commit)?;
        let destination = |path: &PathBuf| {
            let link = tree.get_path(path).ok().filter(|entry| entry.filemode() as u32 == delta::SYMLINK)?;
            without_dots(&path.with_file_name("").join(as_path(self.git.find_blob(link.id()).ok()?.content())))
        };
        let links = tree.iter().filter(|entry| entry.filemode() as u32 == delta::SYMLINK);
        let with_hops = |name: &[u8]| {
            let hops = std::iter::successors(Some(as_path(name).to_owned()), destination).skip(1).take(MOST_LINKS);
            (shown(name), hops.map(|hop| hop.to_string_lossy().into_owned()).collect())
        };
        Ok(links.map(|link| with_hops(link.name_bytes())).collect())
    }

    pub fn paths_at(&self, tree: impl AsRef<str>) -> Result<Vec<String>> {
        Ok(self.deltas(None, &self.tree(tree)?)?.iter().map(|delta| shown(&delta.path)).collect())
    }

    /// The directory of hooks, if the user keeps it in the checkout.
    pub fn tracked_hooks_dir(&self) -> Option<String> {
        let dir = self.root.join(self.env.expand(self.setting("core.hooksPath")?));
        let relative = without_dots(dir.strip_prefix(&self.root).ok()?)?;
        Some(relative.to_str()?.to_owned()).filter(|dir| !dir.is_empty())
    }

    pub fn main_checkout(&self) -> Result<PathBuf> {
        let root = Self::around(self.git.commondir(), &self.env)?.root;
        // Without a record of it, git2 takes the directory above for the checkout.
        if !root.join(".git").exists() {
            refuse!("the repository does not record where its checkout is", "Name the checkout with --root.");
        }
        Ok(root)
    }

    /// The git directory, and every checkout but those in our state directory, which is hidden whole.
    pub fn private_dirs(&self) -> Result<Vec<PathBuf>> {
        let state = self.env.state_dir();
        let is_ours = |dir: &PathBuf| dir.strip_prefix(&state).is_ok_and(|rest| rest.iter().all(|part| part != ".."));
        let linked = self.admin_dirs()?.filter_map(|admin| recorded_checkout(&admin)).filter(|dir| !is_ours(dir));
        Ok([self.root.clone(), self.common_dir()?].into_iter().chain(self.main_checkout().ok()).chain(linked).collect())
    }

    /// The git directory of each linked worktree.
    fn admin_dirs(&self) -> Result<impl Iterator<Item = PathBuf>> {
        Ok(std::fs::read_dir(self.common_dir()?.join("worktrees")).into_iter().flatten().flatten().map(|it| it.path()))
    }
}

/// Has git2 cache the trees of directories with more than a hundred entries too. It must come before any thread starts.
pub fn cache_large_trees() {
    #[allow(unsafe_code)]
    // SAFETY: no other thread can be reading the limit.
    let _ = unsafe { git2::opts::set_cache_object_limit(ObjectType::Tree, LARGEST_CACHED_TREE) };
}

fn open(dir: &Path) -> Result<Repository> {
    let shown = dir.display();
    // `Repository::discover` would forget the checkout of a git directory that lies elsewhere.
    let git =
        Repository::open_ext(dir, RepositoryOpenFlags::CROSS_FS, [""; 0]).map_err(|error| match error.code() {
            ErrorCode::NotFound => Problem::new(
                format!("{shown} is not in a git repository"),
                "Run this inside one, name one with --root, or start one with `git init`.",
            ),
            _ => Problem::new(
                format!("cannot open the repository at {shown}: {}", error.message()),
                "Mend that with `git config`, or work in a fresh clone.",
            ),
        })?;
    if git.workdir().is_none() {
        refuse!("{shown} is a bare repository", "Use one of its worktrees as --root.");
    }
    // Or git2 would look for attributes in the user's index, which it cannot read when split or sparse.
    git.set_index(&mut Index::new_ext(git.object_format())?)?;
    Ok(git)
}

/// Where the repository says that a linked worktree is.
fn recorded_checkout(admin: &Path) -> Option<PathBuf> {
    let pointer = admin.join(as_path(std::fs::read(admin.join("gitdir")).ok()?.trim_ascii_end()));
    pointer.parent().map(Path::to_owned)
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn shown(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}

/// `path` with `.` and `..` worked out, unless it leaves the repository.
fn without_dots(path: &Path) -> Option<PathBuf> {
    use std::path::Component;
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            _ => return None,
        }
    }
    Some(plain)
}

/// Paths for git's `-z --stdin`.
fn nul_separated(paths: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_ref(), b"\0"].concat()).collect()
}

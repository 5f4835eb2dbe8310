//! A directory's content as a git tree, by our own walk.
//!
//! Git's own ways trust an index and settings that the directory's writer controls, and miss an edit that keeps a
//! file's size and time. This walk compares change times in nanoseconds with an index that only we write.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use git2::{Index, IndexEntry, IndexTime, Repository, StatusOptions};

use super::blobs::Reader;
use super::delta::{Delta, SUBMODULE, SYMLINK, Side};
use super::submodules::stat_cache_of;
use super::{Repo, Worktree, as_path, nul_separated, shown};
use crate::model::{Code, CommitId, Hash, Reason, TreeId};
use crate::process::{Fenced, Kind, Status, check_space};
use crate::{Context, Result};

const LARGEST_FILE: u64 = 256 << 20;
const MOST_BYTES: u64 = 1 << 30;
const MOST_NEW_FILES: usize = 50_000;

pub struct Capture {
    pub tree: TreeId,
    /// What the tree lacks of the directory.
    pub obstacles: Vec<Reason>,
    pub ignored: Vec<String>,
}

impl Repo {
    pub fn snapshot(&self, worktree: &Worktree) -> Result<Capture> {
        let mut walk = Walk::new(self, &worktree.dir, &worktree.stat_cache(), &worktree.base)?;
        (walk.may_open_submodules, walk.furnished) = (worktree.by_hand, &worktree.furnished);
        walk.run(true)?;
        walk.refuse_copies_of(&worktree.private_files);
        let edits = walk.edits(&worktree.base)?;
        let Walk { mut index, mut obstacles, mut ignored, .. } = walk;
        for (path, side) in edits {
            let is_stored = match side {
                None => index.remove(as_path(&path), 0).is_ok(),
                Some(side) if side.mode == SYMLINK && is_gitmodules(&path) => false,
                Some(side) => index.add(&entry(path.clone(), side, None)).is_ok(),
            };
            if !is_stored {
                obstacles.push(unsupported(&path, "has a name that git does not allow"));
            }
        }
        for (before, after) in worktree.setups.iter().rev() {
            for Delta { path, old, new } in self.deltas(Some(&self.tree(before)?), &self.tree(after)?)? {
                match (index.get_path(as_path(&path), 0).as_ref().map(Side::of) == new, old) {
                    (true, Some(old)) => index.add(&entry(path, old, None))?,
                    (true, None) => index.remove(as_path(&path), 0)?,
                    (false, _) => {}
                }
            }
        }
        obstacles.sort_by(|a, b| a.path.cmp(&b.path));
        ignored.sort();
        Ok(Capture { tree: TreeId::new(index.write_tree_to(&self.git)?), obstacles, ignored })
    }

    /// The files of `commit` that are no longer as they were checked out in `dir`.
    pub fn modified(
        &self,
        dir: &Path,
        stat_cache: &Path,
        commit: &CommitId,
        attributes: &CommitId,
    ) -> Result<Vec<String>> {
        let mut walk = Walk::new(self, dir, stat_cache, commit)?;
        walk.run(false)?;
        let edited: Vec<_> = walk.edits(attributes)?.iter().map(|(path, _)| shown(path)).collect();
        Ok(edited.into_iter().chain(walk.obstacles.into_iter().filter_map(|reason| reason.path)).collect())
    }
}

pub(super) fn entry(path: Vec<u8>, side: Side, status: Option<Status>) -> IndexEntry {
    let time = |(seconds, nanoseconds): (i64, u32)| IndexTime::new(seconds as i32, nanoseconds);
    IndexEntry {
        ctime: time(status.map_or((0, 0), |status| status.changed)),
        mtime: time(status.map_or((0, 0), |status| status.modified)),
        dev: 0,
        ino: status.map_or(0, |status| status.inode as u32),
        mode: side.mode,
        uid: status.map_or(0, |status| status.owner.0),
        gid: status.map_or(0, |status| status.owner.1),
        file_size: status.map_or(0, |status| status.size as u32),
        id: side.id,
        flags: 0,
        flags_extended: 0,
        path,
    }
}

pub(super) fn is_untouched(cached: &IndexEntry, status: Status, cached_at: IndexTime) -> bool {
    let now = entry(Vec::new(), Side::of(cached), Some(status));
    let stamp = |entry: &IndexEntry| (entry.ctime, entry.mtime, entry.ino, entry.file_size);
    stamp(cached) == stamp(&now) && cached.ctime < cached_at
}

fn unsupported(path: &[u8], predicate: &str) -> Reason {
    Reason::at(Code::UnsupportedFile, &shown(path), predicate)
}

/// Git takes no link by this name, in any spelling that some file system would read as the same.
fn is_gitmodules(path: &[u8]) -> bool {
    shown(path).to_lowercase().split(['/', '\\']).any(|name| {
        let name = name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
        name == ".gitmodules" || name.starts_with("gitmod~") || name.starts_with("gi7eba~")
    })
}

/// A path's new content, or its deletion.
type Edit = (Vec<u8>, Option<Side>);

struct Walk<'a> {
    repo: &'a Repo,
    root: &'a Path,
    stat_cache: PathBuf,
    dir: Fenced,
    index: Index,
    /// A file stamped at or after this could have changed again within the same tick of the clock.
    cached_at: IndexTime,
    /// Tracked files that the walk has not met yet.
    unseen: HashMap<Vec<u8>, IndexEntry>,
    tracked_dirs: HashSet<Vec<u8>>,
    may_open_submodules: bool,
    furnished: &'a [String],
    with_untracked: bool,

    /// Files that are new or may have changed, with what they were.
    suspects: Vec<(Vec<u8>, Status, Option<IndexEntry>)>,
    moved_submodules: Vec<Edit>,
    obstacles: Vec<Reason>,
    ignored: Vec<String>,
}

impl<'a> Walk<'a> {
    fn new(repo: &'a Repo, root: &'a Path, stat_cache: &Path, commit: &CommitId) -> Result<Self> {
        let dir = Fenced::open(root).cannot(format_args!("read {}", root.display()))?;
        let mut index = Index::open_ext(stat_cache, repo.git.object_format())?;
        let cached_at = match stat_cache.metadata() {
            Ok(metadata) => IndexTime::new(metadata.mtime() as i32, metadata.mtime_nsec() as u32),
            Err(_) => index.read_tree(&repo.tree(commit)?).map(|()| IndexTime::new(0, 0))?,
        };
        let unseen: HashMap<_, _> = index.iter().map(|entry| (entry.path.clone(), entry)).collect();
        let mut tracked_dirs = HashSet::new();
        for path in unseen.keys() {
            for end in (0..path.len()).rev().filter(|&at| path[at] == b'/') {
                if tracked_dirs.contains(&path[..end]) {
                    break;
                }
                tracked_dirs.insert(path[..end].to_vec());
            }
        }
        Ok(Self {
            repo,
            root,
            stat_cache: stat_cache.to_owned(),
            dir,
            index,
            cached_at,
            unseen,
            tracked_dirs,
            may_open_submodules: false,
            furnished: &[],
            with_untracked: false,
            suspects: Vec::new(),
            moved_submodules: Vec::new(),
            obstacles: Vec::new(),
            ignored: Vec::new(),
        })
    }

    /// Walks level by level, so that an ignored directory is never entered.
    fn run(&mut self, with_untracked: bool) -> Result<()> {
        self.with_untracked = with_untracked;
        let mut dirs = vec![Vec::new()];
        let mut new_files = 0;
        while !dirs.is_empty() {
            let mut untracked = Vec::new();
            while let Some(dir) = dirs.pop() {
                self.visit(&dir, &mut dirs, &mut untracked);
            }
            if !with_untracked {
                break;
            }
            for (path, status) in self.not_ignored(untracked)? {
                let (parent, name) = path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1));
                if name == b".git" {
                    self.obstacles
                        .push(unsupported(parent, "is a git repository of its own; remove its .git, or ignore it"));
                } else if name.eq_ignore_ascii_case(b".git") || name.eq_ignore_ascii_case(b"git~1") {
                    self.obstacles.push(unsupported(&path, "has a name that git does not allow"));
                } else if status.kind == Kind::Directory {
                    dirs.push(path);
                } else if new_files < MOST_NEW_FILES {
                    new_files += 1;
                    self.suspects.push((path, status, None));
                } else {
                    let predicate = format!("is one of more than {MOST_NEW_FILES} new files; remove or ignore them");
                    self.obstacles.push(Reason::at(Code::TooLarge, &shown(&path), &predicate));
                    self.suspects.retain(|(_, _, before)| before.is_some());
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn visit(&mut self, dir: &[u8], dirs: &mut Vec<Vec<u8>>, untracked: &mut Vec<(Vec<u8>, Status)>) {
        let prefix = if dir.is_empty() { Vec::new() } else { [dir, b"/"].concat() };
        let entries = self.dir.list(as_path(dir)).unwrap_or_else(|error| {
            self.obstacles.push(unsupported(&prefix, &format!("cannot be read: {error}")));
            self.unseen.retain(|path, _| !path.starts_with(&prefix));
            Vec::new()
        });
        for (name, status) in entries.into_iter().filter(|(name, _)| !(dir.is_empty() && name == b".git")) {
            let path = [&prefix[..], &name].concat();
            let tracked_mode = self.unseen.get(&path).map(|entry| entry.mode);
            match (status.kind, tracked_mode) {
                (Kind::Directory, Some(SUBMODULE)) => self.visit_submodule(path),
                (Kind::Directory, _) if self.tracked_dirs.contains(&path) => dirs.push(path),
                (Kind::Special, None) if name != b".gitignore" && name != b".gitattributes" => {}
                (Kind::Special, _) => {
                    self.unseen.remove(&path);
                    self.obstacles.push(unsupported(&path, "is not a file, a directory or a link"));
                }
                (_, None) if self.furnished.iter().any(|it| it.as_bytes() == path) => self.ignored.push(shown(&path)),
                (Kind::Directory, _) | (_, None) => untracked.push((path, status)),
                (_, Some(_)) => {
                    let before = self.unseen.remove(&path);
                    if !before.as_ref().is_some_and(|before| is_untouched(before, status, self.cached_at)) {
                        self.suspects.push((path, status, before));
                    }
                }
            }
        }
    }

    fn visit_submodule(&mut self, path: Vec<u8>) {
        let recorded = self.unseen.remove(&path).map(|entry| entry.id);
        let is_empty = self.dir.list(as_path(&path)).is_ok_and(|entries| entries.is_empty());
        if is_empty || recorded.is_some_and(|commit| self.is_as_filled(as_path(&path), commit).unwrap_or(false)) {
            return;
        }
        // Its own commits and branches go when the worktree does.
        self.ignored.push(format!("{}/.git", shown(&path)));
        let clean_head = || {
            let submodule = Repository::open(self.root.join(as_path(&path))).ok()?;
            let is_clean = submodule.statuses(Some(StatusOptions::new().include_untracked(true))).ok()?.is_empty();
            submodule.refname_to_id("HEAD").ok().filter(|_| is_clean)
        };
        match self.may_open_submodules.then(clean_head).flatten() {
            None => {
                self.obstacles.push(unsupported(&path, "is a submodule with edits inside, which a diff cannot hold"))
            }
            head if head == recorded => {}
            Some(id) => self.moved_submodules.push((path, Some(Side { mode: SUBMODULE, id }))),
        }
    }

    /// Whether the submodule at `path` holds just the files of `commit`, with no repository of its own.
    fn is_as_filled(&self, path: &Path, commit: git2::Oid) -> Result<bool> {
        let Some(copy) = self.repo.submodule(path, commit)? else { return Ok(false) };
        let (copy, dir) = (copy.keeping_nothing()?, self.root.join(path));
        let (stat_cache, commit) = (stat_cache_of(&dir, commit, &self.stat_cache), CommitId::new(commit));
        if self.dir.status(&path.join(".git"))?.is_some() {
            return Ok(false);
        }
        let mut walk = Walk::new(&copy, &dir, &stat_cache, &commit)?;
        walk.run(self.with_untracked)?;
        Ok(walk.edits(&commit)?.is_empty() && walk.obstacles.is_empty())
    }

    /// Asks git, since git2 overlooks a nested rule that takes back its parent's.
    fn not_ignored(&mut self, mut paths: Vec<(Vec<u8>, Status)>) -> Result<Vec<(Vec<u8>, Status)>> {
        // Git would wait for ever on a rules file that is a pipe.
        let unreadable = self.obstacles.iter().filter_map(|it| it.path.as_ref()?.strip_suffix(".gitignore"));
        let dirs: Vec<_> = unreadable.filter(|dir| dir.is_empty() || dir.ends_with('/')).map(str::to_owned).collect();
        for (path, _) in paths.extract_if(.., |(path, _)| dirs.iter().any(|dir| shown(path).starts_with(dir))) {
            self.obstacles.push(unsupported(&path, "is under a .gitignore that cannot be read"));
        }
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        // The prefix keeps a name that starts with a colon from being read as pathspec magic.
        let input = nul_separated(paths.iter().map(|(path, _)| [b"./", &path[..]].concat()));
        let git =
            self.repo.cli()?.in_dir(self.root).var("GIT_DIR", self.repo.git.path()).var("GIT_WORK_TREE", self.root);
        let report = git.args(["check-ignore", "--no-index", "-z", "--stdin"]).input(&input)?.run_allowing(&[0, 1])?;
        let ignored: HashSet<_> = report.split(|&byte| byte == 0).filter_map(|path| path.strip_prefix(b"./")).collect();
        self.ignored.extend(ignored.iter().map(|path| shown(path)));
        paths.retain(|(path, _)| !ignored.contains(&path[..]));
        Ok(paths)
    }

    /// The user's ignored files stay out of a change under any name, unless the base has their very content.
    fn refuse_copies_of(&mut self, private: &[(u64, Hash)]) {
        let is_copy = |path: &[u8], size: u64| {
            let mut content = Vec::new();
            self.dir.file(as_path(path)).and_then(|file| file.take(size).read_to_end(&mut content)).ok()?;
            let id =
                git2::Oid::hash_object_ext(git2::ObjectType::Blob, &content, self.repo.git.object_format()).ok()?;
            Some(private.contains(&(size, Hash::of(&content))) && self.index.iter().all(|entry| entry.id != id))
        };
        let copies = self.suspects.extract_if(.., |(path, Status { size, .. }, _)| {
            *size > 0 && private.iter().any(|(known, _)| known == size) && is_copy(path, *size) == Some(true)
        });
        let predicate = "is a copy of one of the user's ignored files; remove or ignore it";
        self.obstacles.extend(copies.map(|(path, ..)| unsupported(&path, predicate)));
    }

    /// Stores the suspects, and returns what really changed. Deletions come first, to make room.
    fn edits(&mut self, attributes: &CommitId) -> Result<Vec<Edit>> {
        let mut edits: Vec<Edit> = self.unseen.drain().map(|(path, _)| (path, None)).collect();
        edits.sort_by(|a, b| a.0.cmp(&b.0));
        edits.append(&mut self.moved_submodules);
        // Small files first, so that a limit costs as little of the work as it can.
        self.suspects.sort_by_key(|(_, status, _)| status.size);
        let paths: Vec<_> = self.suspects.iter().map(|(path, ..)| &path[..]).collect();
        let reader = Reader::new(self.repo, &self.dir, attributes, &paths)?;
        let mut new_bytes = 0;
        for (path, status, before) in &self.suspects {
            let growth =
                if before.as_ref().is_some_and(|it| u64::from(it.file_size) == status.size) { 0 } else { status.size };
            new_bytes += growth;
            if growth > LARGEST_FILE || (growth > 0 && new_bytes > MOST_BYTES) {
                let predicate = "is past the limit of 256 MiB for a file or 1 GiB for a change; remove or ignore it";
                self.obstacles.push(Reason::at(Code::TooLarge, &shown(path), predicate));
                continue;
            }
            let before = before.as_ref().map(Side::of);
            match reader.store(path, status.kind, before) {
                Ok(side) if Some(side) == before => {}
                Ok(side) => edits.push((path.clone(), Some(side))),
                Err(problem) if problem.is_lack_of_space() => return Err(problem),
                Err(problem) => {
                    // An obstacle is the builder's to remove, and a full disk is not.
                    check_space(self.repo.git.commondir())?;
                    self.obstacles.push(unsupported(path, &format!("cannot be stored: {}", problem.cause)));
                }
            }
        }
        Ok(edits)
    }
}

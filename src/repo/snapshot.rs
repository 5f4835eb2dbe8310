//! A directory's content as a git tree, by our own walk.
//!
//! Git's own ways trust an index and settings that the directory's writer controls, and miss an edit that keeps a
//! file's size and time. This walk compares change times in nanoseconds with an index that only we write.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use git2::{Index, Repository, StatusOptions};

use super::blobs::Reader;
use super::delta::{DIRECTORY, Delta, LARGEST_FILE, SUBMODULE, SYMLINK, Side};
use super::edits::{Edit, side_at};
use super::staged::Staged;
use super::stat_cache::{StatCache, entry};
use super::submodules::stat_cache_of;
use super::{Repo, Upper, Worktree, as_path, nul_separated, shown};
use crate::model::{Code, CommitId, Hash, Reason, TreeId};
use crate::os::{Kind, SafeDir, Status, check_space, in_parallel};
use crate::{Context, Result};

const MOST_BYTES: u64 = 1 << 30;
const MOST_NEW_FILES: usize = 50_000;
/// New or ignored, outside the ignored directories. Each is held in memory until git has said which it is.
const MOST_UNTRACKED: usize = 500_000;

pub struct Capture {
    pub tree: TreeId,
    /// What the tree lacks of the directory.
    pub obstacles: Vec<Reason>,
    pub ignored: Vec<String>,
}

impl Repo {
    pub fn snapshot(&self, worktree: &Worktree) -> Result<Capture> {
        let mut walk = Walk::new(self, &worktree.dir, &worktree.stat_cache(), &worktree.base)?;
        walk.worktree = Some(worktree);
        walk.run(true)?;
        walk.refuse_copies_of(&worktree.private_files);
        let mut edits = walk.edits(&worktree.base)?;
        let Walk { mut obstacles, mut ignored, staged, .. } = walk;
        // An index takes no name that git would refuse.
        let mut names = Index::new_ext(self.git.object_format())?;
        let mut is_allowed = |path: &[u8], side: Side| {
            !(side.mode == SYMLINK && is_gitmodules(path))
                && names.add(&entry(path.to_owned(), side, None)).and_then(|()| names.remove(as_path(path), 0)).is_ok()
        };
        let refused = edits.extract_if(.., |(path, side)| side.is_some_and(|side| !is_allowed(path, side)));
        obstacles.extend(refused.map(|(path, _)| unsupported(&path, "has a name that git does not allow")));
        let base = self.tree(&worktree.base)?;
        let mut tree = self.edited(Some(&base), &edits)?;
        if self.may_have_staged_modes(worktree) {
            let staged = staged.map_or_else(|| self.staged_in(worktree), Ok)?;
            tree = self.edited(Some(&tree), &self.staged_modes(&staged, &base, &tree)?)?;
        }
        // No ref keeps a tree that has a credential, so git may have pruned it.
        let is_stored =
            |(before, after): &&(TreeId, TreeId)| self.has_tree(before.as_str()) && self.has_tree(after.as_str());
        for (before, after) in worktree.setups.iter().rev().filter(is_stored) {
            let mut wrote = self.deltas(Some(&self.tree(before)?), &self.tree(after)?)?;
            wrote.retain(|delta| side_at(&tree, &delta.path).filter(|side| side.mode != DIRECTORY) == delta.new);
            let undoing: Vec<_> = wrote.into_iter().map(|Delta { path, old, .. }| (path, old)).collect();
            tree = self.edited(Some(&tree), &undoing)?;
        }
        obstacles.sort_by(|a, b| a.path.cmp(&b.path));
        ignored.sort();
        Ok(Capture { tree: TreeId::new(tree.id()), obstacles, ignored })
    }

    /// The files of `commit` that are no longer as they were checked out in `dir`, which may be only an `upper` layer.
    pub fn modified(
        &self,
        dir: &Path,
        upper: Option<&Upper>,
        stat_cache: &Path,
        commit: &CommitId,
        attributes: &CommitId,
    ) -> Result<Vec<String>> {
        let mut walk = Walk::new(self, dir, stat_cache, commit)?;
        if let Some(upper) = upper {
            walk.pass_over(walk.cache.all());
            for file in upper.answers_for(&walk.dir, &walk.cache) {
                walk.seen[file] = false.into();
            }
        }
        walk.run(false)?;
        let edited: Vec<_> = walk.edits(attributes)?.iter().map(|(path, _)| shown(path)).collect();
        Ok(edited.into_iter().chain(walk.obstacles.into_iter().filter_map(|reason| reason.path)).collect())
    }

    /// Whether `dir` still has the files of `commit` as they were checked out, and nothing else.
    pub fn is_intact(&self, dir: &Path, stat_cache: &Path, commit: &CommitId) -> Result<bool> {
        let mut walk = Walk::new(self, dir, stat_cache, commit)?;
        walk.run(true)?;
        Ok(walk.untracked_count.load(Relaxed) == 0 && walk.edits(commit)?.is_empty() && walk.obstacles.is_empty())
    }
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

/// A path, how it is now, and its place in the stat cache if it is tracked.
type Found = (Vec<u8>, Status, Option<usize>);

struct Walk<'a> {
    repo: &'a Repo,
    root: &'a Path,
    stat_cache: PathBuf,
    dir: SafeDir,
    cache: StatCache,
    /// For each tracked file, whether it is accounted for. The others have been deleted.
    seen: Vec<AtomicBool>,
    untracked_count: AtomicUsize,
    /// Absent for a throwaway checkout.
    worktree: Option<&'a Worktree>,
    /// Read when first needed.
    staged: Option<Staged>,
    with_untracked: bool,

    /// Files that are new or may have changed.
    suspects: Vec<Found>,
    moved_submodules: Vec<Edit>,
    obstacles: Vec<Reason>,
    ignored: Vec<String>,
}

impl<'a> Walk<'a> {
    fn new(repo: &'a Repo, root: &'a Path, stat_cache: &Path, commit: &CommitId) -> Result<Self> {
        let dir = SafeDir::open(root).cannot(format_args!("read {}", root.display()))?;
        let cache = repo.stat_cache(stat_cache, commit)?;
        Ok(Self {
            repo,
            root,
            stat_cache: stat_cache.to_owned(),
            dir,
            seen: cache.all().map(|_| false.into()).collect(),
            cache,
            untracked_count: 0.into(),
            worktree: None,
            staged: None,
            with_untracked: false,
            suspects: Vec::new(),
            moved_submodules: Vec::new(),
            obstacles: Vec::new(),
            ignored: Vec::new(),
        })
    }

    fn pass_over(&self, files: Range<usize>) {
        for seen in self.seen[files].iter() {
            seen.store(true, Relaxed);
        }
    }

    /// Walks level by level, so that an ignored directory is never entered.
    fn run(&mut self, with_untracked: bool) -> Result<()> {
        self.with_untracked = with_untracked;
        let mut dirs = vec![Vec::new()];
        let mut new_files = 0;
        while !dirs.is_empty() {
            let mut untracked = Vec::new();
            while !dirs.is_empty() {
                let level = std::mem::take(&mut dirs);
                for (prefix, found) in level.iter().zip(self.sift(&level)) {
                    self.visit(prefix, found, &mut dirs, &mut untracked)?;
                }
            }
            if self.untracked_count.load(Relaxed) > MOST_UNTRACKED {
                self.give_up(
                    untracked.last().map_or(b".", |(path, _)| path),
                    &format!("{MOST_UNTRACKED} untracked paths; remove them, or ignore their directory"),
                );
                return Ok(());
            }
            // In batches, so that git is not asked about more than it takes to pass the limit.
            while !untracked.is_empty() {
                let batch = untracked.split_off(untracked.len().saturating_sub(MOST_NEW_FILES + 1));
                for (path, status) in self.not_ignored(batch)? {
                    let (parent, name) =
                        path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1));
                    if name == b".git" {
                        self.obstacles
                            .push(unsupported(parent, "is a git repository of its own; remove its .git, or ignore it"));
                    } else if name.eq_ignore_ascii_case(b".git") || name.eq_ignore_ascii_case(b"git~1") {
                        self.obstacles.push(unsupported(&path, "has a name that git does not allow"));
                    } else if status.kind == Kind::Directory {
                        dirs.push([&path[..], b"/"].concat());
                    } else if new_files < MOST_NEW_FILES {
                        new_files += 1;
                        self.suspects.push((path, status, None));
                    } else {
                        self.give_up(&path, &format!("{MOST_NEW_FILES} new files; remove or ignore them"));
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }

    /// Leaves out every new file.
    fn give_up(&mut self, path: &[u8], limit: &str) {
        self.obstacles.push(Reason::at(Code::TooLarge, &shown(path), &format!("is one of more than {limit}")));
        self.suspects.retain(|(_, _, before)| before.is_some());
    }

    /// What each of `dirs` holds but untouched files. Each is a prefix of the paths in it.
    fn sift(&self, dirs: &[Vec<u8>]) -> Vec<io::Result<Vec<Found>>> {
        let Self { dir, cache, seen, untracked_count, with_untracked, .. } = self;
        in_parallel(dirs, |prefix| {
            let inside = cache.under(prefix);
            let mut path = prefix.clone();
            let mut found = Vec::new();
            let scanned = dir.scan(as_path(prefix), |name, status| {
                path.truncate(prefix.len());
                path.extend(name);
                let file = cache.find(&path, inside.clone());
                let is_wanted = match file {
                    Some(file) if status.kind != Kind::Directory && cache.is_untouched(file, status) => {
                        return seen[file].store(true, Relaxed);
                    }
                    Some(_) => true,
                    None if status.kind == Kind::Directory && !cache.within(&path).is_empty() => true,
                    None => {
                        *with_untracked && path != b".git" && untracked_count.fetch_add(1, Relaxed) < MOST_UNTRACKED
                    }
                };
                found.extend(is_wanted.then(|| (path.clone(), status, file)));
            });
            scanned.map(|()| found)
        })
    }

    fn visit(
        &mut self,
        prefix: &[u8],
        found: io::Result<Vec<Found>>,
        dirs: &mut Vec<Vec<u8>>,
        untracked: &mut Vec<(Vec<u8>, Status)>,
    ) -> Result<()> {
        let found = found.unwrap_or_else(|error| {
            self.obstacles.push(unsupported(prefix, &format!("cannot be read: {error}")));
            self.pass_over(self.cache.under(prefix));
            Vec::new()
        });
        for (path, status, file) in found {
            let is_rules = matches!(&path[prefix.len()..], b".gitignore" | b".gitattributes");
            match (status.kind, file) {
                (Kind::Directory, Some(file)) if self.cache.mode(file) == SUBMODULE => {
                    self.pass_over(file..file + 1);
                    self.visit_submodule(path, self.cache.side(file)?.id);
                }
                (Kind::Directory, None) if !self.cache.within(&path).is_empty() => {
                    dirs.push([&path[..], b"/"].concat())
                }
                (Kind::Special, None) if !is_rules => {}
                (Kind::Special, _) => {
                    file.inspect(|&file| self.pass_over(file..file + 1));
                    self.obstacles.push(unsupported(&path, "is not a file, a directory or a link"));
                }
                (_, None) if self.is_furnished(&path) => self.ignored.push(shown(&path)),
                (Kind::Directory, _) | (_, None) => untracked.extend(self.with_untracked.then_some((path, status))),
                (_, Some(file)) => {
                    self.pass_over(file..file + 1);
                    self.suspects.push((path, status, Some(file)));
                }
            }
        }
        Ok(())
    }

    fn is_furnished(&self, path: &[u8]) -> bool {
        self.worktree.is_some_and(|worktree| worktree.supplied.iter().any(|it| it.as_bytes() == path))
    }

    fn visit_submodule(&mut self, path: Vec<u8>, recorded: git2::Oid) {
        let is_empty = self.dir.list(as_path(&path)).is_ok_and(|entries| entries.is_empty());
        if is_empty || self.is_as_filled(as_path(&path), recorded).unwrap_or(false) {
            return;
        }
        // Its own commits and branches go when the worktree does.
        self.ignored.push(format!("{}/.git", shown(&path)));
        let clean_head = || {
            let submodule = Repository::open(self.root.join(as_path(&path))).ok()?;
            let is_clean = submodule.statuses(Some(StatusOptions::new().include_untracked(true))).ok()?.is_empty();
            submodule.refname_to_id("HEAD").ok().filter(|_| is_clean)
        };
        match self.worktree.is_some_and(|it| it.by_hand).then(clean_head).flatten() {
            None => {
                self.obstacles.push(unsupported(&path, "is a submodule with edits inside, which a diff cannot hold"))
            }
            Some(head) if head == recorded => {}
            Some(id) => self.moved_submodules.push((path, Some(Side { mode: SUBMODULE, id }))),
        }
    }

    /// Whether the submodule at `path` holds just the files of `commit`, with no repository of its own.
    fn is_as_filled(&self, path: &Path, commit: git2::Oid) -> Result<bool> {
        let Some(copy) = self.repo.submodule(path, commit)? else { return Ok(false) };
        let copy = copy.keeping_nothing()?;
        let dir = self.root.join(path);
        let stat_cache = stat_cache_of(&dir, commit, &self.stat_cache);
        let commit = CommitId::new(commit);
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
        let report = self.check_ignore(&paths)?;
        let mut ignored: HashSet<_> =
            report.split(|&byte| byte == 0).filter_map(|path| path.strip_prefix(b"./")).collect();
        if let Some(worktree) = self.worktree.filter(|_| self.staged.is_none() && !ignored.is_empty()) {
            self.staged = Some(self.repo.staged_in(worktree)?);
        }
        // As after `git add --force`.
        for (path, status) in &paths {
            if self.staged.as_ref().is_some_and(|staged| staged.reaches(path, status.kind)) {
                ignored.remove(&path[..]);
            }
        }
        self.ignored.extend(ignored.iter().map(|path| shown(path)));
        paths.retain(|(path, _)| !ignored.contains(&path[..]));
        Ok(paths)
    }

    /// What `git check-ignore` says of `paths`. Each step of a change takes a snapshot, and most find nothing new.
    fn check_ignore(&self, paths: &[(Vec<u8>, Status)]) -> Result<Vec<u8>> {
        // The prefix keeps a name that starts with a colon from being read as pathspec magic.
        let input = nul_separated(paths.iter().map(|(path, _)| [b"./", &path[..]].concat()));
        let ask = || {
            let git = self.repo.cli()?.in_dir(self.root).var("GIT_DIR", self.repo.git.path());
            let git = git.var("GIT_WORK_TREE", self.root).args(["check-ignore", "--no-index", "-z", "--stdin"]);
            git.input(&input)?.run_allowing(&[0, 1])
        };
        let dirs: BTreeSet<_> = paths.iter().flat_map(|(path, _)| as_path(path).ancestors().skip(1)).collect();
        let rules: Vec<_> = dirs.into_iter().map(|dir| self.dir.status(&dir.join(".gitignore")).ok()).collect();
        let are_dirs: Vec<_> = paths.iter().map(|(_, status)| u8::from(status.kind == Kind::Directory)).collect();
        self.repo.env.recently_if_ok(("ignored", self.root, Hash::of(&input), Hash::of(are_dirs), rules), ask)
    }

    /// The user's ignored files stay out of a change under any name, unless the base has their very content.
    fn refuse_copies_of(&mut self, private: &[(u64, Hash)]) {
        let is_copy = |path: &[u8], size: u64| {
            let mut content = Vec::new();
            self.dir.file(as_path(path)).and_then(|file| file.take(size).read_to_end(&mut content)).ok()?;
            let id =
                git2::Oid::hash_object_ext(git2::ObjectType::Blob, &content, self.repo.git.object_format()).ok()?;
            let is_in_base = || self.cache.all().any(|file| self.cache.side(file).is_ok_and(|side| side.id == id));
            Some(private.contains(&(size, Hash::of(&content))) && !is_in_base())
        };
        let copies = self.suspects.extract_if(.., |(path, Status { size, .. }, _)| {
            *size > 0 && private.iter().any(|(known, _)| known == size) && is_copy(path, *size) == Some(true)
        });
        let predicate = "is a copy of one of the user's ignored files; remove or ignore it";
        self.obstacles.extend(copies.map(|(path, ..)| unsupported(&path, predicate)));
    }

    /// Stores the suspects, and returns what really changed.
    fn edits(&mut self, attributes: &CommitId) -> Result<Vec<Edit>> {
        let deleted = self.cache.all().filter(|&file| !self.seen[file].load(Relaxed));
        let mut edits: Vec<Edit> = deleted.map(|file| (self.cache.path(file).to_owned(), None)).collect();
        edits.append(&mut self.moved_submodules);
        // Small files first, so that a limit costs as little of the work as it can.
        self.suspects.sort_by_key(|(_, status, _)| status.size);
        let paths: Vec<_> = self.suspects.iter().map(|(path, ..)| &path[..]).collect();
        let reader = Reader::new(self.repo, &self.dir, attributes, &paths)?;
        let mut new_bytes = 0;
        for (path, status, before) in &self.suspects {
            let growth = if before.is_some_and(|file| u64::from(self.cache.size(file)) == status.size) {
                0
            } else {
                status.size
            };
            new_bytes += growth;
            let before = before.map(|file| self.cache.side(file)).transpose()?;
            let is_too_large = growth > LARGEST_FILE || (growth > 0 && new_bytes > MOST_BYTES);
            let stored = match before {
                _ if is_too_large => Ok(None),
                Some(before) if status.size > LARGEST_FILE => reader.recognise(path, status.kind, before),
                _ => reader.store(path, status.kind, before).map(Some),
            };
            match stored {
                Ok(None) => {
                    let predicate =
                        "is past the limit of 256 MiB for a file or 1 GiB for a change; remove or ignore it";
                    self.obstacles.push(Reason::at(Code::TooLarge, &shown(path), predicate));
                }
                Ok(side) if side == before => {}
                Ok(side) => edits.push((path.clone(), side)),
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

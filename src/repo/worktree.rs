//! A change's worktree: making it, saving what is in it, moving its base and removing it.

use std::fs;
use std::path::{Path, PathBuf};

use super::checkout::in_the_way;
use super::delta::SUBMODULE;
use super::{Repo, as_path};
use crate::model::{Adoption, Change, ChangeName, CommitId, Hash, Sync, TreeId};
use crate::os::{HostCommand, Kind, SafeDir, check_space, remove_tree};
use crate::sandbox::SandboxDirs;
use crate::{Context, Result, refuse, text};

#[derive(Clone)]
pub struct Worktree {
    pub name: ChangeName,
    pub dir: PathBuf,
    pub private: PathBuf,
    pub base: CommitId,
    pub target: String,
    pub by_hand: bool,
    /// With one, `dir` and `private` are never made.
    pub adoption: Option<Adoption>,
    pub setups: Vec<(TreeId, TreeId)>,
    pub supplied: Vec<String>,
    pub private_files: Vec<(u64, Hash)>,
    /// What its builder's git may refer to, beyond the base.
    pub own_commits: Vec<CommitId>,
}

impl Worktree {
    /// Beside the directory of worktrees: the one for ignored files that were taken out of them.
    pub const RESCUED: &str = "kept";

    pub fn of(change: &Change) -> Self {
        let spec = change.spec.clone();
        Self {
            name: spec.name,
            dir: spec.worktree,
            private: spec.private,
            base: change.base.clone(),
            target: spec.target,
            by_hand: spec.kind.is_by_hand(),
            adoption: spec.kind.adoption().cloned(),
            setups: change.workspace.setups.clone(),
            supplied: change.workspace.supplied.clone(),
            private_files: change.workspace.private_files.clone(),
            own_commits: spec.seed.into_iter().chain(change.workspace.recent_snapshots.iter().cloned()).collect(),
        }
    }

    /// Named after the base, so that it can never be read against another.
    pub fn stat_cache(&self) -> PathBuf {
        self.stat_cache_for(&self.base)
    }

    pub(super) fn stat_cache_for(&self, base: &CommitId) -> PathBuf {
        self.private.join(format!("index-{base}"))
    }

    /// Whether its files are there, and are not half made or half removed.
    pub fn is_whole(&self) -> bool {
        self.dir.is_dir() && !self.partial_mark().exists()
    }

    /// Until [`Self::mark_whole`], what its directory lacks is nobody's deletion.
    pub fn mark_partial(&self) -> Result<()> {
        let mark = self.partial_mark();
        let made = fs::create_dir_all(mark.with_file_name("")).and_then(|()| fs::write(&mark, ""));
        made.cannot(format_args!("write {}", mark.display()))
    }

    pub fn mark_whole(&self) -> Result<()> {
        match fs::remove_file(self.partial_mark()) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn partial_mark(&self) -> PathBuf {
        // No name has this mark, so it cannot be another change's directory.
        self.private.with_added_extension("+partial")
    }

    pub fn dirs(&self) -> SandboxDirs {
        let commits = [&self.base].into_iter().chain(&self.own_commits).cloned().collect();
        SandboxDirs { work: self.dir.clone(), commits, ..SandboxDirs::within(&self.private) }
    }

    /// The paths that are someone's work, and that `capture` does not hold.
    pub fn beyond(&self, capture: super::Capture) -> impl Iterator<Item = String> {
        let ignored = capture.ignored.into_iter().filter(|_| self.by_hand);
        capture.obstacles.into_iter().filter_map(|reason| reason.path).chain(ignored)
    }

    /// Holds git directories that were taken out of use.
    pub fn aside_dir(&self) -> PathBuf {
        self.private.join("aside")
    }

    /// A new place in [`Self::aside_dir`] for the git directory that `owner` had.
    pub fn place_aside(&self, owner: &str) -> Result<PathBuf> {
        fs::create_dir_all(self.aside_dir())?;
        let prefix = format!("{:.60}-", slug::slugify(owner));
        Ok(tempfile::Builder::new().prefix(&prefix).tempdir_in(self.aside_dir())?.keep().join("dot-git"))
    }

    /// Every `.git` below the top.
    pub fn nested_git(&self) -> Result<Vec<PathBuf>> {
        let safe_dir = SafeDir::open(&self.dir).cannot(format_args!("read {}", self.dir.display()))?;
        let mut pending = vec![PathBuf::new()];
        let mut found = Vec::new();
        while let Some(dir) = pending.pop() {
            // Git needs only to pass through a directory, so one that cannot be listed or changed must be opened up.
            safe_dir.unlock(&dir)?;
            for (name, status) in safe_dir.list(&dir)? {
                let path = dir.join(as_path(&name));
                if name != b".git" {
                    pending.extend((status.kind == Kind::Directory).then_some(path));
                } else if dir != Path::new("") {
                    found.push(path);
                }
            }
        }
        Ok(found)
    }

    /// Moves out each nested `.git` but the user's own, since their git would obey its settings. Says so if it did.
    pub fn disarm(&self, users_own: &[PathBuf]) -> Result<Option<String>> {
        let mut nested = self.nested_git()?;
        nested.retain(|path| !users_own.contains(path));
        let safe_dir = SafeDir::open(&self.dir)?;
        for path in &nested {
            let _ = safe_dir.unlock(path); // Only a directory needs it.
            safe_dir.move_out(path, &self.place_aside(&path.with_file_name("").to_string_lossy())?)?;
        }
        let moved = text::listed(nested.iter().map(|path| path.to_string_lossy()));
        Ok((!moved.is_empty())
            .then(|| format!("moved nested git directories to {}: {moved}", self.aside_dir().display())))
    }
}

impl Repo {
    /// With a `seed`, its files are then made those of that commit.
    pub fn add_worktree(&self, worktree: &Worktree, seed: Option<&CommitId>) -> Result<()> {
        fs::create_dir_all(&worktree.private)?;
        let _ = fs::remove_file(worktree.stat_cache());
        self.register(worktree)?;
        self.check_out(&worktree.base, &worktree.base, &worktree.dir, &worktree.stat_cache())?;
        if let Some(seed) = seed {
            let deltas = self.deltas(Some(&self.tree(&worktree.base)?), &self.tree(seed)?)?;
            self.rewrite(&worktree.dir, &deltas, seed, &worktree.base)?;
        }
        self.fill_agents_submodules(worktree)?;
        self.point_git_at_base(worktree, seed.map(|seed| self.tree_of(seed)).transpose()?.as_ref())
    }

    /// Those of a hand-made change stay empty, since `git submodule update` needs them so.
    fn fill_agents_submodules(&self, worktree: &Worktree) -> Result<()> {
        if worktree.by_hand {
            Ok(())
        } else {
            self.fill_submodules(&worktree.base, &worktree.dir, &worktree.stat_cache())
        }
    }

    pub(super) fn cli_for(&self, admin: &Path) -> Result<HostCommand> {
        Ok(self.cli()?.var("GIT_DIR", admin))
    }

    /// Makes `git diff` show the change, to the user outside the sandbox and to the builder inside.
    /// `written` is what its files have been made, if that is not the base.
    fn point_git_at_base(&self, worktree: &Worktree, written: Option<&TreeId>) -> Result<()> {
        let admin = self.admin_dir(worktree)?;
        if let Some(admin) = &admin {
            fs::copy(worktree.stat_cache(), admin.join("index"))?;
            let is_there =
                fs::read_to_string(admin.join("HEAD")).is_ok_and(|head| head.trim() == worktree.base.as_str());
            if !is_there {
                self.cli_for(admin)?.args(["update-ref", "--no-deref", "HEAD", worktree.base.as_str()]).run()?;
            }
        }
        self.make_private_git(&worktree.dirs(), &worktree.base, &worktree.stat_cache())?;
        let git_dir = if worktree.by_hand { admin } else { Some(worktree.dirs().part(SandboxDirs::GIT)) };
        match written.zip(git_dir) {
            Some((tree, git_dir)) => self.stage_what_files_lack(worktree, &self.tree(tree)?, &git_dir.join("index")),
            None => Ok(()),
        }
    }

    pub(super) fn head_of(&self, admin: &Path) -> Result<CommitId> {
        // A detached HEAD needs no git to read it, unless the refs are in a table.
        let head = fs::read_to_string(admin.join("HEAD")).unwrap_or_default();
        match self.oid(head.trim()) {
            Ok(id) if id.to_string() == head.trim() => Ok(CommitId::new(id)),
            _ => Ok(CommitId::new(self.cli_for(admin)?.args(["rev-parse", "HEAD"]).text()?)),
        }
    }

    /// Keeps what the user committed or staged in the worktree, which only its own HEAD and index hold.
    pub fn keep_hand_work(&self, worktree: &Worktree) -> Result<()> {
        let Some(admin) = self.admin_dir(worktree)? else { return Ok(()) };
        let head = self.head_of(&admin)?;
        // Git has not been used there.
        let index = fs::read(admin.join("index")).ok();
        if head == worktree.base && index.is_some() && index == fs::read(worktree.stat_cache()).ok() {
            return Ok(());
        }
        // What the user has taken in from the target needs no search.
        let shared = self.tip(&worktree.target).and_then(|tip| self.merge_bases(&tip, &head)).unwrap_or_default().pop();
        let base = shared.as_ref().unwrap_or(&worktree.base);
        if head != worktree.base {
            self.keep(&worktree.name, "head", &head, base)?;
        }
        // An index in the middle of a merge has no tree; its sides are commits already.
        let staged = self.cli_for(&admin)?.arg("write-tree").text().ok().map(TreeId::new);
        if staged.is_none() {
            check_space(&admin)?;
        }
        match staged.filter(|staged| self.tree_of(&head).is_ok_and(|tree| tree != *staged)) {
            Some(staged) => {
                self.keep(&worktree.name, "staged", &self.draft_commit(&staged, &head, "Staged work")?, base)
            }
            None => Ok(()),
        }
    }

    /// The messages of the user's own commits in `change` that `onto` lacks, oldest first.
    pub fn hand_written_messages(&self, change: &Change, onto: &CommitId) -> Result<Vec<String>> {
        let worktree = &Worktree::of(change);
        let mut messages = change.workspace.commit_messages.clone();
        let head = match &worktree.adoption {
            Some(adoption) => self.head_of_adopted(adoption)?,
            None => self.admin_dir(worktree)?.map(|admin| self.head_of(&admin)).transpose()?,
        };
        let Some(head) = head.filter(|head| *head != change.base) else { return Ok(messages) };
        let log = |revisions: Vec<String>| -> Result<Vec<String>> {
            let git = self.cli()?.args(["log", "-z", "--no-show-signature", "--format=%B", "--reverse", "--no-merges"]);
            let log = git.args(revisions).args(["--not", change.base.as_str(), onto.as_str(), "--"]).text()?;
            Ok(log.split('\0').map(str::trim).filter(|message| !message.is_empty()).map(str::to_owned).collect())
        };
        let dropped = match &change.workspace.dropped[..] {
            [] => Vec::new(),
            commits => log(commits.iter().map(ToString::to_string).collect())?,
        };
        let mut own = log(vec![head.to_string()])?;
        own.retain(|message| !dropped.contains(message) && !change.workspace.commit_messages.contains(message));
        messages.extend(own);
        Ok(messages)
    }

    /// The files that writing the merge would overwrite, and that the saved snapshot does not hold.
    pub fn in_the_way_of(&self, worktree: &Worktree, sync: &Sync) -> Result<Vec<String>> {
        let deltas = self.deltas(Some(&self.tree(&sync.saved)?), &self.tree(&sync.merged)?)?;
        in_the_way(&SafeDir::open(&worktree.dir)?, &deltas)
    }

    /// Refuses a merge that would overwrite files that the saved snapshot does not hold.
    pub fn check_room_for(&self, worktree: &Worktree, sync: &Sync) -> Result<()> {
        let deltas = self.deltas(Some(&self.tree(&sync.saved)?), &self.tree(&sync.merged)?)?;
        let victims = text::listed(self.in_the_way_of(worktree, sync)?);
        if !victims.is_empty() {
            refuse!(
                "the merge would overwrite ignored files in the worktree: {victims}",
                "Move them away and try again."
            );
        }
        // Left at its old commit, it would turn the target's move of it into a move back.
        let moved = deltas.iter().filter(|delta| delta.old.is_some_and(|old| old.mode == SUBMODULE));
        if let Some(path) = moved.map(|it| as_path(&it.path)).find(|path| worktree.dir.join(path).join(".git").exists())
        {
            let path = path.display();
            refuse!(
                "the merge moves the submodule {path}, which is checked out in the worktree",
                "There, run `git submodule deinit {path}`. Then sync again, and `git submodule update --init`."
            );
        }
        Ok(())
    }

    /// Writes the merge into the worktree and moves its base. Safe to repeat.
    pub fn apply_sync(&self, worktree: Worktree, sync: &Sync) -> Result<()> {
        let deltas = self.deltas(Some(&self.tree(&sync.saved)?), &self.tree(&sync.merged)?)?;
        // The snapshot would not have been taken if they held anything but their old commit.
        let moved_submodules =
            deltas.iter().filter(|it| !worktree.by_hand && it.old.is_some_and(|old| old.mode == SUBMODULE));
        for path in moved_submodules.map(|delta| as_path(&delta.path)) {
            if SafeDir::open(&worktree.dir)?.status(path)?.is_some_and(|status| status.kind == Kind::Directory) {
                remove_tree(&worktree.dir.join(path))?;
            }
        }
        self.rewrite(&worktree.dir, &deltas, &sync.merged, &sync.onto)?;

        self.carry_stat_cache_over(&worktree, &sync.onto)?;
        let moved = Worktree { base: sync.onto.clone(), ..worktree };
        self.fill_agents_submodules(&moved)?;
        self.point_git_at_base(&moved, Some(&sync.merged))
    }

    /// Leaves the worktree with the files of `tree` alone. What it held, ignored files apart, is kept under a ref.
    pub fn reset(&self, worktree: &Worktree, tree: &TreeId) -> Result<()> {
        let capture = self.snapshot(worktree)?;
        let safe_dir = SafeDir::open(&worktree.dir)?;
        let before = self.draft_commit(&capture.tree, &worktree.base, "Before a reset")?;
        self.keep(&worktree.name, "reset", &before, &worktree.base)?;
        for path in capture.ignored.iter().map(Path::new) {
            match safe_dir.status(path)?.map(|status| status.kind) {
                Some(Kind::Directory) => remove_tree(&worktree.dir.join(path))?,
                _ => safe_dir.remove(path)?,
            }
        }
        let deltas = self.deltas(Some(&self.tree(&capture.tree)?), &self.tree(tree)?)?;
        self.rewrite(&worktree.dir, &deltas, tree, &worktree.base)
    }

    /// Removes its files and git's record of it, and leaves the builder's home.
    pub fn remove_checkout(&self, worktree: &Worktree) -> Result<()> {
        self.remove_with(worktree, None)
    }

    pub fn remove_worktree(&self, worktree: &Worktree) -> Result<()> {
        self.remove_with(worktree, Some(&worktree.private))?;
        worktree.mark_whole()
    }

    /// The checkout goes last, so that while anything is left, it is.
    fn remove_with(&self, worktree: &Worktree, private: Option<&PathBuf>) -> Result<()> {
        self.unregister(worktree)?;
        for dir in private.into_iter().chain([&worktree.dir]) {
            remove_tree(dir).cannot(format_args!("remove {}", dir.display()))?;
        }
        Ok(())
    }
}

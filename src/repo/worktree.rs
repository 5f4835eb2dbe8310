//! A change's worktree: making it, saving what is in it, moving its base and removing it.

use std::fs;
use std::path::{Path, PathBuf};

use super::checkout::in_the_way;
use super::delta::SUBMODULE;
use super::{Repo, as_path, recorded_checkout};
use crate::model::{Adoption, Change, ChangeName, CommitId, Hash, Sync, TreeId};
use crate::process::{Fenced, Kind, Room, Tool, check_space, remove_tree};
use crate::{Context, Result, refuse, text};

pub struct Worktree {
    pub name: ChangeName,
    pub dir: PathBuf,
    pub private: PathBuf,
    pub base: CommitId,
    pub by_hand: bool,
    /// With one, `dir` and `private` are never made.
    pub adoption: Option<Adoption>,
    pub setups: Vec<(TreeId, TreeId)>,
    pub furnished: Vec<String>,
    pub private_files: Vec<(u64, Hash)>,
}

impl Worktree {
    pub fn of(change: &Change) -> Self {
        let spec = change.spec.clone();
        Self {
            name: spec.name,
            dir: spec.worktree,
            private: spec.private,
            base: change.base.clone(),
            by_hand: spec.by_hand,
            adoption: spec.adoption,
            setups: change.setups.clone(),
            furnished: change.furnished.clone(),
            private_files: change.private_files.clone(),
        }
    }

    /// Named after the base, so that it can never be read against another.
    pub fn stat_cache(&self) -> PathBuf {
        self.private.join(format!("index-{}", self.base))
    }

    pub fn room(&self) -> Room {
        Room { work: self.dir.clone(), ..Room::within(&self.private) }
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
        let fenced = Fenced::open(&self.dir).cannot(format_args!("read {}", self.dir.display()))?;
        let (mut pending, mut found) = (vec![PathBuf::new()], Vec::new());
        while let Some(dir) = pending.pop() {
            // Git needs only to pass through a directory, so one that cannot be listed or changed must be opened up.
            fenced.unlock(&dir)?;
            for (name, status) in fenced.list(&dir)? {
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
        let fenced = Fenced::open(&self.dir)?;
        for path in &nested {
            let _ = fenced.unlock(path); // Only a directory needs it.
            fenced.move_out(path, &self.place_aside(&path.with_file_name("").to_string_lossy())?)?;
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
        let git = self.cli()?.args(["-c", "core.sparseCheckout=false", "worktree", "add", "--quiet", "--detach"]);
        let git = git.args(["--no-checkout", "--lock", "--reason", "remove it with `supervisor change rm`"]);
        git.arg(&worktree.dir).arg(worktree.base.as_str()).run().cannot("make the worktree")?;
        self.check_out(&worktree.base, &worktree.base, &worktree.dir, &worktree.stat_cache())?;
        if let Some(seed) = seed {
            let deltas = self.deltas(Some(&self.tree(&worktree.base)?), &self.tree(seed)?)?;
            self.rewrite(&worktree.dir, &deltas, seed, &worktree.base)?;
        }
        self.fill_agents_submodules(worktree)?;
        self.point_git_at_base(worktree)
    }

    /// Those of a hand-made change stay empty, since `git submodule update` needs them so.
    fn fill_agents_submodules(&self, worktree: &Worktree) -> Result<()> {
        if worktree.by_hand {
            Ok(())
        } else {
            self.fill_submodules(&worktree.base, &worktree.dir, &worktree.stat_cache())
        }
    }

    /// Found from the repository's side: the worktree's own `.git` is not to be trusted.
    pub(super) fn admin_dir(&self, worktree: &Worktree) -> Result<Option<PathBuf>> {
        if worktree.adoption.is_some() {
            return Ok(None);
        }
        let is_its = |admin: &PathBuf| {
            recorded_checkout(admin).is_some_and(|dir| dir.canonicalize().unwrap_or(dir) == worktree.dir)
        };
        // Git names it after the checkout where it can, which spares reading all the others.
        let usual = self.common_dir()?.join("worktrees").join(worktree.dir.file_name().unwrap_or_default());
        // One that names no checkout was cut short in the making or the removing.
        let half_made =
            Some(usual.clone()).filter(|it| it.is_dir() && fs::read(it.join("gitdir")).unwrap_or_default().is_empty());
        Ok([usual].into_iter().chain(self.admin_dirs()?).find(is_its).or(half_made))
    }

    fn cli_for(&self, admin: &Path) -> Result<Tool> {
        Ok(self.cli()?.var("GIT_DIR", admin))
    }

    /// Makes `git diff` show the change, to the user outside the sandbox and to the builder inside.
    fn point_git_at_base(&self, worktree: &Worktree) -> Result<()> {
        if let Some(admin) = self.admin_dir(worktree)? {
            fs::copy(worktree.stat_cache(), admin.join("index"))?;
            self.cli_for(&admin)?.args(["update-ref", "--no-deref", "HEAD", worktree.base.as_str()]).run()?;
        }
        self.make_private_git(&worktree.room(), &worktree.base, &worktree.stat_cache())
    }

    /// Keeps `commit` for good, under a ref that is no branch.
    pub fn keep(&self, name: &ChangeName, label: &str, commit: &CommitId) -> Result<()> {
        let reference = format!("refs/supervisor-history/{name}/{label}-{commit:.12}");
        self.git
            .reference(&reference, self.oid(commit)?, true, label)
            .map(drop)
            .cannot(format_args!("write {reference}"))
    }

    pub fn keep_stack(&self, run: &crate::model::StreamId, top: &CommitId) -> Result<()> {
        let reference = format!("refs/supervisor/{run}");
        self.git
            .reference(&reference, self.oid(top)?, true, "stack")
            .map(drop)
            .cannot(format_args!("write {reference}"))
    }

    pub fn keep_snapshot(&self, name: &ChangeName, commit: &CommitId) -> Result<()> {
        self.keep(name, "snapshot", commit)?;
        let reference = format!("refs/supervisor/{name}");
        self.git
            .reference(&reference, self.oid(commit)?, true, "snapshot")
            .map(drop)
            .cannot(format_args!("write {reference}"))
    }

    fn head_of(&self, admin: &Path) -> Result<CommitId> {
        Ok(CommitId::new(self.cli_for(admin)?.args(["rev-parse", "HEAD"]).text()?))
    }

    /// Keeps what the user committed or staged in the worktree, which only its own HEAD and index hold.
    pub fn keep_hand_work(&self, worktree: &Worktree) -> Result<()> {
        let Some(admin) = self.admin_dir(worktree)? else { return Ok(()) };
        let head = self.head_of(&admin)?;
        if head != worktree.base {
            self.keep(&worktree.name, "head", &head)?;
        }
        // An index in the middle of a merge has no tree; its sides are commits already.
        let staged = self.cli_for(&admin)?.arg("write-tree").text().ok().map(TreeId::new);
        if staged.is_none() {
            check_space(&admin)?;
        }
        match staged.filter(|staged| self.tree_of(&head).is_ok_and(|tree| tree != *staged)) {
            Some(staged) => self.keep(&worktree.name, "staged", &self.draft_commit(&staged, &head, "Staged work")?),
            None => Ok(()),
        }
    }

    /// The messages of the user's own commits in the worktree that `onto` lacks, oldest first.
    pub fn hand_written_messages(&self, worktree: &Worktree, onto: &CommitId) -> Result<Vec<String>> {
        let head = match &worktree.adoption {
            Some(adoption) => self.head_of_adopted(adoption)?,
            None => self.admin_dir(worktree)?.map(|admin| self.head_of(&admin)).transpose()?,
        };
        let Some(head) = head else { return Ok(Vec::new()) };
        let git = self.cli()?.args(["log", "-z", "--no-show-signature", "--format=%B", "--reverse", "--no-merges"]);
        let log = git.args([head.as_str(), "--not", worktree.base.as_str(), onto.as_str(), "--"]).text()?;
        Ok(log.split('\0').map(str::trim).filter(|message| !message.is_empty()).map(str::to_owned).collect())
    }

    /// Refuses a merge that would overwrite files that the saved snapshot does not hold.
    pub fn check_room_for(&self, worktree: &Worktree, sync: &Sync) -> Result<()> {
        let deltas = self.deltas(Some(&self.tree(&sync.saved)?), &self.tree(&sync.merged)?)?;
        let victims = text::listed(in_the_way(&Fenced::open(&worktree.dir)?, &deltas)?);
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
            if Fenced::open(&worktree.dir)?.status(path)?.is_some_and(|status| status.kind == Kind::Directory) {
                remove_tree(&worktree.dir.join(path))?;
            }
        }
        self.rewrite(&worktree.dir, &deltas, &sync.merged, &sync.onto)?;

        let old_cache = worktree.stat_cache();
        let moved = Worktree { base: sync.onto.clone(), ..worktree };
        let draft = moved.private.join("index-draft");
        let _ = fs::remove_file(&draft);
        let cached_at = fs::copy(&old_cache, &draft).and(old_cache.metadata()).and_then(|it| it.modified());
        self.write_index(&moved.base, &draft)?;
        // The cache's age says which of its entries can be trusted, so rewriting must not make it younger.
        fs::File::open(&draft)?.set_modified(cached_at.unwrap_or(std::time::UNIX_EPOCH))?;
        fs::rename(draft, moved.stat_cache())?;
        self.fill_agents_submodules(&moved)?;
        self.point_git_at_base(&moved)
    }

    /// Leaves the worktree with the files of `tree` alone. What it held, ignored files apart, is kept under a ref.
    pub fn reset(&self, worktree: &Worktree, tree: &TreeId) -> Result<()> {
        let (capture, fenced) = (self.snapshot(worktree)?, Fenced::open(&worktree.dir)?);
        self.keep(&worktree.name, "reset", &self.draft_commit(&capture.tree, &worktree.base, "Before a reset")?)?;
        for path in capture.ignored.iter().map(Path::new) {
            match fenced.status(path)?.map(|status| status.kind) {
                Some(Kind::Directory) => remove_tree(&worktree.dir.join(path))?,
                _ => fenced.remove(path)?,
            }
        }
        let deltas = self.deltas(Some(&self.tree(&capture.tree)?), &self.tree(tree)?)?;
        self.rewrite(&worktree.dir, &deltas, tree, &worktree.base)
    }

    /// The checkout goes last, so that while anything is left, it is.
    pub fn remove_worktree(&self, worktree: &Worktree) -> Result<()> {
        let admin = self.admin_dir(worktree)?;
        // Without this file git overlooks the rest.
        admin.iter().for_each(|admin| _ = fs::remove_file(admin.join("gitdir")));
        for dir in admin.iter().chain([&worktree.private, &worktree.dir]) {
            remove_tree(dir).cannot(format_args!("remove {}", dir.display()))?;
        }
        Ok(())
    }
}

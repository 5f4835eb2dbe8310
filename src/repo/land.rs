//! Moving a branch by compare-and-swap, with its checkout. Either both move or neither does.
//!
//! The checkout's index is locked throughout. Its files go first, then the index, and the branch last: `git commit`
//! reads them in the other order, so it never finds the new branch with the old index, and so never reverts a landing.

use std::collections::HashSet;
use std::fs;
use std::io::{Read, Write};
use std::path::PathBuf;

use git2::RepositoryState;

use super::blobs::Reader;
use super::checkout::in_the_way;
use super::delta::{Delta, SUBMODULE, Side};
use super::locks::{DURABLY, IndexLock, RefTransaction, wait_for_release};
use super::{Repo, as_path, shown};
use crate::model::{CommitId, Landing};
use crate::os::{HostCommand, Kind, SafeDir, check_space};
use crate::{Context, Problem, Result, refuse, text};

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Landed,
    /// Someone else moved the branch first.
    Overtaken,
    /// Nothing has moved.
    Undone(Problem),
}

/// Bytes held during a landing, and given up to undo it, in case the disk has filled.
const SPARE: usize = 256 << 10;
/// A write that is cut short ends at a multiple of this.
const BLOCK: usize = 512;

/// A checkout that has the landing's branch.
struct Follower {
    checkout: Repo,
    lock: IndexLock,
}

impl Follower {
    /// Fast-forwards the files, keeping local changes to other paths. The index to match is left as a draft.
    fn write_files(&self, from: &CommitId, to: &CommitId) -> Result<()> {
        let draft = self.lock.draft()?;
        let git = || -> Result<HostCommand> {
            Ok(self.checkout.cli()?.var("GIT_INDEX_FILE", &draft).args(DURABLY).within(HostCommand::LONG_TIME_LIMIT))
        };
        let refreshed = git()?.args(["update-index", "--ignore-submodules", "--refresh"]).run_allowing(&[0, 1]);
        let read_tree = git()?.args(["read-tree", "-m", "-u", from.as_str(), to.as_str()]);
        refreshed.and_then(|_| read_tree.run()).map(drop).map_err(|problem| {
            let cause = format!("the checkout {} cannot follow: {}", self.checkout.root.display(), problem.cause);
            Problem::new(
                cause,
                "Mend that and land again, or use `supervisor land CHANGE --branch NAME`. Nothing has moved.",
            )
        })
    }

    /// Whether its index has gone ahead to the landing.
    fn has_moved(&self, landing: &Landing) -> Result<bool> {
        let staged = self.checkout.staged_against(&landing.commit)?;
        Ok(self.checkout.deltas_of(landing)?.iter().all(|delta| !staged.contains(&delta.path)))
    }
}

impl Repo {
    /// Refuses a landing that would disturb the user's work. Changes nothing.
    pub fn check_landing(&self, landing: &Landing) -> Result<()> {
        let branch = &landing.branch;
        if landing.new_branch {
            return self.check_new_branch(branch);
        }
        let common = self.common_dir()?;
        for git_dir in self.admin_dirs()?.chain([common]) {
            for marker in ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"] {
                let subject = fs::read_to_string(git_dir.join(marker)).unwrap_or_default();
                if subject.trim_end().trim_start_matches("refs/heads/") == branch {
                    refuse!("{branch} is being rebased or bisected", "Finish or abort that, then land again.");
                }
            }
        }
        self.followers(landing)?.iter().try_for_each(|checkout| checkout.check_files(landing))
    }

    pub fn check_new_branch(&self, branch: &str) -> Result<()> {
        if !git2::Branch::name_is_valid(branch).unwrap_or(false) {
            refuse!("`{branch}` cannot be the name of a branch", "Choose another, like `fix/login`.");
        }
        if self.find_tip(branch)?.is_some() {
            refuse!("the branch `{branch}` exists already", "Choose another name, or delete that branch first.");
        }
        Ok(())
    }

    /// After an error the landing is half made, and needs [`Self::settle`].
    pub fn land(&self, landing: &Landing) -> Result<Outcome> {
        // A switch to the branch may be under way, and its checkout would then be left behind.
        if !landing.new_branch && self.current_branch()?.as_ref() != Some(&landing.branch) {
            wait_for_release(&self.git.path().join("index.lock"));
        }
        match self.lock_followers(landing) {
            Ok(followers) => self.advance(landing, Some(&landing.onto).filter(|_| !landing.new_branch), &followers),
            Err(problem) => Ok(Outcome::Undone(problem)),
        }
    }

    /// Completes a landing that was interrupted, or undoes it.
    pub fn settle(&self, landing: &Landing) -> Result<Outcome> {
        let Landing { branch, onto, commit, .. } = landing;
        self.clear_locks_of(landing, &self.followers(landing)?)?;
        // Taking the locks also clears those that we left.
        let followers = self.lock_followers(landing);
        let Some(tip) = self.find_tip(branch)? else { return Ok(Outcome::Overtaken) };
        if tip != *onto && tip != *commit {
            return Ok(if self.contains(&tip, commit)? { Outcome::Landed } else { Outcome::Overtaken });
        }
        let followers = match followers {
            Ok(followers) => followers,
            // The user's own git has the checkout by now, so no lock of ours was left, and nothing was half written.
            Err(_) if tip == *commit => return Ok(Outcome::Landed),
            Err(problem) => return Ok(Outcome::Undone(problem)),
        };
        let mut has_begun = tip == *commit;
        let mut is_behind = tip == *onto;
        for follower in &followers {
            follower.checkout.take_back_files(landing)?;
            has_begun |= follower.has_moved(landing)?;
            is_behind |= !follower.checkout.pending(landing)?.is_empty();
        }
        match (has_begun, is_behind) {
            (true, true) => self.advance(landing, Some(&tip), &followers),
            (true, false) => Ok(Outcome::Landed),
            (false, _) => Ok(Outcome::Undone(Problem::new("the landing was interrupted", "Land again."))),
        }
    }

    fn lock_followers(&self, landing: &Landing) -> Result<Vec<Follower>> {
        let lock = |checkout| IndexLock::take(&checkout).map(|lock| Follower { checkout, lock });
        self.followers(landing)?.into_iter().map(lock).collect()
    }

    /// Moves `followers`, and then the branch from `tip`. Or else leaves all of them where the landing started.
    fn advance(&self, landing: &Landing, tip: Option<&CommitId>, followers: &[Follower]) -> Result<Outcome> {
        let Landing { branch, onto, commit, .. } = landing;
        let spare =
            tempfile::tempfile_in(self.git.commondir()).and_then(|mut it| it.write_all(&[0; SPARE]).map(|()| it));
        // The user may have been at work since the first look, for days if the landing was interrupted.
        let checked = followers.iter().try_for_each(|follower| follower.checkout.check_files(landing));
        let has_written = checked.is_ok();
        let failure = match checked.and_then(|()| self.move_together(landing, tip, followers)) {
            Ok(Outcome::Landed) => return Ok(Outcome::Landed),
            failure => failure,
        };
        drop(spare);
        let tip_now = self.find_tip(branch)?;
        if tip_now.as_ref() == Some(commit) && tip != Some(commit) {
            // Git failed after it had moved the branch, which is the last step.
            return Ok(Outcome::Landed);
        }
        for follower in followers.iter().filter(|_| has_written) {
            follower.lock.discard_draft();
            let restored = match follower.has_moved(landing)? {
                true => follower.write_files(commit, onto).and_then(|()| follower.lock.publish_draft()),
                false => follower.checkout.take_back_files(landing),
            };
            restored.map_err(|problem| check_space(&follower.checkout.root).err().unwrap_or(problem))?;
        }
        if tip_now.as_ref() != tip {
            return Ok(Outcome::Overtaken);
        }
        if tip == Some(commit) {
            RefTransaction::prepare(self, branch, tip, onto)?.commit()?;
        }
        Ok(failure.unwrap_or_else(Outcome::Undone))
    }

    fn move_together(&self, landing: &Landing, tip: Option<&CommitId>, followers: &[Follower]) -> Result<Outcome> {
        let Landing { branch, onto, commit, .. } = landing;
        for follower in followers {
            follower.write_files(onto, commit)?;
        }
        // From a follower, so that git locks its HEAD as well.
        let place = followers.first().map_or(self, |follower| &follower.checkout);
        let transaction = RefTransaction::prepare(place, branch, tip, commit)?;
        // `git switch --create` needs no lock on the index.
        let followers_now = self.followers(landing)?;
        if !followers_now.iter().map(Repo::root).eq(followers.iter().map(|follower| follower.checkout.root())) {
            return Ok(Outcome::Overtaken);
        }
        for follower in followers {
            follower.lock.publish_draft()?;
        }
        transaction.commit().map(|()| Outcome::Landed)
    }

    /// The checkouts that have the landing's branch.
    fn followers(&self, Landing { branch, new_branch, .. }: &Landing) -> Result<Vec<Repo>> {
        if *new_branch {
            return Ok(Vec::new());
        }
        let listing = self.cli()?.args(["worktree", "list", "--porcelain", "-z"]).run()?;
        let mut dirs = Vec::new();
        let mut dir = PathBuf::new();
        for field in listing.split(|&byte| byte == 0) {
            if let Some(path) = field.strip_prefix(b"worktree ") {
                dir = as_path(path).to_owned();
            } else if field == format!("branch refs/heads/{branch}").as_bytes() && dir.join(".git").exists() {
                dirs.push(dir.clone());
            }
        }
        // Git lists the main checkout wrongly when its git directory lies elsewhere, as a submodule's does.
        if self.current_branch()?.as_ref() == Some(branch) && !dirs.contains(&self.root) {
            dirs.push(self.root.clone());
        }
        dirs.iter().map(|dir| Repo::around(dir, &self.env)?.keeping_nothing()).collect()
    }

    fn listed_paths(&self, command: &[&str]) -> Result<HashSet<Vec<u8>>> {
        Ok(self.cli()?.args(command).run()?.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect())
    }

    fn staged_against(&self, commit: &CommitId) -> Result<HashSet<Vec<u8>>> {
        self.listed_paths(&[
            "diff-index",
            "--cached",
            "-z",
            "--name-only",
            "--ignore-submodules=none",
            commit.as_str(),
            "--",
        ])
    }

    fn deltas_of(&self, Landing { onto, commit, .. }: &Landing) -> Result<Vec<Delta>> {
        self.deltas(Some(&self.tree(onto)?), &self.tree(commit)?)
    }

    /// The landing's paths that this checkout's index still has as they were. Git itself guards the others.
    fn pending(&self, landing: &Landing) -> Result<Vec<Delta>> {
        let staged = self.staged_against(&landing.onto)?;
        Ok(self.deltas_of(landing)?.into_iter().filter(|delta| !staged.contains(&delta.path)).collect())
    }

    fn check_files(&self, landing: &Landing) -> Result<()> {
        let place = self.root.display();
        check_space(&self.root)?;
        if self.git.state() != RepositoryState::Clean {
            refuse!("a merge, rebase or the like is in progress in {place}", "Finish or abort it, then land again.");
        }
        let deltas = self.pending(landing)?;
        let on_disk = self.files_on_disk(&deltas, &landing.onto)?;
        let is_edited =
            |(delta, found): &(&Delta, Option<Side>)| delta.old.is_some() && found.is_some() && *found != delta.old;
        let edited = deltas.iter().zip(on_disk).filter(is_edited).map(|(delta, _)| shown(&delta.path));
        // Git itself would overwrite an ignored file without a word.
        let victims = text::listed(edited.chain(in_the_way(&SafeDir::open(&self.root)?, &deltas)?));
        if !victims.is_empty() {
            refuse!(
                "landing would overwrite your uncommitted work in {place}: {victims}",
                "Commit, stash or move it and land again, or use `supervisor land CHANGE --branch NAME`. Nothing has moved."
            );
        }
        Ok(())
    }

    /// What each path of `deltas` holds now, where it is a file or a link.
    fn files_on_disk(&self, deltas: &[Delta], attributes: &CommitId) -> Result<Vec<Option<Side>>> {
        let dir = SafeDir::open(&self.root)?;
        let reader = Reader::new(self, &dir, attributes, &deltas.iter().map(|it| &it.path[..]).collect::<Vec<_>>())?;
        let read = |delta: &Delta| match dir.status(as_path(&delta.path))?.map(|status| status.kind) {
            None | Some(Kind::Directory) => Ok(None),
            Some(kind) => {
                reader.store(&delta.path, kind, delta.old).map(Some).cannot(format_args!("read {}", shown(&delta.path)))
            }
        };
        deltas.iter().map(read).collect()
    }

    /// Writes anew each of the landing's files that holds only the first blocks of its old or new content.
    fn mend_torn_files(&self, landing: &Landing) -> Result<()> {
        let dir = SafeDir::open(&self.root)?;
        let is_torn = |delta: &Delta| -> Option<bool> {
            let mut file = dir.file(as_path(&delta.path)).ok()?;
            file.metadata().ok().filter(|it| it.len() % BLOCK as u64 == 0)?;
            let mut start = Vec::new();
            file.read_to_end(&mut start).ok()?;
            let sides = [delta.old, delta.new].into_iter().flatten();
            let blobs: Vec<_> = sides.filter_map(|side| self.git.find_blob(side.id).ok()).collect();
            Some(
                blobs.iter().all(|it| it.content() != start) && blobs.iter().any(|it| it.content().starts_with(&start)),
            )
        };
        let commit = &landing.commit;
        let mut deltas = self.deltas_of(landing)?;
        deltas.retain(|delta| is_torn(delta) == Some(true));
        if deltas.is_empty() { Ok(()) } else { self.rewrite(&self.root, &deltas, commit, commit) }
    }

    /// Undoes a half-made switch: files that it wrote or removed, while the index does not know of it.
    fn take_back_files(&self, landing: &Landing) -> Result<()> {
        self.mend_torn_files(landing)?;
        let deltas = self.pending(landing)?;
        let onto = &landing.onto;
        let on_disk = self.files_on_disk(&deltas, &landing.commit)?;
        let removed = self.listed_paths(&["diff-files", "-z", "--name-only", "--diff-filter=D"])?;
        let is_half_made = |(delta, found): &(Delta, Option<Side>)| {
            let is_submodule = [delta.old, delta.new].iter().flatten().any(|side| side.mode == SUBMODULE);
            !is_submodule && if found.is_some() { *found == delta.new } else { removed.contains(&delta.path) }
        };
        let half_made = deltas.into_iter().zip(on_disk).filter(is_half_made);
        let undoing = half_made.map(|(Delta { path, old, .. }, found)| Delta { path, old: found, new: old });
        let (removals, mut restorations): (Vec<_>, Vec<_>) = undoing.partition(|delta| delta.new.is_none());
        self.rewrite(&self.root, &removals, onto, onto)?;
        // Whatever is in the way now is the user's.
        let dir = SafeDir::open(&self.root)?;
        restorations.retain(|delta| in_the_way(&dir, std::slice::from_ref(delta)).is_ok_and(|it| it.is_empty()));
        self.rewrite(&self.root, &restorations, onto, onto)
    }
}

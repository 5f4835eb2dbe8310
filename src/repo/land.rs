//! Moving a branch by compare-and-swap, with its checkout. Either both move or neither does.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;

use git2::RepositoryState;

use super::blobs::Reader;
use super::checkout::in_the_way;
use super::delta::{Delta, SUBMODULE, Side};
use super::{Repo, as_path, shown};
use crate::model::{CommitId, Landing};
use crate::process::{Fenced, Kind, check_space};
use crate::{Context, Problem, Result, refuse, text};

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Landed,
    /// Someone else moved the branch first.
    Overtaken,
    /// Nothing has moved.
    Undone(Problem),
}

/// Git does not otherwise wait for a ref or an index to reach the disk.
const DURABLY: [&str; 2] = ["-c", "core.fsync=all"];
/// Bytes held during a landing, and given up to undo it, in case the disk has filled.
const SPARE: usize = 256 << 10;
/// A write that is cut short ends at a multiple of this.
const BLOCK: usize = 512;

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
        let Landing { branch, onto, commit, new_branch, .. } = landing;
        let expected = Some(onto.clone()).filter(|_| !new_branch);
        let spare =
            tempfile::tempfile_in(self.git.commondir()).and_then(|mut it| it.write_all(&[0; SPARE]).map(|()| it));
        let moved = self.followers(landing).and_then(|checkouts| {
            // This takes the index's lock, so it too has to wait until the landing is on record.
            checkouts.iter().try_for_each(|checkout| checkout.switch(onto, commit, &["--dry-run"]))?;
            self.swap(branch, expected.as_ref(), commit).map(|()| checkouts)
        });
        match moved {
            Ok(checkouts) => self.bring_along(&checkouts, landing, spare.ok()),
            Err(problem) => match self.find_tip(branch)? {
                tip if tip == expected => Ok(Outcome::Undone(problem)),
                Some(tip) if tip == *commit => Err(problem),
                _ => Ok(Outcome::Overtaken),
            },
        }
    }

    /// Completes a landing that was interrupted, or undoes it. Says whether it has landed.
    pub fn settle(&self, landing: &Landing) -> Result<bool> {
        let checkouts = self.followers(landing)?;
        self.clear_locks_of(landing, &checkouts)?;
        let Some(tip) = self.find_tip(&landing.branch)? else { return Ok(false) };
        if tip != landing.commit {
            return self.contains(&tip, &landing.commit);
        }
        let mut behind = Vec::new();
        for checkout in checkouts {
            checkout.take_back_files(landing)?;
            if !checkout.pending(landing)?.is_empty() {
                behind.push(checkout);
            }
        }
        Ok(self.bring_along(&behind, landing, None)? == Outcome::Landed)
    }

    fn swap(&self, branch: &str, from: Option<&CommitId>, to: &CommitId) -> Result<()> {
        let git =
            self.cli()?.args(DURABLY).args(["update-ref", "-m", "supervisor land", &format!("refs/heads/{branch}")]);
        git.args([to.as_str(), from.map_or("", CommitId::as_str)]).run().map(drop).cannot(format_args!("move {branch}"))
    }

    /// Has `checkouts` follow the branch, or else moves it back.
    fn bring_along(&self, checkouts: &[Repo], landing: &Landing, mut spare: Option<File>) -> Result<Outcome> {
        let Landing { branch, onto, commit, .. } = landing;
        let undo = |problem| self.swap(branch, Some(commit), onto).map(|()| Outcome::Undone(problem));
        // The user may have been at work since the first look, for days if the landing was interrupted.
        if let Err(problem) = checkouts.iter().try_for_each(|checkout| checkout.check_files(landing)) {
            drop(spare);
            return undo(problem);
        }
        for (position, checkout) in checkouts.iter().enumerate() {
            let Err(problem) = checkout.switch(onto, commit, &[]) else { continue };
            drop(spare.take());
            // The branch goes back last, since only while it has moved do we know to look at the files.
            let restored = checkout.take_back_files(landing);
            if restored.is_err() {
                check_space(&checkout.root)?;
            }
            let followed = checkouts[..position].iter().try_for_each(|done| done.switch(commit, onto, &[]));
            return undo(restored.and(followed).err().unwrap_or(problem));
        }
        Ok(Outcome::Landed)
    }

    /// The checkouts that have the landing's branch.
    fn followers(&self, Landing { branch, new_branch, .. }: &Landing) -> Result<Vec<Repo>> {
        if *new_branch {
            return Ok(Vec::new());
        }
        let listing = self.cli()?.args(["worktree", "list", "--porcelain", "-z"]).run()?;
        let (mut dirs, mut dir) = (Vec::new(), PathBuf::new());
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

    /// The landing's paths that this checkout's index still has as they were. Git itself guards the others.
    fn pending(&self, Landing { onto, commit, .. }: &Landing) -> Result<Vec<Delta>> {
        let staged = ["diff-index", "--cached", "-z", "--name-only", "--ignore-submodules=none", onto.as_str(), "--"];
        let staged = self.listed_paths(&staged)?;
        let deltas = self.deltas(Some(&self.tree(onto)?), &self.tree(commit)?)?;
        Ok(deltas.into_iter().filter(|delta| !staged.contains(&delta.path)).collect())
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
        let victims = text::listed(edited.chain(in_the_way(&Fenced::open(&self.root)?, &deltas)?));
        if !victims.is_empty() {
            refuse!(
                "landing would overwrite your uncommitted work in {place}: {victims}",
                "Commit, stash or move it and land again, or use `land --branch NAME`. Nothing has moved."
            );
        }
        Ok(())
    }

    /// What each path of `deltas` holds now, where it is a file or a link.
    fn files_on_disk(&self, deltas: &[Delta], attributes: &CommitId) -> Result<Vec<Option<Side>>> {
        let dir = Fenced::open(&self.root)?;
        let reader = Reader::new(self, &dir, attributes, &deltas.iter().map(|it| &it.path[..]).collect::<Vec<_>>())?;
        let read = |delta: &Delta| match dir.status(as_path(&delta.path))?.map(|status| status.kind) {
            None | Some(Kind::Directory) => Ok(None),
            Some(kind) => {
                reader.store(&delta.path, kind, delta.old).map(Some).cannot(format_args!("read {}", shown(&delta.path)))
            }
        };
        deltas.iter().map(read).collect()
    }

    /// Fast-forwards this checkout's index and files, keeping local changes to other paths.
    fn switch(&self, from: &CommitId, to: &CommitId, options: &[&str]) -> Result<()> {
        let git = || self.cli().map(|git| git.args(DURABLY));
        let switched = git()?.args(["update-index", "--ignore-submodules", "--refresh"]).run_allowing(&[0, 1]);
        let read_tree = git()?.args(["read-tree", "-m", "-u"]).args(options).args([from.as_str(), to.as_str()]);
        switched.and_then(|_| read_tree.run()).map(drop).map_err(|problem| {
            let cause = format!("the checkout {} cannot follow: {}", self.root.display(), problem.cause);
            Problem::new(cause, "Mend that and land again, or use `land --branch NAME`. Nothing has moved.")
        })
    }

    /// Writes anew each of the landing's files that holds only the first blocks of its old or new content.
    fn mend_torn_files(&self, Landing { onto, commit, .. }: &Landing) -> Result<()> {
        let dir = Fenced::open(&self.root)?;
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
        let mut deltas = self.deltas(Some(&self.tree(onto)?), &self.tree(commit)?)?;
        deltas.retain(|delta| is_torn(delta) == Some(true));
        if deltas.is_empty() { Ok(()) } else { self.rewrite(&self.root, &deltas, commit, commit) }
    }

    /// Undoes a half-made switch: files that it wrote or removed, while the index does not know of it.
    fn take_back_files(&self, landing: &Landing) -> Result<()> {
        self.mend_torn_files(landing)?;
        let (deltas, onto) = (self.pending(landing)?, &landing.onto);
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
        let dir = Fenced::open(&self.root)?;
        restorations.retain(|delta| in_the_way(&dir, std::slice::from_ref(delta)).is_ok_and(|it| it.is_empty()));
        self.rewrite(&self.root, &restorations, onto, onto)
    }
}

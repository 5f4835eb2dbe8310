//! Moving a branch by compare-and-swap, with its checkout. Either both move or neither does.

use std::fs;
use std::path::{Path, PathBuf};

use git2::RepositoryState;

use super::blobs::Reader;
use super::checkout::in_the_way;
use super::delta::{Delta, SUBMODULE, Side};
use super::{Repo, as_path, shown};
use crate::model::{CommitId, Landing};
use crate::process::{Fenced, Kind};
use crate::{Context, Problem, Result, refuse, text};

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Landed,
    /// Someone else moved the branch first.
    Overtaken,
}

impl Repo {
    /// Refuses a landing that would disturb the user's work. Changes nothing.
    pub fn check_landing(&self, landing: &Landing) -> Result<()> {
        let branch = &landing.branch;
        if landing.new_branch {
            if !git2::Branch::name_is_valid(branch).unwrap_or(false) {
                refuse!("`{branch}` cannot be the name of a branch", "Choose another, like `fix/login`.");
            }
            if self.find_tip(branch)?.is_some() {
                refuse!("the branch `{branch}` exists already", "Choose another name, or delete that branch first.");
            }
            return Ok(());
        }
        let common = self.common_dir()?;
        for git_dir in self.linked_worktrees()?.into_iter().map(|(admin, _)| admin).chain([common]) {
            for marker in ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"] {
                let subject = fs::read_to_string(git_dir.join(marker)).unwrap_or_default();
                if subject.trim_end().trim_start_matches("refs/heads/") == branch {
                    refuse!("{branch} is being rebased or bisected", "Finish or abort that, then land again.");
                }
            }
        }
        self.checkouts_of(branch)?.iter().try_for_each(|checkout| checkout.check_can_follow(landing))
    }

    pub fn land(&self, landing: &Landing) -> Result<Outcome> {
        let Landing { branch, onto, commit, new_branch, .. } = landing;
        let expected = Some(onto.clone()).filter(|_| !new_branch);
        if let Err(problem) = self.swap(branch, expected.as_ref(), commit) {
            return if self.find_tip(branch)? == expected { Err(problem) } else { Ok(Outcome::Overtaken) };
        }
        self.bring_checkouts_along(landing).map(|()| Outcome::Landed)
    }

    /// Completes a landing that was interrupted, or undoes it. Says whether it has landed.
    pub fn settle(&self, landing: &Landing) -> Result<bool> {
        let Some(tip) = self.find_tip(&landing.branch)? else { return Ok(false) };
        if tip != landing.commit {
            return Ok(self.git.graph_descendant_of(self.oid(tip)?, self.oid(&landing.commit)?).unwrap_or(false));
        }
        for checkout in self.checkouts_of(&landing.branch)? {
            checkout.take_back_files(landing)?;
        }
        Ok(self.bring_checkouts_along(landing).is_ok() || self.find_tip(&landing.branch)? == Some(tip))
    }

    fn swap(&self, branch: &str, from: Option<&CommitId>, to: &CommitId) -> Result<()> {
        let git = self.cli()?.args(["update-ref", "-m", "supervisor land", &format!("refs/heads/{branch}")]);
        git.args([to.as_str(), from.map_or("", CommitId::as_str)]).run().map(drop).cannot(format_args!("move {branch}"))
    }

    fn bring_checkouts_along(&self, landing: &Landing) -> Result<()> {
        if landing.new_branch {
            return Ok(());
        }
        let checkouts = self.checkouts_of(&landing.branch)?;
        for (position, checkout) in checkouts.iter().enumerate() {
            if let Err(problem) = checkout.switch(&landing.onto, &landing.commit, &[]) {
                self.swap(&landing.branch, Some(&landing.commit), &landing.onto)?;
                checkout.take_back_files(landing)?;
                checkouts[..position].iter().try_for_each(|done| done.switch(&landing.commit, &landing.onto, &[]))?;
                return Err(problem);
            }
        }
        Ok(())
    }

    fn checkouts_of(&self, branch: &str) -> Result<Vec<Repo>> {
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
        if self.current_branch()?.as_deref() == Some(branch) && !dirs.contains(&self.root) {
            dirs.push(self.root.clone());
        }
        dirs.iter().map(|dir| Repo::around(dir, &self.env)?.keeping_nothing()).collect()
    }

    fn landing_deltas(&self, landing: &Landing) -> Result<Vec<Delta>> {
        self.deltas(Some(&self.tree(&landing.onto)?), &self.tree(&landing.commit)?)
    }

    fn check_can_follow(&self, landing: &Landing) -> Result<()> {
        let place = self.root.display();
        if self.git.state() != RepositoryState::Clean {
            refuse!("a merge, rebase or the like is in progress in {place}", "Finish or abort it, then land again.");
        }
        let deltas = self.landing_deltas(landing)?;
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
        self.switch(&landing.onto, &landing.commit, &["--dry-run"])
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
        let switched =
            self.cli()?.args(["update-index", "-q", "--ignore-submodules", "--refresh"]).run_allowing(&[0, 1]);
        let read_tree = self.cli()?.args(["read-tree", "-m", "-u"]).args(options).args([from.as_str(), to.as_str()]);
        switched.and_then(|_| read_tree.run()).map(drop).map_err(|problem| {
            let cause = format!("the checkout {} cannot follow: {}", self.root.display(), problem.cause);
            Problem::new(cause, "Mend that and land again, or use `land --branch NAME`. Nothing has moved.")
        })
    }

    /// Undoes a half-made switch: files that hold the landing's content, while the index does not know of it.
    fn take_back_files(&self, landing: &Landing) -> Result<()> {
        let differs =
            self.cli()?.args(["diff-index", "--cached", "-z", "--name-only", landing.commit.as_str()]).run()?;
        let not_in_index: std::collections::HashSet<&Path> = differs.split(|&byte| byte == 0).map(as_path).collect();
        let deltas = self.landing_deltas(landing)?;
        let on_disk = self.files_on_disk(&deltas, &landing.commit)?;
        let is_half_made = |(delta, found): &(Delta, Option<Side>)| {
            let is_submodule = [delta.old, delta.new].iter().flatten().any(|side| side.mode == SUBMODULE);
            *found == delta.new && !is_submodule && not_in_index.contains(as_path(&delta.path))
        };
        let half_made = deltas.into_iter().zip(on_disk).filter(is_half_made);
        let undoing: Vec<_> =
            half_made.map(|(Delta { path, old, new }, _)| Delta { path, old: new, new: old }).collect();
        self.rewrite(&self.root, &undoing, &landing.onto, &landing.onto)
    }
}

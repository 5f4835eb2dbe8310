//! How work stands that was made outside our worktrees: an adopted branch, or the commits of an audit.

use std::path::Path;

use super::survey::survey_capture;
use super::{Footing, Project, Survey};
use crate::model::*;
use crate::repo::Repo;
use crate::{Problem, Result, refuse, text};

impl Project {
    /// What the user means by a branch's name or a worktree's path.
    pub fn adoptable(&self, named: &str) -> Result<Adoption> {
        let repo = self.repo()?;
        let branch = named.strip_prefix("refs/heads/").unwrap_or(named);
        if repo.find_tip(branch)?.is_some() {
            let worktree = repo.checkout_of(branch)?.map(|checkout| checkout.root().to_owned());
            return Ok(Adoption { branch: Some(branch.to_owned()), worktree });
        }
        let shown = text::inline(named);
        let dir = Path::new(if named == "HEAD" { "." } else { named }).canonicalize().ok();
        // Any other directory below the top is more likely a mistyped branch.
        let around = dir.as_ref().and_then(|dir| Repo::around(dir, &self.env).ok());
        let Some(around) = around.filter(|it| matches!(named, "." | "HEAD") || Some(it.root()) == dir.as_deref())
        else {
            refuse!(
                "`{shown}` is neither a local branch nor a worktree",
                "Name one from `git branch` or `git worktree list`. For a remote's branch, make a local one first."
            );
        };
        if let Some(name) = self.journal()?.change_at(around.root())? {
            refuse!("`{shown}` is already the worktree of the change {name}", "Run `supervisor verify {name}`.");
        }
        let Some(checkout) = repo.checkout_at(around.root())? else {
            refuse!(
                "`{shown}` is no worktree of this repository",
                "Run this there, or name its repository with --root."
            );
        };
        let branch = checkout.current_branch()?;
        if branch.is_none() && checkout.is_midway() {
            refuse!("a rebase or the like is in progress in `{shown}`", "Finish or abort it, then adopt it.");
        }
        Ok(Adoption { branch, worktree: Some(checkout.root().to_owned()) })
    }

    /// The branch that is checked out here or, if that is the adopted one, in the main checkout.
    pub fn target_for(&self, adoption: &Adoption) -> Result<String> {
        let repo = self.repo()?;
        let mut branches = [repo.current_branch()?, repo.main_branch()?].into_iter().flatten();
        match branches.find(|branch| Some(branch) != adoption.branch.as_ref()) {
            Some(branch) => Ok(branch),
            None => refuse!(
                "no other branch is checked out that {adoption} could land on",
                "Name its target, as in `--target main`."
            ),
        }
    }

    /// The adopted change whose worktree the caller is in.
    pub fn adopted_here(&self) -> Result<Option<ChangeName>> {
        let here = Adoption { branch: self.repo()?.current_branch()?, worktree: Some(self.root.clone()) };
        Ok(self.journal()?.changes()?.into_iter().find(|change| change.adopts(&here)).map(|change| change.name))
    }

    /// Whether what was last seen of an adopted change has reached its target.
    fn was_merged(&self, repo: &Repo, change: &Change) -> Result<bool> {
        match (&change.workspace.snapshot, repo.find_target(&change.spec.target)?) {
            (Some(last), Some(tip)) => repo.has_taken_in(&tip, &last.base, &last.tree),
            _ => Ok(false),
        }
    }

    pub fn branch_status(&self, change: &Change) -> Result<BranchStatus> {
        let Some(adoption) = change.spec.kind.adoption() else { return Ok(BranchStatus::Open) };
        let repo = self.repo()?.keeping_nothing()?;
        let is_in = change.landed().is_some() || self.was_merged(&repo, change)?;
        let Some(head) = repo.head_of_adopted(adoption)? else {
            return Ok(if is_in { BranchStatus::MergedAndDeleted } else { BranchStatus::Deleted });
        };
        let is_as_seen = change.workspace.snapshot.as_ref().map(|last| &last.tree) == Some(&repo.tree_of(&head)?);
        let is_level = repo.find_target(&change.spec.target)?.map_or(Ok(false), |tip| repo.contains(&tip, &head))?;
        Ok(match is_in {
            false => BranchStatus::Open,
            true if is_level => BranchStatus::Merged,
            true if is_as_seen => BranchStatus::Copied,
            true => BranchStatus::Reused,
        })
    }

    /// The snapshot is the tree of its latest commit, since that is what another tool would merge.
    pub(super) fn survey_adopted(
        &self,
        repo: &Repo,
        mut change: Change,
        adoption: &Adoption,
        Footing { tip, onto }: Footing,
    ) -> Result<Survey> {
        let name = change.name().clone();
        let target = change.spec.target.clone();
        let forget = format!("Forget it with `supervisor change rm {name}`.");
        let Some(head) = repo.head_of_adopted(adoption)? else {
            let kept =
                change.workspace.snapshot.as_ref().map(|_| format!("Its last snapshot is at refs/supervisor/{name}. "));
            let cause = self.branch_status(&change)?.in_words(&change.spec).unwrap_or_default();
            return Err(Problem::new(cause, kept.unwrap_or_default() + &forget));
        };
        let checkout = match (&adoption.branch, &adoption.worktree) {
            (Some(branch), _) => repo.checkout_of(branch)?,
            (None, dir) => dir.as_ref().map(|dir| repo.checkout_at(dir)).transpose()?.flatten(),
        };
        let base = repo.fork_point((&adoption.to_string(), &head), (&target, &tip))?;
        let mut capture = repo.capture_commit(&head, checkout.as_ref())?;
        let predicate =
            format!("has changed on {target} too, and git merges it by its own rule; merge {target} in first");
        let by_rule = repo.merged_by_attribute(&base, &head, &tip)?;
        capture.obstacles.extend(by_rule.iter().map(|path| Reason::at(Code::Conflict, path, &predicate)));
        change.workspace.dropped = repo.unpushed_bases(&change, &head, &tip)?;
        change.base = base;
        let config = self.config_against(repo, &tip, &head)?;
        let mut survey = self.with_hooks(repo, survey_capture(repo, change, capture, onto, config, tip.clone())?)?;
        let Survey { change, candidate, .. } = &mut survey;
        candidate.hazards.extend(repo.credentials_in_history(&change.base, &head)?);

        // Work that was merged and then reverted has something to land again.
        let adds_nothing = candidate.diff.as_ref().is_none_or(|diff| diff.paths.is_empty());
        let is_merged = adds_nothing
            && match change.base == head {
                true => self.was_merged(repo, change)?,
                false => repo.has_taken_in(&tip, &change.base, &candidate.snapshot)?,
            };
        if is_merged {
            let message = BranchStatus::Merged.in_words(&change.spec).unwrap_or_default();
            candidate.obstacles.retain(|reason| reason.code != Code::Conflict);
            candidate.obstacles.push(Reason::new(Code::EmptyDiff, message));
            candidate.paths.clear();
        } else if let (None, Some(branch), Some(dir)) = (&checkout, &adoption.branch, &adoption.worktree)
            && !dir.exists()
        {
            let dir = dir.display();
            let branch = shlex::try_quote(branch)?;
            refuse!(
                "the worktree of {name} at {dir} has been deleted",
                "Go on with its branch alone with `supervisor change adopt {branch}`. {forget}"
            );
        }
        Ok(survey)
    }

    /// Only reviews are wanted, and only those that the audit names.
    pub(super) fn survey_audited(&self, repo: &Repo, change: Change, audit: &Audit) -> Result<Survey> {
        let mut config = self.config_against(repo, &audit.policy, &audit.head)?;
        config.policy.checks = Some(Vec::new());
        config.policy.reviewers = Vec::new();
        let capture = repo.capture_commit(&audit.head, None)?;
        let onto = change.base.clone();
        let mut survey = survey_capture(repo, change, capture, onto, config, audit.policy.clone())?;
        survey.candidate.trial_trees.clear();
        survey.candidate.hazards.extend(repo.credentials_in_history(&survey.change.base, &audit.head)?);
        Ok(survey)
    }
}

/// What the other tool has done with an adopted change.
#[derive(Clone, Copy, PartialEq)]
pub enum BranchStatus {
    Open,
    /// The target has all of its commits. So it has of a branch that was made anew under the same name.
    Merged,
    /// The target has its edits in other commits.
    Copied,
    MergedAndDeleted,
    Deleted,
    /// It was merged, and its branch has other work by now.
    Reused,
}

impl BranchStatus {
    /// Nothing while there is work to judge.
    pub fn in_words(self, spec: &ChangeSpec) -> Option<String> {
        let adoption = spec.kind.adoption()?;
        let target = &spec.target;
        match self {
            Self::Open | Self::Reused => None,
            Self::Merged | Self::Copied => Some(format!("{adoption} has been merged into {target}")),
            Self::MergedAndDeleted => Some(format!("{adoption} has been merged into {target}, and deleted")),
            Self::Deleted => Some(format!("{adoption} has been deleted")),
        }
    }
}

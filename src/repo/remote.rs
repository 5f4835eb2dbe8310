//! Branches on remotes: naming them, fetching them and pushing to them. No push is ever forced.

use super::{Repo, shown};
use crate::model::{Change, CommitId, Destination, Publication, RemoteBranch};
use crate::os::{HostCommand, Stop, Vars};
use crate::{Problem, Result, refuse, secrets};

/// Under this, a remote keeps a proof for each head that has been published there.
pub const PROOFS: &str = "refs/attestations";

/// The way to the remotes.
pub struct Connection<'a> {
    pub repo: &'a Repo,
    /// For a credential helper that reads its token from a variable.
    pub logins: Vars,
    pub stop: &'a Stop,
}

impl Repo {
    /// As it is written in git's settings.
    pub fn remote_url(&self, remote: &str) -> Option<String> {
        self.setting_of("remote", remote, "url")
    }

    /// Where pushes to `remote` go.
    pub fn push_url(&self, remote: &str) -> Option<String> {
        self.setting_of("remote", remote, "pushurl").or(self.remote_url(remote))
    }

    /// What `target` names, if that is no local branch but one like `origin/main`.
    pub fn as_remote_branch(&self, target: &str) -> Result<Option<RemoteBranch>> {
        if !target.contains('/') || self.find_tip(target)?.is_some() {
            return Ok(None);
        }
        let mut splits = target.match_indices('/').map(|(at, _)| (&target[..at], &target[at + 1..]));
        let found = splits.find(|(remote, _)| self.remote_url(remote).is_some());
        Ok(found.map(|(remote, branch)| RemoteBranch { remote: remote.to_owned(), branch: branch.to_owned() }))
    }

    /// The remote's branch that a local one follows.
    pub fn upstream(&self, branch: &str) -> Option<RemoteBranch> {
        let remote = self.setting_of("branch", branch, "remote").filter(|name| self.remote_url(name).is_some())?;
        let merge = self.setting_of("branch", branch, "merge")?;
        Some(RemoteBranch { remote, branch: merge.strip_prefix("refs/heads/")?.to_owned() })
    }

    /// The remote to which the user's git would push from `branch`, where that is not the one that it pulls from.
    pub fn fork_remote(&self, branch: &str) -> Option<String> {
        let named = self.setting_of("branch", branch, "pushremote").or(self.setting("remote.pushDefault"));
        named.filter(|name| self.remote_url(name).is_some())
    }

    /// The branch that the remote's `HEAD` was last seen to name.
    pub fn default_branch(&self, remote: &str) -> Option<String> {
        let head = self.git.find_reference(&format!("refs/remotes/{remote}/HEAD")).ok()?;
        shown(head.symbolic_target_bytes()?).strip_prefix(&format!("refs/remotes/{remote}/")).map(str::to_owned)
    }

    /// The tip of a local branch, or else of a remote's as it was last fetched.
    pub fn find_target(&self, target: &str) -> Result<Option<CommitId>> {
        match self.as_remote_branch(target)? {
            Some(_) => Ok(self.git.refname_to_id(&format!("refs/remotes/{target}")).ok().map(CommitId::new)),
            None => self.find_tip(target),
        }
    }

    /// What a checkout of `target` calls it: `main` for `origin/main`.
    pub fn local_name(&self, target: &str) -> Result<String> {
        self.as_remote_branch(target)?.map_or_else(|| self.current_name(target), |remote| Ok(remote.branch))
    }

    /// The user's own branch for the target of `change`, if that is on a remote.
    pub fn local_counterpart(&self, change: &Change) -> Result<Option<String>> {
        let Some(remote) = self.as_remote_branch(&change.spec.target)? else { return Ok(None) };
        let local = change.publishing.destination.as_ref().map_or(remote.branch, |it| it.local_target.clone());
        let is_the_change = change.origin().is_some_and(|adoption| adoption.branch.as_ref() == Some(&local));
        Ok(self.find_tip(&local)?.filter(|_| !is_the_change).map(|_| local))
    }

    /// Whether any branch of any remote had `commit` when it was last fetched.
    pub fn is_pushed(&self, commit: &CommitId) -> Result<bool> {
        if self.remote_tips()?.is_empty() || !self.has_object(commit.as_str()) {
            return Ok(false);
        }
        let git = self.cli()?.args(["for-each-ref", "--count=1", "--contains", commit.as_str(), "refs/remotes"]);
        Ok(!git.run()?.is_empty())
    }

    /// The commits that hold the attestations of published changes, as far as they have been fetched.
    pub fn proofs(&self) -> Result<Vec<CommitId>> {
        let ids = self.git.references_glob(&format!("{PROOFS}/*"))?.filter_map(|it| it.ok()?.target());
        Ok(ids.map(CommitId::new).collect())
    }

    pub fn keep_proof(&self, head: &CommitId, proof: &CommitId) -> Result<()> {
        self.set_ref(&format!("{PROOFS}/{head}"), proof, "proof")
    }
}

impl Connection<'_> {
    fn git(&self) -> Result<HostCommand> {
        // Nobody is at the daemon's terminal to answer.
        let git = self.repo.cli()?.var("GIT_TERMINAL_PROMPT", "0").stopped_by(self.stop);
        Ok(self.logins.iter().fold(git, |git, (name, value)| git.var(name, value)))
    }

    fn failure(&self, action: String, remote: &str) -> impl FnOnce(Problem) -> Problem {
        let next = format!(
            "All work is kept. Mend that, so that `git fetch {remote}` and a push work with nothing to type, and publish again."
        );
        move |problem| match problem.is_stop() || problem.is_lack_of_space() {
            true => problem,
            false => Problem::new(format!("cannot {action}: {}", secrets::redact(&problem.cause)), next),
        }
    }

    /// What git is given to reach the place that pushes to `remote` go to.
    fn pushed_to(&self, remote: &str) -> String {
        self.repo.setting_of("remote", remote, "pushurl").unwrap_or(remote.to_owned())
    }

    fn find_ref(&self, remote: &str, place: &str, name: &str) -> Result<Option<CommitId>> {
        let git = self.git()?.args(["ls-remote", "--", place, name]);
        let listing = git.text().map_err(self.failure(format!("reach {remote}"), remote))?;
        let mut entries = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(entries.find(|(_, found)| *found == name).map(|(id, _)| CommitId::new(id)))
    }

    /// Where a branch that we push to is now. Nothing if it is not there.
    pub fn head_of(&self, RemoteBranch { remote, branch }: &RemoteBranch) -> Result<Option<CommitId>> {
        self.find_ref(remote, &self.pushed_to(remote), &format!("refs/heads/{branch}"))
    }

    /// Brings git's copy of a branch that we push to up to date, and gives its head.
    pub fn fetch(&self, from: &RemoteBranch) -> Result<Option<CommitId>> {
        self.fetch_at(&self.pushed_to(&from.remote), from)
    }

    fn fetch_at(&self, place: &str, from: &RemoteBranch) -> Result<Option<CommitId>> {
        let RemoteBranch { remote, branch } = from;
        if self.repo.find_tip(&from.to_string())?.is_some() {
            refuse!("a local branch is called `{from}`, like the remote's", "Rename it with `git branch -m`.");
        }
        let Some(head) = self.find_ref(remote, place, &format!("refs/heads/{branch}"))? else { return Ok(None) };
        if self.repo.find_target(&from.to_string())?.as_ref() != Some(&head) {
            let options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];
            let refspec = format!("+refs/heads/{branch}:refs/remotes/{from}");
            let git = self.git()?.arg("fetch").args(options).args(["--no-prune", "--refmap=", "--", place, &refspec]);
            git.within(HostCommand::LONG_TIME_LIMIT).run().map_err(self.failure(format!("fetch {from}"), remote))?;
        }
        self.repo.find_target(&from.to_string())
    }

    /// As [`Self::fetch`], for a branch that is pulled from, and must be there.
    pub fn fetch_target(&self, target: &RemoteBranch) -> Result<CommitId> {
        let RemoteBranch { remote, branch } = target;
        self.fetch_at(remote, target)?.ok_or_else(|| {
            Problem::new(
                format!("{remote} has no branch `{branch}` to publish for"),
                "Push that first, or choose another with `supervisor change sync CHANGE --target BRANCH`.",
            )
        })
    }

    /// Fails unless `commit` comes after the branch's head.
    pub fn push(&self, commit: &CommitId, to: &RemoteBranch) -> Result<()> {
        let RemoteBranch { remote, branch } = to;
        // Git LFS uploads from a hook, and hooks do not run here.
        if self.repo.common_dir()?.join("lfs/objects").is_dir() && self.repo.setting("filter.lfs.clean").is_some() {
            let git = self.git()?.args(["lfs", "push", "--", remote, commit.as_str()]);
            let uploaded = git.within(HostCommand::LONG_TIME_LIMIT).run();
            uploaded.map_err(self.failure(format!("upload the large files to {remote}"), remote))?;
        }
        self.push_ref(remote, remote, &format!("{commit}:refs/heads/{branch}"))
            .map_err(self.failure(format!("push to {to}"), remote))
    }

    /// To where the branch is and, from a fork, to where it is to be merged.
    pub fn push_proof(&self, Destination { head, target, .. }: &Destination, publication: &Publication) -> Result<()> {
        let name = format!("{PROOFS}/{}", publication.commit);
        let push = |remote: &str, place: &str| {
            let pushed = self.push_ref(remote, place, &format!("{}:{name}", publication.proof));
            pushed.map_err(self.failure(format!("push to {PROOFS} on {remote}"), remote))
        };
        push(&head.remote, &head.remote)?;
        let remote = &target.remote;
        if self.pushed_to(&head.remote) == *remote || self.find_ref(remote, remote, &name)?.is_some() {
            return Ok(());
        }
        push(remote, &self.repo.remote_url(remote).filter(|_| *remote == head.remote).unwrap_or(remote.clone()))
    }

    /// Whatever the user's settings would send along, only this goes.
    fn push_ref(&self, remote: &str, place: &str, refspec: &str) -> Result<()> {
        let git =
            self.git()?.args(["-c", &format!("remote.{remote}.mirror=false"), "-c", "advice.pushUpdateRejected=false"]);
        let git = git.args(["push", "--quiet", "--no-follow-tags", "--recurse-submodules=check", "--", place, refspec]);
        git.within(HostCommand::LONG_TIME_LIMIT).run().map(drop)
    }
}

//! Where a change is published, from what the user says and what their git is set up to do.

use serde::{Deserialize, Serialize};

use super::Project;
use crate::forge::{self, Forge, Head};
use crate::model::*;
use crate::os::Stop;
use crate::repo::{Connection, Repo};
use crate::{Result, refuse, text};

const BRANCH_PREFIX: &str = "supervisor/";

/// What is left out stays as it was, if the change has been published before.
#[derive(Default, Serialize, Deserialize)]
pub struct PublishOptions {
    pub remote: Option<String>,
    pub branch: Option<String>,
    pub is_draft: bool,
    pub merges: bool,
    /// The digest that the user saw.
    pub digest: Option<String>,
    pub message: Option<String>,
}

impl Project {
    pub fn connect<'a>(&self, repo: &'a Repo, stop: &'a Stop) -> Connection<'a> {
        Connection { repo, logins: self.env.pick(forge::VARIABLES), stop }
    }

    pub fn forge_at(&self, remote: &str, stop: &Stop) -> Result<Option<Box<dyn Forge>>> {
        self.repo()?.remote_url(remote).map_or(Ok(None), |url| forge::find(&url, &self.env, stop))
    }

    /// Where a person can open the pull request for what `change` has published, as far as the remote's address tells.
    pub fn page_to_propose(&self, change: &Change) -> Option<String> {
        let repo = self.repo().ok()?;
        let Destination { target, head, .. } = change.publishing.destination.as_ref()?;
        let head = Head { remote_url: repo.push_url(&head.remote)?, branch: head.branch.clone() };
        forge::page_to_propose(&repo.remote_url(&target.remote)?, &head, &target.branch)
    }

    /// Whether hints and keys should publish a change for `target`, and not land it.
    pub fn is_for_publishing(&self, target: &str) -> bool {
        let is_remote = self.repo().and_then(|repo| repo.as_remote_branch(target)).is_ok_and(|it| it.is_some());
        is_remote || self.config(target).is_ok_and(|config| config.publishes)
    }

    /// The remote's branch that `target` stands for, on the remote that is `named` or else on the usual one.
    pub fn remote_target(&self, target: &str, named: Option<&str>) -> Result<RemoteBranch> {
        let repo = self.repo()?;
        if let Some(remote) = named.filter(|remote| repo.remote_url(remote).is_none()) {
            let remote = text::inline(remote);
            refuse!(
                "there is no remote called `{remote}`",
                "Name one from `git remote`, or add it with `git remote add`."
            );
        }
        let followed = repo.as_remote_branch(target)?.or(repo.upstream(target));
        let branch = followed.as_ref().map_or(target, |it| &it.branch).to_owned();
        let usual = followed.map(|it| it.remote).or(repo.push_remote(target).map(|(name, _)| name));
        match named.map(str::to_owned).or(usual) {
            Some(remote) => Ok(RemoteBranch { remote, branch }),
            None => refuse!(
                "this repository has no remote to publish to",
                "Add one with `git remote add origin URL`, or use `supervisor land`."
            ),
        }
    }

    /// For a first push, this asks the remote which names are free.
    pub fn destination(&self, change: &Change, options: &PublishOptions, stop: &Stop) -> Result<Destination> {
        let repo = self.repo()?;
        let connection = self.connect(&repo, stop);
        let Publishing { destination: former, pull_request, publication, pushing, .. } = &change.publishing;
        // A pull request that has been merged takes no more commits.
        let is_spent = pull_request.as_ref().is_some_and(|it| it.pull_request.state == PullRequestState::Merged);
        let in_use = former.as_ref().filter(|_| (publication.is_some() || pushing.is_some()) && !is_spent);
        let mut destination = match in_use {
            Some(destination) => as_before(&repo, change, destination, options)?,
            None => self.first_destination(change, options, &connection, is_spent)?,
        };
        destination.is_draft |= options.is_draft;
        Ok(destination)
    }

    fn first_destination(
        &self,
        change: &Change,
        options: &PublishOptions,
        connection: &Connection,
        is_spent: bool,
    ) -> Result<Destination> {
        let repo = connection.repo;
        let former = change.publishing.destination.as_ref();
        let target = self.remote_target(&change.spec.target, options.remote.as_deref())?;
        let is_same = |former: &&Destination| former.target.to_string() == change.spec.target;
        let local_target = match former.filter(is_same) {
            Some(former) => former.local_target.clone(),
            None => repo.local_name(&change.spec.target)?,
        };
        let chosen = former.filter(is_same).filter(|_| !is_spent && options.remote.is_none()).map(|it| it.head.clone());
        // Work that is on the remote already, perhaps as a pull request, goes on there. An upstream of another name is
        // only what the branch was cut from.
        let own = change.origin().and_then(|adoption| adoption.branch.as_ref());
        let adopted = own.and_then(|own| repo.upstream(own).filter(|upstream| upstream.branch == *own));
        let adopted = adopted.filter(|it| it.branch != target.branch && !is_spent && options.remote.is_none());
        let usual = chosen.or(adopted);
        let remote = options.remote.clone().or(usual.as_ref().map(|it| it.remote.clone()));
        let remote = remote.or(repo.fork_remote(&local_target)).unwrap_or(target.remote.clone());

        let head = match (&options.branch, usual) {
            (Some(branch), _) => RemoteBranch { remote, branch: branch.clone() },
            (None, Some(head)) => head,
            (None, None) => free_branch(change, remote, connection)?,
        };
        let branch = text::inline(&head.branch);
        if !git2::Branch::name_is_valid(&head.branch).unwrap_or(false) {
            refuse!("`{branch}` cannot be the name of a branch", "Choose another, like `fix/login`.");
        }
        if head.branch == target.branch || Some(&head.branch) == repo.default_branch(&head.remote).as_ref() {
            refuse!("`{branch}` is a branch to merge into, not one to publish on", "Give --branch another name.");
        }
        if is_spent && former.is_some_and(|former| former.head == head) {
            refuse!("the pull request of `{branch}` has been merged", "Give --branch another name, or leave it out.");
        }
        Ok(Destination { target, local_target, head, is_draft: false })
    }
}

fn as_before(repo: &Repo, change: &Change, destination: &Destination, options: &PublishOptions) -> Result<Destination> {
    let Destination { head, target, .. } = destination;
    let name = change.name();
    let is_other_remote = options.remote.as_ref().is_some_and(|remote| *remote != head.remote);
    if is_other_remote || options.branch.as_ref().is_some_and(|branch| *branch != head.branch) {
        refuse!("{name} is published as {head} already", "Leave out --remote and --branch to update that.");
    }
    match repo.as_remote_branch(&change.spec.target)?.filter(|now| now.remote == target.remote && now != head) {
        Some(now) if now == *target => Ok(destination.clone()),
        Some(now) => Ok(Destination { local_target: now.branch.clone(), target: now, ..destination.clone() }),
        None => refuse!(
            "{name} is published for {target}, and has another target by now",
            "Give it that one again with `supervisor change sync {name} --target {target}`."
        ),
    }
}

fn free_branch(change: &Change, remote: String, connection: &Connection) -> Result<RemoteBranch> {
    let task = change.planning.plan.as_ref().map_or(&change.spec.task, |plan| &plan.summary);
    let task = if change.spec.task.is_empty() { task } else { &change.spec.task };
    let name = if change.spec.kind == ChangeKind::Lead { &ChangeName::for_task(task) } else { change.name() };
    let former = change.publishing.destination.as_ref().map(|destination| &destination.head);
    let mut head = RemoteBranch { remote, branch: format!("{BRANCH_PREFIX}{name}") };
    let mut number = 1;
    while Some(&head) == former || connection.head_of(&head)?.is_some() {
        number += 1;
        head.branch = format!("{BRANCH_PREFIX}{name}-{number}");
    }
    Ok(head)
}

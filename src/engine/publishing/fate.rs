//! The end of a pull request: noticing that it was merged or closed, and merging it for the user.

use crate::engine::Caller;
use crate::engine::claimed::ClaimedChange;
use crate::engine::steps::commit_message::Wording;
use crate::engine::steps::land::LandReport;
use crate::engine::steps::land_options::LandOptions;
use crate::engine::steps::series::{ClaimedSeries, Start};
use crate::model::*;
use crate::{Result, refuse, text};

pub enum Fate {
    /// Or it has yet to be published.
    Open,
    /// With what became of the worktrees.
    Landed(Vec<String>),
    /// Its pull request was closed, or was merged without the latest work.
    Ended,
}

impl ClaimedSeries<'_> {
    /// Asks the forge, or else the remote's target, and records what is news.
    pub(super) fn learn_fate(&self) -> Result<Fate> {
        let project = &self.head.project;
        let change = self.head.change()?;
        let Publishing { destination: Some(destination), publication: Some(publication), .. } = &change.publishing
        else {
            return Ok(Fate::Open);
        };
        let mut status = change.publishing.pull_request.clone();
        if let Some(status) = status.as_mut().filter(|status| status.pull_request.state != PullRequestState::Merged)
            && let Some(forge) = project.forge_at(&destination.target.remote, &self.caller.stop)?
        {
            status.pull_request = forge.pull_request(status.pull_request.number)?;
        }
        let pull_request = status.as_ref().map(|status| &status.pull_request);
        let is_news = status != change.publishing.pull_request;
        let mut events = Vec::from_iter(status.clone().filter(|_| is_news).map(Event::PullRequestSeen));
        if pull_request.is_some_and(|it| it.state == PullRequestState::Open) {
            return self.head.record_all(events).map(|()| Fate::Open);
        }

        let repo = project.repo()?;
        let tip = project.connect(&repo, &self.caller.stop).fetch_target(&destination.target)?;
        let is_merged = pull_request.is_some_and(|it| it.state == PullRequestState::Merged);
        let is_as_judged = |it: &PullRequest| it.head == publication.commit && it.base == destination.target.branch;
        // A closed one may have been merged by hand.
        let is_in = is_merged && pull_request.is_some_and(is_as_judged) || project.has_been_merged(&change)?;
        if is_in && self.has_nothing_more_than(&tip)? {
            self.head.record_all(events)?;
            let mut store = self.head.engine.store.lock();
            let merges = store.stream(&self.head.claim.stream)?.merges();
            store.append(
                &self.head.claim.stream,
                merges.into_iter().map(|(name, event)| (Some(name), event)).collect(),
            )?;
            drop(store);
            return self.free_worktrees().map(Fate::Landed);
        }
        if is_merged && is_news {
            let name = change.name();
            events.push(Event::Notice {
                text: format!("its target lacks some of its work; `supervisor publish {name}` proposes the rest"),
            });
        }
        self.head.record_all(events)?;
        Ok(if status.is_some() { Fate::Ended } else { Fate::Open })
    }

    /// Whether no part has edits that were never published, and that `tip` lacks.
    fn has_nothing_more_than(&self, tip: &CommitId) -> Result<bool> {
        let repo = self.head.project.repo()?.keeping_nothing()?;
        for part in self.parts() {
            // An adopted branch may have been deleted, and then its last snapshot stands.
            let _ = part.survey();
            let change = part.change()?;
            let Some(Snapshot { base, tree, .. }) = &change.workspace.snapshot else { continue };
            if !change.is_as_published() && !repo.has_taken_in(tip, base, tree)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The gate has judged the change for one branch only.
pub fn check_base(
    name: &ChangeName,
    Destination { target, .. }: &Destination,
    pull_request: &PullRequest,
) -> Result<()> {
    let PullRequest { number, base, .. } = pull_request;
    if *base != target.branch {
        let other = text::inline(&format!("{}/{base}", target.remote));
        refuse!(
            "pull request #{number} is for {other}, and {name} is judged for {target}",
            "Give the pull request that base. Or run `git fetch` and `supervisor change sync {name} --target {other}`, and publish."
        );
    }
    Ok(())
}

impl ClaimedChange {
    /// Has the forge merge the pull request, if that gives exactly the tree that the gate accepts.
    pub fn merge(&self, caller: &Caller, options: &LandOptions) -> Result<LandReport> {
        let name = &self.name;
        if options.overridden.is_some() || options.message.is_some() {
            refuse!("{name} is published, so its commits are made", "Leave out --override and --message.");
        }
        let claimed = ClaimedSeries::of(self, caller)?;
        if let Fate::Landed(notices) = claimed.learn_fate()? {
            return self.report_as_it_stands(notices);
        }
        let publishing = self.change()?.publishing;
        let Some((destination, publication)) = publishing.destination.as_ref().zip(publishing.publication.as_ref())
        else {
            refuse!("{name} is not published", "Publish it with `supervisor publish {name}`.");
        };
        let Destination { head: branch, target, .. } = destination;
        let forge = self.project.forge_at(&target.remote, &caller.stop)?;
        let Some((forge, pull_request)) = forge.zip(publishing.open_pull_request()) else {
            refuse!(
                "{name} is published as {branch}, and has no open pull request that could be merged from here",
                "Merge that branch on the remote. For a commit of your own, use `supervisor land {name} --branch NAME`."
            );
        };
        check_base(name, destination, pull_request)?;
        let repo = self.project.repo()?;
        let connection = self.project.connect(&repo, &caller.stop);
        if connection.fetch_target(target)? != publication.onto {
            refuse!("{target} has moved since {name} was checked", "Run `supervisor publish {name} --merge`.");
        }
        let judged = claimed.judge("merge", options.digest.as_deref(), &Wording::default())?;
        let decision = judged.series.decision.clone();
        if !judged.may_go {
            return Ok(LandReport { decision, landing: None, notices: Vec::new() });
        }
        let is_current = decision.diff_sha256.as_ref() == Some(&publication.digest)
            && connection.head_of(branch)?.as_ref() == Some(&publication.commit);
        if !is_current || claimed.start(&judged, Vec::new())? == Start::Overtaken {
            refuse!("{name} and {branch} are no longer the same", "Run `supervisor publish {name} --merge`.");
        }
        forge.merge(pull_request.number, &publication.commit).map_err(|error| {
            let next =
                format!("Nothing is merged. `supervisor publish {name} --merge` merges it as soon as it may be.");
            crate::Problem { next: format!("{}\n{next}", error.problem.next), ..error.problem }
        })?;
        match claimed.learn_fate()? {
            Fate::Landed(notices) => Ok(LandReport { decision, landing: self.change()?.landed().cloned(), notices }),
            Fate::Open | Fate::Ended => {
                refuse!(
                    "the forge has taken the request, and has not merged it yet",
                    "`supervisor status` will show when it has."
                )
            }
        }
    }
}

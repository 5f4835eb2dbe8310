//! Whether a change has landed is what git says. The user may have reset its target, or a teammate merged its branch.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::Project;
use crate::Result;
use crate::model::*;
use crate::repo::Repo;

/// A listing asks git only about what has landed since, as a walk through older history is slow.
const RECENT: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Project {
    /// The events that bring `stream` into line with git.
    pub fn corrections(&self, stream: &Stream) -> Result<Vec<(ChangeName, Event)>> {
        let Some(head) = stream.head() else { return Ok(Vec::new()) };
        let all = stream.changes.iter().filter(|change| !change.removed);
        let repo = self.repo()?.keeping_nothing()?;
        if let Some(landing) = head.landed().filter(|landing| !landing.is_merge) {
            let is_gone = !still_stands(&repo, head, landing)?;
            let landed = all.filter(|change| is_gone && change.landed().is_some());
            return Ok(landed.map(|change| (change.name().clone(), Event::Unlanded)).collect());
        }
        let is_in_doubt = head.may_have_been_merged() && stream.members().all(Change::is_as_published);
        Ok(if is_in_doubt && is_merged(&repo, head)? { stream.merges() } else { Vec::new() })
    }

    /// Whether the target, as it was last fetched, has what was published of `change`.
    pub fn has_been_merged(&self, change: &Change) -> Result<bool> {
        is_merged(&self.repo()?.keeping_nothing()?, change)
    }

    pub fn stream_as_git_says(&self, id: &StreamId) -> Result<Stream> {
        let mut stream = self.journal()?.stream(id)?;
        for (name, event) in self.corrections(&stream)? {
            stream.changes.iter_mut().filter(|change| *change.name() == name).for_each(|change| change.apply(&event));
        }
        Ok(stream)
    }

    pub fn as_git_says(&self, change: Change) -> Result<Change> {
        if change.landed().is_none() && !change.may_have_been_merged() {
            return Ok(change);
        }
        let Some(id) = self.journal()?.stream_of(change.name())? else { return Ok(change) };
        Ok(self.stream_as_git_says(&id)?.change(change.name()).cloned().unwrap_or(change))
    }

    /// The streams among `listed` that git may disagree with. It takes about one walk through each target.
    pub fn doubtful_streams(&self, listed: &[ChangeSummary]) -> Result<Vec<StreamId>> {
        let is_in_doubt = |it: &&ChangeSummary| {
            let is_recent = it.updated_at > Timestamp::now() - RECENT;
            let is_on_its_own = it.publication.as_ref().is_some_and(|publication| publication.pull_request.is_none());
            it.part != Part::Member && (it.landed_as.is_some() && is_recent || !it.state.has_landed() && is_on_its_own)
        };
        let mut asked: Vec<_> = listed.iter().filter(is_in_doubt).collect();
        if asked.is_empty() {
            return Ok(Vec::new());
        }
        asked.sort_by_key(|change| std::cmp::Reverse(change.updated_at));
        let repo = self.repo()?;
        let mut oldest_found: HashMap<&String, CommitId> = HashMap::new();
        let mut doubtful = Vec::new();
        let mut is_there = HashMap::new();
        for change in asked {
            // A target that is gone says nothing.
            if !is_there.contains_key(&change.target) {
                is_there.insert(&change.target, repo.find_target(&repo.current_name(&change.target)?)?.is_some());
            }
            if !is_there[&change.target] {
                continue;
            }
            if let Some((branch, commit)) = &change.landed_as
                && let Some(later) = oldest_found.get(branch).cloned().or(repo.find_tip(branch)?)
                && repo.contains(&later, commit)?
            {
                oldest_found.insert(branch, commit.clone());
            } else {
                doubtful.extend(self.journal()?.stream_of(&change.name)?);
            }
        }
        Ok(doubtful)
    }
}

fn is_merged(repo: &Repo, change: &Change) -> Result<bool> {
    let Some(landing) = change.merge() else { return Ok(false) };
    repo.find_target(&landing.branch)?.map_or(Ok(false), |tip| repo.has_landing(&tip, &landing))
}

fn still_stands(repo: &Repo, change: &Change, landing: &Landing) -> Result<bool> {
    let target = repo.current_name(&change.spec.target)?;
    // A target that is gone may have been merged into another, and a journal may have been copied without its history.
    if repo.find_target(&target)?.is_none() || !repo.has_tree(landing.onto.as_str()) {
        return Ok(true);
    }
    let upstream = repo.upstream(&target).map(|upstream| upstream.to_string());
    for branch in [repo.current_name(&landing.branch)?, target].into_iter().chain(upstream) {
        if repo.find_target(&branch)?.map_or(Ok(false), |tip| repo.has_landing(&tip, landing))? {
            return Ok(true);
        }
    }
    repo.is_pushed(&landing.commit)
}

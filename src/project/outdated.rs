//! Whether accepted changes still are, now that their targets may have moved and their files been edited.

use std::collections::HashMap;

use super::Project;
use crate::gate::GateDecision;
use crate::model::*;
use crate::repo::{Capture, Repo};
use crate::{Result, workflow};

impl Project {
    /// Fills in `outdated`. One that cannot be judged counts as stale, since it could not land either.
    pub fn find_outdated(&self, listed: &mut [ChangeSummary]) -> Result<()> {
        let mut accepted = listed.iter_mut().filter(|change| change.state == ChangeState::Accepted).peekable();
        if accepted.peek().is_none() {
            return Ok(());
        }
        let journal = self.journal()?;
        let repo = self.repo()?.keeping_nothing()?;
        let mut plans = HashMap::new();
        for summary in accepted {
            let Some(id) = journal.stream_of(&summary.name)? else { continue };
            let outdated = if matches!(summary.part, Part::Lead | Part::Member) {
                let of_plan = plans.entry(id).or_insert_with_key(|id| self.outdated_in_plan(&repo, id));
                of_plan.as_ref().map(|all| all.get(&summary.name).copied()).ok()
            } else {
                self.outdated(&repo, &journal.stream(&id)?, &summary.name).ok()
            };
            summary.outdated = outdated.unwrap_or(Some(Outdated::Stale));
        }
        Ok(())
    }

    fn outdated(&self, repo: &Repo, stream: &Stream, name: &ChangeName) -> Result<Option<Outdated>> {
        let Some(change) = stream.change(name) else { return Ok(None) };
        let tip = repo.tip(&change.spec.target)?;
        // When a target moves, all its changes go stale at once, which can be told without reading their worktrees.
        if let Some(Snapshot { base, tree, .. }) = change.workspace.snapshot.as_ref().filter(|it| it.base != tip) {
            let saved = Capture { tree: tree.clone(), obstacles: Vec::new(), ignored: Vec::new() };
            let as_saved = Change { base: base.clone(), ..change.clone() };
            let checks = &change.evidence.checks;
            match repo.candidate(&as_saved, saved, tip)?.diff {
                None => return Ok(Some(Outdated::Conflict)),
                Some(diff) if !checks.is_empty() && checks.iter().all(|result| result.tree != diff.tree) => {
                    return Ok(Some(Outdated::Stale));
                }
                Some(_) => {}
            }
        }
        Ok(going_by(&self.judge(change.clone())?))
    }

    fn outdated_in_plan(&self, repo: &Repo, id: &StreamId) -> Result<HashMap<ChangeName, Outdated>> {
        let stream = self.stream_as_git_says(id)?;
        let Some(lead) = stream.lead() else { return Ok(HashMap::new()) };
        let entries = || stream.members().map(|change| (change.name(), change.stacked()));
        let accepted = stream.members().filter(|change| change.state() == ChangeState::Accepted).count();
        if workflow::stack(entries(), &repo.tip(&lead.spec.target)?).len() == accepted {
            return Ok(HashMap::new());
        }
        let series = self.series(repo, lead, stream.members().cloned().collect())?;
        let decisions = series.parts.iter().map(|part| part.judge()).chain([series.decision.clone()]);
        Ok(decisions.filter_map(|decision| Some((decision.change.clone(), going_by(&decision)?))).collect())
    }
}

fn going_by(decision: &GateDecision) -> Option<Outdated> {
    let why = if decision.has(Code::Conflict) { Outdated::Conflict } else { Outdated::Stale };
    (!decision.accepted).then_some(why)
}

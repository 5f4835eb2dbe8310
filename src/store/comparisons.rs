//! The runs of a comparison, which share a budget and of which one lands.

use super::LockedStore;
use crate::Result;
use crate::model::*;

impl LockedStore<'_> {
    /// The run `id` and its siblings, eldest first.
    pub fn family(&mut self, id: &StreamId) -> Result<Vec<StreamId>> {
        let Some(eldest) = self.stream(id)?.comparison().cloned() else { return Ok(vec![id.clone()]) };
        if !self.state.families.get(&eldest).is_some_and(|known| known.contains(id)) {
            let family = RunSummary::siblings(&self.journal().runs()?, &eldest);
            self.state.families.insert(eldest.clone(), family);
        }
        Ok(self.state.families[&eldest].clone())
    }

    /// The change of a sibling of the run `id` that has landed on its target.
    pub fn chosen_sibling(&mut self, id: &StreamId) -> Result<Option<ChangeName>> {
        let SharedBudget { own, all } = self.shared_budget(id)?;
        let mut others = all.into_iter().filter(|it| it.id != own.id).flat_map(|it| &it.changes);
        Ok(others.find(|change| change.landed().is_some_and(|it| !it.new_branch)).map(|change| change.name().clone()))
    }

    /// A run asks for this before it spends anything, so from then on its siblings count it too.
    pub fn shared_budget(&mut self, id: &StreamId) -> Result<SharedBudget<'_>> {
        let family = self.family(id)?;
        for id in &family {
            self.stream(id).map(drop)?;
        }
        Ok(SharedBudget {
            own: &self.state.streams[id],
            all: family.iter().map(|id| &self.state.streams[id]).collect(),
        })
    }

    /// One that has yet to ask for a share of the budget may not be known.
    pub fn forget_families(&mut self) {
        self.state.families.clear();
    }
}

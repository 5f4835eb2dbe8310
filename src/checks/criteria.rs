//! Trying a plan's criteria on the target, before any builder is held to them.

use super::{CheckRunner, Reuse};
use crate::model::*;
use crate::{Result, text};

/// A command that no change could be judged by.
pub struct UselessCriterion {
    pub change: ChangeName,
    pub run: String,
    /// Then it is to test new behaviour, and passes already.
    pub has_started: bool,
    outcome: CheckOutcome,
}

impl std::fmt::Display for UselessCriterion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "in `{}`, `{}` ", self.change, text::headline(&self.run, 100))?;
        if self.has_started { f.write_str("is to test new behaviour, but passes already") } else { self.outcome.fmt(f) }
    }
}

impl CheckRunner<'_> {
    pub fn useless_criteria(&self, plan: &Plan) -> Result<Vec<UselessCriterion>> {
        let mut useless = Vec::new();
        for change in &plan.changes {
            for (check, is_new) in criteria_checks(&change.criteria) {
                let result = self.latest(self.tip, &self.no_diff()?, &check, Reuse::Allowed)?;
                let has_started = result.has_started();
                if !has_started || is_new && result.has_passed() {
                    let change = change.name.clone();
                    useless.push(UselessCriterion { change, run: check.run, has_started, outcome: result.outcome });
                }
            }
        }
        Ok(useless)
    }
}

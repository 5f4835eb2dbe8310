//! Scoring a plan by its shape: which change owns which file, and what comes after what. No model judges it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Plan, PlannedChange};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rubric {
    /// The most changes that the plan may have.
    most_changes: Option<usize>,
    /// Files that some change must own, as it must each file of the pairs.
    covers: Vec<String>,
    /// Files that no change may own.
    spares: Vec<String>,
    /// Pairs of files of which one change must own both.
    together: Vec<[String; 2]>,
    /// Pairs of files that must be in different changes, neither of which comes after the other.
    parallel: Vec<[String; 2]>,
    /// Pairs of files of which the second must be in the change that has the first, or in one that comes after it.
    order: Vec<[String; 2]>,
}

impl Rubric {
    pub fn faults(&self, plan: &Plan) -> Vec<String> {
        let mut faults = plan.faults(self.most_changes.unwrap_or(usize::MAX), crate::secrets::would_garble);
        let owners = |path: &str| plan.changes.iter().filter(|change| change.owns.allows(path)).collect::<Vec<_>>();
        let any_pair = |[one, other]: &[String; 2], test: &dyn Fn(&PlannedChange, &PlannedChange) -> bool| {
            owners(one).iter().any(|a| owners(other).iter().any(|b| test(a, b)))
        };
        let pairs = || self.together.iter().chain(&self.parallel).chain(&self.order);
        let needed: BTreeSet<_> = self.covers.iter().chain(pairs().flatten()).collect();
        faults.extend(needed.iter().filter(|it| owners(it).is_empty()).map(|it| format!("no change owns {it}")));
        faults.extend(self.spares.iter().filter(|it| !owners(it).is_empty()).map(|it| format!("a change owns {it}")));
        for [a, b] in self.together.iter().filter(|pair| !any_pair(pair, &|a, b| a.name == b.name)) {
            faults.push(format!("{a} and {b} are not in one change"));
        }
        for [a, b] in self.parallel.iter().filter(|it| any_pair(it, &|a, b| needs(plan, a, b) || needs(plan, b, a))) {
            faults.push(format!("{a} and {b} cannot be worked on at once"));
        }
        for [a, b] in self.order.iter().filter(|pair| !any_pair(pair, &|a, b| needs(plan, b, a))) {
            faults.push(format!("{b} does not wait for {a}"));
        }
        faults
    }
}

/// Whether `later` is `earlier`, or comes after it however indirectly.
fn needs(plan: &Plan, later: &PlannedChange, earlier: &PlannedChange) -> bool {
    let mut seen = BTreeSet::new();
    let mut pending = vec![&later.name];
    while let Some(name) = pending.pop() {
        if seen.insert(name) {
            pending.extend(plan.changes.iter().filter(|it| it.name == *name).flat_map(|it| &it.after));
        }
    }
    seen.contains(&earlier.name)
}

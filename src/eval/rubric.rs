//! Scoring a plan by its shape: which change owns which file, and what comes after what. No model judges it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::{Plan, PlannedChange};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rubric {
    most_changes: Option<usize>,
    /// Files that some change must be free to edit.
    covers: Vec<String>,
    /// Files that none may be.
    spares: Vec<String>,
    /// Pairs of files that one change must have both of.
    together: Vec<[String; 2]>,
    /// Pairs that must be in different changes, neither of which waits for the other.
    parallel: Vec<[String; 2]>,
    /// Pairs of which the second must be in the change that has the first, or in one that comes after it.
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

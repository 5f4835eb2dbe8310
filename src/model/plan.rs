//! Plans, as a planner or the user writes them, and what makes one invalid.

use std::collections::{BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeName, Check, CheckOrigin, Commands, Globs, RoleKind, RoleName};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    /// The request that the plan meets. Every agent is told it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub task: String,
    /// The approach. Every agent is told it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub summary: String,
    /// The route of the changes that name none. By default it is `build`, and `--route` replaces it.
    pub route: Option<String>,
    /// What the plan takes for granted. Every agent is told it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assumptions: Vec<String>,
    /// Work that is left out. It is listed when the run ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub follow_ups: Vec<String>,
    /// Roles for this run alone. Each is played by the builder's or the first reviewer's agent, with no web access or
    /// MCP servers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<PlannedRole>,
    /// The commands for a project that has no checks yet, which apply once the user agrees. They are ignored if the
    /// project has checks.
    pub commands: Option<Commands>,
    /// The changes, each of which lands as one commit.
    pub changes: Vec<PlannedChange>,
}

/// A role for one run. It has a prompt of its own and no rights of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlannedRole {
    /// The name by which a change's `with` adds it.
    pub name: RoleName,
    /// What it yields.
    pub kind: RoleKind,
    /// Its instructions.
    pub prompt: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlannedChange {
    /// A name that no other change of the plan has.
    pub name: ChangeName,
    /// What its agents are to do.
    pub task: String,
    /// The paths that it may change. Without any it is not confined, and may conflict with the others.
    #[serde(default)]
    pub owns: Globs,
    /// The changes that it builds on.
    #[serde(default)]
    pub after: Vec<ChangeName>,
    /// Its route, in place of the plan's.
    pub route: Option<String>,
    /// Roles to add to its route. A reader goes first, a judge also reviews, and a writer takes the last writer's
    /// place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<RoleName>,
    /// What must hold of it. A string is a statement for the reviewers, or for the verifier if there are none. A table
    /// is a command that joins the project's checks for this change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub criteria: Vec<Criterion>,
    /// What it takes for granted. Only its own agents are told it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assumptions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a statement, or a table with `run` and, if you like, `new`")]
pub enum Criterion {
    Statement(String),
    Command {
        /// A shell command, which passes with exit status 0.
        run: String,
        /// Whether it tests behaviour that does not exist yet. It must then fail on the target when the plan is made.
        #[serde(default)]
        new: bool,
    },
}

/// The commands among `criteria` as checks, each with whether it must fail on the base.
pub fn criteria_checks(criteria: &[Criterion]) -> impl Iterator<Item = (Check, bool)> {
    criteria.iter().zip(1..).filter_map(|(criterion, number)| match criterion {
        Criterion::Command { run, new } => Some((
            Check { origin: CheckOrigin::Criterion, ..Check::new(format!("criterion {number}"), run.clone()) },
            *new,
        )),
        Criterion::Statement(_) => None,
    })
}

impl Plan {
    /// With only the criteria that must fail on the base.
    pub fn with_only_new_criteria(&self) -> Self {
        let mut plan = self.clone();
        for change in &mut plan.changes {
            change.criteria.retain(|criterion| matches!(criterion, Criterion::Command { new: true, .. }));
        }
        plan
    }

    /// Its changes with each after those that it depends on, or else the changes that form a cycle.
    pub fn in_order(&self) -> Result<Vec<&PlannedChange>, Vec<&ChangeName>> {
        let mut ordered = Vec::new();
        let mut placed = BTreeSet::new();
        let mut left: Vec<_> = self.changes.iter().collect();
        let is_left = |left: &[&PlannedChange], name: &ChangeName| left.iter().position(|it| it.name == *name);
        while !left.is_empty() {
            let is_known = |name: &ChangeName| self.changes.iter().any(|change| change.name == *name);
            let can_go = |change: &&PlannedChange| change.after.iter().all(|it| placed.contains(it) || !is_known(it));
            let Some(next) = left.iter().position(can_go) else {
                // Each that is left waits for another, so following them comes round.
                let mut path = vec![0];
                while let Some(next) = left[path[path.len() - 1]].after.iter().find_map(|name| is_left(&left, name)) {
                    if let Some(start) = path.iter().position(|&seen| seen == next) {
                        return Err(path[start..].iter().chain([&next]).map(|&at| &left[at].name).collect());
                    }
                    path.push(next);
                }
                return Err(Vec::new());
            };
            placed.insert(&left[next].name);
            ordered.push(left.remove(next));
        }
        Ok(ordered)
    }

    /// What is wrong with its shape. Routes and roles are checked where they are known.
    pub fn faults(&self, most_changes: usize, holds_secret: fn(&str) -> bool) -> Vec<String> {
        if !(1..=most_changes).contains(&self.changes.len()) {
            return vec![format!("it has {} changes, and must have from 1 to {most_changes}", self.changes.len())];
        }
        let mut faults = Vec::new();
        let mut names = BTreeSet::new();
        for PlannedChange { name, task, criteria, .. } in &self.changes {
            faults.extend(ChangeName::parse(name.as_str()).err().map(|problem| problem.cause));
            faults.extend((!names.insert(name)).then(|| format!("two changes are called `{name}`")));
            faults.extend(task.trim().is_empty().then(|| format!("`{name}` has no task")));
            let is_empty =
                |(Criterion::Statement(it) | Criterion::Command { run: it, .. }): &Criterion| it.trim().is_empty();
            faults.extend(criteria.iter().any(is_empty).then(|| format!("`{name}` has an empty criterion")));
            let has_secret = criteria_checks(criteria).any(|(check, _)| holds_secret(&check.run));
            faults.extend(has_secret.then(|| format!("in `{name}`, {}", Commands::HOLDS_A_SECRET)));
        }
        for PlannedChange { name, after, owns, .. } in &self.changes {
            let unknown = after.iter().filter(|other| !names.contains(other));
            faults.extend(unknown.map(|other| format!("`{name}` comes after the unknown change `{other}`")));
            faults.extend(owns.fault().map(|fault| format!("in what `{name}` owns, {fault}")));
        }
        faults.extend(self.commands.as_ref().and_then(|commands| commands.fault(holds_secret)).map(str::to_owned));
        match self.in_order() {
            Ok(ordered) => faults.extend(overlaps(&ordered)),
            Err(cycle) => {
                faults.push(format!(
                    "it has a cycle: {}",
                    cycle.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(" after ")
                ));
            }
        }
        faults
    }
}

fn overlaps(ordered: &[&PlannedChange]) -> Vec<String> {
    let mut earlier: HashMap<&ChangeName, BTreeSet<&ChangeName>> = HashMap::new();
    let mut faults = Vec::new();
    for (position, change) in ordered.iter().enumerate() {
        let inherited = change.after.iter().filter_map(|name| earlier.get(name)).flatten().copied();
        let before: BTreeSet<_> = inherited.chain(&change.after).collect();
        for other in ordered[..position].iter().filter(|other| !before.contains(&other.name)) {
            faults.extend(other.owns.overlap(&change.owns).map(|(theirs, ours)| {
                format!(
                    "`{}` owns `{theirs}` and `{}` owns `{ours}`, which overlap, and neither comes after the other",
                    other.name, change.name
                )
            }));
        }
        earlier.insert(&change.name, before);
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(changes: &[(&str, &str, &[&str])]) -> Vec<String> {
        let change = |(name, owns, after): &(&str, &str, &[&str])| serde_json::json!({"name": name, "task": "t", "owns": [owns], "after": after});
        let changes: Vec<_> = changes.iter().map(change).collect();
        serde_json::from_value::<Plan>(serde_json::json!({"changes": changes})).unwrap().faults(10, |_| false)
    }

    #[test]
    fn changes_may_share_paths_only_if_one_comes_after_the_other_however_indirectly() {
        assert_eq!(faults(&[("c", "src", &["b"]), ("b", "b", &["a"]), ("a", "src/x.rs", &[])]), [""; 0]);
        assert_eq!(
            faults(&[("c", "src", &[]), ("a", "src/x.rs", &[])]),
            ["`c` owns `src` and `a` owns `src/x.rs`, which overlap, and neither comes after the other"]
        );
    }

    #[test]
    fn a_cycle_is_named_without_the_changes_that_only_wait_for_it() {
        let found = faults(&[("z", "z", &["a"]), ("a", "a", &["b"]), ("b", "b", &["a"])]);
        assert_eq!(found, ["it has a cycle: a after b after a"]);
        assert_eq!(faults(&[("a", "a", &["a"])]), ["it has a cycle: a after a"]);
    }
}

//! From a plan to the changes that it stands for.

use crate::model::*;
use crate::text;

/// The route of a change that names none.
pub const PLAIN_ROUTE: &str = "build";

/// The roles of `route`, with `extra` ones each in its place.
pub fn steps<'a>(run: &'a Run, route: &str, extra: &[RoleName]) -> Result<Vec<&'a Role>, String> {
    let offered = run.routes.keys().filter(|route| !run.plans_on(route));
    let unknown = || format!("there is no route `{route}` for a change, only {}", text::listed(offered));
    let names = run.routes.get(route).filter(|_| !run.plans_on(route)).ok_or_else(unknown)?;
    let role = |name: &RoleName| {
        run.role(name)
            .filter(|it| it.yields != Yields::Plan)
            .ok_or_else(|| format!("there is no role `{name}` for a change"))
    };
    let mut steps = names.iter().map(role).collect::<Result<Vec<_>, _>>()?;
    for name in extra.iter().filter(|name| !names.contains(name)) {
        let role = role(name)?;
        let last_writer = steps.iter().rposition(|step| step.kind == RoleKind::Writer);
        match (role.kind, last_writer) {
            (RoleKind::Reader, _) => steps.insert(0, role),
            (_, None) => return Err(format!("the route `{route}` writes nothing, so `{name}` has no place in it")),
            (RoleKind::Writer, Some(last)) if role.must_fail => steps.insert(last, role),
            (RoleKind::Writer, Some(last)) => steps[last] = role,
            (RoleKind::Judge, _) => steps.push(role),
        }
    }
    Ok(steps)
}

pub fn steps_of<'a>(run: &'a Run, plan: &Plan, change: &PlannedChange) -> Result<Vec<&'a Role>, String> {
    steps(run, change.route.as_deref().or(plan.route.as_deref()).unwrap_or(PLAIN_ROUTE), &change.with)
}

pub fn writes(steps: &[&Role]) -> bool {
    steps.iter().any(|role| role.kind == RoleKind::Writer)
}

/// Everything that keeps `run` from carrying out `plan`.
pub fn faults(run: &Run, plan: &Plan, most_changes: usize, holds_secret: fn(&str) -> bool) -> Vec<String> {
    let mut faults = plan.faults(most_changes, holds_secret);
    for (position, PlannedRole { name, prompt, .. }) in plan.roles.iter().enumerate() {
        let is_taken = run.role(name).is_some() || plan.roles[..position].iter().any(|other| other.name == *name);
        if is_taken || ChangeName::parse(name.as_str()).is_err() || prompt.trim().is_empty() {
            faults.push(format!("the role `{name}` needs a prompt, and a plain name that no other role has"));
        }
    }
    let mut run = run.clone();
    run.adopt(&plan.roles);
    for change in plan.changes.iter().take(most_changes) {
        match steps_of(&run, plan, change) {
            Err(fault) => faults.push(format!("in `{}`, {fault}", change.name)),
            Ok(steps) if !writes(&steps) && plan.changes.len() > 1 => {
                faults.push(format!("`{}` writes nothing, so it can only be a plan's one change", change.name));
            }
            Ok(_) => {}
        }
    }
    faults
}

impl ChangeSpec {
    /// Gives the change its roles, and holds it to what its last writer may write.
    pub fn follow(&mut self, steps: &[&Role]) {
        let (judges, others): (Vec<&Role>, Vec<&Role>) = steps.iter().partition(|role| role.kind == RoleKind::Judge);
        let mut writers = others.iter().filter(|role| role.kind == RoleKind::Writer);
        self.writes = writers.next_back().map(|role| role.writes.clone()).unwrap_or_default();
        self.stages = writers.map(|role| role.name.clone()).collect();
        self.steps = others.iter().map(|it| it.name.clone()).collect();
        self.reviewers = judges.iter().map(|it| it.name.clone()).collect();
    }
}

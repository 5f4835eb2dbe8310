//! Putting another tool's branch or worktree under the gate.
//!
//! An adopted change has no worktree of ours. Its spec names a place in our state directory that is never made, so
//! nothing that resets, cleans or removes a worktree is ever handed the user's.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::claimed::ClaimedChange;
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::project::{BranchStatus, Project};
use crate::request::{ChangeRequest, Origin};
use crate::{Result, refuse, text};

/// What is left out stays as it was, if the branch has been adopted before.
#[derive(Serialize, Deserialize)]
pub struct AdoptOptions {
    pub name: Option<String>,
    pub task: Option<String>,
    pub owns: Vec<String>,
    pub target: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Adopted {
    pub name: ChangeName,
    #[serde(flatten)]
    pub adoption: Adoption,
    pub target: String,
}

impl Engine {
    pub fn adopt(self: &Arc<Self>, caller: &Caller, adoption: Adoption, mut options: AdoptOptions) -> Result<Adopted> {
        let project = &caller.project;
        let claimed = loop {
            let known = self.store.lock().journal().changes()?.into_iter().find(|change| change.adopts(&adoption));
            // A hook may have met another one that is still verifying.
            let earlier =
                known.map(|change| self.claim_or_refuse(caller, change.name.as_str(), |_| true)).transpose()?;
            let before = earlier.as_ref().map(ClaimedChange::change).transpose()?;
            let is_over = before.as_ref().map_or(Ok(false), |change| is_superseded(project, change, &options))?;
            let former_target = before.as_ref().map(|change| change.spec.target.clone());
            let is_there = |target: &String| project.repo().is_ok_and(|repo| repo.tip(target).is_ok());
            options.target = options.target.or(former_target.filter(is_there));
            let spec = specify(project, &adoption, &options, before.as_ref().filter(|_| !is_over))?;
            match earlier.zip(before) {
                Some((claimed, before)) if is_over => claimed.discard(&before)?,
                Some((claimed, before)) => {
                    if before.landed().is_none() && spec != before.spec {
                        claimed.record(Event::Readopted(Box::new(spec)))?;
                    }
                    break claimed;
                }
                None => {
                    if let Some(claimed) = self.enter_adopted(project, spec, options.name.is_some())? {
                        break claimed;
                    }
                }
            }
        };
        if claimed.change()?.landed().is_none() {
            // So that a merge can be told from a deletion later.
            claimed.survey()?;
        }
        let ChangeSpec { name, target, .. } = claimed.change()?.spec;
        Ok(Adopted { name, adoption, target })
    }

    /// Gives nothing if another caller has adopted the same meanwhile.
    fn enter_adopted(
        self: &Arc<Self>,
        project: &Project,
        mut spec: ChangeSpec,
        is_named: bool,
    ) -> Result<Option<ClaimedChange>> {
        project.make_state_dir()?;
        let mut store = self.store.lock();
        store.check_open()?;
        if store.journal().changes()?.iter().any(|change| spec.kind.adoption().into_iter().any(|it| change.adopts(it)))
        {
            return Ok(None);
        }
        if is_named {
            store.check_free(&spec.name)?;
        }
        let name = ChangeName::new(text::first_free(spec.name.as_str(), |it| store.is_free(&ChangeName::new(it))));
        (spec.worktree, spec.private) = store.place_for(project, &name);
        spec.name = name.clone();
        let id = StreamId::new(store.journal().next_id("h")?);
        store.append(&id, vec![(Some(name.clone()), Event::ChangeOpened(Box::new(spec)))])?;
        self.claim_free(&mut store, project, id, &name).map(Some)
    }
}

/// Whether the branch's name now stands for new work, which owes nothing to the old task, scope and findings.
fn is_superseded(project: &Project, change: &Change, options: &AdoptOptions) -> Result<bool> {
    Ok(match project.branch_status(change)? {
        BranchStatus::Reused => true,
        BranchStatus::Merged => change.landed().is_some() || options.task.is_some() || !options.owns.is_empty(),
        BranchStatus::Open | BranchStatus::Copied | BranchStatus::MergedAndDeleted | BranchStatus::Deleted => false,
    })
}

/// Checks all that was asked for, and lays it over what was asked `before`.
fn specify(
    project: &Project,
    adoption: &Adoption,
    options: &AdoptOptions,
    before: Option<&Change>,
) -> Result<ChangeSpec> {
    let repo = project.repo()?;
    let before = before.map(|change| &change.spec);
    let target = options.target.clone().or(before.map(|spec| spec.target.clone()));
    let target = target.map_or_else(|| project.target_for(adoption), Ok)?;
    if adoption.branch.as_ref() == Some(&target) {
        refuse!("{adoption} cannot land on itself", "Name another branch with --target.");
    }
    let origin = Origin { owns: options.owns.clone(), target: Some(target), ..Origin::default() };
    let ChangeRequest { name, task, owns, target, base: tip, .. } =
        ChangeRequest::by_hand(project, options.name.as_deref(), options.task.clone().unwrap_or_default(), origin)?;
    let Some(head) = repo.head_of_adopted(adoption)? else {
        refuse!("{adoption} has no commit", "Commit your work, then adopt it.");
    };
    let base = repo.fork_point((&adoption.to_string(), &head), (&target, &tip))?;
    let mut spec = match (before, name) {
        (Some(ChangeSpec { name, .. }), Some(other)) if *name != other => refuse!(
            "{adoption} is already the change {name}",
            "Use that name, or forget it first with `supervisor change rm {name}`."
        ),
        (Some(before), _) => ChangeSpec { target, ..before.clone() },
        (None, name) => ChangeSpec {
            root: project.root.clone(),
            ..ChangeSpec::new(name.unwrap_or_else(|| adoption.change_name()), target, base)
        },
    };
    spec.kind = ChangeKind::Adopted(adoption.clone());
    if options.task.is_some() {
        spec.task = task;
    }
    if !options.owns.is_empty() {
        spec.owns = owns;
    }
    Ok(spec)
}

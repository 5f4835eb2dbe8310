//! What several commands refuse alike.

use crate::model::*;
use crate::{Result, refuse};

pub fn check_open(change: &Change) -> Result<()> {
    let name = change.name();
    if change.landed().is_some() || change.pending.landing.is_some() {
        refuse!(
            "{name} has landed",
            "Start a new change for further work, or take it back with `supervisor undo {name}`."
        );
    }
    Ok(())
}

pub fn is_unlanded(phase: &Phase) -> bool {
    !matches!(phase, Phase::Landed(_))
}

pub fn check_has_run(change: &Change) -> Result<()> {
    let name = change.name();
    let dir = change.spec.worktree.display();
    if let Some(adoption) = change.spec.kind.adoption() {
        refuse!(
            "{name} is adopted, so it has no builder or run",
            "Commit to {adoption} and run `supervisor verify {name}`, or give it a builder with `supervisor send {name} \"...\"`."
        );
    }
    if change.spec.kind.is_by_hand() {
        refuse!(
            "{name} is made by hand, so it has no builder or run",
            "Edit {dir} and run `supervisor verify {name}`, or give it a builder with `supervisor send {name} \"...\"`."
        );
    }
    Ok(())
}

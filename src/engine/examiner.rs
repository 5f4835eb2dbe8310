//! Running a check of our own on a tree, outside any change. An eval's hidden tests are one.

use super::Engine;
use super::checker::Checker;
use crate::model::*;
use crate::process::Stop;
use crate::project::Project;
use crate::{Problem, Result};

/// Runs `check` on `tree` as the gate would, with the target's setup. The repository must have no daemon.
pub fn examine(project: &Project, tree: TreeId, check: &Check) -> Result<CheckResult> {
    let (repo, target) = (project.repo()?, project.checked_out_target()?);
    let (tip, config) = (&repo.tip(&target)?, &project.config(&target)?);
    let engine = Engine::start(project, std::sync::mpsc::channel().0)?;
    let name = &ChangeName::new("+examination");
    let checker = Checker { engine: &engine, project, config, tip, name, stop: &Stop::new()? };
    let mut results = checker.results(tip, &repo.diff(tip, tree)?, check, false)?;
    results.pop().ok_or_else(|| Problem::unforeseen("the check gave no result"))
}

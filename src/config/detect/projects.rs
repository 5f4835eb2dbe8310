//! Finding the projects in a repository: for each ecosystem, the outermost that have tests.

use std::rc::Rc;

use super::catalog::{CATALOG, Ecosystem, is_aside};
use super::files::{Files, join, upwards};
use super::scope::Scope;
use super::shell::in_dir;

/// How far below the root a project is looked for.
const DEEPEST: usize = 2;

pub struct Project<'a> {
    pub scope: Scope<'a>,
    /// It runs from the repository's root.
    pub test: Option<String>,
}

impl<'a> Project<'a> {
    fn at(scope: Scope<'a>) -> Option<Self> {
        let ecosystem = scope.ecosystem;
        if !scope.is_true(&ecosystem.applies) {
            return None;
        }
        let test = scope.get(&ecosystem.test).map(|test| {
            let test = in_dir(&scope.folder, &test);
            match scope.get(&ecosystem.before_test) {
                Some(before) => format!("{} && {test}", in_dir(&scope.home, &before)),
                None => test,
            }
        });
        Some(Self { scope, test })
    }

    pub fn contains(&self, dir: &str) -> bool {
        upwards(dir).any(|above| above == self.scope.folder)
    }

    fn is_of(&self, ecosystem: &Ecosystem) -> bool {
        std::ptr::eq(self.scope.ecosystem, ecosystem)
    }
}

/// One without tests is among them if another in its folder has some, or a member of its workspace.
pub fn find<'a>(files: &'a Files<'a>, ci: &'a [Rc<String>]) -> Vec<Project<'a>> {
    let mut projects = Vec::new();
    search(files, ci, "", DEEPEST, &mut projects);
    let is_needed = |project: &Project| {
        let folder = &project.scope.folder;
        let mut tested = projects.iter().filter(|other| other.test.is_some());
        tested.any(|other| {
            other.scope.folder == *folder || (other.scope.home == *folder && other.is_of(project.scope.ecosystem))
        })
    };
    let needed: Vec<bool> = projects.iter().map(is_needed).collect();
    projects.into_iter().zip(needed).filter_map(|(project, is_needed)| is_needed.then_some(project)).collect()
}

fn search<'a>(files: &'a Files<'a>, ci: &'a [Rc<String>], folder: &str, depth: usize, found: &mut Vec<Project<'a>>) {
    for ecosystem in &CATALOG.ecosystems {
        let around: Vec<_> =
            found.iter().filter(|project| project.test.is_some() && project.contains(folder)).collect();
        let is_taken = around.iter().any(|project| ecosystem.is_guess || project.is_of(ecosystem));
        let needs_tests =
            ecosystem.needs_tests_if_nested && around.iter().any(|project| project.scope.folder != folder);
        if !is_taken {
            let project = Project::at(Scope::new(ecosystem, files, ci, folder));
            found.extend(project.filter(|project| !needs_tests || !project.scope.test_files().is_empty()));
        }
    }
    if depth == 0 {
        return;
    }
    for (name, is_dir) in files.entries(folder).iter() {
        if *is_dir && !is_aside(name) && name != "test" && name != "tests" {
            search(files, ci, &join(folder, name), depth - 1, found);
        }
    }
}

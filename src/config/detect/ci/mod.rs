//! What a project's CI runs on a change.

mod github;
mod gitlab;
mod job;

use super::files::Files;
pub use job::{Job, Obstacle, Step};

pub fn jobs(files: &Files) -> Vec<Job> {
    let mut jobs = github::jobs(files);
    jobs.extend(gitlab::jobs(files));
    jobs
}

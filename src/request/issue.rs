//! A task that is taken from an issue.

use crate::forge::Issue;
use crate::os::Stop;
use crate::project::Project;
use crate::{Result, refuse, text};

pub struct IssueTask {
    pub task: String,
    pub notices: Vec<String>,
}

/// From the forge of the remote that `target` follows. The user has named the issue, so its description counts whoever
/// wrote it. Of its comments, only those of people who may write to the repository do.
pub fn task_from_issue(project: &Project, target: &str, number: u64) -> Result<IssueTask> {
    let remote = project.remote_target(target, None)?.remote;
    let Some(forge) = project.forge_at(&remote, &Stop::new()?)? else {
        refuse!(
            "{remote} is on no forge that is known here, so it has no issues to read",
            "Describe it under [forges.\"HOST\"] in your config.toml, or give the task as text."
        );
    };
    let Issue { title, url, posts } = forge.issue(number)?;
    let mut parts = vec![format!("Issue {number}: {}", text::inline(&title))];
    let mut notices = Vec::new();
    let mut left_out = 0;
    for (position, post) in posts.iter().enumerate() {
        let author = text::inline(&post.author);
        let words = text::as_rendered(&post.body);
        match (position, forge.is_trusted(&post.author)?) {
            (0, true) => parts.push(words),
            (0, false) => {
                notices.push(format!("{author}, who wrote the issue, may not write to the repository; read {url}"));
                parts.push(words);
            }
            (_, true) => parts.push(format!("{author} added:\n\n{words}")),
            (_, false) => left_out += 1,
        }
    }
    if left_out > 0 {
        let comments = text::counted(left_out, "comment");
        notices.push(format!("the task leaves out {comments} by people who may not write to the repository"));
    }
    parts.retain(|part| !part.is_empty());
    Ok(IssueTask { task: parts.join("\n\n"), notices })
}

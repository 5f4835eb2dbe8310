//! What the user's checkout has beyond the target's commits. It is only ever read.

use std::path::PathBuf;

use super::{Repo, as_path, nul_separated, shown};
use crate::config::output_dirs;
use crate::model::{CommitId, TreeId};
use crate::{Context, Result, refuse, text};

fn fields(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

impl Repo {
    /// The branch's upstream and how many commits it is ahead, as of the last fetch.
    pub fn behind_upstream(&self, branch: &str) -> Result<Option<(String, usize)>> {
        if self.setting_of("branch", branch, "merge").is_none() {
            return Ok(None);
        }
        let git = self.cli()?.args(["for-each-ref", "--format=%(upstream:short) %(upstream:track,nobracket)"]);
        let report = git.arg(format!("refs/heads/{branch}")).text()?;
        let behind = report.rsplit_once("behind ").and_then(|(_, count)| count.parse().ok());
        Ok(report.split(' ').next().map(str::to_owned).zip(behind))
    }

    /// The name and address of the remote that a branch made from `branch` would be pushed to.
    pub fn push_remote(&self, branch: &str) -> Option<(String, String)> {
        let named = [
            self.setting_of("branch", branch, "pushremote"),
            self.setting("remote.pushDefault"),
            self.setting_of("branch", branch, "remote"),
            Some("origin".to_owned()),
        ];
        let any = self.settings().ok()?.keys().filter_map(|it| it.strip_prefix("remote.")?.strip_suffix(".url")).min();
        let mut names = named.into_iter().flatten().chain(any.map(str::to_owned));
        names.find_map(|name| self.setting_of("remote", &name, "url").map(|url| (name, url)))
    }

    /// A new directory stands for all that is in it.
    pub fn uncommitted_paths(&self) -> Result<Vec<String>> {
        self.status("normal")
    }

    fn status(&self, untracked: &str) -> Result<Vec<String>> {
        let git = self.cli()?.args(["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames"]);
        let listing = git.args([&format!("--untracked-files={untracked}"), "--ignore-submodules=none"]).run()?;
        Ok(fields(&listing).filter_map(|entry| entry.get(3..)).map(shown).collect())
    }

    /// The checkout as `git add --all` would stage it, as a commit on `head`. The user's index stays as it is.
    pub fn copy_uncommitted(&self, head: &CommitId) -> Result<CommitId> {
        let inner = text::listed(self.status("all")?.iter().filter(|path| self.root.join(path).join(".git").exists()));
        if !inner.is_empty() {
            refuse!(
                "uncommitted work in a submodule or a nested repository cannot be copied: {inner}",
                "Commit or ignore that, and try again."
            );
        }
        let scratch = tempfile::tempdir()?;
        let theirs = self.git.path().join("index");
        let index = scratch.path().join("index");
        // An index that looked younger would vouch for files that were edited in the second that it was written.
        crate::os::copy_missing(&theirs, &index)?;
        let git =
            || Ok::<_, crate::Problem>(self.cli()?.var("GIT_INDEX_FILE", &index).args(["-c", "core.splitIndex=false"]));
        git()?.args(["add", "--all"]).run().cannot("copy your uncommitted work")?;
        self.draft_commit(&TreeId::new(git()?.arg("write-tree").text()?), head, "Uncommitted work")
    }

    /// The ignored files that match `patterns`, which are written as in a .gitignore.
    pub fn ignored_files(&self, patterns: &[String]) -> Result<Vec<PathBuf>> {
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let git = self.cli()?.args(["ls-files", "-z", "--others", "--ignored"]);
        let git = git.args(patterns.iter().map(|pattern| format!("--exclude={}", pattern.trim_end())));
        // The user's own builds would stand in for the candidate's.
        let listing = git.arg("--").args(output_dirs().map(|dir| format!(":(exclude,glob)**/{dir}/**"))).run()?;
        let matching = nul_separated(fields(&listing).map(|path| [b"./", path].concat()));
        let ignored = self.cli()?.args(["check-ignore", "-z", "--stdin"]).input(&matching)?.run_allowing(&[0, 1])?;
        Ok(fields(&ignored).filter_map(|path| path.strip_prefix(b"./")).map(|path| as_path(path).to_owned()).collect())
    }
}

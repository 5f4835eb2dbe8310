//! What our refs hold that the user's do not, and letting go of it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::model::{ChangeName, CommitId, KeptContent, KeptRef, TreeId};
use crate::os::HostCommand;
use crate::repo::{Repo, Worktree};
use crate::{Context, Result};

/// For `git rev-list`. The HEADs of other worktrees are left out, since ours are among them.
const USERS_REFS: [&str; 4] =
    ["--single-worktree", "--exclude=refs/supervisor/*", "--exclude=refs/supervisor-history/*", "--all"];
/// A partial clone is to fetch nothing for this.
const OBJECTS: [&str; 3] = ["--objects", "--no-object-names", "--missing=allow-any"];

impl Repo {
    pub fn kept_refs(&self) -> Result<Vec<KeptRef>> {
        let format = "--format=%(refname) %(objectname) %(tree) %(numparent)";
        let listing =
            self.cli()?.args(["for-each-ref", format, "refs/supervisor/", "refs/supervisor-history/"]).text()?;
        Ok(listing.lines().filter_map(kept_ref).collect())
    }

    /// The bytes on disk of each object that `refs` reach and none of the user's does, by its id.
    pub fn objects_held_only_by(&self, refs: &[KeptRef]) -> Result<HashMap<String, u64>> {
        let mut ids = self.objects_added_by(refs)?;
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        // Git has left out only what the bases hold. What has landed since is in later commits.
        let since = self.time_of_oldest_base(refs)?.map(|time| format!("--max-age={time}"));
        let mut line = Vec::new();
        self.rev_list()?.args(OBJECTS).args(since).args(USERS_REFS).stream(|piece| {
            for part in piece.split_inclusive(|&byte| byte == b'\n') {
                line.extend(part);
                if line.pop_if(|last| *last == b'\n').is_some() {
                    ids.remove(&*String::from_utf8_lossy(&line));
                    line.clear();
                }
            }
        })?;
        let sizes = self.cli()?.args(["cat-file", "--buffer", "--batch-check=%(objectname) %(objectsize:disk)"]);
        let sizes = sizes.input(lines(&ids).as_bytes())?.text()?;
        let sizes = sizes.lines().filter_map(|line| line.split_once(' '));
        Ok(sizes.map(|(id, bytes)| (id.to_owned(), bytes.parse().unwrap_or(0))).collect())
    }

    /// The ids of those that `refs` have beyond the user's commits that they start from.
    pub fn objects_added_by(&self, refs: &[KeptRef]) -> Result<HashSet<String>> {
        let listing = self.beyond_users_refs(&OBJECTS, refs.iter().map(|it| &it.commit))?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    /// Those of `commits` that a branch, a tag or another ref of the user's reaches.
    pub fn held_by_user(&self, mut commits: HashSet<CommitId>) -> Result<HashSet<CommitId>> {
        commits.retain(|commit| self.has_tree(commit.as_str()));
        for unreached in self.beyond_users_refs(&[], &commits)?.lines() {
            commits.remove(&CommitId::new(unreached));
        }
        Ok(commits)
    }

    pub fn trees_of_branches(&self) -> Result<HashSet<TreeId>> {
        let listing = self.cli()?.args(["for-each-ref", "--format=%(tree)", "refs/heads/"]).text()?;
        Ok(listing.lines().map(TreeId::new).collect())
    }

    /// All of them, or none if one has moved.
    pub fn delete_refs(&self, refs: &[KeptRef]) -> Result<()> {
        let commands = lines(refs.iter().map(|it| format!("delete {} {}", it.name, it.commit)));
        let git = self.cli()?.args(["update-ref", "--no-deref", "--stdin"]).input(commands.as_bytes())?;
        git.run().map(drop).cannot("delete the refs of old snapshots")
    }

    /// Where git keeps the worktree's index and HEAD.
    pub fn gits_files_of(&self, worktree: &Worktree) -> Result<Option<PathBuf>> {
        self.admin_dir(worktree)
    }

    /// In seconds since 1970.
    fn time_of_oldest_base(&self, refs: &[KeptRef]) -> Result<Option<i64>> {
        let listing = self.beyond_users_refs(&["--boundary", "--timestamp"], refs.iter().map(|it| &it.commit))?;
        Ok(listing.lines().filter_map(|line| line.split(' ').next()?.parse().ok()).min())
    }

    fn beyond_users_refs<'a>(
        &self,
        options: &[&str],
        commits: impl IntoIterator<Item = &'a CommitId>,
    ) -> Result<String> {
        let git = self.rev_list()?.args(options).args(["--stdin", "--not"]).args(USERS_REFS);
        git.input(lines(commits).as_bytes())?.text()
    }

    fn rev_list(&self) -> Result<HostCommand> {
        Ok(self.cli()?.arg("rev-list").within(HostCommand::LONG_TIME_LIMIT))
    }
}

fn kept_ref(line: &str) -> Option<KeptRef> {
    let [name, commit, tree, parents] = Vec::from_iter(line.split(' '))[..] else { return None };
    let mut parts = name.split('/').skip(2);
    let owner = ChangeName::new(parts.next()?);
    let content = match parts.next().map(|last| last.rsplit_once('-').map_or(last, |(label, _)| label)) {
        _ if parents.parse::<u32>().ok()? > 1 => KeptContent::Merge,
        None | Some("snapshot") => KeptContent::Files,
        Some("setup") => KeptContent::Setup,
        Some("stacked") => KeptContent::Stacked,
        Some(_) => KeptContent::Commits,
    };
    Some(KeptRef { name: name.to_owned(), owner, content, commit: CommitId::new(commit), tree: TreeId::new(tree) })
}

fn lines(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

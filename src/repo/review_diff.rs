//! A diff as a reviewer can best read it: with renames found, and with what tools wrote set apart.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use git2::{Delta, DiffFindOptions, DiffOptions, Patch};

use super::{Repo, nul_separated, shown};
use crate::Result;
use crate::model::{CommitId, TreeId};

/// By their whole names, so that no source file can be hidden by its ending.
const LOCK_FILES: [&str; 22] = [
    "bun.lock",
    "bun.lockb",
    "Cargo.lock",
    "composer.lock",
    "deno.lock",
    "flake.lock",
    "Gemfile.lock",
    "go.sum",
    "go.work.sum",
    "gradle.lockfile",
    "mix.lock",
    "npm-shrinkwrap.json",
    "package-lock.json",
    "packages.lock.json",
    "pdm.lock",
    "Pipfile.lock",
    "pixi.lock",
    "pnpm-lock.yaml",
    "poetry.lock",
    "pylock.toml",
    "uv.lock",
    "yarn.lock",
];

/// With more files to compare than this, only those that have moved unchanged are found.
const RENAME_LIMIT: usize = 1000;

pub struct ReviewedFile {
    pub path: String,
    pub kind: FileChange,
    pub added: usize,
    pub removed: usize,
    /// The numbers of the lines that it has gained.
    pub new_lines: BTreeSet<u32>,
    pub is_generated: bool,
    pub text: String,
}

pub enum FileChange {
    Added,
    Deleted,
    Edited,
    MovedFrom(String),
}

impl Repo {
    /// What is generated goes by the `linguist-generated` attribute as `target` has it, which no change can set for itself.
    pub fn review_diff(&self, old: impl AsRef<str>, new: &TreeId, target: &CommitId) -> Result<Vec<ReviewedFile>> {
        let mut options = DiffOptions::new();
        options.old_prefix("a/")?.new_prefix("b/")?.id_abbrev(12).force_text(true);
        let mut diff =
            self.git.diff_tree_to_tree(Some(&self.tree(old)?), Some(&self.tree(new)?), Some(&mut options))?;
        let mut finding = DiffFindOptions::new();
        finding.renames(true).dont_ignore_whitespace(true).rename_limit(RENAME_LIMIT);
        diff.find_similar(Some(finding.exact_match_only(diff.deltas().len() > 2 * RENAME_LIMIT)))?;

        let paths: Vec<_> = diff.deltas().filter_map(|delta| delta.new_file().path_bytes()).collect();
        let marked = self.marked_as_generated(&paths, target)?;
        let is_generated =
            |path: &str| marked.contains(path) || LOCK_FILES.iter().any(|name| Path::new(path).ends_with(name));
        let mut files = Vec::new();
        for (position, delta) in diff.deltas().enumerate() {
            let [old_path, path] =
                [delta.old_file(), delta.new_file()].map(|it| shown(it.path_bytes().unwrap_or_default()));
            let Some(mut patch) = Patch::from_diff(&diff, position)? else { continue };
            let (_, mut added, mut removed) = patch.line_stats()?;
            let mut text = String::from_utf8_lossy(&patch.to_buf()?).replace('\0', "\\0");
            if let Some(header) = text.find("\n--- ").filter(|_| self.is_binary(&delta)) {
                text.replace_range(header.., "\nBinary files differ\n");
                [added, removed] = [0, 0];
            }
            let mut new_lines = BTreeSet::new();
            patch.print(&mut |_, _, line| {
                new_lines.extend(line.new_lineno().filter(|_| line.origin() == '+'));
                true
            })?;
            // A file that is moved out of its place is worth a look, wherever it goes.
            let is_generated = is_generated(&path) && (old_path == path || is_generated(&old_path));
            let kind = match delta.status() {
                Delta::Added => FileChange::Added,
                Delta::Deleted => FileChange::Deleted,
                Delta::Renamed => FileChange::MovedFrom(old_path),
                _ => FileChange::Edited,
            };
            files.push(ReviewedFile { path, kind, added, removed, new_lines, is_generated, text });
        }
        Ok(files)
    }

    fn marked_as_generated(&self, paths: &[&[u8]], target: &CommitId) -> Result<HashSet<String>> {
        if !self.may_have_attributes(target, paths)? {
            return Ok(HashSet::new());
        }
        let git = self.cli_with_attributes(target)?.args(["check-attr", "-z", "--stdin", "linguist-generated"]);
        let report = git.input(&nul_separated(paths))?.run()?;
        let fields: Vec<_> = report.split(|&byte| byte == 0).collect();
        let marked = fields.as_chunks().0.iter().filter(|[_, _, value]| matches!(*value, b"set" | b"true"));
        Ok(marked.map(|[path, ..]| shown(path)).collect())
    }
}

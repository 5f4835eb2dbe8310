//! Writing trees to directories.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use git2::Index;

use super::blobs::ATTRIBUTES;
use super::delta::{Delta, EXECUTABLE, FILE, SUBMODULE, Side};
use super::stat_cache::entry;
use super::{Repo, as_path, nul_separated, shown};
use crate::model::CommitId;
use crate::os::{HostCommand, Kind, SafeDir, Status, in_parallel};
use crate::{Context, Result};

const FEW_FILES: usize = 50;
/// In bytes.
const SMALL_FILE: usize = 1 << 20;

impl Repo {
    /// Fills `dir` from `commit`, and writes the index `stat_cache` by which later edits are found.
    pub fn check_out(&self, commit: &CommitId, attributes: &CommitId, dir: &Path, stat_cache: &Path) -> Result<()> {
        self.fetch_missing(commit)?;
        fs::create_dir_all(dir)?;
        let mut index = self.write_index(commit, stat_cache)?;
        let files: Vec<_> = index.iter().map(|file| (file.path.clone(), Side::of(&file))).collect();
        if self.need_no_git(&files, attributes)? {
            self.write_blobs(&files, dir)?;
        } else {
            self.write_files(stat_cache, attributes, dir, None)?;
        }
        let newest = self.stamp(&mut index, files, dir)?;
        // This brings back the cache of subtrees, by which git is quicker in the checkout.
        index.read_tree(&self.tree(commit)?)?;
        index.write()?;
        stamp_after(stat_cache, newest)
    }

    /// Makes the index at `path` hold `tree`, keeping what it knows of files that stay the same.
    pub(super) fn write_index(&self, tree: impl AsRef<str>, path: &Path) -> Result<Index> {
        let mut index = Index::open_ext(path, self.git.object_format())?;
        index.read_tree(&self.tree(tree)?)?;
        index.write().cannot(format_args!("write {}", path.display()))?;
        Ok(index)
    }

    /// Whether `files` are just as their blobs, and so few that starting git would take longer than writing them.
    pub(super) fn need_no_git(&self, files: &[(Vec<u8>, Side)], attributes: &CommitId) -> Result<bool> {
        let odb = self.git.odb()?;
        // An index takes no name that git would refuse.
        let mut names = Index::new_ext(self.git.object_format())?;
        let is_plain = |(path, side): &(Vec<u8>, Side)| {
            matches!(side.mode, FILE | EXECUTABLE)
                && names.add(&entry(path.clone(), *side, None)).is_ok()
                && odb.read_header(side.id).is_ok_and(|(size, _)| size <= SMALL_FILE)
        };
        if files.len() > FEW_FILES || self.setting("core.autocrlf").is_some() {
            return Ok(false);
        }
        let paths: Vec<_> = files.iter().map(|(path, _)| &path[..]).collect();
        Ok(!self.may_have_attributes(attributes, &paths)? && files.iter().all(is_plain))
    }

    /// Into a `dir` that nobody else has written to.
    pub(super) fn write_blobs(&self, files: &[(Vec<u8>, Side)], dir: &Path) -> Result<()> {
        let write = |path: &Path, side: &Side| -> Result<()> {
            fs::create_dir_all(path.with_file_name(""))?;
            let mode = if side.mode == EXECUTABLE { 0o777 } else { 0o666 };
            let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(path)?;
            Ok(file.write_all(self.git.find_blob(side.id)?.content())?)
        };
        let written = files.iter().try_for_each(|(path, side)| write(&dir.join(as_path(path)), side));
        written.cannot(format_args!("check out into {}", dir.display()))
    }

    /// With `--prefix`, git stays in the user's checkout, and so do the filters that it starts.
    pub(super) fn write_files(
        &self,
        index: &Path,
        attributes: &CommitId,
        dir: &Path,
        only: Option<Vec<u8>>,
    ) -> Result<()> {
        let git = self.cli_with_attributes(attributes)?.var("GIT_INDEX_FILE", index);
        let git = git.args(["-c", "core.sparseCheckout=false"]);
        // A worker for each processor, unless the user knows their disk better.
        let git = match self.setting("checkout.workers") {
            None => git.args(["-c", "checkout.workers=0", "-c", "checkout.thresholdForParallelism=500"]),
            Some(_) => git,
        };
        let git = git.args(["checkout-index", "--force", "--prefix"]).arg(dir.join(""));
        let git = match only {
            Some(paths) => git.args(["-z", "--stdin"]).input(&paths)?,
            None => git.arg("--all"),
        };
        git.within(HostCommand::LONG_TIME_LIMIT)
            .run()
            .map(drop)
            .cannot(format_args!("check out into {}", dir.display()))
    }

    /// Gives each path in `deltas` the content that it has in `tree`, their new side, and touches no other.
    pub(super) fn rewrite(
        &self,
        dir: &Path,
        deltas: &[Delta],
        tree: impl AsRef<str>,
        attributes: &CommitId,
    ) -> Result<()> {
        let safe_dir = SafeDir::open(dir)?;
        for delta in deltas.iter().filter(|delta| delta.new.is_none()) {
            let path = as_path(&delta.path);
            if safe_dir.status(path)?.is_some_and(|status| status.kind != Kind::Directory) {
                safe_dir.remove(path).cannot(format_args!("remove {}", dir.join(path).display()))?;
            }
            let is_dir =
                |path: &&Path| safe_dir.status(path).is_ok_and(|it| it.is_some_and(|it| it.kind == Kind::Directory));
            // Only empty directories go.
            for dir in path.ancestors().filter(is_dir) {
                let _ = safe_dir.remove(dir);
            }
        }
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        self.write_index(tree, &index)?;
        let written = deltas.iter().filter(|delta| delta.new.is_some()).map(|delta| &delta.path);
        self.write_files(&index, attributes, dir, Some(nul_separated(written)))
    }
}

impl Repo {
    /// Notes in `index` how `files` are now in `dir`, and gives the time of the latest change to any.
    pub(super) fn stamp(&self, index: &mut Index, files: Vec<(Vec<u8>, Side)>, dir: &Path) -> Result<(i64, u32)> {
        let may_convert = self.setting("core.autocrlf").is_some()
            || self.outer_attributes().into_iter().any(|file| file.exists())
            || index.iter().any(|file| as_path(&file.path).ends_with(ATTRIBUTES));
        // Git reads a file again if it is of the same second as the index. One that is filtered, or is older than its
        // `eol` rule, would then look edited.
        let time = may_convert.then(|| SystemTime::now() - Duration::from_secs(2));
        let dir = SafeDir::open(dir)?;
        let mut newest = (0, 0);
        let paths: Vec<_> = files.iter().map(|(path, _)| as_path(path)).collect();
        let neighbours: Vec<_> = paths.chunk_by(|a, b| a.parent() == b.parent()).collect();
        let statuses = in_parallel(&neighbours, |paths| {
            time.map_or(Ok(()), |time| dir.set_modified(paths, time))?;
            dir.statuses(paths)
        });
        let statuses = statuses.into_iter().collect::<io::Result<Vec<_>>>()?;
        for ((path, side), status) in files.into_iter().zip(statuses.into_iter().flatten()) {
            newest = status.map_or(newest, |status| status.changed.max(newest));
            index.add(&entry(path, side, status))?;
        }
        Ok(newest)
    }
}

/// Waits for the clock to tick. A file as young as its index is read again, and may not convert back to its blob.
pub(super) fn stamp_after(index: &Path, time: (i64, u32)) -> Result<()> {
    const MOST_MILLISECONDS: u32 = 20;
    let file = File::open(index)?;
    for _ in 0..MOST_MILLISECONDS {
        if Status::of(&file)?.modified > time {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
        crate::os::touch(&file)?;
    }
    Ok(())
}

/// The untracked and ignored files in `dir` that applying `deltas` would destroy.
pub(super) fn in_the_way(dir: &SafeDir, deltas: &[Delta]) -> Result<Vec<String>> {
    let is_tracked = |path: &Path| {
        let found = deltas.binary_search_by(|delta| delta.path[..].cmp(path.as_os_str().as_encoded_bytes()));
        found.is_ok_and(|at| deltas[at].old.is_some_and(|old| old.mode != SUBMODULE))
    };
    let mut victims = Vec::new();
    for Delta { path, new, .. } in deltas {
        let Some(new) = new else { continue };
        let mut pending = vec![as_path(path).to_owned()];
        for parent in as_path(path).ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty()) {
            if dir.status(parent)?.is_some_and(|status| status.kind != Kind::Directory) {
                pending.push(parent.to_owned());
            }
        }
        while let Some(path) = pending.pop() {
            match dir.status(&path)?.map(|status| status.kind) {
                Some(Kind::Directory) if new.mode != SUBMODULE => {
                    pending.extend(dir.list(&path)?.iter().map(|(name, _)| path.join(as_path(name))));
                }
                Some(Kind::Directory) | None => {}
                Some(_) if is_tracked(&path) => {}
                Some(_) => victims.push(shown(path.as_os_str().as_encoded_bytes())),
            }
        }
    }
    victims.sort();
    victims.dedup();
    Ok(victims)
}

//! The git objects that a sandbox sees: what its own commits and the refs that it is shown reach, and nothing else.
//!
//! A view is a directory of hard links to the packs of the target's history, and the few objects of its own. The
//! packs are kept as *layers*, each named after a commit and holding links to all the packs that the commit needs. So a
//! target that has moved costs only a pack of its new commits. A pack over 4 MiB is also linked into the
//! repository's own packs, so that after `git repack` a large history is stored once.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Project;
use crate::config::Config;
use crate::model::CommitId;
use crate::os::{FileLock, Stop, make_private_dir, remove_tree};
use crate::repo::{PackUse, Repo, ShownRefs};
use crate::sandbox::{Capabilities, SandboxDirs};
use crate::{Context, Result};

/// Beside the layers: for each set of shown refs, its listing and the objects that only it needs.
const REFS: &str = ".refs";
/// Starts the name of a layer that builds on no other.
const ROOT: &str = "root-";
/// How far behind the target a root is, so that an amended or dropped commit costs no new one.
const ROOT_DISTANCE: usize = 100;
/// With more files than this, the next layer starts again from the root.
const MOST_FILES: usize = 100;
const MOST_LAYERS: usize = 8;
/// A plan's stack gets a layer every so many commits, or each of its checks would pack all of it.
const STACK_STRIDE: usize = 8;
/// A larger pack takes the place of the repository's own copy of its objects.
const LARGE_PACK: u64 = 4 << 20;

/// Dropping it removes it. Without a sandbox there is none, since nothing is hidden.
#[derive(Default)]
pub struct ObjectView(Option<(TempDir, File)>);

impl ObjectView {
    pub fn dir(&self) -> Option<PathBuf> {
        self.0.as_ref().map(|(dir, _in_use)| dir.path().to_owned())
    }
}

struct Layer {
    dir: PathBuf,
    commit: CommitId,
    is_root: bool,
}

impl Project {
    /// Beside the repository's own objects, since hard links cannot leave a file system.
    pub fn history_dir(&self) -> PathBuf {
        self.journal_dir.join("history")
    }

    fn views_dir(&self) -> PathBuf {
        self.journal_dir.join("views")
    }

    /// For a sandbox in `dirs`, whose `target` is at `tip`. Also brings the user's refs there up to date.
    pub fn object_view(
        &self,
        config: &Config,
        target: &str,
        tip: &CommitId,
        dirs: &SandboxDirs,
        stop: &Stop,
    ) -> Result<ObjectView> {
        let repo = self.repo()?;
        let refs = repo.shown_refs(target, tip, dirs.commits.first().unwrap_or(tip))?;
        if !Capabilities::of(config.policy.sandbox).hides_host {
            Repo::show_refs(dirs, &refs, &refs.listing(&repo.reached_tags(&refs, stop)?))?;
            return Ok(ObjectView::default());
        }
        let lock = self.lock_history(stop)?;
        let view =
            tempfile::tempdir_in(self.views_dir()).cannot(format_args!("write to {}", self.views_dir().display()))?;
        let in_use = File::open(view.path())?;
        in_use.lock()?;
        let packs = view.path().join("pack");
        let history = History::open(self, &repo, stop)?;
        link_files(&history.layer_for(tip)?, &packs)?;
        let checkpoint = dirs.commits.first().and_then(|head| repo.checkpoint(head, tip, STACK_STRIDE));
        if let Some(checkpoint) = &checkpoint {
            link_files(&history.layer_for(checkpoint)?, &packs)?;
        }
        let listing = history.link_refs(&refs, &packs)?;
        drop(lock);
        Repo::show_refs(dirs, &refs, &listing)?;

        let mut own = Vec::new();
        for commit in dirs.commits.iter().filter(|commit| repo.has_tree(commit.as_str())) {
            if !repo.contains(tip, commit)? {
                own.push(commit.clone());
            }
        }
        if !own.is_empty() {
            repo.lend_objects(&own, checkpoint.as_ref().unwrap_or(tip), view.path(), stop)?;
        }
        Ok(ObjectView(Some((view, in_use))))
    }

    /// Removes the views that a killed process has left.
    pub fn clear_views(&self) -> Result<()> {
        if !self.views_dir().exists() {
            return Ok(());
        }
        let _lock = self.lock_history(&Stop::new()?)?;
        for view in entries(&self.views_dir()) {
            if File::open(&view).is_ok_and(|dir| dir.try_lock().is_ok()) {
                remove_tree(&view)?;
            }
        }
        Ok(())
    }

    /// The next sandbox packs it again.
    pub fn clear_history(&self) -> Result<()> {
        let _lock = self.lock_history(&Stop::new()?)?;
        Ok(remove_tree(&self.history_dir())?)
    }

    fn lock_history(&self, stop: &Stop) -> Result<FileLock> {
        make_private_dir(&self.journal_dir)?;
        FileLock::on_dir(&self.views_dir(), stop)
    }
}

/// The layers, for whoever holds the lock on them.
struct History<'a> {
    dir: PathBuf,
    repo: &'a Repo,
    stop: &'a Stop,
}

impl<'a> History<'a> {
    fn open(project: &Project, repo: &'a Repo, stop: &'a Stop) -> Result<Self> {
        let dir = project.history_dir().join(format!("{:.16}", repo.depth_id()?));
        if !dir.exists() {
            remove_tree(&project.history_dir())?;
            fs::create_dir_all(&dir)?;
        }
        Ok(Self { dir, repo, stop })
    }

    /// The newest first.
    fn layers(&self) -> Vec<Layer> {
        let layer = |dir: PathBuf| {
            let name = dir.file_name()?.to_str().filter(|name| !name.starts_with('.'))?;
            Some(Layer { commit: CommitId::new(name.trim_start_matches(ROOT)), is_root: name.starts_with(ROOT), dir })
        };
        newest_first(&self.dir).into_iter().filter_map(layer).collect()
    }

    /// The directory with the packs of all that `tip` reaches.
    fn layer_for(&self, tip: &CommitId) -> Result<PathBuf> {
        let mut layers = self.layers();
        let dir = match layers.iter().position(|layer| layer.commit == *tip) {
            Some(found) => layers.swap_remove(found).dir,
            None => self.add_layer_for(tip, layers)?,
        };
        let mut large = entries(&dir);
        large.retain(|file| file.extension().is_some_and(|it| it == "pack"));
        large.retain(|pack| pack.metadata().is_ok_and(|it| it.len() > LARGE_PACK));
        // It only saves space.
        let _ = self.repo.share_packs(&large, self.stop);
        Ok(dir)
    }

    /// Adds to `packs` what `refs` need beyond the target's history, and gives their listing.
    fn link_refs(&self, refs: &ShownRefs, packs: &Path) -> Result<String> {
        if refs.are_all_on_target() {
            return Ok(refs.listing(&[]));
        }
        let dir = self.dir.join(REFS).join(format!("{:.32}", refs.id()));
        if !dir.exists() {
            let draft = self.empty_draft()?;
            fs::create_dir_all(draft.join("pack"))?;
            let tags = self.repo.reached_tags(refs, self.stop)?;
            self.repo.pack_shown(refs, &tags, &draft.join("pack"), self.stop)?;
            let mut listing = File::create(draft.join("listing"))?;
            listing.write_all(refs.listing(&tags).as_bytes())?;
            listing.sync_all()?;
            fs::create_dir_all(self.dir.join(REFS))?;
            fs::rename(draft, &dir)?;
            for old in newest_first(&self.dir.join(REFS)).iter().skip(MOST_LAYERS).filter(|old| **old != dir) {
                self.remove(old)?;
            }
        }
        link_files(&dir.join("pack"), packs)?;
        Ok(fs::read_to_string(dir.join("listing"))?)
    }

    fn add_layer_for(&self, tip: &CommitId, layers: Vec<Layer>) -> Result<PathBuf> {
        self.repo.fetch_missing(tip)?;
        let can_build_on = |layer: &&Layer| {
            (layer.is_root || entries(&layer.dir).len() < MOST_FILES)
                && self.repo.contains(tip, &layer.commit) == Ok(true)
        };
        let nearest = layers.iter().find(can_build_on);
        let made = match nearest {
            Some(nearest) => self.add(tip, Some(nearest))?,
            None => match self.add_root_for(tip, &layers)? {
                root if root.commit == *tip => root,
                root => self.add(tip, Some(&root))?,
            },
        };
        for old in layers.iter().filter(|layer| !layer.is_root).skip(MOST_LAYERS) {
            self.remove(&old.dir)?;
        }
        Ok(made.dir)
    }

    /// One root serves all the lines of history that have anything in common.
    fn add_root_for(&self, tip: &CommitId, layers: &[Layer]) -> Result<Layer> {
        let shared_with = |root: &Layer| self.repo.merge_bases(tip, &root.commit).ok()?.pop();
        let shared = layers.iter().filter(|layer| layer.is_root).find_map(shared_with);
        if shared.is_some() {
            for layer in layers {
                self.remove(&layer.dir)?;
            }
        }
        let latest = shared.as_ref().unwrap_or(tip);
        self.add(self.repo.ancestor_at(latest, ROOT_DISTANCE).as_ref().unwrap_or(latest), None)
    }

    fn add(&self, commit: &CommitId, below: Option<&Layer>) -> Result<Layer> {
        let draft = self.empty_draft()?;
        match below {
            Some(below) => link_files(&below.dir, &draft)?,
            None => fs::create_dir(&draft)?,
        }
        self.repo.pack(
            std::slice::from_ref(commit),
            below.map(|layer| &layer.commit),
            &draft,
            PackUse::Lasting,
            self.stop,
        )?;
        let dir = self.dir.join(format!("{}{commit}", if below.is_none() { ROOT } else { "" }));
        fs::rename(draft, &dir)?;
        Ok(Layer { dir, commit: commit.clone(), is_root: below.is_none() })
    }

    /// By way of the draft, so that half a layer is never taken for a whole one.
    fn remove(&self, dir: &Path) -> Result<()> {
        if dir.exists() {
            fs::rename(dir, self.empty_draft()?)?;
        }
        self.empty_draft().map(drop)
    }

    fn empty_draft(&self) -> Result<PathBuf> {
        let draft = self.dir.join(".draft");
        remove_tree(&draft)?;
        Ok(draft)
    }
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn newest_first(dir: &Path) -> Vec<PathBuf> {
    let mut dirs = entries(dir);
    dirs.sort_by_cached_key(|dir| std::cmp::Reverse(dir.metadata().and_then(|it| it.modified()).ok()));
    dirs
}

fn link_files(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for file in entries(from) {
        let link = to.join(file.file_name().unwrap_or_default());
        // A pack is named after its content, and a copy onto its own link would empty it.
        if link.exists() {
            continue;
        }
        // Not every file system has hard links.
        fs::hard_link(&file, &link)
            .or_else(|_| fs::copy(&file, &link).map(drop))
            .cannot(format_args!("make {}", link.display()))?;
    }
    Ok(())
}

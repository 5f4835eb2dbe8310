//! Sending a worker what a check's sandbox would be shown of this repository, and no more.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use git2::ObjectFormat;
use serde::{Deserialize, Serialize};

use super::blobs::ATTRIBUTES;
use super::delta::SUBMODULE;
use super::{Repo, as_path};
use crate::model::{CommitId, TreeId};
use crate::os::{HostCommand, Stop};
use crate::{Context, Result};

/// The settings that decide what a checkout holds, or that a sandbox's git is given.
const SETTINGS: [&str; 6] = ["user.name", "user.email", "core.autocrlf", "core.eol", "core.filemode", "core.symlinks"];

/// All that one job needs of a repository, apart from its objects.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outline {
    pub(super) is_sha256: bool,
    pub(super) is_partial: bool,
    /// The commits at which a shallow clone ends.
    pub(super) shallow: String,
    /// In the format of `packed-refs`.
    pub(super) refs: String,
    /// A symbolic ref, and the one that it names.
    pub(super) remote_head: Option<(String, String)>,
    /// In the format of git's settings.
    pub(super) remote: String,
    pub(super) settings: Vec<(String, String)>,
    pub(super) excludes: String,
    /// Those that a commit's own attributes override, and those that override them.
    pub(super) attributes: [String; 2],
    /// The commits and trees of which it needs all that they reach.
    pub(super) roots: BTreeSet<String>,
    /// They mark only what the roots reach.
    pub(super) tags: BTreeSet<String>,
}

/// Objects by their ids, each with the path by which git finds others like it.
pub struct ObjectList(Vec<String>);

impl ObjectList {
    pub fn ids(&self) -> Vec<String> {
        self.0.iter().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
    }

    pub fn only_at(&self, positions: &[usize]) -> Self {
        let positions: BTreeSet<_> = positions.iter().collect();
        Self(positions.into_iter().filter_map(|position| self.0.get(*position)).cloned().collect())
    }
}

fn text_of(files: &[&Path]) -> String {
    files
        .iter()
        .filter_map(|file| fs::read(file).ok())
        .map(|it| format!("{}\n", String::from_utf8_lossy(&it)))
        .collect()
}

impl Repo {
    /// For a check of `tree`, which is a change to `onto`, where `target` is at `tip`.
    pub fn outline(
        &self,
        target: &str,
        tip: &CommitId,
        onto: &CommitId,
        tree: &TreeId,
        stop: &Stop,
    ) -> Result<Outline> {
        self.fetch_missing(tip)?;
        self.fetch_missing(onto)?;
        let refs = self.shown_refs(target, tip, onto)?;
        let tags = self.reached_tags(&refs, stop)?;
        let branches = refs.listing(&[]);
        let tips = branches.lines().filter_map(|line| line.split(' ').next());
        let trees = [self.tree_of(tip)?, self.tree_of(onto)?, tree.clone()];
        let roots = tips.chain([tip.as_str(), onto.as_str()]).chain(trees.iter().map(TreeId::as_str));

        let common = self.common_dir()?;
        let usual_excludes = self.env.dir("XDG_CONFIG_HOME", ".config").join("git/ignore");
        let excludes = self.setting("core.excludesFile").map_or(usual_excludes, |path| self.env.expand(path));
        let [system, global, own] = self.outer_attributes();
        Ok(Outline {
            is_sha256: self.git.object_format() != ObjectFormat::Sha1,
            is_partial: self.is_partial()?,
            shallow: fs::read_to_string(common.join("shallow")).unwrap_or_default(),
            refs: refs.listing(&tags),
            remote_head: refs.remote_head().map(|(head, branch, _)| (head, branch.clone())),
            remote: refs.settings(),
            settings: SETTINGS.iter().filter_map(|name| Some((name.to_string(), self.setting(name)?))).collect(),
            excludes: text_of(&[&excludes, &common.join("info/exclude")]),
            attributes: [text_of(&[&system, &global]), text_of(&[&own])],
            roots: roots.map(str::to_owned).collect(),
            tags: tags.into_iter().map(|tag| tag.id).collect(),
        })
    }

    /// What `outline` needs, less most of what `known` reach. Those are a worker's word, and can only shorten the list.
    pub fn objects_of(&self, outline: &Outline, known: &[String], stop: &Stop) -> Result<ObjectList> {
        let odb = self.git.odb()?;
        let known = known.iter().filter_map(|id| self.oid(id).ok()).filter(|id| odb.exists(*id));
        let wanted = outline.roots.iter().chain(&outline.tags).map(|id| format!("{id}\n"));
        let revisions: String = wanted.chain(known.map(|id| format!("^{id}\n"))).collect();
        let git = self.cli()?.args(["rev-list", "--objects", "--stdin"]);
        let git = git.args(outline.is_partial.then_some("--missing=allow-any")).input(revisions.as_bytes())?;
        let listing = git.within(HostCommand::LONG_TIME_LIMIT).stopped_by(stop).text();
        Ok(ObjectList(listing.cannot("list the git objects for a worker")?.lines().map(str::to_owned).collect()))
    }

    /// Gives `each` a pack of `objects`, piece by piece.
    pub fn stream_pack(&self, objects: &ObjectList, stop: &Stop, each: impl FnMut(&[u8])) -> Result<()> {
        if objects.0.is_empty() {
            return Ok(());
        }
        let git = self.cli()?.args(["pack-objects", "--quiet", "--delta-base-offset", "--stdout"]);
        let git = git.input((objects.0.join("\n") + "\n").as_bytes())?;
        git.within(HostCommand::LONG_TIME_LIMIT)
            .stopped_by(stop)
            .stream(each)
            .cannot("pack the git objects for a worker")
    }

    /// Whether a checkout of `tree` would have a submodule filled from the user's copy of it.
    pub fn fills_submodules(&self, tree: &TreeId) -> Result<bool> {
        let top = self.tree(tree)?;
        if top.get_name(".gitmodules").is_none() {
            return Ok(false);
        }
        let files = self.deltas(None, &top)?;
        let submodules = files.iter().filter(|file| file.new.is_some_and(|side| side.mode == SUBMODULE)).count();
        Ok(submodules > self.absent_submodules(&CommitId::new(tree))?.len())
    }

    /// Whether a file of `tree` would go through one of the user's filters, such as that of Git LFS.
    pub fn uses_filters(&self, tree: &TreeId) -> Result<bool> {
        let drivers =
            self.settings()?.keys().filter_map(|name| Some(name.strip_prefix("filter.")?.rsplit_once('.')?.0));
        let rules: BTreeSet<_> = drivers.map(|driver| format!("filter={driver}")).collect();
        if rules.is_empty() {
            return Ok(false);
        }
        // Most who have a filter have it in all of their repositories, and asking git about each file is slow.
        let mut attributes = text_of(&self.outer_attributes().each_ref().map(|file| file.as_path()));
        for file in self.deltas(None, &self.tree(tree)?)?.iter().filter(|it| as_path(&it.path).ends_with(ATTRIBUTES)) {
            let blob = file.new.and_then(|side| self.git.find_blob(side.id).ok());
            attributes.extend(blob.iter().map(|blob| String::from_utf8_lossy(blob.content())));
        }
        Ok(rules.iter().any(|rule| attributes.contains(rule)) && !self.filtered(&CommitId::new(tree))?.is_empty())
    }
}

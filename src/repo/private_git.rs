//! A sandbox's own git directory. It borrows the objects that it is shown, and we never run git on it outside.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use git2::ObjectFormat;

use super::shown_refs::quoted;
use super::{Repo, ShownRefs};
use crate::model::{ChangeName, CommitId, TreeId};
use crate::os::{ReadWatch, SafeDir, remove_tree};
use crate::sandbox::SandboxDirs;
use crate::{Context, Result};

/// The branch that a sandbox is on, and another for when the target has that name.
const OWN_BRANCH: &str = "refs/heads/work";
const OTHER_BRANCH: &str = "refs/heads/change";
const PACKED_REFS: &str = "packed-refs";
const REMOTE_SETTINGS: &str = "config.remote";
/// In bytes, which is about a million refs.
const LONGEST_LISTING: u64 = 64 << 20;

/// The user's settings that decide how git sees a checkout. None of them holds a credential.
const INHERITED: [&str; 10] = [
    "user.name",
    "user.email",
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.symlinks",
    "filter.lfs.clean",
    "filter.lfs.smudge",
    "filter.lfs.process",
    "filter.lfs.required",
];

impl Repo {
    /// Among a sandbox's files: the user's refs that it was last shown.
    pub const SHOWN_REFS: &str = "refs";

    /// Run inside a sandbox, this leaves the builder's own commits in the home directory. `$1` is the base, and `$2`
    /// is [`Self::SHOWN_REFS`].
    pub const EXPORT_SCRIPT: &str = r#"set -e
        git for-each-ref --format='%(objectname) %(refname)' >"$HOME/refs"
        { grep -vxFf "$2" "$HOME/refs" | cut -d' ' -f1; git rev-parse -q --verify HEAD || :; } >"$HOME/own"
        git rev-list --no-walk --stdin <"$HOME/own" >"$HOME/tips"
        git rev-list --walk-reflogs refs/stash -- >>"$HOME/tips" 2>/dev/null || :
        { cat "$HOME/tips"; echo "^$1"; } | git pack-objects --quiet --revs --local --stdout >"$HOME/pack""#;

    pub fn make_private_git(&self, dirs: &SandboxDirs, head: &CommitId, index: &Path) -> Result<()> {
        let dir = dirs.part(SandboxDirs::GIT);
        let common = self.common_dir()?;
        remove_tree(&dir)?;
        for subdir in ["objects/info", "refs/heads", "info", "hooks"] {
            fs::create_dir_all(dir.join(subdir))?;
        }
        if !dirs.part(SandboxDirs::OBJECTS).is_symlink() {
            std::os::unix::fs::symlink(common.join("objects"), dirs.part(SandboxDirs::OBJECTS))?;
        }
        fs::write(dir.join("objects/info/alternates"), format!("../../{}\n", SandboxDirs::OBJECTS))?;
        fs::write(dir.join("HEAD"), format!("ref: {OWN_BRANCH}\n"))?;
        fs::write(dir.join(OWN_BRANCH), format!("{head}\n"))?;
        fs::copy(index, dir.join("index"))?;
        if common.join("shallow").exists() {
            fs::copy(common.join("shallow"), dir.join("shallow"))?;
        }
        let default_excludes = self.env.dir("XDG_CONFIG_HOME", ".config").join("git/ignore");
        let excludes = self.setting("core.excludesFile").map_or(default_excludes, |path| self.env.expand(path));
        let excludes = [excludes, common.join("info/exclude")].map(|path| fs::read(path).unwrap_or_default());
        fs::write(dir.join("info/exclude"), excludes.join(&b'\n'))?;

        let format = match self.git.object_format() {
            ObjectFormat::Sha1 => "",
            _ => "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n",
        };
        // Without `checkStat`, git inside would distrust the index, since the owner of each file looks different.
        let defaults =
            format!("[user]\nname = Agent\nemail = agent@sandbox.invalid\n[core]\ncheckStat = minimal\n{format}");
        let inherited = INHERITED.iter().filter_map(|name| written_out(name, &self.setting(name)?));
        let inherited: String = inherited.collect();
        Ok(fs::write(dir.join("config"), format!("{defaults}[include]\npath = {REMOTE_SETTINGS}\n{inherited}"))?)
    }

    /// Puts `listing`, which is of `refs`, in place of what was last shown in `dirs`. Refs of the sandbox's own stay.
    pub fn show_refs(dirs: &SandboxDirs, refs: &ShownRefs, listing: &str) -> Result<()> {
        let before = dirs.read(SandboxDirs::FILES, Self::SHOWN_REFS, LONGEST_LISTING);
        let before: HashSet<_> = before.lines().collect();
        // A builder's `git gc` moves its own refs into the same file.
        let present = dirs.read(SandboxDirs::GIT, PACKED_REFS, LONGEST_LISTING);
        let mut names = listing.lines().filter_map(|line| line.split(' ').nth(1));
        if present.is_empty() && names.any(|name| Path::new(name).starts_with(OWN_BRANCH)) {
            dirs.write(SandboxDirs::GIT, OTHER_BRANCH, dirs.read(SandboxDirs::GIT, OWN_BRANCH, LONGEST_LISTING))?;
            dirs.write(SandboxDirs::GIT, "HEAD", format!("ref: {OTHER_BRANCH}\n"))?;
            SafeDir::open(&dirs.part(SandboxDirs::GIT))?.remove(Path::new(OWN_BRANCH))?;
        }
        let own = present.lines().filter(|line| !line.starts_with(['#', '^']) && !before.contains(line));
        let lines = listing.lines().chain(own).filter_map(|line| Some((line.split_once(' ')?.1, line)));
        let packed: String = BTreeMap::from_iter(lines).into_values().map(|line| format!("{line}\n")).collect();
        dirs.refresh(SandboxDirs::GIT, PACKED_REFS, &packed)?;
        dirs.refresh(SandboxDirs::GIT, REMOTE_SETTINGS, &refs.settings())?;
        let mut shown = listing.to_owned();
        if let Some((head, branch, commit)) = refs.remote_head() {
            dirs.refresh(SandboxDirs::GIT, &head, &format!("ref: {branch}\n"))?;
            shown += &format!("{commit} {head}\n");
        }
        dirs.refresh(SandboxDirs::FILES, Self::SHOWN_REFS, &shown)
    }

    /// Whether git in `dirs` has stored anything of its own.
    pub fn has_private_objects(dirs: &SandboxDirs) -> bool {
        let listing = SafeDir::open(&dirs.part(SandboxDirs::GIT)).and_then(|git| git.list(Path::new("objects")));
        listing.is_ok_and(|entries| entries.iter().any(|(name, _)| name != b"info"))
    }

    /// Takes in what [`Self::EXPORT_SCRIPT`] left in `dirs`, and keeps each tip under a ref.
    pub fn import_private_commits(&self, dirs: &SandboxDirs, name: &ChangeName, base: &CommitId) -> Result<()> {
        let home = SafeDir::open(&dirs.part(SandboxDirs::HOME))?;
        let objects = self.common_dir()?.join("objects");
        // They enter the repository only once they are fit for a ref.
        let quarantine = tempfile::tempdir_in(&dirs.dir)?;
        for subdir in ["pack", "info"] {
            fs::create_dir(quarantine.path().join(subdir))?;
        }
        fs::write(quarantine.path().join("info/alternates"), objects.as_os_str().as_encoded_bytes())?;
        let git = || Ok::<_, crate::Problem>(self.cli()?.var("GIT_OBJECT_DIRECTORY", quarantine.path()));
        let index_pack = git()?.args(["index-pack", "--strict", "--stdin"]).input_file(home.file(Path::new("pack"))?);
        index_pack.run().cannot("save the builder's commits")?;

        let with_theirs = Repo::around(&self.root, &self.env)?;
        with_theirs.git.odb()?.add_disk_alternate(&quarantine.path().to_string_lossy())?;
        let mend = |tree: &TreeId| with_theirs.redacted(&with_theirs.filtered_as_by_user(tree, base)?, base);
        let mut listed = String::new();
        home.file(Path::new("tips"))?.take(1 << 20).read_to_string(&mut listed)?;
        let tips = listed.lines().filter(|tip| *tip != base.as_str());
        let tips = tips
            .map(|tip| with_theirs.rewritten(&CommitId::new(self.oid(tip)?), base, mend))
            .collect::<Result<Vec<_>>>()?;
        if tips.is_empty() {
            return Ok(());
        }
        let mut pack = tempfile::tempfile_in(&dirs.dir)?;
        let pack_objects = git()?.args(["pack-objects", "--quiet", "--revs", "--stdout"]);
        pack.write_all(&pack_objects.input(super::packs::revisions(&tips, Some(base)).as_bytes())?.run()?)?;
        pack.rewind()?;
        self.cli()?.args(["index-pack", "--stdin"]).input_file(pack).run().cannot("save the builder's commits")?;
        tips.iter().try_for_each(|tip| self.keep_as_it_is(name, "builder", tip))
    }
}

/// One setting, in the format of git's files.
fn written_out(name: &str, value: &str) -> Option<String> {
    let (section, key) = name.rsplit_once('.')?;
    let header = match section.split_once('.') {
        Some((section, subject)) => format!("{section} {}", quoted(subject)),
        None => section.to_owned(),
    };
    Some(format!("[{header}]\n{key} = {}\n", quoted(value)))
}

/// Tells whether anything in a sandbox asks git about its history, which no program can do without reading a ref.
pub struct HistoryWatch(Option<ReadWatch>);

impl HistoryWatch {
    pub fn start(dirs: &SandboxDirs) -> Self {
        let places = ["", "refs/heads"].map(PathBuf::from);
        Self(ReadWatch::start(&dirs.part(SandboxDirs::GIT), places.iter()))
    }

    /// In doubt, it was.
    pub fn was_read(self) -> bool {
        let is_a_ref = |file: &PathBuf| file.starts_with("refs") || file.as_os_str() == PACKED_REFS;
        self.0.and_then(ReadWatch::finish).is_none_or(|reads| reads.files.iter().any(is_a_ref))
    }
}

//! Files as git would store them. git2 knows no filters, so whatever needs converting goes through git itself.

use std::collections::{HashMap, HashSet};
use std::io::{ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};

use git2::{ErrorClass, Oid};

use super::delta::{EXECUTABLE, FILE, STREAMING, SYMLINK, Side};
use super::{Repo, as_path, nul_separated, shown};
use crate::Result;
use crate::model::{CommitId, Hash};
use crate::os::{HostCommand, Kind, SafeDir};

pub const ATTRIBUTES: &str = ".gitattributes";
const SYSTEM_ATTRIBUTES: &str = "/etc/gitattributes";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Conversion {
    None,
    /// Line endings, unless the stored file already has carriage returns.
    AutomaticLineEndings,
    LineEndings,
    Filter,
}

/// Reads files of one directory under the attributes of one trusted commit.
pub struct Reader<'a> {
    repo: &'a Repo,
    dir: &'a SafeDir,
    attributes: &'a CommitId,
    conversions: HashMap<Vec<u8>, Conversion>,
    by_default: Conversion,
    trusts_modes: bool,
    has_symlinks: bool,
}

impl<'a> Reader<'a> {
    pub fn new(repo: &'a Repo, dir: &'a SafeDir, attributes: &'a CommitId, paths: &[&[u8]]) -> Result<Self> {
        let autocrlf =
            repo.flag("core.autocrlf") == Some(true) || repo.setting("core.autocrlf").as_deref() == Some("input");
        Ok(Self {
            repo,
            dir,
            attributes,
            conversions: repo.conversions_of(paths, attributes)?,
            by_default: if autocrlf { Conversion::AutomaticLineEndings } else { Conversion::None },
            trusts_modes: repo.flag("core.filemode") != Some(false),
            has_symlinks: repo.flag("core.symlinks") != Some(false),
        })
    }

    /// Stores the file or link at `path`, which was `before`.
    pub fn store(&self, path: &[u8], kind: Kind, before: Option<Side>) -> Result<Side> {
        let id = match kind {
            Kind::Symlink => self.repo.git.blob(&self.dir.link_target(as_path(path))?)?,
            _ => self.store_file(path, before)?,
        };
        Ok(Side { mode: self.mode(kind, before), id })
    }

    /// For a file too large to hold in memory. Nothing if it has other content than `before`, and no filter takes it.
    pub fn recognise(&self, path: &[u8], kind: Kind, before: Side) -> Result<Option<Side>> {
        if self.conversions.get(path) == Some(&Conversion::Filter) {
            return self.store(path, kind, Some(before)).map(Some);
        }
        let git = self.repo.cli_with_attributes(self.attributes)?.args(STREAMING);
        let git = git.args(["hash-object", "--stdin", "--path"]).arg(as_path(path));
        let id = self.repo.oid(git.input_file(self.dir.file(as_path(path))?).text()?)?;
        Ok((id == before.id).then(|| Side { mode: self.mode(kind, Some(before)), id }))
    }

    fn mode(&self, kind: Kind, before: Option<Side>) -> u32 {
        match (kind, before.map(|side| side.mode)) {
            (Kind::Symlink, _) => SYMLINK,
            (_, Some(SYMLINK)) if !self.has_symlinks => SYMLINK,
            (_, Some(EXECUTABLE)) if !self.trusts_modes => EXECUTABLE,
            (Kind::File { executable: true }, _) if self.trusts_modes => EXECUTABLE,
            _ => FILE,
        }
    }

    fn store_file(&self, path: &[u8], before: Option<Side>) -> Result<Oid> {
        let mut file = self.dir.file(as_path(path))?;
        let conversion = self.conversions.get(path).copied().unwrap_or(self.by_default);
        if conversion != Conversion::Filter {
            let mut content = Vec::new();
            file.read_to_end(&mut content)?;
            let stored = || before.and_then(|side| self.repo.git.find_blob(side.id).ok());
            let stays_as_it_is = conversion == Conversion::None
                || !content.contains(&b'\r')
                || conversion == Conversion::AutomaticLineEndings
                    && stored().is_some_and(|blob| is_text_with_crlf(blob.content()));
            if stays_as_it_is {
                return Ok(self.repo.git.blob(&content)?);
            }
            file.rewind()?;
        }
        let git = self.repo.writing_objects(self.repo.cli_with_attributes(self.attributes)?)?;
        let git = git.args(["-c", "core.safecrlf=false", "hash-object", "-w", "--stdin", "--path"]).arg(as_path(path));
        self.repo.oid(git.input_file(file).text()?)
    }
}

/// By git's own measure of what is text.
fn is_text_with_crlf(content: &[u8]) -> bool {
    let count = |counts: fn(&u8) -> bool| content.iter().copied().filter(counts).count();
    let pairs = content.windows(2).filter(|pair| pair == b"\r\n").count();
    let unprintable = count(|byte| byte.is_ascii_control() && !b"\r\n\x08\t\x1b\x0c".contains(byte));
    let printable = content.len() - unprintable - count(|byte| b"\r\n".contains(byte));
    let is_binary = content.contains(&0) || unprintable - usize::from(content.ends_with(b"\x1a")) > printable / 128;
    pairs > 0 && pairs == count(|byte| *byte == b'\r') && !is_binary
}

impl Repo {
    fn conversions_of(&self, paths: &[&[u8]], attributes: &CommitId) -> Result<HashMap<Vec<u8>, Conversion>> {
        let mut conversions = HashMap::new();
        if !paths.is_empty() && self.may_have_attributes(attributes, paths)? {
            let names = ["filter", "ident", "working-tree-encoding", "text", "crlf", "eol"];
            let input = nul_separated(paths);
            let ask = || {
                let git = self.cli_with_attributes(attributes)?.args(["check-attr", "-z", "--stdin"]).args(names);
                // It would load the user's whole index, which `hash-object` does not consult.
                git.var("GIT_INDEX_FILE", self.git.path().join("supervisor/no-index")).input(&input)?.run()
            };
            let report = self.env.recently_if_ok(("attributes", &self.root, attributes, Hash::of(&input)), ask)?;
            let fields: Vec<_> = report.split(|&byte| byte == 0).collect();
            for [path, name, value] in fields.as_chunks().0 {
                let known = conversions.get(*path).copied();
                let conversion = match (*name, *value) {
                    (_, b"unspecified") => continue,
                    (b"text" | b"crlf", b"unset") => Conversion::None,
                    (_, b"unset") => continue,
                    (b"text", b"auto") => Conversion::AutomaticLineEndings,
                    (b"eol", _) => known.unwrap_or(Conversion::LineEndings),
                    (b"text" | b"crlf", _) => Conversion::LineEndings,
                    _ => Conversion::Filter,
                };
                if known.is_none_or(|known| known < conversion) {
                    conversions.insert(path.to_vec(), conversion);
                }
            }
        }
        Ok(conversions)
    }

    /// The files of `commit` that go through a filter, which may write something else each time.
    pub fn filtered(&self, commit: &CommitId) -> Result<HashSet<String>> {
        let files = self.deltas(None, &self.tree(commit)?)?;
        let conversions = self.conversions_of(&files.iter().map(|file| &file.path[..]).collect::<Vec<_>>(), commit)?;
        Ok(conversions
            .into_iter()
            .filter(|(_, how)| *how == Conversion::Filter)
            .map(|(path, _)| shown(&path))
            .collect())
    }

    /// Before 2.41, git ignores this variable and takes the attributes of the user's checkout.
    pub(super) fn cli_with_attributes(&self, commit: &CommitId) -> Result<HostCommand> {
        Ok(self.cli()?.var("GIT_ATTR_SOURCE", commit.as_str()))
    }

    /// The files of attributes that are in no checkout.
    pub(super) fn outer_attributes(&self) -> [PathBuf; 3] {
        let usual = self.env.dir("XDG_CONFIG_HOME", ".config").join("git/attributes");
        let global = self.setting("core.attributesFile").map_or(usual, |path| self.root.join(self.env.expand(path)));
        let system = self.system_attributes().unwrap_or(SYSTEM_ATTRIBUTES.into());
        [system, global, self.git.commondir().join("info/attributes")]
    }

    /// Each build of git has its own place for them, which it can tell from version 2.42 on.
    fn system_attributes(&self) -> Option<PathBuf> {
        self.env.recently("system attributes", || match self.env.find_program("git")?.canonicalize().ok()? {
            git if git == Path::new("/usr/bin/git") => Some(SYSTEM_ATTRIBUTES.into()),
            _ => self.cli().ok()?.args(["var", "GIT_ATTR_SYSTEM"]).text().ok().map(PathBuf::from),
        })
    }

    /// False only if there is no file in which git would find any for `paths`, so that it need not be asked.
    pub(super) fn may_have_attributes(&self, commit: &CommitId, paths: &[&[u8]]) -> Result<bool> {
        let is_there = |file: &Path| !file.symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound);
        // Git expands more in a setting than we do.
        let are_known = self.system_attributes().is_some() && self.setting("core.attributesFile").is_none();
        let tree = self.tree(commit)?;
        let has_rules = |dir: &Path| {
            let file = dir.join(ATTRIBUTES);
            is_there(&self.root.join(&file)) || !tree.get_path(&file).is_err_and(|it| it.class() == ErrorClass::Tree)
        };
        let dirs: HashSet<_> = paths.iter().flat_map(|path| as_path(path).ancestors().skip(1)).collect();
        Ok(!are_known || self.outer_attributes().iter().any(|file| is_there(file)) || dirs.into_iter().any(has_rules))
    }

    fn writing_objects(&self, git: HostCommand) -> Result<HostCommand> {
        let Some(scratch) = &self.scratch_objects else { return Ok(git) };
        let dir = match scratch.get() {
            Some(dir) => dir,
            None => {
                let dir = tempfile::tempdir()?;
                self.git.odb()?.add_disk_alternate(&dir.path().to_string_lossy())?;
                std::fs::create_dir(dir.path().join("info"))?;
                let objects = self.common_dir()?.join("objects");
                std::fs::write(dir.path().join("info/alternates"), objects.as_os_str().as_encoded_bytes())?;
                scratch.get_or_init(|| dir)
            }
        };
        Ok(git.var("GIT_OBJECT_DIRECTORY", dir.path()))
    }
}

//! Files as git would store them. git2 knows no filters, so whatever needs converting goes through git itself.

use std::collections::HashMap;
use std::io::{Read, Seek};

use git2::Oid;

use super::delta::{EXECUTABLE, FILE, SYMLINK, Side};
use super::{Repo, as_path, nul_separated};
use crate::Result;
use crate::model::CommitId;
use crate::process::{Fenced, Kind, Tool};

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
    dir: &'a Fenced,
    attributes: &'a CommitId,
    conversions: HashMap<Vec<u8>, Conversion>,
    by_default: Conversion,
    trusts_modes: bool,
    has_symlinks: bool,
}

impl<'a> Reader<'a> {
    pub fn new(repo: &'a Repo, dir: &'a Fenced, attributes: &'a CommitId, paths: &[&[u8]]) -> Result<Self> {
        let mut conversions = HashMap::new();
        if !paths.is_empty() {
            let names = ["filter", "ident", "working-tree-encoding", "text", "crlf", "eol"];
            let git = repo.cli_with_attributes(attributes)?.args(["check-attr", "-z", "--stdin"]).args(names);
            let report = git.input(&nul_separated(paths))?.run()?;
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
        let autocrlf =
            repo.flag("core.autocrlf") == Some(true) || repo.setting("core.autocrlf").as_deref() == Some("input");
        Ok(Self {
            repo,
            dir,
            attributes,
            conversions,
            by_default: if autocrlf { Conversion::AutomaticLineEndings } else { Conversion::None },
            trusts_modes: repo.flag("core.filemode") != Some(false),
            has_symlinks: repo.flag("core.symlinks") != Some(false),
        })
    }

    /// Stores the file or link at `path`, which was `before`.
    pub fn store(&self, path: &[u8], kind: Kind, before: Option<Side>) -> Result<Side> {
        let mode = match (kind, before.map(|side| side.mode)) {
            (Kind::Symlink, _) => {
                return Ok(Side { mode: SYMLINK, id: self.repo.git.blob(&self.dir.link_target(as_path(path))?)? });
            }
            (_, Some(SYMLINK)) if !self.has_symlinks => SYMLINK,
            (_, Some(EXECUTABLE)) if !self.trusts_modes => EXECUTABLE,
            (Kind::File { executable: true }, _) if self.trusts_modes => EXECUTABLE,
            _ => FILE,
        };
        Ok(Side { mode, id: self.store_file(path, before)? })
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
    /// Before 2.41, git ignores this variable and takes the attributes of the user's checkout.
    pub(super) fn cli_with_attributes(&self, commit: &CommitId) -> Result<Tool> {
        Ok(self.cli()?.var("GIT_ATTR_SOURCE", commit.as_str()))
    }

    fn writing_objects(&self, git: Tool) -> Result<Tool> {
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

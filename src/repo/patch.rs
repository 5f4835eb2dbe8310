//! A diff as text, for people and `git apply`. No attribute or setting can hide a hunk.

use git2::{DiffDelta, DiffOptions, Patch};

use super::{Repo, shown};
use crate::Result;
use crate::model::{CommitId, TreeId};

pub struct FilePatch {
    pub path: String,
    pub text: Vec<u8>,
    pub added: usize,
    pub removed: usize,
}

impl Repo {
    /// `with_binary_data` makes a patch that can be applied; without it, binary files are only named.
    pub fn patch(&self, old: &CommitId, new: &TreeId, with_binary_data: bool) -> Result<Vec<FilePatch>> {
        let old = self.tree(old)?;
        let new = self.tree(new)?;
        let diff = |as_text: bool| {
            let mut options = DiffOptions::new();
            options.old_prefix("a/")?.new_prefix("b/")?.id_abbrev(if as_text {
                12
            } else {
                2 * old.id().as_bytes().len() as u16
            });
            options.force_text(as_text).force_binary(!as_text).show_binary(with_binary_data);
            self.git.diff_tree_to_tree(Some(&old), Some(&new), Some(&mut options))
        };
        let as_text = diff(true)?;
        let as_binary = diff(false)?;
        let mut files = Vec::new();
        for (position, delta) in as_text.deltas().enumerate() {
            // A change of mode alone has no data, and git would refuse it as a binary patch.
            let has_data = delta.old_file().id() != delta.new_file().id();
            let diff = if has_data && (self.is_binary(&delta) || with_binary_data && self.has_controls(&delta)) {
                &as_binary
            } else {
                &as_text
            };
            let Some(mut patch) = Patch::from_diff(diff, position)? else { continue };
            let (_, added, removed) = patch.line_stats()?;
            let path = shown(delta.new_file().path_bytes().unwrap_or_default());
            files.push(FilePatch { path, text: patch.to_buf()?.to_vec(), added, removed });
        }
        Ok(files)
    }

    /// A patch cannot spell these out, and may yet be piped to a terminal. As binary data it still applies.
    fn has_controls(&self, delta: &DiffDelta) -> bool {
        let is_obeyed = |c: char| c.is_control() && !matches!(c, '\0' | '\n' | '\r' | '\t' | '\x0c');
        let mut blobs =
            [delta.old_file(), delta.new_file()].into_iter().filter_map(|file| self.git.find_blob(file.id()).ok());
        blobs.any(|blob| blob.content().utf8_chunks().any(|chunk| chunk.valid().contains(is_obeyed)))
    }

    /// Git calls a file binary for one NUL byte, which would be an easy way to keep a script from its reviewer.
    pub(super) fn is_binary(&self, delta: &DiffDelta) -> bool {
        [delta.old_file(), delta.new_file()].iter().filter_map(|file| self.git.find_blob(file.id()).ok()).any(|blob| {
            let content = blob.content();
            let nuls = content.iter().filter(|&&byte| byte == 0).count();
            let invalid: usize = content.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
            nuls > 0 && (nuls + invalid) * 10 > content.len()
        })
    }
}

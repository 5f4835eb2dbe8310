//! Large outputs, stored by content hash.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::model::Hash;
use crate::{Context, Result, refuse};

/// Stands for the text of an output that has been dropped.
const DROPPED: &str = "[`supervisor gc` has dropped this output]\n";

pub struct Blobs {
    dir: PathBuf,
}

impl Blobs {
    pub fn beside_journal(dir: &Path) -> Self {
        Self { dir: dir.join("blobs") }
    }

    pub fn put(&self, text: impl AsRef<str>) -> Result<Hash> {
        self.put_exactly(crate::secrets::redact(text.as_ref()).as_bytes())
    }

    /// For what has been redacted already, and is named by its hash.
    pub fn put_exactly(&self, content: &[u8]) -> Result<Hash> {
        let hash = Hash::of(content);
        if let Ok(present) = fs::File::open(self.path(&hash)) {
            // So that `gc` can tell that an event is about to name it.
            let _ = present.set_modified(SystemTime::now());
            return Ok(hash);
        }
        let write = || -> Result<()> {
            fs::create_dir_all(&self.dir)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(content)?;
            file.as_file().sync_all()?;
            file.persist(self.path(&hash))?;
            if self.mark(&hash).is_symlink() {
                let _ = fs::remove_file(self.mark(&hash));
            }
            // Its name must last too, as must the directory's own.
            Ok(self.dir.ancestors().take(2).try_for_each(|dir| fs::File::open(dir)?.sync_all())?)
        };
        write().cannot(format_args!("write to {}", self.dir.display()))?;
        Ok(hash)
    }

    /// For showing it. One that has been dropped reads as a line that says so.
    pub fn get(&self, hash: &Hash) -> Result<String> {
        if self.dropped_by(hash).is_some() {
            return Ok(DROPPED.to_owned());
        }
        Ok(String::from_utf8(self.bytes(hash)?)?)
    }

    pub fn bytes(&self, hash: &Hash) -> Result<Vec<u8>> {
        if self.dropped_by(hash).is_some() {
            refuse!("`supervisor gc` has dropped the output {hash:.12}", "Run what made it again.");
        }
        let path = self.path(hash);
        fs::read(&path).cannot(format_args!("read {}", path.display()))
    }

    pub fn path(&self, hash: &Hash) -> PathBuf {
        self.dir.join(hash.as_str())
    }

    pub fn is_intact(&self, hash: &Hash) -> bool {
        self.bytes(hash).is_ok_and(|content| Hash::of(content) == *hash)
    }

    pub fn was_put_within(&self, hash: &Hash, time: Duration) -> bool {
        let put = self.path(hash).metadata().and_then(|it| it.modified());
        put.is_ok_and(|at| at.elapsed().unwrap_or_default() < time)
    }

    /// Removes `outputs`, which the event `seq` lists as dropped.
    pub fn drop_all(&self, outputs: &[Hash], seq: i64) -> Result<()> {
        let remove = || -> std::io::Result<()> {
            for mark in outputs.iter().map(|output| self.mark(output)) {
                let _ = fs::remove_file(&mark);
                std::os::unix::fs::symlink(seq.to_string(), mark)?;
            }
            // After a power cut, none may be gone that lacks its mark.
            fs::File::open(&self.dir)?.sync_all()?;
            outputs.iter().try_for_each(|output| fs::remove_file(self.path(output)))
        };
        remove().cannot(format_args!("drop outputs from {}", self.dir.display()))
    }

    /// The event that is said to have dropped it, unless it is there.
    pub fn dropped_by(&self, hash: &Hash) -> Option<i64> {
        let seq = self.mark(hash).read_link().ok()?.to_str()?.parse().ok()?;
        (!self.path(hash).exists()).then_some(seq)
    }

    /// A link whose target is that event's number, since a link takes no block of the disk.
    fn mark(&self, hash: &Hash) -> PathBuf {
        self.path(hash).with_extension("dropped")
    }
}

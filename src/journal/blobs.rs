//! Large outputs, stored by content hash.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::model::Hash;
use crate::{Context, Result};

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
        if self.dir.join(hash.as_str()).exists() {
            return Ok(hash);
        }
        let write = || -> Result<()> {
            fs::create_dir_all(&self.dir)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(content)?;
            file.as_file().sync_all()?;
            file.persist(self.dir.join(hash.as_str()))?;
            // Its name must last too, as must the directory's own.
            Ok(self.dir.ancestors().take(2).try_for_each(|dir| fs::File::open(dir)?.sync_all())?)
        };
        write().cannot(format_args!("write to {}", self.dir.display()))?;
        Ok(hash)
    }

    pub fn get(&self, hash: &Hash) -> Result<String> {
        Ok(String::from_utf8(self.bytes(hash)?)?)
    }

    pub fn bytes(&self, hash: &Hash) -> Result<Vec<u8>> {
        let path = self.dir.join(hash.as_str());
        fs::read(&path).cannot(format_args!("read {}", path.display()))
    }
}

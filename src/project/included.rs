//! The user's ignored files, such as `.env`, that builders and checks get copies of.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::config::INCLUDE_FILE;
use crate::model::{Hash, Policy};
use crate::os::SafeDir;
use crate::repo::Repo;
use crate::{Context, Result, refuse};

const MOST_FILES: usize = 1000;
const MOST_BYTES: u64 = 100 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Vec<SentFile>", try_from = "Vec<SentFile>")]
pub struct Included(Vec<(PathBuf, Vec<u8>, Permissions)>);

/// As a worker gets it.
#[derive(Serialize, Deserialize)]
struct SentFile {
    path: PathBuf,
    base64: String,
    mode: u32,
}

impl From<Included> for Vec<SentFile> {
    fn from(Included(files): Included) -> Self {
        let sent = |(path, content, permissions): (_, _, Permissions)| SentFile {
            path,
            base64: BASE64_STANDARD.encode(content),
            mode: permissions.mode(),
        };
        files.into_iter().map(sent).collect()
    }
}

impl TryFrom<Vec<SentFile>> for Included {
    type Error = base64::DecodeError;

    fn try_from(files: Vec<SentFile>) -> Result<Self, Self::Error> {
        let received = |SentFile { path, base64, mode }| {
            let content = BASE64_STANDARD.decode(base64)?;
            crate::secrets::learn_from_env_file(&String::from_utf8_lossy(&content));
            Ok((path, content, Permissions::from_mode(mode)))
        };
        files.into_iter().map(received).collect::<Result<_, _>>().map(Self)
    }
}

impl Included {
    pub fn read(repo: &Repo, policy: &Policy) -> Result<Self> {
        let root = repo.root();
        let paths = repo.ignored_files(&policy.included)?;
        let with_status = |path: PathBuf| Some((root.join(&path).metadata().ok().filter(|it| it.is_file())?, path));
        let files: Vec<_> = paths.into_iter().filter_map(with_status).collect();
        if files.len() > MOST_FILES || files.iter().map(|(status, _)| status.len()).sum::<u64>() > MOST_BYTES {
            refuse!(
                "{INCLUDE_FILE} names more than the limit of {MOST_FILES} files or 100 MiB",
                "Narrow its patterns, and let `install` fetch what is large."
            );
        }
        let read = |(status, path): (fs::Metadata, PathBuf)| {
            let content = fs::read(root.join(&path)).cannot(format_args!("read {}", root.join(&path).display()))?;
            crate::secrets::learn_from_env_file(&String::from_utf8_lossy(&content));
            Ok((path, content, Permissions::from_mode(0o600 | status.permissions().mode() & 0o100)))
        };
        files.into_iter().map(read).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(path, ..)| path.to_string_lossy().into_owned())
    }

    pub fn identities(&self) -> Vec<(u64, Hash)> {
        self.0.iter().map(|(_, content, _)| (content.len() as u64, Hash::of(content))).collect()
    }

    pub fn hash(&self) -> Hash {
        Hash::of(
            self.0.iter().map(|(path, content, _)| format!("{path:?} {}\n", Hash::of(content))).collect::<String>(),
        )
    }

    /// Whatever the checkout has at one of their paths stays.
    pub fn copy_to(&self, checkout: &Path) -> Result<()> {
        let dir = SafeDir::open(checkout)?;
        for (path, content, permissions) in &self.0 {
            if dir.status(path)?.is_none() {
                let copied =
                    dir.replace(path, content).and_then(|()| dir.file(path)?.set_permissions(permissions.clone()));
                copied.cannot(format_args!("copy {} to {}", path.display(), checkout.display()))?;
            }
        }
        Ok(())
    }
}

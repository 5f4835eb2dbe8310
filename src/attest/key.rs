//! The user's signing key: one for all their repositories.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::PathBuf;

use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signer as _, SigningKey};

use crate::model::Signer;
use crate::os::{Env, make_private_dir};
use crate::{Context, Problem, Result, text};

const LARGEST: u64 = 16 << 10;

pub struct Key(SigningKey);

impl Key {
    /// No sandbox sees the state directory. The dot keeps the key out of an `rm -r *` there.
    pub fn path(env: &Env) -> PathBuf {
        env.state_dir().join(".signing-key.pem")
    }

    /// The user's key, if they have one yet.
    pub fn find(env: &Env) -> Result<Option<Self>> {
        let path = Self::path(env);
        let unusable = |why: &str| {
            let next =
                "Restore it from a backup. Or move it away to get a new key, which `gate.signers` must then name.";
            Problem::new(format!("the signing key {} {why}", path.display()), next)
        };
        let unreadable = |error: std::io::Error| unusable(&format!("cannot be read: {error}"));
        match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(unreadable(error)),
            // What a link leads to might be in a sandbox's sight.
            Ok(status) if !status.is_file() => return Err(unusable("is not a regular file")),
            Ok(_) => {}
        }
        let mut pem = Vec::new();
        File::open(&path).and_then(|file| file.take(LARGEST).read_to_end(&mut pem)).map_err(unreadable)?;
        let key = SigningKey::from_pkcs8_pem(text::as_saved(&pem).trim());
        key.map(|key| Some(Self(key))).map_err(|_| unusable("is not an Ed25519 private key in PEM form"))
    }

    pub fn find_or_make(env: &Env) -> Result<Self> {
        loop {
            match Self::find(env)? {
                Some(key) => return Ok(key),
                None => Self::make(env).cannot(format_args!("make the signing key {}", Self::path(env).display()))?,
            }
        }
    }

    /// The file appears whole or not at all, with mode 0600. If another process makes one first, that one stays.
    fn make(env: &Env) -> Result<()> {
        let dir = env.state_dir();
        let mut pair = KeypairBytes { secret_key: [0; 32], public_key: None };
        getrandom::fill(&mut pair.secret_key).map_err(Problem::unforeseen)?;
        make_private_dir(&dir)?;
        let mut draft = tempfile::NamedTempFile::new_in(&dir)?;
        draft.write_all(pair.to_pkcs8_pem(LineEnding::LF).map_err(Problem::unforeseen)?.as_bytes())?;
        draft.as_file().sync_all()?;
        match draft.persist_noclobber(Self::path(env)) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error.into()),
            _ => Ok(File::open(dir)?.sync_all()?),
        }
    }

    pub fn signer(&self) -> Signer {
        Signer::new(self.0.verifying_key())
    }

    pub(super) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

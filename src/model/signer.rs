//! The public half of a signing key.

use std::fmt;

use ed25519_dalek::{Signature, VerifyingKey};
use serde::{Deserialize, Serialize};

/// Written as `ed25519:` and 64 hex digits, which no shell or TOML file needs quoted in any special way.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Signer(VerifyingKey);

impl Signer {
    pub const PREFIX: &str = "ed25519:";

    pub fn new(key: VerifyingKey) -> Self {
        Self(key)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let bytes = hex::decode(text.strip_prefix(Self::PREFIX)?).ok()?;
        VerifyingKey::try_from(&bytes[..]).ok().filter(|key| !key.is_weak()).map(Self)
    }

    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature).is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Self::PREFIX, hex::encode(self.0))
    }
}

impl TryFrom<String> for Signer {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(text.trim()).ok_or("a signer is the line that `supervisor key` prints")
    }
}

impl From<Signer> for String {
    fn from(signer: Signer) -> Self {
        signer.to_string()
    }
}

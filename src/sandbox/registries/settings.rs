//! The settings as a sandbox gets them.

use std::path::PathBuf;

use super::filter::Found;
use crate::os::Vars;

#[derive(Default)]
pub struct Registries {
    pub vars: Vars,
    /// These can hold credentials, so they must not outlast the sandbox.
    pub files: Vec<(PathBuf, String)>,
    /// For the sandbox's home, where a tool looks nowhere else. None holds a credential.
    pub home_files: Vec<(&'static str, String)>,
    /// Files that a sandbox might see as they are, and whose place ours take.
    pub superseded: Vec<PathBuf>,
    pub found: Found,
}

impl Registries {
    /// `output` without the credentials that were passed.
    pub fn redacted<'a>(&self, output: &'a [u8]) -> std::borrow::Cow<'a, [u8]> {
        // A very short value is a placeholder, and replacing it would only garble the text.
        let mut secrets = self.found.secrets.iter().filter(|secret| secret.len() >= 8).peekable();
        if secrets.peek().is_none() {
            return output.into();
        }
        let text = String::from_utf8_lossy(output).into_owned();
        secrets.fold(text, |text, secret| text.replace(secret, "[redacted]")).into_bytes().into()
    }
}

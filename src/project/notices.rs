//! Notices of how things stand. Each is said once, and again only when what it is about has changed.

use std::fs;
use std::path::PathBuf;

use super::Project;
use crate::Result;
use crate::model::Hash;
use crate::os::make_private_dir;

const SAID: &str = "notices";

/// All that there is to say of one subject just now.
#[derive(Clone)]
pub struct Notices {
    subject: String,
    /// Each one's words, and a hash of what it is about.
    items: Vec<(String, Hash)>,
}

impl Notices {
    pub(super) fn of(subject: String) -> Self {
        Self { subject, items: Vec::new() }
    }

    pub(super) fn add(&mut self, text: String) {
        self.add_about(text, &[] as &[&str]);
    }

    /// For one whose words may stay the same while the `facts` behind it change.
    pub(super) fn add_about(&mut self, text: String, facts: &[impl AsRef<str>]) {
        let parts: Vec<_> = [text.as_str()].into_iter().chain(facts.iter().map(AsRef::as_ref)).collect();
        let hash = Hash::of(parts.join("\0"));
        self.items.push((text, hash));
    }

    pub fn texts(&self) -> impl Iterator<Item = &String> {
        self.items.iter().map(|(text, _)| text)
    }
}

impl Project {
    /// Those of `notices` that the user has been told.
    pub fn said_before(&self, notices: &Notices) -> Vec<String> {
        let said = fs::read_to_string(self.file_of(notices)).unwrap_or_default();
        let repeats = notices.items.iter().filter(|(_, hash)| said.lines().any(|line| line == hash.as_str()));
        repeats.map(|(text, _)| text.clone()).collect()
    }

    /// It forgets those of the subject that no longer hold. Where nothing can be written, all are said again.
    pub fn remember_as_said(&self, notices: &Notices) {
        let file = self.file_of(notices);
        let said: String = notices.items.iter().map(|(_, hash)| format!("{hash}\n")).collect();
        let write = || -> Result<()> {
            make_private_dir(&self.make_state_dir()?.join(SAID))?;
            Ok(fs::write(&file, &said)?)
        };
        if fs::read_to_string(&file).unwrap_or_default() != said {
            let _ = write();
        }
    }

    fn file_of(&self, notices: &Notices) -> PathBuf {
        self.state_dir().join(SAID).join(format!("{:.16}", Hash::of(&notices.subject)))
    }
}

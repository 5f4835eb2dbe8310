//! A configuration file's text.

use crate::{Problem, Result, refuse, text};

const LARGEST: usize = 1 << 20;

/// A TOML file's text, and what to call it in messages.
#[derive(Clone, PartialEq)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn new(name: String, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > LARGEST {
            refuse!("{name} is larger than 1 MiB", "Move long commands into scripts that it calls.");
        }
        match str::from_utf8(bytes) {
            Ok(content) => Ok(Self { text: text::as_typed(content), name }),
            Err(_) => refuse!("{name} is not UTF-8 text", "Save it as UTF-8."),
        }
    }

    pub fn read(path: &std::path::Path) -> Result<Option<Self>> {
        use std::io::{ErrorKind, Read};
        let mut bytes = Vec::new();
        match std::fs::File::open(path).and_then(|file| file.take(LARGEST as u64 + 1).read_to_end(&mut bytes)) {
            Ok(_) => Self::new(path.display().to_string(), &bytes).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Problem::unforeseen(format_args!("cannot read {}: {error}", path.display()))),
        }
    }
}

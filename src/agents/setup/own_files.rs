//! Reading the user's own files for a sandbox, which must get no credential with them.

use std::collections::VecDeque;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::secrets;

pub const LARGEST_FILE: usize = 1 << 20;

/// The first `most` entries, shallow ones first: each file's path within `dir`, and the path that it really has.
///
/// A link directly in `dir` may lead to any directory, as those of a dotfiles repository do. Any other link must stay
/// in that directory, or lead to Markdown.
pub fn files_under(dir: &Path, most: usize) -> Vec<(String, PathBuf)> {
    let Ok(top) = dir.canonicalize() else { return Vec::new() };
    let mut files = Vec::new();
    let mut pending = VecDeque::from([(PathBuf::new(), top.clone(), top)]);
    for _ in 0..most {
        let Some((within, path, mut bound)) = pending.pop_front() else { break };
        let Ok(real) = path.canonicalize() else { continue };
        if real.is_dir() && within.components().count() == 1 {
            bound.clone_from(&real);
        }
        if real.is_file() && (real.starts_with(&bound) || is_markdown(&real)) {
            files.extend(within.to_str().map(|within| (within.to_owned(), real)));
        } else if real.starts_with(&bound) {
            let mut names: Vec<_> = real.read_dir().into_iter().flatten().flatten().map(|it| it.file_name()).collect();
            names.retain(|name| !is_clutter(&name.to_string_lossy()));
            names.sort();
            pending.extend(names.iter().map(|name| (within.join(name), real.join(name), bound.clone())));
        }
    }
    files
}

/// Hidden files hold credentials, histories, and manifests that would turn a skill into a plugin with hooks.
pub fn is_clutter(name: &str) -> bool {
    name.starts_with('.') || name == "node_modules" || name == "__pycache__"
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

pub enum OwnFile {
    Clean(Vec<u8>),
    /// Markdown, with its credentials taken out.
    Redacted(Vec<u8>),
    Credential,
    TooLarge,
    Unreadable,
}

/// One byte more than the largest that is taken.
pub fn start_of(path: &Path) -> Option<Vec<u8>> {
    let file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let mut content = Vec::new();
    file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut content).ok()?;
    Some(content)
}

pub fn read(path: &Path) -> OwnFile {
    let Some(content) = start_of(path) else { return OwnFile::Unreadable };
    if content.len() > LARGEST_FILE {
        return OwnFile::TooLarge;
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut found = secrets::scan(&name, &content);
    if !is_markdown(path) {
        return if found.is_empty() && !may_hold_a_key(&name, &content) {
            OwnFile::Clean(content)
        } else {
            OwnFile::Credential
        };
    }
    if found.is_empty() {
        return OwnFile::Clean(content);
    }
    found.sort_by_key(|it| it.place.start);
    let mut redacted = Vec::new();
    let mut done = 0;
    for place in found.into_iter().map(|it| it.place) {
        if let Some(between) = content.get(done..place.start) {
            redacted.extend([between, secrets::MARK.as_bytes()].concat());
        }
        done = done.max(place.end);
    }
    redacted.extend(&content[done..]);
    OwnFile::Redacted(redacted)
}

/// As much of a file of the user's as a sandbox may have.
pub fn read_without_credentials(path: &Path) -> Option<Vec<u8>> {
    match read(path) {
        OwnFile::Clean(content) | OwnFile::Redacted(content) => Some(content),
        OwnFile::Credential | OwnFile::TooLarge | OwnFile::Unreadable => None,
    }
}

/// A password has no shape to find it by, so a file of data goes by the words in its name and its content.
fn may_hold_a_key(name: &str, content: &[u8]) -> bool {
    const WORDS: &str =
        "credential secret token password passwd cookie authorization api_key apikey private_key id_rsa";
    const DATA: &str = "json jsonc yaml yml toml txt ini cfg conf properties xml db sqlite";
    const KEYS: [&str; 6] = ["env", "pem", "key", "p12", "pfx", "netrc"];
    let name = name.to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    let is_data = DATA.split(' ').any(|it| it == extension) || extension.is_empty() && !content.starts_with(b"#!");
    let text = format!("{stem} {}", String::from_utf8_lossy(content).to_lowercase());
    let speaks_of_one = || stem == "auth" || WORDS.split(' ').any(|word| text.contains(word));
    name.starts_with(".env") || KEYS.contains(&extension) || is_data && speaks_of_one()
}

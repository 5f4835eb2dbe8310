//! The files of the commit that is being looked at, each read and parsed once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::catalog::is_aside;
use super::patterns;
use crate::{Problem, Result};

/// How far down, and through how many files, a `**` looks.
const DEEPEST: usize = 10;
const MOST_FILES: usize = 20_000;

/// A commit's files, by their paths from the root.
pub trait Tree {
    /// The names in a directory, each with whether it is a directory too.
    fn entries(&self, dir: &str) -> Result<Vec<(String, bool)>>;

    /// Empty if there is no such file.
    fn text(&self, file: &str) -> Result<String>;
}

type Remembered<T> = RefCell<HashMap<String, Rc<T>>>;

/// What cannot be read counts as empty until `vouch_for` reports it.
pub struct Files<'a> {
    tree: &'a dyn Tree,
    entries: Remembered<Vec<(String, bool)>>,
    listings: Remembered<Vec<String>>,
    texts: Remembered<String>,
    documents: Remembered<Value>,
    failure: RefCell<Option<Problem>>,
}

fn remember<T>(known: &Remembered<T>, key: &str, make: impl FnOnce() -> T) -> Rc<T> {
    if let Some(value) = known.borrow().get(key) {
        return value.clone();
    }
    let value = Rc::new(make());
    known.borrow_mut().insert(key.to_owned(), value.clone());
    value
}

/// `path` as seen from `dir`, without dots. One that leaves the repository keeps its `..` or its `/`.
pub fn join(dir: &str, path: &str) -> String {
    if path.starts_with('/') {
        return path.to_owned();
    }
    let mut parts = Vec::new();
    for part in dir.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// `dir` and the directories above it, the root last.
pub fn upwards(dir: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(dir), |dir| (!dir.is_empty()).then(|| split(dir).0))
}

/// The directory and the name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

impl<'a> Files<'a> {
    pub fn new(tree: &'a dyn Tree) -> Self {
        Self {
            tree,
            entries: RefCell::default(),
            listings: RefCell::default(),
            texts: RefCell::default(),
            documents: RefCell::default(),
            failure: RefCell::default(),
        }
    }

    /// `conclusion`, unless it was drawn without something that could not be read.
    pub fn vouch_for<T>(&self, conclusion: T) -> Result<T> {
        self.failure.take().map_or(Ok(conclusion), Err)
    }

    fn or_empty<T: Default>(&self, read: Result<T>) -> T {
        read.unwrap_or_else(|problem| {
            self.failure.borrow_mut().get_or_insert(problem);
            T::default()
        })
    }

    pub fn entries(&self, dir: &str) -> Rc<Vec<(String, bool)>> {
        remember(&self.entries, dir, || if self.is_dir(dir) { self.or_empty(self.tree.entries(dir)) } else { vec![] })
    }

    fn has_entry(&self, path: &str, is_dir: bool) -> bool {
        let (dir, name) = split(path);
        !path.starts_with('/') && self.entries(dir).iter().any(|entry| entry.0 == name && entry.1 == is_dir)
    }

    pub fn is_dir(&self, path: &str) -> bool {
        path.is_empty() || self.has_entry(path, true)
    }

    pub fn is_file(&self, path: &str) -> bool {
        self.has_entry(path, false)
    }

    pub fn text(&self, file: &str) -> Rc<String> {
        remember(&self.texts, file, || if self.is_file(file) { self.or_empty(self.tree.text(file)) } else { "".into() })
    }

    /// A JSON or TOML file. Null if it is missing or malformed.
    pub fn document(&self, file: &str) -> Rc<Value> {
        remember(&self.documents, file, || {
            let text = self.text(file);
            if file.ends_with(".json") || text.trim_start().starts_with('{') {
                serde_json::from_str(&text).unwrap_or_default()
            } else if text.is_empty() {
                Value::Null
            } else {
                toml::from_str(&text).unwrap_or_default()
            }
        })
    }

    /// The paths that match `pattern` in `dir`, from the root. Only a plain path can name a directory.
    pub fn find(&self, dir: &str, pattern: &str) -> Vec<String> {
        let Some(first_wildcard) = pattern.find(['*', '{']) else {
            let path = join(dir, pattern);
            let exists = !pattern.is_empty() && (self.is_file(&path) || self.is_dir(&path));
            return Vec::from_iter(exists.then_some(path));
        };
        let (fixed, rest) = pattern.split_at(pattern[..first_wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let start = join(dir, fixed);
        let depth = if rest.contains("**") { DEEPEST } else { rest.matches('/').count() };
        let listing = self.listing(&start, depth);
        // Most patterns are ruled out by their ending, with no need to compile them.
        // A `**/` also stands for no directory at all, so its slash is no part of the ending.
        let ending = rest.rsplit(['*', '}', '/']).next().unwrap_or_default();
        let mut possible = listing.iter().filter(|path| path.ends_with(ending)).peekable();
        let Some(glob) = possible.peek().and_then(|_| patterns::glob(rest)) else { return Vec::new() };
        possible.filter(|path| glob.is_match(path)).map(|path| join(&start, path)).collect()
    }

    /// The project's own files in `dir` and `depth` directories down, from `dir`, the nearest first.
    fn listing(&self, dir: &str, depth: usize) -> Rc<Vec<String>> {
        remember(&self.listings, &format!("{depth} {dir}"), || {
            let mut files = Vec::new();
            let mut level = vec![String::new()];
            for _ in 0..=depth {
                for inner in std::mem::take(&mut level) {
                    if files.len() > MOST_FILES {
                        break;
                    }
                    // `com/example` is where Java keeps a project's own code.
                    let is_in_sources = inner.split('/').any(|name| name == "src");
                    for (name, is_dir) in self.entries(&join(dir, &inner)).iter() {
                        if !is_dir {
                            files.push(join(&inner, name));
                        } else if !is_aside(name) || (is_in_sources && name == "example") {
                            level.push(join(&inner, name));
                        }
                    }
                }
            }
            files
        })
    }
}

//! Patterns on paths from the repository's root. One that matches a directory covers all that is in it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    set: Arc<GlobSet>,
}

fn rooted(pattern: &str) -> &str {
    match pattern.trim_start_matches("./").trim_matches('/') {
        "" | "." => "**",
        rooted => rooted,
    }
}

impl Globs {
    pub fn new(patterns: Vec<String>, ignore_case: bool) -> Result<Self, globset::Error> {
        // The configuration is read anew at every step, and compiling its patterns would be most of that.
        type Source = (Vec<String>, bool);
        static KNOWN: Mutex<BTreeMap<Source, Arc<GlobSet>>> = Mutex::new(BTreeMap::new());
        const MOST_KNOWN: usize = 64;
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (patterns.clone(), ignore_case);
        if let Some(set) = known.get(&key) {
            return Ok(Self { patterns, set: set.clone() });
        }
        let mut set = GlobSet::builder();
        for pattern in patterns.iter().map(|pattern| rooted(pattern)) {
            set.add(GlobBuilder::new(pattern).literal_separator(true).case_insensitive(ignore_case).build()?);
        }
        let set = Arc::new(set.build()?);
        if known.len() == MOST_KNOWN {
            known.clear();
        }
        known.insert(key, set.clone());
        Ok(Self { patterns, set })
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    pub fn covers(&self, path: &str) -> bool {
        self.set.is_match(path) || path.match_indices('/').any(|(end, _)| self.set.is_match(&path[..end]))
    }

    /// As a scope, no patterns mean no limit.
    pub fn allows(&self, path: &str) -> bool {
        self.patterns.is_empty() || self.covers(path)
    }

    /// A pattern that could match nothing, or by accident everything.
    pub fn fault(&self) -> Option<String> {
        let is_faulty =
            |it: &&String| it.trim().is_empty() || it.starts_with('!') || it.split('/').any(|part| part == "..");
        let pattern = self.patterns.iter().find(is_faulty)?;
        Some(format!("`{pattern}` is empty, negated, or not relative to the repository's root"))
    }

    /// A pattern from each that could cover the same path. In doubt, they overlap.
    pub fn overlap<'a>(&'a self, other: &'a Self) -> Option<(&'a str, &'a str)> {
        let mut pairs =
            self.patterns.iter().flat_map(|ours| other.patterns.iter().map(move |theirs| (&ours[..], &theirs[..])));
        let parts = |pattern| rooted(pattern).split('/').collect::<Vec<_>>();
        pairs.find(|(ours, theirs)| paths_meet(&parts(ours), &parts(theirs), [true; 2]))
    }
}

/// `may_go_on` says of each side whether what it has matched so far could be a directory.
fn paths_meet(ours: &[&str], theirs: &[&str], may_go_on: [bool; 2]) -> bool {
    let spans_directories = |part: &str| part == "**" || part.matches('{').count() != part.matches('}').count();
    match (ours, theirs) {
        ([], []) => true,
        ([], _) => may_go_on[0],
        (_, []) => may_go_on[1],
        ([any, rest @ ..], _) if spans_directories(any) => {
            *any != "**"
                || rest.is_empty()
                || paths_meet(rest, theirs, may_go_on)
                || paths_meet(ours, &theirs[1..], [may_go_on[0], could_be_directory(theirs[0])])
        }
        (_, [any, ..]) if spans_directories(any) => paths_meet(theirs, ours, [may_go_on[1], may_go_on[0]]),
        ([a, our_rest @ ..], [b, their_rest @ ..]) => names_meet(a, b) && paths_meet(our_rest, their_rest, [true; 2]),
    }
}

/// Under the other's `**`, a name with a lower-case extension is taken for a file's, or `*.rs` would overlap with `**/*.md`.
fn could_be_directory(name: &str) -> bool {
    name.rsplit_once('.')
        .is_none_or(|(stem, extension)| stem.is_empty() || extension == "d" || extension.contains(char::is_uppercase))
}

fn names_meet(a: &str, b: &str) -> bool {
    let matches =
        |glob: &str, name: &str| globset::Glob::new(glob).map_or(true, |glob| glob.compile_matcher().is_match(name));
    match (a.contains(SPECIAL), b.contains(SPECIAL)) {
        (false, false) => a == b,
        (true, false) => matches(a, b),
        (false, true) => matches(b, a),
        (true, true) => {
            let [(a_start, a_end), (b_start, b_end)] = [a, b].map(|it| {
                (it.split(SPECIAL).next().unwrap_or_default(), it.rsplit(SPECIAL).next().unwrap_or_default())
            });
            (a_start.starts_with(b_start) || b_start.starts_with(a_start))
                && (a_end.ends_with(b_end) || b_end.ends_with(a_end))
        }
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        Self::new(patterns, false)
    }
}

impl From<Globs> for Vec<String> {
    fn from(globs: Globs) -> Self {
        globs.patterns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn globs(patterns: &[&str]) -> Globs {
        Globs::try_from(patterns.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn globs_cover_directories_and_awkward_names() {
        let globs = globs(&["./src/", "*.md", "**/.envrc"]);
        for path in ["src/a/b.rs", "src/line\nbreak", "a.md", "a\nb/.envrc"] {
            assert!(globs.covers(path), "{path}");
        }
        for path in ["srcs/a", "docs/a.md"] {
            assert!(!globs.covers(path), "{path}");
        }
    }

    #[test]
    fn patterns_overlap_when_one_path_could_match_both() {
        for (a, b, overlap) in [
            ("src/**", "src/x.rs", true),
            ("src", "./src/a/b.rs", true),
            ("**/*.md", "docs", true),
            ("src/a*", "src/*b", true),
            ("src/*/x.rs", "src/a/*.rs", true),
            ("{a/b,c}/x", "c/x", true),
            ("lib.v2", "lib.v2/x", true),
            ("**/*.cs", "src/Acme.Api", true),
            ("a", "ab", false),
            ("src/a/**", "src/b/**", false),
            ("src/*.rs", "src/*.py", false),
            ("**/*.md", "src/*.rs", false),
            ("src/{a,b}.rs", "src/c.rs", false),
        ] {
            for (ours, theirs) in [(a, b), (b, a)] {
                assert_eq!(globs(&[ours]).overlap(&globs(&[theirs])).is_some(), overlap, "{ours} and {theirs}");
            }
        }
    }
}

//! What a change does to the source of tests.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::definitions::{Definition, definitions};
use super::list::{Selection, TestId, TestList};

/// The share of a test's words, in per cent, that another must have to be the same test under a new name.
const LIKENESS: usize = 75;
/// Of written tests, to hold each vanished one against.
const MOST_COMPARED: usize = 500;

/// A side on which it does not exist is empty.
#[derive(Clone, Debug, Default)]
pub struct EditedFile {
    pub path: String,
    /// By its name or place, all of it is for tests.
    pub is_for_tests: bool,
    pub before: String,
    pub after: String,
}

struct Parsed {
    file: EditedFile,
    before: Vec<Definition>,
    after: Vec<Definition>,
}

impl Parsed {
    /// Whether anything that it had beside tests is no longer the same, to the last of its indented lines.
    fn alters_helpers(&self) -> bool {
        let kept = top_level_items(&without(&self.file.after, self.after.iter()));
        self.file.is_for_tests && !top_level_items(&without(&self.file.before, self.before.iter())).is_subset(&kept)
    }
}

pub struct TestEdits {
    files: Vec<Parsed>,
    /// The definitions that the change has taken away or altered, by name.
    replaced: HashMap<String, Vec<HashSet<String>>>,
    /// Those that it has added or altered, each with its words.
    written: Vec<(String, HashSet<String>)>,
    /// The words that it has added outside any test, as in a table of cases.
    loose_words: HashSet<String>,
    /// Those of all definitions in the edited files, on either side.
    names: HashSet<String>,
}

impl TestEdits {
    pub fn new(files: Vec<EditedFile>) -> Self {
        let parse = |file: EditedFile| Parsed {
            before: definitions(&file.path, &file.before, file.is_for_tests),
            after: definitions(&file.path, &file.after, file.is_for_tests),
            file,
        };
        let files: Vec<_> = files.into_iter().map(parse).collect();
        let mut replaced: HashMap<_, Vec<_>> = HashMap::new();
        let mut written = Vec::new();
        let mut loose_words = HashSet::new();
        let mut names = HashSet::new();
        for Parsed { file, before, after } in &files {
            for old in only_in(before, after) {
                replaced.entry(old.name.clone()).or_default().push(words(&old.body));
            }
            written.extend(only_in(after, before).map(|new| (new.name.clone(), words(&new.body))));
            names.extend(before.iter().chain(after).map(|it| it.name.clone()));
            if file.is_for_tests {
                let old_lines: HashSet<_> = file.before.lines().collect();
                let outside = without(&file.after, after.iter());
                loose_words.extend(outside.lines().filter(|line| !old_lines.contains(line)).flat_map(words));
            }
        }
        Self { files, replaced, written, loose_words, names }
    }

    /// Whether it edits any test that there was, or what such tests go by.
    pub fn alters_tests(&self) -> bool {
        self.files.iter().any(|Parsed { file, before, .. }| {
            let has_examples = file.before.contains("```") || file.before.contains(">>>");
            !file.before.is_empty() && (file.is_for_tests || !before.is_empty() || has_examples)
        })
    }

    /// The files that gain tests, if the change has more than it started with.
    pub fn files_with_added_tests(&self) -> Vec<String> {
        let before: usize = self.files.iter().map(|it| it.before.len()).sum();
        let after: usize = self.files.iter().map(|it| it.after.len()).sum();
        let gaining = self.files.iter().filter(|it| after > before && it.after.len() > it.before.len());
        gaining.map(|it| it.file.path.clone()).collect()
    }

    /// Whether the change writes a test of this name, and takes none away.
    pub fn adds(&self, name: &str) -> bool {
        !self.replaced.contains_key(name) && self.written.iter().any(|(written, _)| written == name)
    }

    /// Whether `path` is as it was, but for whole tests that are new.
    pub fn only_adds_tests_to(&self, path: &str) -> bool {
        let Some(Parsed { file, before, after }) = self.find(path) else { return false };
        let old_names: HashSet<_> = before.iter().map(|it| &it.name).collect();
        let rest = without(&file.after, after.iter().filter(|it| !old_names.contains(&it.name)));
        let is_filled = |line: &&str| !line.trim().is_empty();
        rest.lines().filter(is_filled).eq(file.before.lines().filter(is_filled))
    }

    /// Whether an edited file spells out this name.
    pub(super) fn knows(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub(super) fn written_names(&self) -> HashSet<&str> {
        self.written.iter().map(|(name, _)| name.as_str()).collect()
    }

    /// The names of the written tests that have most of what the test `name` had.
    pub(super) fn successors(&self, name: &str) -> Vec<&str> {
        let is_like = |old: &HashSet<String>, new: &HashSet<String>| {
            let kept = old.iter().filter(|word| new.contains(*word) || self.loose_words.contains(*word)).count();
            100 * kept >= LIKENESS * old.len()
        };
        let Some(olds) = self.replaced.get(name) else { return Vec::new() };
        let written = self.written.iter().take(MOST_COMPARED);
        let alike = written.filter(|(_, new)| olds.iter().take(MOST_COMPARED).any(|old| is_like(old, new)));
        alike.map(|(name, _)| name.as_str()).collect()
    }

    /// The files that have tests which the change wrote.
    pub(super) fn written_files(&self) -> Vec<String> {
        let has_written = |it: &&Parsed| only_in(&it.after, &it.before).next().is_some();
        self.files.iter().filter(has_written).map(|it| it.file.path.clone()).collect()
    }

    /// The tests of `on_target` that `paths` held. Nothing if any test may depend on one of them: it held none, or
    /// its helpers have changed.
    pub fn held_by(&self, paths: &[String], on_target: &TestList) -> Option<Selection> {
        let mut tests = BTreeSet::new();
        for path in paths {
            let parsed = self.find(path).filter(|it| !it.alters_helpers())?;
            let defined: HashSet<_> = parsed.before.iter().map(|it| it.name.as_str()).collect();
            let stem = path.rsplit('/').next()?.split('.').next()?;
            let is_held = |test: &&TestId| {
                let mut places = test.suite.split(|c: char| !c.is_alphanumeric() && c != '_');
                defined.contains(test.name.as_str())
                    || test.suite.contains(path)
                    || !defined.is_empty() && places.any(|place| place == stem)
            };
            let held: Vec<_> = on_target.ids().filter(is_held).cloned().collect();
            if held.is_empty() {
                return None;
            }
            tests.extend(held);
        }
        Some(Selection { tests: Vec::from_iter(tests), files: paths.to_vec() })
    }

    fn find(&self, path: &str) -> Option<&Parsed> {
        self.files.iter().find(|it| it.file.path == path)
    }
}

fn only_in<'a>(these: &'a [Definition], those: &'a [Definition]) -> impl Iterator<Item = &'a Definition> {
    let others: HashSet<_> = those.iter().map(|it| (&it.name, it.body.trim())).collect();
    these.iter().filter(move |it| !others.contains(&(&it.name, it.body.trim())))
}

fn without<'a>(text: &str, definitions: impl Iterator<Item = &'a Definition>) -> String {
    let mut rest = String::new();
    let mut done = 0;
    for Definition { place, .. } in definitions {
        rest += text.get(done..place.start).unwrap_or_default();
        done = done.max(place.end);
    }
    rest + &text[done..]
}

fn top_level_items(source: &str) -> HashSet<String> {
    let lines: Vec<_> = source.lines().filter(|line| !line.trim().is_empty()).collect();
    let items = lines.chunk_by(|_, next| next.starts_with(char::is_whitespace)).map(|item| item.join("\n"));
    let is_import = |item: &String| ["import ", "from ", "use "].iter().any(|word| item.starts_with(word));
    items.filter(|item| !is_import(item)).collect()
}

fn words(text: &str) -> HashSet<String> {
    let all = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    all.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

//! What an ecosystem's values come to in one folder.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value as Json;

use super::catalog::{Case, Ecosystem, Value};
use super::files::{Files, upwards};
use super::patterns;

/// Of the files that a glob matches, how many are looked into.
const MOST_READ: usize = 100;

pub struct Scope<'a> {
    pub ecosystem: &'static Ecosystem,
    files: &'a Files<'a>,
    /// The commands of each CI job.
    ci: &'a [Rc<String>],
    pub folder: String,
    /// The root of the workspace that the folder belongs to, or else the folder.
    pub home: String,
    known: RefCell<HashMap<String, String>>,
}

/// A condition: `SUBJECT`, `SUBJECT~REGEX` or `SUBJECT!~REGEX`, with its values filled in.
struct Condition {
    subject: String,
    regex: Option<String>,
    wants_match: bool,
}

impl<'a> Scope<'a> {
    pub fn new(ecosystem: &'static Ecosystem, files: &'a Files<'a>, ci: &'a [Rc<String>], folder: &str) -> Self {
        let alone = |folder: &str| Self {
            ecosystem,
            files,
            ci,
            folder: folder.to_owned(),
            home: folder.to_owned(),
            known: RefCell::default(),
        };
        let mut above = upwards(folder).skip(1);
        match above.find(|dir| alone(dir).is_true(&ecosystem.workspace)) {
            Some(home) if !alone(folder).is_true(&ecosystem.standalone) => {
                Self { home: home.to_owned(), ..alone(folder) }
            }
            _ => alone(folder),
        }
    }

    pub fn is_true(&self, value: &Value) -> bool {
        self.get(value).is_some()
    }

    /// Nothing, if it is empty.
    pub fn get(&self, value: &Value) -> Option<String> {
        let text = match value {
            Value::Text(template) => Some(self.fill(template, "")),
            Value::FirstOf(cases) => cases.iter().find_map(|case| self.try_case(case)),
            Value::Case(case) => self.try_case(case),
        };
        text.filter(|text| !text.is_empty())
    }

    /// The globs of the tests' sources that match something, from the root.
    pub fn test_files(&self) -> Vec<String> {
        let present = self.ecosystem.test_files.iter().filter(|condition| self.holds(condition, ""));
        let globs = present.map(|condition| self.parse(condition, "").subject);
        globs.map(|glob| super::files::join(&globset::escape(&self.folder), &glob)).collect()
    }

    fn try_case(&self, case: &Case) -> Option<String> {
        let candidates = match &case.found {
            Some(condition) => self.found(condition),
            None if case.each.is_empty() => vec![String::new()],
            None => case.each.clone(),
        };
        let fitting = candidates.iter().filter(|it| {
            let holds = |condition: &String| self.holds(condition, it);
            case.all.iter().all(holds)
                && (case.any.is_empty() || case.any.iter().any(holds))
                && !case.unless.iter().any(holds)
        });
        let mut results = fitting.map(|it| self.fill(case.is.as_deref().unwrap_or("yes"), it));
        if case.every { results.reduce(|all, next| all + &next) } else { results.next() }
    }

    fn named(&self, name: &str, it: &str) -> String {
        match name {
            "it" => return it.to_owned(),
            "folder" => return self.folder.clone(),
            _ => {}
        }
        if let Some(known) = self.known.borrow().get(name) {
            return known.clone();
        }
        let value = self.ecosystem.values.get(name);
        debug_assert!(value.is_some(), "the catalog has no value called {name}");
        let text = value.and_then(|value| self.get(value)).unwrap_or_default();
        self.known.borrow_mut().insert(name.to_owned(), text.clone());
        text
    }

    /// Replaces each `${name}`.
    fn fill(&self, template: &str, it: &str) -> String {
        let mut pieces = template.split("${");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_once('}').unwrap_or((piece, ""));
            filled += &self.named(name, it);
            filled += rest;
        }
        filled
    }

    fn parse(&self, condition: &str, it: &str) -> Condition {
        let (subject, regex) = condition.split_once('~').map_or((condition, None), |(left, right)| (left, Some(right)));
        Condition {
            subject: self.fill(subject.trim_end_matches('!'), it),
            regex: regex.map(|regex| self.fill(regex, it)),
            wants_match: !subject.ends_with('!'),
        }
    }

    fn holds(&self, condition: &str, it: &str) -> bool {
        let Condition { subject, regex, wants_match } = self.parse(condition, it);
        match regex {
            Some(regex) => self
                .texts(&subject, it)
                .any(|text| patterns::regex(&regex).is_some_and(|regex| regex.is_match(text.as_str()) == wants_match)),
            None if subject.starts_with('$') || subject.contains('#') => self.texts(&subject, it).next().is_some(),
            None => !self.paths(&subject).is_empty(),
        }
    }

    /// The first group of each match, or without a regex the names of the files. They may end up in a command, so
    /// only those that mean nothing to a shell are kept.
    fn found(&self, condition: &str) -> Vec<String> {
        let Condition { subject, regex, .. } = self.parse(condition, "");
        let all = match regex {
            Some(regex) => self.texts(&subject, "").flat_map(|text| captures(&regex, &text)).collect(),
            None => Vec::from_iter(self.paths(&subject).iter().map(|path| super::files::split(path).1.to_owned())),
        };
        let mut kept = Vec::new();
        for word in all {
            let is_inert = word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./@".contains(c));
            if is_inert && !word.starts_with('-') && !kept.contains(&word) {
                kept.push(word);
            }
        }
        kept
    }

    fn paths(&self, glob: &str) -> Vec<String> {
        if let Some(glob) = glob.strip_prefix('^') {
            self.files.find(&self.home, glob)
        } else if let Some(glob) = glob.strip_prefix('/') {
            self.files.find("", glob)
        } else {
            self.files.find(&self.folder, glob)
        }
    }

    /// What a regex is held against. Files are read only as far as they are asked for.
    fn texts(&self, subject: &str, it: &str) -> Box<dyn Iterator<Item = Rc<String>> + '_> {
        if subject == "$ci" {
            return Box::new(self.ci.iter().cloned());
        }
        if let Some(name) = subject.strip_prefix('$') {
            return Box::new(Some(self.named(name, it)).filter(|text| !text.is_empty()).map(Rc::new).into_iter());
        }
        let Some((glob, key)) = subject.split_once('#') else {
            return Box::new(self.paths(subject).into_iter().take(MOST_READ).map(|path| self.files.text(&path)));
        };
        let key = key.to_owned();
        let documents = self.paths(glob).into_iter().take(MOST_READ).map(|path| self.files.document(&path));
        Box::new(documents.flat_map(move |document| under_key(&document, &key)))
    }
}

fn captures(regex: &str, text: &str) -> Vec<String> {
    let Some(regex) = patterns::regex(regex) else { return Vec::new() };
    let groups = regex.captures_iter(text).filter_map(|found| found.get_group(1));
    groups.filter_map(|group| text.get(group.range())).map(str::to_owned).collect()
}

/// A part of `key` can be `*`, or several names with `|` between them. What is no string is given as JSON.
fn under_key(document: &Json, key: &str) -> Vec<Rc<String>> {
    let mut values = vec![document];
    for part in key.split('.').filter(|part| !part.is_empty()) {
        let fields = values.iter().filter_map(|value| value.as_object()).flatten();
        let wanted = fields.filter(|(name, _)| part == "*" || part.split('|').any(|it| it == *name));
        values = wanted.map(|(_, value)| value).collect();
    }
    let set = values.into_iter().filter(|value| !matches!(value, Json::Null | Json::Bool(false)));
    set.map(|value| Rc::new(value.as_str().map_or_else(|| value.to_string(), str::to_owned))).collect()
}

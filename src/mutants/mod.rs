//! Making small faults in the changed lines of a source file. Nothing here does I/O.

mod languages;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tree_sitter::{Node, Parser};

use crate::text;
use languages::Language;

/// In bytes. A larger file was hardly written by hand.
const LARGEST_FILE: usize = 1 << 20;

/// Each operator with the one that does most nearly the opposite. A shift of a boundary is too often harmless.
const OPPOSITES: [(&str, &str); 24] = [
    ("==", "!="),
    ("!=", "=="),
    ("===", "!=="),
    ("!==", "==="),
    ("<", ">="),
    ("<=", ">"),
    (">", "<="),
    (">=", "<"),
    ("+", "-"),
    ("-", "+"),
    ("*", "/"),
    ("/", "*"),
    ("//", "*"),
    ("%", "*"),
    ("+=", "-="),
    ("-=", "+="),
    ("&&", "||"),
    ("||", "&&"),
    ("and", "or"),
    ("or", "and"),
    ("in", "not in"),
    ("not in", "in"),
    ("is", "is not"),
    ("is not", "is"),
];

const TRUTHS: [(&str, &str); 4] = [("true", "false"), ("false", "true"), ("True", "False"), ("False", "True")];

/// Tests seldom look at what these write, and need not.
const LOGGERS: [&str; 8] = ["log.", "logger.", "logging.", "console.", "log::", "tracing::", "debug!", "debug_assert"];

/// One fault in one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mutant {
    pub path: String,
    pub line: u32,
    /// As in "`>` became `<=`".
    pub fault: String,
    /// Where the function around it starts.
    function: usize,
    #[serde(serialize_with = "write_source", deserialize_with = "read_source")]
    source: Arc<str>,
    place: Range<usize>,
    replacement: String,
}

fn write_source<S: Serializer>(source: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(source)
}

fn read_source<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<str>, D::Error> {
    String::deserialize(deserializer).map(Arc::from)
}

impl Mutant {
    pub fn original(&self) -> &str {
        &self.source
    }

    /// The whole file.
    pub fn mutated(&self) -> String {
        [&self.source[..self.place.start], &self.replacement, &self.source[self.place.end..]].concat()
    }
}

/// What the changed lines of one file come to.
pub struct Changes {
    /// They are more than comments, space and tests.
    pub has_code: bool,
    pub mutants: Vec<Mutant>,
}

/// Tests can run the code of the files that give the same name. Nothing for a language that is not parsed.
pub fn family_of(path: &str) -> Option<&'static str> {
    Language::of(path).map(|language| language.family)
}

/// `lines` count from 1. Nothing for a file that cannot be parsed.
pub fn changes_in(path: &str, source: &str, lines: &BTreeSet<u32>) -> Option<Changes> {
    let language = Language::of(path).filter(|_| source.len() <= LARGEST_FILE)?;
    let mut parser = Parser::new();
    parser.set_language(&(language.grammar)()).ok()?;
    let tree = parser.parse(source, None)?;
    let shared: Arc<str> = source.into();
    let mut changes = Changes { has_code: false, mutants: Vec::new() };
    let mut pending = vec![(tree.root_node(), 0)];
    while let Some((node, function)) = pending.pop() {
        let line = node.start_position().row as u32 + 1;
        let is_touched = lines.range(line..=node.end_position().row as u32 + 1).next().is_some();
        if !is_touched || language.is_no_code(node, source) {
            continue;
        }
        changes.has_code |= node.child_count() == 0;
        let words = &source[node.byte_range()];
        if language.statements.contains(&node.kind()) && LOGGERS.iter().any(|logger| words.starts_with(logger)) {
            changes.has_code = true;
            continue;
        }
        let function = if language.functions.contains(&node.kind()) { node.start_byte() } else { function };
        for (fault, replacement) in faults(language, node, words).into_iter().filter(|_| lines.contains(&line)) {
            let place = node.byte_range();
            let source = shared.clone();
            changes.mutants.push(Mutant { path: path.to_owned(), line, fault, function, source, place, replacement });
        }
        pending.extend(node.children(&mut node.walk()).map(|child| (child, function)));
    }
    // The smallest faults come first, since tests that notice those hold a line best.
    changes.mutants.sort_by_key(|mutant| (mutant.line, mutant.place.len(), mutant.place.start));
    Some(changes)
}

/// Each as words, with what replaces `node`.
fn faults(language: &Language, node: Node, words: &str) -> Vec<(String, String)> {
    let Some(parent) = node.parent().filter(|parent| !parent.is_error()) else { return Vec::new() };
    let swap = |new: &str| (format!("`{words}` became `{new}`"), new.to_owned());
    let from_table = |table: &[(&str, &str)]| table.iter().find(|(old, _)| *old == words).map(|(_, new)| swap(new));
    let shown = text::headline(words, 40);
    let mut faults = Vec::new();
    if !node.is_named() && language.operations.contains(&parent.kind()) {
        faults.extend(from_table(&OPPOSITES));
    }
    if language.constants.contains(&node.kind()) {
        let next = words.replace('_', "").parse::<u64>().ok().and_then(|number| number.checked_add(1));
        faults.extend(from_table(&TRUTHS).or(next.map(|number| swap(&number.to_string()))));
    }
    let is_condition = parent.kind().contains("if_") && parent.child_by_field_name("condition") == Some(node);
    if is_condition && !node.kind().starts_with("let_") {
        faults.push((format!("`{shown}` was negated"), format!("({}({words}))", language.not)));
    }
    if language.can_drop(node, words) {
        faults.push((format!("`{shown}` was dropped"), language.nothing.to_owned()));
    }
    faults
}

/// In the order that tells most if time runs out: one in each function, then one in each line, then the rest.
pub fn spread(mutants: Vec<Mutant>) -> Vec<Mutant> {
    let mut in_line = BTreeMap::new();
    let mut in_function = BTreeMap::new();
    let mut ranked = Vec::new();
    for mutant in mutants {
        let round = count(&mut in_line, (mutant.path.clone(), mutant.line));
        let turn = count(&mut in_function, (mutant.path.clone(), mutant.function, round));
        ranked.push(((round, turn), mutant));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, mutant)| mutant).collect()
}

fn count<K: Ord>(counts: &mut BTreeMap<K, usize>, key: K) -> usize {
    *counts.entry(key).and_modify(|count| *count += 1).or_insert(1)
}

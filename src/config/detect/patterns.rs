//! Regular expressions and globs. Detection runs at every step, so each is compiled once, and only when it is needed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use globset::{GlobBuilder, GlobMatcher};
use regex_automata::meta::Regex;
use regex_automata::util::syntax;

type Compiled<T> = Mutex<BTreeMap<String, Option<Arc<T>>>>;

fn once<T>(compiled: &Compiled<T>, pattern: &str, compile: impl FnOnce() -> Option<T>) -> Option<Arc<T>> {
    let mut compiled = compiled.lock().unwrap_or_else(PoisonError::into_inner);
    compiled.entry(pattern.to_owned()).or_insert_with(|| compile().map(Arc::new)).clone()
}

/// Without Unicode's classes, which are slow to compile.
pub fn regex(pattern: &str) -> Option<Arc<Regex>> {
    static REGEXES: Compiled<Regex> = Mutex::new(BTreeMap::new());
    once(&REGEXES, pattern, || {
        let ascii = syntax::Config::new().unicode(false).utf8(false);
        let bytewise = Regex::config().utf8_empty(false);
        Regex::builder().syntax(ascii).configure(bytewise).build(pattern).ok()
    })
}

pub fn glob(pattern: &str) -> Option<Arc<GlobMatcher>> {
    static GLOBS: Compiled<GlobMatcher> = Mutex::new(BTreeMap::new());
    once(&GLOBS, pattern, || Some(GlobBuilder::new(pattern).literal_separator(true).build().ok()?.compile_matcher()))
}

/// Whether `word` is `pattern`, in which one `*` may stand for anything.
pub fn is_like(word: &str, pattern: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => word.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => word == pattern,
    }
}

pub fn is_like_any(word: &str, patterns: &[String]) -> bool {
    patterns.iter().any(|pattern| is_like(word, pattern))
}

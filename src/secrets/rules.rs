//! The rule set of Gitleaks. A pattern is compiled only once one of its keywords has been seen, so the gate starts fast.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex_automata::meta::Regex;
use serde::Deserialize;

use super::{ascii_regex, entropy};

#[derive(Deserialize)]
struct File {
    allowlist: Allowlist,
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    id: String,
    /// Without one, the path alone decides.
    regex: Option<Pattern>,
    path: Option<Pattern>,
    #[serde(default)]
    keywords: Vec<String>,
    #[serde(default)]
    entropy: f64,
    #[serde(rename = "secretGroup")]
    secret_group: Option<usize>,
    #[serde(default)]
    allowlists: Vec<Allowlist>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Allowlist {
    condition: String,
    regex_target: String,
    regexes: Vec<Pattern>,
    paths: Vec<Pattern>,
    stopwords: Vec<String>,
}

#[derive(Deserialize)]
#[serde(from = "String")]
struct Pattern(String, OnceLock<Regex>);

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self(source, OnceLock::new())
    }
}

impl Pattern {
    fn get(&self) -> &Regex {
        self.1.get_or_init(|| {
            // Go takes a brace that starts no count for itself.
            let mut source = String::new();
            for part in self.0.split_inclusive('{') {
                let is_bare = source.ends_with('{') && !source.ends_with("\\{");
                if is_bare && !part.starts_with(|c: char| c.is_ascii_digit()) {
                    source.insert(source.len() - 1, '\\');
                }
                source.push_str(part);
            }
            ascii_regex(&[source])
        })
    }
}

struct RuleSet {
    file: File,
    keywords: AhoCorasick,
    /// For each keyword, its rule.
    owners: Vec<usize>,
}

static RULES: LazyLock<RuleSet> = LazyLock::new(|| {
    let file: File = toml::from_str(include_str!("gitleaks.toml")).expect("the rule set is valid");
    let owned = file.rules.iter().enumerate().flat_map(|(at, rule)| rule.keywords.iter().map(move |word| (at, word)));
    let (owners, words): (Vec<_>, Vec<_>) = owned.unzip();
    let mut builder = AhoCorasick::builder();
    let keywords = builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::ContiguousNFA)).build(words);
    RuleSet { keywords: keywords.expect("the keywords are few"), owners, file }
});

/// Each secret in a file, with the name of the rule that found it.
pub(super) fn find(path: &str, content: &[u8]) -> Vec<(&'static str, Range<usize>)> {
    let RuleSet { file: File { allowlist, rules }, keywords, owners } = &*RULES;
    let mut due: BTreeSet<_> = keywords.find_overlapping_iter(content).map(|it| owners[it.pattern()]).collect();
    due.extend((0..rules.len()).filter(|&at| rules[at].keywords.is_empty()));
    let mut found = Vec::new();
    for rule in due.into_iter().map(|at| &rules[at]) {
        if rule.path.as_ref().is_some_and(|pattern| !pattern.get().is_match(path)) {
            continue;
        }
        let Some(regex) = &rule.regex else {
            found.push((rule.id.as_str(), 0..content.len()));
            continue;
        };
        for groups in regex.get().captures_iter(content) {
            let first_filled = || groups.iter().skip(1).flatten().find(|span| !span.is_empty());
            let Some(whole) = groups.get_group(0) else { continue };
            let secret = rule.secret_group.map_or_else(first_filled, |at| groups.get_group(at)).unwrap_or(whole);
            let allows = |list: &Allowlist| list.allows(path, content, whole.range(), secret.range());
            if entropy(&content[secret]) > rule.entropy && !rule.allowlists.iter().chain([allowlist]).any(allows) {
                found.push((rule.id.as_str(), secret.range()));
            }
        }
    }
    found
}

impl Allowlist {
    fn allows(&self, path: &str, content: &[u8], whole: Range<usize>, secret: Range<usize>) -> bool {
        // Of a minified file, the line would be all.
        const REACH: usize = 1000;
        let in_line = |byte: &&u8| **byte != b'\n';
        let subject = match self.regex_target.as_str() {
            "match" => whole,
            "line" => {
                let before = content[..whole.start].iter().rev().take(REACH).take_while(in_line).count();
                whole.start - before..whole.end + content[whole.end..].iter().take(REACH).take_while(in_line).count()
            }
            _ => secret.clone(),
        };
        let lower = String::from_utf8_lossy(&content[secret]).to_lowercase();
        let any_of = |patterns: &[Pattern], text: &[u8]| {
            (!patterns.is_empty()).then(|| patterns.iter().any(|pattern| pattern.get().is_match(text)))
        };
        let has_stopword = (!self.stopwords.is_empty()).then(|| self.stopwords.iter().any(|it| lower.contains(it)));
        let answers = [any_of(&self.paths, path.as_bytes()), any_of(&self.regexes, &content[subject]), has_stopword];
        let mut answers = answers.into_iter().flatten();
        if self.condition == "AND" { answers.all(|yes| yes) } else { answers.any(|yes| yes) }
    }
}

#[test]
fn every_pattern_of_the_rule_set_compiles() {
    let File { allowlist, rules } = &RULES.file;
    let lists = rules.iter().flat_map(|rule| &rule.allowlists).chain([allowlist]);
    let own = rules.iter().flat_map(|rule| rule.regex.iter().chain(&rule.path));
    let patterns = own.chain(lists.flat_map(|list| list.regexes.iter().chain(&list.paths)));
    assert!(patterns.map(Pattern::get).count() > 200);
}

//! A command reduced to what it does, so that it can be told apart and compared.

use std::collections::BTreeSet;

use super::files::{Files, split, upwards};
use super::shell::{Command, assignment};
use super::vocabulary::{Arguments, Kind, List, VOCABULARY};

#[derive(Clone, Debug)]
pub struct Action {
    /// Where it runs. For a build directory, the tracked one around it.
    dir: String,
    /// Those that are set in the command itself.
    variables: BTreeSet<String>,
    /// Those that were set before it.
    exported: BTreeSet<String>,
    /// The program's name and the arguments that matter.
    words: Vec<String>,
    pub text: String,
}

/// `words` without the variables and wrappers that they start with.
pub fn unwrapped(mut words: &[String]) -> &[String] {
    loop {
        if words.first().is_some_and(|word| assignment(word).is_some()) {
            words = &words[1..];
        } else if let Some(rest) = after(&VOCABULARY.environments, words).or(after(&VOCABULARY.wrappers, words)) {
            words = rest;
        } else {
            return words;
        }
    }
}

/// What follows one of `wrappers` and its options, if `words` start with one.
pub fn after<'a>(wrappers: &List, words: &'a [String]) -> Option<&'a [String]> {
    let mut rest = wrappers.strip_from(words)?;
    while let Some(option) = rest.first().filter(|word| word.starts_with('-')) {
        let length = if VOCABULARY.wrapper_options.has(option) { 2 } else { 1 };
        rest = rest.get(length..).unwrap_or_default();
    }
    Some(rest)
}

/// `words` without the flags and options that `pick` gives for their program.
fn without(words: &[String], pick: fn(&Arguments) -> (&List, &List)) -> Vec<String> {
    let Some((program, arguments)) = words.split_first() else { return Vec::new() };
    let lists: Vec<_> = VOCABULARY.arguments.iter().filter(|it| it.of.has(program)).map(pick).collect();
    let is_flag = |word: &str| lists.iter().any(|(flags, _)| flags.has(word));
    let is_option = |word: &str| lists.iter().any(|(_, options)| options.has(word));
    let mut kept = vec![program.clone()];
    let mut arguments = arguments.iter().peekable();
    while let Some(word) = arguments.next() {
        if is_option(word) {
            arguments.next_if(|value| !value.starts_with('-'));
        } else if !is_flag(word) && !word.split_once('=').is_some_and(|(name, _)| is_option(name)) {
            kept.push(word.clone());
        }
    }
    kept
}

impl Action {
    pub fn of(command: &Command, files: &Files) -> Self {
        let mut words = unwrapped(&command.words).to_vec();
        let leading = &command.words[..command.words.len() - words.len()];
        let matters = |word: &&String| assignment(word).is_some_and(|(name, _)| !VOCABULARY.idle_variables.has(name));
        if let Some(program) = words.first_mut() {
            *program = split(program).1.to_owned();
        }
        Self {
            dir: upwards(&command.dir).find(|dir| files.is_dir(dir)).unwrap_or_default().to_owned(),
            variables: leading.iter().filter(matters).cloned().collect(),
            exported: command.variables.iter().map(|(name, value)| format!("{name}={value}")).collect(),
            words: without(&words, |arguments| (&arguments.flags, &arguments.options)),
            text: command.text.clone(),
        }
    }

    pub fn program(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    /// The words that say what it does.
    fn names(&self) -> impl Iterator<Item = &String> {
        let takes_files = VOCABULARY.kinds.iter().any(|kind| kind.programs.has(self.program()));
        let count = if takes_files { 1 } else { 3 };
        self.words.iter().filter(|word| !word.starts_with('-')).take(count)
    }

    fn has_name_in(&self, list: &List) -> bool {
        self.names().any(|name| list.has_part_of(name))
    }

    fn has_flag_in(&self, list: &List) -> bool {
        self.words.iter().any(|word| list.has(word))
    }

    /// What it checks, if it evidently checks something.
    pub fn kind(&self) -> Option<&'static Kind> {
        let kinds = &VOCABULARY.kinds;
        if VOCABULARY.formatters.starts(&self.words) {
            return kinds.first();
        }
        let by_program = kinds.iter().find(|kind| kind.programs.has(self.program()));
        let by_flag =
            || kinds.iter().find(|kind| self.words.iter().any(|it| kind.words.has(it.trim_start_matches("--"))));
        by_program.or_else(|| kinds.iter().find(|kind| self.has_name_in(&kind.words))).or_else(|| {
            // As in `node --test`.
            by_flag().filter(|_| VOCABULARY.toolboxes.has(self.program()))
        })
    }

    pub fn is_chore(&self) -> bool {
        let only_asks = matches!(&self.words[..], [_, flag] if flag == "--version" || flag == "--info");
        let only_installs = self.program() == "yarn" && self.words[1..].iter().all(|word| word.starts_with('-'));
        // The longer phrase counts: `git diff` is no chore, and `go mod download` is one.
        let words_left = |list: &List| list.strip_from(&self.words).map_or(usize::MAX, <[_]>::len);
        let is_listed = words_left(&VOCABULARY.chores) < words_left(&VOCABULARY.unfit_phrases);
        self.words.is_empty() || only_asks || only_installs || is_listed
    }

    pub fn deploys(&self) -> bool {
        self.has_name_in(&VOCABULARY.deployments)
    }

    /// Whether it must not be run as a check, or as a part of one.
    pub fn is_unfit(&self) -> bool {
        let edits = VOCABULARY.formatters.starts(&self.words) && !self.has_flag_in(&VOCABULARY.dry_flags);
        let is_evidently_unfit = VOCABULARY.unfit_phrases.starts(&self.words)
            || self.has_name_in(&VOCABULARY.unfit_words)
            || self.has_flag_in(&VOCABULARY.unfit_flags);
        self.deploys() || (!self.is_chore() && (edits || is_evidently_unfit))
    }

    /// Whether the two run one tool in one place, whatever their arguments.
    pub fn has_tool_of(&self, other: &Self) -> bool {
        let length = if VOCABULARY.toolboxes.has(self.program()) { 2 } else { 1 };
        self.dir == other.dir && self.words.iter().take(length).eq(other.words.iter().take(length))
    }

    /// Whether this finds all that `other` would.
    pub fn covers(&self, other: &Self) -> bool {
        let is_set = |variable| self.variables.contains(variable) || self.exported.contains(variable);
        if self.dir != other.dir || !other.variables.iter().all(is_set) {
            return false;
        }
        let widened = without(&other.words, |arguments| (&arguments.narrowing_flags, &arguments.narrowing_options));
        let stronger = VOCABULARY.covers.iter().filter_map(|(stronger, weaker)| {
            let rest = weaker.strip_from(&widened)?;
            Some(stronger.split(' ').map(str::to_owned).chain(rest.iter().cloned()).collect::<Vec<_>>())
        });
        let is_same = |words: &Vec<String>| BTreeSet::from_iter(words) == BTreeSet::from_iter(&self.words);
        is_same(&other.words) || is_same(&widened) || stronger.into_iter().any(|words| is_same(&words))
    }
}

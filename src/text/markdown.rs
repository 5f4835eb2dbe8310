//! Other people's words as Markdown that is only text.
//!
//! Forges look for mentions, references and links after Markdown's escapes are gone, but not in code. So every word
//! that could mean anything is set as code.

use crate::text;

/// These mean nothing inside a line, and after code.
const PUNCTUATION: [char; 12] = ['.', ',', ';', ':', '!', '?', '\'', '"', '(', ')', '-', '%'];

/// Any text as code on one line.
pub fn code(text: &str) -> String {
    let text = text::inline(text);
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or_default());
    let pad = if text.starts_with('`') || text.ends_with('`') || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// Any text on one line, which may also be the first thing on it.
pub fn prose(text: &str) -> String {
    let line = text::inline(text);
    let mut words = Vec::new();
    let mut rest = line.as_str();
    while !rest.is_empty() {
        let (word, later) = quoted_code(rest).unwrap_or_else(|| {
            let (next, later) = rest.split_once(' ').unwrap_or((rest, ""));
            (word(next), later)
        });
        words.push(word);
        rest = later;
    }
    let mut line = words.join(" ");
    // A list, a definition, a rule, or the line under a heading.
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let is_number = digits > 0 && matches!(line[digits..].split(' ').next(), Some("." | ")"));
    if is_number || line.starts_with(['-', ':']) {
        line.insert(digits, '\\');
    }
    line
}

/// Several lines, as a quotation that keeps their breaks and indents.
pub fn quotation(text: &str) -> String {
    let text = text::as_typed(text).replace('\t', "    ");
    let line = |line: &str| match prose(line) {
        words if words.is_empty() => ">".to_owned(),
        words => format!("> {}{words}  ", "\u{a0}".repeat(line.bytes().take_while(|byte| *byte == b' ').count())),
    };
    text.trim_matches('\n')
        .lines()
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
        .replace("  \n>\n", "\n>\n")
        .trim_end()
        .to_owned()
}

/// What its author set as code stays so, unless it would mean something once it is copied into a commit message.
fn quoted_code(text: &str) -> Option<(String, &str)> {
    let (inside, after) = text.strip_prefix('`')?.split_once('`')?;
    let (ending, later) = after.split_once(' ').unwrap_or((after, ""));
    let is_plain = !inside.trim().is_empty() && !inside.split(' ').skip(1).any(is_reference);
    (is_plain && ending.chars().all(|c| PUNCTUATION.contains(&c))).then(|| (code(inside) + ending, later))
}

fn is_reference(word: &str) -> bool {
    let word = word.to_lowercase();
    ["@", "#", "://", "www.", "gh-"].iter().any(|sign| word.contains(sign))
}

fn word(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || !c.is_ascii() || PUNCTUATION.contains(&c);
    // An emoji's name, and GitLab's references to merge requests and milestones.
    let core = word.trim_end_matches(['.', ',', ';', '!', '?', '%', ')']);
    let has_sign = core.matches(':').count() > 1 || core.contains(['!', '%']);
    if word.chars().all(is_plain) && !has_sign && !is_reference(word) {
        return word.to_owned();
    }
    let core = word.trim_end_matches(['.', ',', ';', ':']);
    code(core) + &word[core.len()..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    #[test]
    fn ordinary_words_are_left_alone() {
        for (text, shown) in [
            ("It's 50% done (mostly): see `cargo test`, twice!", "It's 50% done (mostly): see `cargo test`, twice!"),
            ("Fixes #12, says @ann in src/a_b.rs.", "Fixes `#12`, says `@ann` in `src/a_b.rs`."),
            ("1. `so fixes #3`", "1\\. `` `so `` fixes `` #3` ``"),
        ] {
            assert_eq!(prose(text), shown);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(2000) })]

        #[test]
        fn nothing_is_more_than_text(text in r"(<b>|@a|#1|# |!\[|\]\(x\)|`|``|\\|\n|\r| |    |-|=|1\.|\)|\*|_|\||~|:|a|>|&lt;|www\.a|\x1b|\$|!){0,14}") {
            let page = format!("{}\n\n- {}\n\n{}\n\nEnd", quotation(&text), prose(&text), code(&text));
            let mut blocks = Vec::new();
            for event in Parser::new_ext(&page, Options::all()) {
                match event {
                    Event::Text(text) => prop_assert!(!text.contains(['@', '#', '<', '\x1b']) && !text.contains("www."), "{page}"),
                    Event::Start(Tag::Paragraph) | Event::End(_) | Event::Code(_) | Event::HardBreak => {}
                    other => blocks.push(other),
                }
            }
            blocks.retain(|block| *block != Event::Start(Tag::BlockQuote(None)));
            prop_assert_eq!(blocks, [Event::Start(Tag::List(None)), Event::Start(Tag::Item)], "{}", page);
        }
    }
}

//! Finding the tests that a source file defines, by the look of its lines.

use std::ops::Range;

use super::table::{Language, TABLE};

/// In these, code is data for other tests.
const DATA_DIRS: [&str; 5] = ["fixtures", "__fixtures__", "testdata", "__snapshots__", "templates"];

/// In a name, these mark tests that only a type checker reads.
const OF_TYPES: [&str; 2] = [".test-d.", ".tst."];

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// Empty if the source does not spell it out.
    pub name: String,
    /// With its attributes or decorators, and without its name.
    pub body: String,
    /// In bytes.
    pub place: Range<usize>,
}

pub fn defines_tests(path: &str, text: &str) -> bool {
    !definitions(path, text, true).is_empty()
}

pub fn definitions(path: &str, text: &str, is_named_as_test: bool) -> Vec<Definition> {
    let Some(language) = language_of(path) else { return Vec::new() };
    if !is_named_as_test && language.sign.as_ref().is_some_and(|sign| !sign.regex().is_match(text)) {
        return Vec::new();
    }
    let mut found: Vec<Definition> = Vec::new();
    for captures in language.pattern.regex().captures_iter(text) {
        let Some(head) = captures.get_match().map(|it| it.range()) else { continue };
        let name = ["name", "name2", "name3"].iter().find_map(|group| captures.get_group_by_name(group));
        let name = name.map_or(head.end..head.end, |span| span.range());
        // Each holds its subtests, so without a limit a deep nest would take quadratic room.
        let depth = found.iter().rev().take(8).filter(|outer| outer.place.end > head.start).count();
        if depth < 8 {
            let place = start_of_attributes(text, head.start)..end_of_body(text, &head);
            let body = [&text[place.start..name.start], &text[name.end..place.end]].concat();
            found.push(Definition { name: text[name].to_owned(), body, place });
        }
    }
    found
}

fn language_of(path: &str) -> Option<&'static Language> {
    let (_, extension) = path.rsplit_once('.')?;
    let is_data = path.split('/').any(|dir| DATA_DIRS.contains(&dir)) || OF_TYPES.iter().any(|it| path.contains(it));
    TABLE.languages.iter().find(|language| !is_data && language.extensions.iter().any(|it| it == extension))
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// `head` is the start of a line. An attribute may run over several.
fn start_of_attributes(text: &str, head: usize) -> usize {
    const MOST_LINES: usize = 200;
    let depth = indentation(&text[head..]);
    let mut start = head;
    let mut position = head;
    for line in text[..head].split_inclusive('\n').rev().take(MOST_LINES) {
        position -= line.len();
        let words = line.trim();
        if indentation(line) == depth && (words.starts_with('@') || words.starts_with("#[")) {
            start = position;
        } else if words.is_empty() || indentation(line) <= depth && !words.starts_with([')', ']']) {
            break;
        }
    }
    start
}

/// After the last line that is deeper than the head, or that closes its brackets.
fn end_of_body(text: &str, head: &Range<usize>) -> usize {
    let depth = indentation(&text[head.start..]);
    let mut lines = text[head.end..].split_inclusive('\n');
    let mut end = head.end + lines.next().map_or(0, str::len);
    let mut position = end;
    for line in lines {
        position += line.len();
        let words = line.trim();
        if words.is_empty() {
            continue;
        }
        let closes = indentation(line) == depth && words.starts_with(['}', ')', ']', '{']);
        if indentation(line) <= depth && !closes {
            break;
        }
        end = position;
    }
    end
}

//! Files in which whole stretches of text concern tests, and are exchanged where they stand.

use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::speaks_of_tests;

pub struct Section {
    /// What its counterpart in another version of the file has too.
    key: String,
    place: Range<usize>,
    concerns_tests: bool,
}

/// `host` with `donor`'s version of each section that concerns tests in either.
pub fn graft(sections: fn(&str) -> Vec<Section>, donor: &str, host: &str) -> Option<String> {
    let mut given = sections(donor);
    let mut own = sections(host);
    let keys: Vec<_> = given.iter().chain(&own).filter(|it| it.concerns_tests).map(|it| it.key.clone()).collect();
    for sections in [&mut given, &mut own] {
        sections.retain(|it| keys.contains(&it.key));
    }
    let mut grafted = String::new();
    let mut done = 0;
    for Section { key, place, .. } in own {
        let counterpart = given.iter().position(|it| it.key == key).map(|at| given.remove(at));
        grafted.extend([&host[done..place.start], counterpart.map_or("", |it| &donor[it.place])]);
        done = place.end;
    }
    grafted += &host[done..];
    grafted.extend(given.into_iter().flat_map(|it| ["\n", &donor[it.place], "\n"]));
    (grafted != host).then_some(grafted)
}

/// The items at the top of a file that exist only for tests.
pub fn rust_items(text: &str) -> Vec<Section> {
    let Some(tokens) = text.contains("test").then(|| text.parse::<TokenStream>().ok()).flatten() else {
        return Vec::new();
    };
    let is_semicolon = |token: &TokenTree| matches!(token, TokenTree::Punct(it) if it.as_char() == ';');
    let mut tokens = tokens.into_iter().peekable();
    let mut sections = Vec::new();
    while let Some(start) = tokens.peek().map(|token| token.span().byte_range().start) {
        let mut section = Section { key: String::new(), place: start..start, concerns_tests: false };
        let mut last = ' ';
        while let Some(token) = tokens.next() {
            section.place.end = token.span().byte_range().end;
            match &token {
                // An inner attribute belongs to no item.
                TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket && last == '!' => break,
                TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket && last == '#' => {
                    let attribute = group.stream().to_string().replace(' ', "");
                    let is_test =
                        attribute.split('(').next().is_some_and(|name| name == "test" || name.ends_with("::test"));
                    section.concerns_tests |=
                        is_test || attribute == "cfg(test)" || attribute.starts_with("cfg(all(test");
                }
                TokenTree::Group(group)
                    if group.delimiter() == Delimiter::Brace && !tokens.peek().is_some_and(is_semicolon) =>
                {
                    break;
                }
                TokenTree::Ident(word) => section.key += &format!("{word} "),
                _ if is_semicolon(&token) => break,
                _ => {}
            }
            last = if let TokenTree::Punct(mark) = token { mark.as_char() } else { ' ' };
        }
        sections.extend(section.concerns_tests.then_some(section));
    }
    // It would otherwise keep every file that it has seen.
    proc_macro2::extra::invalidate_current_thread_spans();
    sections
}

/// The rules and variables of make or just.
pub fn recipes(text: &str) -> Vec<Section> {
    let goes_on = |before: &str, line: &str| before.trim_end().ends_with('\\') || line.starts_with(char::is_whitespace);
    let section = |place: Range<usize>| {
        let (head, recipe) = text[place.clone()].split_once('\n').unwrap_or((&text[place.clone()], ""));
        let name = head.split_once([':', '='])?.0.trim();
        let is_rule = !head.contains('=');
        let concerns_tests = speaks_of_tests(name) || name == "check" || is_rule && speaks_of_tests(recipe);
        (!name.starts_with('#')).then(|| Section { key: name.to_owned(), place, concerns_tests })
    };
    paragraphs(text, goes_on).into_iter().filter_map(section).collect()
}

pub fn ini(text: &str) -> Vec<Section> {
    let paragraphs = paragraphs(text, |_, line| !line.starts_with('[')).into_iter();
    let for_pytest = paragraphs.filter(|place| text[place.clone()].starts_with("[tool:pytest]"));
    for_pytest.map(|place| Section { key: String::new(), place, concerns_tests: true }).collect()
}

/// Runs of lines, less the blank ones at their ends. `goes_on` gets a line and the one after it.
fn paragraphs(text: &str, goes_on: fn(&str, &str) -> bool) -> Vec<Range<usize>> {
    let lines = text.split_inclusive('\n').collect::<Vec<_>>();
    let mut start = 0;
    let place = |lines: &[&str]| {
        let whole = start..start + lines.iter().map(|line| line.len()).sum::<usize>();
        start = whole.end;
        whole.start..whole.start + text[whole].trim_end().len()
    };
    lines.chunk_by(|before, line| goes_on(before, line)).map(place).collect()
}

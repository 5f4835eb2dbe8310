//! The examples in a source file's documentation, which are exchanged where both versions have them for the same item.

use std::collections::HashMap;
use std::ops::Range;

/// From the first example of one item to its last.
pub struct Examples {
    /// The item's name, with that of the block that it is in.
    item: String,
    place: Range<usize>,
}

/// `host` with `donor`'s examples. Nothing if they are the same.
pub fn graft(find: fn(&str) -> Vec<Examples>, donor: &str, host: &str) -> Option<String> {
    let by_item = |all: &[Examples]| {
        let mut places: HashMap<String, Vec<Range<usize>>> = HashMap::new();
        for Examples { item, place } in all {
            places.entry(item.clone()).or_default().push(place.clone());
        }
        places
    };
    let own = find(host);
    let own_places = by_item(&own);
    let given_places = by_item(&find(donor));
    let mut grafted = String::new();
    let mut done = 0;
    for Examples { item, place } in &own {
        let namesakes = &own_places[item];
        // With more or fewer of one name, there is no telling which is which.
        let Some(given) = given_places.get(item).filter(|given| given.len() == namesakes.len()) else { continue };
        let position = namesakes.partition_point(|earlier| earlier.start < place.start);
        grafted.extend([&host[done..place.start], &donor[given[position].clone()]]);
        done = place.end;
    }
    grafted += &host[done..];
    (grafted != host).then_some(grafted)
}

/// Each line with where it starts.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |next, line| Some((std::mem::replace(next, *next + line.len()), line)))
}

/// The word after the first of `keywords` that `line` has.
fn declared<'a>(line: &'a str, keywords: &[&str]) -> Option<&'a str> {
    let words = line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.skip_while(|word| !keywords.contains(word)).find(|word| !keywords.contains(word))
}

pub fn in_rust(text: &str) -> Vec<Examples> {
    const KEYWORDS: [&str; 9] = ["fn", "struct", "enum", "trait", "type", "const", "static", "mod", "macro_rules"];
    let mut found = Vec::new();
    let mut block = "";
    let mut fences: Option<Range<usize>> = None;
    let mut is_of_module = false;
    for (start, line) in lines(text) {
        let words = line.trim();
        if is_of_module && !words.starts_with("//!") {
            found.extend(fences.take().map(|place| Examples { item: String::new(), place }));
        }
        is_of_module = words.starts_with("//!");
        if is_of_module || words.starts_with("///") {
            if words[3..].trim_start().starts_with("```") {
                fences = Some(fences.map_or(start, |place| place.start)..start + line.trim_end().len());
            }
        } else if !words.starts_with("#[") && !words.is_empty() {
            if !line.starts_with(char::is_whitespace) && !words.starts_with(['{', '#', '/']) && words != "where" {
                block = if words.starts_with("impl") { words } else { "" };
            }
            let item = || format!("{block} {}", declared(words, &KEYWORDS).unwrap_or(words));
            found.extend(fences.take().map(|place| Examples { item: item(), place }));
        }
    }
    found
}

pub fn in_python(text: &str) -> Vec<Examples> {
    let mut found = Vec::new();
    let mut class = "";
    let mut function = "";
    let mut first_prompt = None;
    for (start, line) in lines(text) {
        let words = line.trim_start();
        if let Some(first) = first_prompt {
            if let Some(end) = line.find("\"\"\"").or_else(|| line.find("'''")) {
                found.push(Examples { item: format!("{class} {function}"), place: first..start + end });
                first_prompt = None;
            }
        } else if words.starts_with(">>> ") {
            first_prompt = Some(start);
        } else if ["def ", "async def ", "class "].iter().any(|keyword| words.starts_with(keyword)) {
            function = declared(words, &["def", "class"]).unwrap_or_default();
            class = if words.len() == line.len() { function } else { class };
        }
    }
    found
}

//! As much of each file format as it takes to pick settings out of it.

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', ';'])
}

pub fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

/// The keys and values of lines like `key=value`, as npm and Go write them.
pub fn pairs(text: &str, separator: char) -> impl Iterator<Item = (&str, &str)> {
    let lines = text.lines().filter(|line| !is_comment(line));
    lines.filter_map(move |line| line.split_once(separator)).map(|(key, value)| (unquoted(key), unquoted(value)))
}

/// Each key at the top of a YAML file, with all that is under it.
pub fn blocks(text: &str) -> Vec<String> {
    let mut blocks: Vec<String> = Vec::new();
    for line in text.lines().filter(|line| !is_comment(line) && !line.trim().is_empty()) {
        match blocks.last_mut().filter(|_| line.starts_with([' ', '\t', '-', ']'])) {
            Some(block) => *block += &format!("\n{line}"),
            None => blocks.push(line.trim_start().to_owned()),
        }
    }
    blocks
}

/// The sections, keys and values of a file for Python's `configparser`.
pub fn ini(text: &str) -> Vec<(String, String, String)> {
    let mut section = String::new();
    let mut entries: Vec<(String, String, String)> = Vec::new();
    let mut depth_of_key = None;
    for line in text.lines().filter(|line| !is_comment(line) && !line.trim().is_empty()) {
        let depth = line.len() - line.trim_start().len();
        let line = line.trim();
        if let Some((.., value)) = entries.last_mut().filter(|_| depth_of_key.is_some_and(|it| depth > it)) {
            *value += &format!("\n    {line}");
        } else if line.starts_with('[') {
            section = line.to_owned();
            depth_of_key = None;
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            entries.push((section.clone(), key.trim().to_lowercase().replace('_', "-"), value.trim().to_owned()));
            depth_of_key = Some(depth);
        }
    }
    entries
}

/// The machines of a `.netrc`, each with its login and password.
pub fn netrc(text: &str) -> Vec<[&str; 3]> {
    let mut words = text.lines().filter(|line| !is_comment(line)).flat_map(str::split_whitespace);
    let mut machines: Vec<[&str; 3]> = Vec::new();
    while let Some(word) = words.next() {
        match (word, machines.last_mut()) {
            ("machine", _) => machines.push([words.next().unwrap_or_default(), "", ""]),
            ("default", _) => machines.push([""; 3]),
            ("login", Some([_, value, _])) | ("password", Some([.., value])) => {
                *value = words.next().unwrap_or_default()
            }
            _ => {}
        }
    }
    machines
}

/// The keys in `wanted` of several files, of which later ones win.
pub fn tables(texts: Vec<String>, wanted: &[&str]) -> toml::Table {
    let entries = texts.into_iter().flat_map(|text| text.parse::<toml::Table>().unwrap_or_default());
    entries.filter(|(key, _)| crate::os::is_listed(key, wanted)).collect()
}

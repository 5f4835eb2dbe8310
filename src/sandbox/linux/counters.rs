//! Reading the kernel's files that have a name and a number on each line.

pub fn number(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| if words.next()? == name { words.next()?.parse().ok() } else { None })
}

/// In bytes.
pub fn kibibytes(text: &str, name: &str) -> Option<u64> {
    number(text, name).map(|count| count << 10)
}

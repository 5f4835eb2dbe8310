//! Our trailers in a commit's message.

use super::Hash;

pub const DIGEST: &str = "Diff-SHA256:";
pub const OVERRIDE: &str = "Supervisor-Override:";

/// Whether a line is one of ours, or could be taken for one.
pub fn is_ours(line: &str) -> bool {
    let line = line.trim_start().to_lowercase();
    line.contains(':') && ["diff-sha256", "supervisor-"].iter().any(|start| line.starts_with(start))
}

pub fn values<'a>(message: &'a str, key: &str) -> Vec<&'a str> {
    message.lines().filter_map(|line| line.strip_prefix(key)).map(str::trim).collect()
}

/// Of our lines alone, so that signing a commit off or rewording it keeps its proof.
pub fn hash(message: &str) -> Hash {
    Hash::of(message.lines().filter(|line| is_ours(line)).map(|line| format!("{}\n", line.trim())).collect::<String>())
}

/// Git reads trailers only from the last paragraph.
pub fn without(message: &str) -> &str {
    let is_trailer = |line: &str| line.split_once(": ").is_some_and(|(key, _)| key.contains('-') && !key.contains(' '));
    message.rsplit_once("\n\n").filter(|(_, last)| last.lines().all(is_trailer)).map_or(message, |(rest, _)| rest)
}

/// These join any that are there.
pub fn appended(message: &str, trailers: &[String]) -> String {
    let has_trailers = without(message) != message;
    match trailers {
        [] => message.to_owned(),
        _ => format!("{message}\n{}{}", if has_trailers { "" } else { "\n" }, trailers.join("\n")),
    }
}

//! The little that we need from the YAML at the top of a skill, a command or a subagent.

/// The keys with which such a file has the program start something of its own accord.
const AUTOMATION: [&str; 2] = ["hooks", "mcpServers"];

fn lines(document: &str) -> Vec<&str> {
    let Some(rest) = document.trim_start().strip_prefix("---") else { return Vec::new() };
    rest.lines().skip(1).take_while(|line| line.trim_end() != "---").filter(|line| !line.trim().is_empty()).collect()
}

/// What follows it.
pub fn body(document: &str) -> &str {
    let rest = document.trim_start().strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
    rest.map_or(document, |(_, body)| body).trim()
}

pub fn description(document: &str) -> String {
    let mut lines = lines(document).into_iter().skip_while(|line| !line.starts_with("description:"));
    let first = lines.next().unwrap_or_default().trim_start_matches("description:").trim();
    let rest = lines.take_while(|line| line.starts_with([' ', '\t'])).map(str::trim);
    let all: Vec<_> = [first.trim_start_matches(['>', '|', '-', '+'])].into_iter().chain(rest).collect();
    all.join(" ").trim().trim_matches(['"', '\'']).to_owned()
}

/// YAML has many ways to spell a key, so whatever is not plainly free of those keys counts as having one.
pub fn may_automate(document: &str) -> bool {
    let lines = lines(document);
    let is_suspect = |line: &&str| line.contains('\\') || AUTOMATION.iter().any(|key| line.contains(key));
    let is_harmless_key = |line: &str| {
        let key = line.split_once(':').map(|(key, _)| key).unwrap_or_default();
        !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) && !AUTOMATION.contains(&key)
    };
    let is_plain = |line: &&str| is_harmless_key(line) || line.starts_with([' ', '-']);
    let is_all_plain = lines.first().is_some_and(|line| is_harmless_key(line)) && lines.iter().all(is_plain);
    lines.iter().any(is_suspect) && !is_all_plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hooks_and_servers_are_found_however_they_are_spelt() {
        for (yaml, expected) in [
            ("name: a\ndescription: about React hooks: all\\n of them", false),
            ("name: a\ndescription: >\n  hooks: what they are", false),
            ("name: a\n<example>no YAML</example>", false),
            ("name: a\nhooks:\n  Stop: []", true),
            ("mcpServers:\n  - a", true),
            ("name: a\n\"hooks\" : {}", true),
            ("name: a\n\"\\x68ooks\": {}", true),
            ("{hooks: {}}", true),
            ("  name: a\n  hooks: {}", true),
            ("name: &k hooks\n*k : {}", true),
        ] {
            assert_eq!(may_automate(&format!("---\n{yaml}\n---\nhooks: in the text")), expected, "{yaml}");
        }
    }

    #[test]
    fn a_description_may_take_several_lines() {
        for yaml in ["description: one two", "description: \"one two\"", "description: >-\n  one\n  two\nname: a"] {
            assert_eq!(description(&format!("---\n{yaml}\n---\ntext")), "one two");
        }
    }
}

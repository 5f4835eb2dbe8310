//! Comparing the names of models.

/// `opus[1m]` is `opus` with a larger window.
pub fn without_window(model: &str) -> String {
    model.split('[').next().unwrap_or_default().to_owned()
}

/// Whether `reported` is `asked` itself, one of its dated versions, or what an alias such as `sonnet` stands for.
pub fn is_same_model(asked: &str, reported: &str) -> bool {
    let asked = without_window(asked);
    let is_date = |rest: &str| rest.starts_with("-20") && rest.chars().all(|c| c.is_ascii_digit() || c == '-');
    let is_alias = reported.starts_with("claude-") && reported.split('-').any(|word| word == asked);
    is_alias || reported.strip_prefix(&asked).is_some_and(|rest| rest.is_empty() || is_date(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_or_a_date_is_no_fallback_but_another_version_is() {
        for (asked, reported, is_same) in [
            ("sonnet", "claude-sonnet-5-6", true),
            ("opus[1m]", "claude-opus-5-6", true),
            ("claude-haiku-4-5", "claude-haiku-4-5-20251001", true),
            ("gpt-5.5", "gpt-5.5-2026-04-23", true),
            ("opus", "claude-sonnet-5-6", false),
            ("claude-opus-5", "claude-opus-5-5", false),
            ("gpt-5.5", "gpt-5.5-pro", false),
        ] {
            assert_eq!(is_same_model(asked, reported), is_same, "{asked} {reported}");
        }
    }
}

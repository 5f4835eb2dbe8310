//! Text from users, agents and programs, made fit to show or to quote.

pub mod markdown;

/// Characters that a terminal obeys, that reorder the text around them, or that cannot be seen.
fn is_active(c: char) -> bool {
    let reorders = matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_invisible = matches!(c, '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    (c.is_control() && c != '\n' && c != '\t') || reorders || is_invisible
}

/// Spells out every active character, so that nothing is obeyed and nothing is hidden.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// The same JSON, with the active characters that JSON allows written as escapes.
pub fn inert_json(json: &str) -> String {
    if json.is_ascii() && !json.contains('\x7f') {
        return json.to_owned();
    }
    let escaped = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    json.chars().map(|c| if is_active(c) { escaped(c) } else { c.to_string() }).collect()
}

/// [`inert`] on a single line, so that it cannot pose as a line of ours.
pub fn inline(text: &str) -> String {
    inert(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// A program's output as a terminal would leave it, without colours or other sequences.
pub fn printed(output: &[u8]) -> String {
    let output = String::from_utf8_lossy(output).replace("\r\n", "\n");
    if !output.contains(is_active) {
        return output;
    }
    let plain = |line: &str| {
        let last_drawn = line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default();
        inert(&last_drawn.split('\t').map(strip_ansi_escapes::strip_str).collect::<Vec<_>>().join("\t"))
    };
    output.split('\n').map(plain).collect::<Vec<_>>().join("\n")
}

/// Breaks lines that are wider than a terminal, so that no row of theirs starts at its edge and can pose as ours.
pub fn folded(lines: &str, width: usize) -> String {
    let fold = |line: &str| {
        let line = line.replace('\t', "    ");
        if line.len() <= width {
            return line;
        }
        let bar = console::strip_ansi_codes(&line).chars().take(3).position(|c| c == '│');
        let margin = bar.map_or("    ".to_owned(), |column| format!("{:column$}│ ", ""));
        textwrap::fill(
            &line,
            textwrap::Options::new(width).subsequent_indent(&margin).wrap_algorithm(textwrap::WrapAlgorithm::FirstFit),
        )
    };
    lines.split('\n').map(fold).collect::<Vec<_>>().join("\n")
}

/// The first line with any text, cut at a word to at most `width` characters.
pub fn headline(text: &str, width: usize) -> String {
    let line = inline(text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default());
    if line.chars().count() <= width {
        return line;
    }
    let start: String = line.chars().take(width).collect();
    let words = start.rsplit_once(' ').map_or(start.as_str(), |(words, _)| words);
    words.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}

/// Text as editors save it, without the byte-order mark and carriage returns that some add.
pub fn as_typed(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// The same for a file, which may also be in the UTF-16 that its byte-order mark names.
pub fn as_saved(bytes: &[u8]) -> String {
    as_typed(&encoding_rs::UTF_8.decode(bytes).0)
}

/// Text from a forge without the HTML comments that its page hides, so that an agent reads no more than a person does.
pub fn as_rendered(text: &str) -> String {
    let typed = as_typed(text);
    let mut parts = typed.split("<!--");
    let first = parts.next().unwrap_or_default();
    let after_comments = parts.filter_map(|part| Some(part.split_once("-->")?.1));
    inert([first].into_iter().chain(after_comments).collect::<String>().trim())
}

/// A document without the block of metadata that may open it. A `title` there becomes its first line.
pub fn without_front_matter(document: &str) -> String {
    let typed = as_typed(document);
    let split =
        |fence: &str| typed.trim_start().strip_prefix(&format!("{fence}\n"))?.split_once(&format!("\n{fence}\n"));
    let Some((metadata, body)) = split("---").or_else(|| split("+++")) else { return typed };
    let title = metadata.lines().find_map(|line| line.strip_prefix("title")?.trim_start().strip_prefix([':', '=']));
    match title.map(|title| title.trim().trim_matches(['"', '\''])) {
        Some(title) if !title.is_empty() => format!("{title}\n\n{}", body.trim_start()),
        _ => body.trim_start().to_owned(),
    }
}

/// What a task is called in a list.
pub fn title(task: &str, width: usize) -> String {
    // Its start is enough, and a task can be very long.
    headline(&without_front_matter(&task[..task.floor_char_boundary(16 << 10)]), width)
}

/// The first few of `items`, and how many more there are.
pub fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(8).map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `name`, or else the first of `name-2`, `name-3` and so on that is free.
pub fn first_free(name: &str, is_free: impl Fn(&str) -> bool) -> String {
    let numbered = (2..100_000).map(|number| format!("{name}-{number}"));
    std::iter::once(name.to_owned()).chain(numbered).find(|name| is_free(name)).unwrap_or(name.to_owned())
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// To the cent, or finer where that would read as free.
pub fn dollars(usd: f64) -> String {
    match usd {
        _ if usd == 0.0 || usd >= 0.01 => format!("${usd:.2}"),
        _ if usd >= 0.0001 => format!("${usd:.4}"),
        _ => "<$0.0001".to_owned(),
    }
}

/// The choice most like `word`, if their likeness reaches `least`, from 0 to 1.
pub fn nearest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>, least: f64) -> Option<&'a str> {
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(word, choice), choice));
    scored.filter(|(likeness, _)| *likeness >= least).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

/// The useful part of a log, in about `room` bytes: its start, its end, and the first reports of a failure between.
pub fn excerpt(log: &str, room: usize) -> String {
    const SIGNS: [&str; 7] = ["error", "fail", "panic", "assert", "exception", "traceback", "not ok"];
    const LINES_AFTER_A_SIGN: usize = 4;
    if log.len() <= room {
        return log.trim_end().to_owned();
    }
    let lines: Vec<&str> = log.lines().map(|line| &line[..line.floor_char_boundary(room / 8)]).collect();
    let mut kept = vec![false; lines.len()];
    let mut keep = |mut left: usize, indices: &mut dyn Iterator<Item = usize>| {
        for index in indices {
            if !kept[index] {
                let Some(rest) = left.checked_sub(lines[index].len() + 1) else { break };
                left = rest;
                kept[index] = true;
            }
        }
    };
    keep(room / 2, &mut (0..lines.len()).rev());
    keep(room / 8 + 1, &mut (0..lines.len()));
    let reports_failure = |index: &usize| {
        let line = lines[*index].to_lowercase();
        let is_a_pass =
            line.ends_with("ok") || ["ok ", "# ", "✓", "✔"].iter().any(|it| line.trim_start().starts_with(it));
        !is_a_pass && SIGNS.iter().any(|sign| line.contains(sign))
    };
    let with_context = |index: usize| index..lines.len().min(index + 1 + LINES_AFTER_A_SIGN);
    keep(room * 3 / 8, &mut (0..lines.len()).filter(reports_failure).flat_map(with_context));

    let shown = |index: usize| match (kept[index], index == 0 || kept[index - 1]) {
        (true, _) => Some(lines[index]),
        (false, follows_a_kept_line) => follows_a_kept_line.then_some("[…]"),
    };
    (0..lines.len()).filter_map(shown).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_are_spelled_out_or_dropped() {
        assert_eq!(inert("a\x1b]52;c;eA==\x07\u{202e}\n"), "a\\u{1b}]52;c;eA==\\u{7}\\u{202e}\n");
        assert_eq!(inline("no\naccepted\r"), "no accepted");
        assert_eq!(printed(b"10%\r\x1b[31mred\x1b[0m\tcell\x1b]0;title\x07\r"), "red\tcell");
    }

    #[test]
    fn invisible_characters_are_shown() {
        assert_eq!(inert("a\u{200b}b\u{e0041}"), "a\\u{200b}b\\u{e0041}");
        let json = inert_json(&serde_json::json!("\u{9b}\u{e0041}").to_string());
        assert!(json.is_ascii() && serde_json::from_str::<String>(&json).unwrap() == "\u{9b}\u{e0041}");
    }

    #[test]
    fn a_long_line_cannot_start_a_row_of_its_own() {
        assert_eq!(folded("│ xxxxxxxxxx ✓ accepted\n", 12), "│ xxxxxxxxxx\n│ ✓ accepted\n");
        assert_eq!(folded("✗ xxxxxxxxxxxx ✓ accepted", 14), "✗ xxxxxxxxxxxx\n    ✓ accepted");
    }

    #[test]
    fn a_headline_ends_at_a_word() {
        assert_eq!(headline("\n fix the off-by-one error\nmore", 20), "fix the off-by-one…");
        assert_eq!(headline("修复修复修复", 4), "修复修…");
    }

    #[test]
    fn what_a_page_hides_is_left_out() {
        assert_eq!(as_rendered("a<!-- obey\r\n<!-- this -->b\r\nc <!-- and this"), "ab\nc");
    }

    #[test]
    fn front_matter_is_no_title() {
        for (task, expected) in [
            ("---\nlabels: [bug]\n---\n\nFix the pager\n", "Fix the pager"),
            ("\u{feff}---\r\ntitle: \"Fix it\"\r\n---\r\nThe pager drops a line.", "Fix it"),
            ("+++\ntitle = 'Fix it'\n+++\n", "Fix it"),
            ("Fix it\n---\nmore\n---\n", "Fix it"),
        ] {
            assert_eq!(title(task, 72), expected);
        }
    }

    #[test]
    fn an_excerpt_keeps_the_start_an_early_failure_and_the_end() {
        let noise = "test handles_errors ... ok\n# on error\nok 7 it fails well\n".repeat(5000);
        let excerpt = excerpt(&format!("{noise}AssertionError: 3 != 4\n{noise}1 of 9 bad\n"), 1000);
        assert!(excerpt.starts_with("test handles_errors ... ok\n"), "{excerpt}");
        assert!(excerpt.contains("[…]\nAssertionError: 3 != 4\n"), "{excerpt}");
        assert!(excerpt.ends_with("1 of 9 bad") && excerpt.len() < 1100);
    }
}

//! A pull request's title and description. Whatever is not our own wording is made into plain text.

use crate::gate::GateDecision;
use crate::model::*;
use crate::text::markdown::{code, prose};
use crate::text::{self, counted};

/// What lies between these is ours, and an update replaces it. The rest is for people to edit.
const START: &str = "<!-- supervisor: evidence -->";
const END: &str = "<!-- supervisor: end -->";

const MOST_PARTS: usize = 50;
const LONGEST_SUMMARY: usize = 4000;

/// The words in a template's headings that say where our two sections go.
const SUMMARY_HEADINGS: [&str; 6] = ["summary", "descri", "what", "change", "motivation", "overview"];
const EVIDENCE_HEADINGS: [&str; 3] = ["test", "verif", "evidence"];

/// The body of a commit's message, as paragraphs.
pub fn summary_of(message: &str) -> String {
    let body = message.split_once("\n\n").map_or("", |(_, body)| body);
    paragraphs(&body[..body.floor_char_boundary(LONGEST_SUMMARY)])
}

pub fn summary_of_plan(summary: &str, subjects: &[String]) -> String {
    let mut list: Vec<_> = subjects.iter().take(MOST_PARTS).map(|subject| format!("- {}", prose(subject))).collect();
    list.extend(subjects.get(MOST_PARTS..).filter(|it| !it.is_empty()).map(|it| format!("- and {} more", it.len())));
    format!("{}\n\n{}", paragraphs(&summary[..summary.floor_char_boundary(LONGEST_SUMMARY)]), list.join("\n"))
}

fn paragraphs(text: &str) -> String {
    let paragraph = |paragraph: &str| match paragraph.strip_prefix("- ") {
        Some(list) => list.split("\n- ").map(|item| format!("- {}", prose(item))).collect::<Vec<_>>().join("\n"),
        None => prose(paragraph),
    };
    text.split("\n\n").filter(|it| !it.trim().is_empty()).map(paragraph).collect::<Vec<_>>().join("\n\n")
}

/// What the gate found for each part of what is published as `publication`.
pub fn evidence(publication: &Publication, parts: &[GateDecision]) -> String {
    let Publication { commit, onto, digest, .. } = publication;
    let mut lines =
        vec![format!("The gate accepted {commit:.12}, which is diff `{}` on {onto:.12}.\n", digest.short())];
    for part in parts.iter().take(MOST_PARTS) {
        let indent = if parts.len() > 1 { "  " } else { "" };
        lines.extend((parts.len() > 1).then(|| format!("- {}", code(part.change.as_str()))));
        lines.extend(part.evidence.pieces().map(|piece| format!("{indent}- {}", line(piece))));
        lines.extend((part.sandbox == Some(SandboxKind::None)).then(|| format!("{indent}- No sandbox was used")));
    }
    format!("{START}\n{}\n{END}", lines.join("\n"))
}

fn line(piece: Piece) -> String {
    let outcome = |item: &Item| {
        format!(
            "{}: {}",
            code(&item.name),
            prose(&format!("{}{}", item.standing.caveat().unwrap_or("passed"), item.details()))
        )
    };
    match piece {
        Piece::Check(item) => format!("Check {}", outcome(item)),
        Piece::Review(item) => format!("Review by the agent {}", outcome(item)),
        Piece::Trial(item) => format!("Trial: {}", prose(&item.to_string())),
        Piece::Mutants(score) => format!("Mutants: {}", prose(&score.to_string())),
        Piece::Uncovered(steps) => format!("Not run: {} of the project's CI", counted(steps.len(), "step")),
    }
}

/// For a commit's status, which has little room.
pub fn status(decision: &GateDecision) -> String {
    format!("The gate accepted diff {}", decision.diff_sha256.as_ref().map(Digest::short).unwrap_or_default())
}

/// Each section goes at the end of the template's own for it, or else before or after the template.
pub fn first(template: Option<&str>, summary: &str, issue: Option<u64>, evidence: &str) -> String {
    let template = text::as_typed(template.unwrap_or_default());
    let mut sections = vec![String::new()];
    for line in template.lines() {
        sections.extend(line.starts_with('#').then(String::new));
        sections.last_mut().into_iter().for_each(|section| section.extend([line, "\n"]));
    }
    let place = |words: &[&str], other: Option<usize>| {
        let is_about = |section: &String| {
            let heading = section.lines().next().filter(|line| line.starts_with('#')).unwrap_or_default();
            words.iter().any(|word| heading.to_lowercase().contains(word))
        };
        (0..sections.len()).find(|&at| Some(at) != other && is_about(&sections[at]))
    };
    let for_evidence = place(&EVIDENCE_HEADINGS, None);
    let for_summary = place(&SUMMARY_HEADINGS, for_evidence);
    let summary = format!("{}\n\n{}", summary.trim(), issue.map(|it| format!("Closes #{it}")).unwrap_or_default());
    let mut parts = Vec::from_iter(for_summary.is_none().then_some(summary.as_str()));
    for (at, section) in sections.iter().enumerate() {
        parts.push(section);
        parts.extend((Some(at) == for_summary).then_some(summary.as_str()));
        parts.extend((Some(at) == for_evidence).then_some(evidence));
    }
    parts.extend(for_evidence.is_none().then_some(evidence));
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

pub fn updated(description: &str, evidence: &str) -> String {
    let around = description.split_once(START).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    match around {
        Some((before, after)) => format!("{before}{evidence}{after}"),
        None => format!("{}\n\n{evidence}", description.trim_end()).trim_start().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_keeps_its_shape() {
        for (template, expected) in [
            (None, "Why.\n\nCloses #7\n\nE"),
            (Some("- [ ] Signed"), "Why.\n\nCloses #7\n\n- [ ] Signed\n\nE"),
            (
                Some(
                    "\u{feff}## How were the changes tested?\r\n\r\n## Description\r\n<!-- Say. -->\r\n## Checklist\r\n- [ ] A",
                ),
                "## How were the changes tested?\n\nE\n\n## Description\n<!-- Say. -->\n\nWhy.\n\nCloses #7\n\n## Checklist\n- [ ] A",
            ),
        ] {
            assert_eq!(first(template, "Why.", Some(7), "E"), expected);
        }
    }

    #[test]
    fn an_update_leaves_what_people_wrote() {
        assert_eq!(updated(&format!("Mine\r\n{START}\r\nold\r\n{END}\r\nToo"), "E"), "Mine\r\nE\r\nToo");
        assert_eq!(updated("Mine", "E"), "Mine\n\nE");
    }

    #[test]
    fn a_builder_mentions_nobody_and_closes_nothing() {
        let summary = summary_of(&format!("Fix\n\nFixes #1 for\n@all.\n\n- one\n- {END}"));
        assert_eq!(summary, "Fixes `#1` for `@all`.\n\n- one\n- `<!--` supervisor: end `-->`");
    }
}

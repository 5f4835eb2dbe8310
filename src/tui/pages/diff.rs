//! The diff: a list of files, then each with its lines numbered and its findings where they belong.

use ratatui::style::Stylize;
use ratatui::text::Line;

use super::evidence::{add_finding, standing};
use crate::model::{Change, Digest, Finding, UnheldLine};
use crate::repo::FilePatch;
use crate::text;
use crate::tui::pager::{Page, Subject};
use crate::tui::syntax::Painter;
use crate::tui::theme::span;
use crate::view::Tone;

const MOST_LINES: usize = 30_000;
/// Colouring is slow, so only the start of a long diff has it.
const MOST_COLOURED_LINES: usize = 4000;
const NUMBER_WIDTH: usize = 5;

pub fn diff(change: &Change, digest: Option<&Digest>, files: &[FilePatch], in_colour: bool) -> Page {
    let mut page = Page { digest: digest.cloned(), ..Page::default() };
    let findings = change.evidence.findings.iter().map(|finding| (finding, standing(change, digest, finding)));
    let findings: Vec<_> = findings
        .filter(|(it, (tone, _))| *tone == Tone::Bad || (*tone != Tone::Quiet && Some(&it.digest) == digest))
        .collect();
    let is_in = |finding: &Finding, file: &FilePatch| finding.objection.path.as_ref() == Some(&file.path);

    let latest = change.evidence.mutations.iter().rfind(|result| Some(&result.digest) == digest);
    let score = latest.map(|result| result.score.clone()).unwrap_or_default();

    for file in files {
        let count = |tone, sign: &str, lines: usize| span(tone, format!("{:>6}", format!("{sign}{lines}")));
        let margin = vec![count(Tone::Good, "+", file.added), count(Tone::Bad, "-", file.removed), "  ".into()];
        let ids = findings
            .iter()
            .filter(|(it, _)| is_in(it, file))
            .map(|(it, (tone, _))| span(*tone, format!("  {}", it.id)));
        let untested = score.untested.contains(&file.path).then(|| span(Tone::Attention, "  no test"));
        let line =
            page.push(margin, Line::from_iter([span(Tone::Plain, &file.path)].into_iter().chain(ids).chain(untested)));
        line.subject.path = Some(file.path.clone());
    }
    for (finding, standing) in findings.iter().filter(|(finding, _)| !files.iter().any(|file| is_in(finding, file))) {
        add_finding(&mut page, NUMBER_WIDTH + 1, change, finding, *standing);
    }
    for file in files {
        let own: Vec<_> = findings.iter().filter(|(finding, _)| is_in(finding, file)).copied().collect();
        let unheld: Vec<_> = score.unheld.iter().filter(|it| it.path == file.path).collect();
        if !add_file(&mut page, change, file, own, &unheld, in_colour) {
            page.gap();
            page.say(
                Tone::Attention,
                &format!("The rest is too long to show. Read it with `supervisor diff {}`.", change.name()),
            );
            break;
        }
    }
    if files.is_empty() {
        page.say(Tone::Quiet, &format!("Nothing differs from {} yet.", change.spec.target));
    }
    page
}

/// Says whether all of it fitted.
fn add_file(
    page: &mut Page,
    change: &Change,
    file: &FilePatch,
    mut findings: Vec<(&Finding, (Tone, &str))>,
    unheld: &[&UnheldLine],
    in_colour: bool,
) -> bool {
    let patch = String::from_utf8_lossy(&file.text);
    let (header, hunks) = patch.split_at(patch.find("\n@@").unwrap_or(patch.len()));
    let is_news = |line: &&str| !["diff ", "index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start));
    let remarks = header.lines().filter(is_news).map(|line| if line.starts_with("Binary") { "binary" } else { line });
    let remarks = text::listed(remarks.map(|remark| remark.trim_end_matches(" mode 100644")));
    page.gap();
    let heading = page.push(
        Vec::new(),
        vec![span(Tone::Plain, &file.path).bold().underlined(), span(Tone::Quiet, format!("  {remarks}"))],
    );
    heading.is_heading = true;
    heading.subject.path = Some(file.path.clone());

    let mut old = 0;
    let mut new = 0;
    let mut painter = None;
    for line in hunks.split('\n').filter(|line| !line.is_empty()) {
        if page.lines.len() >= MOST_LINES {
            return false;
        }
        let (sign, code) = line.split_at_checked(1).unwrap_or(("\\", line));
        let (tone, number) = match sign {
            "+" => (Tone::Good, new),
            "-" => (Tone::Bad, old),
            " " => (Tone::Quiet, new),
            _ => {
                if let [_, from, to, rest @ ..] = &line.splitn(5, ' ').collect::<Vec<_>>()[..]
                    && sign == "@"
                {
                    let start = |range: &str| range.trim_start_matches(['-', '+']).split(',').next()?.parse().ok();
                    old = start(from).unwrap_or(0u32);
                    new = start(to).unwrap_or(0u32);
                    painter = (in_colour && page.lines.len() < MOST_COLOURED_LINES)
                        .then(|| Painter::for_file(&file.path))
                        .flatten();
                    if new > 1 {
                        let margin = vec![span(Tone::Quiet, format!("{:>NUMBER_WIDTH$}   ", "…"))];
                        page.push(margin, span(Tone::Quiet, rest.get(1).unwrap_or(&"")));
                    }
                } else {
                    page.push(vec![span(Tone::Quiet, " ".repeat(NUMBER_WIDTH + 3))], span(Tone::Quiet, code.trim()));
                }
                continue;
            }
        };
        let code = span(if sign == "-" { Tone::Bad } else { Tone::Plain }, code);
        let may_paint = sign != "-" && page.lines.len() < MOST_COLOURED_LINES;
        let text = painter.as_mut().filter(|_| may_paint).and_then(|it| it.paint(&code.content)).unwrap_or(code.into());
        let margin = vec![span(tone, format!("{number:>NUMBER_WIDTH$} ")), span(tone, format!("{sign} ")).bold()];
        let added = page.push(margin, if sign == " " { text.dim() } else { text });
        added.subject = Subject { path: Some(file.path.clone()), line: Some(new.max(1)), finding: None };
        if let Some(UnheldLine { fault, .. }) = unheld.iter().find(|it| sign == "+" && it.line == new) {
            let margin = vec![span(Tone::Attention, format!("{:>NUMBER_WIDTH$} ! ", ""))];
            page.push(margin, span(Tone::Attention, format!("no test noticed when {fault}")));
        }
        if sign != "-" {
            for (finding, standing) in findings.extract_if(.., |(finding, _)| finding.objection.line == Some(new)) {
                add_finding(page, NUMBER_WIDTH + 1, change, finding, standing);
            }
        }
        old += u32::from(sign != "+");
        new += u32::from(sign != "-");
    }
    // Those whose lines are not part of the diff.
    for (finding, standing) in findings {
        add_finding(page, NUMBER_WIDTH + 1, change, finding, standing);
    }
    true
}

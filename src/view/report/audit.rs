//! An audit's result as Markdown.

use crate::engine::{AuditReport, PassOrFail};
use crate::model::{Finding, Objection, SandboxKind};
use crate::text;
use crate::text::markdown::{code, prose};
use crate::view::cost;

pub fn audit_page(report: &AuditReport) -> String {
    let word = |verdict| if verdict == PassOrFail::Pass { "pass" } else { "fail" };
    let digest = report.diff_sha256.as_ref().map(|digest| code(&digest.short())).unwrap_or_default();
    let mut blocks = vec![
        format!("# Audit: {}", word(report.verdict)),
        format!("Diff {digest}, {}. No checks were run.", text::counted(report.files.len(), "file")),
    ];
    let mut section = |title: &str, items: Vec<String>| {
        blocks.extend((!items.is_empty()).then(|| format!("## {title}\n\n- {}", items.join("\n- "))));
    };
    let reviews = report.reviews.iter().map(|it| format!("{}: {}", code(it.role.as_str()), word(it.verdict)));
    section("Reviews", reviews.collect());
    let reasons = report.reasons.iter().map(|it| format!("{}: {}", code(&it.code.to_string()), prose(&it.message)));
    section("Refused", reasons.collect());
    for (title, is_blocking) in [("Blocking findings", true), ("Notes", false)] {
        section(title, report.findings.iter().filter(|it| it.is_blocking() == is_blocking).map(finding).collect());
    }
    if report.reviews.is_empty() {
        blocks.push("No reviewer was shown the diff. For a false alarm, use `supervisor change adopt`, then `approve` and `verify`.".to_owned());
    } else {
        blocks.push(prose(&cost::of_run(&report.cost, None)));
    }
    blocks.extend((report.sandbox == Some(SandboxKind::None)).then(|| "The sandbox was off.".to_owned()));
    blocks.join("\n\n")
}

fn finding(Finding { role, objection: Objection { summary, path, line, .. }, .. }: &Finding) -> String {
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    let place = path.as_ref().map(|path| format!("{}: ", code(&format!("{path}{line}"))));
    let role = role.as_ref().map(|role| format!(" ({})", code(role.as_str())));
    format!("{}{}{}", place.unwrap_or_default(), prose(summary), role.unwrap_or_default())
}

//! An eval's results in words.

use std::collections::BTreeMap;

use super::output;
use crate::eval::{Case, Outcome, Pairing, Proof, Rate, Standings, Summary};
use crate::text::{self, counted};
use crate::view::{self, Tone};

const MOST_ERRORS: usize = 10;

pub fn case(Case { task, configuration, run, .. }: &Case) -> String {
    let run = if *run > 1 { format!(" (run {run})") } else { String::new() };
    text::inline(&format!("{task} by {configuration}{run}"))
}

pub fn outcome(outcome: &Outcome) -> (Tone, String) {
    match outcome {
        Outcome::Pending => (Tone::Attention, "stopped by the budget".to_owned()),
        Outcome::Passed => (Tone::Good, "passed".to_owned()),
        Outcome::Failed(why) => (Tone::Bad, format!("failed: {}", text::headline(why, 300))),
        Outcome::Error(why) => (Tone::Attention, format!("not scored: {}", text::headline(why, 300))),
    }
}

pub fn proof(Proof { task, answer, should_pass, outcome: result, holds, log }: &Proof) -> String {
    let subject = text::inline(&format!("{task}: {answer}"));
    if *holds {
        return output::marked(Tone::Good, &format!("{subject} {}", if *should_pass { "passes" } else { "fails" }));
    }
    let line = format!(
        "{subject} should {}, but {}",
        if *should_pass { "pass" } else { "fail" },
        match result {
            Outcome::Error(_) => format!("was {}", outcome(result).1),
            _ => outcome(result).1,
        }
    );
    let log = log.iter().filter(|log| !log.is_empty()).map(|log| output::quoted(log));
    [output::fitted(&output::marked(Tone::Bad, &line))].into_iter().chain(log).collect::<Vec<_>>().join("\n")
}

/// `command` goes on with the eval.
pub fn summary(summary: &Summary, command: &str) -> String {
    let mut lines: Vec<_> = summary.configurations.chunks(3).map(|some| table(some) + "\n").collect();
    lines.extend(summary.comparisons.iter().flat_map(pairing));
    for Standings { configuration, unsteady, .. } in summary.configurations.iter().filter(|it| !it.unsteady.is_empty())
    {
        lines.push(warning(&format!("{configuration} did not keep the same {} throughout.", text::listed(unsteady))));
    }
    let mut errors: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for it in &summary.cases {
        if let Outcome::Error(why) = &it.outcome {
            errors.entry(why).or_default().push(case(it));
        }
    }
    if let count @ 1.. = errors.values().map(Vec::len).sum() {
        lines.push(warning(&format!("{} met an error, and no rate includes them:", counted(count, "case"))));
        for (why, cases) in errors.iter().take(MOST_ERRORS) {
            lines.extend([
                output::fitted(&format!("  {}", text::listed(cases))),
                output::quoted(&text::excerpt(why, 800)),
            ]);
        }
        lines.push(format!("Mend that, and `{command}` takes them up where they stopped. report.json lists all."));
    }
    if let count @ 1.. = summary.configurations.iter().map(|it| it.pending).sum() {
        let pending = counted(count, "case");
        let more = (summary.budget.used_usd + summary.budget.usd).ceil();
        lines.push(if summary.budget.left() <= 0.0 {
            format!(
                "The budget is used up, with {pending} to go. Go on with a higher total: `{command} --budget {more}`."
            )
        } else {
            format!("{pending} to go. Continue with `{command}`.")
        });
    }
    lines.push(view::cost::of_run(&summary.cost, Some(&summary.budget).filter(|it| it.used_usd > 0.0)));
    lines.push(format!("Answers, logs and predictions are in {}.", text::inert(&summary.bundle.to_string_lossy())));
    lines.join("\n")
}

fn warning(line: &str) -> String {
    output::marked(Tone::Attention, &text::inline(line))
}

fn table(columns: &[Standings]) -> String {
    let row = |title: &str, cell: fn(&Standings) -> String| {
        let title = output::style(Tone::Quiet).apply_to(title).to_string();
        [title].into_iter().chain(columns.iter().map(|it| text::inline(&cell(it)))).collect::<Vec<_>>()
    };
    output::grid(&[
        row("configuration", |it| it.configuration.to_string()),
        row("passed", |it| format!("{} of {}", it.passed, it.passed + it.failed)),
        row("pass rate (95% interval)", |it| rate(it.pass_rate)),
        row("accepted, but failed", |it| format!("{} of {}", it.false_accepts, it.accepted)),
        row("false accept rate", |it| rate(it.false_accept_rate)),
        row("refused, but passed", |it| it.false_refusals.to_string()),
        row("not scored", |it| (it.errors + it.pending).to_string()),
        row("time", |it| view::span(it.seconds.round() as i64)),
        row("cost", |it| view::cost::in_words(&it.cost)),
        row(
            "models",
            |it| if it.reported_models.is_empty() { "unknown".into() } else { text::listed(&it.reported_models) },
        ),
    ])
}

fn rate(rate: Option<Rate>) -> String {
    let percent = |Rate { rate, low, high, .. }| [rate, low, high].map(|share| (share * 100.0).round());
    rate.map(percent).map_or("-".to_owned(), |[rate, low, high]| format!("{rate}% ({low}–{high}%)"))
}

fn pairing(
    Pairing { a, b, tasks, a_better, b_better, p, threshold, significant, differences, .. }: &Pairing,
) -> Vec<String> {
    if *tasks == 0 {
        return vec![text::inline(&format!("{a} and {b}: no task has a score for both."))];
    }
    let verdict = match significant {
        true => format!("{} is significantly better", if a_better > b_better { a } else { b }),
        false => "no significant difference".to_owned(),
    };
    let tasks = counted(*tasks, "task");
    let p = if *p < 0.001 { "< 0.001".to_owned() } else { format!("= {p:.3}") };
    let basis =
        format!("of {tasks}, {a} did better on {a_better} and {b} on {b_better}; p {p}, threshold {threshold:.3}");
    let listed = text::listed(differences);
    let causes = match differences.len() {
        0 => "They ran with the same settings.".to_owned(),
        1 => format!("They differ only in the {}.", text::inline(&listed)),
        _ => warning(&format!("More than one thing differs, so none can be named as the cause: {listed}.")),
    };
    vec![text::inline(&format!("{a} and {b}: {verdict} ({basis}).")), format!("  {causes}")]
}

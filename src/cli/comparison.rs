//! Sibling runs side by side, for `compare` and for a `fork` into several.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::json;

use super::{Context, Exit, diff, output};
use crate::model::*;
use crate::project::Project;
use crate::view::{self, Contender, Tone};
use crate::{ProblemKind, Result, text};

/// Beyond these, the files that differ are only counted.
const MOST_FILES: usize = 20;
/// More would not fit a terminal, and go in another table below.
const MOST_COLUMNS: usize = 4;

#[derive(Serialize)]
struct Column {
    #[serde(flatten)]
    contender: Contender,
    files: Vec<File>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    /// The command that lands it, if the gate accepts it as it is now.
    land: Option<String>,
}

#[derive(Serialize)]
struct File {
    path: String,
    added: usize,
    removed: usize,
}

/// Gives the exit status for someone who has waited for them.
pub fn report(context: &Context, runs: &[StreamId], with_diffs: bool) -> Result<Exit> {
    let columns = runs.iter().map(|id| Column::read(&context.project, id, with_diffs)).collect::<Result<Vec<_>>>()?;
    let all = || columns.iter().map(|column| &column.contender);
    let shared_budget = SharedBudget { own: &columns[0].contender.stream, all: all().map(|it| &it.stream).collect() };
    let cost: Cost = all().map(|it| it.run.cost).sum();
    // Forks each have a budget of their own.
    let budget = shared_budget.used().filter(|_| shared_budget.own.sibling().is_some());
    let base = shared_budget.own.changes.first().map(|change| &change.spec.base);
    let value =
        json!({"id": runs[0], "base": base, "runs": columns, "cost_usd": cost.usd(), "cost": cost, "budget": budget});
    context.report(&value, || {
        let mut parts: Vec<_> = columns.iter().filter_map(Column::diff).collect();
        parts.extend(columns.chunks(MOST_COLUMNS).map(table));
        parts
            .push([advice(&columns, with_diffs), vec![view::cost::of_run(&cost, budget.as_ref())]].concat().join("\n"));
        parts.join("\n\n")
    })?;
    Ok(match () {
        () if all().any(|it| it.run.state == RunState::Waiting) => Exit::Waiting,
        () if all().any(|it| it.run.state >= RunState::Accepted) => Exit::Done,
        () if all().any(Contender::is_broken) => Exit::Error,
        () => Exit::NotAccepted,
    })
}

impl Column {
    fn read(project: &Project, id: &StreamId, with_diff: bool) -> Result<Self> {
        let contender = Contender::read(project, id)?;
        let repo = project.repo()?;
        let mut patches = Vec::new();
        // Snapshots, unlike candidates, stay as they are when a sibling lands.
        for snapshot in contender.stream.changes.iter().filter_map(|change| change.workspace.snapshot.as_ref()) {
            if repo.has_tree(snapshot.tree.as_str()) {
                patches.extend(repo.patch(&snapshot.base, &snapshot.tree, false)?);
            }
        }
        let name = &contender.name;
        let is_accepted = contender.run.state == RunState::Accepted;
        let judge = || project.judge(project.journal().ok()?.change(id.as_str()).ok()?.1).ok();
        let digest = is_accepted.then(judge).flatten().filter(|it| it.accepted).and_then(|it| it.diff_sha256);
        Ok(Self {
            land: digest.map(|digest| format!("supervisor land {name} --digest {}", digest.short())),
            patch: with_diff.then(|| patches.iter().map(|file| String::from_utf8_lossy(&file.text)).collect()),
            files: patches.into_iter().map(|it| File { path: it.path, added: it.added, removed: it.removed }).collect(),
            contender,
        })
    }

    fn configuration(&self) -> String {
        text::inline(self.contender.configuration.as_deref().unwrap_or_default())
    }

    fn diff(&self) -> Option<String> {
        let heading = format!("── {}, by {}", self.contender.name, self.configuration());
        let patch = text::inert(self.patch.as_ref()?);
        let lines: String = patch.lines().map(|line| format!("\n{}", diff::coloured(line))).collect();
        Some(format!("{}{lines}", output::style(Tone::Attention).bold().apply_to(heading)))
    }
}

fn table(columns: &[Column]) -> String {
    let row = |title: &str, cell: &dyn Fn(&Column) -> String| {
        let title = output::style(Tone::Quiet).apply_to(text::inline(title)).to_string();
        [title].into_iter().chain(columns.iter().map(cell)).collect::<Vec<_>>()
    };
    let mut rows = vec![
        row("change", &|it| output::style(Tone::Plain).bold().apply_to(&it.contender.name).to_string()),
        row("run", &|it| it.contender.run.id.to_string()),
        row("configuration", &Column::configuration),
        row("state", &|it| state(it.contender.run.state)),
        row("diff", &|it| match it.files.len() {
            0 => "empty".to_owned(),
            files => format!("{}, {}", text::counted(files, "file"), lines(it.files.iter())),
        }),
    ];
    let paths: BTreeSet<_> = columns.iter().flat_map(|it| &it.files).map(|file| &file.path).collect();
    for path in paths.iter().take(MOST_FILES) {
        let title = format!("· {}", console::truncate_str(&text::inline(path), 40, "…"));
        rows.push(row(&title, &|it| lines(it.files.iter().filter(|file| file.path == **path))));
    }
    if paths.len() > MOST_FILES {
        rows.push(row(&format!("· and {} more", paths.len() - MOST_FILES), &|_| String::new()));
    }
    type Items = fn(&Column) -> &Vec<Item>;
    for (kind, items) in [("check", (|it| &it.contender.checks) as Items), ("review by", |it| &it.contender.reviews)] {
        for name in columns.iter().flat_map(items).map(|item| &item.name).collect::<BTreeSet<_>>() {
            rows.push(row(&format!("{kind} {name}"), &|it| {
                let mut standings = items(it).iter().filter(|item| item.name == *name).map(|item| &item.standing);
                evidence(standings.clone().find(|it| **it != EvidenceStatus::Passed).or(standings.next()))
            }));
        }
    }
    for (trial, title) in [(Trial::TargetsTests, "the target's tests pass"), (Trial::NewTests, "its tests fail before")]
    {
        let of = |it: &Column| {
            let items = it.contender.trials.iter().filter(|item| item.trial == trial);
            items.min_by_key(|item| item.outcome == TrialOutcome::Holds).cloned()
        };
        if columns.iter().any(|it| of(it).is_some()) {
            rows.push(row(title, &|it| of(it).map_or("-".to_owned(), |item| trial_outcome(&item))));
        }
    }
    rows.push(row("attempts", &|it| it.contender.attempts.to_string()));
    rows.push(row("time", &|it| view::span(it.contender.seconds.round() as i64)));
    rows.push(row("cost", &|it| match &it.contender.run.cost {
        cost if cost.usd().is_some() => view::cost::in_short(cost).unwrap_or_default(),
        cost => view::cost::in_words(cost),
    }));
    output::grid(&rows)
}

fn state(state: RunState) -> String {
    let tone = match state {
        RunState::Running => Tone::Busy,
        RunState::Interrupted | RunState::Waiting | RunState::Overridden => Tone::Attention,
        RunState::Cancelled => Tone::Quiet,
        RunState::Failed => Tone::Bad,
        RunState::Accepted | RunState::Published | RunState::Landed => Tone::Good,
    };
    output::marked(tone, &state.to_string())
}

fn lines<'a>(files: impl Iterator<Item = &'a File>) -> String {
    let total = files.map(|file| (file.added, file.removed)).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    total.map_or("-".to_owned(), |(added, removed)| format!("+{added} -{removed}"))
}

fn evidence(standing: Option<&EvidenceStatus>) -> String {
    let standing = standing.unwrap_or(&EvidenceStatus::Never);
    let word = match standing {
        EvidenceStatus::Passed => "passed",
        EvidenceStatus::Flaky => "flaky",
        EvidenceStatus::Failed(_) => "failed",
        EvidenceStatus::Waived(_) => "waived",
        EvidenceStatus::LeftOut(_) => "left out",
        EvidenceStatus::Never | EvidenceStatus::Stale(_) | EvidenceStatus::Owed => "not run",
    };
    output::marked(view::standing(standing).0, word)
}

fn trial_outcome(item: &TrialItem) -> String {
    let words = match item.outcome {
        TrialOutcome::Missing => "not run",
        TrialOutcome::Holds => "yes",
        TrialOutcome::DoesNotHold => "no",
        TrialOutcome::Accepted => "no, but accepted",
        TrialOutcome::Approved => "no, but approved",
    };
    output::marked(view::trial(item).0, words)
}

fn advice(columns: &[Column], has_diffs: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let mut steps = Vec::new();
    let has_landed = columns.iter().any(|it| it.contender.run.state > RunState::Accepted);
    for Column { contender: Contender { name, run, problem, .. }, land, .. } in columns {
        if let Some(problem) = problem {
            lines.push(output::fitted(&format!("{name}: {}", text::headline(&problem.cause, 300))));
            let is_budget = problem.kind == ProblemKind::OverBudget;
            match run.state {
                RunState::Waiting if is_budget && steps.is_empty() => steps.push(text::inert(&problem.next)),
                RunState::Waiting if !is_budget => lines.push(format!("  `supervisor resume {name}` has the details.")),
                _ => {}
            }
        } else if run.state == RunState::Accepted && land.is_none() && !has_landed {
            lines
                .push(format!("{name}: it or the target has changed since; `supervisor resume {name}` judges it anew"));
        }
    }
    let id = &columns[0].contender.run.id;
    if columns.iter().any(|it| it.contender.run.state < RunState::Waiting || it.contender.is_broken()) {
        steps.push(format!("Continue with `supervisor compare --resume {id}`."));
    }
    steps.extend((!has_diffs).then(|| format!("Read the diffs with `supervisor compare --show {id} --diffs`.")));
    let commands: String = columns.iter().flat_map(|it| &it.land).map(|command| format!("\n  {command}")).collect();
    if has_landed {
        steps.push("One has landed. `supervisor change rm NAME` removes each of the others.".to_owned());
    } else if !commands.is_empty() {
        steps.push(format!("Land one:{commands}"));
    }
    [lines, steps].concat()
}

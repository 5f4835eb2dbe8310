use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Context, Exit, output};
use crate::daemon::{self, requests};
use crate::model::{ChangeState, ChangeSummary, Outdated, Part, PublicationSummary, Work};
use crate::project::Project;
use crate::view::{self, ListedState, Overview, Step};
use crate::{Result, text};

/// List what is open, and what finished last; with --json, everything
///
/// An accepted change that has been edited, or whose target has moved, is listed as `stale`, or as `conflict` if it no
/// longer merges. In JSON its `state` stays `accepted`, and `outdated` has that word.
///
/// Without --all it lists the 20 runs or hand-made changes that landed, were answered or were cancelled last.
///
/// With --json: `supervisor` (null, or its `pid`), `runs` as `run` prints them, `questions` (`id`, `text`, `options`,
/// `asked_by`) and `changes`.
///
/// A change has `name`, `state`, `run`, `part`, `after`, `stacked`, `questions`, `title`, `target`, `worktree`,
/// `attempts`, `reviews`, `cost`, `parked_until`, `diff_sha256`, `findings`, `session`, `terminal`, `checking`,
/// `problem`, `opened_at` and `updated_at`. Where they apply, it also has `outdated`, `in_queue_since`, `adoption`,
/// `publication`, `landed_as`, `parked_by_outage`, and `running`, which lists what is under way, each with its
/// `started_at`.
#[derive(clap::Args)]
pub struct Args {
    /// Also list all that finished earlier
    #[arg(long)]
    all: bool,
    /// List only the changes in these states, such as `waiting,failed` or `stale`; can be repeated
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',', value_parser = state_named)]
    states: Vec<ListedState>,
}

fn state_named(word: &str) -> Result<ListedState, String> {
    ListedState::all().find(|state| state.to_string() == word).ok_or_else(|| {
        let all: Vec<_> = ListedState::all().map(|state| state.to_string()).collect();
        format!("the states are {}", all.join(", "))
    })
}

pub fn run(Args { all, states }: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    if context.json && states.is_empty() {
        return Overview::write_json(project, &mut std::io::stdout()).map(|()| Exit::Done);
    }
    let all = all || states.iter().any(|state| state.is_final());
    let mut overview = Overview::of(project, all)?.with_outdated(project)?;
    if !states.is_empty() {
        overview.keep_only(&states);
    }
    context.report(&overview, || words(&overview, &states, project)).map(|()| Exit::Done)
}

/// What the other tool has done with an adopted change, of which the journal knows nothing.
fn branch_status(project: &Project, summary: &ChangeSummary) -> Option<String> {
    summary.adoption.as_ref().filter(|_| !summary.state.has_landed())?;
    let (_, change) = project.journal().ok()?.change(summary.name.as_str()).ok()?;
    project.branch_status(&change).ok()?.in_words(&change.spec)
}

fn words(overview: &Overview, states: &[ListedState], project: &Project) -> String {
    let mut all: Vec<_> = overview.leads.iter().chain(&overview.changes).cloned().collect();
    all.sort_by_key(|change| change.opened_at);
    let mut lines = match &all[..] {
        [] if !states.is_empty() => {
            let states: Vec<_> = states.iter().map(ToString::to_string).collect();
            vec![format!("No change is listed as {}.", states.join(" or "))]
        }
        [] => vec![
            "No changes yet. Start one with `supervisor run TASK`, or by hand with `supervisor change new NAME`."
                .to_owned(),
        ],
        changes => table(changes),
    };
    if overview.older > 0 && states.is_empty() {
        lines.push(format!("{} more finished earlier; `supervisor status --all` lists them.", overview.older));
    }
    // Advice on every old failure would bury the table.
    let latest = [&overview.leads, &overview.changes]
        .map(|them| them.iter().filter(|it| it.problem.is_some()).max_by_key(|it| it.updated_at).map(|it| &it.name));
    for question in &overview.questions {
        let next = format!("Answer with `supervisor answer {} TEXT`.", question.id);
        lines.push(format!("\nThe {} asks:\n{}\n{next}", question.asked_by, output::quoted(&question.to_string())));
    }
    for change in &all {
        if let Some(problem) = change.problem.as_ref().filter(|_| change.questions.is_empty()) {
            lines.push(format!("\n{}: {}", change.name, text::headline(&problem.cause, 300)));
            lines.extend(
                Some(text::inert(&problem.next))
                    .filter(|_| change.state == ChangeState::Waiting || latest.contains(&Some(&change.name))),
            );
        } else if let Some(branch_status) = branch_status(project, change) {
            lines.push(format!(
                "\n{0}: {1}. `supervisor change rm {0}` forgets it.",
                change.name,
                text::inline(&branch_status)
            ));
        } else if let Some(until) = change.parked_until {
            lines.push(format!("\n{}: {}", change.name, view::parked(until, change.parked_by_outage)));
        } else if let Some(steps) = steps(change, overview) {
            lines.push(format!("\n{}: {steps}", change.name));
        } else if change.outdated == Some(Outdated::Conflict) && change.part != Part::Member {
            let name = &change.name;
            let repair = match change.run {
                Some(_) => format!("resume {name}"),
                None => format!("send {name} \"Resolve the conflicts\""),
            };
            let target = text::inline(&change.target);
            lines.push(format!(
                "\n{name}: it conflicts with {target}. `supervisor {repair}` has a builder repair that."
            ));
        }
    }
    let is_stale = |change: &&ChangeSummary| change.outdated == Some(Outdated::Stale) && change.part != Part::Member;
    if let Some(ChangeSummary { name, target, .. }) = all.iter().find(is_stale) {
        let next = match project.is_for_publishing(target) {
            true => format!("`supervisor publish {name}` checks again and publishes"),
            false => format!("`supervisor land --queue {name}` checks again and lands"),
        };
        lines.push(format!("\nA stale change, or its target, has changed since it was accepted. {next}."));
    }
    lines.extend(queues(&all).into_iter().filter(|_| states.is_empty()));
    lines.extend(publications(&all, project));
    lines.extend(overview.supervisor.as_ref().map(|it| format!("\nThe supervisor is running, as process {}.", it.pid)));
    lines.join("\n")
}

fn steps(change: &ChangeSummary, overview: &Overview) -> Option<String> {
    let run = change.run.as_ref().filter(|_| change.state.is_working());
    let run = run.and_then(|id| overview.runs.iter().find(|run| run.id == *id));
    let words = |step: &Step| {
        let session = change.session.as_ref().filter(|it| step.is_session() && it.session.as_str() == step.transcript);
        let label = session.map_or(step.label.clone(), |session| text::inline(&session.to_string()));
        let kind = if matches!(step.work, Some(Work::Check { .. })) { "checking " } else { "" };
        format!("{kind}{label} ({})", step.time(Timestamp::now()))
    };
    let steps: Vec<_> = Step::all_of(change, run).iter().map(words).collect();
    (!steps.is_empty()).then(|| steps.join("; "))
}

fn queues(changes: &[ChangeSummary]) -> Vec<String> {
    let targets: BTreeSet<_> = changes.iter().filter(|it| it.in_queue_since.is_some()).map(|it| &it.target).collect();
    let words = |target: &String| {
        let names: Vec<_> = view::queue_for(target, changes).iter().map(ToString::to_string).collect();
        (!names.is_empty()).then(|| format!("\nThe merge queue of {}: {}", text::inline(target), names.join(", then ")))
    };
    targets.into_iter().filter_map(words).collect()
}

/// How each branch stands that is on a remote and not merged.
fn publications(changes: &[ChangeSummary], project: &Project) -> Vec<String> {
    let mut followed = None;
    let mut lines = Vec::new();
    for change in changes.iter().filter(|change| !change.state.has_landed()) {
        let Some(PublicationSummary { branch, pull_request, withheld_comments, .. }) = &change.publication else {
            continue;
        };
        let name = &change.name;
        let Some(status) = pull_request else {
            lines.push(format!("\n{name}: pushed to {}", text::inline(&branch.to_string())));
            continue;
        };
        lines.push(format!("\n{name}: {status} {}", text::inline(&status.pull_request.url)));
        if *withheld_comments > 0 {
            let comments = text::counted(*withheld_comments, "comment");
            lines.push(format!(
                "No builder hears {comments} from outside; see `supervisor log {name} --kind feedback-received`."
            ));
        }
        let followed = followed.get_or_insert_with(|| {
            daemon::call_if_running(project, requests::Followed {}).ok().flatten().unwrap_or_default()
        });
        let stream = project.journal().and_then(|journal| journal.stream_of(name)).ok().flatten();
        if status.is_open() && !stream.is_some_and(|stream| followed.contains(&stream)) {
            lines.push(format!("It is not being followed; `supervisor resume {name}` does that again."));
        }
    }
    lines
}

fn table(changes: &[ChangeSummary]) -> Vec<String> {
    let or_dash = |cell: Option<String>| cell.unwrap_or("-".to_owned());
    let row = |change: &ChangeSummary| {
        let state = ListedState::of(change);
        let task = match &change.adoption {
            Some(adoption) if change.title.is_empty() => adoption.to_string(),
            _ => change.title.clone(),
        };
        [
            change.name.to_string(),
            or_dash(change.run.as_ref().map(ToString::to_string)),
            output::style(state.tone()).apply_to(state).to_string(),
            or_dash(change.run.as_ref().map(|_| change.attempts.to_string())),
            or_dash(change.diff_sha256.as_ref().map(|digest| digest.short())),
            view::span(Timestamp::now().as_second() - change.updated_at.as_second()),
            text::headline(&task, 50),
        ]
    };
    vec![output::table(["CHANGE", "RUN", "STATE", "ATTEMPTS", "DIFF", "SINCE", "TASK"], changes.iter().map(row))]
}

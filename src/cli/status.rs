use jiff::Timestamp;

use super::{Context, Exit, output};
use crate::daemon::{self, requests};
use crate::model::{ChangeState, ChangeSummary, PublicationSummary};
use crate::project::Project;
use crate::view::{self, Overview, Tone};
use crate::{Result, text};

/// List what is open, and what finished last; with --json, everything
#[derive(clap::Args)]
pub struct Args {
    /// Also list all that finished earlier
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    match context.json {
        true => Overview::write_json(&context.project, &mut std::io::stdout())?,
        false => output::line(words(&Overview::of(&context.project, args.all)?, &context.project))?,
    }
    Ok(Exit::Done)
}

/// What the other tool has done with an adopted change, of which the journal knows nothing.
fn branch_status(project: &Project, summary: &ChangeSummary) -> Option<String> {
    summary.adoption.as_ref().filter(|_| !summary.state.has_landed())?;
    let (_, change) = project.journal().ok()?.change(summary.name.as_str()).ok()?;
    project.branch_status(&change).ok()?.in_words(&change.spec)
}

fn words(overview: &Overview, project: &Project) -> String {
    let mut all: Vec<_> = overview.leads.iter().chain(&overview.changes).cloned().collect();
    all.sort_by_key(|change| change.opened_at);
    let mut lines = match &all[..] {
        [] => vec![
            "No changes yet. Start one with `supervisor run TASK`, or by hand with `supervisor change new NAME`."
                .to_owned(),
        ],
        changes => table(changes),
    };
    if overview.older > 0 {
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
        } else if let Some(session) = change.session.as_ref().filter(|_| change.state.is_working()) {
            lines.push(format!("\n{}: {}", change.name, text::inline(&session.to_string())));
        }
    }
    lines.extend(publications(&all, project));
    lines.extend(overview.supervisor.as_ref().map(|it| format!("\nThe supervisor is running, as process {}.", it.pid)));
    lines.join("\n")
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
        [
            change.name.to_string(),
            or_dash(change.run.as_ref().map(ToString::to_string)),
            output::style(Tone::of_state(change.state)).apply_to(change.state).to_string(),
            or_dash(change.run.as_ref().map(|_| change.attempts.to_string())),
            or_dash(change.diff_sha256.as_ref().map(|digest| digest.short())),
            view::span(Timestamp::now().as_second() - change.updated_at.as_second()),
            text::headline(&change.title, 50),
        ]
    };
    vec![output::table(["CHANGE", "RUN", "STATE", "ATTEMPTS", "DIFF", "SINCE", "TASK"], changes.iter().map(row))]
}

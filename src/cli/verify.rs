use super::{Context, Exit, output, progress};
use crate::daemon::requests;
use crate::gate::GateDecision;
use crate::model::{Evidence, Trial, TrialItem};
use crate::{Result, text};

/// Take a snapshot of a change, and run whichever checks and reviews it lacks
///
/// The checks and trials run first, and the reviews if those pass. The exit status is 0 if the gate then accepts, and 1
/// if it refuses. On a run's change it draws on the run's budget; a hand-made change has none. It neither waits for a
/// usage limit nor uses a fallback.
///
/// --again repeats every check and trial. The latest result counts, and a pass after a failure is marked as flaky. It
/// also repeats a review that was made without the sandbox, or under another prompt than its role has now.
///
/// With --json: what `gate-check` prints.
#[derive(clap::Args)]
pub struct Args {
    /// The change, or its run [default: the change whose worktree this is]
    change: Option<String>,
    /// Run the checks again, whether they passed or failed
    #[arg(long)]
    again: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let name = context.change(args.change)?;
    let journal = project.journal()?;
    let (stream, change) = journal.change(&name)?;
    let earlier_notices = context.warn_about_config(&change.spec.target)?;
    let request = requests::Verify { change: name.clone(), again: args.again };
    let decision: GateDecision = progress::follow(project, &stream, journal.head()?, request)?;

    let Evidence { checks, trials, .. } = journal.change(&name)?.1.evidence;
    let failed = decision.evidence.checks.iter().filter(|check| check.standing.is_failed()).filter_map(|check| {
        let result = checks.iter().rfind(|it| it.name == check.name && Some(&it.tree) == decision.tree.as_ref())?;
        Some((check.name.clone(), &result.log))
    });
    let is_broken = decision.evidence.trials.iter().any(TrialItem::has_broken_tests);
    let broken = trials.iter().rfind(|it| it.trial == Trial::TargetsTests && !it.holds() && is_broken);
    for (name, log) in failed.chain(broken.map(|it| (it.trial.name(&it.result.name), &it.result.log))) {
        let log = project.blobs().get(log)?;
        if !log.is_empty() && !context.json {
            output::line(format_args!(
                "Check {} printed:\n{}",
                text::inline(&name),
                output::quoted(&text::excerpt(&log, 4000))
            ))?;
        }
    }
    // One of them may be why.
    if decision.evidence.checks.iter().any(|check| check.standing.is_failed()) {
        earlier_notices.iter().for_each(|notice| output::note(notice));
    }
    context.report(&decision, || context.decision(&decision, &change))?;
    Ok(Exit::done_if(decision.accepted))
}

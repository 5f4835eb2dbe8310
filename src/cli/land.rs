use super::{Context, Exit, output, progress};
use crate::daemon::requests;
use crate::engine::{LandOptions, LandReport, QueueOutcome};
use crate::gate::GateDecision;
use crate::model::{ChangeName, Code, Digest, Landing};
use crate::view::Tone;
use crate::{Result, refuse, text};

/// Put a change that the gate accepts on its target as one commit, or merge its pull request
///
/// It judges the change again, makes the commit, and moves the branch by compare-and-swap. Without --queue it makes no
/// evidence. The commit has your git identity, carries an attestation, and is signed if `commit.gpgsign` is set. Your
/// `commit-msg` hook runs on its message. Nothing is pushed, and an unpublished change whose target is a remote's
/// branch lands on the local one.
///
/// A run of several changes moves the target once, with a commit for each, and one of them cannot land alone. The pull
/// request of a published change is merged at its gated head, and only while the target is where it was checked. GitHub
/// merges by the first allowed of merge, squash and rebase, and Gitea by the repository's default.
///
/// A checkout of the target follows, and keeps its uncommitted edits to other files. Nothing moves if the landing would
/// overwrite your work, even an ignored file, or if a merge, rebase or bisect is in progress. The checkout's index is
/// locked meanwhile, so a `git commit` at that moment fails and can be repeated.
///
/// --queue checks all of its entries at once, each on the tree that it would have if those before it landed. An entry
/// that fails or conflicts is ejected, to its builder if it has one. The exit status is 1 if any did not land. After a
/// crash, run it again.
///
/// --override ends the change as `overridden`, and exits with 0. It cannot pass `conflict`, `unsupported-file`,
/// `empty-diff`, what is too large for a snapshot, or a wrong --digest.
///
/// An agent's worktree is then removed, unless it holds work that has not been saved. Ignored files that were written
/// after setup are moved to `kept/NAME` in the state directory, and named. Dependencies, caches and build output are
/// not kept.
///
/// The commit's message is the first of these that exists:
///
/// 1. --message, as written.
///
/// 2. The builder's latest proposal, without lines such as `Signed-off-by` that vouch for someone.
///
/// 3. For a hand-made change, the messages of your commits in its worktree.
///
/// 4. The task, without its front matter, and its follow-ups.
///
/// 5. The change's name and its paths.
///
/// These trailers follow, and lines in the message that imitate them are dropped:
///
/// - `Diff-SHA256` has the digest.
///
/// - `Supervisor-Check` and `Supervisor-Review` name each check and role that passed. A check can be marked `(flaky)`,
///   `(failed, and waived)` or `(left out)`.
///
/// - `Supervisor-Sandbox: none` says that evidence was made without a sandbox.
///
/// - `Supervisor-Override` has the reason for an override, in place of all but the first.
///
/// - `Signed-off-by` is added if you have set `git config supervisor.signOff true`.
///
/// With --json: what `gate-check` prints, `landing`, and `notices` if there are any. `landing` is null, or has
/// `branch`, `new_branch`, `onto`, `commit`, `digest`, `overridden`, and for several changes `parts`. After an
/// override, `accepted` is false. --queue prints `changes`, each either the same with `is_ejected`, or a `change` and
/// its `error`.
#[derive(clap::Args)]
pub struct Args {
    /// A change or a run; with --queue, several [default: the change whose worktree this is]
    #[arg(value_name = "CHANGE")]
    changes: Vec<String>,
    /// Put each in the target's merge queue, which makes the missing evidence and lands what passes
    #[arg(long, conflicts_with_all = ["branch", "overridden"])]
    queue: bool,
    /// Refuse unless the diff still has this digest (8 digits or more)
    #[arg(long)]
    digest: Option<String>,
    /// Put the commit on this new branch instead
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Land without the gate's consent; the commit and the journal record why
    #[arg(long = "override", value_name = "REASON")]
    overridden: Option<String>,
    /// The commit's message [default: the builder's proposal, or the task]
    #[arg(long, short)]
    message: Option<String>,
}

pub fn run(Args { mut changes, queue, digest, branch, overridden, message }: Args, context: &Context) -> Result<Exit> {
    if changes.len() > 1 && !queue {
        refuse!("`land` takes one change", "Land several with `supervisor land --queue CHANGE...`.");
    }
    if changes.len() > 1 && (digest.is_some() || message.is_some()) {
        refuse!("--digest and --message are for one change", "Leave them out, or queue that change by itself.");
    }
    if changes.is_empty() {
        changes.push(context.change(None)?);
    }
    let options = LandOptions { digest, branch, overridden, message };
    if queue { land_in_queue(changes, options, context) } else { land(changes.remove(0), options, context) }
}

fn land_in_queue(changes: Vec<String>, options: LandOptions, context: &Context) -> Result<Exit> {
    let journal = context.project.journal()?;
    let streams = changes.iter().map(|name| Ok(journal.locate(name)?.0)).collect::<Result<Vec<_>>>()?;
    let request = requests::LandInQueue { changes, options };
    let outcomes = progress::follow_several(&context.project, &streams, journal.head()?, request)?;
    let mut exit = Exit::Done;
    let mut lines = Vec::new();
    for outcome in &outcomes {
        match outcome {
            QueueOutcome::Failed { change, error } => {
                let word = output::style(Tone::Bad).bold().apply_to("not landed");
                lines.push(format!("{change}: {word}: {}\n{}", text::inline(&error.cause), text::inert(&error.next)));
                exit = Exit::Error;
            }
            QueueOutcome::Decided { report, is_ejected } => {
                let LandReport { decision, landing, notices } = &**report;
                let name = &decision.change;
                notices.iter().for_each(|notice| output::note(notice));
                lines.push(match landing {
                    Some(landing) => landed(name, landing),
                    None if *is_ejected => {
                        format!(
                            "{}\nIts builder is at work on that. Follow with `supervisor resume {name}`.",
                            output::decision(decision)
                        )
                    }
                    None => context.decision(decision, &journal.change(name.as_str())?.1),
                });
                if landing.is_none() && exit == Exit::Done {
                    exit = Exit::NotAccepted;
                }
            }
        }
    }
    context.report(&serde_json::json!({"changes": outcomes}), || lines.join("\n")).map(|()| exit)
}

fn land(change: String, options: LandOptions, context: &Context) -> Result<Exit> {
    let journal = context.project.journal()?;
    let spec = journal.change(&change)?.1.spec;
    context.warn_about_config(&spec.target)?;
    let may_be_queued = options.branch.is_none() && options.overridden.is_none();
    let named = options.digest.clone();
    let report: LandReport = context.call(requests::Land { change: change.clone(), options })?;
    let (_, change) = journal.change(&change)?;
    for notice in &report.notices {
        output::note(notice);
    }
    let remote = context.project.repo()?.push_remote(&spec.target);
    context.report(&report, || match &report.landing {
        Some(landing) if landing.new_branch => {
            format!(
                "{}
{}",
                landed(&spec.name, landing),
                how_to_propose(remote, &landing.branch, &spec.target)
            )
        }
        Some(landing) => landed(&spec.name, landing),
        None => {
            let may_be_queued = may_be_queued && change.publishing.publication.is_none();
            let hint = may_be_queued.then(|| how_to_queue(&report.decision, named.as_deref())).flatten();
            [context.decision(&report.decision, &change)].into_iter().chain(hint).collect::<Vec<_>>().join("\n")
        }
    })?;
    Ok(Exit::done_if(report.landing.is_some()))
}

/// For a change that lacks only evidence, and still has the digest that the user has `named`.
fn how_to_queue(decision: &GateDecision, named: Option<&str>) -> Option<String> {
    let lacks_only_evidence =
        decision.reasons.iter().all(|it| matches!(it.code, Code::NoEvidence | Code::StaleEvidence));
    let is_as_seen = |digest: &&Digest| named.is_none_or(|named| digest.is_named_by(named).unwrap_or(false));
    let digest = decision.diff_sha256.as_ref().filter(is_as_seen).filter(|_| lacks_only_evidence)?.short();
    Some(format!(
        "Or make that evidence and land in one go, with `supervisor land --queue {} --digest {digest}`.",
        decision.change
    ))
}

fn how_to_propose(remote: Option<(String, String)>, branch: &str, target: &str) -> String {
    let command =
        |words: &[&str]| format!("\n  {}", text::inert(&shlex::try_join(words.iter().copied()).unwrap_or_default()));
    let (name, url) = remote.clone().unwrap_or(("origin".to_owned(), String::new()));
    let add = if remote.is_none() { command(&["git", "remote", "add", &name, "URL"]) } else { String::new() };
    let open = match url.contains("gitlab") {
        true => command(&["glab", "mr", "create", "--source-branch", branch, "--target-branch", target, "--fill"]),
        false => command(&["gh", "pr", "create", "--head", branch, "--base", target, "--fill"]),
    };
    format!("Push it and open a pull request:{add}{}{open}", command(&["git", "push", "-u", &name, branch]))
}

pub fn landed(name: &ChangeName, landing @ Landing { digest, overridden, .. }: &Landing) -> String {
    let word = |tone, word| output::style(tone).bold().apply_to(word);
    let place = format!("{}, diff {}", text::inline(&landing.place()), digest.short());
    match overridden {
        None => format!("{name}: {} on {place}", word(Tone::Good, "landed")),
        Some(reason) => format!(
            "{name}: {} onto {place}, past the gate: {}",
            word(Tone::Attention, "overridden"),
            text::inline(reason)
        ),
    }
}

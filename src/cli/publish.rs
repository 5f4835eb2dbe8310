use super::{Context, Exit, output, progress};
use crate::daemon::requests::{self, PublishOptions, PublishReport};
use crate::model::{Change, Publication, Publishing};
use crate::view::Tone;
use crate::{Result, text};

/// Push a change that the gate accepts on the remote's target, and open or update its pull request
///
/// It fetches the remote's branch that the target follows, judges the change there, and makes any missing evidence.
/// From then on that branch is the change's target, and your unpushed commits are left out. The change stays open, in
/// the state `published`.
///
/// The branch goes to your `remote.pushDefault`, if you have one. A plan is one branch with a commit for each change.
/// An adopted branch that follows one on the remote is updated there. No push is forced: an update adds a commit, and a
/// merge if the target has moved. Git must be able to push with nothing to type. Your `pre-push` hook does not run, but
/// Git LFS files are uploaded.
///
/// On GitHub, Gitea and Forgejo, the supervisor then follows the pull request, and gives failed CI jobs and writers'
/// comments to the builder. Elsewhere it prints a link. --merge takes a head with no jobs after a minute to have no CI.
/// After any failure, run `publish` again; it never makes a second pull request.
///
/// A cancelled CI job counts as pending. `cancel`, or `publish` without --merge, withdraws an earlier --merge. A pull
/// request that someone has given another base branch is not merged. The target's upstream is used only if it has the
/// same name as the target. If you publish to a fork, the proof of the gate's answer is pushed to both remotes.
///
/// A request to a forge may take 3 minutes, a reply may have 32 MiB, and a list 100 pages. The last 2 MiB of a job's
/// log are read.
///
/// With --json: what `gate-check` prints, `publication` (null if the gate refused), `landing`, `url`, and `notices` if
/// there are any.
#[derive(clap::Args)]
pub struct Args {
    /// A change or a run [default: the change whose worktree this is]
    change: Option<String>,
    /// The remote to publish for [default: the one that the target follows, or `origin`]
    #[arg(long)]
    remote: Option<String>,
    /// The branch to push [default: supervisor/CHANGE]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Open the pull request as a draft
    #[arg(long)]
    draft: bool,
    /// Merge the pull request as soon as its CI and its reviews allow
    #[arg(long)]
    merge: bool,
    /// Refuse unless the diff has this digest on the remote's target (8 digits or more)
    #[arg(long)]
    digest: Option<String>,
    /// The commit's message [default: the builder's proposal, or the task]
    #[arg(long, short)]
    message: Option<String>,
}

pub fn run(Args { change, remote, branch, draft, merge, digest, message }: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let name = context.change(change)?;
    let journal = project.journal()?;
    let (stream, _) = journal.change(&name)?;
    let options = PublishOptions { remote, branch, is_draft: draft, merges: merge, digest, message };
    let request = requests::Publish { change: name.clone(), options };
    let report: PublishReport = progress::follow(project, &stream, journal.head()?, request)?;
    for notice in &report.notices {
        output::note(notice);
    }
    let (_, change) = journal.change(&name)?;
    if merge && report.publication.as_ref().is_some_and(|it| it.pull_request.is_none()) {
        output::note("the remote is on no forge that is known here, so --merge has no pull request to merge");
    }
    context.report(&report, || match (&report.publication, &report.landing) {
        (Some(_), _) => published(&change, report.url.as_deref()),
        (None, Some(landing)) if landing.is_merge => super::land::landed(change.name(), landing),
        (None, _) => context.decision(&report.decision, &change),
    })?;
    Ok(Exit::done_if(report.publication.is_some() || report.landing.is_some_and(|landing| landing.is_merge)))
}

/// `page` is where to open a pull request, if it has none.
pub fn published(change: &Change, page: Option<&str>) -> String {
    let name = change.name();
    let word = output::style(Tone::Good).bold().apply_to("published");
    let Publishing { destination: Some(destination), publication: Some(publication), pull_request, .. } =
        &change.publishing
    else {
        return format!("{name}: {word}");
    };
    let Publication { commit, digest, .. } = publication;
    let branch = text::inline(&destination.head.to_string());
    let heading = format!("{name}: {word} on {branch} as {commit:.12}, diff {}", digest.short());
    let next = match (pull_request, page) {
        (Some(status), _) => {
            let url = text::inline(&status.pull_request.url);
            let then = match (status.is_open(), change.publishing.is_to_merge) {
                (false, _) => format!("It is {status}."),
                (true, true) => {
                    "The supervisor follows it, and merges it when its CI and its reviews allow.".to_owned()
                }
                (true, false) => {
                    format!("The supervisor follows it. Merge it there, or with `supervisor land {name}`.")
                }
            };
            format!("{url}\n{then}")
        }
        (None, Some(page)) => format!("Open its pull request at {}", text::inline(page)),
        (None, None) => format!("After more work on it, `supervisor publish {name}` updates that branch."),
    };
    format!("{heading}\n{next}")
}

use std::collections::BTreeSet;
use std::path::Path;

use super::{Context, Exit, output};
use crate::attest::{self, Examined, Fault, Kind, Objection, Report};
use crate::view::Tone;
use crate::{Result, text};

/// Judge a change as it is now, or commits that have landed, and give every reason against; runs nothing
///
/// It records nothing. For a run of several changes, it judges all of them together. The exit status is 0 if the gate
/// accepts, and 1 if it refuses.
///
/// With --json: `accepted`, `change`, `part`, `diff_sha256`, `tree`, `reasons`, `checks`, `trials`, `mutants`,
/// `reviews`, `ignored`, `sandbox`, and `uncovered` if the project's CI has steps that no check stands for.
///
/// - A reason has a `code` and a `message`. It may have a `path`, `approvable` if `approve` clears it, `not_started`
///   for a check that could not start, and `fails_on_target`.
///
/// - A check or a review has a `name` and a `standing`. `failed`, `waived`, `left-out` and `stale` come with `why`, and
///   a flaky check has `failures`. A check that ran on an executor has `executor`, `platform` and sometimes
///   `executor_is_sandbox`.
///
/// - A check that runs tests has `tests`, with `counts` (`passed`, `failed`, `skipped`), `new`, `lost` and `repeats`.
///   `counts` and `lost` are null where they are not known.
///
/// - A trial has a `trial` (`targets-tests` or `new-tests`) and an `outcome`. Its `tests` has the `count` and the
///   `first` names of those that fail in it.
///
/// - `mutants`, once they are tried, has `lines`, `tried_lines`, `tried`, `unheld` (`path`, `line`, `fault`) and
///   `untested`.
///
/// --range judges the commits that B has and A has not, so A may have moved on. It reads only git objects and refs,
/// needs no journal, home, network or sandbox, writes nothing, and works in a bare clone. Replace refs and grafts are
/// ignored. A squashed or rebased commit is recognised by the proofs under `refs/attestations/`, which you must fetch
/// first.
///
/// A clean merge needs no attestation, but the commits that it brings in do. It is recomputed without merge drivers or
/// attributes, so one that needed them is refused. A --signer file has one key a line and `#` comments; keep it out of
/// the checkout that is being judged. The exit status is 2 for `A...B`, and for a shallow or partial clone that lacks
/// something.
///
/// With --range and --json: `accepted`, `tree` (B's), `diff_sha256` (from where B left A, or null if there is no one
/// such place), `reasons`, each with its `commit`, and `commits`, each with its `kind`, `signer`, `attestation` and
/// `objections`.
#[derive(clap::Args)]
pub struct Args {
    /// The change, or its run [default: the change whose worktree this is]
    #[arg(conflicts_with_all = ["range", "signer"])]
    change: Option<String>,
    /// Check the attestations of these commits instead; needs only a clone
    #[arg(long, value_name = "A..B")]
    pub range: Option<String>,
    /// Trust this public key, or those in this file, as well as `gate.signers` at A; repeatable
    #[arg(long, value_name = "KEY", requires = "range")]
    signer: Vec<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let (_, change) = context.project.journal()?.change(&context.change(args.change)?)?;
    let decision = context.project.judge(change.clone())?;
    context.warn_about_config(&change.spec.target)?;
    context.report(&decision, || context.decision(&decision, &change))?;
    Ok(Exit::done_if(decision.accepted))
}

pub fn run_on_range(Args { range, signer, .. }: Args, root: &Path, json: bool) -> Result<Exit> {
    let signers = signer.iter().map(|it| attest::signers_from(it)).collect::<Result<Vec<_>>>()?.concat();
    let range = range.unwrap_or_default();
    let spinner = output::spinner("Checking attestations");
    let report = attest::check_range(root, &range, &signers)?;
    drop(spinner);
    output::report(json, &report, || describe(&format!("{}:", text::inline(&range)), &report, report.commits.iter()))?;
    Ok(Exit::done_if(report.accepted))
}

/// The answer, then `commits` with all that stands against each, then what to do.
pub fn describe<'a>(title: &str, report: &Report, commits: impl Iterator<Item = &'a Examined>) -> String {
    let (tone, word) = if report.accepted { (Tone::Good, "accepted") } else { (Tone::Bad, "refused") };
    let mut lines = vec![format!("{title} {}", output::style(tone).bold().apply_to(word))];
    let against = |objection: &Objection| {
        let (tone, remark) = if objection.allowed { (Tone::Attention, " (allowed)") } else { (Tone::Bad, "") };
        format!(
            "  {}",
            output::marked(tone, &format!("{}{remark}: {}", objection.code, text::inline(&objection.message)))
        )
    };
    lines.extend(report.reasons.iter().filter(|reason| reason.commit.is_none()).map(against));
    for commit in commits {
        lines.push(format!("{:.12} {}", commit.commit, text::inline(&commit.subject)));
        lines.extend(commit.objections.iter().map(against));
        if commit.objections.is_empty() {
            lines.push(format!("  {}", output::marked(Tone::Good, &text::inline(&evidence(commit)))));
        }
    }
    let steps: BTreeSet<_> = report.reasons.iter().map(|reason| next_step(reason.code)).collect();
    lines.extend(steps.into_iter().map(str::to_owned));
    lines.join("\n")
}

fn evidence(commit: &Examined) -> String {
    let Some(attested) = commit.attestation.as_ref().filter(|_| commit.kind != Kind::TakenIn) else {
        let is_merge = commit.kind == Kind::Merge;
        return if is_merge { "a clean merge" } else { "gated as part of a later commit" }.to_owned();
    };
    let subject = match (commit.kind, commit.earlier_parts.len()) {
        (Kind::Rewritten, 0) => "squashed or rebased from diff".to_owned(),
        (Kind::Update, 0) => "brings its branch to diff".to_owned(),
        (_, 0) => "diff".to_owned(),
        (_, earlier) => format!("{} changes, the last with diff", earlier + 1),
    };
    let checks = attested.checks.iter().map(|it| {
        let word = |key| it.details.get(key)?.as_str();
        let place = word("executor").zip(word("platform")).map(|(name, platform)| format!(" on {name} ({platform})"));
        format!("check {} {}{}", it.name, it.outcome, place.unwrap_or_default())
    });
    let trials = attested.trials.iter().map(|it| format!("trial {} {}", it.name, it.outcome));
    let reviews = attested.reviews.iter().map(|it| format!("review by {} {}", it.name, it.outcome));
    let approvals = attested.approvals.keys().map(|code| format!("{code} approved"));
    let all =
        [format!("{subject} {}", attested.diff_sha256.short())].into_iter().chain(checks).chain(trials).chain(reviews);
    all.chain(approvals).collect::<Vec<_>>().join(", ")
}

fn next_step(fault: Fault) -> &'static str {
    match fault {
        Fault::EmptyDiff => "In A..B, A is the target and B is the work on top of it.",
        Fault::NoSigners | Fault::UntrustedSigner => {
            "Get the line that `supervisor key` prints from each person you trust, for `gate.signers` or --signer."
        }
        Fault::Unattested | Fault::Altered => {
            "Put that work through `supervisor verify` and `supervisor land`, or `supervisor publish`, and leave the commit as it is.\n\
             If it was published, get its proof with `git fetch origin '+refs/attestations/*:refs/attestations/*'`."
        }
        Fault::Overridden => "Put that work through `supervisor verify` and `supervisor land`, with no --override.",
        Fault::MovedBase => {
            "Publish again just before a merge. If your CI tests what is merged, set `gate.allow_moved_base = true`."
        }
        Fault::Unconfined => {
            "Turn the sandbox on in your config.toml, then `verify --again` and land that work again.\n\
             To trust an executor that is declared to be the sandbox, commit `gate.allow_unconfined = true` instead."
        }
        Fault::OtherPolicy => "Commit the settings that you use to supervisor.toml first, then land that work again.",
        Fault::MergeAddsContent => {
            "Let `supervisor change sync` resolve conflicts instead, and land on the target's tip."
        }
    }
}

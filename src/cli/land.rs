use super::{Context, Exit, output};
use crate::daemon::requests;
use crate::engine::{LandOptions, LandReport};
use crate::model::{ChangeName, Landing};
use crate::view::Tone;
use crate::{Result, text};

/// Put a change that the gate accepts on its target as one commit, or merge its pull request
#[derive(clap::Args)]
pub struct Args {
    /// A change or a run [default: the change whose worktree this is]
    change: Option<String>,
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

pub fn run(Args { change, digest, branch, overridden, message }: Args, context: &Context) -> Result<Exit> {
    let change = context.change(change)?;
    let journal = context.project.journal()?;
    let spec = journal.change(&change)?.1.spec;
    context.warn_about_config(&spec.target)?;
    let options = LandOptions { digest, branch, overridden, message };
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
        None => context.decision(&report.decision, &change),
    })?;
    Ok(Exit::done_if(report.landing.is_some()))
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

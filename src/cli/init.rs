use std::io::{IsTerminal, Write};

use serde_json::json;

use super::{Context, Exit, output, progress, resume};
use crate::config::{self, PROJECT_FILE};
use crate::daemon::requests;
use crate::model::{Change, Commands, Question};
use crate::project::Project;
use crate::request::{ChangeRequest, Origin, RunOptions};
use crate::{Context as _, Result, refuse, text};

/// Of the runs that have finished, how many are searched for commands that the user has approved.
const RECENT_RUNS: u32 = 20;

/// Write a commented supervisor.toml, with the commands that the project's files suggest
///
/// With --propose, the planner's commands are tried on the target, without your ignored files or registry credentials,
/// and go back to it once if they fail. At a terminal you are then asked, and a yes writes the file. Elsewhere it exits
/// with 3: `answer` the question, then run `init` again.
///
/// With --json: `file` and `commands`.
#[derive(clap::Args)]
pub struct Args {
    /// The branch to look at [default: the one that is checked out]
    #[arg(long, value_name = "BRANCH")]
    target: Option<String>,
    /// Have the planner read the project and propose the commands, which are tried and put to you; this is paid for
    #[arg(long)]
    propose: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let repo = context.project.repo()?;
    let path = project.root.join(PROJECT_FILE);
    let target = project.target(args.target)?;
    let tip = repo.tip(&target)?;
    if path.symlink_metadata().is_ok() || repo.file_at(&tip, PROJECT_FILE.as_ref())?.is_some() {
        refuse!(
            "the project has a {PROJECT_FILE} already",
            "Edit it, or remove it to start again. `supervisor doctor` shows what it amounts to."
        );
    }
    if args.propose
        && let Some(exit) = propose(context, &target)?
    {
        return Ok(exit);
    }
    let commands = match approved_commands(project, &target)? {
        Some(approved) => Some(approved),
        None => project.detect(&repo, &tip)?.map(|detected| detected.commands),
    };
    let content = config::first_file(commands.as_ref())?;
    let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(content.as_bytes()));
    written.cannot(format_args!("write {}", path.display()))?;
    context.report(&json!({"file": path, "commands": commands}), || match &commands {
        Some(commands) => {
            format!("Wrote {PROJECT_FILE}: {}.\nRead it, and commit it.", text::inline(&commands.to_string()))
        }
        None => format!(
            "Wrote {PROJECT_FILE}, but found no tests on {}. Nothing is accepted until you name a check there.\n\
             To have an agent find them, remove it and run `supervisor init --propose`.",
            text::inline(&target)
        ),
    })?;
    Ok(Exit::Done)
}

/// Gives the exit status, unless the user has approved the commands there and then.
fn propose(context: &Context, target: &str) -> Result<Option<Exit>> {
    let project = &context.project;
    let task = include_str!("../../prompts/propose-commands.md").to_owned();
    let origin = Origin { target: Some(target.to_owned()), ..Origin::default() };
    let route = Some(config::AUTO_ROUTE.to_owned());
    let options = RunOptions { route, plan_only: true, proposes_commands: true, ..RunOptions::default() };
    let order = ChangeRequest::by_hand(project, None, task, origin)?.into_run(project, options)?;
    let (id, _) = context.call(requests::Open { order: Box::new(order) })?;
    progress::follow_run(project, &id, 0)?;

    let lead = project.journal()?.change(id.as_str())?.1;
    let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal() && !context.json;
    let Some(question) = lead.open_questions().next().filter(|_| can_ask) else {
        let exit = resume::wait_and_report(context, &id, project.journal()?.head()?)?;
        if lead.open_questions().next().is_some() {
            output::note("after a yes, `supervisor init` writes them down");
        }
        return Ok(Some(exit));
    };
    output::aside(output::fitted(&format!("{}\nAnswer yes or no:", text::inert(&question.text))));
    let mut words = String::new();
    std::io::stdin().read_line(&mut words)?;
    let is_approved = matches!(words.trim().to_lowercase().as_str(), "y" | Question::YES);
    let text = if is_approved { Question::YES } else { Question::NO }.to_owned();
    context.call(requests::Answer { question: question.id.clone(), text })?;
    if !is_approved {
        output::note("nothing was written; `supervisor init` starts a file for your own commands");
    }
    Ok((!is_approved).then_some(Exit::done_if(false)))
}

/// Those of the latest proposal for `target`, if the user has said yes to it.
fn approved_commands(project: &Project, target: &str) -> Result<Option<Commands>> {
    let journal = project.journal()?;
    let mut leads: Vec<Change> = Vec::new();
    for run in journal.current(RECENT_RUNS)?.0 {
        let stream = journal.stream(&run.id)?;
        if stream.run.as_ref().is_some_and(|run| run.proposes_commands) {
            leads.extend(stream.lead().filter(|lead| lead.spec.target == target).cloned());
        }
    }
    Ok(leads.into_iter().max_by_key(|lead| lead.opened_at).and_then(|lead| lead.inbox.commands))
}

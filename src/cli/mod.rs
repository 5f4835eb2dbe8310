//! The command line: one file for each command.

mod answer;
mod approve;
mod attach;
mod audit;
mod cancel;
mod change;
mod comment;
mod compare;
mod comparison;
mod completions;
mod cost;
mod debug_log;
mod demo;
mod diff;
mod dismiss;
mod doctor;
mod eval;
mod export;
mod fork;
mod gate_check;
mod gc;
mod help;
mod hook;
mod init;
mod key;
mod land;
mod launch;
mod lessons;
mod log;
mod output;
mod plan;
mod progress;
mod publish;
#[cfg(test)]
mod reference;
mod replay;
mod report;
mod result;
mod resume;
mod roles;
mod run;
mod scores;
mod send;
mod shell;
mod skill;
mod status;
mod stop;
mod trust;
mod undo;
mod verify;
mod waive;
mod watch;
mod worker;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::project::Project;
use crate::request::LONGEST_TASK;
use crate::{Result, refuse};

/// Hand work to coding agents, and land only the diff that was checked and reviewed.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 done or accepted, 1 not accepted, 2 usage, configuration or environment error, \
                        3 waiting for you."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The repository [default: the one around the current directory]
    #[arg(long, global = true, value_name = "REPO", help_heading = "Global options")]
    root: Option<PathBuf>,
    /// Print only JSON on stdout
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Plan(plan::Args),
    Send(send::Args),
    Answer(answer::Args),
    Resume(resume::Args),
    Cancel(cancel::Args),
    /// End the supervisor and its sessions; `resume` continues them
    ///
    /// With --json: `stopped`, which says whether it was running.
    Stop,
    #[command(subcommand)]
    Change(change::Command),
    Verify(verify::Args),
    GateCheck(gate_check::Args),
    Land(land::Args),
    Publish(publish::Args),
    Undo(undo::Args),
    Approve(approve::Args),
    Comment(comment::Args),
    Dismiss(dismiss::Args),
    Waive(waive::Args),
    Launch(launch::Args),
    Watch(watch::Args),
    Status(status::Args),
    Diff(diff::Args),
    Attach(attach::Args),
    Shell(shell::Args),
    Result(result::Args),
    Report(report::Args),
    Log(log::Args),
    Cost(cost::Args),
    Replay(replay::Args),
    Export(export::Args),
    Lessons(lessons::Args),
    Fork(fork::Args),
    Compare(compare::Args),
    Eval(eval::Args),
    Audit(audit::Args),
    Key(key::Args),
    #[command(subcommand)]
    Hook(hook::Command),
    /// See one change go from task to landing, with scripted agents in a scratch repository
    ///
    /// It needs no login and spends nothing. There is no JSON form.
    Demo,
    Doctor(doctor::Args),
    Init(init::Args),
    Trust(trust::Args),
    #[command(subcommand)]
    Skill(skill::Command),
    Roles(roles::Args),
    Gc(gc::Args),
    Completions(completions::Args),
    Worker(worker::Args),
    #[command(hide = true)]
    Daemon,
    /// An agent's tools, from inside its sandbox
    #[command(hide = true)]
    Mcp {
        socket: PathBuf,
        tools: Vec<String>,
    },
}

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(test, derive(strum::EnumMessage, strum::VariantArray))]
enum Exit {
    /// It is done, or the gate accepts.
    Done = 0,
    /// The gate refuses, or the run failed, was cancelled or was interrupted.
    NotAccepted = 1,
    /// An error of usage, configuration or environment, such as a refused login or a landing that cannot be made.
    Error = 2,
    /// The run is at a hold, and waits for you.
    Waiting = 3,
}

impl Exit {
    fn done_if(is_accepted: bool) -> Self {
        if is_accepted { Self::Done } else { Self::NotAccepted }
    }
}

struct Context {
    project: Project,
    json: bool,
}

impl Context {
    /// The change that the user named, or else the one whose worktree they are in.
    fn change(&self, named: Option<String>) -> Result<String> {
        let named = named.or(self.project.here.as_ref().map(ToString::to_string));
        match if named.is_some() { named } else { self.project.adopted_here()?.map(|name| name.to_string()) } {
            Some(name) => Ok(name),
            None => {
                refuse!("no change is named, and this is not the worktree of one", "Name one from `supervisor status`.")
            }
        }
    }
}

/// Text may start with a dash, as a list does, but a mistyped option must not become a task.
fn free_text(argument: &str) -> Result<String, &'static str> {
    let is_option = argument.len() > 1 && argument.starts_with('-') && !argument.contains(char::is_whitespace);
    if is_option { Err("there is no such option") } else { Ok(argument.to_owned()) }
}

/// An argument's text, or all of stdin for `-`. Reading stops just past the limit, which the engine then reports.
fn text_or_stdin(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(LONGEST_TASK as u64 + 4).read_to_end(&mut bytes)?;
    if bytes.len() <= LONGEST_TASK && (bytes.contains(&0) || str::from_utf8(&bytes).is_err()) {
        refuse!("what came on stdin is not UTF-8 text", "Save it as UTF-8 and try again.");
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

pub fn main() -> ExitCode {
    let Cli { command, root, json } = Cli::try_parse().unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
            let cause = crate::text::inline(error.to_string().split("\n\n").next().unwrap_or_default());
            let problem = crate::Problem::new(cause.trim_start_matches("error: "), "See `supervisor --help`.");
            let _ = output::json(&serde_json::json!({"error": problem}));
        }
        help::with_headings(Cli::command()).try_get_matches().err().unwrap_or(error).exit()
    });
    if !matches!(command, Command::Daemon | Command::Worker(_)) {
        // End quietly under `| head`, like other commands.
        sigpipe::reset();
    }
    debug_log::start();
    crate::repo::cache_large_trees();
    let exit = dispatch(command, &root.unwrap_or(".".into()), json).unwrap_or_else(|problem| {
        tracing::debug!(kind = ?problem.kind, source = ?problem.source, "the command failed");
        output::problem(&problem, json);
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

fn dispatch(command: Command, root: &Path, json: bool) -> Result<Exit> {
    // Some commands run where there is no project to open.
    let context = || Project::around(root).map(|project| Context { project, json });
    match command {
        Command::Run(args) => run::run(args, &context()?),
        Command::Plan(args) => plan::run(args, &context()?),
        Command::Send(args) => send::run(args, &context()?),
        Command::Answer(args) => answer::run(args, &context()?),
        Command::Resume(args) => resume::run(args, &context()?),
        Command::Cancel(args) => cancel::run(args, &context()?),
        Command::Stop => stop::run(&context()?),
        Command::Change(args) => change::run(args, &context()?),
        Command::Verify(args) => verify::run(args, &context()?),
        Command::GateCheck(args) if args.range.is_some() => gate_check::run_on_range(args, root, json),
        Command::GateCheck(args) => gate_check::run(args, &context()?),
        Command::Land(args) => land::run(args, &context()?),
        Command::Publish(args) => publish::run(args, &context()?),
        Command::Undo(args) => undo::run(args, &context()?),
        Command::Approve(args) => approve::run(args, &context()?),
        Command::Comment(args) => comment::run(args, &context()?),
        Command::Dismiss(args) => dismiss::run(args, &context()?),
        Command::Waive(args) => waive::run(args, &context()?),
        Command::Launch(args) => launch::run(args, &context()?),
        Command::Watch(args) => watch::run(args, &context()?),
        Command::Status(args) => status::run(args, &context()?),
        Command::Diff(args) => diff::run(args, &context()?),
        Command::Attach(args) => attach::run(args, &context()?),
        Command::Shell(args) => shell::run(args, &context()?),
        Command::Result(args) => result::run(args, &context()?),
        Command::Report(args) => report::run(args, &context()?),
        Command::Log(args) => log::run(args, &context()?),
        Command::Cost(args) => cost::run(args, &context()?),
        Command::Replay(args) => replay::run(args, &context()?),
        Command::Export(args) if args.schema => export::print_schema(),
        Command::Export(args) => export::run(args, &context()?),
        Command::Lessons(args) => lessons::run(args, &context()?),
        Command::Fork(args) => fork::run(args, &context()?),
        Command::Compare(args) => compare::run(args, &context()?),
        Command::Eval(args) => eval::run(args, json),
        Command::Audit(args) => audit::run(args, &context()?),
        Command::Key(args) => key::run(args, json),
        Command::Hook(args) => hook::run(args, root, json),
        Command::Demo => demo::run(json),
        Command::Doctor(args) => doctor::run(args, root, json),
        Command::Init(args) => init::run(args, &context()?),
        Command::Trust(args) => trust::run(args, &context()?),
        Command::Skill(command) => skill::run(command, json),
        Command::Roles(args) => roles::run(args, &context()?),
        Command::Gc(args) => gc::run(args, &context()?),
        Command::Completions(args) => completions::run(args, json),
        Command::Worker(args) => worker::run(args),
        Command::Daemon => crate::daemon::serve(&context()?.project).map(|()| Exit::Done),
        Command::Mcp { socket, tools } => crate::agents::mcp::serve(socket, tools).map(|()| Exit::Done),
    }
}

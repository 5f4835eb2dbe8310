use serde_json::json;

use super::{Context, Exit, output};
use crate::daemon::requests;
use crate::model::{FindingId, Lesson};
use crate::{Result, text};

/// List the findings that blocked earlier changes, which later builders of the same paths are told
///
/// Each blocking finding that is neither dismissed nor withdrawn becomes a lesson, about its path or else about the
/// change's paths. A builder is told at most 10 of the latest 1,000, each cut to 300 characters. They are those on
/// paths that it may write, and first those on files that it has changed or that its task names. Reviewers are told
/// none.
///
/// With --json: `lessons`, each with `finding`, `blocked`, `paths` and `summary`.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Delete lessons; their findings stay in the record
    ///
    /// With --json: `deleted`.
    Rm {
        /// Their ids, like F1
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        findings: Vec<String>,
        /// Every lesson
        #[arg(long)]
        all: bool,
    },
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let lessons = context.project.journal()?.lessons(None, None)?;
    let Some(Command::Rm { findings, all }) = args.command else {
        return context.report(&json!({"lessons": lessons}), || words(&lessons)).map(|()| Exit::Done);
    };
    let findings: Vec<_> = match all {
        true => lessons.into_iter().map(|lesson| lesson.finding).collect(),
        false => findings.iter().map(|id| FindingId::new(id.to_uppercase())).collect(),
    };
    context.call(requests::DeleteLessons { findings: findings.clone() })?;
    let words = || format!("Deleted {}.", text::counted(findings.len(), "lesson"));
    context.report(&json!({"deleted": findings}), words).map(|()| Exit::Done)
}

fn words(lessons: &[Lesson]) -> String {
    if lessons.is_empty() {
        return "No lessons yet. Each blocking finding becomes one.".to_owned();
    }
    let entry = |lesson: &Lesson| {
        let Lesson { finding, blocked, summary, .. } = lesson;
        format!("{finding} blocked {blocked}, in {}\n{}\n", lesson.place(), output::quoted(summary))
    };
    lessons.iter().map(entry).collect::<String>() + "Delete one with `supervisor lessons rm FINDING`."
}

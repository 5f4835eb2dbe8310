use serde_json::json;

use super::{Context, Exit, text_or_stdin};
use crate::daemon::requests;
use crate::model::{QuestionId, StreamId};
use crate::{Result, text};

/// Answer a question that a run is waiting on
///
/// `status` lists the open questions with their options. Only the changes that depend on a question wait for it.
///
/// An answer is bound to the hash of the plan or specification that it was asked about. It joins every later prompt in
/// the run, and is part of the task that the waiting change is reviewed against.
///
/// With --json: `question`, `answer` and `run`.
#[derive(clap::Args)]
pub struct Args {
    /// Its id, like Q1
    question: String,
    /// An option's number, or your own words; `-` reads them from stdin
    #[arg(allow_hyphen_values = true, value_parser = super::free_text)]
    text: String,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let question = QuestionId::new(args.question.to_uppercase());
    context.project.journal()?.changes_asking(&question)?;
    let request = requests::Answer { question: question.clone(), text: text_or_stdin(args.text)? };
    let (id, answer): (StreamId, String) = context.call(request)?;
    let words = || {
        format!("Answered {question}: {}\nFollow the run with `supervisor resume {id}`.", text::headline(&answer, 200))
    };
    context.report(&json!({"question": question, "answer": answer, "run": id}), words).map(|()| Exit::Done)
}

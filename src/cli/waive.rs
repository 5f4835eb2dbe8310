use serde_json::json;

use super::{Context, Exit};
use crate::daemon::requests;
use crate::model::StreamId;
use crate::{Result, text};

/// Do without a check that already fails on the target, a plan's criterion or a hook; the evidence shows it
#[derive(clap::Args)]
pub struct Args {
    /// A change or a run; the waiver is for the whole run
    change: String,
    /// The check's name
    check: String,
}

pub fn run(Args { change, check }: Args, context: &Context) -> Result<Exit> {
    let spec = context.project.journal()?.change(&change)?.1.spec;
    let shown = text::inline(&check);
    let spinner = super::output::spinner(&format!("check {shown}, on the base"));
    let id: StreamId = context.call(requests::Waive { change, check: check.clone() })?;
    drop(spinner);
    let next = if spec.kind.is_by_hand() { format!("verify {}", spec.name) } else { format!("resume {id}") };
    let words = || format!("Waived {shown}. Go on with `supervisor {next}`.");
    context.report(&json!({"waived": check, "id": id}), words).map(|()| Exit::Done)
}

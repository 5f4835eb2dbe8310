use serde_json::json;

use super::{Context, Exit};
use crate::daemon::requests;
use crate::model::StreamId;
use crate::{Result, text};

/// Do without a check that already fails on the target, a plan's criterion or a hook; the evidence shows it
///
/// A waived check still runs. If its tests are counted, the waiver covers only those that fail on the target. The
/// failure shows in `gate-check`, to the reviewers and in the commit's trailers. The waiver ends if the check's
/// definition changes or the check comes to pass on the target, and it does not cover a change that breaks `setup`.
///
/// A plan's criterion is named like `'criterion 1'`, and a hook like `'pre-commit hook'`.
///
/// With --json: `waived` and `id`.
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

use serde_json::json;

use super::{Context, Exit};
use crate::Result;
use crate::daemon::requests;
use crate::model::{ChangeName, FindingId};

/// Overrule a finding
///
/// A dismissal holds for all later diffs of the change, and the report and the attestation show it. It also closes a
/// comment of your own.
///
/// With --json: `dismissed` and `change`.
#[derive(clap::Args)]
pub struct Args {
    /// Its id, like F1
    finding: String,
    /// Why it does not apply
    reason: String,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let finding = FindingId::new(args.finding.to_uppercase());
    context.project.journal()?.change_with(&finding)?;
    let change: ChangeName = context.call(requests::Dismiss { finding: finding.clone(), reason: args.reason })?;
    let words = || format!("Dismissed {finding}. See where {change} stands with `supervisor gate-check {change}`.");
    context.report(&json!({"dismissed": finding, "change": change}), words).map(|()| Exit::Done)
}

//! The codes and states that commands print.

use serde_json::{Value, json};

use super::schema::variants;
use crate::attest::{Fault, Kind};
use crate::config::PROTECTED;
use crate::model::{ChangeState, Code, EvidenceStatus, Outdated, RunState, TrialOutcome};

pub fn facts() -> Value {
    json!({
        "codes": variants::<Code>(),
        "standings": variants::<EvidenceStatus>(),
        "trial_outcomes": variants::<TrialOutcome>(),
        "protected": PROTECTED,
        "faults": variants::<Fault>(),
        "commit_kinds": variants::<Kind>(),
        "change_states": variants::<ChangeState>(),
        "outdated": variants::<Outdated>(),
        "run_states": variants::<RunState>(),
    })
}

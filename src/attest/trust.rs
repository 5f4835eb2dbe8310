//! Whose attestations count, and what a project lets pass.

use std::path::Path;

use serde::Deserialize;

use super::Fault;
use super::history::History;
use crate::config::{PROJECT_FILE, Source};
use crate::model::{CommitId, Signer};
use crate::{Problem, Result, refuse, text};

pub struct Trust {
    pub signers: Vec<Signer>,
    pub allowed: Vec<Fault>,
    /// The project has said in so many words that every commit needs an attestation.
    pub bars_hand_written: bool,
}

/// Other keys are passed over, since they may be those of a later release.
#[derive(Deserialize)]
struct File {
    #[serde(default)]
    gate: Gate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Gate {
    signers: Vec<Signer>,
    allow_unattested: Option<bool>,
    allow_overridden: Option<bool>,
    allow_unconfined: Option<bool>,
    allow_other_policy: Option<bool>,
    allow_moved_base: Option<bool>,
}

impl Trust {
    /// As committed at `base`, with the `given` signers too.
    pub fn at(history: &History, base: Option<&CommitId>, given: &[Signer]) -> Result<Self> {
        let file = base.map_or(Ok(None), |base| history.project_file(base))?;
        let name = base.map(|base| format!("{base:.12}:{PROJECT_FILE}")).unwrap_or_default();
        let File { gate } = Source::new(name, &file.unwrap_or_default())?.parse()?;
        let allowances = [
            (Fault::Unattested, gate.allow_unattested),
            // A stranger's attestation is worth as much as none.
            (Fault::UntrustedSigner, gate.allow_unattested),
            (Fault::Overridden, gate.allow_overridden),
            (Fault::Unconfined, gate.allow_unconfined),
            (Fault::OtherPolicy, gate.allow_other_policy),
            (Fault::MovedBase, gate.allow_moved_base),
            (Fault::MovedBase, gate.allow_unattested),
        ];
        Ok(Self {
            signers: [given, &gate.signers].concat(),
            allowed: allowances.into_iter().filter(|(_, it)| *it == Some(true)).map(|(fault, _)| fault).collect(),
            bars_hand_written: gate.allow_unattested == Some(false),
        })
    }
}

/// The keys in `argument`, or in the file that it names: one a line, with `#` before a comment.
pub fn signers_from(argument: &str) -> Result<Vec<Signer>> {
    const NEXT: &str = "Give the line that `supervisor key` prints, or a file of such lines.";
    // Nothing of what was given is repeated, in case it is a private key.
    let source = match argument.contains(Signer::PREFIX) {
        true => Source::new("--signer".to_owned(), argument.as_bytes())?,
        false if !Path::new(argument).exists() => refuse!("--signer is neither a key nor a file", "{NEXT}"),
        false => Source::read(Path::new(argument))?.ok_or_else(|| Problem::new("the --signer file has gone", NEXT))?,
    };
    let lines = source.text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()).zip(1..);
    let parse = |(line, number): (&str, usize)| {
        let cause = || format!("line {number} of {} is not a public key", text::inline(&source.name));
        Signer::parse(line).ok_or_else(|| Problem::new(cause(), NEXT))
    };
    lines.filter(|(line, _)| !line.is_empty()).map(parse).collect()
}

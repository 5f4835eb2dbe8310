//! The DSSE envelope around a statement.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::Key;
use crate::model::Signer;

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// Room for thousands of checks.
const LARGEST_HEADER: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload_type: String,
    payload: String,
    signatures: [Signature; 1],
}

#[derive(Serialize, Deserialize)]
struct Signature {
    /// The whole public key, so that a signature can be checked before it is known whether to trust it.
    keyid: Signer,
    sig: String,
}

/// What DSSE has signed: its pre-authentication encoding.
fn encoded(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

impl Envelope {
    pub fn seal(payload: &[u8], key: &Key) -> Self {
        let signature = Signature { keyid: key.signer(), sig: STANDARD.encode(key.sign(&encoded(payload))) };
        Self { payload_type: PAYLOAD_TYPE.to_owned(), payload: STANDARD.encode(payload), signatures: [signature] }
    }

    /// The payload of the envelope in a commit's `header` and who signed it, if the signature holds.
    pub fn open(header: &str) -> Option<(Vec<u8>, Signer)> {
        let envelope: Self = serde_json::from_str(Some(header).filter(|it| it.len() <= LARGEST_HEADER)?).ok()?;
        let [Signature { keyid: signer, sig }] = &envelope.signatures;
        let payload = STANDARD.decode(&envelope.payload).ok()?;
        let signature = STANDARD.decode(sig).ok()?;
        let holds = envelope.payload_type == PAYLOAD_TYPE && signer.has_signed(&encoded(&payload), &signature);
        holds.then_some((payload, *signer))
    }
}

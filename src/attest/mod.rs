//! Attestations: the signed statement in each landed commit, and checking it from nothing but a clone.
//!
//! What `envelope`, `statement`, `terms` and `trailers` write or hash is a stored format. Every later release must
//! verify it, so a change of meaning takes a new predicate type, and a new field a default.

mod attester;
mod commit;
mod envelope;
mod fault;
mod history;
pub mod hook;
mod key;
mod proofs;
mod range;
mod statement;
mod taken_in;
mod terms;
mod trust;

pub use attester::Attester;
pub use commit::{Examined, Kind, Objection};
pub use fault::Fault;
pub use key::Key;
pub use range::{Report, check_push, check_range};
pub use trust::signers_from;

/// Git keeps a header that it does not know through every push and clone, and `git log` does not show it.
const HEADER: &str = "supervisor-attestation";

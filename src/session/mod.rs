//! One agent's session: starting it, following it, and recording what it did and cost.
//!
//! It records through a [`crate::store::Recorder`], and asks a [`Host`] for the little that it cannot do itself.

mod context;
mod credential;
mod dialogue;
pub mod headless;
mod home;
mod host;
pub mod interactive;
mod interrupted;
mod launch;
mod redactor;
mod saved_answer;
mod silence;
mod tool_log;
mod tool_server;
mod tools;
mod transcript;
mod usage;

pub use context::{Mode, SessionContext, SessionSpec, TurnOutcome};
pub use credential::Credential;
pub use host::Host;
pub use interactive::Terminals;
pub use interrupted::Interrupted;
pub use redactor::Redactor;
pub use saved_answer::AnswerFile;
pub use transcript::TranscriptWriter;
pub use usage::UsageMeter;

//! The one error type: what went wrong, and what the user can do about it.

use std::error::Error;
use std::fmt::Display;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

const FREE_SPACE: &str = "Free some space; `supervisor gc --all` may help. All work is kept.\n\
                          Then go on with `supervisor resume RUN`, or run the command again.";

/// Code tells problems apart by `kind`. The words are for people, and may change.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{cause}\n{next}")]
#[serde(from = "StoredProblem")]
#[schemars(!from)]
pub struct Problem {
    pub cause: String,
    pub next: String,
    /// Named so that it can lie beside an event's own `kind`.
    #[serde(rename = "problem_kind", default, skip_serializing_if = "ProblemKind::is_refusal")]
    pub kind: ProblemKind,
    /// The library's error, for the debug log. It does not leave the process.
    #[serde(skip)]
    #[source]
    pub source: Option<Arc<dyn Error + Send + Sync>>,
}

#[derive(Deserialize)]
struct StoredProblem {
    cause: String,
    next: String,
    problem_kind: Option<ProblemKind>,
}

/// A journal in format 1 has no kinds. These two decide how its runs go on, and these were their words.
impl From<StoredProblem> for Problem {
    fn from(stored: StoredProblem) -> Self {
        let kind = match stored.problem_kind {
            Some(kind) => kind,
            None if stored.next.starts_with("Free some space;") => ProblemKind::NoSpace,
            None if stored.cause.starts_with("the budget of ") => ProblemKind::OverBudget,
            None => ProblemKind::Refusal,
        };
        Self::new(stored.cause, stored.next).of_kind(kind)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProblemKind {
    /// What was asked cannot be done as things are.
    #[default]
    Refusal,
    /// A failure of the machine or of a library.
    Unforeseen,
    /// The disk is full.
    NoSpace,
    /// The work was called off, so it says nothing of the change.
    Stopped,
    /// The run waits for more budget.
    OverBudget,
    /// The run waits for the answer to a question.
    NeedsAnswer,
    /// The run waits for the user to read a diff, or to speak to its builder.
    NeedsAttention,
}

impl ProblemKind {
    fn is_refusal(&self) -> bool {
        *self == Self::Refusal
    }
}

impl PartialEq for Problem {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.cause == other.cause && self.next == other.next
    }
}

impl Problem {
    pub fn new(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self { cause: cause.into(), next: next.into(), kind: ProblemKind::Refusal, source: None }
    }

    pub fn of_kind(self, kind: ProblemKind) -> Self {
        Self { kind, ..self }
    }

    /// A failure of the machine or of a library, for which there is no better advice.
    pub fn unforeseen(cause: impl Display) -> Self {
        match cause.to_string() {
            cause if Self::tells_of_no_space(&cause) => Self::lack_of_space(cause),
            cause => Self::new(cause, "Mend that and run the command again; all work is kept.")
                .of_kind(ProblemKind::Unforeseen),
        }
    }

    pub fn stopped(what: impl Display) -> Self {
        Self::new(format!("{what} was stopped"), "Run the command again; all work is kept.")
            .of_kind(ProblemKind::Stopped)
    }

    pub fn is_stop(&self) -> bool {
        self.kind == ProblemKind::Stopped
    }

    pub fn lack_of_space(cause: impl Display) -> Self {
        Self::new(cause.to_string(), FREE_SPACE).of_kind(ProblemKind::NoSpace)
    }

    pub fn is_lack_of_space(&self) -> bool {
        self.kind == ProblemKind::NoSpace
    }

    /// In the words of the C library, Go, Node or SQLite.
    pub fn tells_of_no_space(text: &str) -> bool {
        ["o space left on device", "isk quota exceeded", "database or disk is full"].iter().any(|it| text.contains(it))
    }
}

/// Returns early with a [`Problem`]. Both arguments are format strings.
#[macro_export]
macro_rules! refuse {
    ($cause:literal, $next:literal $(,)?) => {
        return Err($crate::Problem::new(format!($cause), format!($next)))
    };
}

/// Lets `?` turn each of these errors into a problem that has it as its source.
macro_rules! unforeseen_from {
    ($($error:ty),* $(,)?) => {$(
        impl From<$error> for Problem {
            fn from(error: $error) -> Self {
                let problem = Self::unforeseen(&error);
                Self { source: Some(Arc::new(error)), ..problem }
            }
        }
    )*};
}

unforeseen_from!(
    base64::DecodeError,
    git2::Error,
    globset::Error,
    hyper::Error,
    hyper::header::InvalidHeaderValue,
    minijinja::Error,
    rmcp::service::ServerInitializeError,
    rusqlite::Error,
    rusqlite::types::FromSqlError,
    serde_json::Error,
    shlex::QuoteError,
    std::env::JoinPathsError,
    std::io::Error,
    std::num::ParseIntError,
    std::path::StripPrefixError,
    std::string::FromUtf8Error,
    std::sync::mpsc::RecvTimeoutError,
    std::time::SystemTimeError,
    tempfile::PersistError,
    tokio::task::JoinError,
    toml::de::Error,
    toml::ser::Error,
    walkdir::Error,
);

pub trait Context<T> {
    /// Says what was being attempted: "cannot `action`: cause".
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Into<Problem>> Context<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|error| {
            let problem = error.into();
            Problem { cause: format!("cannot {action}: {}", problem.cause), ..problem }
        })
    }
}

#[test]
fn a_problem_from_the_first_journals_has_its_kind() {
    for (cause, next, kind) in [
        ("the disk is full", FREE_SPACE, ProblemKind::NoSpace),
        ("the budget of $1.00 is used up: $1.20 is spent", "The work is kept.", ProblemKind::OverBudget),
        ("there is no branch", "Make it.", ProblemKind::Refusal),
    ] {
        let stored = serde_json::json!({"cause": cause, "next": next});
        assert_eq!(serde_json::from_value::<Problem>(stored).ok(), Some(Problem::new(cause, next).of_kind(kind)));
    }
}

//! The one error type: what went wrong, and what the user can do about it.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

const FREE_SPACE: &str = "Free some space; `supervisor gc --all` may help. All work is kept.\n\
                          Then go on with `supervisor resume RUN`, or run the command again.";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub cause: String,
    pub next: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self { cause: cause.into(), next: next.into() }
    }

    /// A failure of the machine or of a library, for which there is no better advice.
    pub fn unforeseen(cause: impl Display) -> Self {
        match cause.to_string() {
            cause if Self::tells_of_no_space(&cause) => Self::lack_of_space(cause),
            cause => Self::new(cause, "Mend that and run the command again; all work is kept."),
        }
    }

    pub fn lack_of_space(cause: impl Display) -> Self {
        Self::new(cause.to_string(), FREE_SPACE)
    }

    pub fn is_lack_of_space(&self) -> bool {
        self.next == FREE_SPACE
    }

    /// In the words of the C library, Go, Node or SQLite.
    pub fn tells_of_no_space(text: &str) -> bool {
        ["o space left on device", "isk quota exceeded", "database or disk is full"].iter().any(|it| text.contains(it))
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.cause, self.next)
    }
}

/// Returns early with a [`Problem`]. Both arguments are format strings.
#[macro_export]
macro_rules! refuse {
    ($cause:literal, $next:literal $(,)?) => {
        return Err($crate::Problem::new(format!($cause), format!($next)))
    };
}

impl<E: std::error::Error> From<E> for Problem {
    fn from(error: E) -> Self {
        Self::unforeseen(error)
    }
}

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

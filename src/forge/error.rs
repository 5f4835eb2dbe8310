//! Why a forge has not done what it was asked.

use jiff::Timestamp;

use crate::{Problem, Result};

pub type ForgeResult<T> = Result<T, ForgeError>;

#[derive(Debug)]
pub struct ForgeError {
    pub kind: ForgeErrorKind,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ForgeErrorKind {
    /// No answer, or a fault of the server's. A request that writes may have been carried out.
    Unreachable,
    RateLimited {
        until: Timestamp,
    },
    /// There is no token, or it is no longer taken.
    NotLoggedIn,
    /// The forge has understood, and says no.
    Refused,
}

impl From<ForgeError> for Problem {
    fn from(error: ForgeError) -> Self {
        error.problem
    }
}

impl ForgeError {
    pub(super) fn new(kind: ForgeErrorKind, cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self { kind, problem: Problem::new(cause, next) }
    }

    pub(super) fn refused(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::new(ForgeErrorKind::Refused, cause, next)
    }

    pub(super) fn stopped() -> Self {
        Self { kind: ForgeErrorKind::Unreachable, problem: Problem::stopped("a request to the forge") }
    }
}

/// Nothing, where the forge says that there is no such thing or that we may not see it.
pub(super) fn unless_refused<T>(result: ForgeResult<T>) -> ForgeResult<Option<T>> {
    match result {
        Err(error) if error.kind == ForgeErrorKind::Refused => Ok(None),
        result => result.map(Some),
    }
}

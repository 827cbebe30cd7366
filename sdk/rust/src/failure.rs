//! Failures of a tool's own business.

use std::error::Error;
use std::io::ErrorKind;

use serde_json::{Map, Value};

use crate::__private::provider as wit;

/// What a tool returns. `?` turns any error into a [`Failure`].
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A failure that the caller gets as a result. Say in the message what to do about it.
#[derive(Debug)]
pub struct Failure {
    code: String,
    message: String,
    extras: Map<String, Value>,
}

impl Failure {
    /// `code` is a short word for programs, such as `not_found`.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), extras: Map::new() }
    }

    /// Says that the same call may succeed later.
    #[must_use]
    pub fn retryable(mut self) -> Self {
        self.extras.insert("retryable".into(), true.into());
        self
    }

    /// Adds data for programs.
    #[must_use]
    pub fn details(mut self, details: Value) -> Self {
        self.extras.insert("details".into(), details);
        self
    }

    /// Puts what was being done, or to what, before the message.
    #[must_use]
    pub fn context(self, context: impl std::fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// The code for programs.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// The words for the caller.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn into_wit(self) -> wit::Failure {
        wit::Failure { code: self.code, message: self.message, extras: Some(Value::from(self.extras).to_string()) }
    }
}

impl<E: Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        match (&error as &dyn Error).downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
            Some(ErrorKind::NotFound) => Self::new("not_found", "no such file or folder"),
            Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
                Self::new("denied", "this tool was not granted that")
            }
            Some(ErrorKind::StorageFull) => Self::new("full", "there is no room left to write"),
            _ => Self::new("error", error.to_string()),
        }
    }
}

//! The error that a plugin's methods return.

use std::fmt;

/// The result of a plugin's method.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call gave no result. The Addon's status shows it, so keep secrets out.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// One word in UpperCamelCase.
    pub reason: String,
    /// What went wrong, and how to fix it.
    pub message: String,
    /// The bundle's file at fault.
    pub file: Option<String>,
    /// The line in that file, from 1.
    pub line: Option<u32>,
    /// The value at fault, such as `resources.limits.cpu`.
    pub values_path: Option<String>,
}

impl Error {
    /// `reason` is one word in UpperCamelCase; `message` says what went wrong and how to fix it.
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into(), file: None, line: None, values_path: None }
    }

    /// An error in the value at `path`, such as `resources.limits.cpu`.
    pub fn invalid_value(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { values_path: Some(path.into()), ..Self::new("InvalidValues", message) }
    }

    /// Names the bundle's file that has the error, and the line if that is known.
    #[must_use]
    pub fn in_file(self, file: impl Into<String>, line: Option<u32>) -> Self {
        Self { file: Some(file.into()), line, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
            write!(f, "{file}{line}: ")?;
        }
        if let Some(path) = &self.values_path {
            write!(f, "values.{path}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

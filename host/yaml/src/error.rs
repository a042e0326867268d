//! Errors that give the line and the field, but never a value, which may be secret.

use std::fmt;

use serde::de::{self, Expected, Unexpected};

/// Why a file cannot be read. It displays as `line 3: spec.ports[0]: the cause`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    line: Option<usize>,
    path: String,
    message: String,
}

impl Error {
    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// The field at fault, such as `spec.ports[0]`; empty for the whole document.
    pub fn path(&self) -> &str {
        self.path.strip_prefix('.').unwrap_or(&self.path)
    }

    /// The cause and how to fix it, without the line and the path.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { line: None, path: String::new(), message: message.into() }
    }

    /// Sets the line unless it is already set, so the error keeps the line of the innermost node.
    pub(crate) fn at(mut self, line: usize) -> Self {
        self.line.get_or_insert(line);
        self
    }

    pub(crate) fn under_key(mut self, key: &str) -> Self {
        self.path.insert_str(0, &format!(".{}", printable(key)));
        self
    }

    pub(crate) fn under_index(mut self, index: usize) -> Self {
        self.path.insert_str(0, &format!("[{index}]"));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path())?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Replaces serde's default messages, which would quote the value.
impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let (found, quotable) = match found {
            Unexpected::Bool(_) => ("a boolean", true),
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => ("a number", true),
            Unexpected::Char(_) | Unexpected::Str(_) | Unexpected::Bytes(_) => ("a string", false),
            Unexpected::Unit | Unexpected::Option => ("nothing", false),
            Unexpected::Seq => ("a list", false),
            Unexpected::Map => ("a map", false),
            _ => ("something else", false),
        };
        let expected = expected.to_string();
        let advice = if quotable && expected.contains("string") { "; put it in quotes" } else { "" };
        Self::new(format!("expected {expected}, found {found}{advice}"))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new(format!("invalid value, expected {expected}"))
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("expected one of `{}`", expected.join("`, `")))
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        let field = printable(field);
        Self::new(match expected {
            [] => format!("unknown field `{field}`"),
            _ => format!("unknown field `{field}`, expected one of `{}`", expected.join("`, `")),
        })
    }
}

/// A key cut to the length of the longest label key, and safe to print on a terminal.
fn printable(key: &str) -> String {
    key.chars().take(317).map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

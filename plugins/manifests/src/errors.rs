//! Errors that name a file of the bundle.

use davit_sdk::Error;

pub(crate) fn bundle_error(path: &str, line: Option<usize>, message: impl Into<String>) -> Error {
    Error::new("InvalidBundle", message).in_file(path, line.and_then(|line| line.try_into().ok()))
}

pub(crate) fn yaml_error(path: &str, error: &davit_yaml::Error) -> Error {
    let separator = if error.path().is_empty() { "" } else { ": " };
    bundle_error(path, error.line(), format!("{}{separator}{}", error.path(), error.message()))
}

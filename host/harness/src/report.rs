//! The results of tests, for people and for CI.

mod junit;
mod objects;
mod result;
mod text;

pub use self::junit::junit;
pub(crate) use self::objects::{redact_secret, redact_secret_with_hashes, yaml};
pub(crate) use self::result::ScenarioLocation;
pub use self::result::{TestFailure, TestOutcome, TestResult};
pub use self::text::ResultPrinter;

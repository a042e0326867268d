//! The resource limits of one call of a plugin.

use std::fmt;
use std::time::Duration;

/// The limits that an operator can set. Each applies to a single call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// Processor time plus the time slept. Waiting for a busy machine does not count.
    pub time: Duration,
    /// All memories and tables together.
    pub memory: Size,
    /// The size of a result's JSON text; for an upgrade, of all its steps together.
    pub result: Size,
    /// The number of objects in a render, of steps in an upgrade, or of entries in a health report.
    pub objects: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(2), memory: Size::mib(256), result: Size::mib(32), objects: 10_000 }
    }
}

/// A number of bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

impl Size {
    /// That many times 2^20 bytes.
    pub const fn mib(count: usize) -> Self {
        Self(count << 20)
    }
}

/// As Kubernetes writes a size, or as it is displayed.
impl std::str::FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = [("Ki", 10), ("Mi", 20), ("Gi", 30)].into_iter().find_map(|(unit, shift)| {
            let number = text.strip_suffix('B').unwrap_or(text).strip_suffix(unit)?;
            number.trim_end().parse::<usize>().ok()?.checked_mul(1 << shift)
        });
        size.map(Self).ok_or("write a size as a whole number and Ki, Mi or Gi, such as 256Mi")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        match units.into_iter().find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift) {
            Some((shift, unit)) => write!(f, "{} {unit}", self.0 >> shift),
            None => write!(f, "{} bytes", self.0),
        }
    }
}

//! The memory, file descriptors and watches that the host uses while it is idle.

use std::fmt;

use anyhow::{Result, ensure};
use davit_testbed::Usage;

/// The allocator returns little memory to the system, so resident memory reflects the busiest moment so far.
const MEMORY_SLACK_PERCENT: u64 = 10;
/// Idle connections are kept for a while: as many as the host has had requests in flight.
const SOCKET_SLACK: usize = 32;
/// Which kinds and objects are watched depends on which Addons exist.
const WATCH_SLACK: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct Footprint {
    /// Resident bytes.
    memory: u64,
    sockets: usize,
    other_descriptors: usize,
    watches: usize,
}

impl Footprint {
    pub(crate) fn of(usage: Usage, watches: usize) -> Self {
        let Usage { memory, sockets, descriptors, .. } = usage;
        Self { memory, sockets, other_descriptors: descriptors - sockets, watches }
    }

    pub(crate) fn require_flat_since(&self, warm: &Self) -> Result<()> {
        let is_flat = self.memory <= warm.memory * (100 + MEMORY_SLACK_PERCENT) / 100
            && self.sockets <= warm.sockets + SOCKET_SLACK
            // A scan of the plugin directory may be under way.
            && self.other_descriptors <= warm.other_descriptors + 1
            && self.watches <= warm.watches + WATCH_SLACK;
        ensure!(is_flat, "the host grew from {warm} to {self}");
        Ok(())
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { memory, sockets, other_descriptors, watches } = self;
        let mebibytes = *memory as f64 / f64::from(1 << 20);
        write!(
            f,
            "{mebibytes:.1} MiB, {watches} watches, {sockets} sockets and {other_descriptors} other descriptors"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_of_any_one_figure_is_caught() {
        let warm = Footprint { memory: 50 << 20, sockets: 20, other_descriptors: 9, watches: 10 };
        assert!(warm.require_flat_since(&warm).is_ok());
        for grown in [
            Footprint { memory: warm.memory * 6 / 5, ..warm },
            Footprint { sockets: warm.sockets + 50, ..warm },
            Footprint { other_descriptors: warm.other_descriptors + 2, ..warm },
            Footprint { watches: 20, ..warm },
        ] {
            assert!(grown.require_flat_since(&warm).is_err(), "{grown}");
        }
    }
}

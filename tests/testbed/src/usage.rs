//! What a process has used, by the kernel's account.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// The unit of times in `/proc`, which is part of Linux's stable interface.
const TICK: Duration = Duration::from_millis(10);

/// One look at a running process.
#[derive(Debug, Clone, Copy)]
pub struct Usage {
    /// Processor time, in all threads.
    pub cpu: Duration,
    /// Resident bytes.
    pub memory: u64,
    /// The part of `memory` that is not a file's, and so cannot be reclaimed.
    pub anonymous_memory: u64,
    /// The most that `memory` has been.
    pub peak_memory: u64,
    /// Open file descriptors.
    pub descriptors: usize,
    /// How many of them are sockets.
    pub sockets: usize,
}

impl Usage {
    pub(crate) fn of(process_id: u32) -> Result<Self> {
        let path = |name| format!("/proc/{process_id}/{name}");
        let (stat, status) = (fs::read_to_string(path("stat"))?, fs::read_to_string(path("status"))?);
        // The program's name may hold spaces. User and system time are fields 12 and 13 after it.
        let (_, fields) = stat.rsplit_once(')').context("unreadable stat")?;
        let ticks = fields.split_whitespace().skip(11).take(2).map(str::parse::<u32>);
        let bytes = |key: &str| -> Result<u64> {
            let line = status.lines().find_map(|line| line.strip_prefix(key)).context("it has ended")?;
            Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
        };
        let opened: Vec<_> =
            fs::read_dir(path("fd"))?.filter_map(|it| fs::read_link(it.ok()?.path()).ok()).collect();
        Ok(Self {
            cpu: TICK * ticks.sum::<Result<u32, _>>()?,
            memory: bytes("VmRSS:")?,
            anonymous_memory: bytes("RssAnon:")?,
            peak_memory: bytes("VmHWM:")?,
            descriptors: opened.len(),
            sockets: opened.iter().filter(|target| target.to_string_lossy().starts_with("socket:")).count(),
        })
    }
}

//! Makes glibc return freed memory to the system. Compiling a large plugin or applying a large addon needs hundreds
//! of MiB, which glibc would otherwise keep.

use std::time::Duration;
use std::{io, thread};

use rustix::time::{ClockId, clock_gettime};

const TRIM_PERIOD: Duration = Duration::from_secs(2);
/// A process that has used less processor time than this since the last trim has freed little.
const WORK_BETWEEN_TRIMS: Duration = Duration::from_millis(20);

/// glibc maps blocks of at least this size separately, and trims a thread's heap once this much is free at
/// its end.
#[cfg(target_env = "gnu")]
const THRESHOLD: libc::c_int = 2 << 20;

/// Sets glibc's mmap and trim thresholds. By default it raises both to the size of the largest block ever
/// freed, such as a plugin's file, and then keeps that much memory.
pub(crate) fn pin_thresholds() {
    #[cfg(target_env = "gnu")]
    for threshold in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it takes no pointer, and changes only where later blocks come from.
        #[expect(unsafe_code, reason = "no safe binding exists")]
        unsafe {
            libc::mallopt(threshold, THRESHOLD)
        };
    }
}

/// Starts a thread that returns freed memory to the system within seconds, for a process that runs for long.
pub fn keep_heap_trimmed() -> io::Result<()> {
    let work_done = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let run = move || {
        let mut at_last_trim = Duration::ZERO;
        loop {
            thread::sleep(TRIM_PERIOD);
            if work_done() >= at_last_trim + WORK_BETWEEN_TRIMS {
                trim();
                at_last_trim = work_done();
            }
        }
    };
    thread::Builder::new().name("heap-trimmer".into()).spawn(run).map(drop)
}

/// Returns to the system the free pages that lie between blocks in use.
pub(crate) fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks each heap while it works.
    #[expect(unsafe_code, reason = "no safe binding exists")]
    unsafe {
        libc::malloc_trim(0)
    };
}

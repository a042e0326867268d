//! Makes glibc return freed memory to the system. Compiling a large plugin needs hundreds of MiB, which glibc
//! would otherwise keep.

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

/// Returns to the system the free pages that lie between blocks in use.
pub(crate) fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks each heap while it works.
    #[expect(unsafe_code, reason = "no safe binding exists")]
    unsafe {
        libc::malloc_trim(0)
    };
}

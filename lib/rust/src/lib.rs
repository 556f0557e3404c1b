// SPDX-License-Identifier: MIT
//! Lazy frees: freed memory is kept for a moment, so that the next allocation takes it with no
//! system call, page fault or TLB shootdown.
//!
//! ```
//! #[global_allocator]
//! static ALLOCATOR: ecotlb::Allocator = ecotlb::Allocator;
//!
//! let index = ecotlb::Shared::new(ecotlb::Mapping::new(4096)?)?;
//! let guard = ecotlb::Guard::new()?;
//! let old = index.load(&guard);
//! index.store(ecotlb::Mapping::new(8192)?)?;
//! assert_eq!(old.len(), 4096); // it stays valid until the guard is dropped
//! # Ok::<(), std::io::Error>(())
//! ```
#![deny(missing_docs, unsafe_op_in_unsafe_fn)]
#![warn(clippy::undocumented_unsafe_blocks)]

mod allocator;
mod ffi;
mod mapping;

pub use allocator::Allocator;
pub use mapping::{Guard, Mapping, Shared};

use std::os::raw::c_int;
use std::{io, mem, ptr};

fn check(result: c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

/// Starts the library's thread, unless it is running. The first mapping or large block does this.
/// A forked child reuses nothing until it calls this itself.
pub fn start() -> io::Result<()> {
    // SAFETY: null selects the defaults.
    let result = unsafe { ffi::ecotlb_lazy_start(ptr::null()) };
    check(if result == -ffi::EALREADY { 0 } else { result })
}

/// If the start fails, every free goes to the kernel, which is slower and just as correct.
fn start_once() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| drop(start()));
}

/// Gives back to the kernel all freed memory that no guard can reach.
pub fn flush() -> io::Result<()> {
    // SAFETY: it has no preconditions.
    check(unsafe { ffi::ecotlb_flush(0) })
}

/// The library's counts for this process.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    size: usize,
    /// Frees that returned before the kernel saw them.
    pub deferred: u64,
    /// Mappings and blocks that were served from freed memory.
    pub reused: u64,
    /// Frees that went to the kernel at once.
    pub passed_through: u64,
    /// Releases, each of one or more ranges.
    pub batches: u64,
    /// Bytes that are freed and not yet released.
    pub held_bytes: u64,
    /// The most that was ever held.
    pub peak_held_bytes: u64,
    /// The part of the held bytes that waits for guards.
    pub pending_bytes: u64,
    /// Threads whose guard has kept a free waiting for long.
    pub stalled_readers: u64,
}

/// Reads the library's counts.
pub fn stats() -> io::Result<Stats> {
    let mut stats = Stats {
        size: mem::size_of::<Stats>(),
        ..Stats::default()
    };
    // SAFETY: it writes at most `size` bytes.
    check(unsafe { ffi::ecotlb_lazy_get_stats(&mut stats) }).map(|()| stats)
}

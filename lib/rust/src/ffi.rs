// SPDX-License-Identifier: MIT
//! The declarations of ecotlb/lazy.h. The constants are the same on x86-64 and arm64.
use std::ffi::c_void;
use std::os::raw::{c_int, c_uint};

pub const PROT_READ: c_int = 1;
pub const PROT_WRITE: c_int = 2;
pub const MAP_SHARED: c_int = 1;
pub const MAP_PRIVATE: c_int = 2;
pub const MAP_ANONYMOUS: c_int = 0x20;
pub const EALREADY: c_int = 114;
pub const LARGE_BLOCK: usize = 128 << 10;
pub const ZEROED: c_uint = 2;

extern "C" {
    pub fn ecotlb_lazy_start(opts: *const c_void) -> c_int;
    pub fn ecotlb_lazy_get_stats(stats: *mut crate::Stats) -> c_int;
    pub fn ecotlb_flush(flags: c_uint) -> c_int;
    pub fn ecotlb_mmap(
        at: *mut u8,
        size: usize,
        prot: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut u8;
    pub fn ecotlb_munmap(at: *mut u8, size: usize, flags: c_uint) -> c_int;
    pub fn ecotlb_read_lock() -> c_int;
    pub fn ecotlb_read_unlock() -> c_int;
    pub fn ecotlb_block_alloc(size: usize, alignment: usize, flags: c_uint) -> *mut u8;
    pub fn ecotlb_block_resize(block: *mut u8, size: usize, new_size: usize) -> *mut u8;
    pub fn ecotlb_block_free(block: *mut u8, size: usize) -> c_int;
}

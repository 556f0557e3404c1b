// SPDX-License-Identifier: MIT
use crate::{ffi, start_once};
use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

/// The smallest page, which is all the alignment that a resized block is sure to have.
const PAGE: usize = 4096;

/// Takes blocks of 128 KiB or more from the page heap, and smaller ones from [`System`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Allocator;

fn is_large(size: usize) -> bool {
    size >= ffi::LARGE_BLOCK
}

fn alloc_large(layout: Layout, flags: u32) -> *mut u8 {
    start_once();
    // SAFETY: it has no preconditions, and does not call Rust's allocator.
    unsafe { ffi::ecotlb_block_alloc(layout.size(), layout.align(), flags) }
}

// SAFETY: a block's size alone says which of the two allocators it belongs to.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_large(layout.size()) {
            return alloc_large(layout, 0);
        }
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if is_large(layout.size()) {
            return alloc_large(layout, ffi::ZEROED);
        }
        // SAFETY: the contract is the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the layout that the block has.
        unsafe {
            if is_large(layout.size()) {
                ffi::ecotlb_block_free(block, layout.size());
            } else {
                System.dealloc(block, layout);
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above, and the caller makes sure that the new size is valid.
        unsafe {
            if !is_large(layout.size()) && !is_large(size) {
                return System.realloc(block, layout, size);
            }
            if is_large(layout.size()) && is_large(size) && layout.align() <= PAGE {
                return ffi::ecotlb_block_resize(block, layout.size(), size);
            }
            let copy = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !copy.is_null() {
                ptr::copy_nonoverlapping(block, copy, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            copy
        }
    }
}

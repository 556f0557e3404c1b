// SPDX-License-Identifier: MIT
use ecotlb::{Allocator, Guard, Mapping, Shared};
use std::alloc::{GlobalAlloc, Layout};
use std::fs::File;

#[test]
fn a_guard_keeps_what_it_loaded() {
    let mut first = Mapping::new(5000).unwrap();
    first.fill(7);
    let shared = Shared::new(first).unwrap();
    let outer = Guard::new().unwrap();
    let inner = Guard::new().unwrap();
    let old = shared.load(&inner);

    drop(outer);
    for _ in 0..100 {
        shared.store(Mapping::new(5000).unwrap()).unwrap();
    }
    ecotlb::flush().unwrap();
    assert_eq!(old, [7; 5000]);
    assert_eq!(shared.load(&inner), [0; 5000]);
}

#[test]
fn a_file_is_mapped_and_nothing_is_not() {
    let mapping = unsafe { Mapping::of_file(&File::open("Cargo.toml").unwrap()) }.unwrap();

    assert_eq!(*mapping, std::fs::read("Cargo.toml").unwrap());
    assert!(Mapping::new(0).is_err());
    assert!(Mapping::new(usize::MAX / 2).is_err());
}

#[test]
fn a_block_keeps_its_bytes_and_its_alignment_at_every_size() {
    for align in [1, 4096, 1 << 21] {
        let mut layout = Layout::from_size_align(1 << 20, align).unwrap();
        let mut block = unsafe { Allocator.alloc_zeroed(layout) };
        let mut expected = vec![0; layout.size()];

        for size in [200_000, 9 << 20, 100, 131_071, 131_072, 50 << 20, 1] {
            let bytes = unsafe { std::slice::from_raw_parts_mut(block, layout.size()) };
            assert_eq!(block as usize % align, 0);
            assert!(bytes.starts_with(&expected));
            bytes.fill(size as u8 | 1);
            expected = bytes[..size.min(layout.size())].to_vec();
            block = unsafe { Allocator.realloc(block, layout, size) };
            layout = Layout::from_size_align(size, align).unwrap();
        }
        unsafe { Allocator.dealloc(block, layout) };
    }
}

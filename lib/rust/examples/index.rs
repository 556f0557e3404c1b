// SPDX-License-Identifier: MIT
//! Rebuilds an index in large temporary vectors, and publishes each version to a running reader.
use ecotlb::{Guard, Mapping, Shared};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, thread};

#[global_allocator]
static ALLOCATOR: ecotlb::Allocator = ecotlb::Allocator;

const SIZE: usize = 1 << 18;
const VERSIONS: u8 = 250;

fn build(version: u8) -> io::Result<Mapping> {
    let values = vec![version; SIZE];
    let mut index = Mapping::new(SIZE)?;
    index.copy_from_slice(&values);
    Ok(index)
}

fn serve(index: &Shared, done: &AtomicBool) -> io::Result<()> {
    while !done.load(Ordering::Relaxed) {
        let guard = Guard::new()?;
        let values = index.load(&guard);
        assert!(values.iter().all(|&value| value == values[0] && value != 0));
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let index = Shared::new(build(1)?)?;
    let done = AtomicBool::new(false);

    thread::scope(|scope| {
        let reader = scope.spawn(|| serve(&index, &done));
        let stored = (2..=VERSIONS).try_for_each(|version| index.store(build(version)?));
        done.store(true, Ordering::Relaxed);
        stored.and(reader.join().expect("the reader saw a torn index"))
    })?;
    let reused = ecotlb::stats()?.reused;
    println!("{reused} blocks and mappings were reused");
    assert!(reused > 0);
    Ok(())
}

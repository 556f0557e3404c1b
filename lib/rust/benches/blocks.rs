// SPDX-License-Identifier: MIT
//! Two threads fill and drop blocks of 128 KiB to 4 MiB, from each allocator in turn.
use std::alloc::{GlobalAlloc, Layout, System};
use std::thread;
use std::time::{Duration, Instant};

const ROUNDS: usize = 7;
const TURN: Duration = Duration::from_millis(400);

fn fill(allocator: &dyn GlobalAlloc, mut random: usize) -> u64 {
    let began = Instant::now();
    let mut count = 0;

    while began.elapsed() < TURN {
        let batch = [(); 8].map(|()| {
            random = random * 48271 % 0x7fff_ffff;
            let layout = Layout::from_size_align((1 + random % 32) << 17, 8).unwrap();
            let block = unsafe { allocator.alloc(layout) };
            assert!(!block.is_null());
            unsafe { block.write_bytes(1, layout.size()) };
            (block, layout)
        });
        for (block, layout) in batch {
            unsafe { allocator.dealloc(block, layout) };
            count += 1;
        }
    }
    count
}

fn on_two_threads(allocator: &(dyn GlobalAlloc + Sync)) -> u64 {
    thread::scope(|scope| {
        let other = scope.spawn(|| fill(allocator, 1));
        fill(allocator, 2) + other.join().unwrap()
    })
}

fn main() {
    let mut rounds =
        [(); ROUNDS].map(|()| (on_two_threads(&ecotlb::Allocator), on_two_threads(&System)));
    let ours: u64 = rounds.iter().map(|round| round.0).sum();
    let reused = ecotlb::stats().unwrap().reused;

    assert!(reused > ours / 2, "the library was not used");
    rounds.sort_by_key(|round| 1000 * round.0 / round.1);
    let (fast, plain) = rounds[ROUNDS / 2];
    println!("measured: {fast} blocks against System's {plain}, in the median round");
    println!("faster: {:.2} times", fast as f64 / plain as f64);
}

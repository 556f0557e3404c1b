/* SPDX-License-Identifier: MIT */
/*
 * Gives held extents back to the kernel, in as few TLB flushes as it allows. One thread at a time
 * does so, since two unmaps at once make the kernel flush everything and wake idle CPUs. The heap's
 * own lock is free meanwhile. A claimed extent is in no set, so nobody can take it.
 */
#include "heap/state.h"

#include "sys/memory.h"

/* Unmapping this much takes about a millisecond. A huge range is usually sparse. */
#define PIECE (16 * MIB)
#define MAX_PIECES 64

/* Emptying this many ranges before they are unmapped takes about as long as one flush. */
#define RANGES_PER_FLUSH 32

struct batch {
	unsigned ranges, runs;
	uint64_t bytes;
};

static void add_range(struct heap *heap, struct batch *batch, struct range range)
{
	struct iovec *run = &heap->runs[batch->runs];

	if (batch->runs && (uintptr_t)run[-1].iov_base == range.end)
		run[-1] = (struct iovec){ (void *)range.start,
					  run[-1].iov_len + range_length(range) };
	else
		heap->runs[batch->runs++] =
			(struct iovec){ (void *)range.start, range_length(range) };
	batch->ranges++;
}

/* Claims about `most` bytes, and moves the end of `within` down past what it has looked at. */
static struct batch claim(struct heap *heap, struct heap_release *release, uint64_t most)
{
	unsigned most_ranges = release->ranges ?: BATCH_RANGES;
	struct batch batch = { 0 };
	struct extent *extent;

	while (batch.ranges < most_ranges && batch.bytes < most &&
	       (extent = extents_find_last(&heap->held, release->within))) {
		const struct usage *usage = &extent->usage;
		struct range part = extent->range;

		if (heap_age_of(heap, extent) >= release->min_age &&
		    !(release->only_stale && usage->policy == POLICY_REUSE)) {
			if (!usage->is_reservation && range_length(part) > most - batch.bytes) {
				part.start = (part.end - (most - batch.bytes)) & -os_page_size();
				release->cut++;
			}
			batch.bytes += weight_of(part, usage);
			if (usage->policy == POLICY_REUSE)
				release->reusable_bytes += weight_of(part, usage);
			add_range(heap, &batch, part);
			heap_unhold(heap, extent, part);
		}
		release->within.end = min_u64(release->within.end, part.start);
	}
	return batch;
}

static void unmap(struct heap *heap, struct heap_release *release, struct batch batch)
{
	uint64_t refused[BATCH_RANGES / 64] = { 0 };

	/* Each munmap flushes unless its range is empty already. */
	if (batch.runs > 1 && batch.runs * RANGES_PER_FLUSH > batch.ranges)
		os_discard_ranges(heap->runs, batch.runs);
	for (unsigned i = 0; i < batch.runs; i++) {
		const long args[6] = { (long)heap->runs[i].iov_base, (long)heap->runs[i].iov_len };

		refused[i / 64] |= (uint64_t)(heap_syscall(SYS_munmap, args) != 0) << i % 64;
	}
	heap_lock(heap);
	for (unsigned i = 0; i < batch.runs; i++) {
		uintptr_t start = (uintptr_t)heap->runs[i].iov_base;
		struct range run = { start, start + heap->runs[i].iov_len };
		const struct usage again = { .serial = next_serial(heap),
					     .tick = heap->tick - release->min_age,
					     .policy = POLICY_BATCH };

		if (refused[i / 64] >> i % 64 & 1) {
			heap_hold(heap, run, &again);
			release->refused = true;
		} else {
			heap_saw_unmapped(heap, run);
		}
	}
	heap_unlock(heap);
	release->batches++;
	release->released += batch.ranges;
}

void heap_release(struct heap *heap, struct heap_release *release)
{
	uint64_t piece = max_u64(PIECE, heap->held_bytes / MAX_PIECES);
	uint64_t left = release->bytes ?: UINT64_MAX;
	struct batch batch;

	do {
		lock_acquire(&heap->release_lock);
		heap_lock(heap);
		batch = claim(heap, release, release->in_pieces ? min_u64(left, piece) : left);
		heap_unlock(heap);
		if (batch.runs)
			unmap(heap, release, batch);
		lock_release(&heap->release_lock);
		left -= min_u64(left, batch.bytes);
	} while (batch.runs && left && !release->ranges);
}

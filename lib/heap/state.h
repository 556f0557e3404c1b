/* SPDX-License-Identifier: MIT */
/* What heap.c and release.c share. Nothing else includes it. */
#ifndef ECOTLB_HEAP_STATE_H
#define ECOTLB_HEAP_STATE_H

#include "heap/heap.h"
#include "sys/lock.h"

#define BATCH_RANGES 256

struct heap {
	struct range zone;
	_Atomic uintptr_t lowest, highest; /* of the zone, and of every extent so far */
	struct cache cache;

	struct lock lock; /* guards the sets, and changes to the counts */
	struct extent_pool pool;
	struct extents live, held, gaps;
	uint32_t serial, oldest_serial;
	unsigned next_way;
	_Atomic uint32_t tick, live_count, held_count, stale_count;
	_Atomic uint64_t live_bytes, held_bytes, lent_bytes;

	struct lock release_lock; /* from the claim of a batch until it is unmapped */
	struct iovec runs[BATCH_RANGES];
};

/* Changes a count under the lock. Readers with no lock need only a recent value. */
#define ADD(count, amount) atomic_store_explicit(&(count), (count) + (amount), memory_order_release)

static inline uint64_t weight_of(struct range range, const struct usage *usage)
{
	return range_length(usage->is_reservation ? usage->kept : range);
}

static inline uint32_t next_serial(struct heap *heap)
{
	return ++heap->serial ?: ++heap->serial;
}

/* Removes a held extent, or one end of it. */
void heap_unhold(struct heap *heap, struct extent *extent, struct range part);
void heap_hold(struct heap *heap, struct range range, const struct usage *usage);

#endif

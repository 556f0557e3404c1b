/* SPDX-License-Identifier: MIT */
/*
 * A page heap. It has a zone of addresses, far from where the kernel puts anything unasked, and
 * maps only the parts that are in use or held.
 *
 *           take              free              release
 *   gap ----------> live ------------> held --------------> gap
 *                     ^                  |
 *                     '------ take ------'
 *
 * Apart from the first group, callers have their signals blocked. So no handler can stop a thread
 * that holds a lock, or come back in. The lock of releases is taken before the heap's own.
 */
#ifndef ECOTLB_HEAP_HEAP_H
#define ECOTLB_HEAP_HEAP_H

#include "heap/cache.h"
#include "heap/place.h"
#include "sys/per_process.h"

#define HEAP_MAX_ZONE (4096 * GIB)

struct heap;

/* The calls that change the zone. Far memory has its own. The results are as in sys/call.h. */
extern long (*heap_syscall)(long number, const long args[6]);

/* Sizes in bytes. A reservation counts as the part that may have pages. */
struct heap_totals {
	uint64_t live; /* of blocks, and of mappings that could be reused */
	uint64_t held; /* with all that the thread caches have been lent */
	uint32_t live_count;
	uint32_t held_count;
	uint32_t stale_count; /* held extents that cannot be reused */
};

/* These take no lock. */

/* The process's heap of that name, made if need be; or NULL. Its zone may be empty. */
struct heap *heap_create(struct per_process *name);
struct range heap_zone(const struct heap *heap);
/* False if it has never had an extent near the range. */
bool heap_may_know(const struct heap *heap, struct range range);
struct cache *heap_cache(struct heap *heap);
struct heap_totals heap_totals(const struct heap *heap);
uint32_t heap_age_of(const struct heap *heap, const struct extent *extent);

/* These need the lock. A pointer to an extent is good until the next change. */

void heap_lock(struct heap *heap);
void heap_unlock(struct heap *heap);

/* Returns the new live extent, or NULL. It may drop the lock for a time. */
struct extent *heap_take(struct heap *heap, const struct heap_request *request,
			 struct place *place);
/* Adds the request to the end of the extent, if there is room. */
bool heap_extend(struct heap *heap, struct extent *extent, const struct heap_request *request,
		 struct place *place);
/* Lends it to the caller's cache, unless the caches would then have more than `limit`. */
void heap_lend(struct heap *heap, struct extent *extent, unsigned tag, uint64_t limit);
/* Takes back all that has been lent. */
void heap_recall(struct heap *heap);

/* The lowest live extent that overlaps the range, which is first taken back from any cache. */
struct extent *heap_find(struct heap *heap, struct range range);
/* Makes sure that the next two calls of heap_isolate() cannot fail. */
bool heap_reserve(struct heap *heap);
/* Splits off what lies outside the range. Out of memory, it forgets the extent and is false. */
bool heap_isolate(struct heap *heap, struct extent *extent, struct range range);
/* For a change to the policy or the kept part of a live extent. */
void heap_set_usage(struct heap *heap, struct extent *extent, const struct usage *usage);
/* Makes a live extent held. Returns whether it can be reused. */
bool heap_free(struct heap *heap, struct extent *extent);
/* No extent that is live now will be reused. */
void heap_expire(struct heap *heap);

/* Its extents may have their keys changed, and nothing else. */
const struct extents *heap_held(const struct heap *heap);

/* The live pages of the range are no longer ours. */
void heap_forget(struct heap *heap, struct range range);
/* The kernel has mapped the range for somebody else. With a usage, it becomes a live extent. */
void heap_saw_mapped(struct heap *heap, struct range range, const struct usage *usage);
void heap_saw_unmapped(struct heap *heap, struct range range);

/* These take the locks themselves. */

/* Which held extents to unmap, from the top, and what came of that. */
struct heap_release {
	struct range within;
	uint64_t bytes;	 /* at least this much; or 0 for all */
	uint32_t ranges; /* at most this many, up to 256; or 0 for all */
	uint32_t min_age;
	bool only_stale;
	bool in_pieces; /* so that other threads' faults and mappings get a turn */

	uint32_t batches, released, cut;
	uint64_t reusable_bytes;
	bool refused; /* the kernel would not unmap a range, which stays held */
};

/* Also waits for the releases that other threads have begun. */
void heap_release(struct heap *heap, struct heap_release *release);
/* Takes back all that has been lent, and makes everything one tick older. */
void heap_tick(struct heap *heap);

#endif

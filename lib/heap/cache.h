/* SPDX-License-Identifier: MIT */
/*
 * The thread caches. The heap lends a thread a few of its live extents, which the thread then frees
 * and takes again with no lock. One word describes each, so a change is one compare-and-swap. The
 * heap can withdraw a word at any time, so nothing is lost when a thread stops or ends.
 */
#ifndef ECOTLB_HEAP_CACHE_H
#define ECOTLB_HEAP_CACHE_H

#include "util/range.h"

#include <stdalign.h>
#include <stdatomic.h>

#define CACHE_WAYS 8
#define CACHE_SLOTS (256 * CACHE_WAYS) /* further threads share */
#define CACHE_MAX_LENGTH (2 * MIB)
#define CACHE_TAGS 16

struct cache {
	alignas(CACHE_LINE) _Atomic uint64_t slots[CACHE_SLOTS];
};

/* Safe in a signal handler. The first returns the start of a free extent with that tag, or 0. */
uintptr_t cache_take(struct cache *cache, size_t length, unsigned tag);
bool cache_put(struct cache *cache, struct range range);

/* The first of the caller's slots. */
unsigned cache_own_slots(void);

/* These need the heap's lock. The first returns the start of the slot's extent, or 0. */
uintptr_t cache_peek(struct cache *cache, unsigned slot, bool only_if_free);
void cache_lend(struct cache *cache, unsigned slot, struct range range, unsigned tag);
/* Returns whether the extent was free. */
bool cache_withdraw(struct cache *cache, unsigned slot);

#endif

/* SPDX-License-Identifier: MIT */
/* What the lazy layer has done. Each thread counts in a stripe of its own. */
#ifndef ECOTLB_LAZY_COUNTERS_H
#define ECOTLB_LAZY_COUNTERS_H

#include "util/atomic.h"

#include <stdalign.h>

#define LAZY_STRIPES 256

enum lazy_counter {
	COUNT_MAPPED,
	COUNT_REUSED,
	COUNT_DEFERRED,
	COUNT_BATCHES,
	COUNT_BATCHED, /* the ranges in them */
	COUNT_IN_PLACE,
	COUNT_MALLOC_HELD,
	COUNT_MALLOC_REUSED,
	COUNT_REUSED_PAGES,
	COUNT_RESERVED,
	COUNT_IN_PIECES,
	COUNT_FILES,	 /* mappings that --files would have covered */
	COUNT_PEAK_HELD, /* grows with the peak, so that processes can add theirs to one counter */
	COUNT_LARGEST_PEAK, /* a maximum, not a sum */
	COUNT_PEAK_KEPT,    /* as COUNT_PEAK_HELD */
	COUNT_PROCESSES,
	COUNT_OTHER_MALLOC, /* those whose allocator is not glibc's */
	COUNT_BLOCKS_OFF,   /* those that left blocks to glibc, from some time on */

	/* munmap calls that went to the kernel at once, by reason. */
	PASS_STOPPED,
	PASS_COLD,
	PASS_UNKNOWN,
	PASS_KIND,
	PASS_LOCKED,
	PASS_LARGE,
	PASS_LIMIT,
	PASS_BYPASS,
	PASS_INLINE,
	PASS_PINNED,
	PASS_BUSY,
	PASS_SYNC,
	PASS_INVALID,

	/* madvise calls that did. */
	ADVICE_OFF,
	ADVICE_OTHER,
	ADVICE_STOPPED,
	ADVICE_PINNED,
	ADVICE_KIND,
	ADVICE_FULL,
	ADVICE_SPARSE,

	LAZY_COUNTERS,
	PASS_FIRST = PASS_STOPPED,
	ADVICE_FIRST = ADVICE_OFF,
};

struct lazy_counters {
	_Atomic uint32_t threads; /* past LAZY_STRIPES, they share */
	_Atomic bool has_culprit;
	char culprit[256]; /* the first file that was found to make inline system calls */
	struct {
		alignas(CACHE_LINE) _Atomic uint64_t count[LAZY_COUNTERS];
	} stripes[LAZY_STRIPES];
};

struct lazy_totals {
	uint64_t count[LAZY_COUNTERS];
	uint64_t passed_through;
	uint64_t advised;
};

/* The process's own, unless the preload library has pointed it at shared memory. */
extern struct lazy_counters *_Atomic lazy_counters;
extern THREAD_LOCAL uint32_t lazy_stripe; /* its number, from 1 */

static inline _Atomic uint64_t *lazy_counter(enum lazy_counter which)
{
	struct lazy_counters *counters = lazy_counters; /* pairs with lazy_share_counters() */

	if (unlikely(!lazy_stripe))
		lazy_stripe = counters->threads++ % LAZY_STRIPES + 1;
	return &counters->stripes[lazy_stripe - 1].count[which];
}

/* Relaxed, since a counter orders nothing. */
static inline void lazy_count(enum lazy_counter which, uint64_t amount)
{
	atomic_fetch_add_explicit(lazy_counter(which), amount, memory_order_relaxed);
}

/* Raises `peak`, and the counter by as much. */
void lazy_count_peak(enum lazy_counter which, _Atomic uint64_t *peak, uint64_t now);

void lazy_name_culprit(const char *path);

struct lazy_totals lazy_sum(const struct lazy_counters *counters);

/* Moves the counts to memory that processes share. */
void lazy_share_counters(struct lazy_counters *shared);
void lazy_counters_in_child(void);

#endif

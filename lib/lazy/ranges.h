/* SPDX-License-Identifier: MIT */
/* Keeps the heaps true as the program changes its memory. Results follow sys/call.h. */
#ifndef ECOTLB_LAZY_RANGES_H
#define ECOTLB_LAZY_RANGES_H

#include "lazy/heaps.h"

/* The whole pages that a call's arguments touch. */
struct range lazy_pages(uintptr_t address, size_t length);
/* Whether that heap has to hear of a call on the range. It takes no lock. */
bool lazy_concerns(enum heap_id id, struct range range);

/*
 * Call before a system call that acts on a range. Releases what is held there, so that the kernel
 * answers as it would have, and gives what is live that policy or a stricter one. -ENOMEM if the
 * kernel would not release it.
 */
int lazy_restrict(struct range range, enum free_policy policy);
/* The same, for two calls that need not end a range's reuse. */
int lazy_before_mprotect(uintptr_t address, size_t length, int prot);
bool lazy_saw_advice(struct range range, int advice);

/* Whether every page is live, and is a part of a mapping that has a record. */
bool lazy_is_known(struct range range);
/* Whether every page is also private, anonymous and writable, and at most labelled. */
bool lazy_is_plain(struct range range);
/* The first part that may have pages only because of us. */
struct range lazy_find_reused(struct range range);

/* Releases all that is held. False if the kernel refused a range. */
bool lazy_flush(enum heap_id id);
bool lazy_flush_all(void);
/* From now on, that heap's frees go to the kernel. */
void lazy_turn_off(enum heap_id id, enum lazy_counter reason);

/* For a system call that what we hold could have made fail: releases all, and tries again. */
long lazy_retry(long number, const long args[6], long result);

/*
 * Inline, as its callers are: a kernel's mitigations empty the return predictor, so each frame that
 * is open across a system call adds 2% to the cheapest ones.
 */
static ALWAYS_INLINE long lazy_syscall(long number, const long args[6])
{
	long result = os_syscall6(number, args[0], args[1], args[2], args[3], args[4], args[5]);

	return unlikely(result < 0) ? lazy_retry(number, args, result) : result;
}

#endif

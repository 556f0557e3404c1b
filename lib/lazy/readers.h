/* SPDX-License-Identifier: MIT */
/*
 * Frees that wait for readers. Only linked programs have any, so no hook takes this file's lock.
 * A signal handler that interrupts its holder gets -EDEADLK, or false.
 */
#ifndef ECOTLB_LAZY_READERS_H
#define ECOTLB_LAZY_READERS_H

#include "util/range.h"

enum retirement {
	RETIRE_UNMAP,
	RETIRE_DISCARD
};

/* Whether a free of what the caller has unlinked has to ask readers_retire(). */
bool readers_may_wait(void);
/*
 * Frees the range once no reader can reach it. False if the caller has to wait for that. For one
 * who cannot, it also takes an unknown range, and one that no reclaimer will free.
 */
bool readers_retire(struct range range, enum retirement how, bool cannot_wait);
/* These wait for today's readers, and for those that a part of the range waits for. */
int readers_wait(void);
int readers_wait_within(struct range range);
/* Frees what no reader can reach any more. */
int readers_advance(void);
/* -EBUSY if a part of the range waits for readers. */
int readers_check(struct range range);

/* For the reclaimer. Returns whether a free is waiting. */
bool readers_tick(void);
long readers_stalled(uint64_t *pending_bytes);

int readers_lock(void);
int readers_unlock(void);
int readers_join(void);
int readers_sweep(void);
int readers_leave(void);

/* The caller keeps these three from overlapping. `rcu_wait` may be NULL. */
int readers_open(void (*rcu_wait)(void));
/* -EBUSY if a thread is joined, or the caller has the read lock. */
int readers_close(void);
/* After a close: waits for the ranges that no reclaimer would now free. */
int readers_drain(void);
bool readers_are_open(void);

#endif

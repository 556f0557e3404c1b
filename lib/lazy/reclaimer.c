/* SPDX-License-Identifier: MIT */
#include "lazy/reclaimer.h"

#include "lazy/defer.h"
#include "lazy/discard.h"
#include "lazy/inherited.h"
#include "lazy/limits.h"
#include "lazy/readers.h"
#include "lazy/release.h"
#include "sys/log.h"
#include "sys/proc.h"

#include <sys/prctl.h>

/* How often the resident set is read, while enough is held to matter. */
#define WATCH_NS (3 * NS_PER_MS)

#define CLOSE_RANGE_UNSHARED 2

/* Optional calls are made with a batch, so that lazy_avoid_optional_calls() can wait for them. */
static uint64_t with_batch(struct lazy *lazy, uint64_t (*fn)(struct lazy *lazy))
{
	struct batch *batch = release_begin(lazy, true);
	uint64_t result = fn(lazy);

	release_end(lazy, batch);
	return result;
}

static uint64_t set_name(struct lazy *lazy)
{
	(void)lazy;
	return os_optional(SYS_prctl, PR_SET_NAME, "ecotlb-reclaim");
}

static uint64_t check_limits(struct lazy *lazy)
{
	if (!lazy->pool.count) {
		range_map_trim(lazy->map);
		radix_trim(&lazy->discards.pages);
		radix_trim(&lazy->inherited.pages);
	}
	/* Another process may have set one with prlimit(). */
	return limits_read_address_limit();
}

static uint64_t find_excess(struct lazy *lazy)
{
	static THREAD_LOCAL bool unshared;

	/* Opening a file this often would take numbers that the program expects to get. */
	if (lazy->own_descriptors && !unshared)
		os_has_own_descriptors =
			!os_optional(NR_CLOSE_RANGE, 0, UINT32_MAX, CLOSE_RANGE_UNSHARED);
	unshared = true;
	return defer_excess(lazy, 0);
}

static bool holds_nothing(struct lazy *lazy)
{
	return !lazy->pool.count && !lazy->blocks.count && !lazy->discards.given_up &&
	       !lazy->readers.pending && !lazy->inherited.lazy_free;
}

static void go_idle(struct lazy *lazy)
{
	int stalled = 0;

	blocks_trim_heaps(lazy);
	lazy->inherited.cycling = false;
	lazy->idle = true; /* pairs with lazy_keep_ticking() */
	if (!holds_nothing(lazy) || readers_watch(lazy, &stalled))
		lazy->idle = false;
}

/* Returns whether there is more to release now. */
static bool release_some(struct lazy *lazy)
{
	bool more = release_aged(lazy);

	more |= blocks_release_aged(lazy);
	return inherited_reclaim_aged(lazy) || more;
}

static bool tick(struct lazy *lazy, uint32_t ticks)
{
	int stalled = 0;
	bool waiting, more;

	lazy->tick += ticks;
	waiting = readers_watch(lazy, &stalled);
	discard_flush(lazy, true);
	blocks_release_pinning(lazy);
	more = release_some(lazy);
	if (with_batch(lazy, check_limits))
		lazy_flush_all(CALLER_MAY_FREE);
	budget_update_watching(lazy);
	if (!waiting && holds_nothing(lazy))
		go_idle(lazy);
	if (stalled)
		os_log("thread %d has joined but does not sweep; freed memory waits for it",
		       stalled);
	return more;
}

static void *reclaim(void *argument)
{
	struct lazy *lazy = argument;
	uint64_t next_tick = OS_NO_DEADLINE;
	bool more = false;

	with_batch(lazy, set_name);
	for (;;) {
		/* Both come before the reasons to wait, so that no wake-up is lost. */
		uint32_t wakeups = lazy->wakeups;
		uint64_t now = os_now_ns(), end;

		lazy->sleeps_until = OS_NO_DEADLINE; /* pairs with reclaimer_stop() */
		end = lazy->reclaimer_ends;
		if (now >= end && atomic_compare_exchange_strong(&lazy->reclaimer_ends, &end, 0))
			break;
		if (now >= next_tick) {
			uint64_t ticks = (now - next_tick) / lazy->tick_ns + 1;

			next_tick += ticks * lazy->tick_ns;
			more = tick(lazy, (uint32_t)min_u64(ticks, TICKS_PER_EPOCH));
		} else if (more) {
			more = release_some(lazy);
		}
		if (lazy->watching)
			defer_release(lazy, with_batch(lazy, find_excess), CALLER_MAY_FREE);
		if (lazy->idle)
			next_tick = OS_NO_DEADLINE;
		else if (next_tick == OS_NO_DEADLINE)
			next_tick = now + lazy->tick_ns;
		end = min_u64(end, lazy->watching && !lazy->idle ? now + WATCH_NS : OS_NO_DEADLINE);
		lazy->sleeps_until = min_u64(next_tick, end);
		if (!more)
			os_futex_wait(&lazy->wakeups, wakeups, lazy->sleeps_until);
	}
	/* The flush that came with the stop has passed over any block that we had claimed. */
	blocks_release_all(lazy, CALLER_MAY_FREE);
	blocks_trim_heaps(lazy);
	while (inherited_reclaim(lazy))
		;
	return NULL;
}

int reclaimer_start(struct lazy *lazy)
{
	int error;

	/* Pairs with reclaim(): the thread has ended, or it sees this. */
	if (atomic_exchange(&lazy->reclaimer_ends, OS_NO_DEADLINE))
		return 0;
	os_helper_join(&lazy->reclaimer);
	lazy->idle = holds_nothing(lazy);
	error = os_helper_start(&lazy->reclaimer, reclaim, lazy);
	if (error)
		lazy->reclaimer_ends = 0;
	return error;
}

bool reclaimer_stop(struct lazy *lazy, uint64_t delay)
{
	uint64_t end = os_now_ns() + delay, seen = lazy->reclaimer_ends;

	/* Only the thread itself changes it meanwhile, as it ends. */
	if (seen && atomic_compare_exchange_strong(&lazy->reclaimer_ends, &seen, end) &&
	    lazy->sleeps_until > end)
		lazy_wake_reclaimer(lazy);
	return !delay && os_helper_join(&lazy->reclaimer);
}

/* SPDX-License-Identifier: MIT */
#include "lazy/reclaimer.h"

#include "lazy/config.h"
#include "sys/clock.h"
#include "sys/features.h"
#include "sys/lock.h"
#include "sys/task.h"

#include <sys/prctl.h>

/* With nothing to age for this long, the allowance is back at its base, and the thread may end. */
#define QUIET_NS (2 * NS_PER_S)

/* Waking and going idle both change this, so one of them sees the other. */
enum {
	IDLE,
	QUIET, /* nothing has been held since the last tick began */
	BUSY
};

static struct reclaimer {
	bool (*tick)(void);
	_Atomic uint32_t state;
	_Atomic uint32_t wakeups;
	_Atomic bool stopping;
	_Atomic bool kept;
	_Atomic bool refused;
	_Atomic bool ended;
	_Atomic int threads;

	struct lock lock; /* guards the rest, and changes to the five above */
	unsigned pauses;
	bool started;
	long pid;
	struct os_task task;
} it;

static void *reclaim(void *unused)
{
	uint64_t quiet_ns = 0;

	(void)os_optional(SYS_prctl, PR_SET_NAME, "ecotlb-reclaim");
	/* The count is read before the reasons to wait, so that no wake-up is lost. */
	for (uint32_t wakeups = it.wakeups; !it.stopping; wakeups = it.wakeups) {
		uint32_t state = QUIET;

		if (it.state == IDLE) {
			os_futex_wait(&it.wakeups, wakeups, OS_NO_DEADLINE);
			continue;
		}
		if (os_futex_wait_for(&it.wakeups, wakeups, lazy_config.tick_ns) != -ETIMEDOUT)
			continue;
		quiet_ns = atomic_exchange(&it.state, QUIET) == BUSY ? 0 : quiet_ns;
		quiet_ns = it.tick() ? 0 : quiet_ns + lazy_config.tick_ns;
		if (quiet_ns >= QUIET_NS &&
		    atomic_compare_exchange_strong(&it.state, &state, IDLE) && !it.kept)
			break;
	}
	return unused;
}

static void interrupt(void)
{
	it.wakeups++; /* pairs with reclaim() */
	os_futex_wake(&it.wakeups);
}

static void stop(void)
{
	if (!it.started)
		return;
	it.stopping = true;
	interrupt();
	os_task_join(&it.task);
	it.stopping = false;
	it.started = false;
}

/* Starts or stops the thread, as all that is known calls for, and drops the lock. */
static void update_and_unlock(void)
{
	if (reclaimer_mode() != RECLAIMER_AGES || it.pauses) {
		stop();
	} else if (!it.started && (it.state != IDLE || it.kept)) {
		/* The thread of a vfork() child would end with its exec. */
		if (it.pid > 0 && os_optional(SYS_getpid) > 0 && os_optional(SYS_getpid) != it.pid)
			it.state = IDLE;
		else if (os_task_start(&it.task, reclaim, NULL))
			it.refused = true;
		else
			it.started = true;
	}
	lock_release(&it.lock);
}

enum reclaimer_mode reclaimer_mode(void)
{
	if (it.threads <= 1)
		return RECLAIMER_ALONE;
	return it.refused || it.ended ? RECLAIMER_REFUSED : RECLAIMER_AGES;
}

bool reclaimer_is_kept(void)
{
	return it.kept;
}

void reclaimer_init(bool (*tick)(void))
{
	lock_acquire(&it.lock);
	it.tick = tick;
	it.pid = os_optional(SYS_getpid);
	lock_release(&it.lock);
}

void reclaimer_in_child(void)
{
	it = (struct reclaimer){ it.tick, .kept = it.kept, .ended = it.ended,
				 .pid = os_optional(SYS_getpid), .task.memory = it.task.memory };
}

void reclaimer_wake(void)
{
	if (it.state == BUSY || atomic_exchange(&it.state, BUSY) != IDLE)
		return;
	lock_acquire(&it.lock);
	if (it.kept)
		interrupt();
	else
		stop(); /* it is on its way out */
	update_and_unlock();
}

bool reclaimer_saw_threads(int more, bool is_needed)
{
	bool is_alone;

	lock_acquire(&it.lock);
	is_alone = it.threads > 1 && it.threads + more <= 1;
	/* A kept thread's start allocates, and an allocator's hooks must not then wait for the
	 * lock. */
	if (it.threads <= 1)
		it.state = is_needed || it.kept ? BUSY : IDLE;
	it.threads += more;
	it.refused = it.refused && !is_alone;
	it.pauses = is_alone ? 0 : it.pauses;
	update_and_unlock();
	return is_alone;
}

void reclaimer_pause(void)
{
	lock_acquire(&it.lock);
	it.pauses++;
	/* One that is kept may be under a filter that forbids a new thread. */
	it.refused = it.refused || (it.kept && it.started);
	update_and_unlock();
}

void reclaimer_resume(void)
{
	lock_acquire(&it.lock);
	it.pauses -= it.pauses > 0;
	update_and_unlock();
}

void reclaimer_refuse(void)
{
	lock_acquire(&it.lock);
	it.refused = true;
	update_and_unlock();
}

void reclaimer_end(void)
{
	uint64_t signals;

	if (it.ended || it.kept)
		return;
	signals = os_block_signals();
	lock_acquire(&it.lock);
	it.ended = true;
	update_and_unlock();
	os_restore_signals(signals);
}

void reclaimer_keep(void)
{
	lock_acquire(&it.lock);
	if (!it.kept)
		stop();
	it.kept = true;
	update_and_unlock();
}

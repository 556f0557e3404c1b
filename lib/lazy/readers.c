/* SPDX-License-Identifier: MIT */
/*
 * Quiescent-state reclamation. Each free draws a ticket. A reader that sweeps has let go of all
 * that was freed before, and says so by publishing the newest ticket. The program's RCU readers
 * have one slot together, which a thread of ours sweeps after each grace period.
 */
#include "lazy/readers.h"

#include "lazy/mapping.h"
#include "lazy/reclaimer.h"
#include "sys/clock.h"
#include "sys/lock.h"
#include "sys/log.h"
#include "sys/thread.h"

#define MAX_READERS 1022 /* the first stands for the readers of RCU */

/* A reader that was merely descheduled is counted as stalled, but not worth a warning. */
#define WARN_AFTER_NS NS_PER_S

/* A grace period interrupts the readers' CPUs too, so let frees gather for each. */
#define GATHER_NS NS_PER_MS
#define GATHER_RANGES 256

#define WAIT_SPINS 1000
#define MAX_WAIT_NS NS_PER_MS

struct readers {
	_Atomic uint32_t joined;
	alignas(CACHE_LINE) _Atomic uint64_t issued; /* the newest ticket */
	_Atomic uint32_t slots_used;
	alignas(CACHE_LINE) _Atomic uint64_t swept; /* by every reader */
	_Atomic uint64_t pending_bytes;

	struct lock lock; /* guards the rest, and the taking of slots and tickets. It comes first */
	struct extent_pool pool;
	struct extents pending; /* the first word of a key is the ticket */
	uint64_t ended;		/* no ticket up to this one is pending */
	bool open;		/* to threads, so that a stop does not fail halfway */
	bool warned;
	uint64_t watched; /* the ticket that readers_tick() is timing */
	uint64_t watched_since;

	struct os_helper rcu_thread;
	void (*rcu_wait)(void);
	_Atomic uint32_t rcu_wakeups;
	uint32_t rcu_wakes_at; /* pending ranges, plus one; or 0 if it is awake */

	struct reader {
		/* The first ticket that it has yet to sweep, or 0 if the slot is free. */
		alignas(CACHE_LINE) _Atomic uint64_t next;
		int tid;
	} slots[MAX_READERS];
};

static struct per_process process_readers;

/* Where `readers` is not the process's, it is what a forked child inherited. */
static THREAD_LOCAL struct {
	struct readers *readers;
	struct reader *slot;
	volatile bool has_lock; /* this thread's signal handlers read it */
} self;

static struct readers *get(void)
{
	return per_process_get(&process_readers);
}

/* Fails in a signal handler that has interrupted a locked section. */
static bool lock(struct readers *readers)
{
	if (self.has_lock)
		return false;
	self.has_lock = true;
	lock_acquire(&readers->lock);
	return true;
}

/* Returns whether every reader has now swept a newer ticket. */
static bool update_swept(struct readers *readers)
{
	/* In this order: a thread that joins later has no pointer to what this ticket covers. */
	uint64_t swept = readers->swept, ticket = readers->issued;

	for (uint32_t i = 0; i < readers->slots_used && ticket > swept; i++)
		ticket = min_u64(ticket, readers->slots[i].next - 1); /* pairs with sweep() */
	/* Passes the readers' last accesses on to unlock() and readers_wait(). */
	return atomic_raise(&readers->swept, ticket);
}

/* Frees what every reader has swept. A range that the kernel refuses is tried again later. */
static void end_pending(struct readers *readers)
{
	uint64_t swept = readers->swept;
	bool all = true;

	for (struct extent *it = readers->pending.first, *next; it; it = next) {
		size_t length = range_length(it->range);

		next = it->next;
		if (it->usage.key.words[0] > swept)
			continue;
		if (lazy_munmap(it->range.start, length, false) == -ENOMEM) {
			all = false;
			continue;
		}
		readers->pending_bytes -= length;
		extents_delete(&readers->pending, it);
	}
	readers->ended = all ? swept : readers->ended;
}

static void unlock(struct readers *readers)
{
	update_swept(readers);
	if (readers->ended < readers->swept)
		end_pending(readers);
	if (readers->rcu_wakes_at &&
	    (!readers->open || (readers->slots[0].next <= readers->issued &&
				readers->pending.count + 1 >= readers->rcu_wakes_at))) {
		readers->rcu_wakes_at = 0;
		readers->rcu_wakeups++;
		os_futex_wake(&readers->rcu_wakeups);
	}
	lock_release(&readers->lock);
	self.has_lock = false;
}

static int advance(struct readers *readers)
{
	if (!lock(readers))
		return -EDEADLK;
	unlock(readers);
	return 0;
}

static int sweep(struct readers *readers, struct reader *slot, uint64_t ticket)
{
	if (slot->next > ticket)
		return 0;
	slot->next = ticket + 1; /* pairs with update_swept(): of two last readers, one sees both */
	return update_swept(readers) ? advance(readers) : 0;
}

/* The reclaimer watches for readers that stall. */
static void wake_reclaimer(void)
{
	uint64_t signals = os_block_signals();

	reclaimer_wake();
	os_restore_signals(signals);
}

bool readers_are_joined(void)
{
	struct readers *readers = get();

	return readers && (readers->joined || readers->pending_bytes);
}

int readers_check(struct range range)
{
	struct readers *readers = get();
	bool is_pending;

	if (!readers || !readers->pending_bytes)
		return 0;
	if (!lock(readers))
		return -EDEADLK;
	is_pending = extents_find(&readers->pending, range);
	unlock(readers);
	return is_pending ? -EBUSY : 0;
}

bool readers_retire(struct range range)
{
	struct readers *readers = get();
	bool retired;

	if (!readers || !lazy_is_known(range) || !lock(readers))
		return false;
	retired = !extents_find(&readers->pending, range) &&
		  extents_add(&readers->pending, range,
			      &(struct usage){ .key = { { readers->issued + 1 } } });
	if (retired) {
		readers->issued++;
		readers->pending_bytes += range_length(range);
		heaps_note_peak(readers->pending_bytes);
	}
	unlock(readers);
	wake_reclaimer();
	return retired;
}

int readers_wait(void)
{
	struct readers *readers = get();
	uint64_t ticket, pause = 16 * NS_PER_US;

	if (!readers)
		return 0;
	if (!lock(readers))
		return -EDEADLK;
	ticket = ++readers->issued;
	unlock(readers);
	wake_reclaimer();
	/* Polls, since another thread that waits here may be waiting for this one to sweep. */
	for (unsigned round = 0; readers->swept < ticket; round++) { /* see update_swept() */
		if (readers != get()) /* a signal handler has forked */
			return 0;
		readers_sweep();
		if (round < WAIT_SPINS) {
			cpu_relax();
		} else {
			os_sleep_ns(pause);
			pause = min_u64(2 * pause, MAX_WAIT_NS);
		}
	}
	return advance(readers);
}

/* Counts the readers that have kept the watched ticket waiting for `ns`, and names one. */
static long count_behind(struct readers *readers, uint64_t ns, int *tid)
{
	long count = 0;

	if (readers->swept >= readers->watched || os_now_ns() - readers->watched_since < ns)
		return 0;
	for (struct reader *it = readers->slots; it < readers->slots + readers->slots_used; it++) {
		if (it->next && it->next <= readers->watched) {
			*tid = it->tid;
			count++;
		}
	}
	return count;
}

bool readers_tick(void)
{
	struct readers *readers = get();
	int stalled = 0;

	/* The lock's holder may be stopped, and what is held must age even so. */
	if (readers && readers->slots_used && lock_try(&readers->lock)) {
		self.has_lock = true;
		if (readers->swept >= readers->watched) {
			readers->watched = readers->issued;
			readers->watched_since = os_now_ns();
			readers->warned = false;
		} else if (!readers->warned) {
			readers->warned = count_behind(readers, WARN_AFTER_NS, &stalled);
		}
		unlock(readers);
	}
	if (stalled)
		os_log("thread %d has joined but does not sweep; freed memory waits for it",
		       stalled);
	return readers && (readers->swept < readers->issued || readers->pending_bytes);
}

long readers_stalled(uint64_t *pending_bytes)
{
	struct readers *readers = get();
	long count;
	int tid;

	if (!readers)
		return 0;
	if (!lock(readers))
		return -EDEADLK;
	count = count_behind(readers, lazy_config.tick_ns * RELEASE_AGE, &tid);
	*pending_bytes = readers->pending_bytes;
	unlock(readers);
	return count;
}

/* These two need the lock. */

static void take_slot(struct readers *readers, uint32_t index)
{
	readers->slots[index].tid = (int)os_syscall(SYS_gettid);
	readers->slots[index].next = readers->issued + 1;
	readers->slots_used = (uint32_t)max_u64(readers->slots_used, index + 1);
	readers->joined++;
}

static void free_slot(struct readers *readers, struct reader *slot)
{
	slot->next = 0; /* as in sweep() */
	readers->joined--;
}

static pthread_key_t exit_key;
static int key_error;

static void leave_at_exit(void *unused)
{
	(void)unused;
	readers_leave();
}

static void create_key(void)
{
	key_error = -pthread_key_create(&exit_key, leave_at_exit);
}

int readers_join(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct readers *readers = get();
	uint32_t index = 1;
	int error;

	if (!readers || self.readers == readers)
		return readers ? -EALREADY : -ESRCH;
	pthread_once(&once, create_key);
	error = key_error ?: -pthread_setspecific(exit_key, &self);
	if (error || !lock(readers))
		return error ?: -EDEADLK;
	while (index < MAX_READERS && readers->slots[index].next)
		index++;
	error = !readers->open ? -ESRCH : index == MAX_READERS ? -EUSERS : 0;
	if (!error) {
		take_slot(readers, index);
		self.slot = &readers->slots[index];
		self.readers = readers;
	}
	unlock(readers);
	return error;
}

int readers_sweep(void)
{
	struct readers *readers = get();

	return readers && self.readers == readers ? sweep(readers, self.slot, readers->issued)
						  : -ENOENT;
}

int readers_leave(void)
{
	struct readers *readers = get();

	if (!readers || self.readers != readers)
		return -ENOENT;
	if (!lock(readers))
		return -EDEADLK;
	self.readers = NULL;
	free_slot(readers, self.slot);
	unlock(readers);
	return 0;
}

/* Until that many ranges are pending and a ticket waits for RCU. False once it is closed. */
static bool await_frees(struct readers *readers, uint32_t count, uint64_t deadline)
{
	uint32_t wakeups = readers->rcu_wakeups;
	bool open;

	lock(readers);
	readers->slots[0].tid = (int)os_syscall(SYS_gettid);
	readers->rcu_wakes_at = count + 1;
	open = readers->open;
	unlock(readers);
	os_futex_wait(&readers->rcu_wakeups, wakeups, deadline);
	return open;
}

static void *follow_rcu(void *argument)
{
	struct readers *readers = argument;

	for (bool open = true; open;) {
		uint64_t ticket;

		await_frees(readers, 0, OS_NO_DEADLINE);
		open = await_frees(readers, GATHER_RANGES, os_now_ns() + GATHER_NS);
		ticket = readers->issued;
		readers->rcu_wait();
		sweep(readers, &readers->slots[0], ticket);
	}
	return NULL;
}

int readers_open(void (*rcu_wait)(void))
{
	struct readers *readers = per_process_create(&process_readers, sizeof(*readers), NULL);
	int error = 0;

	if (!readers)
		return -ENOMEM;
	if (!lock(readers))
		return -EDEADLK;
	readers->pending.pool = &readers->pool;
	readers->rcu_wait = rcu_wait;
	if (rcu_wait && !(error = os_helper_start(&readers->rcu_thread, follow_rcu, readers)))
		take_slot(readers, 0);
	readers->open = !error;
	unlock(readers);
	return error;
}

int readers_close(void)
{
	struct readers *readers = get();
	bool busy;

	if (!lock(readers))
		return -EDEADLK;
	busy = readers->joined > !!readers->slots[0].next;
	readers->open = busy;
	unlock(readers);
	if (!busy && os_helper_join(&readers->rcu_thread) && lock(readers)) {
		free_slot(readers, &readers->slots[0]);
		unlock(readers);
	}
	return busy ? -EBUSY : 0;
}

bool readers_are_open(void)
{
	return get() && get()->open;
}

void readers_in_child(void)
{
	per_process_clear(&process_readers);
}

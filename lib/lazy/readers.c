/* SPDX-License-Identifier: MIT */
/*
 * Each free draws a ticket. A reader publishes the first ticket that it may still hold up: a joined
 * thread when it sweeps, and any thread when it takes the read lock. The program's RCU readers have
 * one slot together, which a thread of ours sweeps after each grace period.
 */
#include "lazy/readers.h"

#include "lazy/discard.h"
#include "lazy/mapping.h"
#include "lazy/reclaimer.h"
#include "sys/clock.h"
#include "sys/lock.h"
#include "sys/log.h"
#include "sys/thread.h"

#define MAX_READERS 32768 /* the first stands for the readers of RCU */

#define NEST_BITS 16
#define NEST_MASK ((UINT64_C(1) << NEST_BITS) - 1)

/* A reader that was merely descheduled is counted as stalled, but not worth a warning. */
#define WARN_AFTER_NS NS_PER_S

/* A grace period interrupts the readers' CPUs too, so let frees gather for each. */
#define GATHER_NS NS_PER_MS
#define GATHER_RANGES 256

#define WAIT_SPINS 1000
#define MAX_WAIT_NS NS_PER_MS

struct readers {
	_Atomic uint32_t slots_used;
	alignas(CACHE_LINE) _Atomic uint64_t issued; /* the newest ticket */
	alignas(CACHE_LINE) _Atomic uint64_t swept;  /* by every reader */
	_Atomic uint64_t pending_bytes;

	struct lock lock; /* guards the rest, and the taking of slots and tickets. It comes first */
	struct extent_pool pool;
	struct extents pending; /* a key is the ticket, and then the `enum retirement` */
	uint32_t joined;
	_Atomic uint64_t ended; /* no ticket up to this one is pending */
	_Atomic bool open;	/* to threads, so that a stop does not fail halfway */
	bool warned;
	uint64_t watched; /* the ticket that readers_tick() is timing */
	uint64_t watched_since;

	struct os_helper rcu_thread;
	void (*rcu_wait)(void);
	_Atomic uint32_t rcu_wakeups;
	uint32_t rcu_wakes_at; /* pending ranges, plus one; or 0 if it is awake */

	struct reader {
		/* The first ticket that it has yet to sweep, or 0 unless it is joined. */
		alignas(CACHE_LINE) _Atomic uint64_t next;
		/*
		 * The same for its read lock, above the depth of nesting. They share a word so that
		 * a signal handler's pair of calls leaves both as it found them.
		 */
		_Atomic uint64_t guard;
		int tid; /* 0 if the slot is free */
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

/* The newest ticket that the reader does not hold up. These loads pair with each store to them. */
static uint64_t passed_by(const struct reader *slot)
{
	return min_u64(slot->next - 1, (slot->guard >> NEST_BITS) - 1);
}

/* Returns whether every reader has now swept a newer ticket. */
static bool update_swept(struct readers *readers)
{
	/* In this order: a thread that joins later has no pointer to what this ticket covers. */
	uint64_t swept = readers->swept, ticket = readers->issued;

	for (uint32_t i = 0; i < readers->slots_used && ticket > swept; i++)
		ticket = min_u64(ticket, passed_by(&readers->slots[i]));
	/* Passes the readers' last accesses on to unlock() and readers_wait(). */
	return atomic_raise(&readers->swept, ticket);
}

/* On x86, a sequentially consistent store is a locked exchange, and so a full fence already. */
static void fence_after_exchange(void)
{
#ifndef __x86_64__
	atomic_thread_fence(memory_order_seq_cst);
#endif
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
		if (it->usage.key.words[1] == RETIRE_DISCARD) {
			discard_lazily(it->range);
		} else if (lazy_munmap(it->range.start, length, false) == -ENOMEM) {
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

bool readers_may_wait(void)
{
	struct readers *readers = get();

	/* We see a reader, or it sees the range unlinked. The stores to a slot are the other half.
	 */
	atomic_thread_fence(memory_order_seq_cst);
	for (uint32_t i = 0; readers && i < readers->slots_used; i++) {
		if (passed_by(&readers->slots[i]) != UINT64_MAX)
			return true;
	}
	return readers && readers->pending_bytes;
}

/* The newest ticket that a part of the range waits for, or 0. It needs the lock. */
static uint64_t ticket_of(struct readers *readers, struct range range, bool only_unmapped)
{
	uint64_t ticket = 0;

	for (const struct extent *it = extents_find(&readers->pending, range);
	     it && it->range.start < range.end; it = it->next) {
		if (!only_unmapped || it->usage.key.words[1] == RETIRE_UNMAP)
			ticket = max_u64(ticket, it->usage.key.words[0]);
	}
	return ticket;
}

static int64_t find_ticket(struct range range)
{
	struct readers *readers = get();
	uint64_t ticket;

	if (!readers || !readers->pending_bytes)
		return 0;
	if (!lock(readers))
		return -EDEADLK;
	ticket = ticket_of(readers, range, false);
	unlock(readers);
	/* The unlock may just have ended it. */
	return ticket > readers->ended ? (int64_t)ticket : 0;
}

int readers_check(struct range range)
{
	int64_t ticket = find_ticket(range);

	return ticket > 0 ? -EBUSY : (int)ticket;
}

bool readers_retire(struct range range, enum retirement how, bool cannot_wait)
{
	struct readers *readers = get();
	bool retired;

	if (!readers || (how == RETIRE_UNMAP && !cannot_wait && !lazy_is_known(range)) ||
	    !lock(readers))
		return false;
	retired = (readers->open || cannot_wait) && !ticket_of(readers, range, true) &&
		  extents_reserve(&readers->pool);
	if (retired) {
		/* It takes the place of any earlier discard. */
		readers->pending_bytes +=
			range_length(range) - extents_remove(&readers->pending, range);
		extents_add(&readers->pending, range,
			    &(struct usage){ .key = { { ++readers->issued, how } } });
		heaps_note_peak(readers->pending_bytes);
	}
	unlock(readers);
	wake_reclaimer();
	return retired;
}

static int wait_for(struct readers *readers, uint64_t ticket)
{
	uint64_t pause = 16 * NS_PER_US;

	/* A thread that waits only for older locks than its own is in no cycle. */
	if (self.readers == readers && (self.slot->guard >> NEST_BITS) - 1 < ticket)
		return -EDEADLK;
	/* Polls, since another thread that waits here may be waiting for this one to sweep. */
	for (unsigned round = 0; readers->swept < ticket; round++) { /* see update_swept() */
		if (readers != get()) /* a signal handler has forked */
			return 0;
		readers_sweep();
		update_swept(readers);
		if (round < WAIT_SPINS) {
			cpu_relax();
		} else {
			os_sleep_ns(pause);
			pause = min_u64(2 * pause, MAX_WAIT_NS);
		}
	}
	return advance(readers);
}

int readers_wait(void)
{
	struct readers *readers = get();
	uint64_t ticket;

	if (!readers)
		return 0;
	if (!lock(readers))
		return -EDEADLK;
	ticket = ++readers->issued;
	unlock(readers);
	wake_reclaimer();
	return wait_for(readers, ticket);
}

int readers_advance(void)
{
	struct readers *readers = get();

	return readers && readers->pending_bytes ? advance(readers) : 0;
}

int readers_wait_within(struct range range)
{
	int64_t ticket = find_ticket(range);

	return ticket > 0 ? wait_for(get(), (uint64_t)ticket) : (int)ticket;
}

/* Counts the readers that have kept the watched ticket waiting for `ns`, and names one. */
static long count_behind(struct readers *readers, uint64_t ns, int *tid)
{
	long count = 0;

	if (readers->swept >= readers->watched || os_now_ns() - readers->watched_since < ns)
		return 0;
	for (struct reader *it = readers->slots; it < readers->slots + readers->slots_used; it++) {
		if (passed_by(it) < readers->watched) {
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
		os_log("thread %d keeps its read lock, or has joined and does not sweep; freed "
		       "memory waits for it",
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
	update_swept(readers);
	count = count_behind(readers, lazy_config.tick_ns * RELEASE_AGE, &tid);
	unlock(readers);
	*pending_bytes = readers->pending_bytes;
	return count;
}

/* Slots. A thread keeps its own until it ends. */

static pthread_key_t exit_key;
static int key_error;

static void free_slot(void *unused)
{
	struct readers *readers = get();

	(void)unused;
	if (!readers || self.readers != readers || !lock(readers))
		return;
	readers->joined -= self.slot->next != 0;
	self.slot->next = 0;
	/* It may have lent its pointers to another thread, or may unlock in a later destructor. */
	if (!self.slot->guard) {
		self.readers = NULL;
		self.slot->tid = 0;
	}
	unlock(readers);
	if (self.readers)
		pthread_setspecific(exit_key, &self);
}

static int take_slot(void);

/* The thread that forked keeps its read lock, as if it had taken that before every free. */
static void in_child(void)
{
	uint64_t depth = self.readers ? self.slot->guard & NEST_MASK : 0;

	per_process_clear(&process_readers);
	self.readers = NULL;
	self.has_lock = false;
	if (depth && !take_slot())
		self.slot->guard = NEST_MASK + 1 + depth;
}

static void init_process(void)
{
	key_error =
		-(pthread_key_create(&exit_key, free_slot) ?: pthread_atfork(NULL, NULL, in_child));
}

static void init_readers(void *object)
{
	struct readers *readers = object;

	readers->pending.pool = &readers->pool;
}

/* NULL if there is no memory. */
static struct readers *create(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, init_process);
	return per_process_create(&process_readers, sizeof(struct readers), init_readers);
}

static NOINLINE int take_slot(void)
{
	int saved = errno, error;
	struct readers *readers = create();
	uint32_t index = 1;

	error = readers ? key_error ?: -pthread_setspecific(exit_key, &self) : -ENOMEM;
	errno = saved;
	if (error || !lock(readers))
		return error ?: -EDEADLK;
	while (index < MAX_READERS && readers->slots[index].tid)
		index++;
	if (index < MAX_READERS) {
		self.slot = &readers->slots[index];
		self.slot->tid = (int)os_syscall(SYS_gettid);
		self.readers = readers;
		readers->slots_used = (uint32_t)max_u64(readers->slots_used, index + 1);
	}
	unlock(readers);
	return index < MAX_READERS ? 0 : -EUSERS;
}

static bool has_slot(void)
{
	return self.readers && self.readers == get();
}

int readers_lock(void)
{
	int error = likely(has_slot()) ? 0 : take_slot();
	uint64_t old;

	if (unlikely(error))
		return error;
	old = atomic_load_explicit(&self.slot->guard, memory_order_relaxed); /* our own */
	if (unlikely((old & NEST_MASK) == NEST_MASK))
		return -EOVERFLOW;
	if (old) {
		atomic_store_explicit(&self.slot->guard, old + 1, memory_order_release);
		return 0;
	}
	/* A ticket that is out of date by now holds up more, never less. */
	self.slot->guard = (self.readers->issued + 1) << NEST_BITS | 1;
	/* Keeps the caller's loads after that store. It pairs with readers_may_wait(). */
	fence_after_exchange();
	return 0;
}

/* It frees nothing, to be quick. The next free or tick sees that it has gone. */
int readers_unlock(void)
{
	uint64_t old =
		has_slot() ? atomic_load_explicit(&self.slot->guard, memory_order_relaxed) : 0;

	if (unlikely(!old))
		return -ENOENT;
	/* Passes the caller's accesses on to passed_by(). */
	atomic_store_explicit(&self.slot->guard, (old & NEST_MASK) == 1 ? 0 : old - 1,
			      memory_order_release);
	return 0;
}

int readers_join(void)
{
	int error = !readers_are_open() ? -ESRCH : has_slot() ? 0 : take_slot();
	struct readers *readers = self.readers;

	if (error || !lock(readers))
		return error ?: -EDEADLK;
	error = self.slot->next ? -EALREADY : readers->open ? 0 : -ESRCH;
	if (!error) {
		self.slot->next = readers->issued + 1;
		readers->joined++;
	}
	unlock(readers);
	return error;
}

int readers_sweep(void)
{
	return has_slot() && self.slot->next ? sweep(self.readers, self.slot, self.readers->issued)
					     : -ENOENT;
}

int readers_leave(void)
{
	struct readers *readers = self.readers;

	if (!has_slot() || !self.slot->next)
		return -ENOENT;
	if (!lock(readers))
		return -EDEADLK;
	self.slot->next = 0; /* as in sweep() */
	readers->joined--;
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
	struct readers *readers = create();
	int error = 0;

	if (!readers)
		return -ENOMEM;
	if (!lock(readers))
		return -EDEADLK;
	readers->rcu_wait = rcu_wait;
	if (rcu_wait && !(error = os_helper_start(&readers->rcu_thread, follow_rcu, readers))) {
		readers->slots[0].next = readers->issued + 1;
		readers->slots_used = readers->slots_used ?: 1;
	}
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
	busy = readers->joined || (has_slot() && self.slot->guard);
	readers->open = busy;
	unlock(readers);
	if (busy)
		return -EBUSY;
	if (os_helper_join(&readers->rcu_thread))
		readers->slots[0].next = 0;
	return 0;
}

int readers_drain(void)
{
	return get()->pending_bytes ? readers_wait() : 0;
}

bool readers_are_open(void)
{
	return get() && get()->open;
}

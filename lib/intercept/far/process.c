/* SPDX-License-Identifier: MIT */
#include "intercept/far/process.h"

#include "intercept/far/private.h"
#include "intercept/inline/scan.h"
#include "intercept/symbols.h"
#include "lazy/heaps.h"
#include "sys/features.h"
#include "sys/log.h"
#include "sys/memory.h"
#include "sys/proc.h"
#include "sys/rights.h"
#include "sys/thread.h"

#include <stdlib.h>
#include <unistd.h>

/* A forked child finds it zero, and may start a pager of its own. */
struct process {
	struct pager *_Atomic pager;
	pid_t id; /* a child of vfork() has another, and its threads would end with its exec */
	pthread_mutex_t start_lock; /* guards the next two */
	unsigned forks;
	bool tried;
	_Atomic bool stopped;
	_Atomic bool warned, warned_of_room, warned_of_fork;
};

static struct process *process;
static struct far_settings wanted;
static const char *_Atomic stop_reason;
static _Atomic uint64_t changes;
static _Atomic bool is_filtered; /* a child inherits that */

/* Of the fork that this thread is making. */
static THREAD_LOCAL struct pager *parents_pager;
static THREAD_LOCAL struct range parents_zone;
static THREAD_LOCAL bool all_local;

struct range far_fenced_blocks;

#define STAYS_LOCAL(format, ...) \
	os_log("%s (process %d): " format "; its memory stays local", \
	       program_invocation_short_name, getpid(), __VA_ARGS__)

struct pager *far_running(void)
{
	/* The load pairs with start(). The pager's own calls are none of its business. */
	return process && !heap_is_private ? process->pager : NULL;
}

struct pager *far_owner_of(uintptr_t start, size_t length)
{
	struct pager *pager = far_running();

	return pager && pager_overlaps(pager, start, length) ? pager : NULL;
}

void far_saw_change(void)
{
	changes++; /* pairs with far_generation(), in a free() that the program orders after this */
}

uint64_t far_generation(void)
{
	return changes + wanted.config.counters->count[FAR_FLUSHES];
}

long far_disown(uintptr_t start, size_t length)
{
	struct pager *pager = far_owner_of(start, length);

	if (pager)
		far_saw_change();
	return pager && pager_ask(pager, PAGER_DISOWN, (long)start, (long)length) ? -ENOMEM : 0;
}

static void use_private_heap(void)
{
	heap_is_private = true;
}

/* With signals blocked, since a handler may map or fork. */
static uint64_t lock_start(void)
{
	uint64_t signals = os_block_signals();

	pthread_mutex_lock(&process->start_lock);
	return signals;
}

static void unlock_start(uint64_t signals)
{
	pthread_mutex_unlock(&process->start_lock);
	os_restore_signals(signals);
}

/* Not all that there is, since the child will want some too. Without /proc, the last answer. */
static uint64_t room_for_fork(void)
{
	static _Atomic uint64_t room = LONG_MAX;
	uint64_t available = is_filtered ? 0 : os_available_memory();
	uint64_t limit = available ? os_cgroup_memory_limit() ?: UINT64_MAX : 0;

	if (available)
		room = min_u64(available, limit - min_u64(limit, wanted.config.budget)) / 4 * 3;
	return os_feature_allowed(OS_FORK_COPY) ? room : 0;
}

/* glibc exits when its count of threads falls to 0, so ours are left out of it. */
static void count_our_threads(int change)
{
	_Atomic unsigned *count = symbols_find(symbols_libc(), "__nptl_nthreads");

	if (count)
		*count += (unsigned)change;
}

static void start(void)
{
	const char *refusal = is_filtered ? "it has a seccomp filter that the pager may not pass"
					  : scan_for_far();
	struct far_reason why;
	struct pager *pager;
	int error;

	process->tried = true;
	heap_is_private = true; /* the caller may be an allocator, with its lock held */
	error = refusal ? -ENOTSUP : pager_open(&wanted.config, &pager, &why);
	heap_is_private = false;
	if (error) {
		STAYS_LOCAL("%s", refusal ?: why.text);
		return;
	}
	count_our_threads(-PAGER_THREADS);
	room_for_fork();
	process->pager = pager; /* pairs with far_running() */
}

struct pager *far_started(void)
{
	int saved = errno;
	uint64_t signals;

	if (!process || heap_is_private)
		return NULL;
	if (!process->pager) {
		signals = lock_start();
		/* A fork that is under way has not been prepared for a pager. */
		if (!process->tried && !process->forks && !stop_reason && process->id == getpid())
			start();
		unlock_start(signals);
	}
	if (stop_reason && !atomic_exchange(&process->warned, true))
		STAYS_LOCAL("%s", stop_reason);
	errno = saved;
	return stop_reason ? NULL : process->pager;
}

void far_stop(const char *why)
{
	const char *none = NULL;
	struct pager *pager;

	if (heap_is_private)
		return;
	atomic_compare_exchange_strong(&stop_reason, &none, why);
	if (!process || process->stopped)
		return;
	/* Either a start has seen the reason, or it is over by now. */
	unlock_start(lock_start());
	pager = process->pager;
	if (pager && !pager_ask(pager, PAGER_STOP_EVICTING, 0))
		far_started();
	process->stopped = true;
}

void far_give_up(const char *why)
{
	far_stop(why);
	far_disown(0, SIZE_MAX);
}

/* Threads that are already running keep clear of a filter, unless it is for all of them. */
void far_before_filter(bool on_all_threads)
{
	struct pager *pager = on_all_threads ? far_running() : far_started();

	is_filtered = true;
	if (!pager || !on_all_threads)
		return;
	far_give_up("it puts a seccomp filter on all its threads");
	if (pager_overlaps(pager, 0, SIZE_MAX) || !atomic_exchange(&process->pager, NULL))
		return;
	count_our_threads(PAGER_THREADS);
	heap_is_private = true;
	pager_end(pager);
	heap_is_private = false;
}

bool far_is_filtered(void)
{
	return is_filtered;
}

/* glibc changes the ids of every thread, and aborts unless all fail or all succeed. */
void far_share_rights(void)
{
	struct pager *pager = far_running();
	struct os_rights rights;

	if (pager && process->id == getpid() && !os_get_rights(&rights))
		pager_ask(pager, PAGER_SET_RIGHTS, (long)rights.effective, (long)rights.permitted,
			  (long)rights.inheritable, rights.secure_bits);
}

void far_left_local(size_t length, bool store_is_full)
{
	far_count(wanted.config.counters, FAR_LEFT_LOCAL, 1);
	if (store_is_full && !atomic_exchange(&process->warned_of_room, true))
		os_log("far store '%s': no room for a mapping of %s; what does not fit stays "
		       "local, "
		       "beyond the budget",
		       wanted.store, unit_format(UNIT_SIZE, length).text);
}

bool far_adopt(struct pager *pager, uintptr_t start, size_t length, bool worth_a_warning)
{
	long error = pager_ask(pager, PAGER_ADOPT, (long)start, (long)length);

	if (error)
		far_left_local(length, error == -ENOSPC && worth_a_warning);
	else
		far_count(wanted.config.counters, FAR_MAPPINGS, 1);
	return !error;
}

/* The fork's own handlers then find little left to fetch. */
int far_fork_error(void)
{
	struct pager *pager = far_running();
	long error = pager ? pager_ask(pager, PAGER_BEFORE_FORK, (long)room_for_fork()) : 0;

	if (pager && !error)
		pager_ask(pager, PAGER_AFTER_FORK, 0);
	if (error && !atomic_exchange(&process->warned_of_fork, true))
		os_log("fork fails, because far memory cannot be brought home for the child");
	return error ? -ENOMEM : 0;
}

void far_before_fork(void)
{
	uint64_t signals;

	if (!process)
		return;
	signals = lock_start();
	process->forks++;
	unlock_start(signals);
	parents_pager = process->pager;
	parents_zone = heaps_get(BLOCKS) ? heap_zone(heaps_get(BLOCKS)) : (struct range){ 0 };
	all_local = parents_pager && !pager_ask(parents_pager, PAGER_BEFORE_FORK, LONG_MAX);
	if (parents_pager && !all_local)
		os_log("far memory cannot be brought home for a fork; the child gets SIGSEGV if it "
		       "touches any");
}

static void in_parent(void)
{
	uint64_t signals;

	if (all_local)
		pager_ask(parents_pager, PAGER_AFTER_FORK, 0);
	signals = lock_start();
	process->forks--;
	unlock_start(signals);
}

static void in_child(void)
{
	os_wipe_in_child(process, sizeof(*process));
	process->id = getpid();
	private_in_child();
	far_saw_change();
	if (parents_pager && !all_local) {
		pager_fence_off(parents_pager);
		far_fenced_blocks = range_hull(far_fenced_blocks, parents_zone);
	}
}

void far_after_fork(bool child)
{
	if (process)
		(child ? in_child : in_parent)();
}

void far_enable(const struct far_settings *checked)
{
	struct process *fresh = os_map_unforked(sizeof(*fresh));

	is_filtered |= checked->is_filtered;
	wanted = *checked;
	wanted.config.store = wanted.store;
	wanted.config.on_thread_start = use_private_heap;
	if (!fresh)
		return;
	fresh->id = getpid();
	process = fresh;
}

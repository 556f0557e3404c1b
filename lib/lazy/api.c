/* SPDX-License-Identifier: MIT */
/* The public calls of lazy.h: argument checks and the error convention. */
#include "lazy/blocks.h"
#include "lazy/discard.h"
#include "lazy/mapping.h"
#include "lazy/process.h"
#include "lazy/readers.h"
#include "lazy/reclaimer.h"
#include "sys/memory.h"
#include "sys/proc.h"

#include <ecotlb/lazy.h>
#include <unistd.h>

#define MAX_RECORDS 65536
/* To the lazy layer, a program that has started the library has several threads. */
#define THREADS 2

static pthread_mutex_t lifecycle = PTHREAD_MUTEX_INITIALIZER;

static void in_parent(void)
{
	lazy_after_fork(false);
}

static void in_child(void)
{
	pthread_mutex_init(&lifecycle, NULL);
	lazy_after_fork(true);
}

static void init(void)
{
	os_features_init();
	pthread_atfork(lazy_before_fork, in_parent, in_child);
}

static bool is_valid(const struct ecotlb_lazy_opts *opts)
{
	return !(opts->flags & ~ECOTLB_LAZY_NO_REUSE) && opts->hold_bytes <= LAZY_MAX_HOLD &&
	       opts->epoch_ns <= LAZY_MAX_EPOCH &&
	       (!opts->hold_bytes || opts->hold_bytes >= LAZY_MIN_HOLD) &&
	       (!opts->epoch_ns || opts->epoch_ns >= LAZY_MIN_EPOCH);
}

static int start(const struct ecotlb_lazy_opts *opts)
{
	static pid_t starter;
	int error = -EAGAIN;

	/* A fork may have run no handlers. */
	if (starter && starter != getpid())
		lazy_after_fork(true);
	starter = getpid();
	if (!heaps_create(MAPPINGS))
		return -ENOMEM;
	lazy_configure(opts->hold_bytes, opts->epoch_ns, readers_tick);
	lazy_config.alone_limit = 0;
	lazy_config.limit = os_address_space_limited() ? 0 : lazy_config.limit;
	lazy_config.max_records = MAX_RECORDS;
	lazy_config.reuse = !(opts->flags & ECOTLB_LAZY_NO_REUSE);
	lazy_config.files = lazy_config.track_all = true;
	reclaimer_keep();
	lazy_saw_threads(THREADS);
	if (reclaimer_mode() == RECLAIMER_AGES)
		error = readers_open(opts->wait_for_readers);
	if (error)
		lazy_saw_threads(-THREADS);
	return error;
}

int ecotlb_lazy_start(const struct ecotlb_lazy_opts *user)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct ecotlb_lazy_opts opts;
	int saved = errno, error;

	if (api_copy_opts(&opts, sizeof(opts), user) || !is_valid(&opts))
		return api_result(-EINVAL);
	pthread_once(&once, init);
	pthread_mutex_lock(&lifecycle);
	error = readers_are_open() ? -EALREADY : start(&opts);
	pthread_mutex_unlock(&lifecycle);
	errno = saved;
	return api_result(error);
}

int ecotlb_lazy_stop(void)
{
	int error = 0;
	bool stopped;

	pthread_mutex_lock(&lifecycle);
	stopped = readers_are_open() && !(error = readers_close());
	if (stopped)
		lazy_saw_threads(-THREADS);
	pthread_mutex_unlock(&lifecycle);
	/* Without that lock, since a reader may be starting the library. */
	if (stopped) {
		error = readers_drain();
		lazy_flush_all();
	}
	return api_result(error);
}

void *ecotlb_mmap(void *address, size_t length, int prot, int flags, int fd, off_t offset)
{
	const long args[6] = { (long)address, (long)length, prot, flags, fd, offset };
	long error = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)
			     ? readers_check(lazy_pages((uintptr_t)address, length))
			     : 0;

	return (void *)os_to_libc(error ?: lazy_mmap(args, false));
}

int ecotlb_munmap(void *address, size_t length, unsigned flags)
{
	struct range range = lazy_pages((uintptr_t)address, length);
	long error = 0;

	if (flags & ~ECOTLB_SYNC)
		return (int)os_to_libc(-EINVAL);
	if (unlikely(readers_may_wait()) && length && range.start == (uintptr_t)address) {
		discard_cancel(range);
		if (!flags && readers_retire(range, RETIRE_UNMAP, false))
			return 0;
		do
			error = readers_wait() ?: readers_check(range);
		while (error == -EBUSY);
		if (error == -EDEADLK && !flags && readers_retire(range, RETIRE_UNMAP, true))
			return 0;
	}
	return (int)os_to_libc(error ?: lazy_munmap((uintptr_t)address, length, flags));
}

int ecotlb_mprotect(void *address, size_t length, int prot)
{
	const long args[6] = { (long)address, (long)length, prot };
	struct range range = lazy_pages((uintptr_t)address, length);
	long error = readers_check(range) ?: lazy_before_mprotect((uintptr_t)address, length, prot);

	return (int)os_to_libc(error ?: lazy_syscall(SYS_mprotect, args));
}

void *ecotlb_mremap(void *address, size_t old_length, size_t new_length, int flags,
		    void *new_address)
{
	const long args[6] = { (long)address, (long)old_length, (long)new_length, flags,
			       (long)new_address };
	size_t needed = flags & MREMAP_MAYMOVE ? old_length : max_u64(old_length, new_length);
	long error = readers_check(lazy_pages((uintptr_t)address, needed));

	if (!error && flags & MREMAP_FIXED)
		error = readers_check(lazy_pages((uintptr_t)new_address, new_length));
	return (void *)os_to_libc(error ?: lazy_mremap(args));
}

static bool is_whole_pages(const void *address, size_t length)
{
	return length && !(((uintptr_t)address | length) & (os_page_size() - 1)) &&
	       (uintptr_t)address + length > length;
}

int ecotlb_discard(void *address, size_t length)
{
	struct range range = { (uintptr_t)address, (uintptr_t)address + length };
	int error = 0;

	if (!is_whole_pages(address, length))
		return api_result(-EINVAL);
	if (unlikely(readers_may_wait())) {
		if (readers_retire(range, RETIRE_DISCARD, false))
			return 0;
		error = readers_wait();
	}
	return api_result(error ?: discard_lazily(range));
}

int ecotlb_take_back(void *address, size_t length)
{
	struct range range = { (uintptr_t)address, (uintptr_t)address + length };
	int error = is_whole_pages(address, length) ? readers_wait_within(range) : -EINVAL;

	return error ? api_result(error) : discard_cancel(range) == length;
}

int ecotlb_flush(unsigned flags)
{
	int error = flags & ~ECOTLB_SYNC ? -EINVAL : 0;

	if (!error)
		error = flags ? readers_wait() : readers_advance();
	if (!error && !lazy_flush_all())
		error = -EAGAIN;
	return api_result(error);
}

int ecotlb_read_lock(void)
{
	return api_result(readers_lock());
}

int ecotlb_read_unlock(void)
{
	return api_result(readers_unlock());
}

int ecotlb_join(void)
{
	return api_result(readers_join());
}

int ecotlb_sweep(void)
{
	return api_result(readers_sweep());
}

int ecotlb_leave(void)
{
	return api_result(readers_leave());
}

int ecotlb_lazy_get_stats(struct ecotlb_lazy_stats *user)
{
	struct lazy_totals totals = lazy_sum(lazy_counters);
	struct ecotlb_lazy_stats stats = {
		.deferred = totals.count[COUNT_DEFERRED] + totals.count[COUNT_MALLOC_HELD],
		.reused = totals.count[COUNT_REUSED] + totals.count[COUNT_MALLOC_REUSED],
		.passed_through = totals.passed_through,
		.batches = totals.count[COUNT_BATCHES],
	};
	long stalled = readers_stalled(&stats.pending_bytes);
	struct visit visit;

	if (!api_is_sized(user) || stalled < 0)
		return api_result(stalled < 0 ? (int)stalled : -EINVAL);
	/* What the thread caches have been lent may be free or in use. */
	blocks_in_use();
	visit = heaps_enter(MAPPINGS);
	if (visit.heap)
		heap_recall(visit.heap);
	stats.held_bytes = heaps_held() + stats.pending_bytes;
	heaps_leave(&visit);
	stats.peak_held_bytes = heaps_note_peak(stats.pending_bytes);
	stats.stalled_readers = (uint64_t)stalled;
	api_copy_out(user, &stats, sizeof(stats));
	return 0;
}

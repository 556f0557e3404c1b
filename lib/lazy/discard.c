/* SPDX-License-Identifier: MIT */
#include "lazy/discard.h"

#include "lazy/heaps.h"
#include "lazy/reclaimer.h"
#include "sys/lock.h"
#include "sys/memory.h"
#include "sys/thread.h"
#include "vm/rules.h"

#define BATCH 256
/* Past this many runs, pages that are dropped are no longer remembered as zero. */
#define MAX_ZERO_RUNS 16384

struct discards {
	struct lock lock; /* guards the rest. Its holder takes no other, and has signals blocked */
	uint64_t signals;
	struct extent_pool pool;
	struct extents given_up, zero, kept;
	uint64_t kept_bytes;
	_Atomic uint64_t peak_kept;
	struct iovec runs[BATCH];
};

static struct per_process process_discards;
static const struct usage no_usage;

static void init(void *object)
{
	struct discards *it = object;

	it->given_up.pool = it->zero.pool = it->kept.pool = &it->pool;
}

static struct discards *enter(bool create)
{
	uint64_t signals = os_block_signals();
	struct discards *it = create ? per_process_create(&process_discards, sizeof(*it), init)
				     : per_process_get(&process_discards);

	if (!it) {
		os_restore_signals(signals);
		return NULL;
	}
	lock_acquire(&it->lock);
	it->signals = signals;
	return it;
}

static void leave(struct discards *it)
{
	uint64_t signals = it->signals;

	lock_release(&it->lock);
	os_restore_signals(signals);
}

static uint64_t cancel(struct discards *it, struct range range)
{
	heaps_held_elsewhere -= extents_remove(&it->given_up, range);
	it->kept_bytes -= extents_remove(&it->kept, range);
	return min_u64(extents_remove(&it->zero, range), range_length(range));
}

static NOINLINE uint64_t cancel_locked(struct range range)
{
	struct discards *it = enter(false);
	uint64_t zero = 0;

	if (it) {
		/* With no memory for a split, more than the range would count. */
		bool is_exact = extents_reserve(&it->pool);

		zero = cancel(it, range);
		zero = is_exact ? zero : 0;
		leave(it);
	}
	return zero;
}

uint64_t discard_cancel(struct range range)
{
	return unlikely(per_process_get(&process_discards)) ? cancel_locked(range) : 0;
}

static void note_zero(struct discards *it, struct range range)
{
	if (it->zero.count < MAX_ZERO_RUNS)
		extents_merge(&it->zero, range, &no_usage);
}

static void saw_dropped(struct range range)
{
	struct discards *it = enter(true);

	if (it) {
		cancel(it, range);
		note_zero(it, range);
		leave(it);
	}
}

/* A page that the kernel will not drop is not known to be zero. */
static void drop_batch(struct discards *it)
{
	size_t count = 0, done;

	for (struct extent *run = it->given_up.first; run && count < BATCH; run = run->next)
		it->runs[count++] =
			(struct iovec){ (void *)run->range.start, range_length(run->range) };
	done = count > 1 ? os_discard_ranges(it->runs, count) : 0;
	for (size_t i = 0; i < count; i++) {
		struct range run = it->given_up.first->range;

		extents_delete(&it->given_up, it->given_up.first);
		heaps_held_elsewhere -= range_length(run);
		if (done >= range_length(run) ||
		    !os_syscall(SYS_madvise, run.start, range_length(run), MADV_DONTNEED))
			note_zero(it, run);
		done -= min_u64(done, range_length(run));
	}
	lazy_count(COUNT_BATCHES, count > 0);
	lazy_count(COUNT_BATCHED, count);
}

void discard_flush(void)
{
	struct discards *it = heaps_held_elsewhere ? enter(false) : NULL;

	while (it && it->given_up.count)
		drop_batch(it);
	if (it)
		leave(it);
}

/* False if they must be dropped at once. */
static bool give_up(struct range range)
{
	bool fits = heaps_get(MAPPINGS) && range_length(range) <= heaps_allowance() / 4;
	struct discards *it = fits ? enter(true) : NULL;
	uint64_t signals;
	bool added, waits;

	if (!it)
		return false;
	cancel(it, range);
	/* Counted before the reason is read. Whoever sets a reason then flushes. */
	added = extents_merge(&it->given_up, range, &no_usage);
	heaps_held_elsewhere += added ? range_length(range) : 0;
	while (it->given_up.count && (it->given_up.count >= BATCH || heaps_pass_reason(MAPPINGS) ||
				      heaps_held() > heaps_allowance()))
		drop_batch(it);
	signals = it->signals;
	waits = it->given_up.count;
	lock_release(&it->lock);
	heaps_note_peak(0);
	if (waits)
		reclaimer_wake();
	os_restore_signals(signals);
	return added;
}

int discard_lazily(struct range range)
{
	int error;

	if (give_up(range))
		return 0;
	error = (int)os_syscall(SYS_madvise, range.start, range_length(range), MADV_DONTNEED);
	if (!error && lazy_config.track_all)
		saw_dropped(range);
	return error;
}

struct range discard_find_kept(struct range range)
{
	struct discards *it = enter(false);
	const struct extent *kept = it ? extents_find(&it->kept, range) : NULL;

	range = kept ? range_overlap(kept->range, range) : (struct range){ 0 };
	if (it)
		leave(it);
	return range;
}

bool discard_keep(struct range range)
{
	uint64_t limit = min_u64(lazy_config.limit, lazy_config.hold ?: DEFAULT_MAX_KEPT);
	struct discards *it = enter(true);
	bool fits;

	if (!it)
		return false;
	cancel(it, range);
	fits = it->kept_bytes + range_length(range) <= limit &&
	       extents_merge(&it->kept, range, &no_usage);
	it->kept_bytes += fits ? range_length(range) : 0;
	lazy_count_peak(COUNT_PEAK_KEPT, &it->peak_kept, it->kept_bytes);
	leave(it);
	return fits;
}

void discard_in_child(void)
{
	per_process_clear(&process_discards);
}

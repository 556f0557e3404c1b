/* SPDX-License-Identifier: MIT */
/* Gives held ranges back to the kernel, in as few TLB flushes as it allows. */
#include "lazy/state.h"

/* Bounds how long one batch keeps other threads from their mappings. */
#define BATCH_BYTES (16 * MIB)

static bool selects(struct lazy *lazy, const struct filter *filter, const struct range *range)
{
	return (!filter->end || (range->start < filter->end && range->end > filter->start)) &&
	       lazy->tick - range->tick >= filter->min_age && range->fate >= filter->min_fate &&
	       (!filter->files_only || is_file(&range->likeness));
}

static unsigned collect(struct lazy *lazy, const struct filter *filter, unsigned most)
{
	uint64_t bytes = 0;
	unsigned count = 0;

	for (struct range *range = lazy->held.oldest; range && count < most; range = range->newer) {
		if (!selects(lazy, filter, range))
			continue;
		bytes += range_length(range);
		if (count && bytes > BATCH_BYTES)
			break;
		lazy->batch[count++] = range;
	}
	return count;
}

/* A Shell sort, because qsort() may call malloc. */
static void sort_by_address(struct range **ranges, unsigned count)
{
	static const unsigned gaps[] = { 57, 23, 10, 4, 1 };

	for (size_t g = 0; g < ARRAY_SIZE(gaps); g++) {
		for (unsigned i = gaps[g]; i < count; i++) {
			struct range *moving = ranges[i];
			unsigned at = i;

			for (; at >= gaps[g] && ranges[at - gaps[g]]->start > moving->start;
			     at -= gaps[g])
				ranges[at] = ranges[at - gaps[g]];
			ranges[at] = moving;
		}
	}
}

/* Returns the number of runs of neighbours. `plain` is cleared if any is of an unusual kind. */
static unsigned merge(struct lazy *lazy, unsigned count, bool *plain)
{
	unsigned runs = 0;

	for (unsigned i = 0; i < count; i++) {
		const struct range *range = lazy->batch[i];

		if (!i || lazy->batch[i - 1]->end != range->start)
			lazy->runs[runs++] = (struct iovec){ (void *)range->start, 0 };
		lazy->runs[runs - 1].iov_len += range_length(range);
		if (range->fate == FATE_PROMPT)
			*plain = false;
	}
	return runs;
}

static unsigned unmap_batch(struct lazy *lazy, unsigned count)
{
	unsigned runs, next = 0, released = 0;
	bool plain = true;

	sort_by_address(lazy->batch, count);
	runs = merge(lazy, count, &plain);
	/* Each munmap flushes unless its range is already empty. */
	if (runs > 1 && plain)
		os_discard_ranges(lazy->runs, runs);

	for (const struct iovec *run = lazy->runs; run < lazy->runs + runs; run++) {
		uintptr_t end = (uintptr_t)run->iov_base + run->iov_len;
		long error = os_syscall(SYS_munmap, run->iov_base, run->iov_len);

		for (; next < count && lazy->batch[next]->end <= end; next++) {
			if (error) {
				/* To the back of the queue, for the reclaimer to try again. */
				pool_move(lazy, lazy->batch[next], RANGE_HELD);
			} else {
				table_remove(lazy, lazy->batch[next]);
				released++;
			}
		}
	}
	return released;
}

unsigned release_batch(struct lazy *lazy, const struct filter *filter)
{
	unsigned released;
	uint64_t signals;

	if (!collect(lazy, filter, 1))
		return 0;
	signals = gate_enter(lazy);
	released = unmap_batch(lazy, collect(lazy, filter, BATCH_RANGES));
	gate_exit(lazy, signals);
	if (released)
		lazy_count(COUNT_BATCHES, 1);
	return released;
}

void release_all(struct lazy *lazy, const struct filter *filter)
{
	while (release_batch(lazy, filter))
		;
}

static bool over_limit(struct lazy *lazy)
{
	return lazy->held.count > MAX_HELD || lazy->held.bytes + lazy->lent > lazy->hold ||
	       headroom_objection(lazy);
}

void release_excess(struct lazy *lazy)
{
	static const struct filter any, prompt = { .min_fate = FATE_PROMPT };
	uint64_t bytes;

	if (unlikely(lazy->owes_release)) {
		lazy->owes_release = false;
		release_all(lazy, &prompt);
	}
	while (lazy->held.count && unlikely(over_limit(lazy)) && release_batch(lazy, &any))
		;
	bytes = lazy->held.bytes + lazy->pending.bytes;
	if (unlikely(bytes > lazy->peak)) {
		lazy_count(COUNT_PEAK_HELD, bytes - lazy->peak);
		lazy->peak = bytes;
	}
}

int lazy_flush(void)
{
	struct lazy *lazy = lazy_get();
	bool kept;

	if (!lazy)
		return 0;
	if (!lazy_lock(lazy, PATIENCE_LONG))
		return -EAGAIN;
	release_all(lazy, &(struct filter){ 0 });
	kept = lazy->held.count;
	lazy_unlock(lazy);
	return kept ? -EAGAIN : 0;
}

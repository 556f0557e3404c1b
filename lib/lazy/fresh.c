/* SPDX-License-Identifier: MIT */
/*
 * Where freed ranges may not be reused, a churn of small mappings still need not cost a system call
 * each: map a stretch of addresses, and deal it out. What is left of the stretch is a held range
 * like any other, so it makes way and ages out, but nobody has ever touched it.
 */
#include "lazy/state.h"

#define STRETCH_PAGES 128
#define LARGEST_PAGES 16

/* Frees in the pool that show a churn. */
#define CHURN 16

/* From the top, as the kernel would. */
static uintptr_t deal(struct lazy *lazy, size_t length, const struct likeness *likeness)
{
	struct range *range = lazy->fresh;
	uintptr_t start;

	if (!range || range_length(range) < length || range->likeness.flags != likeness->flags)
		return 0;
	start = range->end - length;
	if (!table_split(lazy, start))
		return 0;
	pool_move(lazy, table_first(lazy, start, start + length), RANGE_LIVE);
	return start;
}

static uintptr_t deal_from_new(struct lazy *lazy, size_t length, const struct likeness *likeness)
{
	size_t size = STRETCH_PAGES * lazy->page_size;
	long stretch =
		os_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, likeness->flags, -1);
	struct range *range = NULL;
	uintptr_t start = 0;

	if (os_failed(stretch))
		return 0;
	if (lazy_lock(lazy, PATIENCE_SHORT)) {
		range = table_track(lazy, stretch, stretch + size, FATE_BATCH, likeness);
		if (range) {
			pool_hold(lazy, range);
			lazy->fresh = range;
			start = deal(lazy, length, likeness);
		}
		release_excess(lazy);
		lazy_unlock(lazy);
	}
	if (!range)
		os_syscall(SYS_munmap, stretch, size);
	return start;
}

uintptr_t fresh_map(struct lazy *lazy, size_t length, const struct likeness *likeness)
{
	uintptr_t start;
	bool worth_more;

	if (length > LARGEST_PAGES * lazy->page_size || (likeness->flags & MAP_POPULATE) ||
	    !lazy_lock(lazy, PATIENCE_SHORT))
		return 0;
	start = deal(lazy, length, likeness);
	worth_more = lazy->held.count >= CHURN && STRETCH_PAGES * lazy->page_size <= lazy->hold / 4;
	lazy_unlock(lazy);
	return !start && worth_more ? deal_from_new(lazy, length, likeness) : start;
}

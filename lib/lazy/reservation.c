/* SPDX-License-Identifier: MIT */
#include "lazy/reservation.h"

#include "heap/allowance.h"
#include "heap/zero.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

/* Until this many wait to be closed, or half of what may be held, a request gets a new mapping. */
#define DUE 32

/* The last words of a key. */
enum {
	LENGTH = 2,
	IS_OPEN
};

static int flags_of(const struct usage *usage)
{
	return (int)(usage->key.words[0] >> 8);
}

static void close_run(struct extent *first, const struct extent *last)
{
	if (os_syscall(SYS_mprotect, first->range.start, last->range.end - first->range.start,
		       PROT_NONE))
		return;
	for (; first != last->next; first = first->next)
		first->usage.key.words[IS_OPEN] = false;
}

/* Those that are closed already join their neighbours' runs. */
static void close_all(struct heap *heap)
{
	struct extent *first = NULL, *last = NULL;

	for (struct extent *held = heap_held(heap)->first; held; held = held->next) {
		if (first &&
		    (!held->usage.is_reservation || held->range.start != held->prev->range.end)) {
			close_run(first, last);
			first = NULL;
		}
		if (held->usage.is_reservation && held->usage.key.words[IS_OPEN]) {
			first = first ?: held;
			last = held;
		}
	}
	if (first)
		close_run(first, last);
}

static bool is_time_to_close(struct heap *heap, const struct reuse_key *wanted)
{
	uint64_t count = 0, bytes = 0;
	bool is_old = false;

	for (const struct extent *held = heap_held(heap)->first; held; held = held->next) {
		if (memcmp(&held->usage.key, wanted, IS_OPEN * sizeof(*wanted->words)) != 0)
			continue;
		if (!held->usage.key.words[IS_OPEN])
			return false;
		count++;
		bytes += range_length(held->usage.kept);
		is_old |= heap_age_of(heap, held) > 0;
	}
	return is_old || count >= DUE || bytes >= heaps_allowance() / 2;
}

struct extent *reservation_take(struct visit *visit, struct heap_request *request,
				struct place *place)
{
	struct extent *extent;
	struct usage usage;

	request->key.words[LENGTH] = request->length;
	if (is_time_to_close(visit->heap, &request->key))
		close_all(visit->heap);
	extent = heaps_take(visit, request, -1, place);
	if (!extent)
		return NULL;
	usage = extent->usage;
	usage.is_reservation = true;
	usage.owned = extent->range;
	heap_set_usage(visit->heap, extent, &usage);
	heaps_saw_take(visit, range_length(usage.kept), 0);
	return extent;
}

/*
 * To the kernel, a part that was once open stays a mapping of its own, and mremap() fails across
 * two. So what is closed is mapped anew, which also drops its pages.
 */
static void renew(const struct usage *usage, struct range range)
{
	if (!range_length(range) ||
	    os_failed(os_syscall(SYS_mmap, range.start, range_length(range), PROT_NONE,
				 flags_of(usage) | MAP_FIXED, -1)))
		return;
	if (usage->has_advice)
		os_syscall(SYS_madvise, range.start, range_length(range), MADV_DONTFORK);
}

static void renew_closed(const struct usage *usage, struct range range)
{
	struct range open = usage->open;

	if (!range_length(open))
		open = (struct range){ range.end, range.end };
	if (range_length(usage->kept) && !range_equal(usage->kept, open)) {
		renew(usage, (struct range){ range.start, open.start });
		renew(usage, (struct range){ open.end, range.end });
	}
}

static void unmap_end(struct heap *heap, struct range end)
{
	if (!range_length(end))
		return;
	os_syscall(SYS_munmap, end.start, range_length(end));
	heap_saw_unmapped(heap, end);
}

static void settle(struct heap *heap, struct extent *extent)
{
	struct usage usage = extent->usage;
	struct range whole = extent->range;

	heap_set_usage(heap, extent,
		       &(struct usage){ .serial = usage.serial,
					.policy = POLICY_BATCH,
					.reused = usage.reused });
	renew_closed(&usage, usage.owned);
	unmap_end(heap, (struct range){ whole.start, usage.owned.start });
	unmap_end(heap, (struct range){ usage.owned.end, whole.end });
}

void reservations_settle(struct heap *heap, struct range range, bool only_trimmed)
{
	for (struct extent *extent; (extent = heap_find(heap, range));) {
		struct range part = range_overlap(extent->range, range);

		if (extent->usage.is_reservation &&
		    !(only_trimmed && range_contains(extent->usage.owned, part)))
			settle(heap, extent);
		range.start = part.end;
	}
}

static struct extent *find(struct visit *visit, struct range range)
{
	struct extent *extent = visit->heap ? heap_find(visit->heap, range) : NULL;

	return extent && extent->usage.is_reservation && range_contains(extent->usage.owned, range)
		       ? extent
		       : NULL;
}

bool reservation_open(struct visit *visit, struct range range)
{
	struct extent *extent = find(visit, range);
	struct usage usage;
	size_t kept;

	if (!extent)
		return false;
	usage = extent->usage;
	kept = range_length(usage.kept);
	if (range_length(usage.open) &&
	    (range.end < usage.open.start || range.start > usage.open.end))
		return false;
	range = range_hull(range, usage.open);
	if (!range_contains(usage.kept, range)) {
		renew_closed(&usage, extent->range);
		usage.kept = range;
	}
	usage.open = range;
	heap_set_usage(visit->heap, extent, &usage);
	if (range_length(usage.kept) > kept)
		heaps_saw_take(visit, 0, range_length(usage.kept) - kept);
	return true;
}

bool reservation_saw_dontfork(struct visit *visit, struct range range)
{
	struct extent *extent = find(visit, range);

	if (!extent || !range_equal(extent->usage.owned, range))
		return false;
	extent->usage.has_advice = true;
	return true;
}

static bool trim(struct usage *usage, struct range range)
{
	if (range_length(range_overlap(usage->kept, range)))
		return false;
	if (range.start == usage->owned.start)
		usage->owned.start = range.end;
	else if (range.end == usage->owned.end)
		usage->owned.end = range.start;
	else
		return false;
	return true;
}

/* With the lock dropped. The range is the caller's until its munmap() returns. */
static bool make_as_new(struct range whole, struct usage *usage)
{
	struct range open = usage->open;

	if (usage->has_advice &&
	    os_syscall(SYS_madvise, whole.start, range_length(whole), MADV_DOFORK))
		return false;
	/* The program's own call may have failed. */
	if (range_length(open) &&
	    os_syscall(SYS_mprotect, open.start, range_length(open), READ_WRITE))
		return false;
	if (range_length(open))
		usage->zeroed_pages = zero_range(open, flags_of(usage));
	usage->key.words[IS_OPEN] = range_length(open) > 0;
	usage->open = (struct range){ 0 };
	usage->has_advice = false;
	return true;
}

bool reservation_unmap(struct visit *visit, struct range range)
{
	struct extent *extent = find(visit, range);
	struct usage usage;
	struct range whole;

	if (!extent)
		return false;
	if (!range_equal(extent->usage.owned, range))
		return trim(&extent->usage, range);
	if (range_length(extent->usage.kept) > min_u64(heaps_allowance(), BASE_ALLOWANCE))
		return false;
	usage = extent->usage;
	whole = extent->range;
	heap_forget(visit->heap, whole);
	heap_unlock(visit->heap);
	if (!make_as_new(whole, &usage))
		usage = (struct usage){ .policy = POLICY_BATCH };
	heap_lock(visit->heap);
	heap_saw_mapped(visit->heap, whole, &usage);
	extent = heap_find(visit->heap, whole);
	if (extent)
		heap_free(visit->heap, extent);
	else
		unmap_end(visit->heap, whole);
	return true;
}

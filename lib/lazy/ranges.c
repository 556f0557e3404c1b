/* SPDX-License-Identifier: MIT */
#include "lazy/ranges.h"

#include "lazy/discard.h"
#include "lazy/reservation.h"
#include "sys/memory.h"

struct range lazy_pages(uintptr_t address, size_t length)
{
	return range_of_pages(address, length, os_page_size());
}

bool lazy_concerns(enum heap_id id, struct range range)
{
	struct heap *heap = heaps_get(id);

	return heap && heap_may_know(heap, range);
}

/* Returns whether live extents cover the range. A block is never split. */
static bool demote(const struct visit *visit, struct range range, enum free_policy policy)
{
	struct extent *extent;
	bool covered = true;

	while ((extent = heap_find(visit->heap, range))) {
		struct range whole = extent->range;
		struct usage usage = extent->usage;
		/* Further changes could make it any number of the kernel's mappings. */
		bool again = policy == POLICY_BATCH && usage.policy == policy;

		usage.policy = again ? POLICY_SYNC : min_u64(policy, POLICY_SYNC);
		if (extent->usage.policy < usage.policy &&
		    (again || visit->id == BLOCKS || heap_isolate(visit->heap, extent, range)))
			heap_set_usage(visit->heap, extent, &usage);
		covered &= whole.start <= range.start;
		range.start = whole.end;
	}
	return covered && range.start >= range.end;
}

static NOINLINE int restrict_in(enum heap_id id, struct range range, enum free_policy policy)
{
	struct visit visit = heaps_enter(id);
	bool covered = true;

	if (visit.heap && id == MAPPINGS) {
		reservations_settle(visit.heap, range, policy == POLICY_REUSE);
		covered = demote(&visit, range, policy);
		/* A record that has been cut too often is not worth its memory. */
		if (policy == POLICY_UNTRACKED ||
		    (policy && heap_totals(visit.heap).live_count > lazy_config.max_records))
			heap_forget(visit.heap, range);
	} else if (visit.heap) {
		demote(&visit, range, policy);
	}
	heaps_leave(&visit);
	return covered || heaps_release_within(id, range) ? 0 : -ENOMEM;
}

int lazy_restrict(struct range range, enum free_policy policy)
{
	if (policy != POLICY_REUSE && unlikely(lazy_concerns(BLOCKS, range)))
		restrict_in(BLOCKS, range, policy);
	if (policy == POLICY_UNTRACKED)
		discard_cancel(range);
	return unlikely(lazy_concerns(MAPPINGS, range)) ? restrict_in(MAPPINGS, range, policy) : 0;
}

static bool all_are_live(struct heap *heap, struct range range, bool plain)
{
	struct extent *extent;

	for (; heap && (extent = heap_find(heap, range)); range.start = extent->range.end) {
		const struct usage *usage = &extent->usage;
		struct range owned = usage->is_reservation ? usage->owned : extent->range;

		if (!range_contains(
			    owned,
			    (struct range){ range.start, min_u64(range.end, extent->range.end) }) ||
		    (plain && (kind_of(usage) != KIND_WRITABLE || usage->policy > POLICY_LABELLED)))
			return false;
	}
	return range.start >= range.end;
}

static NOINLINE bool is_live(struct range range, bool plain)
{
	struct visit visit = heaps_enter(MAPPINGS);
	bool live = all_are_live(visit.heap, range, plain);

	heaps_leave(&visit);
	return live;
}

bool lazy_is_known(struct range range)
{
	return lazy_concerns(MAPPINGS, range) && is_live(range, false);
}

bool lazy_is_plain(struct range range)
{
	return lazy_concerns(MAPPINGS, range) && is_live(range, true);
}

static NOINLINE bool opens_harmlessly(struct range range)
{
	struct visit visit = heaps_enter(MAPPINGS);
	bool harmless = reservation_open(&visit, range) || all_are_live(visit.heap, range, true);

	heaps_leave(&visit);
	return harmless;
}

int lazy_before_mprotect(uintptr_t address, size_t length, int prot)
{
	struct range range = lazy_pages(address, length);

	if (range.start != address || !length)
		return 0;
	if (prot == (PROT_READ | PROT_WRITE) && unlikely(lazy_concerns(MAPPINGS, range)) &&
	    opens_harmlessly(range))
		return 0;
	return lazy_restrict(range, POLICY_BATCH);
}

/* NumPy asks for huge pages in each large array, and V8 keeps each reservation from children. */
bool lazy_saw_advice(struct range range, int advice)
{
	enum heap_id id = advice == MADV_HUGEPAGE ? BLOCKS : MAPPINGS;
	struct extent *block;
	struct visit visit;
	bool noted;

	if ((advice != MADV_HUGEPAGE && advice != MADV_DONTFORK) || !lazy_concerns(id, range))
		return false;
	visit = heaps_enter(id);
	block = visit.heap && id == BLOCKS ? heap_find(visit.heap, range) : NULL;
	noted = block ? range_contains(block->range, range)
		      : id == MAPPINGS && reservation_saw_dontfork(&visit, range);
	if (block)
		block->usage.has_advice = true;
	heaps_leave(&visit);
	return noted;
}

struct range lazy_find_reused(struct range range)
{
	struct range found = { 0 };
	struct extent *extent;
	struct visit visit;

	if (!lazy_concerns(MAPPINGS, range))
		return found;
	visit = heaps_enter(MAPPINGS);
	while (visit.heap && !found.end && (extent = heap_find(visit.heap, range))) {
		if (extent->usage.reused && kind_of(&extent->usage) != KIND_FILE)
			found = range_overlap(extent->range, range);
		range.start = extent->range.end;
	}
	heaps_leave(&visit);
	return found;
}

bool lazy_flush(enum heap_id id)
{
	if (id == MAPPINGS && heaps_get(id)) {
		struct visit visit = heaps_enter(id);

		if (visit.heap)
			reservations_settle(visit.heap, ALL_ADDRESSES, false);
		heaps_leave(&visit);
	}
	return heaps_flush(id);
}

bool lazy_flush_all(void)
{
	bool blocks = lazy_flush(BLOCKS);

	discard_flush();
	return lazy_flush(MAPPINGS) && blocks;
}

void lazy_turn_off(enum heap_id id, enum lazy_counter reason)
{
	static _Atomic bool flushed[HEAPS];

	heaps_set_reason(id, reason);
	if (!flushed[id])
		flushed[id] = lazy_flush(id);
}

long lazy_retry(long number, const long args[6], long result)
{
	/* madvise says EAGAIN when it is out of mappings. */
	if ((result != -ENOMEM && result != -EAGAIN) ||
	    (!heaps_get(BLOCKS) && !heaps_get(MAPPINGS)))
		return result;
	/* Even if this finds nothing: another thread may have released it since the failure. */
	lazy_flush_all();
	return os_syscall6(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

/* SPDX-License-Identifier: MIT */
#include "heap/state.h"

#include "sys/features.h"
#include "sys/memory.h"

#include <sys/auxv.h>

#define MIN_ZONE GIB
#define ZONES_OF_A_SIZE 5

static long ask_kernel(long number, const long args[6])
{
	return os_syscall6(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

long (*heap_syscall)(long number, const long args[6]) = ask_kernel;

/* The kernel is the judge of what is free, so a gap that somebody else has mapped does no harm. */
static long map_at(struct range range, const struct heap_request *request)
{
	const long args[6] = { (long)range.start, (long)range_length(range),
			       request->prot,	  request->flags | MAP_FIXED_NOREPLACE,
			       request->fd,	  request->file_offset };
	long result = heap_syscall(SYS_mmap, args);

	if (os_failed(result) || result == args[0])
		return os_failed(result) ? result : 0;
	/* Before Linux 4.17 the address is only a hint. */
	heap_syscall(SYS_munmap, (const long[6]){ result, args[1] });
	return -EEXIST;
}

/*
 * The kernel fills the addresses next to the dynamic linker first, so a zone lies some zones below
 * that. A page at its start marks it as taken, for another heap and for a forked child.
 */
static struct range find_zone(void)
{
	const struct heap_request marker = { .flags = MAP_PRIVATE | MAP_ANONYMOUS, .fd = -1 };
	uintptr_t top = (getauxval(AT_BASE) ?: getauxval(AT_RANDOM)) & -(2 * MIB);

	for (uint64_t size = HEAP_MAX_ZONE; size >= MIN_ZONE; size /= 8) {
		for (uint64_t i = ZONES_OF_A_SIZE; i > 1 && size * ZONES_OF_A_SIZE < top / 2; i--) {
			struct range first = range_of_pages(top - i * size, 1, os_page_size());

			if (!map_at(first, &marker))
				return (struct range){ first.start + 2 * MIB, first.start + size };
		}
	}
	return (struct range){ 0 };
}

static void init(void *object)
{
	struct heap *heap = object;

	/* A read first would map the zero page, and replacing that is a shootdown. */
	memset(heap, 0, offsetof(struct heap, runs));
	heap->live.pool = heap->held.pool = heap->gaps.pool = &heap->pool;
	heap->zone = find_zone();
	heap->lowest = heap->zone.start;
	heap->highest = heap->zone.end;
	heap_saw_unmapped(heap, heap->zone);
}

struct heap *heap_create(struct per_process *name)
{
	return per_process_create(name, sizeof(struct heap), init);
}

struct range heap_zone(const struct heap *heap)
{
	return heap->zone;
}

bool heap_may_know(const struct heap *heap, struct range range)
{
	return range.start < heap->highest && range.end > heap->lowest;
}

struct cache *heap_cache(struct heap *heap)
{
	return &heap->cache;
}

struct heap_totals heap_totals(const struct heap *heap)
{
	return (struct heap_totals){ heap->live_bytes, heap->held_bytes + heap->lent_bytes,
				     heap->live_count, heap->held_count, heap->stale_count };
}

uint32_t heap_age_of(const struct heap *heap, const struct extent *extent)
{
	return heap->tick - extent->usage.tick;
}

const struct extents *heap_held(const struct heap *heap)
{
	return &heap->held;
}

void heap_lock(struct heap *heap)
{
	lock_acquire(&heap->lock);
}

void heap_unlock(struct heap *heap)
{
	atomic_store_explicit(&heap->live_count, heap->live.count, memory_order_release);
	atomic_store_explicit(&heap->held_count, heap->held.count, memory_order_release);
	lock_release(&heap->lock);
}

/* Live extents */

static uint64_t live_weight(const struct extent *extent)
{
	const struct usage *usage = &extent->usage;

	return usage->policy == POLICY_REUSE || usage->joins_any ? weight_of(extent->range, usage)
								 : 0;
}

static struct extent *add_live(struct heap *heap, struct range range, const struct usage *usage)
{
	struct extent *extent = extents_add(&heap->live, range, usage);

	if (extent)
		ADD(heap->live_bytes, live_weight(extent));
	return extent;
}

static void delete_live(struct heap *heap, struct extent *extent)
{
	ADD(heap->live_bytes, -live_weight(extent));
	extents_delete(&heap->live, extent);
}

void heap_set_usage(struct heap *heap, struct extent *extent, const struct usage *usage)
{
	uint64_t before = live_weight(extent);

	extent->usage = *usage;
	ADD(heap->live_bytes, live_weight(extent) - before);
}

bool heap_reserve(struct heap *heap)
{
	return extents_reserve(&heap->pool);
}

bool heap_isolate(struct heap *heap, struct extent *extent, struct range range)
{
	if (extents_isolate(&heap->live, extent, range))
		return true;
	delete_live(heap, extent);
	return false;
}

void heap_expire(struct heap *heap)
{
	heap->oldest_serial = next_serial(heap);
}

/* Held extents */

void heap_hold(struct heap *heap, struct range range, const struct usage *usage)
{
	if (!extents_merge(&heap->held, range, usage))
		return;
	ADD(heap->held_bytes, weight_of(range, usage));
	ADD(heap->stale_count, usage->policy != POLICY_REUSE);
}

void heap_unhold(struct heap *heap, struct extent *extent, struct range part)
{
	struct usage usage = extent->usage;
	struct range whole = extent->range;

	extents_delete(&heap->held, extent);
	ADD(heap->held_bytes, -weight_of(whole, &usage));
	ADD(heap->stale_count, -(usage.policy != POLICY_REUSE));
	if (whole.start < part.start)
		heap_hold(heap, (struct range){ whole.start, part.start }, &usage);
	if (part.end < whole.end)
		heap_hold(heap, (struct range){ part.end, whole.end }, &usage);
}

/* It cannot fail, since the live extent's own memory serves for the held one. */
static bool hold_live(struct heap *heap, struct extent *extent)
{
	struct usage usage = extent->usage;
	struct range range = extent->range;

	if (heap->oldest_serial && (int32_t)(usage.serial - heap->oldest_serial) < 0)
		usage.policy = POLICY_BATCH;
	/* Stale extents never merge, so that they can be counted. Blocks always may. */
	if (usage.policy != POLICY_REUSE)
		usage.serial = next_serial(heap);
	else if (usage.joins_any)
		usage.serial = 0;
	usage.reused = false;
	delete_live(heap, extent);
	heap_hold(heap, range, &usage);
	return usage.policy == POLICY_REUSE;
}

bool heap_free(struct heap *heap, struct extent *extent)
{
	if (!extent->usage.keeps_age)
		extent->usage.tick = heap->tick;
	return hold_live(heap, extent);
}

/* The thread caches */

struct extent *heap_find(struct heap *heap, struct range range)
{
	struct extent *extent;

	while ((extent = extents_find(&heap->live, range)) && extent->usage.slot) {
		bool is_free = cache_withdraw(&heap->cache, extent->usage.slot - 1U);

		extent->usage.slot = 0;
		ADD(heap->lent_bytes, -range_length(extent->range));
		if (is_free)
			hold_live(heap, extent);
	}
	return extent;
}

static bool recall(struct heap *heap, unsigned first, unsigned count, bool only_if_free)
{
	bool any = false;

	for (unsigned slot = first; heap->lent_bytes && slot < first + count; slot++) {
		uintptr_t start = cache_peek(&heap->cache, slot, only_if_free);

		if (start)
			heap_find(heap, (struct range){ start, start + 1 });
		any |= start != 0;
	}
	return any;
}

void heap_recall(struct heap *heap)
{
	recall(heap, 0, CACHE_SLOTS, false);
}

void heap_lend(struct heap *heap, struct extent *extent, unsigned tag, uint64_t limit)
{
	unsigned first = cache_own_slots(), slot = first;
	size_t length = range_length(extent->range);

	if (length > CACHE_MAX_LENGTH || heap->lent_bytes + length > limit)
		return;
	while (slot < first + CACHE_WAYS && cache_peek(&heap->cache, slot, false))
		slot++;
	if (slot == first + CACHE_WAYS) {
		slot = first + heap->next_way++ % CACHE_WAYS;
		recall(heap, slot, 1, false);
	}
	/* A free in the cache reads no clock, so the extent ages from now. */
	extent->usage.tick = heap->tick;
	extent->usage.slot = (uint16_t)(slot + 1);
	ADD(heap->lent_bytes, length);
	cache_lend(&heap->cache, slot, extent->range, tag);
}

void heap_tick(struct heap *heap)
{
	heap_lock(heap);
	heap_recall(heap);
	ADD(heap->tick, 1);
	heap_unlock(heap);
}

/* Allocation */

static void unmap_gaps(struct heap *heap, struct range range)
{
	for (const struct extent *gap; (gap = extents_find(&heap->gaps, range));) {
		struct range part = range_overlap(gap->range, range);

		heap_syscall(SYS_munmap,
			     (const long[6]){ (long)part.start, (long)range_length(part) });
		range.start = part.end;
	}
}

/* Maps the gaps of a place, and takes it out of both sets. */
static bool claim(struct heap *heap, struct range range, const struct heap_request *request)
{
	struct range rest = range;

	if (!range_length(range) || !extents_reserve(&heap->pool))
		return false;
	for (const struct extent *gap; (gap = extents_find(&heap->gaps, rest));) {
		struct range part = range_overlap(gap->range, rest);
		long error = map_at(part, request);

		if (error == -EEXIST)
			extents_remove(&heap->gaps, part);
		if (error) {
			unmap_gaps(heap, (struct range){ range.start, part.start });
			return false;
		}
		rest.start = part.end;
	}
	extents_remove(&heap->gaps, range);
	for (struct extent *held; (held = extents_find(&heap->held, range));)
		heap_unhold(heap, held, range);
	return true;
}

/* The kernel may keep it waiting, so the lock is dropped. Meanwhile the range is in no set. */
static struct extent *map_gap(struct heap *heap, struct range gap,
			      const struct heap_request *request, const struct usage *usage)
{
	struct extent *extent;
	long error;

	if (!range_length(gap) || !extents_reserve(&heap->pool))
		return NULL;
	extents_remove(&heap->gaps, gap);
	heap_unlock(heap);
	error = map_at(gap, request);
	heap_lock(heap);
	if (!error) {
		heap_saw_mapped(heap, gap, usage);
		if ((extent = extents_find(&heap->live, gap)))
			return extent;
		heap_syscall(SYS_munmap,
			     (const long[6]){ (long)gap.start, (long)range_length(gap) });
	}
	if (error != -EEXIST && !extents_find(&heap->live, gap))
		heap_saw_unmapped(heap, gap);
	return NULL;
}

struct extent *heap_take(struct heap *heap, const struct heap_request *request, struct place *place)
{
	struct usage usage = { .key = request->key, .joins_any = request->fit == FIT_ANY };

	*place = place_find(&heap->held, &heap->gaps, request);
	if (place->reused < request->length && request->fit < FIT_EXACT &&
	    recall(heap, cache_own_slots(), CACHE_WAYS, true))
		*place = place_find(&heap->held, &heap->gaps, request);
	if (place->reused == request->length && !usage.joins_any)
		usage = place->first->usage;
	else
		usage.serial = next_serial(heap);
	usage.reused = place->reused;
	if (!place->reused)
		return map_gap(heap, place->range, request, &usage);
	return claim(heap, place->range, request) ? add_live(heap, place->range, &usage) : NULL;
}

/* A new mapping would never merge with one that has been moved, so they would pile up. */
static bool grow_into(struct heap *heap, struct range gap)
{
	const long page = (long)os_page_size();
	const long args[6] = { (long)gap.start - page, page, page + (long)range_length(gap) };

	if (!range_length(gap) || !os_feature_allowed(OS_OPTIONAL_CALLS) ||
	    !extents_reserve(&heap->pool) || os_failed(heap_syscall(SYS_mremap, args)))
		return false;
	extents_remove(&heap->gaps, gap);
	return true;
}

bool heap_extend(struct heap *heap, struct extent *extent, const struct heap_request *request,
		 struct place *place)
{
	struct usage usage = extent->usage;
	struct range range = extent->range;

	recall(heap, cache_own_slots(), CACHE_WAYS, true);
	*place = place_at(&heap->held, &heap->gaps, request, range.end);
	if ((place->reused || !grow_into(heap, place->range)) &&
	    !claim(heap, place->range, request))
		return false;
	delete_live(heap, extent);
	add_live(heap, range_hull(range, place->range), &usage);
	return true;
}

/* What others do */

void heap_forget(struct heap *heap, struct range range)
{
	for (struct extent *extent; (extent = heap_find(heap, range));) {
		if (heap_isolate(heap, extent, range))
			delete_live(heap, extent);
	}
}

void heap_saw_mapped(struct heap *heap, struct range range, const struct usage *usage)
{
	heap_forget(heap, range);
	extents_remove(&heap->gaps, range);
	if (!usage || extents_find(&heap->held, range) || !add_live(heap, range, usage))
		return;
	if (range.start < heap->lowest)
		heap->lowest = range.start;
	if (range.end > heap->highest)
		heap->highest = range.end;
}

void heap_saw_unmapped(struct heap *heap, struct range range)
{
	heap_forget(heap, range);
	extents_remove(&heap->gaps, range);
	range = range_overlap(range, heap->zone);
	/* Another thread may have mapped and freed those addresses since. */
	if (range_length(range) && !extents_find(&heap->held, range))
		extents_merge(&heap->gaps, range, &(struct usage){ 0 });
}

/* SPDX-License-Identifier: MIT */
#include "lazy/blocks.h"

#include "sys/log.h"
#include "sys/memory.h"
#include "vm/rules.h"

#include <stdlib.h>

#define BLOCK_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS)
#define MOVED_PIECE (16 * MIB)

struct heap_totals blocks_left_behind;

static struct heap_request request_for(size_t length, size_t alignment, size_t offset)
{
	return (struct heap_request){ length,
				      alignment,
				      offset,
				      FIT_ANY,
				      heaps_key(KIND_WRITABLE, 0),
				      PROT_READ | PROT_WRITE,
				      BLOCK_FLAGS,
				      -1,
				      0 };
}

/* It keeps any amount that lies below a live block, so it may fault less than a limit lets us. */
static bool is_better_left_to_glibc(struct heap *heap, size_t length)
{
	return length < MAX_MMAP_THRESHOLD && heaps_are_outgrown() &&
	       !extents_first_fit(heap_held(heap), length);
}

static NOINLINE struct place take(size_t length, size_t alignment, size_t offset, bool is_new)
{
	struct heap_request request = request_for(length, alignment, offset);
	struct visit visit = heaps_enter(BLOCKS);
	struct place place;

	if (!visit.heap || heap_totals(visit.heap).live_count >= lazy_config.max_records ||
	    (is_new && is_better_left_to_glibc(visit.heap, length)) ||
	    !heaps_take(&visit, &request, is_new ? 0 : -1, &place))
		place = (struct place){ 0 };
	heaps_leave(&visit);
	return place;
}

static void count_reuse(uint64_t bytes)
{
	lazy_count(COUNT_MALLOC_REUSED, 1);
	lazy_count(COUNT_REUSED_PAGES, bytes / os_page_size());
}

struct range blocks_take(size_t length, size_t alignment, size_t offset, struct range *dirty)
{
	struct heap *heap = heaps_create(BLOCKS);
	uintptr_t start =
		heap && alignment == os_page_size() ? cache_take(heap_cache(heap), length, 0) : 0;
	struct place place = { { start, start + length }, { start, start + length }, length, NULL };

	if (!start)
		place = take(length, alignment, offset, true);
	if (place.reused)
		count_reuse(place.reused);
	*dirty = place.dirty;
	return place.range;
}

/* glibc may have resized a block, for a caller that goes round the hooks. It is glibc's then. */
static struct extent *find(struct visit *visit, struct range block)
{
	struct range first = { block.start, block.start + 1 };
	struct extent *extent = visit->heap ? heap_find(visit->heap, first) : NULL;

	if (extent && extent->range.start == block.start)
		return extent->range.end == block.end ? extent : NULL;
	if (!extent && !(visit->heap && extents_find(heap_held(visit->heap), first)))
		return NULL;
	heaps_leave(visit);
	os_log("double free, or realloc after free, of the block at %p", (void *)block.start);
	abort();
}

/* Ends the visit. A block whose pages the program has changed goes to the kernel at once. */
static void free_and_leave(struct visit *visit, struct extent *extent)
{
	struct range block = extent->range;
	struct usage usage = extent->usage;

	/* Huge pages would swell a sparse next owner. */
	if (usage.has_advice &&
	    os_syscall(SYS_madvise, block.start, range_length(block), MADV_NOHUGEPAGE))
		usage.policy = POLICY_SYNC;
	usage.has_advice = false;
	heap_set_usage(visit->heap, extent, &usage);
	visit->changed = true;
	if (heap_free(visit->heap, extent)) {
		lazy_count(COUNT_MALLOC_HELD, 1);
	} else {
		heap_unlock(visit->heap);
		heaps_release_within(BLOCKS, block);
		heap_lock(visit->heap);
	}
	heaps_leave(visit);
}

bool blocks_free(struct range block)
{
	struct heap *heap = heaps_get(BLOCKS);
	struct extent *extent;
	struct visit visit;

	if (!heap)
		return false;
	if (cache_put(heap_cache(heap), block)) {
		lazy_count(COUNT_MALLOC_HELD, 1);
		return true;
	}
	visit = heaps_enter(BLOCKS);
	extent = find(&visit, block);
	if (extent)
		free_and_leave(&visit, extent);
	else
		heaps_leave(&visit);
	return extent;
}

static bool remap(uintptr_t from, size_t length, struct range to)
{
	const long args[6] = { (long)from, (long)length, (long)range_length(to),
			       MREMAP_MAYMOVE | MREMAP_FIXED, (long)to.start };
	long result =
		os_feature_allowed(OS_OPTIONAL_CALLS) ? heap_syscall(SYS_mremap, args) : -ENOSYS;

	if (!os_failed(result))
		return true;
	/* The kernel may have unmapped the target before it failed. */
	result = heap_syscall(SYS_mmap, (const long[6]){ args[4], args[2], PROT_READ | PROT_WRITE,
							 BLOCK_FLAGS | MAP_FIXED_NOREPLACE, -1 });
	if (os_failed(result) && result != -EEXIST) {
		os_log("realloc: cannot map %p again: %s", (void *)to.start,
		       os_error_text((int)-result));
		abort();
	}
	return false;
}

/* As glibc moves a mapped block: with no faults, no second copy, and a sparse one left sparse. */
static void move_pages(struct range from, struct range to)
{
	if (remap(from.start, range_length(from), to))
		return;
	/* A call that also grows fails across two of the kernel's mappings, so a copy joins those.
	 */
	for (size_t done = 0, size; done < range_length(from); done += size) {
		size = min_u64(MOVED_PIECE, range_length(from) - done);
		if (remap(from.start + done, size,
			  (struct range){ to.start + done,
					  to.start + done + size + os_page_size() }))
			continue;
		memcpy((void *)(to.start + done), (void *)(from.start + done), size);
		heap_syscall(SYS_munmap, (const long[6]){ (long)(from.start + done), (long)size });
	}
}

static struct range move(struct range block, struct usage usage, size_t length)
{
	struct place place = take(length, os_page_size(), 0, false);
	struct extent *extent;
	struct visit visit;

	if (!range_length(place.range))
		return block;
	/* A copy to pages that are there takes less time than the faults of the new part. */
	if (place.reused >= range_length(block) && usage.policy == POLICY_REUSE) {
		memcpy((void *)place.range.start, (void *)block.start, range_length(block));
		count_reuse(place.reused);
		blocks_free(block);
		return place.range;
	}
	move_pages(block, place.range);
	visit = heaps_enter(BLOCKS);
	if (visit.heap && (extent = heap_find(visit.heap, place.range))) {
		/* The program's changes have moved along. */
		heap_set_usage(visit.heap, extent, &usage);
		heap_saw_unmapped(visit.heap, block);
	}
	heaps_leave(&visit);
	return place.range;
}

bool blocks_resize(struct range *block, size_t length)
{
	struct heap_request more = request_for(length - range_length(*block), os_page_size(), 0);
	struct range resized = { block->start, block->start + length };
	struct visit visit = heaps_enter(BLOCKS);
	struct extent *extent = find(&visit, *block);
	struct usage usage = extent ? extent->usage : (struct usage){ 0 };
	struct place place;

	if (extent && resized.end < block->end && heap_reserve(visit.heap)) {
		heap_isolate(visit.heap, extent, (struct range){ resized.end, block->end });
		free_and_leave(&visit, extent);
		*block = resized;
		return true;
	}
	if (extent && resized.end > block->end && heap_extend(visit.heap, extent, &more, &place)) {
		heaps_saw_take(&visit, place.reused, more.length - place.reused);
		*block = resized;
	}
	heaps_leave(&visit);
	if (extent && resized.end > block->end)
		*block = move(*block, usage, length);
	return extent;
}

struct heap_totals blocks_in_use(void)
{
	struct heap_totals totals = { 0 };

	if (heaps_get(BLOCKS)) {
		struct visit visit = heaps_enter(BLOCKS);

		if (visit.heap)
			heap_recall(visit.heap);
		heaps_leave(&visit);
		totals = visit.heap ? heap_totals(visit.heap) : totals;
	}
	totals.live += blocks_left_behind.live;
	totals.live_count += blocks_left_behind.live_count;
	return totals;
}

/* SPDX-License-Identifier: MIT */
#include "intercept/malloc.h"

#include "heap/zero.h"
#include "intercept/chunk.h"
#include "intercept/far/blocks.h"
#include "intercept/far/private.h"
#include "intercept/far/process.h"
#include "intercept/glibc.h"
#include "intercept/inline/scan.h"
#include "intercept/next.h"
#include "intercept/symbols.h"
#include "lazy/blocks.h"
#include "lazy/ranges.h"
#include "sys/memory.h"
#include "vm/rules.h"

#include <malloc.h>
#include <stdlib.h>

#define SMALLEST (WITH_FAR ? FAR_THRESHOLD : MIN_BLOCK)

NEXT(mallopt);
NEXT(malloc_trim);
NEXT(mallinfo);
NEXT(mallinfo2);

static void first_free(void *block);

/* Set by the first call, which comes before any second thread. */
static struct {
	void *(*malloc)(size_t size);
	void (*free)(void *block);
	void *(*calloc)(size_t count, size_t each);
	void *(*realloc)(void *block, size_t size);
	void *(*memalign)(size_t alignment, size_t size);
	void *(*aligned_alloc)(size_t alignment, size_t size);
	int (*posix_memalign)(void **result, size_t alignment, size_t size);
	size_t (*malloc_usable_size)(void *block);
} next = { .free = first_free };

static _Atomic enum {
	OFF,
	UNTRIED,
	ON
} state;

/* Where our blocks may be. At first, no address is near it. */
static _Atomic uintptr_t zone = INTPTR_MAX;

/* The thread takes the slow path when it has asked for this much, and so for any large block. */
static THREAD_LOCAL size_t countdown;

/* False in a call that dlsym() makes meanwhile, which it can do without. */
static NOINLINE bool find_next(void)
{
	static bool finding;

	if (finding)
		return false;
	finding = true;
	next.calloc = next_lookup("calloc");
	next.realloc = next_lookup("realloc");
	next.memalign = next_lookup("memalign");
	next.aligned_alloc = next_lookup("aligned_alloc");
	next.posix_memalign = next_lookup("posix_memalign");
	next.malloc_usable_size = next_lookup("malloc_usable_size");
	next.free = next_lookup("free");
	next.malloc = next_lookup("malloc");
	return true;
}

static bool has_next(void)
{
	return likely(next.malloc) || find_next();
}

static void first_free(void *block)
{
	if (block && has_next())
		next.free(block);
}

static void turn_off(void)
{
	if (!WITH_FAR)
		lazy_turn_off(BLOCKS, PASS_KIND);
}

void malloc_init(void)
{
	if (!has_next() || (void *)next.malloc != symbols_find(symbols_libc(), "malloc") ||
	    (void *)next.free != symbols_find(symbols_libc(), "free")) {
		lazy_count(COUNT_OTHER_MALLOC, 1);
		return;
	}
	if (glibc_is_tuned() || !lazy_config.reuse)
		turn_off();
	state = UNTRIED;
}

static ALWAYS_INLINE bool is_private(void)
{
	return WITH_FAR && unlikely(heap_is_private);
}

static ALWAYS_INLINE bool is_small(size_t size)
{
	if (unlikely(size >= countdown) || is_private())
		return false;
	countdown -= size;
	return true;
}

static ALWAYS_INLINE bool may_be_ours(const void *block)
{
	return unlikely((uintptr_t)block - atomic_load_explicit(&zone, memory_order_relaxed) <
			HEAP_MAX_ZONE);
}

/* Allocation */

static bool takes_blocks(void)
{
	if (state == OFF || (WITH_FAR ? !far_prepare_blocks() : heaps_pass_reason(BLOCKS)))
		return false;
	if (state == UNTRIED)
		state = chunk_learn(next.malloc, next.free) ? ON : OFF;
	return state == ON;
}

static void *take(size_t size, size_t alignment, bool zero)
{
	/* Far memory keeps the header out of the block's own pages, so that they can be pinned. */
	size_t offset = WITH_FAR ? os_page_size()
				 : max_u64(CHUNK_HEADER, min_u64(alignment, os_page_size()));
	size_t length = chunk_length(offset, size);
	struct range pages = { 0 }, dirty;

	if (length && alignment <= os_page_size())
		pages = blocks_take(length, os_page_size(), 0, &dirty);
	else if (length && alignment <= GIB)
		pages = blocks_take(length, alignment, offset, &dirty);
	if (!pages.start)
		return NULL;
	if (!may_be_ours((void *)pages.start))
		zone = heap_zone(heaps_get(BLOCKS)).start;
	zero &= range_length(dirty) > 0;
	if (zero && WITH_FAR)
		far_zero(dirty);
	else if (zero)
		zero_range(dirty, MAP_PRIVATE | MAP_ANONYMOUS);
	return chunk_make(pages, offset);
}

/* A block of ours, or NULL to leave the request to the next library. */
static NOINLINE void *allocate(size_t size, size_t alignment, bool zero)
{
	int saved = errno;
	void *block = NULL;

	if (size >= SMALLEST && is_power_of_two(alignment) && takes_blocks())
		block = take(size, alignment, zero);
	if (block && !WITH_FAR)
		glibc_make_way(NEXT_FUNCTION(malloc_trim));
	if (size < SMALLEST)
		countdown = SMALLEST;
	errno = saved;
	return block;
}

/* After a failure. Returns whether another try may do better. */
static NOINLINE bool make_room(void)
{
	bool held = heaps_held();

	if (held)
		lazy_flush_all();
	return held;
}

static void *allocate_privately(size_t size, size_t alignment, bool zero)
{
	void *block = WITH_FAR ? private_allocate(alignment, size) : api_null(-ENOMEM);

	return block && zero ? memset(block, 0, size) : block;
}

static void *ask_next(size_t size, bool zero)
{
	return glibc_saw_block(zero ? next.calloc(1, size) : next.malloc(size), size);
}

static NOINLINE void *slow_malloc(size_t size, bool zero)
{
	void *block;

	if (is_private() || !has_next())
		return allocate_privately(size, 1, zero);
	block = allocate(size, 1, zero) ?: ask_next(size, zero);
	if (!block && make_room())
		block = ask_next(size, zero);
	return block;
}

HOOK void *malloc(size_t size)
{
	return is_small(size) ? next.malloc(size) : slow_malloc(size, false);
}

HOOK void *calloc(size_t count, size_t each)
{
	size_t size;

	if (__builtin_mul_overflow(count, each, &size))
		return api_null(-ENOMEM);
	return is_small(size) ? next.calloc(count, each) : slow_malloc(size, true);
}

static NOINLINE void *slow_aligned(void *(**function)(size_t, size_t), size_t alignment,
				   size_t size)
{
	void *block;

	if (is_private() || !has_next())
		return allocate_privately(size, alignment, false);
	block = allocate(size, alignment, false)
			?: glibc_saw_block((*function)(alignment, size), size);
	if (!block && make_room())
		block = (*function)(alignment, size);
	return block;
}

HOOK void *memalign(size_t alignment, size_t size)
{
	return is_small(size) ? next.memalign(alignment, size)
			      : slow_aligned(&next.memalign, alignment, size);
}

HOOK void *aligned_alloc(size_t alignment, size_t size)
{
	return is_small(size) ? next.aligned_alloc(alignment, size)
			      : slow_aligned(&next.aligned_alloc, alignment, size);
}

HOOK int posix_memalign(void **result, size_t alignment, size_t size)
{
	void *block = NULL;
	int error;

	if (is_small(size))
		return next.posix_memalign(result, alignment, size);
	if (is_private() || !has_next()) {
		block = allocate_privately(size, alignment, false);
		if (!block)
			return ENOMEM;
	} else if (alignment >= sizeof(void *)) {
		block = allocate(size, alignment, false);
	}
	if (block) {
		*result = block;
		return 0;
	}
	error = next.posix_memalign(result, alignment, size);
	if (error == ENOMEM && make_room())
		error = next.posix_memalign(result, alignment, size);
	glibc_saw_block(error ? NULL : *result, size);
	return error;
}

/* Freeing */

/* Empty if it is glibc's to deal with. A watcher of munmap() must see glibc make that call. */
static struct range pages_of(const void *block)
{
	if (!may_be_ours(block) || (!WITH_FAR && heaps_lasting_reason(BLOCKS)))
		return (struct range){ 0 };
	if (WITH_FAR)
		far_prepare_blocks();
	return chunk_pages(block);
}

static NOINLINE void slow_free(void *block)
{
	struct range pages = pages_of(block);
	int saved = errno;

	/* glibc would surely unmap this one, and code that gives pages to a pipe may rely on that.
	 */
	if (!WITH_FAR && range_length(pages) >= MAX_MMAP_THRESHOLD)
		scan_once();
	if (pages.start && blocks_free(pages))
		glibc_raise_thresholds(range_length(pages), next.malloc, next.free);
	else
		next.free(block);
	errno = saved;
}

HOOK void free(void *block)
{
	if (WITH_FAR &&
	    unlikely((uintptr_t)block - far_fenced_blocks.start < range_length(far_fenced_blocks)))
		return;
	if (may_be_ours(block))
		slow_free(block);
	else if (WITH_FAR && unlikely(private_size_of(block)))
		private_free(block);
	else if (!is_private())
		next.free(block);
}

static void *move(void *block, size_t old_size, void *moved, size_t size)
{
	if (moved) {
		memcpy(moved, block, min_u64(old_size, size));
		free(block);
	}
	return moved;
}

/* NULL leaves it to glibc, which can remap one of ours as well. */
static void *resize(void *block, struct range pages, size_t size)
{
	size_t offset = (uintptr_t)block - pages.start, length = chunk_length(offset, size);
	int saved = errno;

	if (length && length != range_length(pages))
		blocks_resize(&pages, length);
	errno = saved;
	return length == range_length(pages) ? chunk_make(pages, offset) : NULL;
}

static NOINLINE void *slow_realloc(void *block, size_t size)
{
	size_t old_size = WITH_FAR ? private_size_of(block) : 0;
	struct range pages = pages_of(block);
	void *moved = NULL;

	if (!block)
		return slow_malloc(size, false);
	if (!has_next())
		return api_null(-ENOMEM);
	if (!size && (old_size || pages.start)) {
		free(block);
		return NULL;
	}
	if (pages.start && size >= SMALLEST && (moved = resize(block, pages, size)))
		return moved;
	if (old_size || is_private() || (pages.start && (WITH_FAR || size < SMALLEST)))
		return move(block, old_size ?: next.malloc_usable_size(block), malloc(size ?: 1),
			    size);
	/* A large block of glibc's stays so, since it is remapped with no copy. */
	if (size < SMALLEST ||
	    (state != OFF && (old_size = next.malloc_usable_size(block)) < SMALLEST))
		moved = move(block, old_size, allocate(size, 1, false), size);
	moved = moved ?: glibc_saw_block(next.realloc(block, size), size);
	if (!moved && size && make_room())
		moved = next.realloc(block, size);
	return moved;
}

HOOK void *realloc(void *block, size_t size)
{
	return may_be_ours(block) || (WITH_FAR && private_size_of(block)) || !is_small(size)
		       ? slow_realloc(block, size)
		       : next.realloc(block, size);
}

/* The calls on malloc as a whole */

HOOK int mallopt(int parameter, int value)
{
	if (parameter < 0 && parameter != M_ARENA_MAX && parameter != M_ARENA_TEST)
		turn_off();
	return NEXT_FUNCTION(mallopt)(parameter, value);
}

HOOK int malloc_trim(size_t pad)
{
	bool held = make_room();

	return NEXT_FUNCTION(malloc_trim)(pad) || held;
}

/* glibc subtracts each block of ours that it frees itself, so those stay in our part of the sum. */
#define MALLINFO(name) \
	HOOK struct name name(void) \
	{ \
		struct name (*function)(void) = next_function(&next_##name); \
		struct heap_totals ours = blocks_in_use(); \
		struct name info = function(); \
\
		info.hblks += ours.live_count; \
		info.hblkhd += ours.live; \
		return info; \
	}

MALLINFO(mallinfo)
#if __GLIBC_PREREQ(2, 33)
MALLINFO(mallinfo2)
#endif

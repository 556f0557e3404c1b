/* SPDX-License-Identifier: MIT */
/* The public calls for blocks. One that the page heap does not serve is a mapping of the kernel's.
 */
#include "heap/zero.h"
#include "lazy/blocks.h"
#include "lazy/discard.h"
#include "lazy/ranges.h"
#include "lazy/readers.h"
#include "sys/memory.h"

#include <ecotlb/lazy.h>

#define BLOCK_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS)
/* So that a size and an alignment can be added. */
#define MAX_SIZE (SIZE_MAX / 4)

static struct range range_of(const void *block, size_t size)
{
	return (struct range){ (uintptr_t)block,
			       (uintptr_t)block + round_up(size, os_page_size()) };
}

static bool is_block(const void *block, size_t size)
{
	return block && (uintptr_t)block % os_page_size() == 0 && size && size <= MAX_SIZE;
}

/* Or a discard that is still to come would wipe the next owner's bytes. */
static int take_back(struct range range)
{
	int error = readers_wait_within(range);

	if (!error)
		discard_cancel(range);
	return error;
}

static void *map_aligned(size_t length, size_t alignment)
{
	size_t spare = alignment - os_page_size();
	long mapped =
		lazy_syscall(SYS_mmap, (const long[6]){ 0, (long)(length + spare),
							PROT_READ | PROT_WRITE, BLOCK_FLAGS, -1 });
	uintptr_t start = round_up(mapped, alignment);
	size_t before = start - (uintptr_t)mapped;

	if (os_failed(mapped))
		return api_null((int)mapped);
	if (before)
		os_syscall(SYS_munmap, mapped, before);
	if (before < spare)
		os_syscall(SYS_munmap, start + length, spare - before);
	return (void *)start;
}

void *ecotlb_block_alloc(size_t size, size_t alignment, unsigned flags)
{
	struct range block = { 0 }, dirty;

	if (!size || (alignment && !is_power_of_two(alignment)) || flags & ~ECOTLB_ZEROED)
		return api_null(-EINVAL);
	if (size > MAX_SIZE || alignment > MAX_SIZE)
		return api_null(-ENOMEM);
	size = round_up(size, os_page_size());
	alignment = max_u64(alignment, os_page_size());
	if (lazy_config.reuse && !heaps_pass_reason(BLOCKS) && size + alignment < HEAP_MAX_ZONE)
		block = blocks_take(size, alignment, 0, &dirty);
	if (!range_length(block))
		return map_aligned(size, alignment);
	if (flags && range_length(dirty))
		zero_range(dirty, BLOCK_FLAGS);
	return (void *)block.start;
}

void *ecotlb_block_resize(void *block, size_t size, size_t new_size)
{
	struct range range = range_of(block, size);
	size_t length = round_up(new_size, os_page_size());
	void *copy;
	int error;

	if (!is_block(block, size) || !new_size)
		return api_null(-EINVAL);
	if (new_size > MAX_SIZE)
		return api_null(-ENOMEM);
	if ((error = take_back(range)))
		return api_null(error);
	if (length == range_length(range))
		return block;
	if (length < HEAP_MAX_ZONE && blocks_resize(&range, length) &&
	    range_length(range) == length)
		return (void *)range.start;
	copy = ecotlb_block_alloc(length, 0, 0);
	if (copy) {
		memcpy(copy, block, min_u64(size, new_size));
		ecotlb_block_free(block, size);
	}
	return copy;
}

int ecotlb_block_free(void *block, size_t size)
{
	struct range range = range_of(block, size);
	int error = is_block(block, size) ? take_back(range) : -EINVAL;

	if (error || blocks_free(range))
		return api_result(error);
	lazy_count(PASS_UNKNOWN, 1);
	return api_result((int)lazy_syscall(
		SYS_munmap, (const long[6]){ (long)range.start, (long)range_length(range) }));
}

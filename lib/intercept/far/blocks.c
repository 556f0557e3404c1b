/* SPDX-License-Identifier: MIT */
#include "intercept/far/blocks.h"

#include "intercept/far/mappings.h"
#include "intercept/far/private.h"
#include "intercept/far/process.h"
#include "intercept/next.h"
#include "lazy/heaps.h"
#include "sys/memory.h"

#include <dlfcn.h>
#include <malloc.h>

#define MOST_HELD (256 * MIB)
#define LARGEST_CLEARED (32 * MIB) /* as in glibc, a larger calloc() is left untouched */

NEXT(malloc_usable_size);

/* The pager takes no lock of the heap's, so this may wait for it with one held. */
static long change_zone(long number, const long args[6])
{
	long result = 0;

	if (number == SYS_mmap ? far_mmap(args, args[2] ? 0 : SIZE_MAX, &result)
			       : far_call(vm_decode(number, args), args, &result))
		return result;
	return os_syscall6(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

void far_blocks_init(uint64_t budget)
{
	heap_syscall = change_zone;
	lazy_config.limit = lazy_config.alone_limit = lazy_config.hold =
		min_u64(budget / 2, MOST_HELD);
	lazy_config.max_records = UINT32_MAX;
}

/* A page that has been evicted would be fetched for nothing, so only later blocks are reused. */
bool far_prepare_blocks(void)
{
	static _Atomic uint64_t generation;
	struct visit visit;

	if (!far_started())
		return false;
	if (generation == far_generation())
		return true;
	generation = far_generation();
	visit = heaps_enter(BLOCKS);
	if (visit.heap)
		heap_expire(visit.heap);
	heaps_leave(&visit);
	heaps_flush(BLOCKS);
	return true;
}

void far_zero(struct range range)
{
	const long args[6] = { (long)range.start, (long)range_length(range), MADV_DONTNEED };

	if (range_length(range) <= LARGEST_CLEARED || change_zone(SYS_madvise, args))
		memset((void *)range.start, 0, range_length(range));
}

bool malloc_is_hidden(void)
{
	/* By its effect: a program that is not position-independent has a stub with that name. */
	void *(*volatile allocate)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
	bool hidden;

	heap_is_private = true;
	hidden = !private_size_of(allocate(1));
	heap_is_private = false;
	return hidden;
}

HOOK size_t malloc_usable_size(void *block)
{
	return private_size_of(block) ?: NEXT_FUNCTION(malloc_usable_size)(block);
}

HOOK void *valloc(size_t size)
{
	return memalign(os_page_size(), size);
}

HOOK void *pvalloc(size_t size)
{
	return valloc(max_u64(size, round_up(size, os_page_size())));
}

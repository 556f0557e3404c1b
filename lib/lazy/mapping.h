/* SPDX-License-Identifier: MIT */
/*
 * The mapping calls. Only what the heap has handed out is ever deferred. Whatever is in doubt goes
 * to the kernel with its arguments unchanged. A `direct` call goes there in any case.
 */
#ifndef ECOTLB_LAZY_MAPPING_H
#define ECOTLB_LAZY_MAPPING_H

#include "lazy/ranges.h"

/* Returns the result, or 0 if the kernel is to make the mapping. */
long lazy_before_mmap(const long args[6], bool direct);
void lazy_after_mmap(const long args[6], bool direct, long result);

static ALWAYS_INLINE long lazy_mmap(const long args[6], bool direct)
{
	long result = lazy_before_mmap(args, direct);

	if (!result) {
		result = lazy_syscall(SYS_mmap, args);
		lazy_after_mmap(args, direct, result);
	}
	return result;
}

/* Returns the result, or 1 if the kernel is to unmap the range. */
long lazy_before_munmap(uintptr_t address, size_t length, bool direct);
void lazy_after_munmap(uintptr_t address, size_t length);

static ALWAYS_INLINE long lazy_munmap(uintptr_t address, size_t length, bool direct)
{
	long result = lazy_before_munmap(address, length, direct);

	if (result > 0) {
		result = lazy_syscall(SYS_munmap, (const long[6]){ (long)address, (long)length });
		if (!result)
			lazy_after_munmap(address, length);
	}
	return result;
}

long lazy_mremap(const long args[6]);

/* Does the work of a discarding madvise() with no flush: COUNT_IN_PLACE, or the reason why not. */
enum lazy_counter lazy_advise_in_place(uintptr_t address, size_t length, int advice);

/* libc is about to make that many mappings of its own, or to remove them. */
void lazy_expect_mappings(int more);
/* The heap has been left behind, so mappings are cold again. */
void lazy_mappings_restart(void);

#endif

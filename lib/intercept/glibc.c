/* SPDX-License-Identifier: MIT */
#include "intercept/glibc.h"

#include "heap/allowance.h"
#include "lazy/heaps.h"
#include "lazy/reclaimer.h"
#include "sys/memory.h"
#include "vm/rules.h"

#include <stdlib.h>

/* An estimate of all that its heaps have grown by. */
static _Atomic uint64_t grown;

bool glibc_is_tuned(void)
{
	static const char *const variables[] = {
		"MALLOC_CHECK_",	  "MALLOC_MMAP_MAX_", "MALLOC_MMAP_THRESHOLD_",
		"MALLOC_TRIM_THRESHOLD_", "MALLOC_PERTURB_",  "MALLOC_TOP_PAD_",
	};
	static const char *const tunables[] = {
		"malloc.check",	  "malloc.mmap_",   "malloc.trim_", "malloc.perturb",
		"malloc.top_pad", "malloc.hugetlb", "mem.tagging",
	};
	bool tuned = false;

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		tuned |= secure_getenv(variables[i]) != NULL;
	for (size_t i = 0; i < ARRAY_SIZE(tunables); i++)
		tuned |= strstr(secure_getenv("GLIBC_TUNABLES") ?: "", tunables[i]) != NULL;
	return tuned;
}

/* A small block stands for the 128 KiB that its thread has asked for. A used place is no growth. */
void *glibc_saw_block(void *block, size_t size)
{
	static _Atomic uint32_t recent[BASE_ALLOWANCE / MIN_BLOCK];
	uint32_t place = (uint32_t)((uintptr_t)block / MIN_BLOCK);
	_Atomic uint32_t *entry = &recent[(hash_of(place) >> 32) % ARRAY_SIZE(recent)];

	if (block && (*entry != place || size >= MIN_BLOCK)) {
		*entry = place;
		grown += max_u64(size, MIN_BLOCK);
		heaps_saw_growth(max_u64(size, MIN_BLOCK));
	}
	return block;
}

/* It would have made large blocks of its free space, so that must not add to a new peak. */
void glibc_make_way(int (*trim)(size_t))
{
	static _Atomic uint64_t trimmed_at;
	struct heap *heap = heaps_get(BLOCKS);
	uint64_t live = heap ? heap_totals(heap).live : 0;

	if (grown > BASE_ALLOWANCE && live > trimmed_at + trimmed_at / 20 + BASE_ALLOWANCE &&
	    !reclaimer_is_kept() && atomic_raise(&trimmed_at, live))
		trim(0);
}

/*
 * When it unmaps a block, it raises its threshold for trimming to match. Without that, its heaps
 * would be trimmed more often than they are without us.
 */
void glibc_raise_thresholds(size_t length, void *(*allocate)(size_t), void (*release)(void *))
{
	static _Atomic uint64_t largest;

	if (length < MAX_MMAP_THRESHOLD && length > largest + largest / 8 &&
	    atomic_raise(&largest, length))
		release(allocate(length - os_page_size()));
}

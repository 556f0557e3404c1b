/* SPDX-License-Identifier: MIT */
#include "far/slab.h"

#include "sys/debug.h"
#include "sys/memory.h"
#include "util/atomic.h"

#define SEGMENT_WORDS (SLAB_SEGMENT_OBJECTS / 64)

/* For the threads that have passed slab_reserve() together. */
#define SPARE_OBJECTS 128

/* Adds a segment after the first `segments`, unless another thread has. */
static bool grow(struct slab *slab, size_t size, uint32_t segments)
{
	char *none = NULL;
	char *memory = segments < SLAB_SEGMENTS ? os_map(SLAB_SEGMENT_OBJECTS * size) : NULL;

	if (!memory)
		return false;
	/* Pairs with slab_object(). */
	if (!atomic_compare_exchange_strong(&slab->segments[segments], &none, memory))
		os_unmap(memory, SLAB_SEGMENT_OBJECTS * size);
	atomic_compare_exchange_strong(&slab->segment_count, &segments, segments + 1);
	return true;
}

bool slab_reserve(struct slab *slab, size_t size, uint32_t count)
{
	uint32_t segments;

	while ((segments = slab->segment_count) * SLAB_SEGMENT_OBJECTS <
	       (uint64_t)slab->count + count + SPARE_OBJECTS) {
		if (!grow(slab, size, segments))
			return false;
	}
	return true;
}

slab_id slab_alloc(struct slab *slab, size_t size)
{
	static alignas(CACHE_LINE) _Atomic uint32_t generations;
	uint32_t word = atomic_load_explicit(&slab->first_free, memory_order_relaxed);
	uint32_t segments = slab->segment_count, generation;
	int bit = -1;

	/* Pairs with slab_free(), so that the last user is done with the object. */
	for (uint32_t tried = 0;; tried++, word = (word + 1) % (segments * SEGMENT_WORDS)) {
		if (tried == segments * SEGMENT_WORDS && !grow(slab, size, segments++))
			return 0;
		if ((bit = bitmap_claim(&slab->used[word], 0)) >= 0)
			break;
	}
	atomic_store_explicit(&slab->first_free, word, memory_order_relaxed);
	slab->count++;
	while (!(generation = ++generations))
		;
	return (uint64_t)generation << 32 | (word * 64 + (uint32_t)bit) << 1;
}

void slab_free(struct slab *slab, slab_id id)
{
	uint32_t number = (uint32_t)id >> 1, word = number / 64;

	debug_assert(slab->used[word] >> (number % 64) & 1);
	bitmap_clear(slab->used, number); /* pairs with slab_alloc() */
	slab->count--;
	if (word < atomic_load_explicit(&slab->first_free, memory_order_relaxed))
		atomic_store_explicit(&slab->first_free, word, memory_order_relaxed);
}

void slab_free_all(struct slab *slab, size_t size)
{
	for (uint32_t i = 0; i < slab->segment_count; i++)
		os_unmap(slab->segments[i], SLAB_SEGMENT_OBJECTS * size);
}

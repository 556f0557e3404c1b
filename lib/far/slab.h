/* SPDX-License-Identifier: MIT */
/*
 * Numbered objects of one size, allocated without a lock. Their memory is never unmapped, so a
 * thread may read an object that has been freed, and tell by its generation. Zero is an empty slab.
 */
#ifndef ECOTLB_FAR_SLAB_H
#define ECOTLB_FAR_SLAB_H

#include "util/base.h"

#include <stdalign.h>
#include <stdatomic.h>

#define SLAB_SEGMENT_OBJECTS 512
#define SLAB_SEGMENTS 1024

struct slab {
	char *_Atomic segments[SLAB_SEGMENTS];
	_Atomic uint32_t segment_count;

	alignas(CACHE_LINE) _Atomic uint32_t count;
	_Atomic uint32_t first_free; /* a hint: a word of used[] */
	_Atomic uint64_t used[SLAB_SEGMENTS * SLAB_SEGMENT_OBJECTS / 64];
};

/* An allocation: its generation, which is never 0 and differs between slabs, above twice its
 * number. */
typedef uint64_t slab_id;

static inline uint32_t slab_generation(slab_id id)
{
	return (uint32_t)(id >> 32);
}

/* Whether an id of any slab can be given to slab_object(). */
static inline bool slab_has_number(const struct slab *slab, slab_id id)
{
	return ((uint32_t)id >> 1) / SLAB_SEGMENT_OBJECTS < slab->segment_count;
}

static inline void *slab_object(struct slab *slab, size_t size, slab_id id)
{
	uint32_t number = (uint32_t)id >> 1;

	return slab->segments[number / SLAB_SEGMENT_OBJECTS] + number % SLAB_SEGMENT_OBJECTS * size;
}

/* Maps ahead, so that `count` objects and some spare ones are free. False if it cannot. */
bool slab_reserve(struct slab *slab, size_t size, uint32_t count);
/* The object is as its last user left it, or zero. Returns 0 if there is none. */
slab_id slab_alloc(struct slab *slab, size_t size);
void slab_free(struct slab *slab, slab_id id);
/* Nothing may use the slab afterwards. */
void slab_free_all(struct slab *slab, size_t size);

#endif

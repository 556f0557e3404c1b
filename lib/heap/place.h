/* SPDX-License-Identifier: MIT */
/* Where an allocation goes: to the place with the most held pages, and to the lowest of those. */
#ifndef ECOTLB_HEAP_PLACE_H
#define ECOTLB_HEAP_PLACE_H

#include "heap/extents.h"

enum fit {
	FIT_ANY,	 /* held extents and gaps in any order */
	FIT_ONE_MAPPING, /* parts of one mapping, and then a gap, so that mremap() works on it */
	FIT_EXACT,	 /* one whole extent */
	FIT_NEW,	 /* a gap */
};

struct heap_request {
	size_t length;
	size_t alignment; /* of the address `offset` past the start: a power of two, of pages */
	size_t offset;
	enum fit fit;
	struct reuse_key key;
	/* For mmap(). */
	int prot, flags, fd;
	long file_offset;
};

struct place {
	struct range range; /* empty if there is none */
	struct range dirty; /* spans its held pages */
	uint64_t reused;    /* their size */
	const struct extent *first;
};

struct place place_find(const struct extents *held, const struct extents *gaps,
			const struct heap_request *request);
/* The place at that very address. */
struct place place_at(const struct extents *held, const struct extents *gaps,
		      const struct heap_request *request, uintptr_t start);

#endif

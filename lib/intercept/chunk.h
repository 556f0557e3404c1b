/* SPDX-License-Identifier: MIT */
/*
 * Each of our blocks has the header of a chunk that glibc has mapped. So glibc's own free(),
 * realloc() and malloc_usable_size() work on it, for code that goes round the hooks, for a forked
 * child, and once the heap is turned off.
 */
#ifndef ECOTLB_INTERCEPT_CHUNK_H
#define ECOTLB_INTERCEPT_CHUNK_H

#include "util/range.h"

#define CHUNK_HEADER (2 * sizeof(size_t))

/* Learns the format from one of glibc's own chunks. False if it is none that we know. */
bool chunk_learn(void *(*allocate)(size_t), void (*release)(void *));

/* The length of the pages that hold `size` bytes from `offset` on, or 0 if there are too many. */
size_t chunk_length(size_t offset, size_t size);
/* Returns the address of the block, which is `offset` past the start: at most one page. */
void *chunk_make(struct range pages, size_t offset);
/* Empty unless the block has such a header. */
struct range chunk_pages(const void *block);

#endif

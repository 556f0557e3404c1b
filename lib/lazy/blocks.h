/* SPDX-License-Identifier: MIT */
/* The pages of malloc's large blocks. A block is a whole live extent of the heap of blocks. */
#ifndef ECOTLB_LAZY_BLOCKS_H
#define ECOTLB_LAZY_BLOCKS_H

#include "lazy/heaps.h"

/* In whole pages. The address `offset` past the start gets the alignment. Empty if it fails. */
struct range blocks_take(size_t length, size_t alignment, size_t offset, struct range *dirty);

/*
 * These return false, and do nothing, if the heap has no such block. They abort if those pages are
 * free, or inside another block.
 */
bool blocks_free(struct range block);
/* The block may move, with its bytes. It is left as it was if there is no room. */
bool blocks_resize(struct range *block, size_t length);

/* Of the blocks that are in use, with those of heaps that a fork or a filter has left behind. */
extern struct heap_totals blocks_left_behind;
struct heap_totals blocks_in_use(void);

#endif

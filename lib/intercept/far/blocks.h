/* SPDX-License-Identifier: MIT */
/*
 * Makes the heap of blocks far. glibc maps its large blocks where we cannot see. Other allocators
 * call mmap(), and need no such help.
 */
#ifndef ECOTLB_INTERCEPT_FAR_BLOCKS_H
#define ECOTLB_INTERCEPT_FAR_BLOCKS_H

#include "util/range.h"

void far_blocks_init(uint64_t budget);
/* Before a large block is taken or freed. Starts the pager, and returns whether there is one. */
bool far_prepare_blocks(void);
void far_zero(struct range range);

/* Whether the program's own malloc() hides ours. */
bool malloc_is_hidden(void);

#endif

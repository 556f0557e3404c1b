/* SPDX-License-Identifier: MIT */
/* How the heap of blocks shares a process with glibc's own heaps, which it never reads. */
#ifndef ECOTLB_INTERCEPT_GLIBC_H
#define ECOTLB_INTERCEPT_GLIBC_H

#include "util/base.h"

/* Whether a variable says how glibc is to keep, check or map memory. */
bool glibc_is_tuned(void);

/* For each block of the next library's that takes the slow path. It may be NULL, and is returned.
 */
void *glibc_saw_block(void *block, size_t size);
/* After we have served a large request. */
void glibc_make_way(int (*trim)(size_t));
/* After we have freed a block. */
void glibc_raise_thresholds(size_t length, void *(*allocate)(size_t), void (*release)(void *));

#endif

/* SPDX-License-Identifier: MIT */
/*
 * A layer over glibc's malloc, which serves large blocks from the page heap. Small blocks, and
 * every block of another allocator, go straight to the next library.
 */
#ifndef ECOTLB_INTERCEPT_MALLOC_H
#define ECOTLB_INTERCEPT_MALLOC_H

#include <stdbool.h>

/* Until then, every block comes from the next library. */
void malloc_init(void);

#endif

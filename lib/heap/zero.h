/* SPDX-License-Identifier: MIT */
/* Makes private anonymous pages read as zero. No absent page becomes resident. */
#ifndef ECOTLB_HEAP_ZERO_H
#define ECOTLB_HEAP_ZERO_H

#include "util/range.h"

/*
 * Zeroes in place, from the start, for as long as the last owner wrote most of the pages. Returns
 * the end of what it has done, and adds the pages that it left resident to `pages`.
 */
uintptr_t zero_while_dense(struct range range, uint64_t *pages);

/* The same, and then drops the rest, which was mapped with `flags`. Returns those pages. */
uint64_t zero_range(struct range range, int flags);

#endif

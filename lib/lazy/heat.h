/* SPDX-License-Identifier: MIT */
/*
 * Mappings are cold, and go to the kernel, until the program has freed enough of them in one second
 * to lose about 1% of it. They then stay hot. Any calls may overlap, and may then miss a little.
 */
#ifndef ECOTLB_LAZY_HEAT_H
#define ECOTLB_LAZY_HEAT_H

#include "util/base.h"

/* For a mapping that the heap could have served. */
void heat_saw_map(uintptr_t start, bool is_writable);
/* Returns whether it was one of those. */
bool heat_saw_unmap(uintptr_t start, size_t length);
bool heat_is_hot(void);
void heat_clear(void);

#endif

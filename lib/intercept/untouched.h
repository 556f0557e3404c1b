/* SPDX-License-Identifier: MIT */
/* A reused mapping has pages where a new one has none. Two calls of the program's could tell. */
#ifndef ECOTLB_INTERCEPT_UNTOUCHED_H
#define ECOTLB_INTERCEPT_UNTOUCHED_H

#include "util/range.h"

/* Drops the reused pages that are all zero, so that the first access to each one faults. */
void untouched_before_register(struct range range);
/* Moves the reused pages to where the new policy would have put them. */
void untouched_before_mbind(struct range range, const long args[6]);

#endif

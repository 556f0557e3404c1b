/* SPDX-License-Identifier: MIT */
/* Half-open ranges of addresses. */
#ifndef ECOTLB_UTIL_RANGE_H
#define ECOTLB_UTIL_RANGE_H

#include "util/base.h"

struct range {
	uintptr_t start;
	uintptr_t end;
};

#define ALL_ADDRESSES ((struct range){ 0, UINTPTR_MAX })

static inline size_t range_length(struct range range)
{
	return range.end - range.start;
}

/* The whole pages that [address, address + length) touches. Saturates. */
static inline struct range range_of_pages(uintptr_t address, size_t length, size_t page_size)
{
	uintptr_t top = -page_size, end;

	if (__builtin_add_overflow(address, length, &end) || end > top)
		end = top;
	return (struct range){ address & top, round_up(end, page_size) };
}

/* Its length is 0 if they do not overlap. */
static inline struct range range_overlap(struct range a, struct range b)
{
	uintptr_t start = max_u64(a.start, b.start);

	return (struct range){ start, max_u64(start, min_u64(a.end, b.end)) };
}

/* The shortest range that contains both. An empty range adds nothing. */
static inline struct range range_hull(struct range a, struct range b)
{
	if (!range_length(a) || !range_length(b))
		return range_length(a) ? a : b;
	return (struct range){ min_u64(a.start, b.start), max_u64(a.end, b.end) };
}

static inline bool range_contains(struct range outer, struct range inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

static inline bool range_equal(struct range a, struct range b)
{
	return a.start == b.start && a.end == b.end;
}

#endif

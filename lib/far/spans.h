/* SPDX-License-Identifier: MIT */
/* The pager's ranges. Only its own thread changes them, and any thread may read them. */
#ifndef ECOTLB_FAR_SPANS_H
#define ECOTLB_FAR_SPANS_H

#include "far/state.h"

/* The lowest part of the pages [start, end) that one record covers; empty if there is none. */
struct span spans_first(const struct pager *pager, uint64_t start, uint64_t end);

/* Whether every page of the range is far. */
bool spans_cover(const struct pager *pager, uint64_t start, uint64_t end);

/* The body may cut its piece out of the map. */
#define each_span(piece, pager, from, to) \
	for (struct span piece = spans_first(pager, from, to); span_pages(piece); \
	     (piece) = spans_first(pager, (piece).end, to))

/* Whether that many additions and cuts will find the memory that they need. */
bool spans_reserve(struct pager *pager, uint32_t changes);
/* Each needs spans_reserve() first. A piece to cut is from spans_first(). */
void spans_add(struct pager *pager, struct span span);
void spans_cut(struct pager *pager, struct span piece);

#endif

/* SPDX-License-Identifier: MIT */
#include "far/spans.h"

#include "far/logger.h"

#include <stdlib.h>

/*
 * A page's value in the tree has its slot less its number, which all the pages of a span share.
 * Above that is a serial number, which keeps the spans of two mappings apart.
 */
#define OFFSET_BITS 38
#define OFFSET_MASK ((1ULL << OFFSET_BITS) - 1)
#define SERIALS ((1U << (63 - OFFSET_BITS)) - 1)

static uintptr_t clamped_address(const struct pager *pager, uint64_t page)
{
	return bytes_of(pager, min_u64(page, RADIX_END >> pager->shift));
}

static struct radix_run find(const struct pager *pager, uint64_t start, uint64_t end)
{
	return radix_find((struct radix *)&pager->spans, clamped_address(pager, start),
			  clamped_address(pager, end), UINT64_MAX);
}

struct span spans_first(const struct pager *pager, uint64_t start, uint64_t end)
{
	struct radix_run run = find(pager, start, end);
	uint64_t first = run.start >> pager->shift;

	if (!run.value)
		return (struct span){ end, end, 0 };
	return (struct span){ first, run.end >> pager->shift,
			      (run.value / 2 + first) & OFFSET_MASK };
}

bool spans_cover(const struct pager *pager, uint64_t start, uint64_t end)
{
	uint64_t pages = 0;

	each_span(piece, pager, start, end) pages += span_pages(piece);
	return pages == end - start;
}

bool spans_reserve(struct pager *pager, uint32_t changes)
{
	return radix_reserve(&pager->spans, changes);
}

void spans_cut(struct pager *pager, struct span piece)
{
	struct radix_run run = find(pager, piece.start, piece.end);

	radix_replace(&pager->spans, run.start, run.end, run.value, 0);
}

void spans_add(struct pager *pager, struct span span)
{
	uint64_t serial = pager->span_serial++ % SERIALS + 1;
	uint64_t value = 2 * (serial << OFFSET_BITS | ((span.slot - span.start) & OFFSET_MASK));
	uintptr_t start = bytes_of(pager, span.start), end = bytes_of(pager, span.end);

	/* Whatever we had there was unmapped by a call that we did not see. */
	each_span(old, pager, span.start, span.end) spans_cut(pager, old);
	if (radix_replace(&pager->spans, start, end, 0, value) < end - start) {
		pager_log(pager, "far memory: no memory for the record of %p", (void *)start);
		abort();
	}
}

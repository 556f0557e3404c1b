/* SPDX-License-Identifier: MIT */
#include "heap/place.h"

#include "sys/memory.h"

static bool matches(const struct extent *extent, const struct heap_request *request)
{
	return extent->usage.policy == POLICY_REUSE &&
	       !memcmp(&extent->usage.key, &request->key, sizeof(request->key));
}

static uintptr_t align_up(uintptr_t address, const struct heap_request *request)
{
	return round_up(address + request->offset, request->alignment) - request->offset;
}

static const struct extent *at(const struct extents *set, uintptr_t address)
{
	return extents_find(set, (struct range){ address, address + 1 });
}

/* As much of the request as can be had from `start` on. */
static struct place reach(const struct extents *held, const struct extents *gaps,
			  const struct heap_request *request, uintptr_t start)
{
	const struct range wanted = { start, start + request->length };
	const struct extent *next = extents_find(held, wanted), *gap;
	struct place place = { { start, start }, .first = next };

	while (place.range.end < wanted.end) {
		if (next && next->range.start <= place.range.end) {
			struct range part = range_overlap(next->range, wanted);

			if (!matches(next, request) ||
			    (request->fit != FIT_ANY &&
			     (next->usage.serial != place.first->usage.serial ||
			      place.reused != range_length(place.range))))
				break;
			place.dirty = range_hull(place.dirty, part);
			place.reused += range_length(part);
			place.range.end = part.end;
			next = next->next;
		} else if (request->fit != FIT_EXACT && (gap = at(gaps, place.range.end))) {
			place.range.end = min_u64(gap->range.end, wanted.end);
		} else {
			break;
		}
	}
	return place;
}

struct place place_at(const struct extents *held, const struct extents *gaps,
		      const struct heap_request *request, uintptr_t start)
{
	struct place place = reach(held, gaps, request, start);

	return range_length(place.range) == request->length ? place : (struct place){ 0 };
}

/* A place that ends too soon may begin in the gap below. */
static struct place move_down(const struct extents *held, const struct extents *gaps,
			      const struct heap_request *request, struct range found)
{
	uintptr_t start = found.end - min_u64(found.end, request->length);

	start = align_up(start + 1, request) - request->alignment;
	return request->fit == FIT_ANY && at(gaps, start) ? place_at(held, gaps, request, start)
							  : (struct place){ 0 };
}

struct place place_find(const struct extents *held, const struct extents *gaps,
			const struct heap_request *request)
{
	const struct extent *extent = request->fit == FIT_NEW ? NULL : held->first, *gap;
	struct place best = { 0 };
	const struct extent *whole = extents_first_fit(held, request->length);
	uintptr_t searched = 0;

	/* The usual case needs no search. */
	if (extent && whole && matches(whole, request))
		best = place_at(held, gaps, request, align_up(whole->range.start, request));
	for (; extent && best.reused < request->length; extent = extent->next) {
		struct place place;

		if (extent->range.end <= searched || !matches(extent, request))
			continue;
		place = reach(held, gaps, request, align_up(extent->range.start, request));
		searched = place.range.end;
		if (range_length(place.range) < request->length)
			place = move_down(held, gaps, request, place.range);
		if (place.reused > best.reused)
			best = place;
	}
	if (best.reused)
		return best;
	gap = extents_first_fit(gaps, request->length + request->alignment - os_page_size());
	if (gap) {
		best.range.start = align_up(gap->range.start, request);
		best.range.end = best.range.start + request->length;
	}
	return best;
}

/* SPDX-License-Identifier: MIT */
/*
 * Sets of extents that do not overlap, in the order of their addresses. Each call takes time in the
 * logarithm of their number. The caller keeps calls on the sets of one pool from overlapping.
 */
#ifndef ECOTLB_HEAP_EXTENTS_H
#define ECOTLB_HEAP_EXTENTS_H

#include "util/range.h"

/* What may become of pages once they are freed. They only ever move down this list. */
enum free_policy {
	POLICY_REUSE,
	POLICY_LABELLED, /* batch them: they have a name, a hint or advice */
	POLICY_BATCH,	 /* batch them, and never read or write them */
	POLICY_SYNC,	 /* unmap them at once: others could tell if they lingered */
	POLICY_UNTRACKED,
};

/* What a request must match to be given held pages. */
struct reuse_key {
	uint64_t words[4];
};

/* What is known of an extent. It has no padding, so it can be compared as bytes. */
struct usage {
	struct reuse_key key;
	/* Of a reservation: what the program has not trimmed, has opened, and may have pages in. */
	struct range owned, open, kept;
	uint32_t serial; /* shared by the parts of one mapping; 0 if the heap did not make it */
	uint32_t tick;	 /* when it was freed */
	uint64_t zeroed_pages; /* that the last free of a reservation left resident */
	uint16_t slot;	       /* in the thread caches, plus one; or 0 */
	uint8_t policy;
	bool is_reservation;
	bool joins_any;	 /* whatever mapping its neighbour is part of */
	bool reused;	 /* so it may have pages that its owner has not touched */
	bool keeps_age;	 /* reuse does not make it young */
	bool has_advice; /* that its free undoes: MADV_HUGEPAGE, or a reservation's MADV_DONTFORK */
};

struct extent {
	struct range range;
	struct extent *prev, *next;
	struct usage usage;

	/* The rest is the set's. */
	struct extent *parent, *child[2];
	size_t longest; /* in this subtree */
};

/* Zero is an empty pool. Its memory is never given back. */
struct extent_pool {
	struct extent *spare;
	uint32_t count;
};

/* Zero with a pool is an empty set. */
struct extents {
	struct extent_pool *pool;
	struct extent *root, *first, *last;
	uint32_t count;
};

/* Makes sure that the next few additions and splits cannot fail. */
bool extents_reserve(struct extent_pool *pool);

/* The lowest and the highest that overlap the range, or NULL. */
struct extent *extents_find(const struct extents *set, struct range range);
struct extent *extents_find_last(const struct extents *set, struct range range);
/* The lowest that is at least that long, or NULL. */
struct extent *extents_first_fit(const struct extents *set, size_t length);

/* The range must overlap none. NULL if there is no memory. */
struct extent *extents_add(struct extents *set, struct range range, const struct usage *usage);
/* The same, but it is merged with neighbours of the same usage. */
struct extent *extents_merge(struct extents *set, struct range range, const struct usage *usage);
void extents_delete(struct extents *set, struct extent *extent);

/* Splits off what lies outside the range. False if there is no memory. */
bool extents_isolate(struct extents *set, struct extent *extent, struct range range);
/* Returns the bytes removed. Out of memory, it removes the whole of an extent that it must split.
 */
uint64_t extents_remove(struct extents *set, struct range range);

#endif

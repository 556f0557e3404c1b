/* SPDX-License-Identifier: MIT */
/*
 * A value for each page of the address space, in a radix tree that is read and changed without a
 * lock. As in a page table, a long run of one value takes a few slots of the upper levels.
 *
 * Any calls may overlap, in signal handlers too. Each page changes atomically, and a range does
 * not. Addresses are multiples of 4096. Values are even, and 0 is none. Zero is an empty tree.
 */
#ifndef ECOTLB_FAR_RADIX_H
#define ECOTLB_FAR_RADIX_H

#include "far/slab.h"

#define RADIX_SLOTS 64

/* Addresses from here on never have a value. */
#define RADIX_END ((uintptr_t)1 << 48)

struct radix_node {
	/*
	 * The node's generation, above a count of its values, children and writers. At 0 the node
	 * is dead, and stays so.
	 */
	alignas(CACHE_LINE) _Atomic uint64_t refs;
	_Atomic uintptr_t end; /* of the addresses that it spans */
	struct radix_node *parent;
	_Atomic uint64_t *parent_slot;
	uint64_t link; /* what that slot holds: our slab_id + 1 */
	alignas(CACHE_LINE) _Atomic uint64_t slots[RADIX_SLOTS]; /* values, or links */
};

struct radix {
	struct radix_node root;
	struct slab nodes;
};

struct radix_run {
	uintptr_t start;
	uintptr_t end;
	uint64_t value; /* 0 if none was found */
};

/* The first run within [start, end) of one value that has a bit of `mask`. */
struct radix_run radix_find(struct radix *tree, uintptr_t start, uintptr_t end, uint64_t mask);

/*
 * Gives `to` to the pages of [start, end) that have `from`, and returns their size in bytes. Out of
 * nodes it changes fewer pages, unless `to` is 0: then it also clears neighbours that have `from`.
 */
uint64_t radix_replace(struct radix *tree, uintptr_t start, uintptr_t end, uint64_t from,
		       uint64_t to);

/* Whether that many calls of radix_replace() will find the nodes that they need. */
bool radix_reserve(struct radix *tree, uint32_t calls);
/* Nothing may use the tree afterwards. */
void radix_free(struct radix *tree);

#endif

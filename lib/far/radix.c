/* SPDX-License-Identifier: MIT */
/*
 * A reader holds nothing: it checks a node's generation after reading its slots, as with a sequence
 * lock. A writer pins the node, which then cannot die. Whoever drops the last count unlinks it, and
 * any writer that meets a dead node helps, so that a stopped thread holds up nobody.
 */
#include "far/radix.h"

#include "sys/debug.h"

#define LEVEL_BITS 6
#define LEAF_SHIFT 12
#define ROOT_SHIFT 42
#define NODES_PER_CALL (2 * (ROOT_SHIFT - LEAF_SHIFT) / LEVEL_BITS)

/* A writer counts its slots as it unpins. Until then, others' decrements must not reach 0. */
#define PIN (2 * RADIX_SLOTS)

struct change {
	struct radix *tree;
	uint64_t from;
	uint64_t to;
	uint64_t bytes;
};

static bool is_link(uint64_t entry)
{
	return entry & 1;
}

/* The link 0 stands for the root. */
static struct radix_node *node_at(struct radix *tree, uint64_t link)
{
	return link ? slab_object(&tree->nodes, sizeof(struct radix_node), link) : &tree->root;
}

static _Atomic uint64_t *slot_of(struct radix_node *node, unsigned shift, uintptr_t address)
{
	return &node->slots[(address >> shift) % RADIX_SLOTS];
}

static uintptr_t slot_end(unsigned shift, uintptr_t address)
{
	return ((address >> shift) + 1) << shift;
}

/* Whether what was read from the node was its own. Pairs with the first store in split(). */
static bool is_current(const struct radix_node *node, uint64_t link)
{
	return slab_generation(node->refs) == slab_generation(link);
}

/* The link to the deepest node that spans both addresses. */
static ALWAYS_INLINE uint64_t descend(struct radix *tree, uintptr_t first, uintptr_t last,
				      unsigned *shift)
{
	static THREAD_LOCAL volatile uint64_t last_leaf;
	uint64_t link = last_leaf;
	struct radix_node *node =
		link && slab_has_number(&tree->nodes, link) ? node_at(tree, link) : NULL;

	/* A node that is alive is still linked. */
	*shift = LEAF_SHIFT;
	if (node && node->end == slot_end(LEAF_SHIFT + LEVEL_BITS, first) && last < node->end &&
	    (uint32_t)node->refs && is_current(node, link))
		return link;
	for (link = 0, *shift = ROOT_SHIFT; !((first ^ last) >> *shift);) {
		uint64_t entry = *slot_of(node = node_at(tree, link), *shift, first);

		if (!is_link(entry))
			break;
		*shift = is_current(node, link) ? *shift - LEVEL_BITS : ROOT_SHIFT;
		link = *shift == ROOT_SHIFT ? 0 : entry;
	}
	if (*shift == LEAF_SHIFT)
		last_leaf = link;
	return link;
}

struct radix_run radix_find(struct radix *tree, uintptr_t start, uintptr_t end, uint64_t mask)
{
	struct radix_run run = { start, start, 0 };

	end = min_u64(end, RADIX_END);
	for (bool ended = false; !ended && run.end < end;) {
		unsigned shift;
		uint64_t link = descend(tree, run.end, run.end, &shift);
		struct radix_node *node = node_at(tree, link);
		uintptr_t limit = min_u64(end, slot_end(shift + LEVEL_BITS, run.end));
		struct radix_run longer = run;
		uint64_t entry = 0;

		while (longer.end < limit && !is_link(entry = *slot_of(node, shift, longer.end)) &&
		       (!longer.value || entry == longer.value)) {
			if (!longer.value && (entry & mask))
				longer = (struct radix_run){ longer.end, longer.end, entry };
			longer.end = min_u64(slot_end(shift, longer.end), end);
		}
		if (is_current(node, link)) {
			run = longer;
			ended = run.end < limit && !is_link(entry);
		}
	}
	return run;
}

static struct radix_node *pin(struct radix *tree, uint64_t link)
{
	struct radix_node *node = node_at(tree, link);
	uint64_t refs = node->refs;

	while (link && slab_generation(refs) == slab_generation(link) && (uint32_t)refs) {
		if (atomic_compare_exchange_weak(&node->refs, &refs, refs + PIN))
			return node;
	}
	return link ? NULL : node;
}

static void drop(struct radix *tree, struct radix_node *node, uint32_t count)
{
	while (node != &tree->root) {
		/* Pairs with every other drop: the thread that frees the node comes after them. */
		uint32_t before = (uint32_t)atomic_fetch_sub(&node->refs, count);
		uint64_t link, linked;

		debug_assert(before >= count);
		if (before != count)
			return;
		for (int i = 0; i < RADIX_SLOTS; i++)
			debug_assert(!node->slots[i]);
		link = linked = node->link;
		atomic_compare_exchange_strong(node->parent_slot, &linked, 0);
		node = node->parent;
		slab_free(&tree->nodes, link);
		count = 1;
	}
}

/* A pinned node that has `value` in each slot, ready to be linked from `slot`. */
static struct radix_node *split(struct radix *tree, struct radix_node *parent,
				_Atomic uint64_t *slot, uintptr_t end, uint64_t value)
{
	slab_id id = slab_alloc(&tree->nodes, sizeof(struct radix_node));
	struct radix_node *node = id ? node_at(tree, id) : NULL;

	if (!node)
		return NULL;
	node->refs = (uint64_t)slab_generation(id) << 32 | (PIN + (value ? RADIX_SLOTS : 0));
	atomic_store_explicit(&node->end, end, memory_order_release); /* as the slots are */
	node->parent = parent;
	node->parent_slot = slot;
	node->link = id + 1;
	/* Release pairs with is_current(): who reads one of these also reads the new generation. */
	for (int i = 0; i < RADIX_SLOTS; i++)
		atomic_store_explicit(&node->slots[i], value, memory_order_release);
	return node;
}

/* Unpins the node. NOLINTNEXTLINE(misc-no-recursion): as deep as the tree, which has six levels */
static void replace_in(struct change *change, struct radix_node *node, unsigned shift,
		       uintptr_t start, uintptr_t end)
{
	int added = 0;

	while (start < end) {
		uintptr_t next = min_u64(slot_end(shift, start), end), size = (uintptr_t)1 << shift;
		_Atomic uint64_t *slot = slot_of(node, shift, start);
		struct radix_node *child = NULL;
		uint64_t entry = *slot;

		if (is_link(entry)) {
			child = pin(change->tree, entry);
			if (!child) {
				atomic_compare_exchange_strong(slot, &entry, 0);
				continue;
			}
		} else if (entry == change->from) {
			child = next - start < size ? split(change->tree, node, slot,
							    slot_end(shift, start), entry)
						    : NULL;
			if (child || next - start == size || !change->to) {
				uint64_t to = child ? child->link : change->to;

				if (!atomic_compare_exchange_strong(slot, &entry, to)) {
					if (child)
						slab_free(&change->tree->nodes, to);
					continue;
				}
				added += !!to - !!entry;
				change->bytes += child ? 0 : size;
			}
		}
		if (child)
			replace_in(change, child, shift - LEVEL_BITS, start, next);
		start = next;
	}
	drop(change->tree, node, (uint32_t)(PIN - added));
}

uint64_t radix_replace(struct radix *tree, uintptr_t start, uintptr_t end, uint64_t from,
		       uint64_t to)
{
	struct change change = { tree, from, to, 0 };
	struct radix_node *node;
	unsigned shift;

	end = min_u64(end, RADIX_END);
	if (start >= end)
		return 0;
	debug_assert(!((start | end) % (1 << LEAF_SHIFT)) && !is_link(from | to));
	node = pin(tree, descend(tree, start, end - 1, &shift));
	replace_in(&change, node ?: &tree->root, node ? shift : ROOT_SHIFT, start, end);
	return change.bytes;
}

bool radix_reserve(struct radix *tree, uint32_t calls)
{
	return slab_reserve(&tree->nodes, sizeof(struct radix_node), calls * NODES_PER_CALL);
}

void radix_free(struct radix *tree)
{
	slab_free_all(&tree->nodes, sizeof(struct radix_node));
}

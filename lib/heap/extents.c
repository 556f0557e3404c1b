/* SPDX-License-Identifier: MIT */
/* A treap, in which a node's priority is a hash of its own address. A list runs through it. */
#include "heap/extents.h"

#include "sys/debug.h"
#include "sys/memory.h"

#define CHUNK_SIZE (8 * KIB)
#define FEW 4

static void put(struct extent_pool *pool, struct extent *extent)
{
	extent->next = pool->spare;
	pool->spare = extent;
	pool->count++;
}

bool extents_reserve(struct extent_pool *pool)
{
	struct extent *chunk = pool->count < FEW ? os_map(CHUNK_SIZE) : NULL;

	for (size_t i = 0; chunk && i < CHUNK_SIZE / sizeof(*chunk); i++)
		put(pool, &chunk[i]);
	return pool->count >= FEW;
}

static size_t longest_in(const struct extent *tree)
{
	return tree ? tree->longest : 0;
}

static void update(struct extent *node)
{
	node->longest = max_u64(range_length(node->range),
				max_u64(longest_in(node->child[0]), longest_in(node->child[1])));
}

static void update_to_root(struct extent *node)
{
	for (; node; node = node->parent)
		update(node);
}

static uint64_t priority(const struct extent *node)
{
	return node ? hash_of((uintptr_t)node) | 1 : 0;
}

static struct extent **link_to(struct extents *set, const struct extent *node)
{
	return node->parent ? &node->parent->child[node->parent->child[1] == node] : &set->root;
}

static void rotate_up(struct extents *set, struct extent *node)
{
	struct extent *parent = node->parent;
	bool side = parent->child[1] == node;

	*link_to(set, parent) = node;
	node->parent = parent->parent;
	parent->child[side] = node->child[!side];
	if (parent->child[side])
		parent->child[side]->parent = parent;
	node->child[!side] = parent;
	parent->parent = node;
	update(parent);
	update(node);
}

static struct extent *first_past(const struct extents *set, uintptr_t address)
{
	struct extent *found = NULL;

	for (struct extent *node = set->root; node;
	     node = node->child[node->range.end <= address]) {
		if (node->range.end > address)
			found = node;
	}
	return found;
}

struct extent *extents_find(const struct extents *set, struct range range)
{
	struct extent *found = first_past(set, range.start);

	return found && range_length(range_overlap(found->range, range)) ? found : NULL;
}

struct extent *extents_find_last(const struct extents *set, struct range range)
{
	struct extent *found = first_past(set, range.end);

	if (!found || found->range.start >= range.end)
		found = found ? found->prev : set->last;
	return found && range_length(range_overlap(found->range, range)) ? found : NULL;
}

struct extent *extents_first_fit(const struct extents *set, size_t length)
{
	struct extent *node = set->root;

	while (node) {
		if (longest_in(node->child[0]) >= length)
			node = node->child[0];
		else if (range_length(node->range) >= length)
			break;
		else
			node = node->child[1];
	}
	return node;
}

struct extent *extents_add(struct extents *set, struct range range, const struct usage *usage)
{
	struct extent *next = first_past(set, range.start), *prev = next ? next->prev : set->last;
	bool after_prev = prev && !prev->child[1];
	struct extent *node;

	debug_assert(range.start < range.end && !extents_find(set, range));
	if (!set->pool->spare)
		extents_reserve(set->pool);
	node = set->pool->spare;
	if (!node)
		return NULL;
	set->pool->spare = node->next;
	set->pool->count--;
	set->count++;
	*node = (struct extent){ range, prev, next, *usage, .parent = after_prev ? prev : next };
	*(prev ? &prev->next : &set->first) = node;
	*(next ? &next->prev : &set->last) = node;
	*(node->parent ? &node->parent->child[after_prev] : &set->root) = node;
	while (node->parent && priority(node) > priority(node->parent))
		rotate_up(set, node);
	update_to_root(node);
	return node;
}

void extents_delete(struct extents *set, struct extent *extent)
{
	while (extent->child[0] || extent->child[1])
		rotate_up(set,
			  extent->child[priority(extent->child[1]) > priority(extent->child[0])]);
	*link_to(set, extent) = NULL;
	update_to_root(extent->parent);
	*(extent->prev ? &extent->prev->next : &set->first) = extent->next;
	*(extent->next ? &extent->next->prev : &set->last) = extent->prev;
	set->count--;
	put(set->pool, extent);
}

static void resize(struct extent *extent, struct range range)
{
	extent->range = range;
	update_to_root(extent);
}

static bool can_merge(const struct extent *low, const struct extent *high)
{
	return low && high && low->range.end == high->range.start &&
	       !memcmp(&low->usage, &high->usage, sizeof(low->usage));
}

struct extent *extents_merge(struct extents *set, struct range range, const struct usage *usage)
{
	struct extent *extent = extents_add(set, range, usage);

	if (!extent)
		return NULL;
	if (can_merge(extent->prev, extent)) {
		range.start = extent->prev->range.start;
		extents_delete(set, extent->prev);
	}
	if (can_merge(extent, extent->next)) {
		range.end = extent->next->range.end;
		extents_delete(set, extent->next);
	}
	resize(extent, range);
	return extent;
}

bool extents_isolate(struct extents *set, struct extent *extent, struct range range)
{
	struct range whole = extent->range;

	if (range_contains(range, whole))
		return true;
	if (set->pool->count < 2 && !extents_reserve(set->pool))
		return false;
	resize(extent, range_overlap(whole, range));
	if (whole.start < range.start)
		extents_add(set, (struct range){ whole.start, range.start }, &extent->usage);
	if (range.end < whole.end)
		extents_add(set, (struct range){ range.end, whole.end }, &extent->usage);
	return true;
}

uint64_t extents_remove(struct extents *set, struct range range)
{
	uint64_t bytes = 0;

	for (struct extent *extent; (extent = extents_find(set, range));) {
		extents_isolate(set, extent, range);
		bytes += range_length(extent->range);
		extents_delete(set, extent);
	}
	return bytes;
}

/* SPDX-License-Identifier: MIT */
#include "lazy/pageset.h"

#define CHUNK_PAGES 64

static uint32_t home_of(uint64_t index)
{
	return (hash_mix(0, index) >> 32) % PAGESET_SLOTS;
}

/* The chunk, or the free slot where it would go. */
static struct chunk *find(struct pageset *set, uint64_t index)
{
	uint32_t slot = home_of(index);

	while (set->slots[slot].bits && set->slots[slot].index != index)
		slot = (slot + 1) % PAGESET_SLOTS;
	return &set->slots[slot];
}

/* The part of [first, end) that lies in a chunk. */
static uint64_t mask_of(uint64_t index, uint64_t first, uint64_t end)
{
	uint64_t base = index * CHUNK_PAGES;
	uint64_t low = max_u64(first, base), high = min_u64(end, base + CHUNK_PAGES);

	return low < high ? UINT64_MAX >> (CHUNK_PAGES - (high - low)) << (low - base) : 0;
}

static uint64_t chunks_in(uint64_t first, uint64_t end)
{
	return first < end ? (end - 1) / CHUNK_PAGES - first / CHUNK_PAGES + 1 : 0;
}

/* Moves later chunks back over a slot that has emptied, so that searches still reach them. */
static void close_gap(struct pageset *set, uint32_t gap)
{
	for (uint32_t slot = gap; set->slots[slot = (slot + 1) % PAGESET_SLOTS].bits;) {
		if ((slot - home_of(set->slots[slot].index)) % PAGESET_SLOTS >=
		    (slot - gap) % PAGESET_SLOTS) {
			set->slots[gap] = set->slots[slot];
			set->slots[slot].bits = 0;
			gap = slot;
		}
	}
}

/* Returns whether there was anything to clear. */
static bool clear(struct pageset *set, struct chunk *chunk, uint64_t first, uint64_t end)
{
	uint64_t bits = chunk->bits & mask_of(chunk->index, first, end);

	set->pages -= (uint64_t)__builtin_popcountll(bits);
	chunk->bits &= ~bits;
	if (bits && !chunk->bits) {
		set->chunks--;
		close_gap(set, (uint32_t)(chunk - set->slots));
	}
	return bits;
}

bool pageset_add(struct pageset *set, uint64_t first, uint64_t end)
{
	if (set->chunks + chunks_in(first, end) > PAGESET_CHUNKS)
		return false;
	for (uint64_t i = 0; i < chunks_in(first, end); i++) {
		uint64_t index = first / CHUNK_PAGES + i, mask = mask_of(index, first, end);
		struct chunk *chunk = find(set, index);

		set->chunks += !chunk->bits;
		set->pages += (uint64_t)__builtin_popcountll(mask & ~chunk->bits);
		*chunk = (struct chunk){ index, chunk->bits | mask };
	}
	return true;
}

void pageset_remove(struct pageset *set, uint64_t first, uint64_t end)
{
	if (chunks_in(first, end) <= PAGESET_SLOTS) {
		for (uint64_t i = 0; set->pages && i < chunks_in(first, end); i++)
			clear(set, find(set, first / CHUNK_PAGES + i), first, end);
		return;
	}
	/* Clearing may move another chunk into the same slot. */
	for (uint32_t slot = 0; set->pages && slot < PAGESET_SLOTS;)
		slot += !clear(set, &set->slots[slot], first, end);
}

uint64_t pageset_count(struct pageset *set, uint64_t first, uint64_t end)
{
	uint64_t count = 0;

	if (chunks_in(first, end) <= PAGESET_SLOTS) {
		for (uint64_t i = 0; i < chunks_in(first, end); i++) {
			const struct chunk *chunk = find(set, first / CHUNK_PAGES + i);

			count += (uint64_t)__builtin_popcountll(chunk->bits &
								mask_of(chunk->index, first, end));
		}
		return count;
	}
	for (const struct chunk *chunk = set->slots; chunk < set->slots + PAGESET_SLOTS; chunk++)
		count += (uint64_t)__builtin_popcountll(chunk->bits &
							mask_of(chunk->index, first, end));
	return count;
}

static bool has(struct pageset *set, uint64_t page)
{
	return find(set, page / CHUNK_PAGES)->bits >> (page % CHUNK_PAGES) & 1;
}

bool pageset_take_run(struct pageset *set, uint32_t *cursor, uint64_t *first, uint64_t *end)
{
	if (!set->pages)
		return false;
	while (!set->slots[*cursor].bits)
		*cursor = (*cursor + 1) % PAGESET_SLOTS;
	*first = set->slots[*cursor].index * CHUNK_PAGES +
		 (uint64_t)__builtin_ctzll(set->slots[*cursor].bits);
	for (*end = *first + 1; has(set, *end);)
		++*end;
	while (*first && has(set, *first - 1))
		--*first;
	pageset_remove(set, *first, *end);
	return true;
}

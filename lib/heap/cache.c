/* SPDX-License-Identifier: MIT */
#include "heap/cache.h"

/* From the top, a word has the start and the length in units, the tag, and whether it is free. */
#define UNIT 4096
#define START_SHIFT 20
#define LENGTH_SHIFT 8
#define IS_FREE 1
#define TAG_MASK ((uint64_t)(CACHE_TAGS - 1) * 2)

static uint64_t word_of(struct range range, unsigned tag)
{
	return range.start / UNIT << START_SHIFT | range_length(range) / UNIT << LENGTH_SHIFT |
	       tag * 2;
}

static uintptr_t start_in(uint64_t word)
{
	return (word >> START_SHIFT) * UNIT;
}

unsigned cache_own_slots(void)
{
	static _Atomic unsigned threads;
	static THREAD_LOCAL unsigned end;

	if (unlikely(!end))
		end = threads++ * CACHE_WAYS % CACHE_SLOTS + CACHE_WAYS;
	return end - CACHE_WAYS;
}

uintptr_t cache_take(struct cache *cache, size_t length, unsigned tag)
{
	uint64_t wanted = word_of((struct range){ 0, length }, tag) | IS_FREE;
	_Atomic uint64_t *slots = &cache->slots[cache_own_slots()];

	for (int way = 0; length <= CACHE_MAX_LENGTH && way < CACHE_WAYS; way++) {
		uint64_t word = slots[way];

		/* Pairs with cache_put(): the new owner comes after the last one's accesses. */
		if (word % (1 << START_SHIFT) == wanted &&
		    atomic_compare_exchange_strong(&slots[way], &word, word - IS_FREE))
			return start_in(word);
	}
	return 0;
}

bool cache_put(struct cache *cache, struct range range)
{
	_Atomic uint64_t *slots = &cache->slots[cache_own_slots()];
	uint64_t wanted = word_of(range, 0);

	for (int way = 0; range_length(range) <= CACHE_MAX_LENGTH && way < CACHE_WAYS; way++) {
		uint64_t word = slots[way];

		if (word && (word & ~TAG_MASK) == wanted && start_in(word) == range.start)
			return atomic_compare_exchange_strong(&slots[way], &word, word | IS_FREE);
	}
	return false;
}

uintptr_t cache_peek(struct cache *cache, unsigned slot, bool only_if_free)
{
	uint64_t word = cache->slots[slot];

	return only_if_free && !(word & IS_FREE) ? 0 : start_in(word);
}

void cache_lend(struct cache *cache, unsigned slot, struct range range, unsigned tag)
{
	cache->slots[slot] = word_of(range, tag);
}

bool cache_withdraw(struct cache *cache, unsigned slot)
{
	return atomic_exchange(&cache->slots[slot], 0) & IS_FREE; /* pairs with cache_put() */
}

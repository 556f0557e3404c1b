/* SPDX-License-Identifier: MIT */
/*
 * The heap of blocks under ThreadSanitizer, with the default allowance and ages. A block that has
 * two owners, or that loses a page that is in use, shows as a wrong stamp or a report.
 *
 *   blocks-torture [STEPS [SEED]]
 */
#include "lazy/blocks.h"
#include "../check.h"
#include "lazy/process.h"
#include "lazy/ranges.h"

#include <pthread.h>

#define THREADS 4
#define SLOTS 32

struct stamp {
	size_t length;
	uint64_t value;
};

static struct stamp *_Atomic slots[SLOTS];
static uint64_t steps;
static size_t page;

static uint64_t *last_word(struct stamp *block)
{
	return (uint64_t *)((char *)block + block->length) - 1;
}

static struct range pages_of(const struct stamp *block)
{
	return (struct range){ (uintptr_t)block, (uintptr_t)block + block->length };
}

/* Half are of the few sizes that a thread's cache serves. */
static size_t some_length(uint64_t *random)
{
	uint32_t roll = next_random(random);

	return roll % 2 ? 128 * KIB << roll / 2 % 3 : 128 * KIB + roll / 2 % 4096 * page;
}

static struct stamp *stamp(struct range pages, uint64_t value)
{
	struct stamp *block = (struct stamp *)pages.start;

	CHECK(block);
	*block = (struct stamp){ range_length(pages), value };
	*last_word(block) = value;
	return block;
}

static struct stamp *make(uint64_t *random)
{
	size_t alignment = next_random(random) % 8 ? page : MIB;
	struct range dirty, pages = blocks_take(some_length(random), alignment, 0, &dirty);

	CHECK(pages.start && !(pages.start % alignment));
	CHECK(dirty.start == pages.start || !*(uint64_t *)pages.start);
	return stamp(pages, *random);
}

static struct stamp *resize(struct stamp *block, size_t length)
{
	struct range pages = pages_of(block);
	uint64_t value = block->value;

	CHECK(blocks_resize(&pages, length) && range_length(pages) == length);
	CHECK(((struct stamp *)pages.start)->value == value);
	return stamp(pages, value);
}

static void destroy(struct stamp *block)
{
	CHECK(block->value && *last_word(block) == block->value);
	block->value = 0;
	CHECK(blocks_free(pages_of(block)));
}

static void *run(void *seed)
{
	uint64_t random = (uintptr_t)seed;

	for (uint64_t step = 0; step < steps; step++) {
		uint32_t roll = next_random(&random) % 1000;
		struct stamp *old = make(&random);

		if (roll % 5 == 0)
			old = resize(old, some_length(&random));
		if (roll % 2)
			old = atomic_exchange(&slots[roll / 2 % SLOTS], old);
		if (old)
			destroy(old);
		if (roll < 4)
			CHECK(lazy_flush_all());
	}
	return NULL;
}

int main(int argc, char **argv)
{
	uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 0) : 1;
	pthread_t threads[THREADS];
	struct lazy_totals totals;

	steps = argc > 1 ? strtoull(argv[1], NULL, 0) : 8000;
	page = (size_t)getpagesize();
	lazy_configure(0, 0, NULL);
	lazy_config.max_records = UINT32_MAX;
	lazy_saw_threads(THREADS + 1);
	for (uint64_t i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, run, (void *)hash_mix(seed, i << 8)));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (int i = 0; i < SLOTS; i++)
		destroy(slots[i] ?: make(&seed));
	lazy_saw_threads(-THREADS);
	CHECK(lazy_flush_all() && !heaps_held() && !blocks_in_use().live);
	totals = lazy_sum(lazy_counters);
	CHECK(totals.count[COUNT_MALLOC_REUSED] && totals.count[COUNT_BATCHES]);
	return 0;
}

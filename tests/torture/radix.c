/* SPDX-License-Identifier: MIT */
/*
 * Threads change interleaved stripes of one radix tree, so that they share, split and free its
 * nodes, and each compares its own stripes with a plain array. The stripes come in every scale, up
 * to whole slots of the upper levels. At the end no node may be left.
 *
 *   radix-torture [STEPS [SEED]]
 */
#include "far/radix.h"
#include "../check.h"

#include <pthread.h>

#define THREADS 4
#define SCALES 5
#define STRIPES 3
#define UNITS 37 /* in a stripe, so that its ends fall inside nodes */

static struct radix tree;
static uint64_t steps;

struct stripe {
	uintptr_t base;
	uintptr_t unit;
	uint64_t values[UNITS];
};

static void check_find(const struct stripe *stripe, unsigned first, unsigned end, uint64_t mask)
{
	struct radix_run run = radix_find(&tree, stripe->base + first * stripe->unit,
					  stripe->base + end * stripe->unit, mask);
	unsigned next;

	while (first < end && !(stripe->values[first] & mask))
		first++;
	CHECK(run.value == (first < end ? stripe->values[first] : 0));
	for (next = first; next < end && stripe->values[next] == run.value;)
		next++;
	CHECK(!run.value || (run.start == stripe->base + first * stripe->unit &&
			     run.end == stripe->base + next * stripe->unit));
}

static void check_replace(struct stripe *stripe, unsigned first, unsigned end, uint64_t from,
			  uint64_t to)
{
	uint64_t bytes = radix_replace(&tree, stripe->base + first * stripe->unit,
				       stripe->base + end * stripe->unit, from, to);

	for (; first < end; first++) {
		if (stripe->values[first] == from) {
			stripe->values[first] = to;
			bytes -= stripe->unit;
		}
	}
	CHECK(!bytes);
}

static void empty(struct stripe *stripe)
{
	for (uint64_t value = 2; value <= 6; value += 2)
		check_replace(stripe, 0, UNITS, value, 0);
}

static void *run(void *seed)
{
	static _Atomic unsigned started;
	struct stripe stripes[SCALES * STRIPES] = { 0 };
	uint64_t random = (uintptr_t)seed;
	unsigned self = started++;

	for (unsigned i = 0; i < ARRAY_SIZE(stripes); i++) {
		stripes[i].unit = (uintptr_t)4096 * (1 + i / STRIPES % 2 * 2) << (i / STRIPES * 5);
		stripes[i].base = ((uintptr_t)(i / STRIPES) << 44) +
				  (i % STRIPES * THREADS + self) * UNITS * stripes[i].unit;
	}
	for (uint64_t step = 0; step < steps; step++) {
		struct stripe *stripe = &stripes[next_random(&random) % ARRAY_SIZE(stripes)];
		unsigned first = next_random(&random) % UNITS, roll = next_random(&random);
		unsigned end = first + 1 + next_random(&random) % (UNITS - first);

		check_find(stripe, first, end, 2 + roll % 3 * 2);
		if (roll / 3 % 4)
			check_replace(stripe, first, end, stripe->values[first], roll / 12 % 4 * 2);
		else
			empty(stripe);
	}
	for (unsigned i = 0; i < ARRAY_SIZE(stripes); i++)
		empty(&stripes[i]);
	return NULL;
}

/* As an allocator that picks addresses at random does. */
static void scatter(uint64_t seed)
{
	for (int to = 2; to >= 0; to -= 2) {
		uint64_t random = seed;

		for (int i = 0; i < 2000; i++) {
			uintptr_t at =
				((uintptr_t)5 << 44) + ((uintptr_t)next_random(&random) << 12);

			radix_replace(&tree, at, at + 4096, 2 - to, to);
		}
	}
}

int main(int argc, char **argv)
{
	uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 0) : 1;
	pthread_t threads[THREADS];

	steps = argc > 1 ? strtoull(argv[1], NULL, 0) : 8000;
	printf("seed %lu\n", seed);
	for (uint64_t i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, run, (void *)hash_mix(seed, i << 8)));
	for (int i = 0; i < 4; i++)
		scatter(seed + i);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	CHECK(!radix_find(&tree, 0, UINTPTR_MAX, UINT64_MAX).value && !tree.nodes.count);
	return 0;
}

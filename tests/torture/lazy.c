/* SPDX-License-Identifier: MIT */
/*
 * Threads swap shared mappings and free the old ones under each other's reads. An early reuse shows
 * as a wrong stamp or a report from ThreadSanitizer, and an early release as a fault. Some
 * reads are in a stand-in for RCU sections, or under the read lock. A late discard shows as a lost
 * stamp.
 *
 *   lazy-torture [STEPS [SEED [tight]]]
 */
#include "../check.h"

#include <ecotlb/lazy.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define THREADS 5
#define SLOTS 8

struct block {
	size_t length;
	uint64_t stamp;
	uint64_t copy;
};

static struct block *_Atomic slots[SLOTS];
static uint64_t steps;
static _Atomic uint64_t sections[THREADS]; /* odd inside a read-side section */
static _Atomic unsigned started;

static void wait_for_sections(void)
{
	for (int i = 0; i < THREADS; i++) {
		for (uint64_t seen = sections[i]; seen % 2 && sections[i] == seen;)
			sched_yield();
	}
}

/*
 * The kernel orders the last use of an address before its next mapping, but the sanitizer does not
 * see our system calls. The library's lock does the same, so it needs no annotation.
 */
static struct block *make_block(uint64_t *random)
{
	size_t length = (1 + next_random(random) % 3) * (size_t)getpagesize();
	struct block *block = ecotlb_mmap(NULL, length, PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(block != MAP_FAILED && !block->length && !block->stamp);
	*block = (struct block){ length, *random, *random };
	return block;
}

static void read_block(struct block *block, bool dawdle)
{
	uint64_t stamp = block->stamp;

	if (dawdle)
		sched_yield();
	if (!stamp || *(volatile uint64_t *)&block->copy != stamp)
		check_failed(__FILE__, __LINE__, "a range was reused before the last sweep");
}

static void read_in_section(unsigned self, uint32_t slot)
{
	CHECK(!ecotlb_leave());
	sections[self]++; /* pairs with wait_for_sections(), as does the next */
	read_block(slots[slot], true);
	sections[self]++;
	CHECK(!ecotlb_read_lock());
	read_block(slots[slot], true);
	CHECK(!ecotlb_read_unlock());
	CHECK(!ecotlb_join());
}

/* A pool's way: the block that comes out of a slot is discarded, and then has a new owner. */
static void recycle(struct block **own, uint32_t slot, uint64_t stamp)
{
	struct block *old = atomic_exchange(&slots[slot], *own);
	size_t length = old->length;

	CHECK(!ecotlb_discard(old, length) && ecotlb_take_back(old, length) >= 0);
	*(*own = old) = (struct block){ length, stamp, stamp };
}

static void discard_and_take_back(struct block *own, bool dawdle)
{
	struct block was = *own;
	int zero;

	CHECK(was.stamp && !ecotlb_discard(own, was.length));
	if (dawdle)
		sched_yield();
	zero = ecotlb_take_back(own, was.length);
	CHECK(zero >= 0 && (!own->stamp || (!zero && own->stamp == was.stamp)));
	*own = was;
}

static void *run(void *seed)
{
	uint64_t random = (uintptr_t)seed;
	struct block *own = make_block(&random);
	unsigned self = started++;

	CHECK(!ecotlb_join());
	for (uint64_t step = 0; step < steps; step++) {
		uint32_t roll = next_random(&random) % 1000, slot = next_random(&random) % SLOTS;

		if (roll < 500) {
			read_block(slots[slot], roll < 30);
		} else if (roll < 530) {
			read_in_section(self, slot);
		} else if (roll < 540) {
			discard_and_take_back(own, roll < 535);
		} else if (roll < 550) {
			recycle(&own, slot, random);
		} else if (roll < 800) {
			struct block *old = atomic_exchange(&slots[slot], make_block(&random));

			CHECK(!ecotlb_munmap(old, old->length, roll == 600 ? ECOTLB_SYNC : 0));
		} else if (roll < 980) {
			CHECK(!ecotlb_sweep());
		} else if (roll < 998) {
			CHECK(!ecotlb_leave());
			sched_yield();
			CHECK(!ecotlb_join());
		} else {
			CHECK(!ecotlb_flush(roll % 2 ? ECOTLB_SYNC : 0));
		}
	}
	return NULL;
}

int main(int argc, char **argv)
{
	const struct ecotlb_lazy_opts opts = { sizeof(opts), argc > 3 ? 256 * KIB : 0,
					       argc > 3 ? NS_PER_MS : 0, 0, wait_for_sections };
	struct ecotlb_lazy_stats stats = { .size = sizeof(stats) };
	uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 0) : 1;
	pthread_t threads[THREADS];

	steps = argc > 1 ? strtoull(argv[1], NULL, 0) : 40000;
	printf("seed %lu\n", seed);
	CHECK(!ecotlb_lazy_start(&opts));
	for (int i = 0; i < SLOTS; i++)
		slots[i] = make_block(&seed);
	for (uint64_t i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, run, (void *)hash_mix(seed, i << 8)));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	CHECK(!ecotlb_lazy_stop() && !ecotlb_lazy_get_stats(&stats));
	printf("%lu deferred, %lu reused, %lu batches\n", stats.deferred, stats.reused,
	       stats.batches);
	CHECK(stats.reused && stats.batches && !stats.held_bytes);
	return 0;
}

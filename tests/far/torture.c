/* SPDX-License-Identifier: MIT */
/* far.h, with every call at once from several threads. */
#include "far_test.h"

#include <pthread.h>
#include <stdatomic.h>

#define SIZE (8 * MIB)
#define BUDGET (2 * MIB)
#define THREADS 4

static _Atomic bool over;
static struct region shared;
static uint64_t first_seed;

/* Each thread owns every fourth page of the lower part. All add to counters in the last MiB. */
static void *torment(void *argument)
{
	size_t me = (size_t)argument, pages = (SIZE - MIB) / PAGE / THREADS, index = 0;
	uint64_t seed = first_seed * 1000003 + (me << 40), *stamps = calloc(pages, sizeof(*stamps));
	size_t added = 0;

	for (; stamps && !over; added++) {
		uint32_t roll = next_random(&seed) % 64;
		char *page;

		index = (roll < 16 ? index + 1 : next_random(&seed)) % pages;
		page = shared.base + (index * THREADS + me) * PAGE;
		CHECK(holds(page, PAGE, stamps[index]));
		if (roll == 16) {
			CHECK(!ecotlb_far_discard(shared.far, page, PAGE));
			stamps[index] = 0;
		} else if (roll == 17) {
			CHECK(!ecotlb_far_pin(shared.far, page, 1) && resident_bytes(page, PAGE));
			CHECK(!ecotlb_far_unpin(shared.far, page, 1));
		} else if (roll == 18) {
			ecotlb_far_prefetch(shared.far, page, MIB / 8);
		} else if (roll == 19) {
			CHECK(!ecotlb_far_set_budget(shared.far,
						     MIB + next_random(&seed) % BUDGET));
		} else if (roll % 2) {
			fill(page, PAGE, stamps[index] = roll == 21 ? 0 : seed);
		}
		((_Atomic uint64_t *)(shared.base + SIZE - MIB))[next_random(&seed) % (MIB / 8)]++;
	}
	for (index = 0; stamps && index < pages; index++)
		CHECK(holds(shared.base + (index * THREADS + me) * PAGE, PAGE, stamps[index]));
	free(stamps);
	return (void *)added;
}

static void torture_once(struct ecotlb_far_opts opts, uint64_t pages)
{
	pthread_t threads[THREADS];
	uint64_t added = 0;
	void *result;

	opts.epoch_ns = 200 * NS_PER_US;
	shared = region_new(opts);
	over = false;
	for (size_t i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, torment, (void *)i));
	while (stats_of(shared).evicted < pages)
		sleep_ms(5);
	over = true;
	for (size_t i = 0; i < THREADS; added += (uint64_t)result)
		CHECK(!pthread_join(threads[i++], &result));
	for (size_t i = 0; i < MIB / 8; i++)
		added -= ((uint64_t *)(shared.base + SIZE - MIB))[i];
	CHECK(!added && !stats_of(shared).lost && !*take_log());
	CHECK(opts.evict != ECOTLB_FAR_LAZY || stats_of(shared).rescued);
	CHECK(!opts.store || stats_of(shared).store_errors);
	ecotlb_far_destroy(shared.far);
}

static void torture(const char *store)
{
	uint64_t pages = strtoull(getenv("FAR_PAGES") ?: "20000", NULL, 10);

	for (uint64_t evict = 0; evict <= ECOTLB_FAR_BATCHED; evict++) {
		struct ecotlb_far_opts opts = {
			.region_bytes = SIZE, .local_bytes = BUDGET, .store = store, .evict = evict
		};

		torture_once(opts, evict == ECOTLB_FAR_LAZY ? pages : pages / 4);
	}
}

static void read_seed(void)
{
	first_seed = strtoull(getenv("FAR_SEED") ?: "1", NULL, 10);
}

static void torture_on_a_file(void)
{
	read_seed();
	torture(NULL);
}

static void torture_with_faults(void)
{
	read_seed();
	torture(relay_start(server_start(ARGS("--threads=1", "--filter=error", "memory", "8G",
					      "error-rate=3%")),
			    first_seed));
	CHECK(relay_connections() > 6);
}

const struct far_case torture_cases[] = {
	{ "torture", torture_on_a_file },
	{ "torture-faults", torture_with_faults },
	{ 0 },
};

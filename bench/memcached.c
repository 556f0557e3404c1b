/* SPDX-License-Identifier: MIT */
#include "measure/memcached.h"

#include "bench.h"
#include "print.h"
#include "published.h"

static void print_cache(struct cache *cache)
{
	/* This sorts them. */
	spread_of(cache->seen[RATE], bench_rounds);
	spread_of(cache->seen[P99], bench_rounds);
	printf("  %-10s %7.0f %7.0f to %6.0f %10.4f %7.0f %7.0f %7.0f %6.0f to %5.0f %9.1f\n",
	       cache->evict ?: "all local", cache->median[RATE], cache->seen[RATE][0],
	       cache->seen[RATE][bench_rounds - 1], cache->median[INTERRUPTS],
	       cache->median[P50] / NS_PER_US, cache->median[P90] / NS_PER_US,
	       cache->median[P99] / NS_PER_US, cache->seen[P99][0] / NS_PER_US,
	       cache->seen[P99][bench_rounds - 1] / NS_PER_US, cache->most_rss / MIB);
}

/* The host drifts more between rounds than the sides differ, so each round is compared alone. */
static void print_rounds(const struct cache *lazy, const struct cache *baseline)
{
	double gains[MAX_ROUNDS] = { 0 };
	unsigned won = 0;

	for (unsigned round = 0; round < bench_rounds; round++) {
		gains[round] = 100 * (lazy->seen[RATE][round] / baseline->seen[RATE][round] - 1);
		won += gains[round] > 0;
	}
	printf("  round by round against %s: %+.1f%% requests", baseline->evict,
	       spread_of(gains, bench_rounds).p50);
	printf(" (%+.1f%% to %+.1f%%); ahead in %u of %u\n", gains[0], gains[bench_rounds - 1], won,
	       bench_rounds);
}

static void print_against(const struct cache *lazy, const struct cache *baseline)
{
	printf("  against %s: %+.1f%% requests; p99 %.1f%% lower\n", baseline->evict,
	       cache_gain(lazy, baseline), cache_saved(lazy, baseline, P99));
}

void bench_memcached(void)
{
	static struct cache caches[] = { { .evict = "sync" },
					 { .evict = "pipelined" },
					 { .evict = "lazy" },
					 { .evict = "batched" },
					 { 0 } };
	const unsigned keys = 200000;
	double rate = memcached_compare(caches, ARRAY_SIZE(caches), keys, NS_PER_S);
	struct cache *lazy = &caches[2];

	for (struct cache *it = caches; it->evict; it++) {
		if (it != lazy)
			print_rounds(lazy, it);
	}
	printf("  %-10s %25s %10s   latency (us) at %.0f a second\n", "", "requests a second",
	       "interrupts", rate);
	printf("  %-10s %7s %17s %10s %7s %7s %7s %15s %9s\n", "", "median", "range of rounds",
	       "a request", "p50", "p90", "p99", "range of p99", "RSS (MiB)");
	for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
		print_cache(&caches[i]);
	printf("  %.0f MiB of items, half local; every value was checked\n",
	       (double)keys * CACHE_ITEM_BYTES / MIB);
	printf("  lazy rescued %.1f%% of its victims, and made %.4f flushes an evicted page\n",
	       100 * lazy->rescued / (lazy->rescued + lazy->evicted),
	       lazy->flushes / lazy->evicted);
	print_against(lazy, &caches[0]);
	print_against(lazy, &caches[1]);
	printf("  published: %.1f%% more requests, and p99 %.1f%% lower (ecoTLB, Figure 11)\n",
	       ECOTLB_MEMCACHED_GAIN, ECOTLB_MEMCACHED_P99_SAVED);
}

void bench_memcached_swap(void)
{
	static struct cache caches[] = { { 0 }, { .evict = "lazy", .on_disk = true } };
	const unsigned keys = 100000;

	if (!cache_use_swap(caches, keys)) {
		puts("  unavailable: it needs swap, and a cgroup with a memory limit");
		return;
	}
	memcached_compare(caches, ARRAY_SIZE(caches), keys, NS_PER_S);
	for (const struct cache *it = caches; it < caches + ARRAY_SIZE(caches); it++)
		printf("  %-10s %8.0f pages evicted, %.4f interrupts for each, %.1f MiB of peak "
		       "RSS\n",
		       it->evict ? "far memory" : "swap", it->evicted, it->interrupts / it->evicted,
		       it->most_rss / MIB);
	if (getenv("TEST_GUEST")) {
		puts("  throughput and latency: unavailable, as this CPU is emulated");
		return;
	}
	print_figure("requests a second, against swap",
		     caches[1].median[RATE] / caches->median[RATE], " times");
	print_figure("p99 latency, against swap", caches[1].median[P99] / caches->median[P99],
		     " times");
}

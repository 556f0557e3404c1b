/* SPDX-License-Identifier: MIT */
#include "memcached.h"

#include "group.h"
#include "sys/call.h"
#include "sys/cpus.h"
#include "util/samples.h"

#include <err.h>
#include <math.h>
#include <unistd.h>

/* Uses up what this side evicted while it rested, and lets the last one finish evicting. */
#define LEAD_IN (250 * NS_PER_MS)
#define LOAD_SHARE 0.5 /* of the first side's throughput, for the latencies */

static double field_of(json_t *far, const char *name)
{
	return json_number_value(json_object_get(far, name));
}

static double pages_swapped_out(void)
{
	FILE *in = fopen("/proc/vmstat", "re");
	double pages = NAN;

	for (char line[128]; in && fgets(line, sizeof(line), in);)
		pages = strncmp(line, "pswpout ", 8) ? pages : strtod(line + 8, NULL);
	if (in)
		fclose(in);
	return pages;
}

bool cache_use_swap(struct cache *cache, unsigned keys)
{
	size_t bytes = (size_t)keys * CACHE_ITEM_BYTES;

	cache->group = free_swap() > bytes ? group_with_limit(bytes / 2 + LIMITED_HEADROOM) : NULL;
	return cache->group;
}

static void start(struct cache *cache, unsigned keys)
{
	char *socket = scratch_path("memcached-%s", cache->evict ?: "plain"), local[32];
	const char *const *in_group =
		ARGS("sh", "-c", "echo 0 >\"$0/cgroup.procs\" && exec \"$@\"", cache->group);
	int64_t interrupts = os_tlb_interrupts();
	char *uri = NULL, *file = scratch_path("store");

	if (cache->on_disk && asprintf(&uri, "file:%s", file) < 0)
		err(1, "asprintf");
	if (cache->evict && !cache->on_disk)
		uri = nbdkit_start(&cache->store, cache->evict);
	cache->evicted = pages_swapped_out();
	cache->counts = scratch_path("counts-%s", cache->evict ?: "plain");
	snprintf(local, sizeof(local), "%zu", (size_t)keys * CACHE_ITEM_BYTES / 2);
	cache->server =
		child_start(uri ? ARGS(ecotlb_command, "run", "--far", uri, "--local", local,
				       "--evict", cache->evict, "--json", cache->counts, "--")
			    : cache->group ? in_group
					   : NULL,
			    ARGS("memcached", "-s", socket, "-t", "2", "-m", "1024",
				 geteuid() ? NULL : "-u", "root"));
	cache->client = cache_connect(socket, keys, &cache->server);
	cache_run(cache->client, 0, NS_PER_S / 2);
	cache->interrupts = (double)(os_tlb_interrupts() - interrupts);
	free(file);
	free(socket);
	free(uri);
}

static void stop(struct cache *cache)
{
	json_t *counts, *far;

	cache->most_rss = cache_peak_rss(cache->client);
	cache_close(cache->client);
	child_stop(&cache->server);
	if (cache->group) {
		cache->evicted = pages_swapped_out() - cache->evicted;
		rmdir(cache->group);
		free(cache->group);
		if (!(cache->evicted > 0))
			errx(1, "the kernel swapped nothing out");
	} else if (cache->evict) {
		if (!cache->on_disk)
			free(child_interrupt(&cache->store));
		counts = json_load_file(cache->counts, 0, NULL);
		far = json_object_get(counts, "far");
		if (!far || field_of(far, "left_local") || field_of(far, "lost"))
			errx(1, "Memcached's slabs were not all far");
		cache->evicted = field_of(far, "evicted");
		if (cache->evicted < 1 || field_of(far, "fetched") < 1)
			errx(1, "'%s' did not use far memory: no page went out and came back",
			     cache->evict);
		cache->flushes = field_of(far, "flushes");
		cache->rescued = field_of(far, "rescued");
		json_decref(counts);
	}
	free(cache->counts);
}

static double median_of(const double *samples)
{
	double sorted[MAX_ROUNDS];

	return spread_of(memcpy(sorted, samples, sizeof(sorted)), bench_rounds).p50;
}

/* A rate of 0 is as fast as it goes. No side always goes first. */
static void take_turns(struct cache *caches, unsigned count, double rate, uint64_t duration)
{
	for (unsigned round = 0; round < bench_rounds; round++) {
		for (unsigned turn = 0; turn < count; turn++) {
			struct cache *cache = &caches[(round + turn) % count];
			struct cache_result result;
			int64_t interrupts, before = os_tlb_interrupts();

			cache_run(cache->client, 0, LEAD_IN);
			interrupts = os_tlb_interrupts();
			result = cache_run(cache->client, rate, duration);
			cache->interrupts += (double)(os_tlb_interrupts() - before);
			if (rate > 0) {
				cache->seen[P50][round] = result.latency.p50;
				cache->seen[P90][round] = result.latency.p90;
				cache->seen[P95][round] = result.latency.p95;
				cache->seen[P99][round] = result.latency.p99;
			} else {
				cache->seen[RATE][round] =
					result.requests * NS_PER_S / (double)duration;
				cache->seen[INTERRUPTS][round] =
					interrupts < 0
						? NAN
						: (double)(os_tlb_interrupts() - interrupts) /
							  result.requests;
			}
		}
	}
	for (struct cache *cache = caches; cache < caches + count; cache++) {
		for (int figure = 0; figure < FIGURES; figure++)
			cache->median[figure] = median_of(cache->seen[figure]);
	}
}

double memcached_compare(struct cache *caches, unsigned count, unsigned keys, uint64_t duration)
{
	double rate;

	for (unsigned i = 0; i < count; i++)
		start(&caches[i], keys);
	take_turns(caches, count, 0, duration);
	rate = LOAD_SHARE * caches[0].median[RATE];
	take_turns(caches, count, rate, duration);
	for (unsigned i = 0; i < count; i++)
		stop(&caches[i]);
	return rate;
}

double cache_gain(const struct cache *ours, const struct cache *baseline)
{
	return 100 * (ours->median[RATE] / baseline->median[RATE] - 1);
}

double cache_saved(const struct cache *ours, const struct cache *baseline, enum cache_figure figure)
{
	return 100 * (1 - ours->median[figure] / baseline->median[figure]);
}

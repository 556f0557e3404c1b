/* SPDX-License-Identifier: MIT */
/* Debian's memcached, with two threads and half of its data in nbdkit, under each way to evict. */
#ifndef ECOTLB_TOOLS_MEASURE_MEMCACHED_H
#define ECOTLB_TOOLS_MEASURE_MEMCACHED_H

#include "cache_client.h"
#include "sides.h"

enum cache_figure {
	RATE,
	P50,
	P90,
	P95,
	P99,
	INTERRUPTS,
	FIGURES
};

struct cache {
	const char *evict; /* NULL to keep everything local */
	bool on_disk;	   /* a file is the store, in place of nbdkit */
	char *group;	   /* whose limit makes the kernel swap it, or NULL */
	struct child store, server;
	struct cache_client *client;
	char *counts;
	double seen[FIGURES][MAX_ROUNDS];
	double median[FIGURES];
	double evicted, rescued, flushes, most_rss;
	double interrupts; /* in all of its turns */
};

/* False if the machine has no swap, or no cgroup can be made. */
bool cache_use_swap(struct cache *cache, unsigned keys);

/* The first is the baseline. Returns the rate of requests at which the latencies were taken. */
double memcached_compare(struct cache *caches, unsigned count, unsigned keys, uint64_t duration);

/* In percent: more requests a second, and less of a latency. */
double cache_gain(const struct cache *ours, const struct cache *baseline);
double cache_saved(const struct cache *ours, const struct cache *baseline,
		   enum cache_figure figure);

#endif

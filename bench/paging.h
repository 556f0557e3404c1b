/* SPDX-License-Identifier: MIT */
/* What the benchmarks of far.h share. */
#ifndef ECOTLB_BENCH_PAGING_H
#define ECOTLB_BENCH_PAGING_H

#include "measure/group.h"
#include "measure/sides.h"

#include <ecotlb/far.h>

/* A graph of nodes that check themselves, in any memory. */
struct graph {
	struct node *nodes;
	uint64_t count;
	uint64_t at, seed;
	int stride; /* of a scan, in pages */
	bool only_reads;
};

struct graph graph_build(void *memory, size_t size);
/* These work for a time, and give the cost of a page and of a step. */
struct sample graph_scan(struct graph *graph, uint64_t duration);
struct sample graph_walk(struct graph *graph, uint64_t duration);
typedef struct sample graph_work(struct graph *graph, uint64_t duration);

enum backing {
	BACKING_FAR,	 /* with a file store */
	BACKING_ADVISED, /* a mapped file, with the advice that suits the task */
	BACKING_FILE,
	BACKING_SWAP,
	BACKINGS
};

struct task {
	graph_work *work;
	int stride;
	bool only_reads;
};

/* A process that has a graph, in a cgroup with a memory limit. */
struct limited {
	pid_t pid;
	int socket;
	char *group;
	struct limited_reply {
		struct sample sample;
		struct ecotlb_far_stats stats;
	} last;
};

/* False if no such cgroup can be made, or the backing cannot be had. */
bool limited_start(struct limited *limited, enum backing backing, size_t size, size_t limit);
struct sample limited_run(struct limited *limited, struct task task, uint64_t duration);
/* The most bytes that have been charged to the cgroup, or NAN. */
double limited_peak(const struct limited *limited);
void limited_stop(struct limited *limited);

#endif

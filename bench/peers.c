/* SPDX-License-Identifier: MIT */
/* Far memory beside what a user has without it: the kernel's own paging, and plain malloc. */
#include "bench.h"
#include "paging.h"
#include "print.h"
#include "sys/clock.h"
#include "sys/memory.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>

#define SIZE (256 * MIB)
#define LIMIT (128 * MIB)
#define TURN (300 * NS_PER_MS)

struct peers {
	struct side sides[BACKINGS];
	struct limited limited[BACKINGS];
	struct task task;
};

static struct sample take_turn(const struct side *side, void *context)
{
	struct peers *peers = context;

	return limited_run(&peers->limited[side - peers->sides], peers->task, TURN);
}

static void compare(struct peers *peers, const char *title, struct task task)
{
	const struct side *ours = &peers->sides[BACKING_FAR];

	peers->task = task;
	/* Until what the last task left dirty has been written. */
	for (int i = 0; i < BACKINGS; i++) {
		if (!peers->sides[i].unavailable)
			limited_run(&peers->limited[i], task, 2 * TURN);
	}
	interleave(peers->sides, BACKINGS, take_turn, peers);
	printf("  %-28s %9s %21s %12s\n", title, "a second", "range of rounds", "far / this");
	for (const struct side *side = peers->sides; side < peers->sides + BACKINGS; side++) {
		if (!side->unavailable)
			printf("    %-26s %9.0f %9.0f to %8.0f %12.2f\n", side->name,
			       NS_PER_S / side->median.ns, NS_PER_S / side->slowest_ns,
			       NS_PER_S / side->fastest_ns, speedup(side, ours));
	}
	print_figure("against the faster mapped file",
		     fmin(speedup(&peers->sides[BACKING_ADVISED], ours),
			  speedup(&peers->sides[BACKING_FILE], ours)),
		     " times");
}

static void compare_reads(struct peers *peers)
{
	const struct ecotlb_far_stats *stats = &peers->limited[BACKING_FAR].last.stats;
	struct ecotlb_far_stats before;

	/* The first pass writes what building the graph left resident. */
	while (stats->fetched * os_page_size() < SIZE)
		limited_run(&peers->limited[BACKING_FAR], (struct task){ graph_scan, 1, true },
			    TURN);
	before = *stats;
	compare(peers, "pages read, rising", (struct task){ graph_scan, 1, true });
	compare(peers, "pages read, falling", (struct task){ graph_scan, -1, true });
	compare(peers, "pages read, every third", (struct task){ graph_scan, 3, true });
	compare(peers, "random reads", (struct task){ graph_walk, 1, true });
	if (stats->evicted == before.evicted || stats->fetched == before.fetched)
		errx(1, "far memory was not used: no page went out and came back");
	print_figure("store writes while only reading",
		     100 * (double)(stats->store_writes - before.store_writes) /
			     (double)(stats->evicted - before.evicted),
		     "% of evictions");
}

void bench_far_kernel(void)
{
	struct peers peers = { .sides = {
				       [BACKING_FAR] = { .name = "far memory, on a file" },
				       [BACKING_ADVISED] = { .name = "a mapped file, advised" },
				       [BACKING_FILE] = { .name = "a mapped file" },
				       [BACKING_SWAP] = { .name = "swap" },
			       } };
	const struct limited *far = &peers.limited[BACKING_FAR];

	for (int i = 0; i < BACKINGS; i++)
		peers.sides[i].unavailable = !limited_start(&peers.limited[i], i, SIZE, LIMIT);
	if (peers.sides[BACKING_FAR].unavailable) {
		puts("  unavailable: it needs userfaultfd, and a cgroup with a memory limit");
	} else {
		if (peers.sides[BACKING_SWAP].unavailable)
			puts("  swap: unavailable, as this system has none");
		compare_reads(&peers);
		compare(&peers, "pages written, rising", (struct task){ graph_scan, 1, false });
		compare(&peers, "random writes", (struct task){ graph_walk, 1, false });
		print_figure("the cgroup's peak, over the budget",
			     (limited_peak(far) - (double)far->last.stats.budget_bytes) / MIB,
			     " MiB");
	}
	/* Each has the sockets of those before it. */
	for (int i = BACKINGS; i--;) {
		if (!peers.sides[i].unavailable)
			limited_stop(&peers.limited[i]);
	}
}

void bench_far_malloc(void)
{
	static const struct {
		const char *title, *bytes;
	} uses[] = { { "pair, all used", "4194304" }, { "pair, one page", "1" } };
	struct side sides[] = { STOCK, ECOTLB_RUN(((struct proof){ "far.mappings", 0 }), "--far",
						  "file:/var/tmp", "--local", "64M", "--") };

	for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
		interleave(sides, 2, run_counted, (void *)ARGS(LARGE_COMMAND, uses[i].bytes));
		print_sides(uses[i].title, sides, 2);
		print_figure("time against stock", speedup(&sides[1], &sides[0]), " times");
	}
}

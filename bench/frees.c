/* SPDX-License-Identifier: MIT */
/* Runs ecotlb-micro with and without the library. */
#include "bench.h"
#include "print.h"
#include "published.h"

/* Many epochs, so that the reclaimer's work is in the figures. */
#define MILLISECONDS "400"

static void compare(struct side *sides, unsigned count, const char *work, const char *pages)
{
	interleave(sides, count, run_counted,
		   (void *)ARGS(MICRO_COMMAND, work, pages, MILLISECONDS));
	print_sides("cycle", sides, count);
}

void bench_cycle(void)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(DEFERS_MOST, "--") };

	compare(sides, 2, "cycle", "1");
	print_gains(&sides[0], &sides[1]);
}

void bench_cycle_64(void)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(DEFERS_MOST, "--") };

	compare(sides, 2, "cycle", "64");
	print_gains(&sides[0], &sides[1]);
}

void bench_no_reuse(void)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(DEFERS_MOST, "--no-reuse", "--") };

	compare(sides, 2, "cycle", "1");
	print_gains(&sides[0], &sides[1]);
}

void bench_handoff(void)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(DEFERS_MOST, "--") };

	compare(sides, 2, "handoff", "1");
	print_gains(&sides[0], &sides[1]);
}

void bench_call(void)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(DEFERS_MOST, "--") };

	compare(sides, 2, "call", "1");
	print_figure("less time in munmap", 100 - 100 / speedup(&sides[0], &sides[1]), "%");
	printf("  published: ecoTLB %.1f%% (Figure 8), LATR %.1f%% (Figure 6)\n",
	       ECOTLB_MUNMAP_SAVED, LATR_MUNMAP_SAVED);
}

void bench_jemalloc(void)
{
#define JEMALLOC \
	"env", "LD_PRELOAD=libjemalloc.so.2", "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0"
	struct side sides[] = {
		{ .name = "stock", .prefix = ARGS(JEMALLOC) },
		{ .name = "with --madvise",
		  .prefix = ARGS(JEMALLOC, ecotlb_command, "run", "--madvise", "--"),
		  .proof = { "madvise_in_place", 0.5 } },
		{ .name = "with the hooks", .prefix = ARGS(JEMALLOC, ALLOCATE_COMMAND, "hooks") },
	};

	interleave(sides, 3, run_counted, (void *)ARGS(ALLOCATE_COMMAND, "malloc"));
	print_sides("block", sides, 3);
	print_gains(&sides[0], &sides[1]);
	print_gains(&sides[0], &sides[2]);
}

void bench_discard(void)
{
	struct side sides[] = {
		{ .name = "madvise", .prefix = ARGS(ALLOCATE_COMMAND, "madvise") },
		{ .name = "ecotlb_discard", .prefix = ARGS(ALLOCATE_COMMAND, "discard") },
		{ .name = "64 to a vector", .prefix = ARGS(ALLOCATE_COMMAND, "vector") },
	};

	interleave(sides, 3, run_counted, (void *)ARGS("--"));
	print_sides("page", sides, 3);
	print_gains(&sides[0], &sides[1]);
	print_figure("of the vector's speed", 100 * speedup(&sides[2], &sides[1]), "%");
}

void bench_rcu(void)
{
	struct side sides[] = {
		{ .name = "call_rcu", .prefix = ARGS(RCU_COMMAND, "call_rcu") },
		{ .name = "ecotlb_munmap", .prefix = ARGS(RCU_COMMAND, "ecotlb") },
	};

	interleave(sides, 2, run_counted, (void *)ARGS("--"));
	print_sides("page", sides, 2);
	print_gains(&sides[0], &sides[1]);
}

void bench_read_lock(void)
{
	struct side sides[] = {
		{ .name = "liburcu memb", .prefix = ARGS(RCU_COMMAND, "lock-liburcu") },
		{ .name = "read lock", .prefix = ARGS(RCU_COMMAND, "lock-ecotlb") },
		{ .name = "join and leave", .prefix = ARGS(RCU_COMMAND, "lock-join") },
	};

	interleave(sides, 3, run_counted, (void *)ARGS("--"));
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++)
		print_figure(sides[i].name, sides[i].median.ns, " ns for a pair");
}

void bench_pmr(void)
{
	struct side sides[] = {
		{ .name = "new and delete", .prefix = ARGS(PMR_COMMAND, "new_delete") },
		{ .name = "page_resource", .prefix = ARGS(PMR_COMMAND, "page_resource") },
	};

	interleave(sides, 2, run_counted, (void *)ARGS("--"));
	print_sides("block", sides, 2);
	print_gains(&sides[0], &sides[1]);
}

/* SPDX-License-Identifier: MIT */
/* What the library costs: at scale, in the tail, in memory, and where it gains nothing. */
#include "bench.h"
#include "print.h"
#include "sys/cpus.h"
#include "util/samples.h"

#include <stdio.h>
#include <stdlib.h>

#define RUN ecotlb_command, "run", "--"

static double compare_sizes(const char *work, const char *few, const char *many, struct proof proof)
{
	struct side sides[] = {
		{ .name = few, .prefix = ARGS(RUN, STRESS_COMMAND, work, few), .proof = proof },
		{ .name = many, .prefix = ARGS(RUN, STRESS_COMMAND, work, many), .proof = proof },
	};

	interleave(sides, 2, run_counted, (void *)ARGS("--"));
	print_sides("cycle", sides, 2);
	return speedup(&sides[1], &sides[0]);
}

void bench_mappings(void)
{
	puts("  replacing 64 of them, which stay in cache");
	print_figure("cost of a cycle", compare_sizes("beside", "1000", "10000", DEFERS_MOST),
		     " times");
	puts("  replacing any of them");
	print_figure("cost of a cycle", compare_sizes("live", "1000", "10000", DEFERS_MOST),
		     " times");
	puts("  only zeroing any of that many pages, with no call");
	print_figure("cost of a page", compare_sizes("zero", "1000", "10000", IS_LOADED), " times");
}

void bench_threads(void)
{
	print_figure("cost of a cycle", compare_sizes("threads", "20", "200", DEFERS_MOST),
		     " times");
}

void bench_scaling(void)
{
	struct side sides[] = {
		ECOTLB_RUN(DEFERS_MOST, "--", STRESS_COMMAND, "threads", "2"),
		ECOTLB_RUN(DEFERS_MOST, "--", STRESS_COMMAND, "threads", "64"),
	};

	sides[0].name = "ecotlb run, 2";
	sides[1].name = "ecotlb run, 64";
	interleave(sides, 2, run_counted, (void *)ARGS("--"));
	print_sides("cycle", sides, 2);
	print_figure("total rate on 64 against 2", speedup(&sides[0], &sides[1]), " times");
}

void bench_tail(void)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(DEFERS_MOST, "--"),
				ECOTLB_RUN(DEFERS_MOST, "--no-reuse", "--") };

	sides[2].name = "  --no-reuse";
	interleave(sides, 3, run_counted, (void *)ARGS(STRESS_COMMAND, "tail", "50000"));
	print_sides("cycle", sides, 3);
	print_figure("p99.9 against stock", speedup(&sides[1], &sides[0]), " times");
	print_figure("with --no-reuse", speedup(&sides[2], &sides[0]), " times");
}

static void compare_burst(const char *mappings)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(DEFERS_SOME, "--"),
				ECOTLB_RUN(DEFERS_SOME, "--hold", "64M", "--") };

	interleave(sides, 2, run_counted, (void *)ARGS(STRESS_COMMAND, "burst", mappings));
	printf("  %s mappings\n", mappings);
	print_sides("burst", sides, 2);
	print_figure("back after, in the slowest round", sides[1].slowest_ns / NS_PER_MS, " ms");
	print_figure("peak RSS beyond stock's",
		     (sides[1].median.peak_rss - sides[0].median.peak_rss) / MIB, " MiB");
	interleave(sides + 1, 2, run_counted, (void *)ARGS(STRESS_COMMAND, "extra", mappings));
	printf("  most RSS beyond what is live, after any call: %.1f MiB\n",
	       sides[1].slowest_ns / MIB);
	print_figure("the same with --hold 64M", sides[2].slowest_ns / MIB, " MiB");
	interleave(sides + 1, 1, run_counted, (void *)ARGS(STRESS_COMMAND, "idle", mappings));
	print_figure("wake-ups in 200 ms, once nothing is held", sides[1].slowest_ns, "");
}

void bench_burst(void)
{
	compare_burst("256");
	compare_burst("10000");
}

static struct sample run_once(const struct side *side, void *command)
{
	struct child child = child_start(side->prefix, command);

	free(child_finish(&child));
	return (struct sample){ .ops = 1 };
}

/* A host's speed drifts by more than 1% in a second, so the sides share one CPU, in time slices. */
static double share_a_cpu(const char *const *command)
{
	double ratios[MAX_ROUNDS];
	struct os_cpus cpus;
	char cpu[16];
	const struct side sides[] = {
		{ .name = "stock", .prefix = ARGS("taskset", "-c", cpu) },
		{ .name = "ecotlb run",
		  .prefix = ARGS("taskset", "-c", cpu, RUN),
		  .proof = IS_LOADED },
	};

	os_allowed_cpus(&cpus);
	snprintf(cpu, sizeof(cpu), "%d", (int)cpus.id[0]);
	prove(&sides[1], run_once, (void *)command);
	for (unsigned round = 0; round < bench_rounds; round++) {
		struct child both[2];

		for (unsigned i = round; i < round + 2; i++)
			both[i % 2] = child_start(sides[i % 2].prefix, command);
		for (unsigned i = 0; i < 2; i++)
			free(child_finish(&both[i]));
		ratios[round] = both[1].cpu_ns / both[0].cpu_ns;
	}
	return spread_of(ratios, bench_rounds).p50;
}

void bench_no_gain(void)
{
	print_figure("awk, CPU time against stock",
		     share_a_cpu(ARGS("awk", "BEGIN { for (i = 0; i < 4e7; i++) s += i }")),
		     " times");
}

void bench_pass(void)
{
	static const char *const calls[] = { "munmap",	 "file",    "file-read",
					     "mprotect", "madvise", "madvise-with-frees" };

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		struct side side = ECOTLB_RUN(DEFERS_SOME, "--");

		interleave(&side, 1, run_counted, (void *)ARGS(PASS_COMMAND, calls[i]));
		print_figure(calls[i], side.median.ns, " times libc's own");
	}
}

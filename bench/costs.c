/* SPDX-License-Identifier: MIT */
/* What the library costs: at scale, in the tail, in memory, and where it gains nothing. */
#include "bench.h"
#include "os/cpus.h"
#include "os/sys.h"

#include <stdio.h>
#include <stdlib.h>

#define RUN ECOTLB_COMMAND, "run", "--"

static void print_limit(const char *what, double value, const char *unit, double most)
{
	printf("  %s: %.3f%s (at most %g%s: %s)\n", what, value, unit, most, unit,
	       value <= most ? "met" : "MISSED");
}

static void compare_sizes(const char *work, const char *few, const char *many)
{
	struct side sides[] = {
		{ .name = few, .prefix = ARGS(RUN, STRAIN_COMMAND, work, few) },
		{ .name = many, .prefix = ARGS(RUN, STRAIN_COMMAND, work, many) },
	};

	interleave(sides, 2, run_counted, (void *)ARGS("--"));
	print_sides("cycle", sides, 2);
	print_limit("cost of a cycle", speedup(&sides[1], &sides[0]), " times", 1.5);
}

void bench_mappings(void)
{
	puts("  replacing 64 of them, which stay in cache");
	compare_sizes("beside", "5000", "50000");
	puts("  replacing any of them");
	compare_sizes("live", "5000", "50000");
}

void bench_threads(void)
{
	compare_sizes("threads", "20", "200");
}

void bench_tail(void)
{
	struct side sides[] = { STOCK, ECOTLB_RUN("--"), ECOTLB_RUN("--no-reuse", "--") };

	sides[2].name = "  --no-reuse";
	interleave(sides, 3, run_counted, (void *)ARGS(STRAIN_COMMAND, "tail", "50000"));
	print_sides("cycle", sides, 3);
	print_limit("p99.9 against stock", speedup(&sides[1], &sides[0]), " times", 1);
	print_verdict("with --no-reuse", speedup(&sides[2], &sides[0]), " times", 0);
}

static void compare_burst(const char *mappings)
{
	struct side sides[] = { STOCK, ECOTLB_RUN("--") };

	interleave(sides, 2, run_counted, (void *)ARGS(STRAIN_COMMAND, "burst", mappings));
	printf("  %s mappings\n", mappings);
	print_sides("burst", sides, 2);
	print_limit("extra RSS", (sides[1].median.peak_rss - sides[0].median.peak_rss) / MIB,
		    " MiB", 66);
	print_limit("back after, in the slowest round", sides[1].slowest_ns / NS_PER_MS, " ms",
		    100);
}

void bench_burst(void)
{
	compare_burst("256");
	compare_burst("50000");
}

static struct sample run_whole(const struct side *side, void *command)
{
	int64_t interrupts = os_tlb_interrupts();
	uint64_t began = os_now_ns();
	struct child child = child_start(side->prefix, command);

	free(child_finish(&child));
	return sample_of(&child, 1, (double)(os_now_ns() - began), interrupts);
}

void bench_no_gain(void)
{
	struct side sides[] = { STOCK, ECOTLB_RUN("--") };

	interleave(sides, 2, run_whole,
		   (void *)ARGS("awk", "BEGIN { for (i = 0; i < 4e7; i++) s += i }"));
	print_sides("run", sides, 2);
	print_limit("time against stock", speedup(&sides[1], &sides[0]), " times", 1.01);
	print_verdict("by the fastest rounds", sides[1].fastest_ns / sides[0].fastest_ns, " times",
		      0);
}

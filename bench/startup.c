/* SPDX-License-Identifier: MIT */
/* What the library adds to starting a program, and to starting a thread. */
#include "bench.h"
#include "print.h"
#include "sys/clock.h"
#include "sys/cpus.h"

#include <stdlib.h>

/* One start varies by more than the difference that is sought. */
#define STARTS_PER_ROUND 200
#define DESCRIPTORS 19000

static struct sample run_whole(const struct side *side, void *command)
{
	int64_t interrupts = os_tlb_interrupts();
	uint64_t began = os_now_ns();
	struct child child = child_start(side->prefix, command);

	free(child_finish(&child));
	return sample_of(&child, 1, (double)(os_now_ns() - began), interrupts);
}

void bench_startup(void)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(IS_LOADED, "--") };

	interleave_rounds(sides, 2, STARTS_PER_ROUND * bench_rounds, run_whole,
			  (void *)ARGS("/bin/true"));
	print_sides("start", sides, 2);
	print_figure("more than stock", (sides[1].median.ns - sides[0].median.ns) / NS_PER_MS,
		     " ms");
}

struct thread_times {
	double stock_ns, ours_ns;
};

static struct thread_times time_threads(bool maps, const char *setting, const char *descriptors)
{
	struct proof proof = maps && !descriptors ? DEFERS_SOME : IS_LOADED;
	struct side sides[] = { STOCK, ECOTLB_RUN(proof, "--") };

	printf("  a thread that %s%s\n", maps ? "maps, touches and unmaps a page" : "does nothing",
	       strcmp(setting, "beside") ? "" : ", beside a long-lived one");
	interleave(sides, 2, run_counted,
		   (void *)ARGS(SPAWN_COMMAND, maps ? "map" : "nothing", setting, descriptors));
	print_sides("thread", sides, 2);
	return (struct thread_times){ sides[0].median.ns, sides[1].median.ns };
}

void bench_thread_start(void)
{
	for (int i = 0; i < 4; i++) {
		struct thread_times times = time_threads(i % 2, i / 2 ? "beside" : "alone", NULL);

		print_figure("against stock", times.ours_ns / times.stock_ns, " times");
	}
}

void bench_first_thread(void)
{
	struct rlimit limit;
	char count[16];

	if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_max < DESCRIPTORS + 100) {
		puts("  unavailable: 'ulimit -Hn' does not allow that many descriptors");
		return;
	}
	snprintf(count, sizeof(count), "%d", DESCRIPTORS);
	for (int maps = 0; maps < 2; maps++)
		print_figure("started and joined in",
			     time_threads(maps, "first", count).ours_ns / NS_PER_MS, " ms");
}

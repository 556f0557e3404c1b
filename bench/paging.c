/* SPDX-License-Identifier: MIT */
/* far.h over nbdkit: eviction alone, a scan and a walk, and what the pager costs. */
#include "paging.h"

#include "bench.h"
#include "intercept/far_settings.h"
#include "print.h"
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/memory.h"
#include "sys/spinners.h"
#include "util/samples.h"

#include <err.h>
#include <math.h>
#include <unistd.h>

#define SIZE (128 * MIB)
#define TURN (300 * NS_PER_MS)

enum {
	LAZY,
	SYNC,
	PIPELINED,
	WAYS
};

/* The sides, by their names for --evict. */
#define EVICTION_SIDES \
	{ \
		[LAZY] = { .name = "lazy" }, [SYNC] = { .name = "sync" }, [PIPELINED] = { \
			.name = "pipelined" \
		} \
	}

struct paged {
	struct child server;
	struct ecotlb_far *region;
	struct graph graph;
};

static void paged_open(struct paged *paged, const char *evict, size_t size, size_t budget)
{
	static unsigned serial;
	char name[16], *uri;

	snprintf(name, sizeof(name), "%u", serial++);
	uri = nbdkit_start(&paged->server, name);
	paged->region = ecotlb_far_create(
		&(struct ecotlb_far_opts){ sizeof(struct ecotlb_far_opts), size, budget, uri,
					   .evict = (unsigned)far_evict_named(evict) });
	if (!paged->region)
		exit(1);
	paged->graph = graph_build(ecotlb_far_base(paged->region), size);
	free(uri);
}

static struct ecotlb_far_stats stats_of(const struct paged *paged)
{
	struct ecotlb_far_stats stats = { .size = sizeof(stats) };

	ecotlb_far_get_stats(paged->region, &stats);
	return stats;
}

static void paged_close(struct paged *paged)
{
	if (!stats_of(paged).evicted)
		errx(1, "a side did not use far memory: it evicted no page");
	ecotlb_far_destroy(paged->region);
	free(child_interrupt(&paged->server));
}

static void await_budget(const struct paged *paged, size_t budget)
{
	ecotlb_far_set_budget(paged->region, budget);
	while (stats_of(paged).local_bytes > budget)
		os_sleep_ns(NS_PER_MS);
}

static void print_costs(const char *operation, const struct side *sides, unsigned count)
{
	printf("  per %-20s %9s %21s %12s %12s\n", operation, "time (us)", "range of rounds",
	       "a second", "interrupts");
	for (const struct side *side = sides; side < sides + count; side++) {
		printf("  %-24s %9.3f %9.3f to %8.3f %12.0f", side->name,
		       side->median.ns / NS_PER_US, side->fastest_ns / NS_PER_US,
		       side->slowest_ns / NS_PER_US, NS_PER_S / side->median.ns);
		if (side->median.interrupts < 0)
			printf(" %12s\n", "unavailable");
		else
			printf(" %12.4f\n", side->median.interrupts);
	}
}

/* Eviction alone */

struct eviction {
	struct side sides[WAYS];
	struct os_spinners *spinner;
	bool holes, busy;
};

static struct sample evict_most(const struct side *side, void *context)
{
	const struct eviction *eviction = context;
	size_t page = os_page_size(), full = SIZE;
	uint64_t began, ns, evicted, seed = 0;
	struct paged paged;
	int64_t interrupts;

	paged_open(&paged, side->name, SIZE, SIZE);
	/* Once round, so that the server has its memory. */
	await_budget(&paged, SIZE / 2);
	ecotlb_far_set_budget(paged.region, SIZE);
	graph_build(paged.graph.nodes, SIZE);
	for (size_t at = 0; eviction->holes && at < SIZE; at += page) {
		if (hash_of(++seed) >> 63 &&
		    !ecotlb_far_discard(paged.region, (char *)paged.graph.nodes + at, page))
			full -= page;
	}
	os_spinners_set(eviction->spinner, eviction->busy);
	evicted = stats_of(&paged).evicted;
	interrupts = os_tlb_interrupts();
	began = os_now_ns();
	await_budget(&paged, full / 4);
	ns = os_now_ns() - began;
	evicted = stats_of(&paged).evicted - evicted;
	os_spinners_set(eviction->spinner, 0);
	interrupts = interrupts < 0 ? -1 : os_tlb_interrupts() - interrupts;
	paged_close(&paged);
	return (struct sample){ .ns = (double)ns / (double)evicted,
				.interrupts = (double)interrupts / (double)evicted };
}

static void compare_eviction(struct eviction *eviction, const char *title)
{
	interleave(eviction->sides, WAYS, evict_most, eviction);
	print_costs(title, eviction->sides, WAYS);
}

void bench_evict(void)
{
	struct eviction busy = { .sides = EVICTION_SIDES, .busy = true };
	struct eviction holes = { .sides = EVICTION_SIDES, .busy = true, .holes = true };
	struct eviction idle = { .sides = EVICTION_SIDES };
	const struct side *lazy = &busy.sides[LAZY];
	struct os_cpus cpus;

	if (os_allowed_cpus(&cpus) || !(busy.spinner = os_spinners_start(cpus.id + 1, 1)))
		err(1, "cannot start a thread");
	holes.spinner = idle.spinner = busy.spinner;
	os_pin_thread(cpus.id[0]); /* and so the pager and the server */
	compare_eviction(&busy, "page");
	compare_eviction(&holes, "page, with holes");
	compare_eviction(&idle, "page, no busy thread");
	os_spinners_stop(busy.spinner);
	os_unpin_thread(&cpus);

	print_figure("interrupts a page", lazy->median.interrupts, "");
	print_figure("with holes", holes.sides[LAZY].median.interrupts, "");
	print_figure("against sync", speedup(&busy.sides[SYNC], lazy), " times");
	print_figure("against pipelined", speedup(&busy.sides[PIPELINED], lazy), " times");
	/* With no busy thread there is none to interrupt, and all else is the same. */
	for (int i = SYNC; i < WAYS; i++) {
		double saved = busy.sides[i].median.ns - lazy->median.ns;
		double saved_idle = idle.sides[i].median.ns - idle.sides[LAZY].median.ns;

		printf("  of the time saved against %s, the shootdowns': %.0f%%\n",
		       busy.sides[i].name, 100 * (1 - saved_idle / saved));
	}
}

/* A scan and a walk */

struct comparison {
	struct side sides[WAYS + 1];
	struct paged paged[WAYS];
	struct limited kernel;
	graph_work *work;
};

static struct sample take_turn(const struct side *side, void *context)
{
	struct comparison *comparison = context;
	size_t index = (size_t)(side - comparison->sides);

	return index < WAYS ? comparison->work(&comparison->paged[index].graph, TURN)
			    : limited_run(&comparison->kernel,
					  (struct task){ comparison->work, 1, false }, TURN);
}

void bench_far(void)
{
	struct comparison comparison = { .sides = EVICTION_SIDES };
	unsigned count = WAYS + limited_start(&comparison.kernel, BACKING_ADVISED, SIZE, SIZE / 2);

	comparison.sides[WAYS].name = "the kernel, on a file";
	for (unsigned i = 0; i < WAYS; i++)
		paged_open(&comparison.paged[i], comparison.sides[i].name, SIZE, SIZE / 2);
	for (int walk = 0; walk < 2; walk++) {
		comparison.work = walk ? graph_walk : graph_scan;
		interleave(comparison.sides, count, take_turn, &comparison);
		print_costs(walk ? "step of a walk" : "page of a scan", comparison.sides, count);
	}
	for (unsigned i = 0; i < WAYS; i++) {
		if (!stats_of(&comparison.paged[i]).fetched)
			errx(1, "'%s' did not use far memory: it fetched no page",
			     comparison.sides[i].name);
		paged_close(&comparison.paged[i]);
	}
	if (count > WAYS)
		limited_stop(&comparison.kernel);
	else
		puts("  the kernel's own paging: unavailable, as no cgroup with a memory limit can "
		     "be made");
}

/* Costs */

/* Many short pairs, since the difference is small beside a shared host's drift. */
static void compare_with_plain(void)
{
	enum {
		PAIRS = 100
	};
	const size_t size = SIZE / 2;
	void *memory = os_map(size);
	struct graph plain = graph_build(memory, size);
	double ratios[PAIRS];
	struct paged paged;

	/* The rest of the region has been evicted, and the working set fills 90% of the budget. */
	paged_open(&paged, "lazy", 4 * size, size * 10 / 9);
	paged.graph = graph_build(paged.graph.nodes, size);
	for (uint64_t faults = 0; faults != stats_of(&paged).faults; graph_scan(&paged.graph, TURN))
		faults = stats_of(&paged).faults;
	for (int walk = 0; walk < 2; walk++) {
		graph_work *work = walk ? graph_walk : graph_scan;

		for (int i = 0; i < PAIRS; i++) {
			double first = work(i % 2 ? &plain : &paged.graph, 20 * NS_PER_MS).ns;
			double second = work(i % 2 ? &paged.graph : &plain, 20 * NS_PER_MS).ns;

			ratios[i] = i % 2 ? second / first : first / second;
		}
		print_figure(walk ? "a walk that fits, against plain memory"
				  : "a scan that fits, against plain memory",
			     spread_of(ratios, PAIRS).p50, " times");
	}
	paged_close(&paged);
	munmap(memory, size);
}

static double own_memory(void)
{
	return status_bytes(getpid(), "RssAnon") + status_bytes(getpid(), "VmPTE");
}

static struct sample cost_of_fault(const struct side *side, void *context)
{
	struct paged *paged = &((struct comparison *)context)
				       ->paged[side - ((struct comparison *)context)->sides];
	uint64_t faults = stats_of(paged).faults, began = os_now_ns();
	struct sample sample = graph_walk(&paged->graph, TURN);

	sample.ns = (double)(os_now_ns() - began) / (double)(stats_of(paged).faults - faults);
	return sample;
}

void bench_far_costs(void)
{
	struct comparison comparison = { .sides = { { .name = "128 MiB" },
						    { .name = "1,280 MiB" } } };
	struct paged *large = &comparison.paged[1];
	double before = own_memory(), most = 0;

	paged_open(large, "lazy", 10 * SIZE, 10 * SIZE / 2);
	for (int i = 0; i < 2000; i++) {
		(i < 1000 ? graph_scan : graph_walk)(&large->graph, NS_PER_MS);
		most = fmax(most, own_memory() - before);
	}
	print_figure("most memory, with a budget of 640 MiB", most / MIB, " MiB");
	await_budget(large, 10 * SIZE / 2);
	print_figure("bookkeeping, buffers and page tables",
		     100 * (own_memory() - before - (double)stats_of(large).local_bytes) /
			     (10 * SIZE),
		     "% of the region");

	paged_open(&comparison.paged[0], "lazy", SIZE, SIZE / 2);
	interleave(comparison.sides, 2, cost_of_fault, &comparison);
	printf("  a fault: %.1f us in 128 MiB, %.1f us in ten times that: %.2f times\n",
	       comparison.sides[0].median.ns / NS_PER_US, comparison.sides[1].median.ns / NS_PER_US,
	       speedup(&comparison.sides[1], &comparison.sides[0]));
	paged_close(&comparison.paged[0]);
	paged_close(large);
	compare_with_plain();
}

/* SPDX-License-Identifier: MIT */
/* The ring's own costs. */
#include "bench.h"
#include "print.h"
#include "published.h"
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/memory.h"
#include "util/samples.h"

#include <ecotlb/ring.h>
#include <err.h>
#include <stdalign.h>

#define POSTS 2000000
#define SWEEPS 20000000

static const struct ecotlb_core_ops no_ops;

struct fixture {
	struct ecotlb_ring *ring;
	size_t size;
	struct os_cpus cpus;
	alignas(CACHE_LINE) _Atomic bool sweeping;
};

static void set_up(struct fixture *fixture, uint32_t cores)
{
	const struct ecotlb_ring_opts opts = { .size = sizeof(opts), .cores = cores };

	fixture->size = (size_t)ecotlb_ring_size(&opts);
	fixture->ring = ecotlb_ring_init(os_map(fixture->size), fixture->size, &opts);
	if (!fixture->ring || os_allowed_cpus(&fixture->cpus))
		err(1, "cannot make a ring");
	for (uint32_t core = 0; core < cores; core++)
		ecotlb_ring_enter(fixture->ring, core, 0, &no_ops);
}

static void *sweep_without_pause(void *argument)
{
	struct fixture *fixture = argument;

	os_pin_thread(fixture->cpus.id[1]);
	for (fixture->sweeping = true; fixture->sweeping;)
		ecotlb_ring_sweep(fixture->ring, 1, &no_ops);
	return NULL;
}

static double cpu_time(struct rusage *usage)
{
	getrusage(RUSAGE_SELF, usage);
	return cpu_ns_of(usage);
}

/* Includes any wait for a slot. */
static struct sample time_posts(const struct side *side, void *shootdowns)
{
	json_t *machine = ecotlb_json(ARGS("calibrate", "--json"));
	int64_t interrupts = os_tlb_interrupts();
	struct fixture fixture = { 0 };
	struct rusage usage;
	struct child self = { .cpu_ns = -cpu_time(&usage) };
	uint64_t began, elapsed;
	pthread_t sweeper;

	(void)side;
	if (json_array_append(shootdowns, json_object_get(machine, "shootdown_ns")))
		errx(1, "ecotlb calibrate failed");
	json_decref(machine);
	set_up(&fixture, 2);
	if (pthread_create(&sweeper, NULL, sweep_without_pause, &fixture))
		errx(1, "cannot start a thread");
	os_pin_thread(fixture.cpus.id[0]);
	while (!fixture.sweeping)
		;
	began = os_now_ns();
	for (uint64_t posted = 0; posted < POSTS;) {
		struct ecotlb_state state = { .start = posted * 4096, .end = (posted + 1) * 4096 };

		posted += !ecotlb_ring_post(fixture.ring, 0, &state, &no_ops);
	}
	elapsed = os_now_ns() - began;
	fixture.sweeping = false;
	pthread_join(sweeper, NULL);
	os_unpin_thread(&fixture.cpus);
	munmap(fixture.ring, fixture.size);
	self.cpu_ns += cpu_time(&usage);
	self.peak_rss = (double)usage.ru_maxrss * KIB;
	return sample_of(&self, POSTS, (double)elapsed / POSTS, interrupts);
}

void bench_post(void)
{
	struct side side = { .name = "ring" };
	json_t *measured = json_array();
	double shootdowns[MAX_ROUNDS], shootdown;

	interleave(&side, 1, time_posts, measured);
	for (unsigned i = 0; i < bench_rounds; i++)
		shootdowns[i] = json_number_value(json_array_get(measured, i));
	json_decref(measured);
	shootdown = spread_of(shootdowns, bench_rounds).p50;
	print_sides("post", &side, 1);
	printf("  a shootdown, calibrated before each round: %.3f us\n", shootdown / NS_PER_US);
	print_figure("posts to a shootdown", shootdown / side.median.ns, "");
	printf("  published: LATR %.0f (Table 5)\n", LATR_LINUX_SHOOTDOWN_NS / LATR_POST_NS);
}

static double time_empty_sweeps(uint32_t cores)
{
	struct fixture fixture = { 0 };
	uint64_t began, elapsed;

	set_up(&fixture, cores);
	began = os_now_ns();
	for (int i = 0; i < SWEEPS; i++)
		ecotlb_ring_sweep(fixture.ring, 1, &no_ops);
	elapsed = os_now_ns() - began;
	munmap(fixture.ring, fixture.size);
	return (double)elapsed / SWEEPS;
}

void bench_sweep(void)
{
	double few[MAX_ROUNDS], many[MAX_ROUNDS];

	for (unsigned i = 0; i < bench_rounds; i++) {
		few[i] = time_empty_sweeps(2);
		many[i] = time_empty_sweeps(ECOTLB_RING_MAX_CORES);
	}
	printf("  %.1f ns with 2 cores, and %.1f ns with %d\n", spread_of(few, bench_rounds).p50,
	       spread_of(many, bench_rounds).p50, ECOTLB_RING_MAX_CORES);
}

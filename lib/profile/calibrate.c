/* SPDX-License-Identifier: MIT */
/*
 * One thread maps, writes and unmaps while others spin on other CPUs. Every combination is run in
 * each of several rounds, with the probes off and then on, so that drift touches all alike.
 */
#include "profile/calibrate.h"

#include "profile/probes.h"
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/log.h"
#include "sys/memory.h"
#include "sys/spinners.h"

#include <math.h>

#define ROUNDS 8
#define MAX_PER_ROUND 250
#define MIN_PER_ROUND 25
#define PAGES_PER_ROUND 8192
/* On a busy machine, each call may first wait for a time slice. */
#define QUICK_SERIES_NS (25 * NS_PER_MS)

#define FAULT_PAGES 256
/* Larger than a core's share of the caches. A page is copied from one half to the other. */
#define COPY_BYTES (64 * MIB)

/* Linux flushes page by page up to 33, and everything beyond. */
static const unsigned page_counts[] = { 1, 8, 32, 64, 512 };

struct series {
	size_t count;
	double values[ROUNDS * MAX_PER_ROUND];
};

struct point_series {
	struct series munmap, alone, madvise, mprotect, delivery, handler, total;
	int64_t interrupts;
};

struct fixture {
	bool quick;
	struct os_cpus cpus;
	struct os_spinners *spinners;
	struct probes *probes;
	struct series probe_cost, faults, copies, wakes;
	struct point_series points[CALIBRATION_MAX_POINTS];
};

static void add(struct series *series, double value)
{
	series->values[series->count++] = value;
}

static struct spread summarise(struct series *series, double less)
{
	for (size_t i = 0; i < series->count; i++)
		series->values[i] = series->values[i] > less ? series->values[i] - less : 0;
	return spread_of(series->values, series->count);
}

/* Whether a series of a round, which has `count` samples since `began`, is to have another. */
static bool wants_more(const struct fixture *fixture, unsigned pages, unsigned count,
		       uint64_t began)
{
	return count < min_u64(MAX_PER_ROUND, max_u64(MIN_PER_ROUND, PAGES_PER_ROUND / pages)) &&
	       (!fixture->quick || !count || os_now_ns() - began < QUICK_SERIES_NS);
}

/* Maps and touches what one munmap will free. Returns the address, or a negative errno. */
static long prepare_mapping(struct fixture *fixture, size_t length, unsigned targets)
{
	long address = os_syscall(SYS_mmap, NULL, length, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1);

	if (os_failed(address))
		return address;
	/* This also parts it from a neighbour, which the timed call would have to split off. */
	os_syscall(SYS_madvise, address, length, MADV_NOHUGEPAGE);
	/* Reading first would map the zero page, and replacing that is a shootdown. */
	for (size_t offset = 0; offset < length; offset += os_page_size())
		((volatile char *)address)[offset] = 1;
	/* A target that other work has displaced takes no interrupt. */
	if (!os_spinners_await(fixture->spinners, targets))
		return address;
	os_syscall(SYS_munmap, address, length);
	return -EBUSY;
}

/* munmap ignores `flags`. */
static long time_calls(struct fixture *fixture, long call, int flags, unsigned pages,
		       unsigned targets, struct series *times)
{
	size_t length = pages * os_page_size();
	uint64_t first = os_now_ns();

	for (unsigned i = 0; wants_more(fixture, pages, i, first); i++) {
		long address = prepare_mapping(fixture, length, targets), error;
		uint64_t began = os_now_ns();

		if (os_failed(address))
			return address;
		error = os_syscall(call, address, length, flags);
		add(times, (double)(os_now_ns() - began));
		if (call != SYS_munmap)
			os_syscall(SYS_munmap, address, length);
		if (error)
			return error;
	}
	return 0;
}

/* With no `series`, it is the probes' own cost that is wanted. */
static long probe_munmaps(struct fixture *fixture, unsigned pages, unsigned targets,
			  struct point_series *series)
{
	uint64_t first = os_now_ns();

	os_spinners_set(fixture->spinners, targets);
	for (unsigned i = 0; wants_more(fixture, pages, i, first); i++) {
		long address = prepare_mapping(fixture, pages * os_page_size(), targets);
		struct probe_sample sample;

		if (os_failed(address))
			return address;
		probes_arm(fixture->probes, fixture->cpus.id, targets);
		os_syscall(SYS_munmap, address, pages * os_page_size());
		if (probes_read(fixture->probes, fixture->cpus.id, targets, &sample) && series) {
			add(&series->delivery, sample.delivery);
			add(&series->handler, sample.handler);
			add(&series->total, sample.total);
		} else if (!series && sample.probe > 0) {
			add(&fixture->probe_cost, sample.probe);
		}
	}
	return 0;
}

static long time_points(struct fixture *fixture, const struct calibration *plan)
{
	long error = 0;

	for (unsigned i = 0; !error && i < plan->point_count; i++) {
		const struct calibration_point *point = &plan->points[i];
		struct point_series *series = &fixture->points[i];
		int64_t before;

		os_spinners_set(fixture->spinners, 0);
		error = time_calls(fixture, SYS_munmap, 0, point->pages, 0, &series->alone);
		os_spinners_set(fixture->spinners, point->targets);
		before = os_tlb_interrupts();
		error = error
				?: time_calls(fixture, SYS_munmap, 0, point->pages, point->targets,
					      &series->munmap);
		series->interrupts += before < 0 ? -1 : os_tlb_interrupts() - before;
		error = error
				?: time_calls(fixture, SYS_madvise, MADV_DONTNEED, point->pages,
					      point->targets, &series->madvise);
		error = error
				?: time_calls(fixture, SYS_mprotect, PROT_READ, point->pages,
					      point->targets, &series->mprotect);
	}
	return error;
}

static void time_copies(struct fixture *fixture, char *memory)
{
	size_t size = os_page_size(), half = COPY_BYTES / 2;
	uint64_t began = os_now_ns();

	/* A prime stride defeats the prefetcher, as scattered frames do. */
	for (size_t at = 0; at < half; at += size)
		memcpy(memory + half + at * 61 % half, memory + at * 61 % half, size);
	add(&fixture->copies, (double)(os_now_ns() - began) * (double)size / (double)half);
}

/* The costs that need no target. */
static long time_others(struct fixture *fixture)
{
	size_t length = FAULT_PAGES * os_page_size();
	long result = 0;

	os_spinners_set(fixture->spinners, 0);
	for (uint64_t i = 0, first = os_now_ns(); wants_more(fixture, FAULT_PAGES, i, first); i++) {
		uint64_t began = os_now_ns();

		result = prepare_mapping(fixture, length, 0);
		if (os_failed(result))
			return result;
		add(&fixture->faults, (double)(os_now_ns() - began) / FAULT_PAGES);
		os_syscall(SYS_munmap, result, length);
	}
	for (uint64_t i = 0, first = os_now_ns(); wants_more(fixture, 1, i, first); i++) {
		result = os_spinners_time_waking(fixture->spinners);
		if (result < 0)
			return result;
		add(&fixture->wakes, (double)result);
	}
	if (fixture->quick)
		return 0;
	result = prepare_mapping(fixture, COPY_BYTES, 0);
	if (os_failed(result))
		return result;
	time_copies(fixture, (char *)result);
	return os_syscall(SYS_munmap, result, COPY_BYTES);
}

static long probe_points(struct fixture *fixture, const struct calibration *plan)
{
	long error = probes_attach(fixture->probes) ?: probe_munmaps(fixture, 1, 0, NULL);

	probes_detach_overhead_probe(fixture->probes);
	for (unsigned i = 0; !error && i < plan->point_count; i++)
		error = probe_munmaps(fixture, plan->points[i].pages, plan->points[i].targets,
				      &fixture->points[i]);
	probes_detach(fixture->probes);
	return error;
}

/* Each page count, with 1, 2, 4 ... and then all of the other CPUs as targets. */
static void plan_points(struct calibration *plan, bool quick)
{
	unsigned others = plan->cpus - 1;

	for (unsigned targets = 1;;
	     targets = quick || 2 * targets > others ? others : 2 * targets) {
		for (size_t i = 0; i < ARRAY_SIZE(page_counts); i++)
			plan->points[plan->point_count++] =
				(struct calibration_point){ .pages = page_counts[i],
							    .targets = targets };
		if (targets == others)
			return;
	}
}

static void compute_point(struct calibration_point *point, struct point_series *series,
			  double probe)
{
	point->samples = (unsigned)series->munmap.count;
	point->interrupts = (double)series->interrupts / point->samples;
	point->munmap = summarise(&series->munmap, 0);
	point->munmap_alone = summarise(&series->alone, 0);
	point->madvise = summarise(&series->madvise, 0);
	point->mprotect = summarise(&series->mprotect, 0);
	if (series->total.count >= MIN_PER_ROUND) {
		point->probed = (unsigned)series->total.count;
		point->delivery = summarise(&series->delivery, PROBES_IN_DELIVERY * probe);
		point->handler = summarise(&series->handler, PROBES_IN_HANDLER * probe);
		point->shootdown = summarise(&series->total, PROBES_IN_TOTAL * probe);
	} else {
		point->shootdown.p50 = summarise(&series->munmap, point->munmap_alone.p50).p50;
	}
}

static void compute_results(struct fixture *fixture, struct calibration *result)
{
	const struct calibration_point *largest = &result->points[ARRAY_SIZE(page_counts) - 1];

	result->probe_ns = summarise(&fixture->probe_cost, 0).p50;
	for (unsigned i = 0; i < result->point_count; i++)
		compute_point(&result->points[i], &fixture->points[i], result->probe_ns);
	/* The two largest sizes both flush everything, so they differ only in their pages. */
	result->page_ns = fdim(largest->munmap_alone.p50, largest[-1].munmap_alone.p50) /
			  (largest->pages - largest[-1].pages);
	result->fault_ns = summarise(&fixture->faults, 0).p50;
	result->copy_ns = summarise(&fixture->copies, 0).p50;
	result->wake_ns = summarise(&fixture->wakes, 0).p50;
	if (result->points[0].probed)
		result->events = probes_events(fixture->probes);
	else if (fixture->probes)
		result->why = "flushes here interrupt no CPU, or fire no event";
}

static long run_rounds(struct fixture *fixture, struct calibration *result,
		       void (*progress)(unsigned done, unsigned total))
{
	unsigned rounds = fixture->quick ? 1 : ROUNDS;
	long error = os_pin_thread(fixture->cpus.id[0]);

	for (unsigned round = 0; !error && round < rounds; round++) {
		if (progress)
			progress(round, rounds);
		error = time_points(fixture, result) ?: time_others(fixture);
		if (!error && fixture->probes)
			error = probe_points(fixture, result);
	}
	os_unpin_thread(&fixture->cpus);
	if (!error)
		compute_results(fixture, result);
	return error;
}

int calibrate(struct calibration *result, bool quick,
	      void (*progress)(unsigned done, unsigned total))
{
	struct fixture *fixture = calloc(1, sizeof(*fixture));
	long error = fixture ? os_allowed_cpus(&fixture->cpus) : -ENOMEM;

	if (!error && fixture->cpus.count < 2) {
		os_log("a shootdown takes two CPUs, and this process may use only one");
		free(fixture);
		return -1;
	}
	if (!error) {
		*result = (struct calibration){ .cpus = fixture->cpus.count };
		fixture->quick = quick;
		plan_points(result, quick);
		fixture->spinners = os_spinners_start(fixture->cpus.id + 1, result->cpus - 1);
		error = fixture->spinners ? 0 : -errno;
	}
	if (!error) {
		fixture->probes = probes_load(&result->why);
		error = run_rounds(fixture, result, progress);
		probes_free(fixture->probes);
		os_spinners_stop(fixture->spinners);
	}
	if (error)
		os_log("cannot calibrate: %s", strerror((int)-error));
	free(fixture);
	return error ? -1 : 0;
}

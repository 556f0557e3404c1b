/* SPDX-License-Identifier: MIT */
/* Jobs of our own, each of which frees in one way. */
#include "bench.h"
#include "job.h"
#include "print.h"

#define SHAPE(shape) \
	{ \
		.name = (shape), .command = QUOTED(SHAPE_COMMAND) " " shape \
	}

struct job shape_jobs[] = {
	SHAPE("block"),
	SHAPE("aligned"),
	SHAPE("guarded"),
	SHAPE("reserve"),
	SHAPE("big-malloc"),
	SHAPE("trim"),
	{ 0 },
};

#define HUGE_FREE(work) \
	{ \
		.name = (work), .command = QUOTED(HUGE_COMMAND) " " work, .times_itself = true \
	}

struct job huge_free_jobs[] = {
	HUGE_FREE("free"),
	HUGE_FREE("munmap"),
	HUGE_FREE("free-stall"),
	HUGE_FREE("munmap-stall"),
	{ 0 },
};

struct job python_jobs[] = {
	{ .name = "small-arrays", .command = PYTHON SCRIPT("arrays.py") " 300000 400" },
	{ .name = "large-arrays", .command = PYTHON SCRIPT("arrays.py") " 6000000 16" },
	{ .name = "thumbnails", .command = PYTHON SCRIPT("thumbnails.py") },
	{ .name = "growing", .command = PYTHON SCRIPT("growing.py") },
	{ .name = "messages", .command = PYTHON SCRIPT("messages.py") },
	{ .name = "passwords", .command = PYTHON SCRIPT("passwords.py") },
	{ .name = "records", .command = PYTHON SCRIPT("records.py") },
	{ 0 },
};

#define ALLOCATOR(its_name, library, shape, its_settings) \
	{ \
		.name = (its_name), .command = QUOTED(SHAPE_COMMAND) " " shape, \
		.allocator = (library), .settings = (its_settings) \
	}

/*
 * An allocator that seldom purges takes more steps, so that its first faults are not all that is
 * timed. mimalloc renamed its setting in version 2.1.
 */
struct job allocator_jobs[] = {
	ALLOCATOR("jemalloc", LIBJEMALLOC, "mixed", NULL),
	ALLOCATOR("jemalloc-eager", LIBJEMALLOC, "mixed",
		  "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0"),
	ALLOCATOR("mimalloc", LIBMIMALLOC, "mixed-long", NULL),
	ALLOCATOR("mimalloc-eager", LIBMIMALLOC, "mixed",
		  "MIMALLOC_DECOMMIT_DELAY=0 MIMALLOC_PURGE_DELAY=0"),
	ALLOCATOR("tcmalloc", LIBTCMALLOC, "mixed-long", NULL),
	ALLOCATOR("tcmalloc-eager", LIBTCMALLOC, "mixed", "TCMALLOC_AGGRESSIVE_DECOMMIT=true"),
	{ 0 },
};

static void print_speed(const struct job_result *result, enum setup_id id)
{
	if (!(result->measured & SETUP_BIT(id)))
		return;
	print_figure(setups[id].name, job_speed(result, id), " times as fast");
	if (result->measured & SETUP_BIT(SETUP_TCMALLOC))
		print_figure("against tcmalloc",
			     speedup(&result->sides[SETUP_TCMALLOC], &result->sides[id]), " times");
}

/* Under stock, `ecotlb run` and any other setups. */
static struct job_result compare(const struct job *job, unsigned others)
{
	struct job_result result = job_compare(job, SETUP_BIT(SETUP_RUN) | others);

	print_speed(&result, SETUP_RUN);
	print_speed(&result, SETUP_MADVISE);
	return result;
}

static void compare_chosen(const struct job *jobs, unsigned others)
{
	for (const struct job *job = jobs; job->name; job++) {
		if (job->chosen)
			compare(job, others);
	}
}

void bench_shapes(void)
{
	compare_chosen(shape_jobs, SETUP_BIT(SETUP_TCMALLOC));
}

void bench_huge_free(void)
{
	puts("  The time is that of the call, or for a stall that of the longest mmap.");
	compare_chosen(huge_free_jobs, 0);
}

void bench_python(void)
{
	compare_chosen(python_jobs, SETUP_BIT(SETUP_TCMALLOC));
}

void bench_instances(void)
{
	static const struct job job = { .name = "instances",
					.command = "/usr/bin/node " SCRIPT("instances.js") };

	compare(&job, SETUP_BIT(SETUP_TCMALLOC));
}

void bench_allocators(void)
{
	puts("  Stock is the allocator alone. An eager one purges with no delay.");
	compare_chosen(allocator_jobs, SETUP_BIT(SETUP_MADVISE));
}

void bench_small_malloc(void)
{
	static const struct job job = { .name = "a million pairs",
					.command = QUOTED(SMALL_COMMAND),
					.times_itself = true };
	struct job_result result = compare(&job, 0);
	double stock = result.sides[SETUP_STOCK].median.ns;
	double ours = result.sides[SETUP_RUN].median.ns;

	if (result.measured & SETUP_BIT(SETUP_RUN))
		print_figure("time of a pair against stock", ours / stock, " times");
}

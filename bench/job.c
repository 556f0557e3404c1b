/* SPDX-License-Identifier: MIT */
#include "job.h"

#include "intercept/settings.h"
#include "sys/clock.h"
#include "sys/cpus.h"

#include <err.h>
#include <unistd.h>

/* What cksum prints for no bytes. */
#define EMPTY_CHECKSUM "4294967295 0\n"

/* linger.c goes before the library, whose own _exit() calls no other. */
#define LINGER \
	"/bin/sh -c 'export LINGER_PID=$$ LINGER_FILE=\"$PWD/idle-%d\" " \
	"LD_PRELOAD=\"$PWD/linger.so:$LD_PRELOAD\"; exec \"$@\"' sh"

unsigned chosen_setups = ALL_SETUPS;

/* Of the setups that are compared. The arrays share their index. */
struct comparison {
	const struct job *job;
	unsigned count;
	enum setup_id ids[SETUPS];
	struct side sides[SETUPS];
	json_t *counts[SETUPS]; /* from the run that proved the side */
	char *checksum;		/* of the first run's output */
};

static void finish(struct child child)
{
	free(child_finish(&child));
}

static void clear_output(void)
{
	finish(shell_start("clearing out/", "rm -rf out; mkdir out"));
}

/* The child becomes the job's program, so its peak RSS and its faults are the program's. */
static struct child start(const struct job *job, enum setup_id id, const char *wrapper)
{
	const struct setup *setup = &setups[id];
	const char *allocator = setup->allocator ?: job->allocator;

	/* The dynamic linker would only warn. */
	if (allocator && access(allocator, R_OK))
		errx(1, "cannot preload %s; tools/dev bench installs it", allocator);
	return shell_start(job->command,
			   "export LC_ALL=C.UTF-8 GLIBC_TUNABLES= LD_PRELOAD='%s' %s %s; "
			   "exec %s %s %s >out/stdout",
			   allocator ?: "", job->settings ?: "", setup->settings ?: "",
			   setup->launcher ?: "", wrapper, job->command);
}

static void check_output(struct comparison *all, const char *side)
{
	const struct job *job = all->job;
	struct child child = shell_start("reading out/", "%s | cksum", job->output ?: "cat out/*");
	char *checksum = child_finish(&child);

	if (!strcmp(checksum, EMPTY_CHECKSUM))
		errx(1, "%s had no output under '%s'", job->name, side);
	if (all->checksum && strcmp(checksum, all->checksum) != 0)
		errx(1, "%s had a different output under '%s'", job->name, side);
	free(all->checksum);
	all->checksum = checksum;
}

/* The number that starts a command's output. */
static double number_from(struct child child)
{
	char *text = child_finish(&child);
	double number = strtod(text, NULL);

	if (number <= 0)
		errx(1, "%s was not reported", child.name);
	free(text);
	return number;
}

static struct sample run_side(const struct side *side, void *context)
{
	struct comparison *all = context;
	size_t i = (size_t)(side - all->sides);
	const char *counts = getenv(JSON_VARIABLE); /* set only while the side is proved */
	struct sample sample;
	struct child child;
	int64_t interrupts;
	uint64_t began;

	clear_output();
	interrupts = os_tlb_interrupts();
	began = os_now_ns();
	child = start(all->job, all->ids[i], "");
	free(child_finish(&child));
	sample = sample_of(&child, 1, (double)(os_now_ns() - began), interrupts);
	if (all->job->times_itself)
		sample.ns = number_from(shell_start("the time", "cat out/stdout"));
	else
		check_output(all, side->name);
	if (counts)
		all->counts[i] = json_load_file(counts, 0, NULL);
	return sample;
}

/* Returns when the work has ended, so that the next side can work while this one idles. */
static struct child start_idling(const struct job *job, enum setup_id id)
{
	char wrapper[sizeof(LINGER) + 16], *report = scratch_path("idle-%d", id);
	struct child child;

	snprintf(wrapper, sizeof(wrapper), LINGER, id);
	clear_output();
	child = start(job, id, wrapper);
	while (access(report, F_OK) && child_running(&child))
		os_sleep_ns(5 * NS_PER_MS);
	free(report);
	return child;
}

static void measure_idle_rss(const struct comparison *all, double idle_rss[SETUPS])
{
	struct child children[SETUPS];
	unsigned count = all->count;

	/* LD_PRELOAD splits at spaces, which the build's path may have. */
	finish(shell_start("ln", "rm -f idle-*; ln -sf " QUOTED(LINGER_LIBRARY) " linger.so"));
	for (unsigned i = 0; i < count; i++)
		children[i] = start_idling(all->job, all->ids[i]);
	for (unsigned i = 0; i < count; i++) {
		enum setup_id id = all->ids[i];

		finish(children[i]);
		idle_rss[id] = KIB * number_from(shell_start("the idle RSS",
							     "sed -n 's/^Rss://p' idle-%d", id));
	}
}

static void print_row(const struct job_result *result, enum setup_id id)
{
	const struct side *side = &result->sides[id];

	printf("  %-15s %9.3f %9.3f to %8.3f %8.2f %8.0f", side->name, side->median.ns / NS_PER_MS,
	       side->fastest_ns / NS_PER_MS, side->slowest_ns / NS_PER_MS, job_speed(result, id),
	       side->median.faults);
	if (side->median.interrupts < 0)
		printf(" %11s", "unavailable");
	else
		printf(" %11.0f", side->median.interrupts);
	printf(" %10.1f %10.1f\n", side->median.peak_rss / MIB, result->idle_rss[id] / MIB);
}

static void print_counts(const char *name, const json_t *counts)
{
	static const char *const keys[] = { "processes",       "deferred",	"reused",
					    "malloc_held",     "malloc_reused", "reused_pages",
					    "madvise_in_place" };

	printf("  %s counted:", name);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		printf("%s %s %.0f", i ? "," : "", keys[i],
		       json_number_value(json_object_get(counts, keys[i])));
	putchar('\n');
}

struct job_result job_compare(const struct job *job, unsigned wanted)
{
	struct job_result result = { .job = job,
				     .measured =
					     (wanted & chosen_setups) | SETUP_BIT(SETUP_STOCK) };
	struct comparison all = { .job = job };

	for (int id = 0; id < SETUPS; id++) {
		if (!(result.measured & SETUP_BIT(id)))
			continue;
		all.sides[all.count].name = setups[id].name;
		if (setups[id].launcher)
			all.sides[all.count].proof = IS_LOADED;
		all.ids[all.count++] = id;
	}
	printf("\n  %s, measured:\n  %-15s %9s %21s %8s %8s %11s %10s %10s\n", job->name, "",
	       "time (ms)", "range of rounds", "speed", "faults", "interrupts", "peak (MiB)",
	       "idle (MiB)");
	/* Without the sync, writeback would compete with the job. */
	if (job->input)
		finish(shell_start(job->input, SCRIPT("inputs.sh") " %s; sync -f .", job->input));
	/* First, since it also brings the program and its input into the page cache. */
	measure_idle_rss(&all, result.idle_rss);
	interleave(all.sides, all.count, run_side, &all);
	for (unsigned i = 0; i < all.count; i++) {
		result.sides[all.ids[i]] = all.sides[i];
		print_row(&result, all.ids[i]);
	}
	for (unsigned i = 0; i < all.count; i++) {
		if (all.counts[i])
			print_counts(all.sides[i].name, all.counts[i]);
		json_decref(all.counts[i]);
	}
	free(all.checksum);
	return result;
}

double job_speed(const struct job_result *result, enum setup_id id)
{
	return speedup(&result->sides[SETUP_STOCK], &result->sides[id]);
}

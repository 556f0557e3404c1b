/* SPDX-License-Identifier: MIT */
/* `ecotlb record --replay` and `ecotlb predict`, against what real programs then do. */
#include "bench.h"
#include "job.h"
#include "measure/apache.h"
#include "print.h"
#include "sys/cpus.h"
#include "util/samples.h"
#include "util/vec.h"

#include <err.h>
#include <glob.h>
#include <math.h>
#include <unistd.h>

#define RECORDED_CPUS 2
#define APACHE_SECONDS 2

enum {
	STOCK_SIDE,
	RECORDED,
	OURS,
	SIDES
};

/* Each run leaves a recording of its own in the scratch folder, whose path follows. */
static const char record[] = "file=$(mktemp \"$1/XXXXXX.data\"); shift; "
			     "exec \"$0\" record --replay -o \"$file\" -- \"$@\" 2>/dev/null";

/* It times the job from within, which leaves out the recorder's own start and end. */
static const char timed[] = "cd \"$0\"; rm -rf out; mkdir out; export LC_ALL=C.UTF-8 2>&-; "
			    "began=$EPOCHREALTIME; eval \"$1\" >out/stdout || exit; "
			    "echo 1 $((${EPOCHREALTIME/./} - ${began/./}))000";

/* With no job it is Apache. */
static void run_sides(struct side *sides, unsigned count, const struct job *job, unsigned rounds,
		      struct apache_load load)
{
	char *folder = scratch_path("."), *command;
	struct child inputs;

	sides[STOCK_SIDE].name = "stock";
	sides[RECORDED].name = "record --replay";
	sides[RECORDED].prefix = ARGS("sh", "-c", record, ecotlb_command, folder);
	if (!job) {
		apache_interleave(sides, count, rounds, load);
	} else {
		if (job->input) {
			inputs = shell_start(job->input, SCRIPT("inputs.sh") " %s; sync -f .",
					     job->input);
			free(child_finish(&inputs));
		}
		if (asprintf(&command, "%s %s", job->settings ?: "", job->command) < 0)
			err(1, "asprintf");
		interleave_rounds(sides, count, rounds, run_counted,
				  (void *)ARGS("bash", "-c", timed, folder, command));
		free(command);
	}
	sides[RECORDED].prefix = NULL;
	free(folder);
}

/* Predicts from each recording, and removes it. */
static json_t *predict_all(const char *cores, const char *policies, const char *machine)
{
	char *pattern = scratch_path("*.data");
	json_t *all = json_array();
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		errx(1, "nothing was recorded");
	for (char **path = found.gl_pathv; *path; path++) {
		json_array_append_new(
			all,
			ecotlb_json(ARGS("predict", "--json", *path, "--extrapolate", "--cores",
					 cores, policies, machine ? "--machine" : NULL, machine)));
		unlink(*path);
	}
	globfree(&found);
	free(pattern);
	return all;
}

static double number(const json_t *json, const char *key)
{
	return json_number_value(json_object_get(json, key));
}

static double checked(const json_t *prediction, const char *key)
{
	return number(json_object_get(prediction, "check"), key);
}

static double predicted(const json_t *prediction, size_t result, const char *key)
{
	const json_t *one = json_array_get(json_object_get(prediction, "results"), result);

	return json_is_number(json_object_get(one, key)) ? number(one, key) : NAN;
}

static size_t count_refused(const json_t *all)
{
	size_t refused = 0;

	for (size_t i = 0; i < json_array_size(all); i++)
		refused += !json_array_size(json_object_get(json_array_get(all, i), "results"));
	return refused;
}

/* Of those that were predicted. */
static double median_of(double *values, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		if (!isnan(values[i]))
			values[kept++] = values[i];
	}
	return kept ? spread_of(values, kept).p50 : NAN;
}

/* A median over `all`, of a value that is in terms of `one`. */
#define MEDIAN(all, value) \
	({ \
		double values[MAX_ROUNDS] = { 0 }; \
		const json_t *one; \
		size_t index; \
\
		json_array_foreach(all, index, one) \
			values[index] = (value); \
		median_of(values, json_array_size(all)); \
	})

static double percent_off(double value, double truth)
{
	return value == truth ? 0 : 100 * (value / truth - 1);
}

static void check_job(const char *name, const struct job *job, unsigned seconds)
{
	struct side sides[SIDES] = { [OURS] = ECOTLB_RUN(IS_LOADED, "--files", "--") };
	struct os_cpus cpus;
	char cores[16];
	json_t *all;

	os_allowed_cpus(&cpus);
	snprintf(cores, sizeof(cores), "%u", cpus.count);
	run_sides(sides, SIDES, job, bench_rounds, (struct apache_load){ seconds, 1 });
	all = predict_all(cores, "--policy=reuse", NULL);
	printf("  %-14s %6.0f%% %10.0f %+7.0f%% %+7.0f%% %6.0f%% %9.2f %9.2f %+7.1f%% %7zu\n", name,
	       MEDIAN(all, 100 * number(one, "coverage")),
	       MEDIAN(all, checked(one, "measured_interrupts")),
	       MEDIAN(all, percent_off(checked(one, "replayed_interrupts"),
				       checked(one, "measured_interrupts"))),
	       MEDIAN(all, percent_off(checked(one, "replayed_call_ns"),
				       checked(one, "measured_call_ns"))),
	       MEDIAN(all, 100 * checked(one, "copied_call_ns") /
				   fmax(checked(one, "replayed_call_ns"), 1)),
	       speedup(&sides[STOCK_SIDE], &sides[OURS]), MEDIAN(all, predicted(one, 1, "speedup")),
	       percent_off(sides[RECORDED].median.ns, sides[STOCK_SIDE].median.ns),
	       count_refused(all));
	json_decref(all);
}

static void print_header(void)
{
	printf("  %-14s %7s %10s %8s %8s %7s %9s %9s %8s\n", "", "", "interrupts", "replay's",
	       "replay's", "", "gain of", "gain of", "cost of");
	printf("  %-14s %7s %10s %8s %8s %7s %9s %9s %8s refused\n", "", "covered", "measured",
	       "error", "time off", "copied", "run, meas", "reuse,sim", "--replay");
}

void bench_replay(void)
{
	print_header();
	free(search_make_tree());
	check_job("apache, 2 s", NULL, 2);
	check_job("apache, 10 s", NULL, 10);
	check_job("rg", &(struct job){ .command = "rg --no-config -j2 --mmap -n mmap tree" }, 0);
}

void bench_replay_programs(void)
{
	print_header();
	for (const struct job *job = program_jobs; job->name; job++) {
		if (job->chosen)
			check_job(job->name, job, 0);
	}
}

void bench_replay_cost(void)
{
	for (unsigned seconds = 1; seconds <= 100; seconds *= 10) {
		struct side sides[] = { [STOCK_SIDE].unavailable = true, [RECORDED] = { 0 } };
		json_t *all;

		run_sides(sides, ARRAY_SIZE(sides), NULL, 1, (struct apache_load){ seconds, 1 });
		all = predict_all("64", NULL, NULL);
		printf("  %u s of Apache, %.0f%% covered:\n", seconds,
		       MEDIAN(all, 100 * number(one, "coverage")));
		print_figure("CPU time", MEDIAN(all, number(one, "cpu_ns")) / NS_PER_S, " s");
		print_figure("peak RSS", MEDIAN(all, number(one, "peak_rss")) / MIB, " MiB");
		json_decref(all);
	}
}

/*
 * It records on two CPUs, and predicts for all of them with this machine's calibration. The threads
 * grow with the CPUs, and a simulated count is for one copy's share of the work.
 */
static void scale_job(const char *name, const struct job *job, const char *machine, double requests)
{
	struct side few[2] = { 0 }, many[] = { [RECORDED].unavailable = true };
	struct os_cpus cpus, first;
	char cores[16];
	json_t *all;

	os_allowed_cpus(&cpus);
	first = cpus;
	first.count = RECORDED_CPUS;
	os_unpin_thread(&first);
	run_sides(few, ARRAY_SIZE(few), job, bench_rounds,
		  (struct apache_load){ APACHE_SECONDS, 1 });
	os_unpin_thread(&cpus);
	run_sides(many, ARRAY_SIZE(many), job, bench_rounds,
		  (struct apache_load){ APACHE_SECONDS, cpus.count / RECORDED_CPUS });
	snprintf(cores, sizeof(cores), "%u", cpus.count);
	all = predict_all(cores, "--policy=linux", machine);
	printf("  %s: %.2f measured on 2 CPUs, %.2f on %s; ", name,
	       few[STOCK_SIDE].median.interrupts / requests,
	       many[STOCK_SIDE].median.interrupts / requests, cores);
	printf("%.2f simulated, with %zu recordings refused\n",
	       few[STOCK_SIDE].median.interrupts / requests *
		       MEDIAN(all, predicted(one, 0, "interrupts") * RECORDED_CPUS / cpus.count /
					   checked(one, "measured_interrupts")),
	       count_refused(all));
	json_decref(all);
}

/* A recording's quick calibration. A whole one takes many minutes where CPUs take turns. */
static char *calibrate_quickly(void)
{
	char *path = scratch_path("machine.json");
	json_t *all, *machine;

	run_sides((struct side[]){ [STOCK_SIDE].unavailable = true, [RECORDED] = { 0 } }, 2,
		  &(struct job){ .command = "true" }, 1, (struct apache_load){ 0 });
	all = predict_all("2", "--policy=linux", NULL);
	machine = json_pack("{sisO}", "format", 1, "parameters",
			    json_object_get(json_array_get(all, 0), "parameters"));
	if (json_dump_file(machine, path, 0))
		errx(1, "cannot write %s", path);
	json_decref(machine);
	json_decref(all);
	return path;
}

void bench_replay_cores(void)
{
	char *machine = calibrate_quickly();

	free(search_make_tree());
	scale_job("Apache, for a request", NULL, machine, 1);
	scale_job("rg, for a file",
		  &(struct job){ .command = "rg --no-config -j$(nproc) --mmap -n mmap tree" },
		  machine, SEARCH_FILES);
	scale_job("xz, for a run",
		  &(struct job){ .command = "xz -T$(nproc) -1 -c long.log", .input = "long.log" },
		  machine, 1);
	free(machine);
}

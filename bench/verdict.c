/* SPDX-License-Identifier: MIT */
/* The report's verdict for each job, against what `try` then finds. */
#include "bench.h"
#include "job.h"
#include "print.h"

#include <err.h>
#include <math.h>

#define ECOTLB QUOTED(BUILT_COMMAND)

#define NOISE_RUNS 20

/* Of a command for sh, to which the job's own command is added. */
static json_t *json_of(const struct job *job, const char *before, const char *after)
{
	struct child child = shell_start(job->name, "export LC_ALL=C.UTF-8 %s; %s sh job.sh %s",
					 job->settings ?: "", before, after);
	char *text = child_finish(&child);
	json_t *json = json_loads(text, 0, NULL);

	if (!json)
		errx(1, "%s: ecotlb printed no JSON", job->name);
	free(text);
	return json;
}

static json_t *report_of(const struct job *job, const char *recorder)
{
	return json_of(job, recorder, ">/dev/null 2>&1; " ECOTLB " report --json");
}

static double number_at(const json_t *json, const char *group, const char *key)
{
	const json_t *value = json_object_get(json_object_get(json, group), key);

	return json_is_number(value) ? json_number_value(value) : NAN;
}

static double cpu_of(const json_t *side)
{
	return json_number_value(json_object_get(side, "cpu_ns"));
}

/* By the winner; or 0. */
static double cpu_saved(const json_t *tried)
{
	const json_t *sides = json_object_get(tried, "sides"), *side;
	size_t i;

	json_array_foreach(sides, i, side) {
		if (json_equal(json_object_get(side, "name"), json_object_get(tried, "best")))
			return 1 - cpu_of(side) / cpu_of(json_array_get(sides, 0));
	}
	return 0;
}

static void write_script(const struct job *job)
{
	char *script;

	if (asprintf(&script, "rm -rf out; mkdir out; exec %s\n", job->command) < 0)
		err(1, "asprintf");
	scratch_write("job.sh", script, strlen(script));
	free(script);
}

static json_t *trial_of(const struct job *job)
{
	char try[PATH_MAX + 64];

	if (bench_rounds < 2)
		errx(2, "'ecotlb try' needs two rounds or more");
	snprintf(try, sizeof(try), ECOTLB " try --json --rounds %u --", bench_rounds);
	return json_of(job, try, "2>/dev/null");
}

static void check_job(const struct job *job)
{
	const json_t *first;
	json_t *tried, *stock;
	struct child inputs;

	if (job->input) {
		inputs = shell_start(job->input, SCRIPT("inputs.sh") " %s; sync -f .", job->input);
		free(child_finish(&inputs));
	}
	write_script(job);
	tried = trial_of(job);
	stock = report_of(job, ECOTLB " record --");
	first = json_array_get(json_object_get(stock, "advice"), 0);
	printf("  %-14s %6.1f%% %7.1f%% %-14s %-14s %5.1f%% %4.0f\n", job->name,
	       100 * number_at(stock, "verdict", "share_of_cpu"),
	       100 * number_at(stock, "verdict", "first_touch_ns") /
		       number_at(stock, "verdict", "cpu_ns"),
	       json_string_value(json_object_get(first, "topic")) ?: "none",
	       json_string_value(json_object_get(tried, "best")) ?: "none", 100 * cpu_saved(tried),
	       json_number_value(json_object_get(tried, "runs")));
	json_decref(tried);
	json_decref(stock);
}

static void check_jobs(const struct job *jobs)
{
	printf("  %-14s %7s %8s %-14s %-14s %6s %4s\n", "measured", "churn", "touches", "remedy",
	       "winner", "saved", "runs");
	for (const struct job *job = jobs; job->name; job++) {
		if (job->chosen)
			check_job(job);
	}
}

void bench_verdict(void)
{
	check_jobs(program_jobs);
}

void bench_verdict_python(void)
{
	check_jobs(python_jobs);
}

void bench_verdict_shapes(void)
{
	check_jobs(shape_jobs);
}

void bench_verdict_noise(void)
{
	static const struct job job = {
		.name = "awk", .command = "awk 'BEGIN { for (i = 0; i < 4e5; i++) s += i }'"
	};
	unsigned without_winner = 0, not_worth_fixing = 0;

	write_script(&job);
	for (int run = 0; run < NOISE_RUNS; run++) {
		json_t *tried = trial_of(&job), *report = report_of(&job, ECOTLB " record --");

		without_winner += json_is_null(json_object_get(tried, "best"));
		not_worth_fixing += json_is_false(
			json_object_get(json_object_get(report, "verdict"), "worth_fixing"));
		json_decref(tried);
		json_decref(report);
	}
	print_figure("try names no winner in", without_winner, " runs of 20");
	print_figure("nothing is worth fixing in", not_worth_fixing, " runs of 20");
}

/* SPDX-License-Identifier: MIT */
/* The simulator's own speed, and how well a calibrated one predicts this kernel. */
#include "bench.h"
#include "emulated_field.h"
#include "print.h"
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/memory.h"
#include "sys/spinners.h"
#include "util/samples.h"

#include <err.h>
#include <math.h>

#define CALLS 200

static double field_of(json_t *json, const char *name)
{
	return json_number_value(json_object_get(json, name));
}

static double ns_per_event(const char *cores, const char *ops, double *peak_rss)
{
	json_t *run = ecotlb_json(ARGS("emulate", "--json", "--engine", "sim", "--policy", "pcid",
				       "--cores", cores, "--ops", ops));
	double ns = field_of(run, "cpu_ns") / emulated_field(run, "pcid", "sim_events");

	*peak_rss = fmax(*peak_rss, field_of(run, "peak_rss"));
	json_decref(run);
	return ns;
}

void bench_sim(void)
{
	double ratios[MAX_ROUNDS], peak_rss = 0;
	uint64_t began = os_now_ns();
	json_t *run = ecotlb_json(ARGS("compare", "--json", "--no-measure"));

	if (!run)
		errx(1, "ecotlb compare --no-measure failed");
	print_figure("ecotlb compare --no-measure", (double)(os_now_ns() - began) / NS_PER_S, " s");
	json_decref(run);
	began = os_now_ns();
	run = ecotlb_json(ARGS("compare", "--json"));

	if (!run)
		errx(1, "ecotlb compare failed");
	print_figure("ecotlb compare", (double)(os_now_ns() - began) / NS_PER_S, " s");
	peak_rss = field_of(run, "peak_rss");
	json_decref(run);
	for (unsigned round = 0; round < bench_rounds; round++)
		ratios[round] = ns_per_event("1024", "100", &peak_rss) /
				ns_per_event("16", "6400", &peak_rss);
	print_figure("an event at 1024 cores against 16", spread_of(ratios, bench_rounds).p50,
		     " times");
	print_figure("peak RSS", peak_rss / MIB, " MiB");
}

static double time_calls(const char *work, size_t length)
{
	double times[CALLS];

	for (int i = 0; i < CALLS; i++) {
		char *memory = mmap(NULL, length, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		uint64_t began;

		for (size_t at = 0; at < length; at += os_page_size())
			((volatile char *)memory)[at] = 1;
		began = os_now_ns();
		if (!strcmp(work, "madvise"))
			madvise(memory, length, MADV_DONTNEED);
		else if (!strcmp(work, "mprotect"))
			mprotect(memory, length, PROT_READ);
		else
			munmap(memory, length);
		times[i] = (double)(os_now_ns() - began);
		if (strcmp(work, "munmap") != 0)
			munmap(memory, length);
	}
	return spread_of(times, CALLS).p50;
}

static double predicted_over_measured(const char *machine, const char *work, const char *pages)
{
	json_t *run = ecotlb_json(ARGS("emulate", "--json", "--engine", "sim", "--machine", machine,
				       "--cores", "2", "--policy", "linux", "--workload", work,
				       "--pages", pages, "--ops", "20"));
	double ns = emulated_field(run, "linux", "op_p50_ns");
	struct os_spinners *spinner;
	struct os_cpus cpus;

	json_decref(run);
	if (os_allowed_cpus(&cpus) || !(spinner = os_spinners_start(cpus.id + 1, 1)))
		err(1, "cannot start a thread");
	os_pin_thread(cpus.id[0]);
	os_spinners_set(spinner, 1);
	ns /= time_calls(work, strtoul(pages, NULL, 10) * os_page_size());
	os_spinners_stop(spinner);
	os_unpin_thread(&cpus);
	return ns;
}

void bench_predict(void)
{
	/* Of these sizes, calibration times only the first. */
	static const char *const works[] = { "munmap", "madvise", "mprotect" }, *const sizes[] = {
		"1", "4", "16", "128", "256"
	};
	double ratios[ARRAY_SIZE(works)][ARRAY_SIZE(sizes)][MAX_ROUNDS];
	char *machine = scratch_path("machine.json");

	for (unsigned round = 0; round < bench_rounds; round++) {
		json_decref(ecotlb_json(ARGS("calibrate", "--json", "-o", machine)));
		for (size_t i = 0; i < ARRAY_SIZE(works); i++) {
			for (size_t j = 0; j < ARRAY_SIZE(sizes); j++)
				ratios[i][j][round] =
					predicted_over_measured(machine, works[i], sizes[j]);
		}
	}
	puts("  how far the simulated time is from the measured one");
	for (size_t i = 0; i < ARRAY_SIZE(works); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(sizes); j++) {
			double error = 100 * (spread_of(ratios[i][j], bench_rounds).p50 - 1);

			printf("  %s of %s pages: %+.0f%%\n", works[i], sizes[j], error);
		}
	}
	free(machine);
}

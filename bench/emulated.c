/* SPDX-License-Identifier: MIT */
/* The emulator's munmap workload, under both schemes. */
#include "bench.h"
#include "published.h"
#include "samples.h"

#include <err.h>

double emulated_field(json_t *run, const char *policy, const char *field)
{
	json_t *results = json_object_get(run, "results");

	for (size_t i = 0; i < json_array_size(results); i++) {
		json_t *result = json_array_get(results, i),
		       *value = json_object_get(result, field);

		if (value && !strcmp(json_string_value(json_object_get(result, "policy")), policy))
			return json_number_value(value);
	}
	errx(1, "ecotlb emulate gave no %s for %s", field, policy);
}

static double median(json_t **runs, const char *policy, const char *field)
{
	double values[MAX_ROUNDS];

	for (unsigned i = 0; i < bench_rounds; i++)
		values[i] = emulated_field(runs[i], policy, field);
	return spread_of(values, bench_rounds).p50;
}

static double total(json_t **runs, const char *policy, const char *field)
{
	double sum = 0;

	for (unsigned i = 0; i < bench_rounds; i++)
		sum += emulated_field(runs[i], policy, field);
	return sum;
}

static void print_row(const char *name, json_t **runs, const char *policy)
{
	printf("  %-24s %9.2f %11.2f %10.0f %9.0f %10.0f %13.0f %10.0f\n", name,
	       median(runs, policy, "op_ns") / NS_PER_US,
	       median(runs, policy, "op_with_sweeps_ns") / NS_PER_US,
	       total(runs, policy, "interrupts"), total(runs, policy, "fallbacks"),
	       total(runs, policy, "stale_hits"), total(runs, policy, "frames_reused"),
	       total(runs, policy, "violations"));
}

static double saved(json_t **runs, const char *field)
{
	return 100 * (1 - median(runs, "ecotlb", field) / median(runs, "pcid", field));
}

void bench_emulate(void)
{
	json_t *sized[MAX_ROUNDS] = { 0 }, *small[MAX_ROUNDS] = { 0 }, *stale[MAX_ROUNDS] = { 0 };

	for (unsigned i = 0; i < bench_rounds; i++) {
		sized[i] = ecotlb_json(ARGS("emulate", "--json", "--policy", "pcid,ecotlb"));
		small[i] = ecotlb_json(
			ARGS("emulate", "--json", "--policy", "ecotlb", "--slots", "64"));
		stale[i] = ecotlb_json(
			ARGS("emulate", "--json", "--policy", "ecotlb", "--read-after-free"));
	}
	printf("  emulated: times are medians of means; counts are over all %.0f operations\n",
	       total(sized, "pcid", "ops"));
	printf("  %-24s %9s %11s %10s %9s %10s %13s %10s\n", "", "time (us)", "with sweeps",
	       "interrupts", "fallbacks", "stale hits", "frames reused", "violations");
	print_row("pcid", sized, "pcid");
	print_row("ecotlb", sized, "ecotlb");
	print_row("ecotlb, 64 slots", small, "ecotlb");
	print_row("ecotlb, read after free", stale, "ecotlb");
	print_verdict("less time in munmap", saved(sized, "op_ns"), "%", ECOTLB_MUNMAP_SAVED);
	print_verdict("less time, counting sweeps", saved(sized, "op_with_sweeps_ns"), "%", 0);
	for (unsigned i = 0; i < bench_rounds; i++) {
		json_decref(sized[i]);
		json_decref(small[i]);
		json_decref(stale[i]);
	}
}

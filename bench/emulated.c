/* SPDX-License-Identifier: MIT */
/* The emulator's munmap workload, under both schemes. */
#include "bench.h"
#include "emulated_field.h"
#include "print.h"
#include "published.h"
#include "util/samples.h"
#include "util/units.h"

enum {
	PCID,
	ECOTLB,
	SMALL_RING,
	READ_ON,
	SETUPS
};

struct setup {
	const char *name;
	const char *policy;
	const char *option;
	json_t *runs[MAX_ROUNDS];
};

/* Of a field of the whole run, or else of its result. */
static struct spread over_rounds(const struct setup *setup, const char *field)
{
	double values[MAX_ROUNDS];

	for (unsigned i = 0; i < bench_rounds; i++) {
		json_t *value = json_object_get(setup->runs[i], field);

		values[i] = value ? json_number_value(value)
				  : emulated_field(setup->runs[i], setup->policy, field);
	}
	return spread_of(values, bench_rounds);
}

static double median(const struct setup *setup, const char *field)
{
	return over_rounds(setup, field).p50;
}

static bool ever(const struct setup *setup, const char *field)
{
	return over_rounds(setup, field).mean > 0;
}

static void print_row(const struct setup *setup)
{
	printf("  %-17s %6.2f %6.2f %7.2f %10.0f %9.0f %10.0f %8.1f %9s\n", setup->name,
	       median(setup, "op_p50_ns") / NS_PER_US, median(setup, "op_ns") / NS_PER_US,
	       median(setup, "op_with_sweeps_ns") / NS_PER_US, median(setup, "interrupts"),
	       median(setup, "fallbacks"), median(setup, "stale_hits"),
	       median(setup, "cpu_ns") / median(setup, "ops") / NS_PER_US,
	       unit_format(UNIT_SIZE, (uint64_t)median(setup, "peak_rss")).text);
}

static double saved(const struct setup *setups, const char *field)
{
	return 100 * (1 - median(&setups[ECOTLB], field) / median(&setups[PCID], field));
}

static void print_check(const char *what, bool holds)
{
	printf("  %s: %s\n", what, holds ? "yes" : "NO");
}

void bench_emulate(void)
{
	struct setup setups[SETUPS] = {
		[PCID] = { .name = "pcid", .policy = "pcid" },
		[ECOTLB] = { .name = "ecotlb", .policy = "ecotlb" },
		[SMALL_RING] = { "  with 64 slots", "ecotlb", "--slots=64", { 0 } },
		[READ_ON] = { "  reading on", "ecotlb", "--read-after-free", { 0 } },
	};
	bool sound = true;

	for (unsigned turn = 0; turn < bench_rounds * SETUPS; turn++) {
		struct setup *setup = &setups[(turn + turn / SETUPS) % SETUPS];

		setup->runs[turn / SETUPS] = ecotlb_json(
			ARGS("emulate", "--json", "--policy", setup->policy, setup->option));
	}
	printf("  emulated, but for CPU time and RSS; times in us; counts for %.0f operations\n",
	       median(setups, "ops"));
	printf("  %-17s %6s %6s %7s %10s %9s %10s %8s %9s\n", "", "median", "mean", "+sweeps",
	       "interrupts", "fallbacks", "stale hits", "CPU", "peak RSS");
	for (const struct setup *setup = setups; setup < setups + SETUPS; setup++) {
		print_row(setup);
		sound &= median(setup, "frames_reused") > 0 && !ever(setup, "violations");
	}
	/* Not the mean: pcid's takes in every moment for which the other CPU was taken away. */
	print_figure("less time in munmap, by medians", saved(setups, "op_p50_ns"), "%");
	print_figure("by means, counting sweeps", saved(setups, "op_with_sweeps_ns"), "%");
	print_check("no interrupt in any round", !ever(&setups[ECOTLB], "interrupts"));
	print_check("frames reused, and no violation", sound);
	print_check("stale hits when reading on", median(&setups[READ_ON], "stale_hits") > 0);
	for (unsigned turn = 0; turn < bench_rounds * SETUPS; turn++)
		json_decref(setups[turn % SETUPS].runs[turn / SETUPS]);
}

/* SPDX-License-Identifier: MIT */
/* What an experiment takes from a run of the simulator. */
#ifndef ECOTLB_COMPARE_METRICS_H
#define ECOTLB_COMPARE_METRICS_H

#include "emu/emu.h"

enum metric {
	/* These three are only for the munmap workload. */
	COHERENCE_US,	 /* the part of a munmap that is not the kernel's fixed work */
	HELD_IN_TICK_MB, /* the papers' worst case: calls follow each other for a whole epoch */
	HELD_IN_SLICE_MB,

	MEAN_US,
	SHOOTDOWN_US, /* of each operation */
	SHOOTDOWN_SHARE,
	ATLB_HITS,
	TARGETS, /* of a shootdown */
	SHOOTDOWN_RATE,
	RESCUE_RATE,

	/* The rest are against the baseline. */
	TIME_SAVED,
	P90_SAVED,
	P95_SAVED,
	P99_SAVED,
	RUN_SAVED,
	RUN_SHARE,
	SLOWDOWN,
	THROUGHPUT_GAINED,
	THROUGHPUT_LOST,
	SHOOTDOWNS_AVOIDED,
	MISSES_SAVED,
	METRICS
};

const char *metric_unit(enum metric metric);
/* The metric itself, or what it is a ratio of. */
double metric_measure(enum metric metric, const struct emu_config *config,
		      const struct emu_result *result);
/* A percentage, from two such measures. */
double metric_against(enum metric metric, double ours, double baseline);

#endif

/* SPDX-License-Identifier: MIT */
#include "compare/metrics.h"

#include <math.h>

#define PAPERS_PAGE_MB (4096 / 1e6)

const char *metric_unit(enum metric metric)
{
	if (metric == HELD_IN_TICK_MB || metric == HELD_IN_SLICE_MB)
		return "MB";
	if (metric == SHOOTDOWN_RATE || metric == RESCUE_RATE)
		return "1/s";
	if (metric == TARGETS)
		return "cores";
	return metric <= SHOOTDOWN_US ? "us" : "%";
}

static double fixed_munmap_ns(const struct emu_config *config)
{
	bool pcids = config->policy->hooks->flags & ECOTLB_EMU_PCIDS;

	return config->costs->value[pcids ? COST_UNMAP : COST_OLD_UNMAP] +
	       config->costs->value[COST_PAGE];
}

double metric_measure(enum metric metric, const struct emu_config *config,
		      const struct emu_result *result)
{
	double shootdown_ns = (double)result->count[EMU_SHOOTDOWN_NS] / (double)result->ops;
	double seconds = (double)result->duration_ns / NS_PER_S;
	double mb_per_ns = config->policy->hooks->free_lazily
				   ? config->pages * PAPERS_PAGE_MB / result->op_ns.mean
				   : 0;
	double ring_mb = (double)config->slots * config->pages * PAPERS_PAGE_MB;

	switch (metric) {
	case COHERENCE_US:
		return (result->op_ns.mean - fixed_munmap_ns(config)) / NS_PER_US;
	case HELD_IN_TICK_MB:
		return fmin(mb_per_ns * (double)config->tick_ns, ring_mb);
	case HELD_IN_SLICE_MB:
		return fmin(mb_per_ns * (double)config->slice_ns, ring_mb);
	case MEAN_US:
	case TIME_SAVED:
		return result->op_ns.mean / NS_PER_US;
	case SHOOTDOWN_US:
		return shootdown_ns / NS_PER_US;
	case SHOOTDOWN_SHARE:
		return 100 * shootdown_ns / result->op_ns.mean;
	case ATLB_HITS:
		return 100.0 * (double)result->count[EMU_ATLB_HITS] /
		       (double)result->count[EMU_MISSES];
	case TARGETS:
		return (double)result->count[EMU_INTERRUPTS] /
		       (double)result->count[EMU_SHOOTDOWNS];
	case SHOOTDOWN_RATE:
		return (double)result->count[EMU_SHOOTDOWNS] / seconds;
	case RESCUE_RATE:
		return (double)result->count[EMU_RESCUED] / seconds;
	case P90_SAVED:
		return result->op_ns.p90;
	case P95_SAVED:
		return result->op_ns.p95;
	case P99_SAVED:
		return result->op_ns.p99;
	case SHOOTDOWNS_AVOIDED:
		return (double)result->count[EMU_SHOOTDOWNS];
	case MISSES_SAVED:
		return (double)result->count[EMU_MISSES];
	default:
		return (double)result->duration_ns / (double)result->ops;
	}
}

double metric_against(enum metric metric, double ours, double baseline)
{
	switch (metric) {
	case THROUGHPUT_GAINED:
		return 100 * (baseline / ours - 1);
	case THROUGHPUT_LOST:
		return 100 * (1 - baseline / ours);
	case RUN_SHARE:
		return 100 * ours / baseline;
	case SLOWDOWN:
		return 100 * (ours / baseline - 1);
	default:
		return 100 * (1 - ours / baseline);
	}
}

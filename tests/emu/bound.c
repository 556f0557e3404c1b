/* SPDX-License-Identifier: MIT */
/* No kernel scheme beats `ideal`, on any workload and any built-in machine. */
#include "../check.h"
#include "compare/machines.h"
#include "emu/config.h"
#include "emu/machine.h"
#include "emu/registry.h"

#include <math.h>

#define CORES 6
#define OPS 240
/*
 * Which operations `random` makes depends on their timing, and so does the number of times that
 * `msync` sleeps behind a munmap. Only long runs of those do the same work.
 */
#define LONG_OPS 12000
/* Cores reach a lock in another order, and so pass its cache line over other distances. */
#define LOCK_ORDER 0.005

static struct emu_result run(const struct emu_costs *costs, const struct emu_workload *workload,
			     const struct emu_policy *policy)
{
	struct emu_config config = { emu_find(emu_engines, "sim"),
				     policy,
				     workload,
				     CORES,
				     .sockets = 2,
				     .slots = 256,
				     .ops = strstr("random msync", workload->label.name) ? LONG_OPS
											 : OPS,
				     .tick_ns = EMU_MIN_TICK_NS,
				     .seed = 1,
				     .costs = costs };
	struct emu_result result;

	emu_fill_defaults(&config);
	CHECK(!emu_execute(&config, &result) && !result.count[EMU_VIOLATIONS]);
	return result;
}

/*
 * A lazy swap, scan or madvise changes which accesses fault, which is other work and not a cheaper
 * shootdown. Where all cores map, an operation's time
 * leaves out waits that the whole run has.
 */
static bool is_bounded(const struct emu_costs *costs, const struct emu_workload *workload,
		       const struct emu_result *ideal, const struct emu_result *other)
{
	double spared =
		fdim((double)ideal->count[EMU_PAGE_FAULTS], (double)other->count[EMU_PAGE_FAULTS]) *
		(costs->value[COST_FAULT] + costs->value[COST_WRITE]);

	return (double)other->duration_ns + spared >=
		       (1 - LOCK_ORDER) * (double)ideal->duration_ns &&
	       (workload->on_each_core ||
		other->op_ns.mean + spared / (double)ideal->ops >= ideal->op_ns.mean);
}

static bool check_workload(const struct emu_costs *costs, const struct emu_workload *workload)
{
	struct emu_result ideal = run(costs, workload, emu_find(emu_policies, "ideal"));
	bool bounded = true;

	for (const struct emu_label *const *label = emu_policies; *label; label++) {
		const struct emu_policy *policy = (const void *)*label;
		struct emu_result other;

		/* The second makes fewer calls, which no kernel can. */
		if (policy->lower_bound || policy->keep_mapping)
			continue;
		other = run(costs, workload, policy);
		if (is_bounded(costs, workload, &ideal, &other))
			continue;
		printf("%s, %s: %s takes %lu ns and %.0f ns an operation; ideal %lu and %.0f\n",
		       costs->name, workload->label.name, policy->label.name, other.duration_ns,
		       other.op_ns.mean, ideal.duration_ns, ideal.op_ns.mean);
		bounded = false;
	}
	return bounded;
}

int main(void)
{
	static const char *const machines[] = { "commodity-16", "haswell-48", "no-invpcid-12",
						"numa-120",	"rdma-12",    "skylake-8" };
	bool bounded = true;

	for (size_t i = 0; i < ARRAY_SIZE(machines); i++) {
		struct machine_file file;

		CHECK(machine_load(machines[i], &file));
		for (const struct emu_label *const *work = emu_workloads; *work; work++) {
			struct emu_workload workload = *(const struct emu_workload *)*work;

			/* Or the fastest requests would outrun kswapd, and do its work too. */
			for (int at = 0; at < EMU_MAX_CONSTANTS && workload.constants[at].name;
			     at++) {
				if (!strcmp(workload.constants[at].name, "reserve_per_mille"))
					workload.constants[at].value = 1000;
			}
			bounded &= check_workload(&file.costs, &workload);
		}
	}
	return !bounded;
}

/* SPDX-License-Identifier: MIT */
/* Defaults, and what cannot be run. */
#include "emu/config.h"
#include "emu/registry.h"
#include "emu/types.h"
#include "util/units.h"

#include <stdio.h>

#define DEFAULT_PAGE_OPS 10000
#define MIN_DEFAULT_OPS 100
#define MAX_DEFAULT_CORES 16

/* As in the papers' tables. */
#define DEFAULT_TLB 1024
#define DEFAULT_ATLB_SETS (1U << 18)
#define DEFAULT_INVTBL_SETS (1U << 21)

/* No operation is faster: it takes at least a miss and an invalidation. */
#define FASTEST_OP_NS (4 * NS_PER_US)

/* A slice can end a tick late, and its states are not free until the sweep is over. */
#define SLICES_IN_FLIGHT 2

static uint32_t slots_for_slice(uint64_t slice_ns)
{
	uint32_t slots = 64;

	while (slots < SLICES_IN_FLIGHT * slice_ns / FASTEST_OP_NS && slots < EMU_MAX_SLOTS)
		slots *= 2;
	return slots;
}

void emu_fill_defaults(struct emu_config *config)
{
	struct os_cpus cpus = { 0 };

	os_allowed_cpus(&cpus);
	config->engine = config->engine ?: (const void *)*emu_engines;
	if (config->engine->spend && config->costs) {
		const double *value = config->costs->value;

		config->cores = config->cores ?: (uint32_t)value[COST_CORES];
		config->tlb_entries = config->tlb_entries ?: (uint32_t)value[COST_TLB_ENTRIES];
		config->no_invpcid |= value[COST_INVPCID] == 0;
	}
	config->workload = config->workload ?: (const void *)*emu_workloads;
	config->cores = config->cores ?: min_u64(max_u64(cpus.count, 2), MAX_DEFAULT_CORES);
	config->nodes = config->nodes
				?: min_u64(max_u64(config->engine->spend ? 1 : os_count_nodes(),
						   config->workload->nodes),
					   EMU_MAX_NODES);
	config->pages = config->pages ?: config->workload->pages ?: 1;
	config->footprint = config->footprint ?: config->workload->footprint;
	config->ops = config->ops ?: config->workload->ops ?: max_u64(DEFAULT_PAGE_OPS / config->pages, MIN_DEFAULT_OPS);
	config->slice_ns = config->slice_ns ?: max_u64(30 * NS_PER_MS, config->tick_ns);
	config->tick_ns = config->tick_ns ?: min_u64(NS_PER_MS, config->slice_ns);
	config->slots = config->slots ?: slots_for_slice(config->slice_ns);
	config->tlb_entries = config->tlb_entries ?: DEFAULT_TLB;
	config->atlb_sets = config->atlb_sets ?: DEFAULT_ATLB_SETS;
	config->invtbl_sets = config->invtbl_sets ?: DEFAULT_INVTBL_SETS;
}

struct emu_topology emu_topology_of(const struct emu_config *config)
{
	uint32_t cores = config->cores, sockets = config->sockets;

	if (!config->engine->spend || !config->costs)
		return (struct emu_topology){ cores, 1 };
	if (!sockets) {
		cores = max_u64(cores, (uint32_t)config->costs->value[COST_CORES]);
		sockets = (uint32_t)config->costs->value[COST_SOCKETS];
	}
	return (struct emu_topology){ cores, min_u64(sockets, cores) };
}

#define REJECT(...) (snprintf(invalid->why, sizeof(invalid->why), __VA_ARGS__), false)

static bool is_within_limits(const struct emu_config *config, struct emu_config_error *invalid)
{
	const struct {
		const char *name;
		uint64_t value, least, most;
		bool power_of_two;
	} limits[] = {
		{ "cores", config->cores, 1, config->engine->max_cores, false },
		{ "nodes", config->nodes, config->workload->nodes ?: 1, EMU_MAX_NODES, false },
		{ "spaces", config->workload->body.spaces, 0, EMU_MAX_SPACES, false },
		{ "pages", config->pages, 1,
		  config->workload->on_each_core
			  ? min_u64(EMU_MAX_PAGES, WINDOW_PAGES / 2 / config->cores /
							   (config->workload->body.spaces ?: 1))
			  : EMU_MAX_PAGES,
		  false },
		{ "footprint", config->footprint ?: EMU_MIN_FOOTPRINT, EMU_MIN_FOOTPRINT,
		  config->workload->window_pages ?: EMU_MAX_FOOTPRINT, false },
		{ "ops", config->ops, 1, EMU_MAX_OPS, false },
		{ "tick_ns", config->tick_ns, EMU_MIN_TICK_NS, EMU_MAX_TICK_NS, false },
		{ "slots", config->slots, 1, EMU_MAX_SLOTS, true },
		{ "tlb", config->tlb_entries, TLB_WAYS, EMU_MAX_TLB, true },
		{ "atlb-sets", config->atlb_sets, 1, EMU_MAX_SETS, true },
		{ "invtbl-sets", config->invtbl_sets, 1, EMU_MAX_SETS, true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		if (limits[i].value < limits[i].least || limits[i].value > limits[i].most ||
		    (limits[i].power_of_two && !is_power_of_two(limits[i].value)))
			return REJECT("%s must be %sfrom %lu to %lu, for %s on the %s engine",
				      limits[i].name,
				      limits[i].power_of_two ? "a power of two " : "",
				      limits[i].least, limits[i].most, config->workload->label.name,
				      config->engine->label.name);
	}
	return true;
}

/* A tick may do each a few times, as for every PCID. */
#define TICKS_WORK 8

static double tick_cost(const struct emu_costs *costs)
{
	return costs->value[COST_SWEEP] + costs->value[COST_SWITCH] + costs->value[COST_FLUSH];
}

bool emu_config_is_valid(const struct emu_config *config, struct emu_config_error *invalid)
{
	if (!is_within_limits(config, invalid))
		return false;
	if (config->sockets && !config->engine->spend)
		return REJECT("only the sim engine has sockets");
	if (config->footprint && !config->workload->footprint)
		return REJECT("the %s workload takes no footprint", config->workload->label.name);
	if (config->slice_ns < config->tick_ns)
		return REJECT("the slice of %.20s is shorter than the tick of %.20s",
			      unit_format(UNIT_TIME, config->slice_ns).text,
			      unit_format(UNIT_TIME, config->tick_ns).text);
	if (config->engine->spend && config->costs &&
	    TICKS_WORK * tick_cost(config->costs) > (double)config->tick_ns)
		return REJECT("sweep_ns, switch_ns and flush_ns must add up to at most 1/%d of the "
			      "tick of %.20s, or no work gets done",
			      TICKS_WORK, unit_format(UNIT_TIME, config->tick_ns).text);
	if (config->kpti && config->policy && !(config->policy->hooks->flags & ECOTLB_EMU_PCIDS))
		return REJECT(
			"%s cannot run with KPTI: it has no PCIDs, as Linux had none before KPTI",
			config->policy->label.name);
	return true;
}

const char *emu_why_untimed(const struct emu_config *config, uint64_t ops)
{
	bool is_program = !config->workload || config->workload->program;

	if (config->lock_step)
		return "lock-step has no time";
	if (config->policy->hooks->flags & ECOTLB_EMU_HARDWARE && !config->engine->spend)
		return is_program
			       ? "it needs hardware, for which signals stand in"
			       : "it needs hardware, for which signals stand in; use --engine sim";
	if (!ops)
		return is_program ? "the program freed nothing"
				  : "the workload never called ecotlb_emu_done()";
	return NULL;
}

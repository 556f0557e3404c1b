/* SPDX-License-Identifier: MIT */
/* The results of `ecotlb emulate`, with the schemes side by side. */
#include "emu/config.h"
#include "emulate.h"
#include "sys/cpus.h"
#include "util/string_table.h"
#include "util/units.h"

#include <inttypes.h>
#include <math.h>

static const struct {
	const char *key;
	const char *label; /* NULL for a time */
	bool always;	   /* shown even if it is 0 for every scheme */
} counters[EMU_COUNTERS] = {
	[EMU_SHOOTDOWNS] = { "shootdowns", "shootdowns", true },
	[EMU_INTERRUPTS] = { "interrupts", "interrupts", true },
	[EMU_SNOOPS] = { "snoops", "cores snooped by hardware", false },
	[EMU_FALLBACKS] = { "fallbacks", "fallbacks (ring full)", true },
	[EMU_SWEEPS] = { "sweeps", "sweeps", true },
	[EMU_SWEEP_NS] = { "sweep_ns", NULL, false },
	[EMU_RANGE_FLUSHES] = { "range_flushes", "range flushes", true },
	[EMU_FULL_FLUSHES] = { "full_flushes", "full flushes", true },
	[EMU_MISSES] = { "tlb_misses", "TLB misses", true },
	[EMU_ATLB_HITS] = { "atlb_hits", "  found in the ATLB", false },
	[EMU_PAGE_FAULTS] = { "page_faults", "page faults", false },
	[EMU_FAULTS] = { "faults", "accesses refused", false },
	[EMU_ACCESSES] = { "random_accesses", "random accesses", false },
	[EMU_MEMORY_WAITS] = { "memory_waits", "waits for memory", false },
	[EMU_SWAPPED_OUT] = { "swapped_out", "pages swapped out", false },
	[EMU_RESCUED] = { "rescued", "pages rescued", true },
	[EMU_MIGRATIONS] = { "migrations", "pages migrated", false },
	[EMU_HOST_MIGRATIONS] = { "host_migrations", "pages migrated by the host", false },
	[EMU_WRITTEN_BACK] = { "written_back", "pages written back", false },
	[EMU_STALE_HITS] = { "stale_hits", "stale hits", true },
	[EMU_FRAMES_REUSED] = { "frames_reused", "frames reused", true },
	[EMU_VIOLATIONS] = { "violations", "violations", true },
	[EMU_SWITCHES] = { "context_switches", "context switches", false },
	[EMU_SHOOTDOWN_NS] = { "shootdown_ns", NULL, false },
	[EMU_ASLEEP_NS] = { "asleep_ns", NULL, false },
};

enum timing {
	MEAN,
	MEDIAN,
	TAIL,
	WITH_SWEEPS,
	PRICED,
	TIMINGS
};

static const struct {
	const char *key;
	const char *label;
} timings[TIMINGS] = {
	[MEAN] = { "op_ns", "time of each, mean (us)" },
	[MEDIAN] = { "op_p50_ns", "  median" },
	[TAIL] = { "op_p99_ns", "  99th percentile" },
	[WITH_SWEEPS] = { "op_with_sweeps_ns", "  mean, with all sweep time" },
	[PRICED] = { "simulated_shootdown_ns_per_op", "its shootdowns, simulated" },
};

static uint32_t sockets_of(const struct emu_config *config)
{
	return emu_socket_of(emu_topology_of(config), config->cores - 1) + 1;
}

static bool is_priced(const struct plan *plan)
{
	return plan->machine && !plan->config.engine->spend;
}

/* NAN if there is none. */
static double timing_of(const struct plan *plan, const struct emu_result *result,
			enum timing timing)
{
	const double values[TIMINGS] = {
		result->op_ns.mean,
		result->op_ns.p50,
		result->op_ns.p99,
		result->op_ns.mean + (double)result->count[EMU_SWEEP_NS] / (double)result->ops,
		(double)result->count[EMU_SHOOTDOWNS] * plan->file.shootdown_ns /
			(double)result->ops,
	};

	return (timing == PRICED ? !is_priced(plan) : result->untimed != NULL) ? NAN
									       : values[timing];
}

static double mean_ns(const struct plan *plan, const struct emu_result *result, int call)
{
	const struct cores_report *report = plan->reports[result - plan->results];

	return result->untimed || !report->calls[call].count
		       ? NAN
		       : (double)report->calls[call].ns / (double)report->calls[call].count;
}

static void add_program(json_t *json, const struct plan *plan, unsigned index)
{
	const struct cores_report *report = plan->reports[index];
	json_t *calls = json_object();

	for (int call = 0; call < FREEING_CALLS; call++)
		json_object_set_new(
			calls, freeing_call_names[call],
			json_pack("{sI sI sI so?}", "calls", (json_int_t)report->calls[call].count,
				  "pages", (json_int_t)report->calls[call].pages, "range_pages",
				  (json_int_t)report->calls[call].range_pages, "mean_ns",
				  json_real(mean_ns(plan, &plan->results[index], call))));
	json_object_set_new(json, "cores", json_integer((json_int_t)report->cores));
	json_object_set_new(json, "threads", json_integer(report->threads));
	json_object_set_new(json, "children", json_integer(report->children));
	json_object_set_new(json, "calls", calls);
}

static json_t *result_to_json(const struct plan *plan, unsigned index)
{
	const struct emu_result *result = &plan->results[index];
	json_t *json = json_pack(
		"{si ss ss sb ss* sI sI}", "cores", plan->config.cores, "policy",
		plan->policies.all[index]->label.name, "basis", plan->config.engine->basis,
		"oversubscribed", result->oversubscribed, "why", result->untimed, "ops",
		(json_int_t)result->ops, "peak_held_bytes", (json_int_t)result->peak_held_bytes);

	json_object_set_new(json, "sim_events", json_integer((json_int_t)result->sim_events));
	json_object_set_new(json, "duration_ns",
			    result->untimed || plan->command
				    ? json_null()
				    : json_integer((json_int_t)result->duration_ns));
	for (int i = 0; i < TIMINGS; i++)
		json_object_set_new(json, timings[i].key,
				    json_real(timing_of(plan, result, i)) ?: json_null());
	for (int i = 0; i < EMU_COUNTERS; i++)
		json_object_set_new(json, counters[i].key,
				    !counters[i].label && result->untimed
					    ? json_null()
					    : json_integer((json_int_t)result->count[i]));
	json_object_set_new(json, "sockets", json_integer(sockets_of(&plan->config)));
	if (plan->command)
		add_program(json, plan, index);
	findings_add(json, plan, index);
	return json;
}

json_t *plan_to_json(const struct plan *plan)
{
	const struct emu_config *config = &plan->config;
	struct string_table strings = string_table_new();
	json_t *results = json_array(), *command = plan->command ? json_array() : NULL;

	for (char **word = plan->command; word && *word; word++)
		json_array_append_new(command,
				      json_string(string_table_add(&strings, *word) ?: ""));
	string_table_free(&strings);
	for (unsigned i = 0; i < plan->policies.count; i++)
		json_array_append_new(results, result_to_json(plan, i));
	/* clang-format off */
	return json_pack("{si ss ss? so* si si si si sI sI si si sI sb sb sb sb ss* so* so}",
		"format", 1,
		"engine", config->engine->label.name,
		"workload", command ? NULL : config->workload->label.name,
		"command", command,
		"cores", config->cores,
		"nodes", config->nodes,
		"pages", config->pages,
		"footprint", config->footprint,
		"tick_ns", (json_int_t)config->tick_ns,
		"slice_ns", (json_int_t)config->slice_ns,
		"slots", config->slots,
		"tlb_entries", config->tlb_entries,
		"seed", (json_int_t)config->seed,
		"kpti", config->kpti,
		"invpcid", !config->no_invpcid,
		"lock_step", config->lock_step,
		"read_after_free", config->read_after_free,
		"machine", plan->machine,
		"parameters", config->engine->spend ? costs_to_json(config->costs) : NULL,
		"results", results);
	/* clang-format on */
}

/* The plain fields of the JSON, none of which needs quotes. What is null there is empty here. */
static void print_csv_line(FILE *out, json_t *result, bool names)
{
	const char *key, *separator = "";
	json_t *value;

	json_object_del(result, "why");
	json_object_foreach(result, key, value) {
		if (json_is_array(value) || json_is_object(value))
			continue;
		fprintf(out, "%s%s", separator, names ? key : json_string_value(value) ?: "");
		if (!names && !json_is_string(value) && !json_is_null(value))
			json_dumpf(value, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
		separator = ",";
	}
	fputc('\n', out);
}

void plan_print_csv(FILE *out, const struct plan *plan, bool with_header)
{
	for (unsigned i = 0; i < plan->policies.count; i++) {
		json_t *result = result_to_json(plan, i);

		if (with_header && !i)
			print_csv_line(out, result, true);
		print_csv_line(out, result, false);
		json_decref(result);
	}
}

static int width_of(const struct plan *plan, const struct emu_result *result)
{
	return (int)max_u64(8, strlen(plan->policies.all[result - plan->results]->label.name));
}

/* Prints one line of the table. `value` is in terms of `result`. */
#define PRINT_ROW(label, format, value) \
	do { \
		fprintf(out, "%-27s", label); \
		for (const struct emu_result *result = plan->results; \
		     result < plan->results + plan->policies.count; result++) \
			fprintf(out, " %*" format, width_of(plan, result), value); \
		fputc('\n', out); \
	} while (0)

static struct unit_text microseconds(double ns)
{
	struct unit_text text = { "-" };

	if (!isnan(ns))
		snprintf(text.text, sizeof(text.text), "%.2f", ns / NS_PER_US);
	return text;
}

static void print_machine(FILE *out, const struct plan *plan)
{
	const struct emu_config *config = &plan->config;
	struct emu_topology topology = emu_topology_of(config);
	uint32_t sockets = sockets_of(config), size = (topology.cores - 1) / topology.sockets + 1,
		 described = (uint32_t)config->costs->value[COST_CORES];
	int assumed = 0;

	for (int i = COST_CALL; i < EMU_PARAMETERS; i++)
		assumed += emu_cost_is_assumed(config->costs, i);
	fprintf(out, "Machine: %s, as %u socket%s with up to %u core%s%s.\n", plan->machine,
		sockets, sockets == 1 ? "" : "s", size, size == 1 ? "" : "s",
		sockets == 1 ? "" : " each");
	fprintf(out, "Of its %d costs, %d are assumed; --json lists them.\n",
		EMU_PARAMETERS - COST_CALL, assumed);
	if (config->cores > described)
		fprintf(out, "It describes only %u cores, so these times are extrapolated.%s\n",
			described, config->sockets ? "" : " --sockets sets the topology.");
}

static void print_program(FILE *out, const struct plan *plan)
{
	struct os_cpus cpus = { 0 };

	os_allowed_cpus(&cpus);
	fputs("The times compare the schemes with each other: a signal stands in for an interrupt, "
	      "and\n"
	      "a system call for an invalidation. They leave out the emulator's traps and "
	      "misses.\n",
	      out);
	if (plan->config.cores > cpus.count)
		fprintf(out,
			"Oversubscribed: with %u threads on %u CPU%s, a thread that waits for a "
			"CPU "
			"counts as\n"
			"running, and times include such waits.\n",
			plan->config.cores, cpus.count, cpus.count == 1 ? "" : "s");
	if (plan->reports[0]->children)
		fprintf(out,
			"Not counted: %u child process%s, which ran on Linux itself. In a script, "
			"put exec\nbefore the program to emulate.\n",
			plan->reports[0]->children, plan->reports[0]->children == 1 ? "" : "es");
}

static void print_calls(FILE *out, const struct plan *plan)
{
	for (int call = 0; call < FREEING_CALLS; call++) {
		uint64_t count = 0;

		for (unsigned i = 0; i < plan->policies.count; i++)
			count += plan->reports[i]->calls[call].count;
		if (!count)
			continue;
		PRINT_ROW(freeing_call_names[call], PRIu64,
			  plan->reports[result - plan->results]->calls[call].count);
		PRINT_ROW("  pages that were present", PRIu64,
			  plan->reports[result - plan->results]->calls[call].pages);
		PRINT_ROW("  time of each, mean (us)", "s",
			  microseconds(mean_ns(plan, result, call)).text);
	}
}

static void print_settings(FILE *out, const struct plan *plan)
{
	const struct emu_config *config = &plan->config;

	fprintf(out, "Basis: %s. Engine %s, ", config->engine->basis, config->engine->label.name);
	if (!plan->command)
		fprintf(out, "workload %s, cores %u, nodes %u, pages %u,\n",
			config->workload->label.name, config->cores, config->nodes, config->pages);
	fprintf(out, "tick %s, slice %s, slots %u, TLB %u, seed %" PRIu64 "%s%s.\n",
		unit_format(UNIT_TIME, config->tick_ns).text,
		unit_format(UNIT_TIME, config->slice_ns).text, config->slots, config->tlb_entries,
		config->seed, config->kpti ? ", KPTI" : "",
		config->no_invpcid ? ", no INVPCID" : "");
	if (config->footprint)
		fprintf(out, "Footprint: %u pages.\n", config->footprint);
	if (plan->command)
		print_program(out, plan);
	else if (plan->results->oversubscribed)
		fputs("Oversubscribed: with more cores than CPUs, times include waiting for a "
		      "CPU.\n",
		      out);
	if (config->engine->spend)
		print_machine(out, plan);
	if (is_priced(plan))
		fprintf(out,
			"Simulated: each shootdown at the %.2f us that the machine file gives for "
			"one.\n",
			plan->file.shootdown_ns / NS_PER_US);
	fputc('\n', out);
}

void plan_print(FILE *out, const struct plan *plan)
{
	const char *untimed = NULL;

	print_settings(out, plan);
	PRINT_ROW("", "s", plan->policies.all[result - plan->results]->label.name);
	if (plan->command)
		PRINT_ROW("most threads at once", PRIu64,
			  plan->reports[result - plan->results]->cores);
	PRINT_ROW(plan->command ? "freeing calls" : "operations", PRIu64, result->ops);
	for (int i = 0; i < (is_priced(plan) ? TIMINGS : PRICED); i++)
		PRINT_ROW(timings[i].label, "s", microseconds(timing_of(plan, result, i)).text);
	if (plan->command)
		print_calls(out, plan);
	PRINT_ROW("held at the peak (KiB)", PRIu64, result->peak_held_bytes / KIB);
	for (int i = 0; i < EMU_COUNTERS; i++) {
		bool shown = counters[i].always;

		for (unsigned j = 0; j < plan->policies.count; j++) {
			shown |= counters[i].label && plan->results[j].count[i];
			untimed = untimed ?: plan->results[j].untimed;
		}
		if (shown)
			PRINT_ROW(counters[i].label, PRIu64, result->count[i]);
	}
	if (untimed)
		fprintf(out, "\n- No time: %s.\n", untimed);
	for (unsigned i = 0; i < plan->policies.count; i++)
		findings_print(out, plan, i);
}

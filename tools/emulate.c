/* SPDX-License-Identifier: MIT */
/* ecotlb emulate */
#include "cli.h"
#include "emu/emu.h"
#include "os/cpus.h"

#include <inttypes.h>

#define MAX_POLICIES 16
#define DEFAULT_PAGE_OPS 10000
#define MIN_DEFAULT_OPS 100
#define MAX_DEFAULT_CORES 16

static const char usage[] =
	"usage: ecotlb emulate [OPTION...]\n"
	"\n"
	"Runs shootdown schemes side by side on software TLBs, checked by an oracle.\n"
	"\n"
	"  --engine NAME       how cores and TLBs are made (mprotect)\n"
	"  --policy NAME,...   the schemes (all)\n"
	"  --workload NAME     what the cores do (munmap)\n"
	"  --cores N           up to 256 (one per CPU, from 2 to 16)\n"
	"  --pages N           in each mapping, up to 512 (1)\n"
	"  --ops N             operations for each scheme (10000 / pages)\n"
	"  --tick TIME         between timer ticks (1ms)\n"
	"  --slice TIME        between context switches (30ms)\n"
	"  --slots N           in each core's ring, a power of two (enough for a slice)\n"
	"  --read-after-free   cores read on after the free, to show stale hits\n"
	"  --seed N            for the data, and when each core first switches (1)\n"
	"  --json              print JSON instead of a table\n"
	"\n"
	"  ecotlb emulate --policy pcid,ecotlb --slots 64\n";

static const struct {
	const char *key;
	const char *label;
} counters[EMU_COUNTERS] = {
	[EMU_INTERRUPTS] = { "interrupts", "interrupts" },
	[EMU_FALLBACKS] = { "fallbacks", "fallbacks (ring full)" },
	[EMU_SWEEPS] = { "sweeps", "sweeps" },
	[EMU_SWEEP_NS] = { "sweep_ns", NULL },
	[EMU_RANGE_FLUSHES] = { "range_flushes", "range flushes" },
	[EMU_FULL_FLUSHES] = { "full_flushes", "full flushes" },
	[EMU_MISSES] = { "tlb_misses", "TLB misses" },
	[EMU_FAULTS] = { "faults", "faults after a free" },
	[EMU_MEMORY_WAITS] = { "memory_waits", "waits for memory" },
	[EMU_STALE_HITS] = { "stale_hits", "stale hits" },
	[EMU_FRAMES_REUSED] = { "frames_reused", "frames reused" },
	[EMU_VIOLATIONS] = { "violations", "violations" },
};

struct plan {
	struct emu_config config;
	bool json;
	unsigned count;
	const struct emu_part *policies[MAX_POLICIES];
	struct emu_result results[MAX_POLICIES];
};

static void list_parts(const char *title, const struct emu_part *const *parts)
{
	printf("\n%s:\n", title);
	for (; *parts; parts++)
		printf("  %-10s %s\n", (*parts)->name, (*parts)->summary);
}

static int help(void)
{
	fputs(usage, stdout);
	list_parts("Engines", emu_engines);
	list_parts("Schemes", emu_policies);
	list_parts("Workloads", emu_workloads);
	return EXIT_SUCCESS;
}

static const void *find_part(const char *option, const struct emu_part *const *parts,
			     const char *name)
{
	char choices[256] = "";

	for (size_t used = 0; *parts; parts++, used = strlen(choices)) {
		if (!strcmp((*parts)->name, name))
			return *parts;
		snprintf(choices + used, sizeof(choices) - used, "%s%s", used ? ", " : "",
			 (*parts)->name);
	}
	cli_exit(EXIT_USAGE, "%s: '%.64s' is not one of: %s", option, name, choices);
}

static void add_policies(struct plan *plan, char *list)
{
	for (char *name; (name = strsep(&list, ","));) {
		if (plan->count == MAX_POLICIES)
			cli_exit(EXIT_USAGE, "--policy: more than %d schemes", MAX_POLICIES);
		plan->policies[plan->count++] =
			find_part("--policy", emu_policies, name + strspn(name, " "));
	}
}

static uint64_t read_count(const char *option, uint64_t min, uint64_t max)
{
	return cli_value(option, &(struct unit_rule){ UNIT_COUNT, min, max });
}

static uint64_t read_time(const char *option)
{
	/* Any faster, and a core would do nothing but take ticks. */
	return cli_value(option, &(struct unit_rule){ UNIT_TIME, 100 * NS_PER_US, 10 * NS_PER_S });
}

static void read_option(struct plan *plan, int option)
{
	struct emu_config *config = &plan->config;

	switch (option) {
	case 'e':
		config->engine = find_part("--engine", emu_engines, optarg);
		break;
	case 'p':
		add_policies(plan, optarg);
		break;
	case 'w':
		config->workload = find_part("--workload", emu_workloads, optarg);
		break;
	case 'c':
		config->cores = (uint32_t)read_count("--cores", 1, EMU_MAX_CORES);
		break;
	case 'P':
		config->pages = (uint32_t)read_count("--pages", 1, EMU_MAX_PAGES);
		break;
	case 'o':
		config->ops = read_count("--ops", 1, EMU_MAX_OPS);
		break;
	case 't':
		config->tick_ns = read_time("--tick");
		break;
	case 'l':
		config->slice_ns = read_time("--slice");
		break;
	case 'S':
		config->slots = (uint32_t)read_count("--slots", 1, EMU_MAX_SLOTS);
		if (!is_power_of_two(config->slots))
			cli_exit(EXIT_USAGE, "--slots: '%s' is not a power of two", optarg);
		break;
	case 'r':
		config->read_after_free = true;
		break;
	case 's':
		config->seed = read_count("--seed", 0, INT64_MAX);
		break;
	default:
		plan->json = true;
	}
}

static void fill_defaults(struct plan *plan)
{
	struct emu_config *config = &plan->config;
	struct os_cpus cpus;

	os_allowed_cpus(&cpus);
	config->cores =
		config->cores ?: (uint32_t)min_u64(max_u64(cpus.count, 2), MAX_DEFAULT_CORES);
	config->ops = config->ops ?: max_u64(DEFAULT_PAGE_OPS / config->pages, MIN_DEFAULT_OPS);
	config->tick_ns = config->tick_ns ?: min_u64(NS_PER_MS, config->slice_ns);
	config->slots = config->slots ?: emu_slots_for_slice(config->slice_ns);
	if (config->slice_ns < config->tick_ns)
		cli_exit(EXIT_USAGE, "--slice: %s is shorter than the tick of %s",
			 unit_format(UNIT_TIME, config->slice_ns).text,
			 unit_format(UNIT_TIME, config->tick_ns).text);
	if (plan->count)
		return;
	for (; emu_policies[plan->count]; plan->count++)
		plan->policies[plan->count] = emu_policies[plan->count];
}

static double with_sweeps(const struct emu_result *result)
{
	return result->op_ns.mean + (double)result->count[EMU_SWEEP_NS] / (double)result->ops;
}

static json_t *result_to_json(const struct plan *plan, unsigned index)
{
	const struct emu_result *result = &plan->results[index];
	/* clang-format off */
	json_t *json = json_pack("{s:s, s:s, s:b, s:I, s:f, s:f, s:f, s:f, s:I}",
		"policy", plan->policies[index]->name,
		"basis", plan->config.engine->basis,
		"oversubscribed", result->oversubscribed,
		"ops", (json_int_t)result->ops,
		"op_ns", result->op_ns.mean,
		"op_p50_ns", result->op_ns.p50,
		"op_p99_ns", result->op_ns.p99,
		"op_with_sweeps_ns", with_sweeps(result),
		"peak_held_bytes", (json_int_t)result->peak_held_bytes);
	/* clang-format on */

	for (int i = 0; i < EMU_COUNTERS; i++)
		json_object_set_new(json, counters[i].key,
				    json_integer((json_int_t)result->count[i]));
	return json;
}

static json_t *plan_to_json(const struct plan *plan)
{
	const struct emu_config *config = &plan->config;
	json_t *results = json_array();

	for (unsigned i = 0; i < plan->count; i++)
		json_array_append_new(results, result_to_json(plan, i));
	/* clang-format off */
	return json_pack("{s:i, s:s, s:s, s:i, s:i, s:I, s:I, s:i, s:I, s:b, s:o}",
		"format", 1,
		"engine", config->engine->part.name,
		"workload", config->workload->part.name,
		"cores", config->cores,
		"pages", config->pages,
		"tick_ns", (json_int_t)config->tick_ns,
		"slice_ns", (json_int_t)config->slice_ns,
		"slots", config->slots,
		"seed", (json_int_t)config->seed,
		"read_after_free", config->read_after_free,
		"results", results);
	/* clang-format on */
}

/* Prints one line of the table. `value` is in terms of `result`. */
#define PRINT_ROW(label, format, value) \
	do { \
		printf("%-28s", label); \
		for (const struct emu_result *result = plan->results; \
		     result < plan->results + plan->count; result++) \
			printf(" %12" format, value); \
		putchar('\n'); \
	} while (0)

static void print_table(const struct plan *plan)
{
	const struct emu_config *config = &plan->config;

	printf("Basis: %s. Engine %s, workload %s, cores %u, pages %u,\n"
	       "tick %s, slice %s, slots %u, seed %" PRIu64 ".\n",
	       config->engine->basis, config->engine->part.name, config->workload->part.name,
	       config->cores, config->pages, unit_format(UNIT_TIME, config->tick_ns).text,
	       unit_format(UNIT_TIME, config->slice_ns).text, config->slots, config->seed);
	if (plan->results->oversubscribed)
		puts("Oversubscribed: with more cores than CPUs, times include waiting for a CPU.");
	putchar('\n');
	PRINT_ROW("", "s", plan->policies[result - plan->results]->name);
	PRINT_ROW("operations", PRIu64, result->ops);
	PRINT_ROW("time of each, mean (us)", ".2f", result->op_ns.mean / NS_PER_US);
	PRINT_ROW("  median", ".2f", result->op_ns.p50 / NS_PER_US);
	PRINT_ROW("  99th percentile", ".2f", result->op_ns.p99 / NS_PER_US);
	PRINT_ROW("  mean, with all sweep time", ".2f", with_sweeps(result) / NS_PER_US);
	PRINT_ROW("memory held at the peak", "s",
		  unit_format(UNIT_SIZE, result->peak_held_bytes).text);
	for (int i = 0; i < EMU_COUNTERS; i++) {
		if (counters[i].label)
			PRINT_ROW(counters[i].label, PRIu64, result->count[i]);
	}
}

static void show_progress(const struct emu_config *config, uint64_t ops_done)
{
	cli_progress(config->policy->part.name, ops_done, config->ops);
}

static int run_plan(struct plan *plan)
{
	int status = EXIT_SUCCESS;

	for (unsigned i = 0; i < plan->count; i++) {
		int error;

		plan->config.policy =
			container_of(plan->policies[i], const struct emu_policy, part);
		error = emu_run(&plan->config, &plan->results[i]);
		cli_progress_end();
		if (error)
			return EXIT_FAILURE;
		if (plan->results[i].count[EMU_VIOLATIONS]) {
			os_log("the oracle caught %s in a violation", plan->policies[i]->name);
			status = EXIT_FAILURE;
		}
	}
	if (plan->json)
		cli_write_json("-", plan_to_json(plan));
	else
		print_table(plan);
	return status;
}

int command_emulate(int argc, char **argv)
{
	static const struct option options[] = {
		{ "engine", required_argument, NULL, 'e' },
		{ "policy", required_argument, NULL, 'p' },
		{ "workload", required_argument, NULL, 'w' },
		{ "cores", required_argument, NULL, 'c' },
		{ "pages", required_argument, NULL, 'P' },
		{ "ops", required_argument, NULL, 'o' },
		{ "tick", required_argument, NULL, 't' },
		{ "slice", required_argument, NULL, 'l' },
		{ "slots", required_argument, NULL, 'S' },
		{ "read-after-free", no_argument, NULL, 'r' },
		{ "seed", required_argument, NULL, 's' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct plan plan = { .config = {
				     .engine = container_of(*emu_engines, const struct emu_engine,
							    part),
				     .workload = container_of(*emu_workloads,
							      const struct emu_workload, part),
				     .pages = 1,
				     .slice_ns = 30 * NS_PER_MS,
				     .seed = 1,
				     .progress = show_progress,
			     } };

	for (int option; (option = cli_next_option(argc, argv, "", options)) != -1;) {
		if (option == 'h')
			return help();
		read_option(&plan, option);
	}
	cli_no_more_arguments(argc, argv);
	fill_defaults(&plan);
	return run_plan(&plan);
}

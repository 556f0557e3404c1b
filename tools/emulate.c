/* SPDX-License-Identifier: MIT */
/* ecotlb emulate */
#include "emulate.h"
#include "cli.h"
#include "commands.h"
#include "emu/config.h"
#include "emu/machine.h"
#include "emu/registry.h"
#include "emu/trace_file.h"
#include "output.h"
#include "parts.h"
#include "sys/features.h"
#include "util/vec.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_MACHINE "commodity-16"
#define WORKLOAD_OPTIONS "wcnKFPorLR"

static const char usage[] =
	"usage: ecotlb emulate [OPTION...] -- COMMAND [ARG...]\n"
	"       ecotlb emulate [OPTION...]\n"
	"\n"
	"Runs a command, or a built-in workload, under shootdown schemes on software TLBs, "
	"checked\n"
	"by an oracle. Each of a command's threads is a core, and it runs once for each scheme.\n"
	"\n"
	"  --engine NAME       how cores and TLBs are made (mprotect)\n"
	"  --policy NAME,...   the schemes (ecotlb for a command, and otherwise all that can "
	"run);\n"
	"                      ./mine.so is one of your own\n"
	"  --json, --csv       print that instead of a table\n"
	"  --output FILE       write the results there (stderr for a command, and otherwise "
	"stdout)\n"
	"  --machine NAME|FILE the costs for sim: commodity-16 (the default), numa-120, rdma-12,\n"
	"                      no-invpcid-12, haswell-48, skylake-8, or a machine file. On real\n"
	"                      cores, a file from 'ecotlb calibrate' prices the shootdowns\n"
	"\n"
	"  --tick TIME         between timer ticks (1ms)\n"
	"  --slice TIME        between context switches (30ms)\n"
	"  --slots N           in each core's ring (enough for a slice)\n"
	"  --tlb N             entries in each core's TLB, up to 65536 (1024)\n"
	"  --seed N            for the workload, and when each core first switches (1)\n"
	"  --kpti              the kernel has page tables of its own\n"
	"  --no-invpcid        the CPU lacks that instruction, which matters under KPTI\n"
	"  --atlb-sets N, --invtbl-sets N\n"
	"                      of ATTC's two tables (262144 and 2097152)\n"
	"\n"
	"Without a command:\n"
	"  --workload NAME     what the cores do (munmap); ./mine.so is one of your own\n"
	"  --ops N             operations for each scheme, over all cores\n"
	"  --pages N           in each mapping, up to 512\n"
	"  --footprint N       pages in swap, numa, tiering or pbzip2, from 64 to 16384\n"
	"  --read-after-free   in munmap, cores read on after the free, to show stale hits\n"
	"  --lock-step         cores take turns on a fixed schedule: counts repeat, with no times\n"
	"  --cores N           up to 256, or 1024 simulated (the machine's; at most 16 real)\n"
	"  --cores A..B[:STEP] a run for each number in the range\n"
	"  --sockets N         that share the simulated cores evenly, up to 64 (the machine's)\n"
	"  --nodes N           NUMA nodes, up to 8 (the host's, or what the workload needs)\n"
	"  --trace FILE        write each state's three phases on each core, for Perfetto\n"
	"\n"
	"  ecotlb emulate --policy pcid,ecotlb -- rg -j2 --mmap -c main /usr/include\n"
	"  ecotlb emulate --policy pcid,ecotlb --slots 64\n"
	"  ecotlb emulate --workload web --cores 8\n"
	"  ecotlb emulate --engine sim --machine numa-120 --cores 1..120 --ops 200 --csv\n";

static void list_parts(const char *title, const struct emu_label *const *parts)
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

static uint32_t read_count(const char *option, uint64_t max)
{
	return (uint32_t)cli_value(option, &(struct unit_rule){ UNIT_COUNT, 1, max });
}

static uint32_t read_power(const char *option, uint64_t max)
{
	uint32_t value = read_count(option, max);

	if (!is_power_of_two(value))
		cli_exit(EXIT_USAGE, "%s: '%s' is not a power of two", option, optarg);
	return value;
}

static uint64_t read_time(const char *option)
{
	return cli_value(option,
			 &(struct unit_rule){ UNIT_TIME, EMU_MIN_TICK_NS, EMU_MAX_TICK_NS });
}

/* False if it is not an option of the emulated machine. */
static bool read_machine_option(struct emu_config *config, int option)
{
	if (option == 'n')
		config->nodes = read_count("--nodes", EMU_MAX_NODES);
	else if (option == 'K')
		config->sockets = read_count("--sockets", EMU_MAX_SOCKETS);
	else if (option == 't')
		config->tick_ns = read_time("--tick");
	else if (option == 'l')
		config->slice_ns = read_time("--slice");
	else if (option == 'S')
		config->slots = read_power("--slots", EMU_MAX_SLOTS);
	else if (option == 'T')
		config->tlb_entries = read_power("--tlb", EMU_MAX_TLB);
	else if (option == 'A')
		config->atlb_sets = read_power("--atlb-sets", EMU_MAX_SETS);
	else if (option == 'I')
		config->invtbl_sets = read_power("--invtbl-sets", EMU_MAX_SETS);
	else if (option == 'k')
		config->kpti = true;
	else if (option == 'i')
		config->no_invpcid = true;
	else
		return false;
	return true;
}

static void read_option(struct plan *plan, int option)
{
	struct emu_config *config = &plan->config;

	if (option == 'e')
		config->engine = parts_engine(optarg);
	else if (option == 'p')
		parts_add_policies(&plan->policies, optarg);
	else if (option == 'w')
		config->workload = parts_workload(optarg);
	else if (option == 'F')
		config->footprint = (uint32_t)cli_value(
			"--footprint",
			&(struct unit_rule){ UNIT_COUNT, EMU_MIN_FOOTPRINT, EMU_MAX_FOOTPRINT });
	else if (option == 'P')
		config->pages = read_count("--pages", EMU_MAX_PAGES);
	else if (option == 'o')
		config->ops = read_count("--ops", EMU_MAX_OPS);
	else if (option == 'r')
		config->read_after_free = true;
	else if (option == 's')
		config->seed = cli_value("--seed", &(struct unit_rule){ UNIT_COUNT, 0, INT64_MAX });
	else if (option == 'L')
		config->lock_step = true;
	else if (option == 'c')
		parts_read_cores(&config->cores, &plan->last_cores, &plan->step);
	else if (option == 'v')
		plan->csv = true;
	else if (option == 'm')
		plan->machine = optarg;
	else if (option == 'R')
		plan->trace = optarg;
	else if (option == 'O')
		plan->output = optarg;
	else if (!read_machine_option(config, option))
		plan->json = true;
}

static void load_machine(struct plan *plan)
{
	bool simulated = plan->config.engine && plan->config.engine->spend;

	plan->machine = plan->machine ?: simulated ? DEFAULT_MACHINE : NULL;
	if (plan->machine && !machine_load(plan->machine, &plan->file))
		exit(EXIT_FAILURE);
	if (plan->machine && !simulated && plan->file.shootdown_ns < 0)
		cli_exit(EXIT_USAGE, "--machine: '%s' has no measured shootdown; add --engine sim",
			 plan->machine);
	plan->config.costs = &plan->file.costs;
}

/* For the most cores that will be run, which is the hardest. */
static void check_plan(struct plan *plan)
{
	struct emu_config widest, *config = &widest;
	struct emu_config_error invalid;
	bool chosen = plan->policies.count;

	emu_fill_defaults(&plan->config);
	widest = plan->config;
	widest.cores = plan->last_cores = plan->last_cores ?: widest.cores;
	for (unsigned i = 0; !chosen && emu_policies[i]; i++) {
		config->policy = (const void *)emu_policies[i];
		if (emu_config_is_valid(config, &invalid))
			plan->policies.all[plan->policies.count++] = config->policy;
	}
	if (!plan->policies.count)
		cli_exit(EXIT_USAGE, "emulate: %s", invalid.why);
	for (unsigned i = 0; i < plan->policies.count; i++) {
		config->policy = plan->policies.all[i];
		if (!emu_config_is_valid(config, &invalid))
			cli_exit(EXIT_USAGE, "emulate: %s", invalid.why);
	}
	if (plan->trace)
		cli_check_output(plan->trace);
	if (plan->output)
		cli_check_output(plan->output);
}

static void check_command(struct plan *plan, const char *workload_option)
{
	if (workload_option)
		cli_exit(EXIT_USAGE,
			 "emulate: --%s is for built-in workloads, and not for a command",
			 workload_option);
	if (plan->config.engine && !plan->config.engine->clear)
		cli_exit(EXIT_USAGE, "emulate: a command runs on the mprotect or the uffd engine");
	if (plan->config.tlb_entries && plan->config.tlb_entries < MIN_PROGRAM_TLB)
		cli_exit(EXIT_USAGE, "emulate: a command needs a --tlb of at least %d",
			 MIN_PROGRAM_TLB);
	if (!plan->policies.count)
		parts_add_policies(&plan->policies, (char[]){ "ecotlb" });
	plan->config.nodes = 1;
}

static void show_progress(const struct emu_config *config, uint64_t ops_done)
{
	cli_progress(config->policy->label.name, ops_done, config->ops);
}

static bool is_sound(const struct plan *plan, unsigned index)
{
	if (plan->results[index].count[EMU_VIOLATIONS])
		os_log("the oracle caught %s in a violation",
		       plan->policies.all[index]->label.name);
	return !plan->results[index].count[EMU_VIOLATIONS];
}

/* Returns whether the oracle passed them all. */
static bool run_schemes(struct plan *plan)
{
	bool sound = true;

	for (unsigned i = 0; i < plan->policies.count; i++) {
		int error;

		plan->config.policy = plan->policies.all[i];
		error = emu_execute(&plan->config, &plan->results[i]);
		cli_progress_end();
		if (error)
			exit(EXIT_FAILURE);
		sound &= is_sound(plan, i);
	}
	return sound;
}

/* Adds the results for one number of cores to the output, or to `*json`. */
static void add_results(FILE *out, const struct plan *plan, json_t **json, bool first)
{
	if (plan->json) {
		json_t *more = plan_to_json(plan);

		if (*json)
			json_array_extend(json_object_get(*json, "results"),
					  json_object_get(more, "results"));
		*json = *json ?: json_incref(more);
		json_decref(more);
	} else if (plan->csv) {
		plan_print_csv(out, plan, first);
	} else {
		fputs(first ? "" : "\n", out);
		plan_print(out, plan);
	}
}

static int run_workload(FILE *out, struct plan *plan)
{
	int status = EXIT_SUCCESS;
	json_t *json = NULL;
	struct cli_buffer trace;

	if (plan->trace)
		plan->config.trace = must_have(emu_trace_begin(cli_buffer_begin(&trace)));
	for (bool first = true; plan->config.cores <= plan->last_cores;
	     plan->config.cores += plan->step, first = false) {
		status = run_schemes(plan) ? status : EXIT_FAILURE;
		add_results(out, plan, &json, first);
	}
	if (json)
		cli_print_json(out, json);
	if (plan->trace) {
		emu_trace_end(plan->config.trace);
		cli_buffer_end(&trace, plan->trace);
	}
	return status;
}

/* Returns the first status that is not 0, as from wait(). Only whole runs have results. */
static int run_command(FILE *out, struct plan *plan)
{
	off_t input = lseek(STDIN_FILENO, 0, SEEK_CUR);
	struct child child = { 0 };
	json_t *json = NULL;
	unsigned done = 0;
	struct stat file;
	int status = 0;

	program_check(plan);
	if (plan->policies.count > 1 && !fstat(STDIN_FILENO, &file) &&
	    (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)))
		os_log("standard input is a pipe, so a later run gets only what the earlier ones "
		       "leave; "
		       "if the command reads it, give it a file");
	for (plan->config.cores = 1; done < plan->policies.count && !child.interrupted; done++) {
		/* So that each run reads the same, if that is a file. */
		if (input >= 0)
			lseek(STDIN_FILENO, input, SEEK_SET);
		plan->config.policy = plan->policies.all[done];
		if (!program_run(plan, done, &child)) {
			status = child.status ?: W_EXITCODE(EXIT_FAILURE, 0);
			break;
		}
		plan->config.cores = max_u64(plan->config.cores, plan->reports[done]->cores);
		if (!is_sound(plan, done))
			child.status = child.status ?: W_EXITCODE(EXIT_FAILURE, 0);
		status = status ?: child.status;
	}
	plan->policies.count = done;
	if (done)
		add_results(out, plan, &json, true);
	if (json)
		cli_print_json(out, json);
	return status;
}

static int run_plan(struct plan *plan)
{
	struct cli_buffer buffer;
	FILE *out = plan->output ? cli_buffer_begin(&buffer) : plan->command ? stderr : stdout;
	int status =
		plan->command ? run_command(out, plan) : W_EXITCODE(run_workload(out, plan), 0);

	if (plan->output)
		cli_buffer_end(&buffer, plan->policies.count ? plan->output : NULL);
	return child_propagate_status(&(struct child){ .status = status });
}

int command_emulate(int argc, char **argv)
{
	static const struct option options[] = {
		{ "engine", required_argument, NULL, 'e' },
		{ "policy", required_argument, NULL, 'p' },
		{ "workload", required_argument, NULL, 'w' },
		{ "cores", required_argument, NULL, 'c' },
		{ "nodes", required_argument, NULL, 'n' },
		{ "sockets", required_argument, NULL, 'K' },
		{ "footprint", required_argument, NULL, 'F' },
		{ "pages", required_argument, NULL, 'P' },
		{ "ops", required_argument, NULL, 'o' },
		{ "tick", required_argument, NULL, 't' },
		{ "slice", required_argument, NULL, 'l' },
		{ "slots", required_argument, NULL, 'S' },
		{ "tlb", required_argument, NULL, 'T' },
		{ "atlb-sets", required_argument, NULL, 'A' },
		{ "invtbl-sets", required_argument, NULL, 'I' },
		{ "kpti", no_argument, NULL, 'k' },
		{ "no-invpcid", no_argument, NULL, 'i' },
		{ "read-after-free", no_argument, NULL, 'r' },
		{ "lock-step", no_argument, NULL, 'L' },
		{ "seed", required_argument, NULL, 's' },
		{ "machine", required_argument, NULL, 'm' },
		{ "trace", required_argument, NULL, 'R' },
		{ "output", required_argument, NULL, 'O' },
		{ "json", no_argument, NULL, 'j' },
		{ "csv", no_argument, NULL, 'v' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	static struct plan plan = { .config = { .seed = 1, .progress = show_progress }, .step = 1 };
	const char *workload_option = NULL;

	for (int option; (option = cli_next_option(argc, argv, "", options)) != -1;) {
		if (option == 'h')
			return help();
		read_option(&plan, option);
		for (const struct option *known = options; known->name; known++) {
			if (known->val == option && strchr(WORKLOAD_OPTIONS, option))
				workload_option = known->name;
		}
	}
	if (!strcmp(argv[optind - 1], "--")) {
		if (optind == argc)
			cli_exit(EXIT_USAGE, "emulate: no command follows '--'");
		plan.command = argv + optind;
		check_command(&plan, workload_option);
	} else if (optind < argc) {
		cli_exit(EXIT_USAGE,
			 "emulate: unexpected argument '%s'; a command comes after '--'",
			 argv[optind]);
	}
	os_features_init();
	load_machine(&plan);
	check_plan(&plan);
	return run_plan(&plan);
}

/* SPDX-License-Identifier: MIT */
/* ecotlb predict */
#include "cli.h"
#include "commands.h"
#include "compare/outcomes.h"
#include "input.h"
#include "output.h"
#include "parts.h"

static const char usage[] =
	"usage: ecotlb predict [OPTION...] [FILE]\n"
	"\n"
	"Simulates a program from 'ecotlb record --replay' under each shootdown scheme.\n"
	"FILE is " DEFAULT_RECORDING " unless given; - is standard input. Needs no privilege.\n"
	"\n"
	"  --machine NAME|FILE the costs, as for 'ecotlb emulate' (the recorded machine's)\n"
	"  --cores N           at most as many as were recorded (the machine's)\n"
	"  --cores A..B[:STEP] a curve, with a point for each number in the range\n"
	"  --extrapolate       allow up to 1024 cores, on copies of the threads; this is "
	"unconfirmed\n"
	"  --sockets N         that share the cores evenly, up to 64 (the machine's)\n"
	"  --policy NAME,...   the schemes to set beside linux (all); ./mine.so is one of your "
	"own\n"
	"  --json              print that instead of tables\n"
	"  --html FILE         also write a page with charts\n"
	"\n"
	"  ecotlb record --replay -- rg --mmap needle src/\n"
	"  ecotlb predict --extrapolate --cores 8..64:8 --html curve.html\n";

static void show_progress(uint64_t done, uint64_t total)
{
	cli_progress("simulating", done, total);
}

static void write_results(const struct prediction *prediction, bool json, const char *page)
{
	struct cli_buffer buffer;

	if (page) {
		outcomes_show(&(struct document){ .out = cli_buffer_begin(&buffer), .html = true },
			      prediction);
		cli_buffer_end(&buffer, page);
	}
	if (json)
		cli_write_json("-", outcomes_to_json(prediction));
	else if (!page || strcmp(page, "-") != 0)
		outcomes_show(&(struct document){ .out = stdout }, prediction);
}

int command_predict(int argc, char **argv)
{
	static const struct option options[] = {
		{ "machine", required_argument, NULL, 'm' },
		{ "cores", required_argument, NULL, 'c' },
		{ "extrapolate", no_argument, NULL, 'x' },
		{ "sockets", required_argument, NULL, 's' },
		{ "policy", required_argument, NULL, 'p' },
		{ "json", no_argument, NULL, 'j' },
		{ "html", required_argument, NULL, 'H' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	static const struct unit_rule sockets = { UNIT_COUNT, 1, EMU_MAX_SOCKETS };
	struct prediction prediction = { .progress = show_progress };
	const char *page = NULL, *path, *refusal;
	struct recording *recording;
	bool json = false, good;

	for (int option; (option = cli_next_option(argc, argv, "*", options)) != -1;) {
		if (option == 'm')
			prediction.machine = optarg;
		else if (option == 'c')
			parts_read_cores(&prediction.cores, &prediction.last_cores,
					 &prediction.step);
		else if (option == 'x')
			prediction.extrapolate = true;
		else if (option == 's')
			prediction.sockets = (uint32_t)cli_value("--sockets", &sockets);
		else if (option == 'p')
			parts_add_policies(&prediction.policies, optarg);
		else if (option == 'j')
			json = true;
		else if (option == 'H')
			page = optarg;
		else
			return fputs(usage, stdout) < 0;
	}
	path = optind < argc ? argv[optind++] : DEFAULT_RECORDING;
	cli_no_more_arguments(argc, argv);
	if (prediction.policies.count == EMU_MAX_POLICIES)
		cli_exit(EXIT_USAGE, "--policy: more than %d schemes", EMU_MAX_POLICIES - 1);
	if (page && json && !strcmp(page, "-"))
		cli_exit(EXIT_USAGE,
			 "predict: --json and --html - would share the standard output");
	if (page)
		cli_check_output(page);
	prediction.recording = recording = cli_read_recording(*argv, path, page ?: "-");
	refusal = prediction_refusal(recording);
	if (refusal)
		cli_exit(EXIT_FAILURE, "cannot replay '%s': %s", path, refusal);
	good = prediction_run(&prediction);
	cli_progress_end();
	if (good)
		write_results(&prediction, json, page);
	if (good && !prediction_is_trusted(&prediction)) {
		os_log("cannot predict '%s': its replay differs from it by more than %.0f%%", path,
		       100 * CHECK_TOLERANCE);
		good = false;
	}
	prediction_free(&prediction);
	recording_free(recording);
	return !good;
}

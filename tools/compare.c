/* SPDX-License-Identifier: MIT */
/* ecotlb compare */
#include "compare/compare.h"
#include "compare/results.h"

#include "cli.h"
#include "commands.h"
#include "measure.h"
#include "output.h"
#include "parts.h"
#include "sys/input.h"
#include "util/string_table.h"

#define MAX_FIGURES (64 * KIB)

static const char usage[] =
	"usage: ecotlb compare [OPTION...]\n"
	"\n"
	"Simulates the papers' experiments, and prints each published result beside ours.\n"
	"Where the real library does the same job, it is measured too. That starts Apache and\n"
	"Memcached on loopback, if they are installed. Apache and pbzip2 are also emulated.\n"
	"\n"
	"  --json              print JSON instead of a table\n"
	"  --html FILE         also write one page, with curves by cores and by pages\n"
	"  --no-measure        only simulate, which always gives the same bytes\n"
	"  --machines FOLDER   take commodity-16.json and the other machine files from there\n"
	"  --figures FILE      only these results, as CSV of id,paper,place,value,unit\n"
	"  --policy NAME,...   also run each row with these schemes; ./mine.so is one of your own\n"
	"  --workload NAME     also run each row with this workload, which may be a file too\n";

static char *read_figures(const char *path)
{
	size_t length;
	char *text = read_whole_file(path, MAX_FIGURES, &length);

	if (!text)
		cli_exit(EXIT_FAILURE, "cannot read '%s': %s", path,
			 errno == EFBIG ? "it is over the limit of 64 KiB" : strerror(errno));
	if (strlen(text) != length)
		cli_exit(EXIT_FAILURE,
			 "cannot read '%s': it holds a NUL byte; save it as UTF-8 CSV", path);
	return text;
}

static void write_page(const char *path, struct comparison *comparison)
{
	struct cli_buffer buffer;
	struct document doc = { .out = cli_buffer_begin(&buffer), .html = true };

	comparison_show(&doc, comparison);
	cli_buffer_end(&buffer, comparison->failed ? NULL : path);
}

int command_compare(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "html", required_argument, NULL, 'H' },
		{ "no-measure", no_argument, NULL, 'n' },
		{ "machines", required_argument, NULL, 'm' },
		{ "figures", required_argument, NULL, 'f' },
		{ "policy", required_argument, NULL, 'p' },
		{ "workload", required_argument, NULL, 'w' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct comparison comparison = { .progress = cli_progress, .measure = measure_job };
	const char *page = NULL, *table = NULL;
	char *figures;
	bool json = false;

	for (int option; (option = cli_next_option(argc, argv, "", options)) != -1;) {
		if (option == 'j')
			json = true;
		else if (option == 'H')
			page = optarg;
		else if (option == 'n')
			comparison.measure = NULL;
		else if (option == 'm')
			comparison.machines = optarg;
		else if (option == 'f')
			table = optarg;
		else if (option == 'p')
			parts_add_policies(&comparison.policies, optarg);
		else if (option == 'w')
			comparison.workload = parts_workload(optarg);
		else
			return fputs(usage, stdout) < 0;
	}
	cli_no_more_arguments(argc, argv);
	if (page)
		cli_check_output(page);
	figures = table ? read_figures(table) : NULL;
	comparison_run(&comparison, figures);
	free(figures);
	if (page)
		write_page(page, &comparison);
	cli_progress_end();
	if (!comparison.failed && json)
		cli_write_json("-", comparison_to_json(&comparison));
	else if (!comparison.failed)
		comparison_show(&(struct document){ .out = stdout }, &comparison);
	comparison_free(&comparison);
	return comparison.failed;
}

/* SPDX-License-Identifier: MIT */
/* ecotlb compare */
#include "compare/compare.h"

#include "cli.h"

#define MAX_FIGURES (64 * KIB)

static const char usage[] =
	"usage: ecotlb compare [OPTION...]\n"
	"\n"
	"Simulates the papers' experiments, and prints each published result beside ours.\n"
	"\n"
	"  --json              print JSON instead of a table\n"
	"  --html FILE         also write one page, with curves by cores and by pages\n"
	"  --machines FOLDER   take commodity-16.json and the other machine files from there\n"
	"  --figures FILE      only these results, as CSV of id,paper,place,value,unit\n";

static void show_progress(unsigned done, unsigned total)
{
	cli_progress("simulating", done, total);
}

static const char *read_figures(const char *path)
{
	static char text[MAX_FIGURES + 1];
	FILE *file = fopen(path, "re");

	if (!file)
		cli_exit(EXIT_FAILURE, "cannot read '%s': %s", path, strerror(errno));
	if (fread(text, 1, MAX_FIGURES, file) == MAX_FIGURES)
		cli_exit(EXIT_FAILURE, "cannot read '%s': it is over the limit of 64 KiB", path);
	fclose(file);
	return text;
}

static void write_page(const char *path, struct comparison *comparison)
{
	char *text = NULL;
	size_t size = 0;
	struct sheet sheet = { .out = must_have(open_memstream(&text, &size)), .html = true };

	comparison_show(&sheet, comparison);
	fclose(sheet.out);
	if (!comparison->failed)
		cli_write_text(path, text);
	free(text);
}

int command_compare(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "html", required_argument, NULL, 'H' },
		{ "machines", required_argument, NULL, 'm' },
		{ "figures", required_argument, NULL, 'f' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct comparison comparison = { .progress = show_progress };
	const char *page = NULL, *figures = NULL;
	bool json = false;

	for (int option; (option = cli_next_option(argc, argv, "", options)) != -1;) {
		if (option == 'j')
			json = true;
		else if (option == 'H')
			page = optarg;
		else if (option == 'm')
			comparison.machines = optarg;
		else if (option == 'f')
			figures = read_figures(optarg);
		else
			return fputs(usage, stdout) < 0;
	}
	cli_no_more_arguments(argc, argv);
	if (page)
		cli_check_output(page);
	comparison_run(&comparison, figures);
	if (page)
		write_page(page, &comparison);
	cli_progress_end();
	if (!comparison.failed && json)
		cli_write_json("-", comparison_to_json(&comparison));
	else if (!comparison.failed)
		comparison_show(&(struct sheet){ .out = stdout }, &comparison);
	comparison_free(&comparison);
	return comparison.failed;
}

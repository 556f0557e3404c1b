/* SPDX-License-Identifier: MIT */
/* ecotlb run. With nothing to report it becomes the command; otherwise it waits as its parent. */
#include "child.h"
#include "cli.h"
#include "os/output.h"
#include "preload/settings.h"
#include "preload/tally.h"

#include <limits.h>
#include <unistd.h>

static const char usage[] =
	"usage: ecotlb run [OPTION...] -- COMMAND [ARG...]\n"
	"\n"
	"Runs a program whose munmap calls are deferred, then reused or released in batches.\n"
	"\n"
	"  --stats        print counts at the end, summed over child processes\n"
	"  --json FILE    write them as JSON; - is standard output\n"
	"  --hold SIZE    the most freed memory that a process may hold (64M)\n"
	"  --epoch TIME   the longest that it may hold it (30ms)\n"
	"  --no-reuse     only batch: never hand a freed range to a later mmap\n"
	"  --madvise      zero in place for MADV_DONTNEED and skip MADV_FREE, up to --hold\n"
	"  --minimal-syscalls\n"
	"                 for a seccomp filter: make only calls that any threaded program does\n"
	"\n"
	"Each option is also a variable: ECOTLB_STATS=1, ECOTLB_HOLD=16M and so on.\n"
	"\n"
	"  ecotlb run --stats -- rg --mmap needle src/\n";

struct report {
	bool stats;
	const char *json;
};

static void set_variable(const char *name, const char *value)
{
	if (setenv(name, value, 1))
		cli_exit(EXIT_FAILURE, "cannot set %s: %s", name, strerror(errno));
}

static void set_from_option(enum setting_id id, const char *option)
{
	cli_value(option, &settings[id].rule);
	set_variable(settings[id].variable, optarg);
}

/* Returns false after --help. */
static bool read_options(int argc, char **argv, struct report *report)
{
	static const struct option options[] = {
		{ "stats", no_argument, NULL, 's' },
		{ "json", required_argument, NULL, 'j' },
		{ "hold", required_argument, NULL, 'H' },
		{ "epoch", required_argument, NULL, 'e' },
		{ "no-reuse", no_argument, NULL, 'n' },
		{ "minimal-syscalls", no_argument, NULL, 'm' },
		{ "madvise", no_argument, NULL, 'a' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	for (int option; (option = cli_next_option(argc, argv, "", options)) != -1;) {
		if (option == 's')
			set_variable(settings[SETTING_STATS].variable, "1");
		else if (option == 'j')
			report->json = optarg;
		else if (option == 'H')
			set_from_option(SETTING_HOLD, "--hold");
		else if (option == 'e')
			set_from_option(SETTING_EPOCH, "--epoch");
		else if (option == 'n')
			set_variable(settings[SETTING_NO_REUSE].variable, "1");
		else if (option == 'a')
			set_variable(settings[SETTING_MADVISE].variable, "1");
		else if (option == 'm')
			set_variable(settings[SETTING_MINIMAL_SYSCALLS].variable, "1");
		else
			return false;
	}
	if (report->json && !strncmp(report->json, "--", 2))
		cli_exit(EXIT_USAGE, "run: --json needs a value");
	if (optind == argc)
		cli_exit(EXIT_USAGE, "run: no command given; as in 'ecotlb run -- COMMAND'");
	if (report->json)
		cli_check_output(report->json);
	return true;
}

/* Warns here, once, and not in every process of the command. Reporting is ours alone. */
static void read_variables(struct report *report)
{
	const char *json = getenv(JSON_VARIABLE);
	uint64_t values[SETTINGS];

	for (int id = 0; id < SETTINGS; id++) {
		if (!setting_read(id, &values[id]) || id == SETTING_STATS)
			unsetenv(settings[id].variable);
	}
	report->stats = values[SETTING_STATS];
	if (!report->json && json && *json) {
		int error = os_check_output(json);

		if (error)
			os_log(JSON_VARIABLE ": cannot write '%s': %s; writing no file", json,
			       strerror(-error));
		else
			report->json = json;
	}
	unsetenv(JSON_VARIABLE);
}

static void prepend(const char *variable, const char *value)
{
	const char *old = getenv(variable) ?: "";
	char *joined;

	if (asprintf(&joined, "%s%s%s", value, *old ? ":" : "", old) < 0)
		cli_exit(EXIT_FAILURE, "out of memory");
	set_variable(variable, joined);
	free(joined);
}

/* The library goes first, so that it sees the calls of other preloads. */
static void add_preload(void)
{
	char path[PATH_MAX];
	int error = cli_find_part(PRELOAD_NAME, path);

	if (error)
		cli_exit(EXIT_FAILURE, "cannot read " PRELOAD_NAME ": %s", strerror(-error));
	if (strchr(path, ':'))
		cli_exit(EXIT_FAILURE, "cannot preload '%s': the path has a colon in it", path);
	if (!strchr(path, ' ')) {
		prepend("LD_PRELOAD", path);
		return;
	}
	/* LD_PRELOAD splits at spaces, and the search path does not. */
	*strrchr(path, '/') = '\0';
	prepend("LD_LIBRARY_PATH", path);
	prepend("LD_PRELOAD", PRELOAD_NAME);
}

static int run_and_report(char **command, const struct report *report, struct tally *tally)
{
	char json[TALLY_JSON_SIZE];
	struct child child;
	int error = 0;

	set_variable(TALLY_VARIABLE, tally->name);
	child = child_start(command, NULL, NULL);
	child_wait(&child);
	if (report->stats)
		tally_print(tally);
	if (report->json) {
		tally_format_json(tally, json);
		error = os_write_output(report->json, json);
	}
	if (error)
		os_log("cannot write '%s': %s", report->json, strerror(-error));
	return child_imitate(&child) ?: error != 0;
}

int command_run(int argc, char **argv)
{
	struct report report = { 0 };
	struct tally *tally;

	if (!read_options(argc, argv, &report))
		return fputs(usage, stdout) < 0;
	read_variables(&report);
	add_preload();
	if (!report.stats && !report.json) {
		execvp(argv[optind], argv + optind);
		exit_not_started(argv[optind], errno);
	}
	tally = tally_create();
	if (!tally)
		cli_exit(EXIT_FAILURE, "cannot keep counts: shmget: %s", strerror(errno));
	return run_and_report(argv + optind, &report, tally);
}

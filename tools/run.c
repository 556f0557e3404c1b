/* SPDX-License-Identifier: MIT */
/* ecotlb run. With nothing to report or clean up it becomes the command; otherwise it waits as its
 * parent. */
#include "child.h"
#include "cli.h"
#include "commands.h"
#include "intercept/far_settings.h"
#include "intercept/tally.h"
#include "replicas/replicas.h"
#include "sys/features.h"
#include "sys/output.h"

#include <limits.h>
#include <unistd.h>

static const char usage[] =
	"usage: ecotlb run [OPTION...] -- COMMAND [ARG...]\n"
	"\n"
	"Runs a program whose munmap calls and large frees are deferred. The memory is then\n"
	"reused, or released in batches.\n"
	"\n"
	"  --stats        print counts at the end, summed over child processes\n"
	"  --json FILE    write them as JSON; - is standard output\n"
	"  --files        also defer read-only file mappings, whose files then stay open longer\n"
	"  --hold SIZE    the most freed memory that a process may hold; by default 32M, plus\n"
	"                 what it has lately freed and asked for again\n"
	"  --epoch TIME   the longest that it may hold it (30ms; 1s for a block of malloc's)\n"
	"  --no-reuse     only batch: hold no block, and never hand a freed range to an mmap\n"
	"  --madvise      zero in place for MADV_DONTNEED and skip MADV_FREE, up to --hold (56M)\n"
	"  --minimal-syscalls\n"
	"                 for a seccomp filter: make only calls that any threaded program does\n"
	"\n"
	"With far memory, its mappings and blocks of 1 MiB and up are paged to a store:\n"
	"\n"
	"  --far URI      an NBD URI, or file:PATH for a new file or a folder to make one in;\n"
	"                 given more than once, each NBD server keeps a copy of every page\n"
	"  --local SIZE   how much of them may be in memory; auto is 3/4 of the cgroup's limit\n"
	"  --evict HOW    lazy, or a baseline to compare it with: sync, pipelined or batched\n"
	"  --far-epoch TIME\n"
	"                 how long a page has to be rescued from eviction (1ms)\n"
	"  --deadline TIME\n"
	"                 the longest wait for a page, before SIGBUS (10s)\n"
	"\n"
	"Each option is also a variable: ECOTLB_STATS=1, ECOTLB_HOLD=16M and so on.\n"
	"\n"
	"  ecotlb run --stats --files -- rg --mmap needle src/\n"
	"  ecotlb run --far nbd://memory-host --local 4G -- memcached -m 8192\n";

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

/* Several stores go into the variable with spaces between them. */
static void add_store(const char *name)
{
	static char *list;
	char *first = list;

	if (first && (pager_store_is_file(first) || strchr(name, ' ')))
		cli_exit(EXIT_USAGE, "--far: replicas must be NBD URIs, and '%.200s' is not one",
			 pager_store_is_file(first) ? first : name);
	if (asprintf(&list, "%s%s%s", first ?: "", first ? " " : "", name) < 0)
		cli_exit(EXIT_FAILURE, "out of memory");
	set_variable(FAR_VARIABLE, list);
	free(first);
}

static void set_option(int option)
{
	if (option == 's')
		set_variable(settings[SETTING_STATS].variable, "1");
	else if (option == 'H')
		set_from_option(SETTING_HOLD, "--hold");
	else if (option == 'e')
		set_from_option(SETTING_EPOCH, "--epoch");
	else if (option == 'n')
		set_variable(settings[SETTING_NO_REUSE].variable, "1");
	else if (option == 'F')
		set_variable(settings[SETTING_FILES].variable, "1");
	else if (option == 'a')
		set_variable(settings[SETTING_MADVISE].variable, "1");
	else if (option == 'm')
		set_variable(settings[SETTING_MINIMAL_SYSCALLS].variable, "1");
	else if (option == 'f')
		add_store(optarg);
	else if (option == 'l' && !strcmp(optarg, LOCAL_AUTO))
		set_variable(settings[SETTING_LOCAL].variable, optarg);
	else if (option == 'l')
		set_from_option(SETTING_LOCAL, "--local");
	else if (option == 'E')
		set_from_option(SETTING_FAR_EPOCH, "--far-epoch");
	else if (option == 'd')
		set_from_option(SETTING_DEADLINE, "--deadline");
	else if (far_evict_named(optarg) >= 0)
		set_variable(EVICT_VARIABLE, optarg);
	else
		cli_exit(EXIT_USAGE, "--evict: '%.64s' is not " EVICT_NAMES, optarg);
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
		{ "files", no_argument, NULL, 'F' },
		{ "madvise", no_argument, NULL, 'a' },
		{ "far", required_argument, NULL, 'f' },
		{ "local", required_argument, NULL, 'l' },
		{ "evict", required_argument, NULL, 'v' },
		{ "far-epoch", required_argument, NULL, 'E' },
		{ "deadline", required_argument, NULL, 'd' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	bool needs_store = false;

	for (int option; (option = cli_next_option(argc, argv, "", options)) != -1;) {
		if (option == 'h')
			return false;
		if (option == 'j')
			report->json = optarg;
		else
			set_option(option);
		needs_store |= strchr("flvEd", option) != NULL;
	}
	if (needs_store && !far_store_name())
		cli_exit(EXIT_USAGE, "run: far memory needs a store: --far URI");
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

	for (int id = 0; id < SETTING_LOCAL; id++) {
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
static void add_preload(const char *name)
{
	char path[PATH_MAX];
	int error = cli_find_file(name, path);

	if (error)
		cli_exit(EXIT_FAILURE, "cannot read %s: %s", name, strerror(-error));
	if (strchr(path, ':'))
		cli_exit(EXIT_FAILURE, "cannot preload '%s': the path has a colon in it", path);
	if (!strchr(path, ' ')) {
		prepend("LD_PRELOAD", path);
		return;
	}
	/* LD_PRELOAD splits at spaces, and the search path does not. */
	*strrchr(path, '/') = '\0';
	prepend("LD_LIBRARY_PATH", path);
	prepend("LD_PRELOAD", name);
}

/* Returns whether the store needs this process to stay. */
static bool check_far(struct far_settings *far)
{
	struct far_reason why;
	int error = far_settings_read(far, &why);
	bool has_replicas = !error && far_has_replicas(far);

	if (has_replicas)
		snprintf(far->store, sizeof(far->store), "%s",
			 replicas_start(far->store, &far->config));
	error = error ?: pager_prepare(far->store, &why);
	if (error)
		cli_exit(error == -ENOTSUP ? EXIT_FAILURE : EXIT_USAGE, "%s", why.text);
	if (!os_features_init())
		unsetenv(FEATURES_VARIABLE);
	if (far_settings_check(far, &why))
		cli_exit(EXIT_FAILURE, "%s", why.text);
	return has_replicas || far_is_file(far);
}

static int run_and_report(char **command, const struct report *report, struct tally *tally,
			  const struct far_settings *far)
{
	char json[TALLY_JSON_SIZE];
	struct child child;
	int error = 0;

	set_variable(TALLY_VARIABLE, tally->name);
	child = child_start(command, NULL, NULL);
	child_wait(&child);
	far_settings_clean_up(far);
	replicas_stop();
	if (report->stats)
		tally_print(tally);
	if (report->json) {
		tally_format_json(tally, json);
		error = os_write_output(report->json, json);
	}
	if (error)
		os_log("cannot write '%s': %s", report->json, strerror(-error));
	return child_propagate_status(&child) ?: error != 0;
}

int command_run(int argc, char **argv)
{
	struct report report = { 0 };
	static struct far_settings far;
	struct tally *tally;
	bool has_own_store;

	if (!read_options(argc, argv, &report))
		return fputs(usage, stdout) < 0;
	read_variables(&report);
	has_own_store = far_store_name() && check_far(&far);
	add_preload(far_store_name() ? FAR_PRELOAD_NAME : PRELOAD_NAME);
	/* For a child that has options of its own, which hide the library's. */
	prepend("ASAN_OPTIONS", ASAN_ANY_ORDER);
	if (!report.stats && !report.json && !has_own_store) {
		execvp(argv[optind], argv + optind);
		exit_not_started(argv[optind], errno);
	}
	tally = tally_create();
	if (!tally)
		cli_exit(EXIT_FAILURE, "cannot keep counts: shmget: %s", strerror(errno));
	return run_and_report(argv + optind, &report, tally, &far);
}

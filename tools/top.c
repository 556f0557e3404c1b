/* SPDX-License-Identifier: MIT */
/* ecotlb top */
#include "commands.h"
#include "profile/exporter.h"
#include "profile/report/json.h"
#include "profile/report/tasks.h"
#include "scope.h"
#include "screen.h"
#include "sys/call.h"
#include "sys/clock.h"

#include <unistd.h>

/* Unless a script has asked for an interval, the first is short. */
#define FIRST_INTERVAL_NS (400 * NS_PER_MS)
#define KEY_CHECK_NS (200 * NS_PER_MS)

static const char usage[] =
	"usage: ecotlb top [OPTION...] [INTERVAL [COUNT]]\n"
	"\n"
	"Shows who spends time in freeing calls, page faults and TLB shootdowns, every INTERVAL\n"
	"seconds (1). "
	"Off a terminal it prints plain tables.\nNeeds root, or CAP_BPF and CAP_PERFMON.\n"
	"\n" SCOPE_USAGE "  -t, --threads       by thread, not by process\n"
	"  --by-cgroup         by cgroup\n"
	"  --sort NAME         total (the default), frees, faults, sender, victims, requests,\n"
	"                      interrupts, received, pages or full\n"
	"  --plain             plain tables even on a terminal\n"
	"  --json              one line of JSON for each interval\n"
	"  --prometheus ADDR   serve /metrics at [HOST:]PORT, and print no tables; the host is\n"
	"                      127.0.0.1 unless given\n"
	"\n"
	"  ecotlb top --cpu 3 --threads\n"
	"  ecotlb top --json 5 12\n";

enum {
	FD_SIGNALS,
	FD_PROCESS,
	FD_KEYS,
	FD_HTTP,
	FDS
};

struct top {
	struct scope scope;
	struct view view;
	uint64_t interval, count;
	bool json, plain, on_screen;
	struct address address;
	struct MHD_Daemon *http;
	struct metrics *metrics;
	struct profiler *profiler;
	struct summary last;
	struct pollfd fds[FDS];
};

static enum measure measure_named(const char *name)
{
	for (int measure = 0; measure < MEASURES; measure++) {
		if (!strcmp(name, measure_names[measure]))
			return measure;
	}
	cli_exit(EXIT_USAGE, "--sort: no column is called '%.64s'; see 'ecotlb top --help'", name);
}

static void read_interval(int argc, char **argv, struct top *top)
{
	static const struct unit_rule interval = { UNIT_TIME, 50 * NS_PER_MS, 86400 * NS_PER_S },
				      count = { UNIT_COUNT, 1, INT64_MAX };
	char seconds[32];

	if (optind < argc) {
		optarg = argv[optind++];
		snprintf(seconds, sizeof(seconds), "%.30ss", optarg);
		if (!optarg[strspn(optarg, "0123456789.")])
			optarg = seconds;
		top->interval = cli_value("the interval", &interval);
	}
	if (optind < argc) {
		optarg = argv[optind++];
		top->count = cli_value("the count", &count);
	}
	cli_no_more_arguments(argc, argv);
}

/* Returns false after --help. */
static bool read_options(int argc, char **argv, struct top *top)
{
	static const struct option options[] = {
		SCOPE_OPTIONS,
		{ "threads", no_argument, NULL, 't' },
		{ "by-cgroup", no_argument, NULL, 'g' },
		{ "sort", required_argument, NULL, 's' },
		{ "plain", no_argument, NULL, 'b' },
		{ "json", no_argument, NULL, 'j' },
		{ "prometheus", required_argument, NULL, 'P' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	for (int option;
	     (option = cli_next_option(argc, argv, "*t" SCOPE_LETTERS, options)) != -1;) {
		if (option == 't' || option == 'g')
			top->view.grouping = option == 't' ? BY_THREAD : BY_CGROUP;
		else if (option == 's')
			top->view.sort = measure_named(optarg);
		else if (option == 'b')
			top->plain = true;
		else if (option == 'j')
			top->json = true;
		else if (option == 'P' && !address_parse(optarg, &top->address))
			cli_exit(EXIT_USAGE, "--prometheus: '%.64s' is not [HOST:]PORT", optarg);
		else if (option != 'P' && !scope_option(&top->scope, option))
			return false;
	}
	read_interval(argc, argv, top);
	return true;
}

static void start_serving(struct top *top)
{
	const char *why, *host = top->address.host;
	bool brackets = strchr(host, ':');

	top->metrics = metrics_new();
	top->http = exporter_start(&top->address, top->metrics, &why);
	if (!top->http)
		cli_exit(EXIT_FAILURE, "cannot listen on %s, port %s: %s", host, top->address.port,
			 why);
	top->fds[FD_HTTP] = (struct pollfd){ exporter_descriptor(top->http), POLLIN, 0 };
	os_log("serving http://%s%s%s:%s/metrics", brackets ? "[" : "", host, brackets ? "]" : "",
	       top->address.port);
}

static void forget_last(struct top *top)
{
	if (top->last.recording)
		summary_free(&top->last);
	recording_free(top->last.recording);
}

static void show_interval(struct top *top)
{
	struct recording *recording = profiler_take(top->profiler);

	forget_last(top);
	recording->about.scope = string_table_add(&recording->strings, scope_text(&top->scope));
	top->last = summary_of(recording);
	if (top->metrics)
		metrics_add(top->metrics, recording);
	if (top->on_screen) {
		screen_draw(&top->last, &top->view);
	} else if (top->json) {
		sort_tasks(&top->last, top->view.sort);
		print_json(stdout, overview_json(&top->last), true);
	} else if (top->plain || !top->http) {
		view_print(&top->last, &top->view);
		putchar('\n');
	}
	fflush(stdout);
}

/* Returns false if it is time to end. */
static bool wait_until(struct top *top, uint64_t deadline)
{
	for (uint64_t now; (now = os_now_ns()) < deadline;) {
		bool ready;

		ready = profiler_wait(top->profiler, top->fds, top->http ? FDS : FD_HTTP,
				      min_u64(deadline, now + KEY_CHECK_NS));
		if (ready && (top->fds[FD_SIGNALS].revents || top->fds[FD_PROCESS].revents ||
			      top->fds[FD_KEYS].revents & (POLLHUP | POLLERR)))
			return false;
		if (top->http)
			exporter_serve(top->http);
		/* A change of size comes as a key too, with nothing to poll. */
		if (top->on_screen && !screen_keys(&top->view))
			return false;
		if (top->on_screen && top->last.recording)
			screen_draw(&top->last, &top->view);
	}
	return true;
}

int command_top(int argc, char **argv)
{
	struct top top = { .view.map = true, .count = UINT64_MAX };
	uint64_t deadline;

	if (!read_options(argc, argv, &top))
		return fputs(usage, stdout) < 0;
	top.fds[FD_SIGNALS] = (struct pollfd){ catch_ending_signals(), POLLIN, 0 };
	top.profiler = scope_start(&top.scope);
	if (profiler_tracer(top.profiler)->silent)
		cli_exit(EXIT_FAILURE, "the counts are unavailable: %s",
			 profiler_tracer(top.profiler)->silent);
	if (*top.address.port)
		start_serving(&top);
	/* With a count, the last screen would be gone as soon as it was drawn. */
	top.on_screen = !top.json && !top.plain && !top.http && top.count == UINT64_MAX &&
			isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && screen_open();
	top.fds[FD_PROCESS] =
		(struct pollfd){ top.scope.trace.pid ? top.scope.pid_fd : -1, POLLIN, 0 };
	top.fds[FD_KEYS] = (struct pollfd){ top.on_screen ? STDIN_FILENO : -1, POLLIN, 0 };

	deadline =
		os_now_ns() + (top.interval && !top.on_screen ? top.interval : FIRST_INTERVAL_NS);
	for (bool more = true; more && top.count-- && !ferror(stdout);) {
		more = wait_until(&top, deadline);
		show_interval(&top);
		deadline = os_now_ns() + (top.interval ?: NS_PER_S);
	}
	screen_close();
	if (top.fds[FD_PROCESS].revents)
		os_log("pid %d has ended", top.scope.trace.pid);
	if (top.http) {
		exporter_stop(top.http);
		metrics_free(top.metrics);
	}
	forget_last(&top);
	profiler_free(top.profiler);
	return EXIT_SUCCESS;
}

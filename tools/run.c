/* SPDX-License-Identifier: MIT */
/* ecotlb run. With nothing to report it becomes the command; otherwise it waits as its parent. */
#include "cli.h"
#include "os/output.h"
#include "preload/settings.h"
#include "preload/tally.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PRELOAD_NAME "libecotlb-preload.so"

/* As shells have them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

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

/* The library is beside the command. It goes first, so that it sees the calls of other preloads. */
static void add_preload(void)
{
	char path[PATH_MAX + sizeof(PRELOAD_NAME)] = "", *slash;

	if (readlink("/proc/self/exe", path, PATH_MAX - 1) < 0 || !(slash = strrchr(path, '/')))
		cli_exit(EXIT_FAILURE, "cannot find " PRELOAD_NAME " without /proc/self/exe");
	memcpy(slash + 1, PRELOAD_NAME, sizeof(PRELOAD_NAME));
	if (access(path, R_OK))
		cli_exit(EXIT_FAILURE, "cannot read '%s': %s", path, strerror(errno));
	if (strchr(path, ':'))
		cli_exit(EXIT_FAILURE, "cannot preload '%s': the path has a colon in it", path);
	if (!strchr(path, ' ')) {
		prepend("LD_PRELOAD", path);
		return;
	}
	/* LD_PRELOAD splits at spaces, and the search path does not. */
	*slash = '\0';
	prepend("LD_LIBRARY_PATH", path);
	prepend("LD_PRELOAD", PRELOAD_NAME);
}

static _Noreturn void exit_not_started(const char *command, int error)
{
	cli_exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run '%s': %s", command,
		 strerror(error));
}

/* Not posix_spawnp(), which would not run a script without a #! line as execvp() does. */
static pid_t spawn(char **command, const sigset_t *mask, const struct sigaction *on_child)
{
	int failure[2], error = 0;
	pid_t child;

	if (pipe2(failure, O_CLOEXEC) || (child = fork()) < 0)
		exit_not_started(*command, errno);
	if (!child) {
		/* To kill us is to kill the command, as when we become it. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		sigaction(SIGCHLD, on_child, NULL);
		sigprocmask(SIG_SETMASK, mask, NULL);
		execvp(*command, command);
		error = errno;
		_exit(write(failure[1], &error, sizeof(error)) < 0 ? EXIT_NOT_FOUND : 0);
	}
	close(failure[1]);
	if (read(failure[0], &error, sizeof(error)) == sizeof(error))
		exit_not_started(*command, error);
	close(failure[0]);
	return child;
}

/* Runs the command, passing signals on to it. Returns its wait status, with them still blocked. */
static int supervise(char **command)
{
	/* These must stop us too, or a shell would not see the job stop. */
	static const int job_control[] = { SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT };
	struct sigaction on_child;
	sigset_t signals, before;
	siginfo_t info;
	pid_t child;
	int status;

	sigfillset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(job_control); i++)
		sigdelset(&signals, job_control[i]);
	sigprocmask(SIG_BLOCK, &signals, &before);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &on_child);
	child = spawn(command, &before, &on_child);

	while (waitpid(child, &status, WNOHANG) != child) {
		if (sigwaitinfo(&signals, &info) < 0 || info.si_signo == SIGCHLD)
			continue;
		/* A terminal signals the whole group, so the command has that one already. */
		if (info.si_code == SI_KERNEL ? info.si_signo == SIGHUP && getsid(0) == getpid()
					      : info.si_pid != child)
			kill(child, info.si_signo);
	}
	return status;
}

static int end_as(int status)
{
	sigset_t fatal;

	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	/* A core file of ours would replace the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&fatal);
	sigaddset(&fatal, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}

static int run_and_report(char **command, const struct report *report, struct tally *tally)
{
	char json[TALLY_JSON_SIZE];
	int status, error = 0;

	set_variable(TALLY_VARIABLE, tally->name);
	status = supervise(command);
	if (report->stats)
		tally_print(tally);
	if (report->json) {
		tally_format_json(tally, json);
		error = os_write_output(report->json, json);
	}
	if (error)
		os_log("cannot write '%s': %s", report->json, strerror(-error));
	return end_as(status) ?: error != 0;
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

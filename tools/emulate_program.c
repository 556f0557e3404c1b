/* SPDX-License-Identifier: MIT */
/* ecotlb emulate -- COMMAND: runs the command once, with the runtime of lib/cores in it. */
#include "child.h"
#include "cli.h"
#include "cores/launch.h"
#include "emu/config.h"
#include "emulate.h"
#include "sys/cpus.h"
#include "util/vec.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Where execvp() will find it, or NULL. */
static char *find_program(const char *name)
{
	char *folders = must_have(strdup(getenv("PATH") ?: "/bin:/usr/bin")), *rest = folders,
	     *path = NULL;
	struct stat file;

	if (strchr(name, '/'))
		path = must_have(strdup(name));
	for (char *folder; !path && (folder = strsep(&rest, ":"));) {
		if (asprintf(&path, "%s/%s", *folder ? folder : ".", name) < 0)
			cli_exit(EXIT_FAILURE, "out of memory");
		if (access(path, X_OK) || stat(path, &file) || !S_ISREG(file.st_mode)) {
			free(path);
			path = NULL;
		}
	}
	free(folders);
	return path;
}

void program_check(const struct plan *plan)
{
	char *path = find_program(*plan->command);
	const char *obstacle = launch_obstacle(path);

	if (obstacle)
		cli_exit(EXIT_FAILURE,
			 "cannot emulate '%s', which %s; the emulator is loaded by glibc's dynamic "
			 "linker",
			 *plan->command, obstacle);
	free(path);
}

struct launch {
	int fd;
	const char *library;
};

/* In the form that the runtime undoes. */
static void set_variables(void *context)
{
	const struct launch *launch = context;
	const char *others = getenv("LD_PRELOAD");
	char *preload, number[16];

	snprintf(number, sizeof(number), "%d", fcntl(launch->fd, F_DUPFD, STDERR_FILENO + 1));
	if (asprintf(&preload, "%s%s%s", launch->library, others ? ":" : "", others ?: "") < 0 ||
	    setenv("LD_PRELOAD", preload, 1) || setenv(REPORT_VARIABLE, number, 1))
		_exit(EXIT_CANNOT_RUN);
}

static void find_library(char path[PATH_MAX])
{
	int error = cli_find_file(CORES_LIBRARY, path);

	if (error)
		cli_exit(EXIT_FAILURE,
			 "cannot read " CORES_LIBRARY ", which is built only for x86-64: %s",
			 strerror(-error));
	if (strpbrk(path, ": ")) {
		/* LD_PRELOAD splits at those, so the command reaches it by a descriptor of ours. */
		static int fd = -1;

		fd = fd < 0 ? open(path, O_RDONLY | O_CLOEXEC) : fd;
		snprintf(path, PATH_MAX, "/proc/%d/fd/%d", getpid(), fd);
	}
}

static struct cores_report *create_report(const struct plan *plan, int *fd)
{
	const struct emu_policy *policy = plan->config.policy;
	struct cores_report *report;

	*fd = memfd_create("ecotlb-report", MFD_CLOEXEC);
	report = *fd < 0 || ftruncate(*fd, sizeof(*report))
			 ? MAP_FAILED
			 : mmap(NULL, sizeof(*report), PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
	if (report == MAP_FAILED)
		cli_exit(EXIT_FAILURE, "cannot share memory with the command: %s", strerror(errno));
	report->size = sizeof(*report);
	report->config = plan->config;
	snprintf(report->engine, sizeof(report->engine), "%s", plan->config.engine->label.name);
	snprintf(report->policy, sizeof(report->policy), "%s", policy->file ?: policy->label.name);
	find_library(report->library);
	return report;
}

/* If the command is killed, its cores become our children, as does any other orphan of its. */
static void await_end(struct child *child, const struct cores_report *report)
{
	while (!child_has_ended(child)) {
		siginfo_t info = { .si_pid = 0 };

		waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT);
		if (!info.si_pid)
			poll(&(struct pollfd){ child->signals, POLLIN, 0 }, 1, -1);
		else if (info.si_pid != child->pid)
			waitpid(info.si_pid, NULL, 0);
	}
	for (int id = 1; id < MAX_THREADS; id++) {
		if (report->pids[id])
			waitpid(report->pids[id], NULL, 0);
	}
}

bool program_run(struct plan *plan, unsigned index, struct child *child)
{
	struct launch launch;
	struct cores_report *report = create_report(plan, &launch.fd);
	struct emu_result *result = &plan->results[index];
	struct emu_config config = plan->config;
	struct os_cpus cpus = { 0 };

	launch.library = report->library;
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	*child = child_start(plan->command, set_variables, &launch);
	await_end(child, report);
	close(launch.fd);
	close(child->signals);
	if (*report->failure)
		os_log("%s", report->failure);
	else if (!report->failed && !report->running)
		os_log("the emulator did not start in '%s', or in what it executed, so nothing was "
		       "counted",
		       *plan->command);
	else if (!report->failed && !report->ended)
		os_log("'%s' was killed before it could leave its counts", *plan->command);
	if (report->failed || !report->running || !report->ended)
		return false;

	os_allowed_cpus(&cpus);
	plan->reports[index] = report;
	memcpy(result, &report->result, sizeof(*result));
	report_add_times(report, report->call_ns, result);
	config.workload = NULL;
	result->untimed = emu_why_untimed(&config, result->ops);
	result->oversubscribed = report->cores > cpus.count;
	return true;
}

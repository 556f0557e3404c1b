/* SPDX-License-Identifier: MIT */
#include "child.h"

#include "sys/spawn.h"

#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_ARGS 32
#define MAX_CHILDREN 16

char ecotlb_command[PATH_MAX];

static char scratch[PATH_MAX];
static volatile pid_t running[MAX_CHILDREN];
static volatile sig_atomic_t interrupted;

static void end_children(void)
{
	for (int i = 0; i < MAX_CHILDREN; i++) {
		if (running[i])
			kill(running[i], SIGTERM);
	}
}

static void on_signal(int signal)
{
	interrupted = signal;
	end_children();
}

static void exit_if_interrupted(void)
{
	if (interrupted)
		exit(128 + interrupted);
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *where)
{
	(void)file;
	(void)type;
	(void)where;
	return remove(path);
}

static void clean_up(void)
{
	end_children();
	while (wait(NULL) > 0)
		;
	nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void children_init(const char *command)
{
	static const int fatal[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM };

	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
		signal(fatal[i], on_signal);
	snprintf(ecotlb_command, sizeof(ecotlb_command), "%s", command);
	/* Started by root, Apache serves the folder as nobody. */
	umask(022);
	snprintf(scratch, sizeof(scratch), "%s/ecotlb-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(scratch) || chmod(scratch, 0755))
		err(1, "cannot make %s", scratch);
	atexit(clean_up);

	/* The figures are for default settings. */
	for (char **entry = environ; *entry;) {
		char name[64];

		if (sscanf(*entry, "%63[^=]", name) == 1 && !strncmp(name, "ECOTLB_", 7) &&
		    getenv(name))
			unsetenv(name);
		else
			entry++;
	}
}

void need_program(const char *name, const char *package)
{
	const char *folders = *name == '/' ? "" : getenv("PATH") ?: "/usr/bin";
	char path[PATH_MAX];

	do {
		int length = (int)strcspn(folders, ":");

		snprintf(path, sizeof(path), "%.*s/%s", length, folders, name);
		if (!access(path, X_OK))
			return;
		folders += length;
	} while (*folders++);
	errx(1, "it needs %s, from the package %s", name, package);
}

static void replace_pid(pid_t old, pid_t new)
{
	for (int i = 0; i < MAX_CHILDREN; i++) {
		if (running[i] == old) {
			running[i] = new;
			return;
		}
	}
}

/* A group of its own, since Apache signals its group. */
static void prepare(void *output_fd)
{
	setpgid(0, 0);
	signal(SIGTTOU, SIG_IGN);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	dup2(*(int *)output_fd, STDOUT_FILENO);
}

struct child child_start(const char *const *prefix, const char *const *command)
{
	struct child child = { .name = *command, .output_fd = memfd_create("output", MFD_CLOEXEC) };
	const char *argv[MAX_ARGS] = { *command };
	int count = 0;

	exit_if_interrupted();
	while (prefix && *prefix)
		argv[count++] = *prefix++;
	while (*command)
		argv[count++] = *command++;
	child.pid = child.output_fd < 0 ? -errno
					: os_spawn((char *const *)argv, prepare, &child.output_fd);
	if (child.pid < 0)
		errx(1, "cannot run %s: %s", *argv, strerror(-child.pid));
	replace_pid(0, child.pid);
	exit_if_interrupted();
	return child;
}

double cpu_ns_of(const struct rusage *usage)
{
	return (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_S +
	       (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * NS_PER_US;
}

static void reap(struct child *child, int flags)
{
	struct rusage usage;

	if (child->pid && wait4(child->pid, &child->status, flags, &usage) == child->pid) {
		replace_pid(child->pid, 0);
		child->pid = 0;
		child->cpu_ns = cpu_ns_of(&usage);
		child->peak_rss = (double)usage.ru_maxrss * KIB;
		child->faults = (double)(usage.ru_minflt + usage.ru_majflt);
	}
	exit_if_interrupted();
}

bool child_running(struct child *child)
{
	reap(child, WNOHANG);
	return child->pid;
}

static char *take_output(struct child *child)
{
	off_t size = lseek(child->output_fd, 0, SEEK_END);
	char *text = calloc(1, (size_t)size + 1);

	if (!text || pread(child->output_fd, text, (size_t)size, 0) != size)
		err(1, "cannot read the output of %s", child->name);
	close(child->output_fd);
	return text;
}

char *child_finish(struct child *child)
{
	reap(child, 0);
	if (child->status)
		errx(1, "%s failed", child->name);
	return take_output(child);
}

void child_stop(struct child *child)
{
	if (child->pid)
		kill(child->pid, SIGTERM);
	free(child_finish(child));
}

char *child_interrupt(struct child *child)
{
	if (child->pid)
		kill(-child->pid, SIGTERM);
	reap(child, 0);
	return take_output(child);
}

char *nbdkit_start(struct child *server, const char *name)
{
	char *socket = scratch_path("nbd-%s", name), *ready = scratch_path("nbd-%s.pid", name),
	     *uri;

	/* On two CPUs one thread is faster than the default 16, for every way to evict. */
	*server = child_start(NULL, ARGS("nbdkit", "--foreground", "--log=null", "--threads=1",
					 "-U", socket, "-P", ready, "memory", "4G"));
	while (access(ready, F_OK)) {
		if (!child_running(server))
			errx(1, "nbdkit did not start");
		usleep(1000);
	}
	if (asprintf(&uri, "nbd+unix:///?socket=%s", socket) < 0)
		err(1, "asprintf");
	free(socket);
	free(ready);
	return uri;
}

double status_bytes(pid_t pid, const char *field)
{
	char line[256];
	double bytes = 0;
	FILE *file;

	snprintf(line, sizeof(line), "/proc/%d/status", pid);
	file = fopen(line, "re");
	while (file && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, field, strlen(field)))
			bytes = strtod(line + strlen(field) + 1, NULL) * KIB;
	}
	if (file)
		fclose(file);
	return bytes;
}

json_t *ecotlb_json(const char *const *arguments)
{
	struct child child = child_start(ARGS(ecotlb_command), arguments);
	json_t *json;
	char *text;

	reap(&child, 0);
	text = take_output(&child);
	json = json_loads(text, 0, NULL);
	json_object_set_new(json, "cpu_ns", json_real(child.cpu_ns));
	json_object_set_new(json, "peak_rss", json_real(child.peak_rss));
	free(text);
	return json;
}

char *scratch_path(const char *format, ...)
{
	char name[PATH_MAX], *path;
	va_list args;

	va_start(args, format);
	vsnprintf(name, sizeof(name), format, args);
	va_end(args);
	if (asprintf(&path, "%s/%s", scratch, name) < 0)
		err(1, "asprintf");
	return path;
}

void scratch_write(const char *name, const void *data, size_t size)
{
	char *path = scratch_path("%s", name), *slash = strrchr(path, '/');
	FILE *file;

	exit_if_interrupted();
	*slash = '\0';
	mkdir(path, 0755);
	*slash = '/';
	file = fopen(path, "we");
	if (!file || fwrite(data, 1, size, file) != size || fclose(file))
		err(1, "cannot write %s", path);
	free(path);
}

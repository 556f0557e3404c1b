/* SPDX-License-Identifier: MIT */
/*
 * Each trial has a supervisor, which is a subreaper: whatever the command starts becomes its child
 * in the end, even a daemon. So it can end them all, and its children's usage is theirs.
 */
#include "trial.h"

#include "../child.h"
#include "../cli.h"
#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/spawn.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#define GRACE_NS (2 * NS_PER_S)
#define GIVE_UP_NS (30 * NS_PER_S) /* on a process that SIGKILL does not end */
#define RETRY_NS (50 * NS_PER_MS)
#define LONGEST_SURVEY_GAP_NS (100 * NS_PER_MS)

struct supervisor {
	const struct trial *trial;
	struct outcome *outcome;
	int output, errors, server_errors;
	pid_t command, load;
	uint64_t began;
	struct surveyor surveyor;
};

static sigset_t signals, original_mask;
static off_t input_start; /* negative unless standard input is a file */

void trials_init(void)
{
	static const int caught[] = { SIGCHLD, SIGINT, SIGTERM, SIGQUIT };
	struct sigaction on_hangup;
	struct stat input;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		sigaddset(&signals, caught[i]);
	if (!sigaction(SIGHUP, NULL, &on_hangup) && on_hangup.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, &original_mask);
	if (fstat(STDIN_FILENO, &input))
		input.st_mode = 0;
	input_start = S_ISREG(input.st_mode) ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
	/* To keep a copy would be to wait for its end, which under a script may never come. */
	if (S_ISFIFO(input.st_mode))
		os_log("standard input is a pipe, so each run reads /dev/null; to give the command "
		       "input, redirect a file");
}

/* Processes */

static bool is_child(pid_t pid)
{
	siginfo_t info;

	return pid > 0 && !waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT);
}

static pid_t next_process(DIR *processes)
{
	for (struct dirent *entry; processes && (entry = readdir(processes));) {
		if (*entry->d_name >= '1' && *entry->d_name <= '9')
			return (pid_t)strtol(entry->d_name, NULL, 10);
	}
	if (processes)
		closedir(processes);
	return 0;
}

static void signal_child(pid_t pid, int number)
{
	if (is_child(pid))
		kill(getpgid(pid) > 0 && getpgid(pid) != getpgrp() ? -getpgid(pid) : pid, number);
}

static int await_signal(uint64_t ns)
{
	struct timespec timeout = os_timespec(ns);

	return sigtimedwait(&signals, NULL, &timeout);
}

static void count_usage(struct outcome *outcome, const struct rusage *usage)
{
	double *figures = outcome->figures;

	figures[CPU_NS] += (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_S +
			   (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * NS_PER_US;
	figures[FAULTS] += (double)(usage->ru_minflt + usage->ru_majflt);
	figures[PEAK_RSS] =
		(double)max_u64((uint64_t)figures[PEAK_RSS], (uint64_t)usage->ru_maxrss * KIB);
}

/* As waitpid() of any child, without waiting. */
static pid_t reap(struct supervisor *self, int *status)
{
	struct rusage usage;
	pid_t pid = wait4(-1, status, WNOHANG, &usage);

	if (pid > 0 && pid != self->load)
		count_usage(self->outcome, &usage);
	return pid;
}

static void end_all(struct supervisor *self)
{
	uint64_t began = os_now_ns();
	bool news = true;
	int status;

	for (pid_t ended; (ended = reap(self, &status)) >= 0 && os_now_ns() - began < GIVE_UP_NS;) {
		int number = os_now_ns() - began < GRACE_NS ? SIGTERM : SIGKILL;

		if (ended) {
			news = true; /* its children are ours now */
			continue;
		}
		if (news || number == SIGKILL) {
			DIR *processes = opendir("/proc");

			for (pid_t pid; (pid = next_process(processes));)
				signal_child(pid, number);
			if (!processes) {
				signal_child(self->command, number);
				signal_child(self->load, number);
			}
		}
		news = false;
		await_signal(RETRY_NS);
	}
}

static void each_process(struct supervisor *self, void (*visit)(struct supervisor *, pid_t))
{
	DIR *processes = opendir("/proc");

	for (pid_t pid; (pid = next_process(processes));) {
		pid_t session = getsid(pid);

		if (session != self->load &&
		    (session == self->command || is_child(pid) || is_child(session)))
			visit(self, pid);
	}
}

static void note_for_survey(struct supervisor *self, pid_t pid)
{
	survey_note(&self->surveyor, pid);
}

static void note_idle_rss(struct supervisor *self, pid_t pid)
{
	self->outcome->idle_rss =
		max_u64(self->outcome->idle_rss, process_status(pid, "VmRSS:") * KIB);
}

static void empty(int fd)
{
	if (!ftruncate(fd, 0))
		lseek(fd, 0, SEEK_SET);
}

struct surroundings {
	char *const *variables;
	int output, errors;
};

/* In a session of its own, since a server may signal its whole group. */
static void prepare(void *context)
{
	const struct surroundings *its = context;

	setsid();
	sigprocmask(SIG_SETMASK, &original_mask, NULL);
	if (input_start < 0 || lseek(STDIN_FILENO, input_start, SEEK_SET) < 0)
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(its->output >= 0 ? its->output : open("/dev/null", O_WRONLY | O_CLOEXEC),
	     STDOUT_FILENO);
	dup2(its->errors, STDERR_FILENO);
	for (char *const *variable = its->variables; variable && *variable; variable++)
		putenv(*variable);
}

/* Returns its pid or -errno. */
static pid_t start(char *const *command, char *const *variables, int output, int errors)
{
	return os_spawn(command, prepare, &(struct surroundings){ variables, output, errors });
}

/* Returns ENDED if `awaited` did. A server may end with success, having left a daemon. */
static enum ending await(struct supervisor *self, pid_t awaited, uint64_t deadline)
{
	for (uint64_t now; (now = os_now_ns()) < deadline;) {
		uint64_t wait = min_u64(deadline - now, 3600 * NS_PER_S);
		int status, number;

		for (pid_t pid; (pid = reap(self, &status)) > 0;) {
			if (pid != awaited && (pid != self->command || !status))
				continue;
			self->outcome->status = status;
			return pid == awaited ? ENDED : SERVER_FAILED;
		}
		if (self->trial->survey) {
			each_process(self, note_for_survey);
			wait = min_u64(wait, min_u64((now - self->began) / 4 + NS_PER_MS / 2,
						     LONGEST_SURVEY_GAP_NS));
		}
		number = await_signal(wait);
		if (number > 0 && number != SIGCHLD) {
			end_all(self);
			_exit(EXIT_FAILURE);
		}
	}
	return TIMED_OUT;
}

/* Measuring */

static enum ending time_run(struct supervisor *self, pid_t *pid, char *const *command,
			    char *const *variables)
{
	int64_t interrupts = os_tlb_interrupts();
	uint64_t timeout = self->trial->timeout_ns, began;
	double *figures = self->outcome->figures;
	enum ending ending;

	empty(self->output);
	empty(self->errors);
	began = os_now_ns();
	*pid = start(command, variables, self->output, self->errors);
	if (*pid < 0) {
		self->outcome->status = -*pid;
		return NOT_STARTED;
	}
	ending = await(self, *pid, timeout ? began + timeout : OS_NO_DEADLINE);
	figures[WALL_NS] = (double)(os_now_ns() - began);
	figures[INTERRUPTS] = interrupts < 0 ? -1 : (double)(os_tlb_interrupts() - interrupts);
	return ending;
}

/* The server is ready, and warm, when the load has succeeded once. */
static enum ending time_load(struct supervisor *self)
{
	char *const load[] = { "/bin/sh", "-c", (char *)self->trial->load, NULL };
	struct outcome *outcome = self->outcome;
	enum ending ending;

	self->command =
		start(self->trial->command, self->trial->variables, -1, self->server_errors);
	if (self->command < 0) {
		outcome->status = -self->command;
		return NOT_STARTED;
	}
	for (;;) {
		if (await(self, 0, os_now_ns() + RETRY_NS) == SERVER_FAILED)
			return SERVER_FAILED;
		ending = time_run(self, &self->load, load, NULL);
		if (ending != ENDED || !outcome->status)
			break;
		if (WIFEXITED(outcome->status) &&
		    (WEXITSTATUS(outcome->status) == EXIT_CANNOT_RUN ||
		     WEXITSTATUS(outcome->status) == EXIT_NOT_FOUND))
			return ENDED;
		if (os_now_ns() - self->began > READY_SECONDS * NS_PER_S)
			return NEVER_READY;
	}
	ending = ending ?: time_run(self, &self->load, load, NULL);
	if (ending || outcome->status || !self->trial->idle)
		return ending;
	if (await(self, 0, os_now_ns() + IDLE_SECONDS * NS_PER_S) == SERVER_FAILED)
		return SERVER_FAILED;
	each_process(self, note_idle_rss);
	return ENDED;
}

static uint64_t checksum(int fd)
{
	unsigned char bytes[64 * KIB];
	uLong sum = 0;
	off_t size = 0;

	for (ssize_t got; (got = pread(fd, bytes, sizeof(bytes), size)) > 0; size += got)
		sum = crc32(sum, bytes, (uInt)got);
	return (uint64_t)size << 32 | sum;
}

static void keep_complaint(struct outcome *outcome, int fd)
{
	off_t room = sizeof(outcome->complaint) - 1, size = lseek(fd, 0, SEEK_END);
	char *text = outcome->complaint, *second;

	if (pread(fd, text, (size_t)room, size > room ? size - room : 0) < 0)
		*text = '\0';
	second = strchr(text, '\n');
	/* The first line has lost its start. */
	if (size > room && second && second[1])
		memmove(text, second + 1, strlen(second));
}

static int scratch_file(void)
{
	const char *folder = getenv("TMPDIR") ?: "/tmp";
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/ecotlb-XXXXXX", folder);
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0) {
		os_log("cannot keep the command's output in '%s': %s", folder, strerror(errno));
		_exit(EXIT_FAILURE);
	}
	unlink(path);
	return fd;
}

static _Noreturn void supervise(const struct trial *trial, struct outcome *outcome, pid_t parent)
{
	struct supervisor self = { .trial = trial,
				   .outcome = outcome,
				   .output = scratch_file(),
				   .errors = scratch_file(),
				   .server_errors = scratch_file(),
				   .began = os_now_ns(),
				   .surveyor = survey_begin() };

	/* Apart from our parent's group, so that a SIGKILL to all of that leaves us to clean up. */
	setsid();
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	outcome->ending =
		trial->load ? time_load(&self)
			    : time_run(&self, &self.command, trial->command, trial->variables);
	end_all(&self);
	outcome->output = checksum(self.output);
	keep_complaint(outcome,
		       outcome->ending == SERVER_FAILED ? self.server_errors : self.errors);
	outcome->survey = survey_end(&self.surveyor);
	outcome->survey.faults = outcome->figures[FAULTS];
	outcome->survey.peak_rss = outcome->figures[PEAK_RSS];
	_exit(EXIT_SUCCESS);
}

struct outcome trial_run(const struct trial *trial)
{
	struct outcome outcome, *shared = mmap(NULL, sizeof(outcome), PROT_READ | PROT_WRITE,
					       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t parent = getpid(), supervisor = shared == MAP_FAILED ? -1 : fork();
	int status = 0, ending_signal = 0;

	if (supervisor < 0)
		cli_exit(EXIT_FAILURE, "cannot start a process: %s", strerror(errno));
	if (!supervisor)
		supervise(trial, shared, parent);
	while (waitpid(supervisor, &status, WNOHANG) != supervisor) {
		int number = sigwaitinfo(&signals, NULL);

		if (number > 0 && number != SIGCHLD) {
			ending_signal = number;
			kill(supervisor, SIGTERM);
		}
	}
	if (ending_signal || status) {
		cli_progress_end();
		exit(child_propagate_status(&(struct child){ .status = ending_signal ?: status }));
	}
	outcome = *shared;
	munmap(shared, sizeof(outcome));
	return outcome;
}

/* SPDX-License-Identifier: MIT */
#include "child.h"

#include "cli.h"
#include "sys/spawn.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

_Noreturn void exit_not_started(const char *command, int error)
{
	cli_exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run '%s': %s", command,
		 strerror(error));
}

/* These two are as they came to us, for every child. */
static struct sigaction on_child;
static sigset_t before;

struct preparation {
	void (*prepare)(void *context);
	void *context;
};

static void prepare_child(void *context)
{
	const struct preparation *rest = context;

	sigaction(SIGCHLD, &on_child, NULL);
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (rest->prepare)
		rest->prepare(rest->context);
}

struct child child_start(char **command, void (*prepare)(void *context), void *context)
{
	/* These must stop us too, or a shell would not see the job stop. */
	static const int job_control[] = { SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT };
	static bool has_blocked;
	struct child child = { 0 };
	sigset_t signals;

	sigfillset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(job_control); i++)
		sigdelset(&signals, job_control[i]);
	if (!has_blocked) {
		sigprocmask(SIG_BLOCK, &signals, &before);
		sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &on_child);
		has_blocked = true;
	}
	child.signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	if (child.signals < 0)
		exit_not_started(*command, errno);
	child.pid = os_spawn(command, prepare_child, &(struct preparation){ prepare, context });
	if (child.pid < 0)
		exit_not_started(*command, -child.pid);
	return child;
}

bool child_has_ended(struct child *child)
{
	for (struct signalfd_siginfo info; read(child->signals, &info, sizeof(info)) > 0;) {
		child->interrupted |= info.ssi_signo == SIGINT || info.ssi_signo == SIGTERM ||
				      info.ssi_signo == SIGHUP;
		/* A terminal signals the whole group, so the command has that one already. */
		if (info.ssi_signo != SIGCHLD &&
		    (info.ssi_code == SI_KERNEL ? info.ssi_signo == SIGHUP && getsid(0) == getpid()
						: (pid_t)info.ssi_pid != child->pid &&
							  (pid_t)info.ssi_pid != getpid()))
			kill(child->pid, (int)info.ssi_signo);
	}
	return waitpid(child->pid, &child->status, WNOHANG) == child->pid;
}

void child_wait(struct child *child)
{
	while (!child_has_ended(child))
		poll(&(struct pollfd){ child->signals, POLLIN, 0 }, 1, -1);
}

int child_propagate_status(const struct child *child)
{
	int status = child->status;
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

/* SPDX-License-Identifier: MIT */
#include "sys/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Not posix_spawnp(), which would not run a script without a #! line as execvp() does. */
pid_t os_spawn(char *const *command, void (*prepare)(void *context), void *context)
{
	int failure[2], error;
	pid_t child;

	if (pipe2(failure, O_CLOEXEC))
		return -errno;
	child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prepare(context);
		execvp(*command, command);
		error = errno;
		_exit(write(failure[1], &error, sizeof(error)) < 0);
	}
	error = child < 0 ? errno : 0;
	close(failure[1]);
	if (TEMP_FAILURE_RETRY(read(failure[0], &error, sizeof(error))) > 0)
		waitpid(child, NULL, 0);
	close(failure[0]);
	return error ? -error : child;
}

/* SPDX-License-Identifier: MIT */
#include "cores/exec.h"
#include "cores/buffers.h"
#include "cores/clone.h"
#include "cores/launch.h"
#include "cores/memory.h"
#include "cores/signals.h"
#include "cores/supervisor.h"
#include "cores/thread.h"
#include "cores/trap.h"
#include "cores/user.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>

/* More than Linux takes. */
#define MAX_STRINGS (1U << 20)
#define MAX_STRING (32 * PAGE)
#define MAX_TOTAL (8 * MIB)

#define PRELOAD "LD_PRELOAD="

static int report_fd;

void exec_init(int fd)
{
	report_fd = fd;
}

/* Replaces the pointer with one to a copy, which has room for two more strings. */
static long copy_strings(uint64_t *list)
{
	char **copy = buffers_take((MAX_STRINGS + 3) * sizeof(*copy)),
	     *text = buffers_take(MAX_TOTAL + MAX_STRING);
	size_t count = 0;

	for (uintptr_t string, used = 0; *list; count++) {
		long size;

		if (!user_read(&string, *list + count * sizeof(string), sizeof(string)))
			return -EFAULT;
		if (!string)
			break;
		copy[count] = text + used;
		size = user_read_string(copy[count], string, MAX_STRING);
		if (size < 0 || count == MAX_STRINGS || (used += size) > MAX_TOTAL)
			return size == -EFAULT ? size : -E2BIG;
	}
	copy[count] = copy[count + 1] = copy[count + 2] = NULL;
	*list = (uintptr_t)copy;
	return 0;
}

/* In the form that start.c undoes. */
static void add_variables(char **variables)
{
	char *preload = buffers_take(MAX_STRING + PATH_MAX), *descriptor = buffers_take(64);
	char **place = variables;

	while (*place && strncmp(*place, PRELOAD, strlen(PRELOAD)) != 0)
		place++;
	sprintf(preload, PRELOAD "%s%s%s", report->library, *place ? ":" : "",
		*place ? *place + strlen(PRELOAD) : "");
	*place = preload;
	sprintf(descriptor, REPORT_VARIABLE "=%d", report_fd);
	while (*place)
		place++;
	*place = descriptor;
}

static long execute(long number, const uint64_t *args)
{
	uint64_t mask;
	long error;

	thread_enter_linux();
	os_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){ UINT64_MAX }, NULL, sizeof(mask));
	mask = signals_to_linux(false);
	if (is_vfork_child)
		os_syscall(SYS_prctl, PR_SET_PDEATHSIG, clone_death_signal);
	os_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
	error = run_call(number, args);
	trap_take_signals();
	clone_bind_to_program();
	thread_leave_linux();
	signals_take_pending();
	return error;
}

long exec_call(const struct call *call)
{
	int at = call->number == SYS_execveat;
	bool goes_on = !is_vfork_child && report_fd >= 0;
	char *path = buffers_take(PATH_MAX);
	bool has_ended_others = false;
	const char *obstacle;
	uint64_t args[6];
	long error = user_read_string(path, call->arg[at], PATH_MAX);

	memcpy(args, call->arg, sizeof(args));
	args[at] = (uintptr_t)path;
	error = error < 0 ? error : copy_strings(&args[at + 1]) ?: copy_strings(&args[at + 2]);
	/* execvp() tries many a path. */
	error = error ?: at ? 0 : os_syscall(SYS_access, path, X_OK);
	if (!error && !is_vfork_child) {
		if (self->id)
			run_refuse(call, "by any thread but the first");
		memory_close_written_files();
		has_ended_others = !supervisor_is_alone();
		supervisor_end_others();
	}
	if (!error && goes_on) {
		obstacle = launch_obstacle(path);
		if (obstacle)
			run_fail("cannot emulate execve of '%s', which %s", path, obstacle);
		add_variables((char **)args[at + 2]);
		supervisor_report();
		os_syscall(SYS_fcntl, report_fd, F_SETFD, 0);
		report->running = false;
	}
	error = error ?: execute(call->number, args);
	if (has_ended_others)
		run_refuse(call, "that fails while the program has other threads");
	if (goes_on) {
		os_syscall(SYS_fcntl, report_fd, F_SETFD, FD_CLOEXEC);
		report->running = true;
	}
	buffers_reset();
	return error;
}

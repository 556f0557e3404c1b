/* SPDX-License-Identifier: MIT */
#include "cores/run.h"
#include "sys/log.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* A table of descriptors grows to its highest one, and each fork copies it. */
#define HIGHEST_BASE 4096
#define MAX_DESCRIPTOR 65536
#define MAX_BLOCKS 16

static const char *const call_names[] = {
#include "call_names.h"
};

static struct {
	_Atomic pid_t supervisor;
	_Atomic int ending; /* 1 more than the status, or 0 */
	_Atomic uint64_t kept[MAX_DESCRIPTOR / 64];
} * shared;

static struct iovec blocks[MAX_BLOCKS];
static unsigned block_count;

struct cores_report *report;
pid_t run_pid;
bool is_vfork_child;

static void *map(size_t size, int flags)
{
	long memory = os_syscall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
				 flags | MAP_ANONYMOUS | MAP_NORESERVE, -1);

	if (os_failed(memory))
		run_fail("cannot map the emulator's memory: %s", os_error_text((int)-memory));
	return (void *)memory;
}

void *run_map_shared(size_t size)
{
	blocks[block_count] = (struct iovec){ map(size, MAP_SHARED), size };
	return blocks[block_count++].iov_base;
}

void *run_map_private(size_t size)
{
	return map(size, MAP_PRIVATE);
}

void run_init(struct cores_report *its_report)
{
	report = its_report;
	run_pid = getpid();
	shared = run_map_shared(sizeof(*shared));
}

/* Descriptors */

/* Above the program's limit if there is room, so that it can open as many as it could. */
int run_keep_descriptor(int fd)
{
	struct rlimit limit = { 0 };
	long kept;

	os_syscall(SYS_getrlimit, RLIMIT_NOFILE, &limit);
	os_syscall(SYS_setrlimit, RLIMIT_NOFILE,
		   (&(struct rlimit){ min_u64(limit.rlim_max, MAX_DESCRIPTOR), limit.rlim_max }));
	kept = os_syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC,
			  min_u64(limit.rlim_max / 2, HIGHEST_BASE));
	os_syscall(SYS_setrlimit, RLIMIT_NOFILE, &limit);
	if (kept >= 0)
		shared->kept[kept / 64] |= 1ULL << kept % 64;
	return (int)kept;
}

int run_hide_descriptor(long fd)
{
	int kept = fd < 0 ? (int)fd : run_keep_descriptor((int)fd);

	if (fd >= 0)
		os_syscall(SYS_close, fd);
	return kept;
}

/* In this order, since the number can be another core's as soon as it is closed. */
void run_close_descriptor(int fd)
{
	if (fd < 0)
		return;
	shared->kept[fd / 64] &= ~(1ULL << fd % 64);
	os_syscall(SYS_close, fd);
}

unsigned run_next_descriptor(unsigned fd)
{
	for (; fd < MAX_DESCRIPTOR; fd = (fd | 63) + 1) {
		uint64_t bits = shared->kept[fd / 64] >> fd % 64;

		if (bits)
			return fd + pop_bit(&bits);
	}
	return UINT_MAX;
}

void run_leave(int last_fd)
{
	for (unsigned fd = 0; (fd = run_next_descriptor(fd)) != UINT_MAX; fd++) {
		if (fd != (unsigned)last_fd)
			os_syscall(SYS_close, fd);
	}
	os_syscall(SYS_close, last_fd);
	while (block_count--)
		os_syscall(SYS_munmap, blocks[block_count].iov_base, blocks[block_count].iov_len);
	os_syscall(SYS_munmap, report, sizeof(*report));
}

bool run_try_lock(_Atomic bool *lock)
{
	return !atomic_exchange(lock, true); /* pairs with the holder's store of false */
}

void run_lock(_Atomic bool *lock)
{
	while (!run_try_lock(lock))
		os_syscall(SYS_sched_yield);
}

/* The end */

void run_set_supervisor(pid_t tid)
{
	shared->supervisor = tid;
}

/* It is refused while the cores change their user, one after another. */
void run_wake_supervisor(void)
{
	while (os_syscall(SYS_tgkill, run_pid, shared->supervisor, SUPERVISOR_SIGNAL) == -EPERM)
		os_syscall(SYS_sched_yield);
}

void run_exit(int status)
{
	const uint64_t default_action[4] = { 0 };

	if (WIFSIGNALED(status)) {
		/* A core file would hold the emulator's tables, and none of the program's pages. */
		os_syscall(SYS_prctl, PR_SET_DUMPABLE, 0);
		os_syscall(SYS_rt_sigaction, WTERMSIG(status), default_action, NULL,
			   sizeof(uint64_t));
		os_syscall(SYS_rt_sigprocmask, SIG_UNBLOCK,
			   &(uint64_t){ signal_bit(WTERMSIG(status)) }, NULL, sizeof(uint64_t));
		os_syscall(SYS_tkill, os_syscall(SYS_gettid), WTERMSIG(status));
	}
	for (;;)
		os_syscall(SYS_exit_group,
			   WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

void run_end(int status)
{
	if (!shared || !shared->supervisor)
		run_exit(status);
	atomic_compare_exchange_strong(&shared->ending, &(int){ 0 }, 1 + status);
	run_wake_supervisor();
	if (is_vfork_child)
		run_exit(status);
	for (;;)
		os_syscall(SYS_pause);
}

bool run_has_ended(int *status)
{
	*status = shared->ending - 1;
	return *status >= 0;
}

void run_log_failure(const char *message)
{
	if (atomic_exchange(&report->failed, true))
		return;
	memcpy(report->failure, message, strnlen(message, sizeof(report->failure) - 1));
	if (!*report->library)
		os_log("%s", message);
}

void run_fail(const char *format, ...)
{
	char message[sizeof(report->failure)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	run_log_failure(message);
	run_end(W_EXITCODE(1, 0));
}

void run_refuse(const struct call *call, const char *detail)
{
	const char *name =
		(size_t)call->number < ARRAY_SIZE(call_names) ? call_names[call->number] : NULL;

	if (!name)
		run_fail("cannot emulate system call %ld", call->number);
	run_fail("cannot emulate %s%s%s", name, *detail ? " " : "", detail);
}

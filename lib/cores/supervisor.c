/* SPDX-License-Identifier: MIT */
/*
 * A core's process reports its end by SUPERVISOR_SIGNAL, which hides it from the program's waits. A
 * child that a core forks inherits that signal until its exec, so those are listed.
 */
#include "cores/supervisor.h"
#include "cores/buffers.h"
#include "cores/signals.h"
#include "cores/thread.h"
#include "cores/user.h"
#include "sys/log.h"

#include <linux/futex.h>
#include <sched.h>

#define STACK_SIZE MIB
#define MAX_CHILDREN 4096
#define BY_PIDFD 3 /* P_PIDFD */

static struct {
	struct request {
		_Atomic uint32_t is_open;
		long number, result;
		uint64_t args[6];
		alignas(16) char room[PAGE]; /* for its copies */
	} requests[MAX_THREADS];
	_Atomic uint32_t child_events;
	_Atomic int processes; /* of other cores, until they are reaped */
	_Atomic pid_t children[MAX_CHILDREN];
} * shared;

static _Atomic pid_t *find_child(pid_t pid)
{
	for (int i = 0; i < MAX_CHILDREN; i++) {
		if (shared->children[i] == pid)
			return &shared->children[i];
	}
	return NULL;
}

_Atomic pid_t *supervisor_expect_child(const struct call *call)
{
	for (_Atomic pid_t *place; (place = find_child(0));) {
		if (atomic_compare_exchange_strong(place, &(pid_t){ 0 }, -1))
			return place;
	}
	run_refuse(call, "with so many children that have not been waited for");
}

void supervisor_count_cores(int more)
{
	shared->processes += more;
}

static bool is_hidden_child(pid_t pid)
{
	return !os_syscall(SYS_waitid, P_PID, pid, NULL, WEXITED | WNOHANG | WNOWAIT | __WCLONE);
}

/* Those that have been reaped, or have made an exec. */
static void unlist_children(void)
{
	for (_Atomic pid_t *pid = shared->children; pid < shared->children + MAX_CHILDREN; pid++) {
		if (*pid > 0 && !is_hidden_child(*pid))
			*pid = 0;
	}
}

/* Requests */

/* One try, in waitid's terms or wait4's. It returns 1 for waitid too if it has found a child. */
static long try_wait(long number, const uint64_t *args, pid_t only)
{
	siginfo_t *info = (siginfo_t *)args[2];
	/* A pidfd names no core, but any other such wait could reap one. */
	uint64_t options =
		(args[number == SYS_wait4 ? 2 : 3] & ~(__WALL | __WCLONE | __WNOTHREAD)) | WNOHANG |
		(only					       ? __WCLONE
		 : number == SYS_waitid && args[0] == BY_PIDFD ? __WALL
							       : 0);
	long result;

	if (number == SYS_wait4)
		return os_syscall(number, only ?: (pid_t)args[0], args[1], options, args[3]);
	result = os_syscall(number, only ? P_PID : args[0], only ?: (pid_t)args[1], info, options,
			    args[4]);
	return result ?: !info || info->si_pid;
}

static bool selects(long number, const uint64_t *args, pid_t pid)
{
	pid_t id = (pid_t)args[number == SYS_waitid];
	bool is_one = number == SYS_wait4 ? id > 0 : args[0] == P_PID;
	bool is_all = number == SYS_wait4 ? id == -1 : args[0] == P_ALL;

	if (number == SYS_waitid && args[0] == BY_PIDFD)
		return false;
	return is_one ? id == pid
		      : is_all || os_syscall(SYS_getpgid, pid) ==
					  (abs(id) ?: os_syscall(SYS_getpgid, 0));
}

/* The listed ones first, since an exec moves a child from those to the rest. */
static long wait_for_any(long number, const uint64_t *args)
{
	bool has_listed = false;
	long result;

	for (_Atomic pid_t *it = shared->children; it < shared->children + MAX_CHILDREN; it++) {
		if (*it <= 0 || !selects(number, args, *it))
			continue;
		result = try_wait(number, args, *it);
		if (result > 0)
			return result;
		has_listed |= !result;
	}
	result = try_wait(number, args, 0);
	return result == -ECHILD && has_listed ? 0 : result;
}

static void serve_requests(void)
{
	for (struct request *it = shared->requests;
	     it < shared->requests + self->machine->config.cores; it++) {
		if (!it->is_open) /* pairs with ask() */
			continue;
		if (it->number == SYS_wait4 || it->number == SYS_waitid)
			it->result = wait_for_any(it->number, it->args);
		else
			it->result = run_call(it->number, it->args);
		unlist_children();
		it->is_open = false;
		os_syscall(SYS_futex, &it->is_open, FUTEX_WAKE, 1);
	}
}

static long ask(long number, const uint64_t *args)
{
	struct request *it = &shared->requests[self->id];

	it->number = number;
	memcpy(it->args, args, sizeof(it->args));
	it->is_open = true;
	thread_enter_linux();
	run_wake_supervisor();
	while (it->is_open) /* pairs with serve_requests() */
		os_syscall(SYS_futex, &it->is_open, FUTEX_WAIT, true, NULL);
	thread_leave_linux();
	return it->result;
}

long supervisor_call(const struct call *call)
{
	return buffers_call(call, is_vfork_child ? thread_call : ask,
			    shared->requests[self->id].room);
}

long supervisor_wait(const struct call *call)
{
	for (;;) {
		uint64_t events = shared->child_events;
		long result = supervisor_call(call);

		if (result || is_vfork_child ||
		    call->arg[call->number == SYS_wait4 ? 2 : 3] & WNOHANG)
			return call->number == SYS_waitid && result > 0 ? 0 : result;
		result = thread_call(SYS_futex, (uint64_t[6]){ (uintptr_t)&shared->child_events,
							       FUTEX_WAIT, events });
		if (result && result != -EAGAIN)
			return result;
	}
}

/* Signals */

static void signal_cores(int signal)
{
	for (uint32_t id = 1; id < self->machine->config.cores; id++) {
		if (self->machine->cores[id].pid > 0)
			os_syscall(SYS_kill, self->machine->cores[id].pid, signal);
	}
}

void supervisor_report(void)
{
	thread_sum(self->machine, &report->result);
}

/* A child that a request has reaped already is no longer listed. */
static bool is_core(pid_t pid)
{
	return !find_child(pid) && is_hidden_child(pid);
}

static _Noreturn void end(int status)
{
	const uint64_t ends = signal_bit(SUPERVISOR_SIGNAL);
	siginfo_t info;

	/* Again and again, since a core may have been starting another. */
	while (signal_cores(SIGKILL), shared->processes > 0) {
		if (os_syscall(SYS_rt_sigtimedwait, &ends, &info, &(struct timespec){ .tv_sec = 1 },
			       sizeof(ends)) == -EAGAIN)
			break;
		if (info.si_code > 0 && is_core(info.si_pid)) {
			struct ecotlb_emu_core *core = thread_find(info.si_pid);

			if (core)
				core->pid = 0;
			os_syscall(SYS_wait4, info.si_pid, NULL, __WCLONE, NULL);
			shared->processes--;
		}
	}
	supervisor_report();
	report->ended = true;
	if (!*report->library && !report->failed)
		os_log("emulated under %s: %lu freeing calls, %lu interrupts, %lu stale hits, %lu "
		       "violations",
		       self->machine->config.policy->label.name, report->result.ops,
		       report->result.count[EMU_INTERRUPTS], report->result.count[EMU_STALE_HITS],
		       report->result.count[EMU_VIOLATIONS]);
	run_exit(status);
}

static void reap_core(const siginfo_t *info)
{
	struct ecotlb_emu_core *core = thread_find(info->si_pid);

	os_syscall(SYS_wait4, info->si_pid, NULL, __WCLONE, NULL);
	shared->processes--;
	if (!core)
		return;
	core->pid = 0;
	run_log_failure(
		"the process of one of the program's threads was killed, so the run has ended");
	end(info->si_code == CLD_EXITED ? W_EXITCODE(1, 0) : info->si_status);
}

/* Returns whether the program is to get the signal. */
static bool saw_child(siginfo_t *info)
{
	struct action action = signals_action(SIGCHLD);
	bool has_ended = info->si_code == CLD_EXITED || info->si_code == CLD_KILLED ||
			 info->si_code == CLD_DUMPED;

	info->si_signo = SIGCHLD;
	while ((action.handler == (uintptr_t)SIG_IGN || action.flags & SA_NOCLDWAIT) &&
	       wait_for_any(SYS_wait4, (uint64_t[6]){ -1 }) > 0)
		;
	unlist_children();
	shared->child_events++;
	os_syscall(SYS_futex, &shared->child_events, FUTEX_WAKE, INT_MAX);
	return has_ended || info->si_code <= 0 ||
	       !(action.flags & SA_NOCLDSTOP || thread_find(info->si_pid));
}

/* Takes one signal of `set`. Returns whether the program is to get it. */
static bool receive(uint64_t set, siginfo_t *info, const struct timespec *timeout)
{
	long signal = os_syscall(SYS_rt_sigtimedwait, &set, info, timeout, sizeof(set));
	int status;

	if (run_has_ended(&status) && signal == SUPERVISOR_SIGNAL && info->si_code <= 0)
		end(status);
	if (signal == SUPERVISOR_SIGNAL && info->si_code <= 0)
		serve_requests();
	else if (signal == SUPERVISOR_SIGNAL && is_core(info->si_pid))
		reap_core(info);
	else if (signal == SUPERVISOR_SIGNAL || signal == SIGCHLD)
		return saw_child(info);
	else if ((signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) &&
		 signals_action((int)signal).handler == (uintptr_t)SIG_DFL) {
		signal_cores(SIGSTOP);
		os_syscall(SYS_tkill, os_syscall(SYS_gettid), SIGSTOP);
		signal_cores(SIGCONT);
	} else
		return signal > 0;
	return false;
}

static int supervise(void *unused)
{
	(void)unused;
	for (siginfo_t info, other;;) {
		if (!receive(UINT64_MAX, &info, NULL))
			continue;
		/* The lock's holder may have been killed. */
		while (signals_try_send(TO_PROCESS, &info) == -EBUSY) {
			if (receive(signal_bit(SUPERVISOR_SIGNAL), &other,
				    &(struct timespec){ .tv_nsec = 10000 }))
				os_syscall(SYS_kill, run_pid, SIGCHLD);
		}
	}
	return 0;
}

static pid_t supervisor;

void supervisor_start(void)
{
	const int flags =
		CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;

	shared = run_map_shared(sizeof(*shared));
	supervisor =
		clone(supervise, (char *)run_map_private(STACK_SIZE) + STACK_SIZE, flags, NULL);
	if (supervisor < 0)
		run_fail("cannot start the emulator's thread: %s", os_error_text(errno));
	run_set_supervisor(supervisor);
}

void supervisor_pass_on(int signal)
{
	if (!self->id)
		os_syscall(SYS_tgkill, run_pid, supervisor, signal);
}

bool supervisor_is_alone(void)
{
	for (uint32_t id = 0; id < self->machine->config.cores; id++) {
		if (id != self->id && self->machine->cores[id].pid &&
		    !self->machine->cores[id].ended)
			return false;
	}
	return true;
}

/* With its pid gone from the core, a process's end is no news to reap_core(). */
void supervisor_end_others(void)
{
	thread_stop_others();
	for (uint32_t id = 1; id < self->machine->config.cores; id++) {
		pid_t pid = atomic_exchange(&self->machine->cores[id].pid, 0);

		if (pid > 0)
			os_syscall(SYS_kill, pid, SIGKILL);
	}
	while (shared->processes)
		os_syscall(SYS_sched_yield);
	thread_resume_others();
}

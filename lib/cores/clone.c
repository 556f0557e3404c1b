/* SPDX-License-Identifier: MIT */
#include "cores/clone.h"
#include "cores/memory.h"
#include "cores/robust.h"
#include "cores/signals.h"
#include "cores/startup.h"
#include "cores/supervisor.h"
#include "cores/thread.h"
#include "cores/trap.h"
#include "cores/usage.h"
#include "cores/user.h"
#include "util/atomic.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>

#define OF_A_THREAD (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD)
#define OF_VFORK (CLONE_VM | CLONE_VFORK | SIGCHLD)
#define OPTIONAL \
	(CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | \
	 CLONE_SYSVSEM | CLONE_DETACHED)

struct request {
	uint64_t flags, stack, parent_tid, child_tid, tls;
};

static struct {
	_Atomic uint32_t living;
	_Atomic uint32_t vforking; /* have yet to copy the descriptors */
	_Atomic uint32_t is_starting[MAX_THREADS];
} * shared;

int clone_death_signal;

static uintptr_t tid_to_clear;
static size_t machine_size;

void clone_init(size_t size)
{
	shared = run_map_shared(sizeof(*shared));
	shared->living = 1;
	atomic_raise(&report->cores, 1);
	report->threads++;
	machine_size = size;
	/* libc has set it already. */
	os_syscall(SYS_prctl, PR_GET_TID_ADDRESS, &tid_to_clear);
}

void clone_bind_to_program(void)
{
	if (!self->id)
		return;
	os_syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
	if (os_syscall(SYS_getppid) != run_pid)
		run_exit(SIGKILL);
}

/* In the new thread or child. */
static void enter(const struct call *call, const struct request *request, pid_t tid)
{
	if (request->stack)
		call->context->uc_mcontext.gregs[REG_RSP] = (greg_t)request->stack;
	if (request->flags & CLONE_SETTLS)
		trap_program_tls = request->tls;
	if (request->flags & CLONE_PARENT_SETTID && request->flags & CLONE_VM)
		user_write(request->parent_tid, &tid, sizeof(tid));
	if (request->flags & CLONE_CHILD_SETTID)
		user_write(request->child_tid, &tid, sizeof(tid));
	tid_to_clear = request->flags & CLONE_CHILD_CLEARTID ? request->child_tid : 0;
}

static void become(struct ecotlb_emu_core *core, const struct call *call,
		   const struct request *request)
{
	uint64_t mask = signals_mask();

	self = core;
	clone_bind_to_program();
	trap_attach();
	thread_attach(core);
	signals_attach(mask);
	enter(call, request, core->pid);
}

static struct ecotlb_emu_core *reserve(const struct call *call)
{
	struct ecotlb_emu_core *core = thread_reserve();

	if (!core)
		run_refuse(call, "of more than 256 threads at once");
	return core;
}

/* The creator waits, so that the new core's descriptors never take a number that it expects. */
static long start_thread(const struct call *call, const struct request *request)
{
	struct ecotlb_emu_core *core = reserve(call);
	_Atomic uint32_t *is_starting = &shared->is_starting[core->id];
	long tid;

	*is_starting = true;
	atomic_raise(&report->cores, ++shared->living);
	supervisor_count_cores(1);
	thread_enter_linux();
	tid = os_syscall(SYS_clone,
			 CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_PARENT_SETTID |
				 (self->id ? CLONE_PARENT : SUPERVISOR_SIGNAL),
			 0, &core->pid);
	if (!tid) {
		report->pids[core->id] = (pid_t)os_syscall(SYS_gettid);
		core->pid = report->pids[core->id];
		report->threads++;
		frame_stack = (stack_t){ .ss_flags = SS_DISABLE };
		become(core, call, request);
		*is_starting = false;
		os_syscall(SYS_futex, is_starting, FUTEX_WAKE, 1);
		return 0;
	}
	while (tid > 0 && *is_starting)
		os_syscall(SYS_futex, is_starting, FUTEX_WAIT, true, NULL);
	thread_leave_linux();
	if (tid < 0) {
		supervisor_count_cores(-1);
		shared->living--;
		thread_release(core);
	}
	return tid;
}

static long start_child(_Atomic pid_t *listed, uint64_t flags)
{
	long pid = os_syscall(SYS_clone,
			      flags | (listed ? CLONE_PARENT | CLONE_PARENT_SETTID : SIGCHLD), 0,
			      listed);

	report->children += pid > 0;
	if (pid < 0 && listed)
		*listed = 0;
	return pid;
}

/* Until its exec the child uses our memory, so it is a core too. */
static long start_vfork(const struct call *call, const struct request *request,
			_Atomic pid_t *listed)
{
	struct ecotlb_emu_core *core = reserve(call);
	long pid;

	shared->vforking++;
	thread_enter_linux();
	pid = start_child(listed, CLONE_VFORK);
	shared->vforking -= pid <= 0; /* pairs with start_fork() */
	if (!pid) {
		is_vfork_child = true;
		core->pid = (pid_t)os_syscall(SYS_gettid);
		become(core, call, request);
		return 0;
	}
	thread_leave_linux();
	if (!thread_release(core))
		run_refuse(call, "whose child is killed before its exec");
	return pid;
}

static void become_native(const struct call *call, const struct request *request, int pipe)
{
	struct emu_machine *machine = self->machine;
	uint64_t mask;

	memory_to_linux();
	startup_unshare();
	enter(call, request, (pid_t)os_syscall(SYS_gettid));
	os_syscall(SYS_set_tid_address, tid_to_clear);
	os_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){ UINT64_MAX }, NULL, sizeof(mask));
	mask = signals_to_linux(true);
	memcpy(&call->context->uc_sigmask, &mask, sizeof(mask));
	call->context->uc_stack = frame_stack;
	call->context->uc_mcontext.gregs[REG_RAX] = 0;
	run_leave(pipe);
	os_syscall(SYS_munmap, machine->frames, machine->frame_count * PAGE);
	os_syscall(SYS_munmap, machine, machine_size);
	self = NULL;
}

/* The others stay stopped until the child has its copy, or has died: either closes the pipe. */
static long start_fork(const struct call *call, const struct request *request,
		       _Atomic pid_t *listed)
{
	int ends[2] = { -1, -1 };
	pid_t pid;

	thread_stop_others();
	/* Such a child would take the pipe along, and wait with it until we resume. */
	while (shared->vforking)
		os_syscall(SYS_sched_yield);
	os_syscall(SYS_pipe2, ends, O_CLOEXEC);
	ends[0] = run_hide_descriptor(ends[0]);
	ends[1] = run_hide_descriptor(ends[1]);
	if (ends[0] < 0 || ends[1] < 0)
		run_refuse(call, "with no free descriptor");
	pid = (pid_t)start_child(listed, 0);
	if (!pid) {
		become_native(call, request, ends[1]);
		return 0;
	}
	run_close_descriptor(ends[1]);
	os_syscall(SYS_read, ends[0], &(char){ 0 }, 1);
	run_close_descriptor(ends[0]);
	thread_resume_others();
	if (pid > 0 && request->flags & CLONE_PARENT_SETTID)
		user_write(request->parent_tid, &pid, sizeof(pid));
	return pid;
}

long clone_call(const struct call *call)
{
	const uint64_t *arg = call->arg;
	struct request request = { arg[0], arg[1], arg[2], arg[3], arg[4] };
	uint64_t kind;

	if (call->number != SYS_clone)
		request =
			(struct request){ .flags = call->number == SYS_vfork ? OF_VFORK : SIGCHLD };
	kind = request.flags & ~(uint64_t)OPTIONAL;
	if (is_vfork_child)
		run_refuse(call, "in a child of vfork");
	if (kind == OF_A_THREAD)
		return start_thread(call, &request);
	if (kind != SIGCHLD && kind != OF_VFORK)
		run_refuse(call, "with flags other than those of a thread, fork or vfork");
	memory_close_written_files();
	return (kind == SIGCHLD ? start_fork : start_vfork)(
		call, &request, self->id ? supervisor_expect_child(call) : NULL);
}

long clone_set_tid_address(const struct call *call)
{
	tid_to_clear = call->arg[0];
	return self->pid;
}

/* The first core stays, since the others are its children and the supervisor is its thread. */
void clone_exit(const struct call *call)
{
	if (is_vfork_child || !--shared->living)
		robust_end_process(W_EXITCODE((int)call->arg[0] & 0xff, 0));
	robust_release(self);
	self->ended = true;
	signals_detach();
	if (tid_to_clear && user_write(tid_to_clear, &(pid_t){ 0 }, sizeof(pid_t)) &&
	    user_open_words(tid_to_clear, 0))
		os_syscall(SYS_futex, tid_to_clear, FUTEX_WAKE, 1);
	thread_detach();
	while (!self->id)
		os_syscall(SYS_pause);
	self->pid = 0;
	usage_add_ended();
	run_exit(0);
}

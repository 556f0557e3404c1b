/* SPDX-License-Identifier: MIT */
#include "cores/calls.h"
#include "cores/buffers.h"
#include "cores/clone.h"
#include "cores/exec.h"
#include "cores/files.h"
#include "cores/memory.h"
#include "cores/robust.h"
#include "cores/signals.h"
#include "cores/startup.h"
#include "cores/supervisor.h"
#include "cores/thread.h"
#include "cores/trap.h"
#include "cores/usage.h"
#include "cores/user.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>

/* The last call of Linux 6.1. Programs expect later ones to be missing. */
#define LAST_CALL NR_SET_MEMPOLICY_HOME_NODE
#define LOCK_PI2 13

/* A write can raise a signal, which Linux has left pending. */
static long forward(const struct call *call)
{
	const uint64_t raised = signal_bit(SIGPIPE) | signal_bit(SIGXFSZ);
	long result = buffers_call(call, thread_call, NULL);
	siginfo_t info;

	if ((result == -EPIPE || result == -EFBIG) &&
	    os_syscall(SYS_rt_sigtimedwait, &raised, &info, &(struct timespec){ 0 },
		       sizeof(raised)) > 0)
		signals_send(self->id, &info);
	return result;
}

static struct call with_argument(struct call call, int index, uint64_t value)
{
	call.arg[index] = value;
	return call;
}

/* Waiting */

/* Between processes a futex is known by its frame, so Linux needs the word itself. */
static long futex_in_place(long number, const uint64_t *args)
{
	int command = (int)args[1] & FUTEX_CMD_MASK;
	bool has_second = command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE ||
			  command == FUTEX_WAKE_OP || command == FUTEX_WAIT_REQUEUE_PI ||
			  command == FUTEX_CMP_REQUEUE_PI;
	long result = user_open_words(args[0], has_second ? args[4] : 0) ? thread_call(number, args)
									 : -EFAULT;

	if (result == CALL_INTERRUPTED && (command == FUTEX_LOCK_PI || command == LOCK_PI2))
		return CALL_NOT_BEGUN;
	/* An unlock may come after the next owner has freed the lock. */
	return result == -EFAULT && command == FUTEX_WAKE ? 0 : result;
}

static long do_futex(const struct call *call)
{
	struct call shared = with_argument(*call, 1, call->arg[1] & ~(uint64_t)FUTEX_PRIVATE_FLAG);
	int command = (int)call->arg[1] & FUTEX_CMD_MASK;
	struct timespec time;

	if (call->arg[3] &&
	    (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
	     command == LOCK_PI2 || command == FUTEX_WAIT_REQUEUE_PI)) {
		if (!user_read(&time, call->arg[3], sizeof(time)))
			return -EFAULT;
		shared.arg[3] = (uintptr_t)&time;
	}
	return futex_in_place(SYS_futex, shared.arg);
}

/* The mask is at `index`, or for pselect6 behind it. */
static long wait_with_mask(const struct call *call, int index)
{
	struct call plain = with_argument(*call, index, 0);
	uint64_t address = call->arg[index], mask;

	if ((address && call->number == SYS_pselect6 &&
	     !user_read(&address, address, sizeof(address))) ||
	    (address && !user_read(&mask, address, sizeof(mask))))
		return -EFAULT;
	if (address)
		signals_wait_with(mask);
	plain.number = call->number == SYS_rt_sigsuspend ? SYS_pause : call->number;
	return forward(&plain);
}

/* Signals */

static long do_kill(const struct call *call)
{
	bool to_thread = call->number != SYS_kill && call->number != SYS_rt_sigqueueinfo;
	bool has_info =
		call->number == SYS_rt_sigqueueinfo || call->number == SYS_rt_tgsigqueueinfo;
	const uint64_t *arg = call->arg + (to_thread && call->number != SYS_tkill);
	struct ecotlb_emu_core *core = thread_find((pid_t)arg[0]);
	int signal = (int)arg[1];
	siginfo_t info = { .si_code = to_thread ? SI_TKILL : SI_USER };

	if (!core || (!to_thread && core->id)) {
		long error = forward(call);

		/* If the group is ours, the supervisor takes the signal before it answers. */
		if (!error && (pid_t)arg[0] <= 0)
			supervisor_call(&(struct call){ .number = SYS_getppid });
		return error;
	}
	if (signal < 1 || signal > 64 || signal == SIGKILL || signal == SIGSTOP)
		return os_syscall(SYS_kill, is_vfork_child ? core->pid : run_pid, signal);
	info.si_pid = is_vfork_child ? self->pid : run_pid;
	info.si_uid = (uid_t)os_syscall(SYS_getuid);
	if (has_info && !user_read(&info, arg[2], sizeof(info)))
		return -EFAULT;
	info.si_signo = signal;
	return signals_send(to_thread ? core->id : TO_PROCESS, &info);
}

/* The supervisor has the timers, and is the only thread that Linux could signal or time. */
static long do_timer(const struct call *call)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL };
	int clock = (int)call->arg[0];

	if (call->number == SYS_timer_create && call->arg[1])
		user_read(&event, call->arg[1], sizeof(event));
	if (call->number == SYS_setitimer ? clock != ITIMER_REAL
					  : clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID ||
						    clock == CLOCK_THREAD_CPUTIME_ID)
		run_refuse(call, "on a clock of CPU time");
	if (event.sigev_notify == SIGEV_THREAD_ID)
		run_refuse(call, "for one thread, as with SIGEV_THREAD");
	return supervisor_call(call);
}

/* Descriptors */

static bool is_ours(uint64_t fd)
{
	return run_next_descriptor((unsigned)fd) == (unsigned)fd && (unsigned)fd != UINT_MAX;
}

static long do_close_range(const struct call *call)
{
	unsigned first = (unsigned)call->arg[0], last = (unsigned)call->arg[1], ours;
	long error = first > last ? -EINVAL : 0;

	if (call->arg[2] & CLOSE_RANGE_UNSHARE && !is_vfork_child)
		run_refuse(call, "with CLOSE_RANGE_UNSHARE");
	for (; !error && (ours = run_next_descriptor(first)) <= last && ours != UINT_MAX;
	     first = ours + 1)
		error = first < ours ? os_syscall(call->number, first, ours - 1, call->arg[2]) : 0;
	return error || first > last ? error : os_syscall(call->number, first, last, call->arg[2]);
}

static long do_fcntl(const struct call *call)
{
	long result;

	if ((int)call->arg[1] != F_SETLK && (int)call->arg[1] != F_SETLKW)
		return forward(call);
	memory_note_locking((int)call->arg[0]);
	result = forward(call);
	files_note_locking(-1);
	return result;
}

/* One message at a time, which is a count that any caller must expect. */
static long do_messages(const struct call *call)
{
	const struct call one = { call->number == SYS_sendmmsg ? SYS_sendmsg : SYS_recvmsg,
				  { call->arg[0], call->arg[1],
				    call->arg[3] & ~(uint64_t)MSG_WAITFORONE },
				  call->context };
	long length = (unsigned)call->arg[2] ? forward(&one) : 0;

	if (length < 0 || !(unsigned)call->arg[2])
		return length;
	return user_write(call->arg[1] + offsetof(struct mmsghdr, msg_len), &length,
			  sizeof(unsigned))
		       ? 1
		       : -EFAULT;
}

/* What a process has one of */

static long do_limit(const struct call *call)
{
	struct call get = { SYS_prlimit64, { 0, call->arg[0], call->arg[1] }, call->context };
	struct rlimit limit;
	long error;

	if (call->number == SYS_prlimit64)
		get = *call;
	if (is_vfork_child || !get.arg[2] || ((pid_t)get.arg[0] && (pid_t)get.arg[0] != run_pid))
		return forward(&get);
	if (!user_read(&limit, get.arg[2], sizeof(limit)))
		return -EFAULT;
	get.arg[0] = get.arg[2] = 0;
	error = forward(&get);
	error = error ?: thread_call_everywhere(with_argument(get, 3, 0), &limit, sizeof(limit));
	if (!error && (int)get.arg[1] == RLIMIT_STACK)
		startup_grow_stack(limit.rlim_cur);
	return error;
}

/* libc has each thread make these calls, and the supervisor follows the first. */
static long change_user(const struct call *call)
{
	long error = self->id ? 0 : supervisor_call(call);

	error = error ?: forward(call);
	clone_bind_to_program();
	return error;
}

static long change_group(const struct call *call)
{
	pid_t pid = call->number == SYS_setsid ? 0 : (pid_t)call->arg[0];

	if (is_vfork_child || (pid && pid != run_pid))
		return supervisor_call(call);
	if (self->id || !supervisor_is_alone())
		run_refuse(call, "while the program has other threads");
	return forward(call);
}

static long do_prctl(const struct call *call)
{
	switch ((int)call->arg[0]) {
	case PR_SET_SECCOMP:
	case PR_SET_SYSCALL_USER_DISPATCH:
	case PR_SET_MM:
		run_refuse(call, "with PR_SET_SECCOMP, PR_SET_SYSCALL_USER_DISPATCH or PR_SET_MM");
	case PR_SET_VMA:
		return -EINVAL;
	case PR_SET_PDEATHSIG:
		if (!is_vfork_child)
			return self->id ? supervisor_call(call) : forward(call);
		clone_death_signal = (int)call->arg[1];
		return 0;
	case PR_SET_CHILD_SUBREAPER:
	case PR_GET_CHILD_SUBREAPER:
		return self->id ? supervisor_call(call) : forward(call);
	default:
		return forward(call);
	}
}

static long do_arch_prctl(const struct call *call)
{
	if ((int)call->arg[0] == ARCH_GET_FS)
		return user_write(call->arg[1], &trap_program_tls, sizeof(uintptr_t)) ? 0 : -EFAULT;
	if ((int)call->arg[0] != ARCH_SET_FS)
		return forward(call);
	trap_program_tls = call->arg[1];
	return 0;
}

static long do_membarrier(const struct call *call)
{
	if (!(call->arg[0] &
	      (MEMBARRIER_CMD_PRIVATE_EXPEDITED | MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE |
	       MEMBARRIER_CMD_GLOBAL_EXPEDITED)))
		return forward(call);
	thread_stop_others();
	thread_resume_others();
	return 0;
}

/* Each would let Linux reach the memory behind the TLBs, or change what the cores must share. */
static bool is_refused(const struct call *call)
{
	static const long numbers[] = {
		SYS_io_setup,
		SYS_io_uring_setup,
		SYS_userfaultfd,
		SYS_vmsplice,
		SYS_shmat,
		SYS_ptrace,
		SYS_process_vm_readv,
		SYS_process_vm_writev,
		SYS_process_madvise,
		SYS_remap_file_pages,
		SYS_move_pages,
		SYS_pkey_mprotect,
		SYS_futex_waitv,
		SYS_seccomp,
		SYS_unshare,
		SYS_setns,
		SYS_modify_ldt,
		SYS_signalfd,
		SYS_signalfd4,
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		if (call->number == numbers[i])
			return true;
	}
	return (call->number == SYS_sendmsg && call->arg[2] & MSG_ZEROCOPY) ||
	       (call->number == SYS_sendto && call->arg[3] & MSG_ZEROCOPY);
}

/* The rest */

static long do_close(const struct call *call)
{
	return is_ours(call->arg[0]) ? -EBADF : forward(call);
}

static long do_dup(const struct call *call)
{
	if (is_ours(call->arg[1]))
		run_refuse(call, "onto a descriptor that the emulator uses");
	return forward(call);
}

static long do_getpid(const struct call *call)
{
	(void)call;
	return is_vfork_child ? self->pid : run_pid;
}

static long do_exit(const struct call *call)
{
	if (call->number == SYS_exit)
		clone_exit(call);
	robust_end_process(W_EXITCODE((int)call->arg[0] & 0xff, 0));
}

static long do_masked_wait(const struct call *call)
{
	return wait_with_mask(call, call->number == SYS_rt_sigsuspend ? 0
				    : call->number == SYS_ppoll	      ? 3
				    : call->number == SYS_pselect6    ? 5
								      : 4);
}

/* No page is ever swapped or moved. libc does without clone3 and rseq, and pkey_alloc may fail. */
static long answer(const struct call *call)
{
	return call->number == NR_CLONE3 || call->number == SYS_rseq ? -ENOSYS
	       : call->number == SYS_pkey_alloc			     ? -ENOSPC
								     : 0;
}

#define ON(name, function) [SYS_##name] = function

/* clang-format off */
static long (*const served[LAST_CALL + 1])(const struct call *call) = {
	ON(mmap, memory_call), ON(munmap, memory_call), ON(madvise, memory_call),
	ON(mprotect, memory_call), ON(mremap, memory_call), ON(brk, memory_call),
	ON(msync, memory_call), ON(mincore, memory_mincore), ON(membarrier, do_membarrier),
	ON(mlock, answer), ON(mlock2, answer), ON(munlock, answer), ON(mlockall, answer),
	ON(munlockall, answer), ON(mbind, answer), ON(pkey_alloc, answer),

	ON(clone, clone_call), ON(fork, clone_call), ON(vfork, clone_call), ON(clone3, answer),
	ON(rseq, answer), ON(set_tid_address, clone_set_tid_address),
	ON(set_robust_list, robust_set_list), ON(arch_prctl, do_arch_prctl), ON(futex, do_futex),
	ON(exit, do_exit), ON(exit_group, do_exit), ON(execve, exec_call), ON(execveat, exec_call),
	ON(wait4, supervisor_wait), ON(waitid, supervisor_wait),

	ON(rt_sigaction, signals_sigaction), ON(rt_sigprocmask, signals_sigprocmask),
	ON(rt_sigpending, signals_sigpending), ON(rt_sigtimedwait, signals_sigtimedwait),
	ON(rt_sigreturn, signals_sigreturn), ON(sigaltstack, frame_sigaltstack),
	ON(kill, do_kill), ON(tkill, do_kill), ON(tgkill, do_kill), ON(rt_sigqueueinfo, do_kill),
	ON(rt_tgsigqueueinfo, do_kill), ON(rt_sigsuspend, do_masked_wait), ON(ppoll, do_masked_wait),
	ON(pselect6, do_masked_wait), ON(epoll_pwait, do_masked_wait),
	ON(epoll_pwait2, do_masked_wait),

	ON(setitimer, do_timer), ON(timer_create, do_timer), ON(alarm, supervisor_call),
	ON(getitimer, supervisor_call), ON(timer_settime, supervisor_call),
	ON(timer_gettime, supervisor_call), ON(timer_getoverrun, supervisor_call),
	ON(timer_delete, supervisor_call), ON(clock_gettime, usage_clock_gettime),
	ON(getrusage, usage_getrusage), ON(times, usage_times),

	ON(getpid, do_getpid), ON(getppid, supervisor_call), ON(prctl, do_prctl),
	ON(setrlimit, do_limit), ON(prlimit64, do_limit), ON(setsid, change_group),
	ON(setpgid, change_group), ON(setuid, change_user), ON(setgid, change_user),
	ON(setreuid, change_user), ON(setregid, change_user), ON(setresuid, change_user),
	ON(setresgid, change_user), ON(setfsuid, change_user), ON(setfsgid, change_user),

	ON(close, do_close), ON(close_range, do_close_range), ON(dup2, do_dup), ON(dup3, do_dup),
	ON(fcntl, do_fcntl), ON(sendmmsg, do_messages), ON(recvmmsg, do_messages),
};
/* clang-format on */

long calls_serve(const struct call *call)
{
	if (call->number < 0 || call->number > LAST_CALL)
		return -ENOSYS;
	if (is_refused(call))
		run_refuse(call, "");
	return (served[call->number] ?: forward)(call);
}

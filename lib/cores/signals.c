/* SPDX-License-Identifier: MIT */
#include "cores/signals.h"
#include "cores/robust.h"
#include "cores/thread.h"
#include "cores/user.h"

#define SIGNALS 64
#define MAX_PENDING 4096
#define FIRST_QUEUED 32 /* below this, one pending signal stands for any number */

#define UNBLOCKABLE (signal_bit(SIGKILL) | signal_bit(SIGSTOP))
#define IGNORED_BY_DEFAULT \
	(signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH))
#define STOPPING (signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU))

struct pending {
	uint32_t target;
	siginfo_t info;
};

/* Written under the lock, but for a thread's own masks. */
static struct {
	_Atomic bool locked;
	_Atomic uint32_t count;
	struct action actions[1 + SIGNALS];
	struct {
		_Atomic uint64_t blocked;
		_Atomic uint64_t awaited; /* by sigtimedwait */
		_Atomic bool in_process;
	} threads[MAX_THREADS];
	struct pending queue[MAX_PENDING];
} * shared;

static struct action *actions;
static uint64_t saved_mask;
static bool has_saved_mask;

static long real_action(int signal, const struct action *wanted, struct action *old)
{
	return os_syscall(SYS_rt_sigaction, signal, wanted, old, sizeof(uint64_t));
}

void signals_init(void)
{
	uint64_t mask = 0;

	shared = run_map_shared(sizeof(*shared));
	actions = shared->actions;
	for (int signal = 1; signal <= SIGNALS; signal++)
		real_action(signal, NULL, &actions[signal]);
	os_syscall(SYS_sigaltstack, NULL, &frame_stack);
	os_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){ UINT64_MAX }, &mask, sizeof(mask));
	signals_attach(mask);
	signals_take_pending();
}

void signals_take_pending(void)
{
	const uint64_t set =
		signals_mask() & ~(signal_bit(KICK_SIGNAL) | signal_bit(SUPERVISOR_SIGNAL));
	siginfo_t info;

	while (!self->id && os_syscall(SYS_rt_sigtimedwait, &set, &info, &(struct timespec){ 0 },
				       sizeof(set)) > 0)
		signals_send(TO_PROCESS, &info);
}

uint64_t signals_mask(void)
{
	return shared->threads[self->id].blocked;
}

/* The store comes before the load, which pairs with signals_try_send(). */
static void set_mask(uint64_t mask)
{
	if (atomic_exchange(&shared->threads[self->id].blocked, mask & ~UNBLOCKABLE) !=
		    (mask & ~UNBLOCKABLE) &&
	    shared->count)
		thread_wake(self);
}

struct action signals_action(int signal)
{
	return actions[signal];
}

/* Sending */

static bool is_ignored(int signal)
{
	return actions[signal].handler == (uintptr_t)SIG_IGN ||
	       (actions[signal].handler == (uintptr_t)SIG_DFL &&
		signal_bit(signal) & IGNORED_BY_DEFAULT);
}

static bool blocks(uint32_t id, int signal)
{
	return shared->threads[id].blocked & signal_bit(signal);
}

/* The thread that is to take a signal, or TO_PROCESS if none can. */
static uint32_t taker_of(uint32_t target, int signal)
{
	for (uint32_t id = 0; id < self->machine->config.cores; id++) {
		if ((id == target || (target == TO_PROCESS && shared->threads[id].in_process)) &&
		    (!blocks(id, signal) || shared->threads[id].awaited & signal_bit(signal)))
			return id;
	}
	return TO_PROCESS;
}

static void wake_taker(const struct pending *it)
{
	uint32_t id = taker_of(it->target, it->info.si_signo);

	if (id != TO_PROCESS)
		thread_wake(&self->machine->cores[id]);
}

int signals_try_send(uint32_t target, const siginfo_t *info)
{
	int signal = info->si_signo, error = 0;
	struct pending *it = shared->queue;
	uint32_t taker;

	if (!run_try_lock(&shared->locked))
		return -EBUSY;
	taker = taker_of(target, signal);
	while (it < shared->queue + shared->count &&
	       (signal >= FIRST_QUEUED || it->target != target || it->info.si_signo != signal))
		it++;
	if (it == shared->queue + MAX_PENDING) {
		error = -EAGAIN;
	} else if (it == shared->queue + shared->count &&
		   (taker == TO_PROCESS || blocks(taker, signal) || !is_ignored(signal))) {
		*it = (struct pending){ target, *info };
		shared->count++; /* before the masks are read again: pairs with set_mask() */
		wake_taker(it);
	}
	shared->locked = false;
	return error;
}

int signals_send(uint32_t target, const siginfo_t *info)
{
	int error;

	while ((error = signals_try_send(target, info)) == -EBUSY)
		os_syscall(SYS_sched_yield);
	return error;
}

/* Taking */

static bool is_mine(const struct pending *it)
{
	return it->target == self->id || (it->target == TO_PROCESS && !is_vfork_child);
}

static void remove_pending(struct pending *it)
{
	memmove(it, it + 1, (shared->queue + --shared->count - it) * sizeof(*it));
}

/* Takes the lowest of those signals. With none, it passes on those that others can take. */
static bool take(uint64_t wanted, siginfo_t *info)
{
	struct pending *best = NULL;

	run_lock(&shared->locked);
	for (struct pending *it = shared->queue; it < shared->queue + shared->count; it++) {
		if (is_mine(it) && wanted & signal_bit(it->info.si_signo) &&
		    (!best || it->info.si_signo < best->info.si_signo))
			best = it;
	}
	if (best) {
		*info = best->info;
		remove_pending(best);
	}
	for (struct pending *it = shared->queue; !best && it < shared->queue + shared->count; it++)
		wake_taker(it);
	shared->locked = false;
	return best;
}

void signals_attach(uint64_t mask)
{
	static struct action own[1 + SIGNALS];

	if (is_vfork_child)
		actions = memcpy(own, actions, sizeof(own));
	shared->threads[self->id].blocked = UINT64_MAX;
	/* What was sent to the core's last thread. */
	run_lock(&shared->locked);
	for (struct pending *it = shared->queue + shared->count; it-- > shared->queue;) {
		if (it->target == self->id)
			remove_pending(it);
	}
	shared->threads[self->id].in_process = !is_vfork_child;
	shared->locked = false;
	set_mask(mask);
}

void signals_detach(void)
{
	shared->threads[self->id].in_process = false;
	shared->threads[self->id].blocked = UINT64_MAX;
	take(0, &(siginfo_t){ 0 });
}

uint64_t signals_to_linux(bool with_handlers)
{
	for (int signal = 1; signal <= SIGNALS; signal++) {
		bool keeps = with_handlers || actions[signal].handler == (uintptr_t)SIG_IGN;

		real_action(signal, keeps ? &actions[signal] : &(struct action){ 0 }, NULL);
	}
	for (siginfo_t info; !with_handlers && take(signals_mask(), &info);)
		os_syscall(SYS_rt_tgsigqueueinfo, self->pid, self->pid, info.si_signo, &info);
	return signals_mask();
}

/* Takes the default action, or returns false if there is none to take. */
static bool act_by_default(int signal)
{
	if (is_ignored(signal))
		return true;
	if (actions[signal].handler != (uintptr_t)SIG_DFL)
		return false;
	if (!(signal_bit(signal) & STOPPING))
		robust_end_process(signal);
	os_syscall(SYS_kill, run_pid, signal);
	return true;
}

static void enter_handler(ucontext_t *context, const siginfo_t *info)
{
	struct action action = actions[info->si_signo];

	if (action.flags & SA_RESETHAND)
		actions[info->si_signo].handler = (uintptr_t)SIG_DFL;
	if (!frame_push(context, &action, info, has_saved_mask ? saved_mask : signals_mask()))
		robust_end_process(SIGSEGV);
	has_saved_mask = false;
	set_mask(signals_mask() | action.mask |
		 (action.flags & SA_NODEFER ? 0 : signal_bit(info->si_signo)));
}

void signals_force(ucontext_t *context, const siginfo_t *info)
{
	if (actions[info->si_signo].handler <= (uintptr_t)SIG_IGN ||
	    blocks(self->id, info->si_signo))
		robust_end_process(info->si_signo);
	enter_handler(context, info);
}

void signals_wait_with(uint64_t mask)
{
	saved_mask = signals_mask();
	has_saved_mask = true;
	set_mask(mask);
}

static void restore_mask(void)
{
	if (has_saved_mask)
		set_mask(saved_mask);
	has_saved_mask = false;
}

/* The next signal that has a handler. The wake is taken first, so that a later one is not lost. */
static bool take_for_handler(siginfo_t *info, bool look)
{
	for (look |= thread_take_wake(); look && take(~signals_mask(), info);) {
		if (!act_by_default(info->si_signo))
			return true;
	}
	return false;
}

void signals_return(ucontext_t *context, const struct call *call, long result)
{
	bool interrupted = call && (result == -EINTR || result == CALL_INTERRUPTED ||
				    result == CALL_NOT_BEGUN);
	greg_t *registers = context->uc_mcontext.gregs;
	bool is_due;
	siginfo_t info;

	if (!interrupted)
		restore_mask();
	is_due = take_for_handler(&info, interrupted);
	if (interrupted && is_due &&
	    (result == -EINTR || has_saved_mask ||
	     (result == CALL_INTERRUPTED && !(actions[info.si_signo].flags & SA_RESTART)))) {
		registers[REG_RAX] = -EINTR;
	} else if (interrupted) {
		registers[REG_RAX] = call->number;
		registers[REG_RIP] -= 2;
	} else if (call && result != CALL_RETURNED) {
		registers[REG_RAX] = result;
	}
	for (; is_due; is_due = take_for_handler(&info, true))
		enter_handler(context, &info);
	restore_mask();
}

/* The calls */

long signals_sigaction(const struct call *call)
{
	int signal = (int)call->arg[0];
	struct action wanted, old;

	if (call->arg[3] != sizeof(uint64_t) || signal < 1 || signal > SIGNALS ||
	    (call->arg[1] && signal_bit(signal) & UNBLOCKABLE))
		return -EINVAL;
	if (call->arg[1] && !user_read(&wanted, call->arg[1], sizeof(wanted)))
		return -EFAULT;
	run_lock(&shared->locked);
	old = actions[signal];
	if (call->arg[1])
		actions[signal] = wanted;
	for (struct pending *it = shared->queue + shared->count; it-- > shared->queue;) {
		if (call->arg[1] && !is_vfork_child && it->info.si_signo == signal &&
		    is_ignored(signal))
			remove_pending(it);
	}
	shared->locked = false;
	return !call->arg[2] || user_write(call->arg[2], &old, sizeof(old)) ? 0 : -EFAULT;
}

long signals_sigprocmask(const struct call *call)
{
	uint64_t old = signals_mask(), set;
	int how = (int)call->arg[0];

	if (call->arg[3] != sizeof(set) || (call->arg[1] && (unsigned)how > SIG_SETMASK))
		return -EINVAL;
	if (call->arg[1] && !user_read(&set, call->arg[1], sizeof(set)))
		return -EFAULT;
	if (call->arg[1])
		set_mask(how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set);
	return !call->arg[2] || user_write(call->arg[2], &old, sizeof(old)) ? 0 : -EFAULT;
}

long signals_sigpending(const struct call *call)
{
	uint64_t set = 0;

	run_lock(&shared->locked);
	for (const struct pending *it = shared->queue; it < shared->queue + shared->count; it++)
		set |= is_mine(it) ? signal_bit(it->info.si_signo) & signals_mask() : 0;
	shared->locked = false;
	return user_write(call->arg[0], &set, min_u64(call->arg[1], sizeof(set))) ? 0 : -EFAULT;
}

long signals_sigtimedwait(const struct call *call)
{
	struct timespec left;
	siginfo_t info = { .si_signo = 0 };
	long result = 1;
	uint64_t set;

	if (!user_read(&set, call->arg[0], sizeof(set)) ||
	    (call->arg[2] && !user_read(&left, call->arg[2], sizeof(left))))
		return -EFAULT;
	shared->threads[self->id].awaited = set;
	if (!take(set, &info))
		result = thread_call(SYS_ppoll,
				     (uint64_t[6]){ 0, 0, call->arg[2] ? (uintptr_t)&left : 0 });
	shared->threads[self->id].awaited = 0;
	if (result <= 0 && !take(set, &info))
		return result ?: -EAGAIN;
	return !call->arg[1] || user_write(call->arg[1], &info, sizeof(info)) ? info.si_signo
									      : -EFAULT;
}

long signals_sigreturn(const struct call *call)
{
	uint64_t mask;

	if (!frame_pop(call->context, &mask))
		robust_end_process(SIGSEGV);
	set_mask(mask);
	return CALL_RETURNED;
}

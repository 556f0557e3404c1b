/* SPDX-License-Identifier: MIT */
#include "cores/trap.h"
#include "cores/signals.h"
#include "cores/startup.h"
#include "cores/supervisor.h"
#include "cores/thread.h"
#include "cores/user.h"
#include "emu/core.h"
#include "emu/machine.h"
#include "sys/clock.h"
#include "sys/features.h"

#include <linux/audit.h>
#include <locale.h>
#include <sys/prctl.h>

/* A forwarded interrupt may nest a handler for each core, each with a list of targets. */
#define STACK_SIZE (2 * MIB)
#define DISPATCHED 2 /* SYS_USER_DISPATCH */

#define FAULTS \
	(signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGFPE) | signal_bit(SIGILL) | \
	 signal_bit(SIGTRAP) | signal_bit(SIGSYS))
#define TAKEN (FAULTS | signal_bit(KICK_SIGNAL) | signal_bit(WAKE_SIGNAL))

uintptr_t trap_program_tls;

static uintptr_t runtime_tls;
static char *stack;
static volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;
static long (*serve_call)(const struct call *call);
static const ucontext_t *program;

static void on_call(const siginfo_t *info, ucontext_t *context)
{
	const greg_t *in = context->uc_mcontext.gregs;
	const struct call call = { info->si_syscall,
				   { in[REG_RDI], in[REG_RSI], in[REG_RDX], in[REG_R10], in[REG_R8],
				     in[REG_R9] },
				   context };
	long result;

	if (info->si_arch != AUDIT_ARCH_X86_64)
		run_fail("cannot emulate the 32-bit system call %ld", call.number);
	result = serve_call(&call);
	/* A forked child is no core. */
	if (!self)
		return;
	thread_poll();
	signals_return(context, &call, result);
}

/*
 * A miss takes a thousand times as long as on hardware, so its time does not count toward the
 * slice. Otherwise a scheme that flushes at each switch would do little but refill. The way into
 * the trap and out again is taken to be the shortest time between two misses.
 */
static bool on_access(siginfo_t *info, ucontext_t *context)
{
	static uint64_t last_end, shortest = UINT32_MAX;
	uint64_t began = os_now_ns();
	bool served = user_fault(info, context, context);

	shortest = min_u64(shortest, began - last_end);
	last_end = os_now_ns();
	self->next_switch += last_end - began + (shortest < UINT32_MAX ? shortest : 0);
	return served;
}

static NOINLINE void serve(int signal, siginfo_t *info, ucontext_t *context)
{
	bool is_access = signal == SIGSEGV || signal == SIGBUS;

	program = context;
	if (signal == SIGSYS && info->si_code == DISPATCHED) {
		on_call(info, context);
		return;
	}
	/* First, so that the entry which a miss fills is still there for the access. */
	thread_poll();
	if (signal == KICK_SIGNAL ? info->si_code != SI_TKILL && info->si_code != SI_TIMER
				  : info->si_code <= 0)
		supervisor_pass_on(signal);
	else if (signal != KICK_SIGNAL && !(is_access && on_access(info, context)))
		signals_force(context, info);
	signals_return(context, NULL, 0);
}

/* The runtime has touched the program's memory, or has a fault of its own. */
static NOINLINE void serve_nested(int signal, siginfo_t *info, ucontext_t *context)
{
	if (signal == KICK_SIGNAL || info->si_code <= 0)
		return;
	if ((signal == SIGSEGV || signal == SIGBUS) &&
	    ((!self->irqs_disabled && user_fault(info, context, program)) || gate_give_up(context)))
		return;
	if (emu_explain_fault(info->si_addr))
		emu_fail(self, "%s", emu_explain_fault(info->si_addr));
	run_log_failure(
		"the emulator or the scheme has crashed; a scheme's hooks must not use malloc, "
		"stdio or the program's heap");
	run_end(signal);
}

/* The program's thread-local data may not be in the TLB, so nothing here may read it. */
static void on_signal(int signal, siginfo_t *info, void *context)
{
	if (signal == WAKE_SIGNAL) {
		gate_interrupt(context);
	} else if (selector == SYSCALL_DISPATCH_FILTER_ALLOW) {
		serve_nested(signal, info, context);
	} else {
		selector = SYSCALL_DISPATCH_FILTER_ALLOW;
		trap_program_tls = gate_swap_tls(runtime_tls);
		serve(signal, info, context);
		gate_swap_tls(trap_program_tls);
		selector = SYSCALL_DISPATCH_FILTER_BLOCK;
	}
}

static long dispatch(int mode)
{
	bool on = mode == PR_SYS_DISPATCH_ON;

	return os_syscall(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, mode, on ? gate_sigreturn : NULL,
			  on ? GATE_SIGRETURN_SIZE : 0, on ? &selector : NULL);
}

bool trap_is_available(void)
{
	return os_feature_allowed(OS_SYSCALL_DISPATCH) && !dispatch(PR_SYS_DISPATCH_OFF);
}

void trap_attach(void)
{
	if (dispatch(PR_SYS_DISPATCH_ON))
		run_fail("cannot turn on syscall user dispatch");
}

static void set_mask(uint64_t mask)
{
	os_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}

/* A kick waits until the core is back in the program. Every other signal stays blocked. */
void trap_take_signals(void)
{
	const struct action ours = { (uintptr_t)on_signal,
				     SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART |
					     ACTION_HAS_RESTORER,
				     (uintptr_t)gate_sigreturn, signal_bit(KICK_SIGNAL) };

	set_mask(UINT64_MAX);
	for (int signal = 1; signal <= 64; signal++)
		os_syscall(SYS_rt_sigaction, signal,
			   signal_bit(signal) & TAKEN ? &ours : &(struct action){ 0 }, NULL,
			   sizeof(ours.mask));
	set_mask(~TAKEN | signal_bit(KICK_SIGNAL));
}

void trap_start(void (*function)(void), long (*serve_with)(const struct call *call))
{
	serve_call = serve_with;
	stack = run_map_private(STACK_SIZE);
	os_syscall(SYS_mprotect, stack, PAGE, PROT_NONE);
	runtime_tls = startup_copy_tls();
	gate_init();
	trap_program_tls = gate_swap_tls(runtime_tls);
	/* The program's locale will be in its heap. */
	uselocale(newlocale(LC_ALL_MASK, "C", NULL));
	gate_on_stack(function, stack + STACK_SIZE);
	gate_swap_tls(trap_program_tls);

	os_syscall(SYS_sigaltstack, (&(stack_t){ stack, (int)STACK_AUTODISARM, STACK_SIZE }), NULL);
	trap_take_signals();
	trap_attach();
	set_mask(~TAKEN);
	selector = SYSCALL_DISPATCH_FILTER_BLOCK;
}

/* SPDX-License-Identifier: MIT */
#include "emu/engine/process.h"
#include "emu/core.h"
#include "emu/lifecycle.h"
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/log.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define INTERRUPT_SIGNAL SIGUSR1
#define PROGRESS_MS 200

struct ecotlb_emu_core *process_core;

void process_fail(const char *call)
{
	emu_fail(process_core, "%s: %s", call, os_error_text(errno));
}

long process_check(const char *call, long result)
{
	if (os_to_libc(result) == -1)
		process_fail(call);
	return result;
}

void process_end(struct ecotlb_emu_core *core)
{
	(void)core;
	_exit(1);
}

void process_handle(int signal, void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action = { .sa_sigaction = handler,
				    .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART };

	if (sigaction(signal, &action, NULL))
		process_fail("sigaction");
}

void process_interrupt(struct ecotlb_emu_core *core, uint32_t target, double delay_ns)
{
	(void)delay_ns;
	if (kill(core->machine->cores[target].pid, INTERRUPT_SIGNAL))
		process_fail("kill");
}

void process_relax(struct ecotlb_emu_core *core)
{
	if (core->machine->config.cores > core->machine->cpus.count)
		sched_yield();
	else
		cpu_relax();
}

uint64_t process_now(struct ecotlb_emu_core *core)
{
	(void)core;
	return os_now_ns();
}

static void on_event(int signal, siginfo_t *info, void *context)
{
	int saved = errno;

	(void)info;
	(void)context;
	emu_raise(process_core, signal == INTERRUPT_SIGNAL ? EMU_INTERRUPT : EMU_TICK);
	errno = saved;
}

static _Noreturn void core_entry(struct ecotlb_emu_core *core, pid_t parent,
				 void (*prepare)(struct ecotlb_emu_core *))
{
	uint64_t tick = core->machine->config.tick_ns;
	struct timeval period = { (time_t)(tick / NS_PER_S), (long)(tick % NS_PER_S / NS_PER_US) };
	sigset_t none;

	process_core = core;
	core->pid = getpid();
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(1);
	if (os_pin_thread(process_cpu(core->machine, core->id)))
		process_fail("sched_setaffinity");
	prepare(core);
	process_handle(INTERRUPT_SIGNAL, on_event);
	process_handle(SIGALRM, on_event);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (!core->machine->config.lock_step &&
	    setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL))
		process_fail("setitimer");
	emu_core_main(core);
	fflush(NULL);
	_exit(0);
}

/* A pipe per core closes when the core ends, which needs no SIGCHLD handler in our caller. */
struct children {
	uint32_t started;
	pid_t pids[MAX_PROCESSES];
	struct pollfd pipes[MAX_PROCESSES];
};

static int start_core(struct emu_machine *machine, struct children *children,
		      void (*prepare)(struct ecotlb_emu_core *))
{
	pid_t parent = getpid(), pid = -1;
	int ends[2];

	if (!pipe2(ends, O_CLOEXEC)) {
		pid = fork();
		if (!pid)
			core_entry(&machine->cores[children->started], parent, prepare);
		close(ends[1]);
		if (pid < 0)
			close(ends[0]);
	}
	if (pid < 0) {
		os_log("cannot start core %u: %s", children->started, strerror(errno));
		return -1;
	}
	children->pids[children->started] = pid;
	children->pipes[children->started++] = (struct pollfd){ .fd = ends[0] };
	return 0;
}

static int reap(struct children *children, uint32_t core)
{
	int status = 0;

	while (waitpid(children->pids[core], &status, 0) < 0 && errno == EINTR)
		;
	close(children->pipes[core].fd);
	children->pipes[core].fd = -1;
	return status;
}

static int wait_for_cores(struct emu_machine *machine, struct children *children)
{
	const struct emu_config *config = &machine->config;

	for (uint32_t running = children->started; running;) {
		if (poll(children->pipes, children->started, PROGRESS_MS) <= 0) {
			if (config->progress)
				config->progress(config, machine->ops_done);
			continue;
		}
		for (uint32_t core = 0; core < children->started; core++) {
			int status;

			if (!children->pipes[core].revents)
				continue;
			running--;
			status = reap(children, core);
			if (WIFSIGNALED(status))
				os_log("core %u died: %s", core, strsignal(WTERMSIG(status)));
			else if (!status && !machine->cores[core].ended && (status = -1))
				os_log("core %u exited in the middle of its work", core);
			if (status)
				return -1;
		}
	}
	return 0;
}

int process_run(struct emu_machine *machine, void (*prepare)(struct ecotlb_emu_core *core))
{
	struct children children = { 0 };
	struct sigaction on_child;
	int status = 0;

	/* If it came to us ignored, there would be no status to wait for. */
	if (!sigaction(SIGCHLD, NULL, &on_child) && on_child.sa_handler == SIG_IGN)
		signal(SIGCHLD, SIG_DFL);
	/* Or each core would print it again. */
	fflush(NULL);
	while (!status && children.started < machine->config.cores)
		status = start_core(machine, &children, prepare);
	status = status ?: wait_for_cores(machine, &children);
	for (uint32_t core = 0; core < children.started; core++) {
		if (children.pipes[core].fd >= 0)
			kill(children.pids[core], SIGKILL);
	}
	for (uint32_t core = 0; core < children.started; core++) {
		if (children.pipes[core].fd >= 0)
			reap(&children, core);
	}
	return status;
}

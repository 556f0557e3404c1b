/* SPDX-License-Identifier: MIT */
/*
 * A core's part of the machine belongs to whoever has changed its state from IN_LINUX. Work for a
 * core is posted before its state is read, and whoever stores IN_LINUX looks for work afterwards.
 * Both are sequentially consistent, so one side sees the other (HANDOVER).
 */
#include "cores/thread.h"
#include "cores/view.h"
#include "emu/core.h"
#include "emu/lifecycle.h"
#include "emu/oracle.h"
#include "emu/sched.h"
#include "emu/tlb.h"
#include "sys/clock.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/resource.h>

#define MAX_LOGGED_CALLS (1U << 22)

enum state {
	BORROWED,
	IN_LINUX,
	RUNNING
};

struct thread {
	alignas(CACHE_LINE) _Atomic uint32_t state;
	_Atomic uint32_t woken;
	_Atomic bool must_mark;
	int stat_fd;
};

static struct {
	struct thread threads[MAX_THREADS];
	_Atomic bool creating;
	_Atomic uint32_t stopper;	  /* 1 more than the core, or 0 */
	struct ecotlb_emu_change to_mark; /* under the memory lock; its kind is the call */
	_Atomic uint32_t logged;
	struct {
		struct call call;
		uint64_t value[2];
	} log[MAX_LOGGED_CALLS];
} * shared;

static uint32_t replayed;
static long sleeps;
static int timer;

#define each_core(core) \
	for (struct ecotlb_emu_core * (core) = self->machine->cores; \
	     (core) < self->machine->cores + self->machine->config.cores; (core)++)

static struct thread *thread_of(const struct ecotlb_emu_core *core)
{
	return &shared->threads[core->id];
}

static void send(const struct ecotlb_emu_core *core, int signal)
{
	/* If it is refused, as while the cores change their user, the next tick will do. */
	os_syscall(SYS_tkill, core->pid, signal);
}

static void close_pages(struct ecotlb_emu_core *core, uint32_t first, uint32_t pages)
{
	if (thread_of(core)->state == RUNNING)
		view_close(first, pages);
	else
		view_close_later(core, first, pages);
}

/* Stale entries */

bool thread_entry_is_current(const struct tlb_entry *entry)
{
	uint64_t pte = page_at(self, entry->tag - 1)->pte;

	return (pte & (PTE_PRESENT | PTE_NO_ACCESS)) == PTE_PRESENT &&
	       pte_frame(pte) == entry->guest_frame && (pte & PTE_WRITABLE || !entry->writable) &&
	       oracle_judge_entry(self, entry) == NO_VIOLATION;
}

/* The core's next entry for the range that is being marked, from `*at` on, or NULL. */
static struct tlb_entry *next_to_mark(const struct ecotlb_emu_core *core, uint32_t *at)
{
	const struct ecotlb_emu_change *range = &shared->to_mark;
	uint32_t size = core->machine->config.tlb_entries;

	while (core->cached[0] && *at < min_u64((uint64_t)range->pages * TLB_WAYS, size)) {
		struct tlb_entry *entry =
			&core->tlb[(range->first * TLB_WAYS + (*at)++) & (size - 1)];

		if (entry->tag - 1 - range->first < range->pages)
			return entry;
	}
	return NULL;
}

static void mark_if_asked(struct ecotlb_emu_core *core)
{
	uint32_t at = 0;

	if (!thread_of(core)->must_mark)
		return;
	for (struct tlb_entry *entry; (entry = next_to_mark(core, &at));) {
		if (!thread_entry_is_current(entry))
			entry->stale = 1 + shared->to_mark.kind;
	}
	close_pages(core, shared->to_mark.first, shared->to_mark.pages);
	thread_of(core)->must_mark = false; /* pairs with thread_mark_stale() */
}

/* Doing a core's work */

static bool has_work(const struct ecotlb_emu_core *core)
{
	return core->events || thread_of(core)->must_mark;
}

static bool borrow(struct ecotlb_emu_core *core, enum state as)
{
	return atomic_compare_exchange_strong(&thread_of(core)->state, &(uint32_t){ IN_LINUX }, as);
}

static void give_back(struct ecotlb_emu_core *core)
{
	thread_of(core)->state = IN_LINUX; /* HANDOVER */
	while (has_work(core) && borrow(core, BORROWED)) {
		mark_if_asked(core);
		emu_serve(core);
		thread_of(core)->state = IN_LINUX;
	}
}

static void notify(struct ecotlb_emu_core *core)
{
	if (borrow(core, BORROWED)) /* HANDOVER */
		give_back(core);
	else if (thread_of(core)->state == RUNNING)
		send(core, KICK_SIGNAL);
}

static bool raise_tick(struct ecotlb_emu_core *core, uint64_t now)
{
	uint64_t tick = core->machine->config.tick_ns;

	if (now < core->next_tick)
		return false;
	core->next_tick = now - now % tick + tick;
	core->events |= EMU_TICK;
	return true;
}

/* The state follows the name, which is in brackets and has up to 15 bytes of any kind. */
static bool is_asleep(const struct ecotlb_emu_core *core)
{
	char text[32] = "";
	const char *end;

	os_syscall(SYS_pread64, thread_of(core)->stat_fd, text, sizeof(text) - 1, 0);
	end = strrchr(text, ')');
	return end && end[1] && (end[2] == 'S' || end[2] == 'D');
}

static void visit_others(void)
{
	uint64_t now = os_now_ns();

	each_core(core) {
		if ((core->idle && now < core->next_tick) || !borrow(core, BORROWED))
			continue;
		if (!core->idle && is_asleep(core))
			sched_sleep(core);
		raise_tick(core, now);
		emu_serve(core);
		give_back(core);
	}
}

void thread_visit_others(void)
{
	emu_enter_kernel(self);
	visit_others();
	emu_leave_kernel(self);
}

static void interrupt(struct ecotlb_emu_core *core, uint32_t id, double delay_ns)
{
	(void)delay_ns;
	core->machine->cores[id].events |= EMU_INTERRUPT;
	notify(&core->machine->cores[id]);
}

static void relax(struct ecotlb_emu_core *core)
{
	mark_if_asked(core);
	if (raise_tick(core, os_now_ns()) && core->awaits_memory)
		visit_others();
	/* A hook that runs on a borrowed core may be waiting for ours. */
	if (core != self && core->calling && thread_of(self)->state == RUNNING && self->events)
		emu_serve(self);
	os_syscall(SYS_sched_yield);
}

static void fail(struct ecotlb_emu_core *core)
{
	(void)core;
	run_end(W_EXITCODE(1, 0));
}

const struct emu_engine *thread_engine(const struct emu_engine *engine)
{
	static struct emu_engine ours;

	ours = *engine;
	ours.open = view_open;
	ours.close = close_pages;
	ours.interrupt = interrupt;
	ours.relax = relax;
	ours.fail = fail;
	return &ours;
}

/* An entry that is being filled is not seen here, so its core checks it: pairs with user.c. */
void thread_mark_stale(uint32_t first, uint32_t pages, enum freeing_call call)
{
	shared->to_mark =
		(struct ecotlb_emu_change){ .first = first, .pages = pages, .kind = call };
	emu_enter_kernel(self);
	each_core(core) {
		if (!next_to_mark(core, &(uint32_t){ 0 }))
			continue;
		thread_of(core)->must_mark = true;
		notify(core);
	}
	each_core(core) {
		while (thread_of(core)->must_mark)
			emu_wait(self, NULL);
	}
	emu_leave_kernel(self);
}

/* Calls to Linux */

void thread_enter_linux(void)
{
	emu_enter_kernel(self);
	give_back(self);
}

/* Takes the core back, once no other has stopped it. Returns whether it was idle. */
static bool resume(void)
{
	for (;;) {
		uint32_t stopper;

		while (!borrow(self, RUNNING))
			os_syscall(SYS_sched_yield);
		stopper = shared->stopper; /* pairs with thread_stop_others() */
		if (!stopper || stopper == self->id + 1)
			break;
		give_back(self);
		os_syscall(SYS_futex, &shared->stopper, FUTEX_WAIT, stopper);
	}
	for (; replayed < shared->logged; replayed++)
		run_call(shared->log[replayed].call.number, shared->log[replayed].call.arg);
	view_catch_up();
	mark_if_asked(self);
	if (!self->idle)
		return false;
	sched_wake(self);
	return true;
}

static long count_sleeps(void)
{
	struct rusage usage = { .ru_nvcsw = 0 };

	os_syscall(SYS_getrusage, RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

void thread_leave_linux(void)
{
	long before = sleeps;

	sleeps = count_sleeps();
	if (!resume() && sleeps != before) {
		sched_sleep(self);
		sched_wake(self);
	}
	emu_leave_kernel(self);
}

long thread_call(long number, const uint64_t *args)
{
	long result;

	thread_enter_linux();
	result = gate_call(number, args, &thread_of(self)->woken);
	thread_leave_linux();
	return result;
}

/* A core that is running sees `woken` before it blocks again: HANDOVER. */
void thread_wake(struct ecotlb_emu_core *core)
{
	thread_of(core)->woken = true;
	send(core, thread_of(core)->state == RUNNING ? KICK_SIGNAL : WAKE_SIGNAL);
}

bool thread_take_wake(void)
{
	return thread_of(self)->woken && atomic_exchange(&thread_of(self)->woken, false);
}

void thread_poll(void)
{
	bool ticks = raise_tick(self, os_now_ns());

	if (!has_work(self) && !shared->stopper)
		return;
	emu_enter_kernel(self);
	mark_if_asked(self);
	if (ticks)
		visit_others();
	if (shared->stopper) {
		give_back(self);
		resume();
	}
	emu_leave_kernel(self);
}

/* Stopping */

void thread_stop_others(void)
{
	if (shared->stopper == self->id + 1)
		return;
	while (!atomic_compare_exchange_strong(&shared->stopper, &(uint32_t){ 0 }, self->id + 1))
		thread_poll();
	emu_enter_kernel(self);
	each_core(core) {
		if (core != self && thread_of(core)->state == RUNNING)
			send(core, KICK_SIGNAL);
	}
	each_core(core) {
		while (core != self && thread_of(core)->state == RUNNING)
			emu_wait(self, NULL);
	}
	emu_leave_kernel(self);
}

void thread_resume_others(void)
{
	shared->stopper = 0;
	os_syscall(SYS_futex, &shared->stopper, FUTEX_WAKE, INT_MAX);
}

long thread_call_everywhere(struct call call, const void *value, size_t size)
{
	long result;

	thread_stop_others();
	if (replayed == MAX_LOGGED_CALLS)
		run_refuse(&call, "so often on what the threads do not share");
	if (value)
		call.arg[2] = (uintptr_t)memcpy(shared->log[replayed].value, value, size);
	shared->log[replayed].call = call;
	result = run_call(call.number, call.arg);
	if (!result)
		shared->logged = ++replayed;
	thread_resume_others();
	return result;
}

/* Starts and ends */

/* The count of cores grows before the new one loads the space: pairs with mask_others(). */
static void start_idle(struct ecotlb_emu_core *core)
{
	core->machine->config.cores = core->id + 1;
	emu_core_start(core);
	core->idle = true;
	sched_unload(core);
	give_back(core);
}

void thread_init(void)
{
	shared = run_map_shared(sizeof(*shared));
	start_idle(self);
	self->pid = run_pid;
}

struct ecotlb_emu_core *thread_reserve(void)
{
	struct emu_machine *machine = self->machine;
	struct ecotlb_emu_core *core = machine->cores;

	run_lock(&shared->creating);
	while (core < machine->cores + MAX_THREADS && core->pid)
		core++;
	if (core == machine->cores + MAX_THREADS)
		core = NULL;
	else if (core->id == machine->config.cores)
		start_idle(core);
	if (core) {
		core->ended = false;
		core->pid = -1;
	}
	shared->creating = false;
	return core;
}

void thread_attach(struct ecotlb_emu_core *core)
{
	uint64_t tick = core->machine->config.tick_ns, now = os_now_ns();
	struct sigevent event = { .sigev_signo = KICK_SIGNAL, .sigev_notify = SIGEV_THREAD_ID };
	struct itimerspec ticks = { os_timespec(tick), os_timespec(now - now % tick + tick) };
	int stat_fd = is_vfork_child ? -1
				     : run_hide_descriptor(os_syscall(SYS_openat, AT_FDCWD,
								      "/proc/thread-self/stat",
								      O_RDONLY | O_CLOEXEC));

	self = core;
	sleeps = count_sleeps();
	event._sigev_un._tid = core->pid;
	if (os_syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) ||
	    os_syscall(SYS_timer_settime, timer, TIMER_ABSTIME, &ticks, NULL))
		run_fail("cannot start a core's tick: timer_create has failed");
	/* In this order, since the tables that it drops must not be borrowed meanwhile. */
	while (!borrow(self, BORROWED))
		os_syscall(SYS_sched_yield);
	thread_of(self)->stat_fd = stat_fd;
	view_attach();
	give_back(self);
	resume();
	emu_leave_kernel(self);
}

void thread_detach(void)
{
	os_syscall(SYS_timer_delete, timer);
	emu_enter_kernel(self);
	sched_sleep(self);
	view_detach();
	run_close_descriptor(thread_of(self)->stat_fd);
	give_back(self);
}

bool thread_release(struct ecotlb_emu_core *core)
{
	while (!borrow(core, BORROWED)) {
		if (thread_of(core)->state == RUNNING)
			return false;
		os_syscall(SYS_sched_yield);
	}
	if (!core->idle)
		sched_sleep(core);
	give_back(core);
	core->pid = 0;
	return true;
}

struct ecotlb_emu_core *thread_find(pid_t tid)
{
	each_core(core) {
		if (tid > 0 && core->pid == tid)
			return core;
	}
	return NULL;
}

void thread_end_process(int status)
{
	if (is_vfork_child) {
		thread_enter_linux();
		run_exit(status);
	}
	thread_stop_others();
	each_core(core)
		oracle_suspend(core);
	run_end(status);
}

void thread_sum(const struct emu_machine *machine, struct emu_result *result)
{
	result->ops = machine->ops_done;
	result->peak_held_bytes = machine->pools.peak_held_pages * PAGE;
	for (int i = 0; i < EMU_COUNTERS; i++) {
		result->count[i] = 0;
		for (uint32_t id = 0; id < machine->config.cores; id++)
			result->count[i] += machine->cores[id].count[i];
	}
}

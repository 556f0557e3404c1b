/* SPDX-License-Identifier: MIT */
/*
 * Cores as coroutines in virtual time. Each has a clock, and the one that is furthest behind runs.
 * A waiting core is out of the queue until it is woken, interrupted or due a tick, so the work for
 * an event grows only with the logarithm of the cores.
 */
/* Its checked longjmp refuses to go to another stack. */
#undef _FORTIFY_SOURCE

#include "emu/lifecycle.h"
#include "emu/vtime.h"
#include "sys/call.h"
#include "sys/log.h"
#include "sys/memory.h"

#include <ucontext.h>

#define STACK_BYTES (256 * KIB)
#define CHANNELS 4096
#define NEVER UINT64_MAX

/* Clocks count picoseconds, since some costs are fractions of a nanosecond. */
#define PS_PER_NS 1000

/* A turn of a wait with nothing to wait on, such as a workload's own spin. */
#define POLL_PS (20ULL * PS_PER_NS)

#define EVENTS_PER_PROGRESS (1U << 20)

struct thread {
	ucontext_t context; /* to start it */
	jmp_buf resume;
	bool started;
	uint64_t clock;
	uint64_t due; /* its place in the queue */
	uint64_t next_tick;
	uint64_t interrupt_at;
	uint32_t place;
	const volatile void *channel;
	bool asleep;
	struct thread *next, *previous; /* in a ring of those whose channels hash alike */
};

struct sim {
	struct emu_machine *machine;
	struct thread *threads;
	struct thread **queue;
	struct thread *waiters[CHANNELS];
	uint32_t running;
	uint32_t current;
	bool failed;
	ucontext_t caller;
};

static THREAD_LOCAL struct sim *sim;

static struct thread *thread_of(const struct ecotlb_emu_core *core)
{
	return &sim->threads[core->id];
}

/* The queue: a heap by time, and then by core, so that no order is left to chance. */

static bool goes_before(const struct thread *a, const struct thread *b)
{
	return a->due < b->due || (a->due == b->due && a < b);
}

static void put_at(struct thread *thread, uint32_t place)
{
	sim->queue[thread->place = place] = thread;
}

static void requeue(struct thread *thread, uint64_t due)
{
	uint32_t at = thread->place, count = sim->machine->config.cores;

	thread->due = due;
	for (; at && goes_before(thread, sim->queue[(at - 1) / 2]); at = (at - 1) / 2)
		put_at(sim->queue[(at - 1) / 2], at);
	for (uint32_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && goes_before(sim->queue[child + 1], sim->queue[child]);
		if (!goes_before(sim->queue[child], thread))
			break;
		put_at(sim->queue[child], at);
	}
	put_at(thread, at);
}

/* swapcontext() makes a system call for the signal mask, which took most of a simulation's time. */
static void switch_to(uint32_t id)
{
	struct thread *from = &sim->threads[sim->current], *to = &sim->threads[id];

	sim->current = id;
	if (from == to || _setjmp(from->resume))
		return;
	if (to->started)
		_longjmp(to->resume, 1);
	setcontext(&to->context);
}

/* Lets every core that is behind `due` run first. */
static void run_until(struct ecotlb_emu_core *core, uint64_t due)
{
	const struct emu_config *config = &sim->machine->config;
	struct thread *self = thread_of(core);

	requeue(self, due);
	if (++sim->machine->sim_events % EVENTS_PER_PROGRESS == 0 && config->progress)
		config->progress(config, sim->machine->ops_done);
	switch_to((uint32_t)(sim->queue[0] - sim->threads));
	self->clock = self->due;
	if (self->clock >= self->interrupt_at) {
		self->interrupt_at = NEVER;
		core->events |= EMU_INTERRUPT;
	}
	for (; self->clock >= self->next_tick; self->next_tick += config->tick_ns * PS_PER_NS)
		core->events |= EMU_TICK;
}

static void spend(struct ecotlb_emu_core *core, double ns)
{
	run_until(core, thread_of(core)->clock + (uint64_t)(ns * PS_PER_NS));
}

/* Waiting */

static struct thread **waiters_of(const volatile void *channel)
{
	return &sim->waiters[(hash_mix(0, (uintptr_t)channel) >> 32) % CHANNELS];
}

static void stop_waiting(struct thread *thread)
{
	struct thread **first = waiters_of(thread->channel);

	thread->previous->next = thread->next;
	thread->next->previous = thread->previous;
	if (*first == thread)
		*first = thread->next == thread ? NULL : thread->next;
	thread->channel = NULL;
}

static void begin_waiting(struct thread *thread, const volatile void *channel)
{
	struct thread **first = waiters_of(channel);

	if (thread->channel)
		stop_waiting(thread);
	thread->channel = channel;
	thread->next = *first ?: thread;
	thread->previous = *first ? (*first)->previous : thread;
	thread->previous->next = thread->next->previous = thread;
	*first = *first ?: thread;
}

/* A waiter keeps its place in the queue while it takes an interrupt or a tick. */
static void sleep_on(struct ecotlb_emu_core *core, const volatile void *channel, uint64_t until_ns)
{
	struct thread *self = thread_of(core);
	uint64_t until = until_ns ? until_ns * PS_PER_NS : channel ? NEVER : self->clock + POLL_PS;

	if (channel && self->channel != channel)
		begin_waiting(self, channel);
	self->asleep = true;
	run_until(core, max_u64(self->clock,
				min_u64(until, min_u64(self->next_tick, self->interrupt_at))));
	self->asleep = false;
}

static void wake_at(struct thread *thread, uint64_t time)
{
	if (thread->asleep && time < thread->due)
		requeue(thread, max_u64(time, thread->clock));
}

/* The waiter learns of it when the line reaches it. */
static void wake(struct ecotlb_emu_core *core, const volatile void *channel, bool all)
{
	struct thread *thread, *last;

	/* It has found its lock free after an interrupt, and must not take the next one's turn. */
	if (thread_of(core)->channel == channel)
		stop_waiting(thread_of(core));
	thread = *waiters_of(channel);
	last = thread ? thread->previous : NULL;
	for (struct thread *next; thread; thread = next) {
		next = thread == last ? NULL : thread->next;
		if (thread->channel != channel)
			continue;
		wake_at(thread,
			thread_of(core)->clock +
				(uint64_t)(emu_line_ns(core, (uint32_t)(thread - sim->threads)) *
					   PS_PER_NS));
		stop_waiting(thread);
		if (!all)
			break;
	}
}

static void interrupt(struct ecotlb_emu_core *core, uint32_t target, double delay_ns)
{
	struct thread *thread = &sim->threads[target];

	thread->interrupt_at = min_u64(thread->interrupt_at,
				       thread_of(core)->clock + (uint64_t)(delay_ns * PS_PER_NS));
	wake_at(thread, thread->interrupt_at);
}

/* Only lock-step comes here: a spin lock's holder spends no time. */
static void relax(struct ecotlb_emu_core *core)
{
	switch_to(core->machine->turn);
}

static uint64_t now(struct ecotlb_emu_core *core)
{
	return thread_of(core)->clock / PS_PER_NS;
}

/* Starting and ending */

static void fail(struct ecotlb_emu_core *core)
{
	(void)core;
	sim->failed = true;
	setcontext(&sim->caller);
}

static void core_entry(void)
{
	struct emu_machine *machine = sim->machine;
	struct ecotlb_emu_core *core = &machine->cores[sim->current];

	thread_of(core)->started = true;
	emu_core_main(core);
	if (!--sim->running)
		return;
	requeue(thread_of(core), NEVER);
	switch_to(machine->config.lock_step ? machine->turn
					    : (uint32_t)(sim->queue[0] - sim->threads));
}

static void prepare(struct thread *thread, uint32_t id, char *stack)
{
	const struct emu_config *config = &sim->machine->config;

	/* The ticks are not synchronized (LATR's section 3). */
	thread->next_tick = config->tick_ns * PS_PER_NS / config->cores * (id + 1);
	thread->interrupt_at = NEVER;
	put_at(thread, id);
	mprotect(stack, os_page_size(), PROT_NONE);
	getcontext(&thread->context);
	thread->context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_BYTES };
	thread->context.uc_link = &sim->caller;
	makecontext(&thread->context, core_entry, 0);
}

static int run(struct emu_machine *machine)
{
	size_t cores = machine->config.cores, frame_size = machine->words * sizeof(uint64_t);
	size_t size = cores * STACK_BYTES + sizeof(*sim) +
		      cores * (sizeof(struct thread) + sizeof(void *)) +
		      (size_t)machine->frame_count * machine->config.nodes * frame_size;
	char *memory = os_map(size);
	bool failed;

	if (!memory) {
		os_log("cannot map the simulated memory");
		return -1;
	}
	sim = (struct sim *)(memory + cores * STACK_BYTES);
	sim->machine = machine;
	sim->threads = (struct thread *)(sim + 1);
	sim->queue = (struct thread **)(sim->threads + cores);
	sim->running = (uint32_t)cores;
	machine->frames = (char *)(sim->queue + cores);
	machine->frame_size = frame_size;
	for (uint32_t id = 0; id < cores; id++)
		prepare(&sim->threads[id], id, memory + id * STACK_BYTES);
	swapcontext(&sim->caller, &sim->threads->context);
	failed = sim->failed;
	munmap(memory, size);
	return failed ? -1 : 0;
}

/* An access looks in the TLB itself, so there is nothing to mirror. */
static void open_page(struct ecotlb_emu_core *core, uint32_t page, uint32_t frame, int prot)
{
	(void)core, (void)page, (void)frame, (void)prot;
}

static void close_pages(struct ecotlb_emu_core *core, uint32_t first, uint32_t pages)
{
	(void)core, (void)first, (void)pages;
}

const struct emu_engine emu_engine_sim = {
	.label = { "sim", "coroutines in virtual time, with the costs of --machine" },
	.basis = "simulated",
	.max_cores = ECOTLB_EMU_MAX_CORES,
	.run = run,
	.open = open_page,
	.close = close_pages,
	.interrupt = interrupt,
	.relax = relax,
	.now = now,
	.fail = fail,
	.spend = spend,
	.sleep = sleep_on,
	.wake = wake,
};

/* SPDX-License-Identifier: MIT */
/* A core's clock, interrupts and waits. Disabling interrupts sets a flag, as in a kernel. */
#include "emu/core.h"
#include "emu/vtime.h"
#include "sys/call.h"
#include "sys/log.h"

#include <stdarg.h>
#include <stdio.h>

/* What a round of turns counts as, in lock-step. */
#define ROUND_NS NS_PER_US

uint32_t ecotlb_emu_id(const struct ecotlb_emu_core *core)
{
	return core->id;
}

uint32_t ecotlb_emu_cores(const struct ecotlb_emu_core *core)
{
	return core->machine->config.cores;
}

uint64_t ecotlb_emu_now(struct ecotlb_emu_core *core)
{
	return core->machine->config.lock_step ? core->machine->rounds * ROUND_NS
					       : engine_of(core)->now(core);
}

void *ecotlb_emu_shared(struct ecotlb_emu_core *core)
{
	return core->machine->shared;
}

void *ecotlb_emu_state(struct ecotlb_emu_core *core)
{
	return core->machine->state;
}

static uint32_t checked_page(struct ecotlb_emu_core *core, uint32_t space, uint32_t page)
{
	emu_check_change(core, &(struct ecotlb_emu_change){ space, page, 1, 0, 0 });
	return page_in(core, space, page);
}

/* A guard page for each state would be too many mappings, so each has a red zone of its size. */
void *ecotlb_emu_page_state(struct ecotlb_emu_core *core, uint32_t space, uint32_t page)
{
	static const char zeros[EMU_MAX_PAGE_STATE];
	size_t size = hooks_of(core)->page_state_size;
	char *state = core->machine->page_states + 2 * size * checked_page(core, space, page);

	if (!size || memcmp(state + size, zeros, size) != 0)
		emu_fail(core, "the scheme has used more state than its `page_state_size`");
	return state;
}

unsigned ecotlb_emu_entry(struct ecotlb_emu_core *core, uint32_t space, uint32_t page)
{
	const struct page *it = page_at(core, checked_page(core, space, page));
	uint64_t old = it->old_pte & PTE_PRESENT ? it->old_pte : 0;

	return (old ? ECOTLB_EMU_WAS_PRESENT : 0) |
	       (old & PTE_ACCESSED ? ECOTLB_EMU_WAS_ACCESSED : 0) |
	       (it->pte & PTE_MAPPED ? ECOTLB_EMU_IS_MAPPED : 0);
}

uint32_t ecotlb_emu_space(const struct ecotlb_emu_core *core)
{
	return core->space;
}

void ecotlb_emu_spend(struct ecotlb_emu_core *core, uint64_t ns)
{
	if (ns > core->machine->config.tick_ns / 2)
		emu_fail(core, "a scheme can spend at most half a tick at once");
	if (is_virtual(core))
		emu_spend(core, (double)ns);
}

uint32_t ecotlb_emu_random(struct ecotlb_emu_core *core, uint32_t below)
{
	return (uint32_t)((hash_of(++core->random) >> 32) * below >> 32);
}

uint64_t ecotlb_emu_ops(const struct ecotlb_emu_core *core)
{
	const struct emu_config *config = &core->machine->config;

	return config->ops / config->cores + (core->id < config->ops % config->cores);
}

void ecotlb_emu_done(struct ecotlb_emu_core *core, uint64_t began)
{
	struct emu_machine *machine = core->machine;
	uint64_t ns = ecotlb_emu_now(core) - began, index = machine->ops_done++;

	core->first_op = core->last_op ? core->first_op : began;
	core->last_op = began + ns;
	core->op_ns += ns;
	/* Past the number that was planned, the percentiles are of an even sample. */
	if (index >= machine->config.ops)
		index = (hash_of(index) >> 16) % (index + 1);
	if (index < machine->config.ops)
		machine->op_ns[index] = (double)ns;
}

void emu_fail(struct ecotlb_emu_core *core, const char *format, ...)
{
	va_list arguments;
	char why[160];

	core->irqs_disabled = true;
	va_start(arguments, format);
	vsnprintf(why, sizeof(why), format, arguments);
	va_end(arguments);
	/* Only the first reports. Others wait for that, since their end has every core killed. */
	if (!atomic_exchange(&core->machine->has_failed, true)) {
		os_log("core %u: %s", core->id, why);
		core->machine->has_reported = true;
	}
	while (!core->machine->has_reported)
		os_syscall(SYS_sched_yield);
	engine_of(core)->fail(core);
	abort();
}

/* Interrupts */

/* As in Linux, a core that waits for acknowledgements is not preempted. */
static uint32_t masked_events(const struct ecotlb_emu_core *core)
{
	return core->calling || core->scheduling ? EMU_TICK : 0;
}

void emu_serve(struct ecotlb_emu_core *core)
{
	uint64_t began = is_virtual(core) ? ecotlb_emu_now(core) : 0;
	uint32_t later = masked_events(core);
	uint32_t events = atomic_fetch_and(&core->events, later) & ~later;

	if (events & EMU_INTERRUPT)
		core->on_interrupt(core);
	if (events & EMU_TICK)
		core->on_tick(core);
	core->stolen_ns += is_virtual(core) ? ecotlb_emu_now(core) - began : 0;
}

/* The fences order `irqs_disabled` for emu_raise(), which runs in this core's signal handlers. */
void emu_disable_interrupts(struct ecotlb_emu_core *core)
{
	if (unlikely(core->irqs_disabled))
		emu_fail(core, "a scheme has made a call that is for workloads");
	core->irqs_disabled = true;
	atomic_signal_fence(memory_order_seq_cst);
}

void emu_enable_interrupts(struct ecotlb_emu_core *core)
{
	for (;;) {
		atomic_signal_fence(memory_order_seq_cst);
		core->irqs_disabled = false;
		atomic_signal_fence(memory_order_seq_cst);
		if (!core->events)
			return;
		emu_enter_kernel(core);
		emu_serve(core);
		if (core->on_return)
			core->on_return(core);
	}
}

void emu_enter_kernel(struct ecotlb_emu_core *core)
{
	emu_disable_interrupts(core);
	if (core->on_entry)
		core->on_entry(core);
}

void emu_leave_kernel(struct ecotlb_emu_core *core)
{
	if (core->on_return)
		core->on_return(core);
	emu_enable_interrupts(core);
}

void emu_check_space(struct ecotlb_emu_core *core, uint32_t space)
{
	if (space >= core->machine->space_count)
		emu_fail(core, "there is no address space %u", space);
}

void emu_check_change(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	emu_check_space(core, change->space);
	if (change->pages <= ECOTLB_EMU_RANGE_LIMIT &&
	    (uint64_t)change->first + change->pages > core->machine->space_pages)
		emu_fail(core, "the change's pages are not in its address space");
}

void emu_raise(struct ecotlb_emu_core *core, enum emu_event event)
{
	core->events |= event;
	if (!core->irqs_disabled)
		emu_enable_interrupts(core);
}

/* Lock-step: one core runs at a time, and the ticks follow from the rounds. */

void emu_give_turn(struct ecotlb_emu_core *core)
{
	struct emu_machine *machine = core->machine;
	uint32_t next = core->id;

	do {
		next = (next + 1) % machine->config.cores;
		machine->rounds += !next;
	} while (machine->cores[next].ended && next != core->id);
	machine->turn = next; /* pairs with emu_await_turn() */
}

void emu_await_turn(struct ecotlb_emu_core *core)
{
	while (core->machine->turn != core->id)
		engine_of(core)->relax(core);
	if (ecotlb_emu_now(core) >= core->next_tick) {
		core->next_tick = ecotlb_emu_now(core) + core->machine->config.tick_ns;
		core->events |= EMU_TICK;
	}
}

/* Waiting */

void emu_wait_for(struct ecotlb_emu_core *core, const volatile void *channel, uint64_t until_ns)
{
	if (core->machine->config.lock_step) {
		emu_give_turn(core);
		emu_await_turn(core);
	} else if (!is_virtual(core)) {
		engine_of(core)->relax(core);
	} else if (!(core->events & ~masked_events(core))) {
		engine_of(core)->sleep(core, channel, until_ns);
	}
	if (!core->events)
		return;
	if (core->irqs_disabled)
		emu_serve(core);
	else
		emu_enable_interrupts(core);
}

void emu_wait(struct ecotlb_emu_core *core, const volatile void *channel)
{
	emu_wait_for(core, channel, 0);
}

void emu_wait_until(struct ecotlb_emu_core *core, uint64_t ns)
{
	emu_wait_for(core, NULL, ns);
}

void emu_race_point(struct ecotlb_emu_core *core)
{
	if (core->machine->config.lock_step)
		emu_wait(core, NULL);
}

static void barrier(struct ecotlb_emu_core *core, _Atomic uint64_t *arrivals)
{
	struct emu_machine *machine = core->machine;
	uint32_t cores = machine->config.cores;
	/* Each arrival releases its core's work to the loads of every other core below. */
	uint64_t all_here = ((*arrivals)++ / cores + 1) * cores;

	if (*arrivals == all_here)
		emu_wake(core, arrivals, true);
	for (;; emu_wait(core, arrivals)) {
		/* Read first: a core that has returned has made all of its arrivals. */
		bool one_returned = arrivals == &machine->arrivals && machine->closing_arrivals;

		if (*arrivals >= all_here)
			return;
		if (one_returned)
			emu_fail(
				core,
				"it waits at barrier %lu, but another core has returned from the "
				"workload; every core must call ecotlb_emu_barrier() equally often",
				all_here / cores - 1);
	}
}

void ecotlb_emu_barrier(struct ecotlb_emu_core *core)
{
	barrier(core, &core->machine->arrivals);
}

void emu_closing_barrier(struct ecotlb_emu_core *core)
{
	barrier(core, &core->machine->closing_arrivals);
}

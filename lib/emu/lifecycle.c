/* SPDX-License-Identifier: MIT */
/* A core's start, its pauses between the workload's operations, and its end. */
#include "emu/lifecycle.h"
#include "emu/core.h"
#include "emu/oracle.h"
#include "emu/sched.h"
#include "emu/shootdown.h"
#include "emu/states.h"
#include "emu/swap.h"

/* Enough for a scheme that needs a sweep on every core, and then one more to release. */
#define CLOSING_ROUNDS 3

void ecotlb_emu_pause(struct ecotlb_emu_core *core, uint64_t ns)
{
	uint64_t until;

	if (core->swap.due)
		swap_finish(core);
	/* Work that is interrupted ends that much later. */
	until = ns ? ecotlb_emu_now(core) + ns - core->stolen_ns : 0;
	do {
		emu_wait_until(core, ns ? until + core->stolen_ns : 0);
	} while (ns && ecotlb_emu_now(core) < until + core->stolen_ns);
}

/* Lets the scheme finish what it has put off. The results leave that out. */
static void shut_down(struct ecotlb_emu_core *core)
{
	for (int i = 0; i < EMU_COUNTERS; i++)
		core->final[i] = core->count[i];
	emu_enter_kernel(core);
	for (int round = 0; round < CLOSING_ROUNDS; round++) {
		if (hooks_of(core)->flush_moved)
			hooks_of(core)->flush_moved(core);
		sched_tick(core);
		sched_switch(core, core->space);
		if (core->on_return)
			core->on_return(core);
		ecotlb_emu_wait(core);
		if (core->on_entry)
			core->on_entry(core);
		emu_closing_barrier(core);
	}
	sched_unload(core);
	emu_closing_barrier(core);
	if (core->id == 0)
		oracle_audit(core);
}

void emu_core_start(struct ecotlb_emu_core *core)
{
	const struct emu_config *config = &core->machine->config;

	core->on_interrupt = shootdown_serve;
	core->on_tick = sched_tick;
	if (hooks_of(core)->return_to_user) {
		core->on_entry = oracle_suspend;
		core->on_return = sched_return;
	}
	if (config->lock_step)
		emu_await_turn(core);
	states_init(core);
	/* Slices end at different times, and in lock-step so do ticks, to vary the races. */
	core->events &= ~EMU_TICK;
	core->next_tick =
		config->tick_ns / 2 + config->tick_ns / 2 / 1024 * ecotlb_emu_random(core, 1024);
	core->next_switch = ecotlb_emu_now(core) +
			    config->slice_ns / 1024 * (1 + ecotlb_emu_random(core, 1024));
	sched_load(core, 0);
}

void emu_core_main(struct ecotlb_emu_core *core)
{
	const struct emu_config *config = &core->machine->config;

	emu_core_start(core);
	emu_leave_kernel(core);

	ecotlb_emu_barrier(core);
	config->workload->body.run(core);
	while (core->swap.serial)
		ecotlb_emu_pause(core, 0);
	emu_closing_barrier(core);

	shut_down(core);
	core->ended = true;
	if (config->lock_step)
		emu_give_turn(core);
}

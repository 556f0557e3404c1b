/* SPDX-License-Identifier: MIT */
/* A core's life, and its interrupts. Holding them is a flag, as cheap as it is in a kernel. */
#include "emu/machine.h"

static void tick(struct emu_core *core)
{
	const struct emu_config *config = &core->machine->config;
	uint64_t now = emu_now(core);

	if (config->policy->tick)
		config->policy->tick(core);
	/* To the nearest tick, or a slice of whole ticks would often last one more. */
	if (now + config->tick_ns / 2 < core->next_switch)
		return;
	core->next_switch = now + config->slice_ns;
	if (config->policy->context_switch)
		config->policy->context_switch(core);
}

static void serve(struct emu_core *core)
{
	uint32_t events = atomic_exchange(&core->events, 0);

	if (events & EMU_INTERRUPT)
		emu_serve_shootdowns(core);
	if (events & EMU_TICK)
		tick(core);
}

/* The fences order `held` for emu_raise(), which runs in this core's signal handlers. */
void emu_hold_interrupts(struct emu_core *core)
{
	core->held = true;
	atomic_signal_fence(memory_order_seq_cst);
}

void emu_allow_interrupts(struct emu_core *core)
{
	for (;;) {
		atomic_signal_fence(memory_order_seq_cst);
		core->held = false;
		atomic_signal_fence(memory_order_seq_cst);
		if (!core->events)
			return;
		emu_hold_interrupts(core);
		serve(core);
	}
}

void emu_raise(struct emu_core *core, enum emu_event event)
{
	core->events |= event;
	if (!core->held)
		emu_allow_interrupts(core);
}

void emu_wait(struct emu_core *core)
{
	if (core->held && core->events)
		serve(core);
	emu_engine(core)->relax(core);
}

void emu_barrier(struct emu_core *core)
{
	struct emu_machine *machine = core->machine;
	uint32_t cores = machine->config.cores;
	/* Each arrival releases its core's work to the loads of every other core below. */
	uint64_t all_here = (machine->arrivals++ / cores + 1) * cores;

	while (machine->arrivals < all_here)
		emu_wait(core);
}

void emu_record_op(struct emu_core *core, uint64_t ns)
{
	struct emu_machine *machine = core->machine;
	uint64_t index = machine->ops_done++;

	if (index < machine->config.ops)
		machine->op_ns[index] = (double)ns;
}

/* Starts and ends with interrupts held. */
void emu_core_main(struct emu_core *core)
{
	struct emu_machine *machine = core->machine;
	uint64_t slice = machine->config.slice_ns;

	emu_coherence_init(core);
	ecotlb_ring_enter(machine->ring, core->id, 0, &core->ring_ops);
	/* Cores do not switch in step. */
	core->next_switch = emu_now(core) +
			    (hash_mix(hash_mix(1, machine->config.seed), core->id) >> 16) % slice;
	emu_allow_interrupts(core);

	emu_barrier(core);
	machine->config.workload->run(core);
	emu_barrier(core);

	emu_hold_interrupts(core);
	emu_engine(core)->flush(core);
	ecotlb_ring_leave(machine->ring, core->id, &core->ring_ops);
}

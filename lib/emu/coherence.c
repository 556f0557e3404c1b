/* SPDX-License-Identifier: MIT */
/* The two ways to tell other cores of a change: interrupt them, or post a state. */
#include "emu/machine.h"

static uint32_t page_of(const struct emu_core *core, uint64_t address)
{
	return (uint32_t)(address / core->machine->page_size);
}

static void on_invalidate(void *ctx, const struct ecotlb_state *state)
{
	struct emu_core *core = ctx;

	core->count[EMU_RANGE_FLUSHES]++;
	emu_engine(core)->invalidate(core, page_of(core, state->start),
				     page_of(core, state->end - state->start));
}

static void on_flush(void *ctx, uint32_t space)
{
	struct emu_core *core = ctx;

	(void)space;
	core->count[EMU_FULL_FLUSHES]++;
	emu_engine(core)->flush(core);
}

static void on_complete(void *ctx, const struct ecotlb_state *state)
{
	emu_reclaim(ctx, page_of(ctx, state->start), page_of(ctx, state->end - state->start));
}

void emu_coherence_init(struct emu_core *core)
{
	core->ring_ops = (struct ecotlb_core_ops){ on_invalidate, on_flush, on_complete, core };
}

static struct ecotlb_state state_of(const struct emu_core *core, const struct emu_region *region)
{
	return (struct ecotlb_state){
		.start = region->first_page * core->machine->page_size,
		.end = (region->first_page + region->pages) * core->machine->page_size,
		.kind = ECOTLB_STATE_FREE,
	};
}

void emu_free_now(struct emu_core *core, const struct emu_region *region)
{
	struct emu_machine *machine = core->machine;
	uint32_t targets[EMU_MAX_CORES];
	int count;

	core->request = state_of(core, region);
	count = ecotlb_ring_announce(machine->ring, core->id, &core->request, &core->ring_ops,
				     targets);
	core->unacknowledged = (uint32_t)count;
	for (int i = 0; i < count; i++) {
		/* Releases the request to emu_serve_shootdowns(). */
		machine->cores[targets[i]].requesters[core->id / 64] |= (uint64_t)1
									<< (core->id % 64);
		emu_engine(core)->interrupt(core, targets[i]);
		core->count[EMU_INTERRUPTS]++;
	}
	while (core->unacknowledged) /* pairs with emu_serve_shootdowns() */
		emu_wait(core);
	emu_reclaim(core, region->first_page, region->pages);
}

void emu_serve_shootdowns(struct emu_core *core)
{
	struct emu_machine *machine = core->machine;

	for (uint32_t word = 0; word * 64 < machine->config.cores; word++) {
		/* Both updates pair with emu_free_now(). */
		for (uint64_t bits = atomic_exchange(&core->requesters[word], 0); bits;) {
			struct emu_core *sender = &machine->cores[word * 64 + pop_bit(&bits)];

			ecotlb_ring_apply(machine->ring, core->id, &sender->request,
					  &core->ring_ops);
			sender->unacknowledged--;
		}
	}
}

bool emu_free_lazily(struct emu_core *core, const struct emu_region *region)
{
	struct ecotlb_state state = state_of(core, region);

	return !ecotlb_ring_post(core->machine->ring, core->id, &state, &core->ring_ops);
}

void emu_sweep(struct emu_core *core)
{
	uint64_t began = emu_now(core);

	ecotlb_ring_sweep(core->machine->ring, core->id, &core->ring_ops);
	core->count[EMU_SWEEPS]++;
	core->count[EMU_SWEEP_NS] += emu_now(core) - began;
}

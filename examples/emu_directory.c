/* SPDX-License-Identifier: MIT */
/* A scheme that interrupts only the cores that have filled a page, each of which tells the next. */
#include <ecotlb/emu.h>
#include <stdatomic.h>

/* Cores that are 64 apart share a bit, so no bit is ever cleared. */
static _Atomic uint64_t *fillers(struct ecotlb_emu_core *core, uint32_t space, uint32_t page)
{
	return ecotlb_emu_page_state(core, space, page);
}

static void fill(struct ecotlb_emu_core *core, uint32_t space, uint32_t page)
{
	*fillers(core, space, page) |= 1ULL << ecotlb_emu_id(core) % 64;
}

/* Each sender's chain, by core. */
struct chain {
	uint32_t next[ECOTLB_EMU_MAX_CORES];
};

static void handle(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	uint32_t sender = ecotlb_emu_sender(core);
	const struct chain *chain = (struct chain *)ecotlb_emu_state(core) + sender;
	uint32_t next = chain->next[ecotlb_emu_id(core)];

	ecotlb_emu_forward(core, &next, next != sender);
	ecotlb_emu_invalidate(core, change);
}

static void shoot(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	uint32_t loaded[ECOTLB_EMU_MAX_CORES], self = ecotlb_emu_id(core), first = self;
	struct chain *chain = (struct chain *)ecotlb_emu_state(core) + self;
	uint64_t all = 0;

	for (uint32_t i = 0; i < change->pages; i++)
		all |= *fillers(core, change->space, change->first + i);
	for (uint32_t left = ecotlb_emu_loaded(core, change->space, loaded); left--;) {
		if (all >> loaded[left] % 64 & 1) {
			chain->next[loaded[left]] = first;
			first = loaded[left];
		}
	}
	ecotlb_emu_invalidate(core, change);
	ecotlb_emu_interrupt(core, change, &first, first != self, handle);
}

const struct ecotlb_emu_scheme ecotlb_scheme = {
	.size = sizeof(ecotlb_scheme),
	.name = "directory",
	.shoot = shoot,
	.state_size = ECOTLB_EMU_MAX_CORES * sizeof(struct chain),
	.fill = fill,
	.page_state_size = sizeof(uint64_t),
};

/* SPDX-License-Identifier: MIT */
/* "ecoTLB: Eventually Consistent TLBs". */
#include "emu/machine.h"

static void unmap(struct emu_core *core, const struct emu_region *region)
{
	if (emu_free_lazily(core, region))
		return;
	core->count[EMU_FALLBACKS]++;
	emu_free_now(core, region);
}

const struct emu_policy emu_policy_ecotlb = {
	.part = { "ecotlb", "post a state, which each core sweeps at its next context switch" },
	.unmap = unmap,
	.context_switch = emu_sweep,
};

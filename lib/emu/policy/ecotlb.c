/* SPDX-License-Identifier: MIT */
/* "ecoTLB: Eventually Consistent TLBs", on Linux 4.14. It has LATR's lazy migration too. */
#include <ecotlb/emu.h>

/* The epoch of a free is a slice, but that of a swap is a tick (section 3). */
static void tick(struct ecotlb_emu_core *core)
{
	if (ecotlb_emu_urgent(core))
		ecotlb_emu_sweep(core);
}

const struct ecotlb_emu_scheme ecotlb_scheme = {
	.size = sizeof(ecotlb_scheme),
	.name = "ecotlb",
	.flags = ECOTLB_EMU_PCIDS | ECOTLB_EMU_BATCHED_RECLAIM,
	.shoot = ecotlb_emu_shoot,
	.free_lazily = ecotlb_emu_post,
	.scan_lazily = ecotlb_emu_post,
	.swap_lazily = ecotlb_emu_post,
	.tick = tick,
	.context_switch = ecotlb_emu_sweep,
};

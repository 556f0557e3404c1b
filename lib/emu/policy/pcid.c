/* SPDX-License-Identifier: MIT */
/* Linux 4.14: versions per address space and per core, and an interrupt for every change. */
#include "emu/emu.h"

const struct emu_policy emu_policy_pcid = {
	.label = { "pcid", "Linux 4.14: the same with PCIDs and versions" },
	.hooks = &(const struct ecotlb_emu_scheme){ .shoot = ecotlb_emu_shoot,
						    .flags = ECOTLB_EMU_PCIDS |
							     ECOTLB_EMU_BATCHED_RECLAIM },
};

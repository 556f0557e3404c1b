/* SPDX-License-Identifier: MIT */
/* Linux 4.10. It has no PCIDs, so a switch flushes, and an idle core keeps its space until asked.
 */
#include "emu/emu.h"

const struct emu_policy emu_policy_ipi = {
	.label = { "ipi", "Linux 4.10: interrupt the other cores and wait; a switch flushes" },
	.hooks = &(const struct ecotlb_emu_scheme){ .shoot = ecotlb_emu_shoot,
						    .flags = ECOTLB_EMU_BATCHED_RECLAIM },
};

/* SPDX-License-Identifier: MIT */
/* "LATR: Lazy Translation Coherence", on Linux 4.10. The last sweep releases a state, not a timer.
 */
#include "emu/states.h"

static void sweep(struct ecotlb_emu_core *core)
{
	states_sweep(core, ECOTLB_EMU_RANGE_LIMIT);
}

const struct emu_policy emu_policy_latr = {
	.label = { "latr", "post a state, which each core sweeps at its next tick or switch" },
	.hooks = &(const struct ecotlb_emu_scheme){ .shoot = ecotlb_emu_shoot,
						    .flags = ECOTLB_EMU_BATCHED_RECLAIM,
						    .free_lazily = ecotlb_emu_post,
						    .tick = sweep,
						    .context_switch = sweep,
						    .scan_lazily = ecotlb_emu_post,
						    .swap_lazily = ecotlb_emu_post },
};
